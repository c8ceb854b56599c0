"""torchvision's multi-scale RoIAlign, for a CPU.

Its kernel goes through the channels one at a time. On channels-last maps, each output cell is a
weighted sum of a few whole rows, which `embedding_bag` computes several times faster.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.poolers import initLevelMapper


def pool(
    pooler: MultiScaleRoIAlign,
    maps: dict[str, Tensor],
    proposals: Sequence[Tensor],
    shape: tuple[int, int],
) -> Tensor:
    """(proposals, channels, cells, cells). `shape` is that of the images, before padding."""
    used = [values for name, values in maps.items() if name in pooler.featmap_names]
    depths = [-round(math.log2(values.shape[2] / shape[0])) for values in used]
    choose = initLevelMapper(depths[0], depths[-1], pooler.canonical_scale, pooler.canonical_level)
    levels, boxes = choose(proposals), torch.cat(list(proposals))
    images = torch.repeat_interleave(torch.tensor([len(each) for each in proposals]))
    cells, channels = pooler.output_size[0], used[0].shape[1]
    pooled = used[0].new_zeros(len(boxes), cells, cells, channels)
    for level, (values, depth) in enumerate(zip(used, depths, strict=True)):
        if not len(chosen := (levels == level).nonzero()[:, 0]):
            continue
        (height, width), (x1, y1, x2, y2) = values.shape[2:], boxes[chosen].T / 2**depth
        ys, y_weights = _taps(y1, y2, height, cells, pooler.sampling_ratio)
        xs, x_weights = _taps(x1, x2, width, cells, pooler.sampling_ratio)
        # By box, cell row, cell column, tap row and tap column.
        ys = (images[chosen, None, None] * height + ys) * width
        rows = ys[:, :, None, :, None] + xs[:, None, :, None]
        weights = (y_weights[:, :, None, :, None] * x_weights[:, None, :, None]).to(values.dtype)
        sums = F.embedding_bag(
            rows.flatten(3).flatten(0, 2),
            values.permute(0, 2, 3, 1).reshape(-1, channels),
            per_sample_weights=weights.flatten(3).flatten(0, 2),
            mode="sum",
        )
        pooled[chosen] = sums.view(-1, cells, cells, channels)
    return pooled.permute(0, 3, 1, 2)


def _taps(start: Tensor, end: Tensor, size: int, cells: int, samples: int) -> tuple[Tensor, Tensor]:
    """Along one axis, the pixels that each cell reads and their weights: (boxes, cells, taps)."""
    shares = (torch.arange(cells * samples).view(cells, samples) + 0.5) / (cells * samples)
    points = start[:, None, None] + (end - start).clamp(min=1)[:, None, None] * shares
    inside = (points >= -1) & (points <= size)
    points = points.clamp(0, size - 1)
    pixels = torch.cat([points.floor(), points.ceil()], -1).long()
    weights = torch.cat([(1 - points.frac()) * inside, points.frac() * inside], -1)
    return pixels, weights / samples
