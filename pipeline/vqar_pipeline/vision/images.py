"""Opening an image as a viewer would show it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

# What Pillow raises on a file that it cannot or will not decode.
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
# A thinner strip shrinks to nothing when it is resized for a detector.
MAX_ASPECT_RATIO = 50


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
