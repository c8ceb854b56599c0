"""Edits to an image's pixels."""

import numpy as np
from PIL import Image, ImageStat


def paint_over(image: Image.Image, box: np.ndarray, spared: np.ndarray) -> Image.Image:
    """In the image's mean colour. A table's box may hold the cup that is asked about."""
    painted = image.copy()
    painted.paste(tuple(round(mean) for mean in ImageStat.Stat(image).mean), _whole_pixels(box))
    for kept in map(_whole_pixels, spared):
        painted.paste(image.crop(kept), kept)
    return painted


def _whole_pixels(box: np.ndarray) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.r_[np.floor(box[:2]), np.ceil(box[2:])].astype(int).tolist()
    return left, top, right, bottom
