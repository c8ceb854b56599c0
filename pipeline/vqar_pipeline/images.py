"""Finding the file for an image id, and opening it as a viewer would show it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image, ImageOps

from vqar_pipeline.errors import VqarError, some

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
# What Pillow raises on a file that it cannot or will not decode.
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
# A thinner strip shrinks to nothing when it is resized for a detector.
MAX_ASPECT_RATIO = 50
COCO_STEM = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d+)")


def canonical_id(name: str) -> str:
    """A file's stem, or the number in it: 42 for val2014/COCO_val2014_000000000042.jpg."""
    path = PureWindowsPath(name)  # which splits at either kind of slash
    stem = path.stem if path.suffix.lower() in SUFFIXES else path.name
    return str(int(match[1])) if (match := COCO_STEM.fullmatch(stem)) else stem


def locate_images(folder: Path, image_ids: Iterable[str]) -> dict[str, Path]:
    """Files under `folder`, by relative path, name, stem or number. Some may be absent."""
    exact, loose = defaultdict(list), defaultdict(list)
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        inside = Path(parent).relative_to(folder)
        for name in names:
            path = Path(parent, name)
            if not name.startswith(".") and path.suffix.lower() in SUFFIXES:
                for key in {name, path.stem, (inside / name).as_posix()}:
                    exact[key].append(path)
                loose[canonical_id(name).casefold()].append(path)
    found = {}
    for image_id in image_ids:
        written = PureWindowsPath(image_id)
        paths = exact.get(written.as_posix()) or loose.get(canonical_id(image_id).casefold(), [])
        if len(written.parts) > 1:  # cats/1.jpg is never dogs/1.jpg
            paths = [p for p in paths if p.parent.name.casefold() == written.parts[-2].casefold()]
        if len(paths) > 1:
            raise VqarError(
                f"Image {image_id} could be any of {some(sorted(paths))}. "
                "Give --images a folder that holds only one of them."
            )
        if paths:
            found[image_id] = paths[0]
    return found


def open_image(path: Path) -> Image.Image:
    with Image.open(path) as file:
        return upright_rgb(file)


def upright_rgb(image: Image.Image) -> Image.Image:
    """In 8 bits, with transparent parts on white."""
    if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
        raise ValueError(f"it is over {MAX_ASPECT_RATIO} times as long as it is wide")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, and deep images seldom fill their range.
        pixels = np.asarray(image, dtype=np.float32)
        pixels = pixels - min(pixels.min(), 0)
        image = Image.fromarray((pixels * (255 / (pixels.max() or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
