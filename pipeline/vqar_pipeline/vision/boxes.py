"""Box geometry. A box is x1, y1, x2, y2."""

import numpy as np


def area(boxes: np.ndarray) -> np.ndarray:
    return np.prod(np.maximum(boxes[..., 2:] - boxes[..., :2], 0), axis=-1)


def whole_pixels(box: np.ndarray) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.r_[np.floor(box[:2]), np.ceil(box[2:])].astype(int).tolist()
    return left, top, right, bottom


def covered_share(boxes: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """The share of each box's area that lies inside the union of `cover`. Empty boxes get 0."""
    boxes = boxes.astype(np.float64)
    # The cover's edges cut the plane into cells, each wholly inside or outside the union.
    lengths, spanned = [], []
    for axis in (0, 1):
        edges = np.unique(cover[:, [axis, axis + 2]])
        low, high = edges[:-1], edges[1:]
        shared = np.minimum(boxes[:, [axis + 2]], high) - np.maximum(boxes[:, [axis]], low)
        lengths.append(np.maximum(shared, 0))
        spanned.append((cover[:, [axis]] <= low) & (high <= cover[:, [axis + 2]]))
    inside = spanned[0].T @ spanned[1]
    covered = ((lengths[0] @ inside) * lengths[1]).sum(axis=1)
    return np.minimum(covered / np.maximum(area(boxes), 1e-12), 1)


def iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(boxes, others): intersection over union."""
    a, b = boxes[:, None], others[None]
    corners = [np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])]
    shared = area(np.concatenate(corners, axis=-1))
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def best_iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return iou(boxes, others).max(axis=1, initial=0)
