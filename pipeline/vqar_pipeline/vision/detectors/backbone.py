"""Speeds up a detector's convolutions, where most of its time goes."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from vqar_pipeline.core.device import best_dtype


def speed_up(part: nn.Module, dtype: torch.dtype, widen: bool = True) -> None:
    """It takes any precision. With `widen` it returns float32, in which boxes must be computed."""
    _fold_batch_norms(part)
    part.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def narrow(x: Tensor) -> Tensor:
        layout = torch.channels_last if x.ndim == 4 else torch.preserve_format
        return x.to(dtype, memory_format=layout)

    part.register_forward_pre_hook(lambda _, inputs: _on_floats(narrow, inputs))
    if widen:
        part.register_forward_hook(lambda _, inputs, output: _on_floats(Tensor.float, output))


def autocast_on_request(parts: Iterable[nn.Module], device: torch.device, precision: str) -> str:
    """For networks that `speed_up` does not know. Returns the precision that they then run in.

    They still return float32. Their error in bfloat16 is unmeasured, so `auto` does not choose it.
    """
    if precision == "auto" or best_dtype(device, precision) == torch.float32:
        return "float32"
    for part in parts:
        part.forward = partial(_in_bfloat16, part.forward, device)
    return "bfloat16"


def _in_bfloat16(
    forward: Callable[..., Any], device: torch.device, /, *inputs: Any, **options: Any
) -> Any:
    with torch.autocast(device.type, torch.bfloat16):
        return _on_floats(Tensor.float, forward(*inputs, **options))


def _on_floats(change: Callable[[Tensor], Tensor], values: Any) -> Any:
    if isinstance(values, dict):  # in place, which keeps a library's own output class
        for key in list(values):
            values[key] = _on_floats(change, values[key])
    elif isinstance(values, list | tuple):
        return type(values)(_on_floats(change, each) for each in values)
    return change(values) if torch.is_tensor(values) and values.is_floating_point() else values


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
