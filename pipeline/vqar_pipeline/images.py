"""Finding the file for an image id, and opening it as a viewer would show it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vqar_pipeline.errors import VqarError, some

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
COCO_STEM = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d+)")


def locate_images(folder: Path, image_ids: Iterable[str]) -> dict[str, Path]:
    """Files under `folder`, by relative path, name, stem or COCO number. Some may be absent."""
    by_name, by_number = defaultdict(list), defaultdict(list)
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        inside = Path(parent).relative_to(folder)
        for name in names:
            path = Path(parent, name)
            if name.startswith(".") or path.suffix.lower() not in SUFFIXES:
                continue
            for key in {name, path.stem, (inside / name).as_posix()}:
                by_name[key].append(path)
            if match := COCO_STEM.fullmatch(path.stem):
                by_number[str(int(match[1]))].append(path)
    found = {}
    for image_id in image_ids:
        paths = by_name.get(image_id) or by_number.get(image_id, [])
        if len(paths) > 1:
            raise VqarError(
                f"Image {image_id} could be any of {some(sorted(paths))}. "
                "Give --images a folder that holds only one of them."
            )
        if paths:
            found[image_id] = paths[0]
    return found


def open_image(path: Path) -> Image.Image:
    """Upright 8-bit RGB, with transparent parts on white."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, and deep images seldom fill their range.
        pixels = np.asarray(image, dtype=np.float32)
        pixels = pixels - min(pixels.min(), 0)
        image = Image.fromarray((pixels * (255 / (pixels.max() or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
