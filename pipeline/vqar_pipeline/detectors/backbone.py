"""Speeds up a detector's convolutional backbone, where most of its time goes."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.utils._pytree import tree_map_only


def speed_up(backbone: nn.Module, dtype: torch.dtype) -> None:
    """It still takes and returns float32, so boxes and scores are computed at full precision."""
    _fold_batch_norms(backbone)
    backbone.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def narrow(module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return (inputs[0].to(dtype, memory_format=torch.channels_last), *inputs[1:])

    def widen(module: nn.Module, inputs: Any, output: Any) -> Any:
        return tree_map_only(Tensor, lambda x: x.float() if x.dtype == dtype else x, output)

    backbone.register_forward_pre_hook(narrow)
    backbone.register_forward_hook(widen)


def _fold_batch_norms(backbone: nn.Module) -> None:
    for parent in list(backbone.modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in pairwise(children):
            # Each library has its own frozen class.
            if isinstance(conv, nn.Conv2d) and type(norm).__name__.endswith("BatchNorm2d"):
                statistics = (norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5))
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, norm.weight, norm.bias
                )
                setattr(parent, name, nn.Identity())
