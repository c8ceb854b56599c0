"""peft's plain LoRA layers, with the update added by the matrix product that makes it."""

from functools import partial
from typing import Any

import torch.nn.functional as F
from peft.tuners import lora
from torch import Tensor, nn


def fuse(model: nn.Module) -> None:
    """peft casts, scales and adds it in passes of their own, each over the layer's whole output."""
    for layer in model.modules():
        if type(layer) is lora.Linear and type(layer.base_layer) is nn.Linear:
            (name, *others), variants = layer.lora_A, layer.lora_variant
            if not (others or variants or layer.lora_bias[name] or layer.merged):
                layer.forward = partial(_forward, layer, name)  # type: ignore[method-assign]


def _forward(layer: Any, name: str, inputs: Tensor) -> Tensor:
    """Without dropout, since vqar leaves a pretrained model in evaluation mode."""
    base, down, up = layer.base_layer, layer.lora_A[name].weight, layer.lora_B[name].weight
    flat = inputs.flatten(0, -2)
    outputs = F.linear(flat, base.weight, base.bias)
    low = F.linear(flat, down.to(flat.dtype)) * layer.scaling[name]
    return outputs.addmm_(low, up.to(low.dtype).T).unflatten(0, inputs.shape[:-1])
