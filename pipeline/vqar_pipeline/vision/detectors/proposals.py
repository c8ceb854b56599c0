"""From a two-stage detector's proposals to regions: one proposal is one region.

Stock post-processing would repeat a proposal for each class, and drop all that score low.
"""

from collections.abc import Sequence, Sized
from typing import Any

import torch
from torch import Tensor
from torchvision import ops

from vqar_pipeline.core.progress import notify
from vqar_pipeline.vision.detectors import Original
from vqar_pipeline.vision.regions import Regions


def select_regions(
    columns: tuple[Tensor, Tensor, Tensor],
    proposals: Sequence[Sized],
    pictures: Sequence[Original],
    **rules: Any,
) -> list[Regions]:
    """`columns` are the features, probabilities and boxes of all the pictures' proposals."""
    counts = [len(each) for each in proposals]
    parts = zip(*(column.split(counts) for column in columns), pictures, strict=True)
    return [_select(*part, **rules) for part in parts]


def _select(
    features: Tensor,
    probabilities: Tensor,
    class_boxes: Tensor,
    picture: Original,
    *,
    no_object: int,
    shape: tuple[int, int],
    nms_threshold: float,
    count: int,
) -> Regions:
    """`class_boxes` is (proposals, classes or 1, 4), in the resized image's `shape`."""
    objects = probabilities.clone()
    objects[:, no_object] = -1
    scores, labels = objects.max(-1)
    rows = torch.arange(len(labels), device=labels.device)
    boxes = ops.clip_boxes_to_image(class_boxes[rows, labels % class_boxes.shape[1]], shape)
    solid = ops.remove_small_boxes(boxes, 1e-2)
    survivors = solid[ops.batched_nms(boxes[solid], scores[solid], labels[solid], nms_threshold)]
    # Suppressed proposals rank last, and fill up an image that has few others.
    rank = scores.double()
    rank[survivors] += 2
    keep = rank.argsort(descending=True, stable=True)[:count]
    if len(keep) < count:
        notify(f"Some images have fewer than {count:,} regions: the detector proposed no more.")
    scale = boxes.new_tensor([picture.size[0] / shape[1], picture.size[1] / shape[0]] * 2)
    columns = (features, boxes * scale, labels, scores, probabilities[:, no_object])
    return Regions(picture.size, *(column[keep].cpu().numpy() for column in columns))


def or_whole_image(boxes: Tensor, shape: tuple[int, int]) -> Tensor:
    """A network may propose nothing at all."""
    return boxes if len(boxes) else boxes.new_tensor([[0, 0, shape[1], shape[0]]])
