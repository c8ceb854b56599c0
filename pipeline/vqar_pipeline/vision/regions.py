"""What a detector finds in an image."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Regions:
    """One image's regions, best first."""

    image_size: tuple[int, int]  # width, height
    features: np.ndarray  # (regions, feature size)
    boxes: np.ndarray  # (regions, 4): x1, y1, x2, y2 in the original's pixels
    labels: np.ndarray  # the best object class, as an index into the store's label names
    scores: np.ndarray  # that class's probability
    background: np.ndarray  # the probability of no object
