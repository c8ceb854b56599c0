"""Where on a picture each of its visual tokens lies."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from vqar_pipeline.vision.edits import Box
from vqar_trainer.systems.hub.generator import Generator
from vqar_trainer.systems.hub.visual_tokens import Encoded


def tokens_on(
    generator: Generator, picture: Encoded, size: tuple[int, int], boxes: Sequence[Box]
) -> tuple[Tensor, Tensor]:
    """Masks of the tokens that show the whole picture, and of those among them that touch a box.

    A model that tiles a picture ends with a view of the whole, so the last run of tokens is taken.
    """
    is_visual = picture.tokens == generator.model.config.image_token_id
    runs = (~is_visual).cumsum(0)
    present = is_visual & (runs == runs[is_visual][-1])
    if picture.positions.ndim == 2:  # time, row and column
        cells = picture.positions[[2, 1]].T[present]
        cells = cells - cells.amin(0)
    else:
        side = math.isqrt(count := int(present.sum()))
        # A class token may come before the square.
        present &= present.cumsum(0) > count - side**2
        cells = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1)
    whole = seen = torch.tensor(size, dtype=torch.float32)
    if getattr(generator.processor.image_processor, "do_center_crop", False):
        is_padded = getattr(generator.processor.image_processor, "do_pad", False)
        seen = (whole.max() if is_padded else whole.min()).expand(2)
    cell = seen / (cells.amax(0) + 1)
    starts, wanted = (whole - seen) / 2 + cells * cell, torch.tensor(boxes)[:, None]
    touches = ((starts < wanted[..., 2:]) & (starts + cell > wanted[..., :2])).all(-1).any(0)
    return present, present.masked_scatter(present, touches)
