"""Faster forms of a frozen model's layers on a CPU. They compute the same."""

from functools import partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.activations import GELUActivation, GELUTanh

NAME = "vqar_by_head"
GELUS = {GELUTanh: "tanh", GELUActivation: "none"}
# Up to this many attention scores stay in a core's cache.
MOST_SCORES = 2**21


def speed_up(tower: Any) -> None:
    if tower.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return
    if tower.dtype == torch.float16 or (
        tower.dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    ):
        return
    for module in tower.modules():
        if type(module) is nn.Linear:
            module.forward = partial(_linear, module, None)  # type: ignore[method-assign]
    for module in tower.modules():
        first, activation = getattr(module, "fc1", None), getattr(module, "activation_fn", None)
        if type(first) is nn.Linear and (gelu := GELUS.get(type(activation))):
            first.forward = partial(_linear, first, gelu)  # type: ignore[method-assign]
            module.activation_fn = nn.Identity()
    if tower.dtype == torch.bfloat16 and tower.config._attn_implementation == "sdpa":
        tower.config._attn_implementation = NAME


def _linear(layer: nn.Linear, gelu: str | None, inputs: Tensor) -> Tensor:
    """oneDNN adds the bias and applies GELU within the product. It is what torch.compile calls."""
    if inputs.requires_grad or (layer.weight.requires_grad and torch.is_grad_enabled()):
        outputs = F.linear(inputs, layer.weight, layer.bias)
        return F.gelu(outputs, approximate=gelu) if gelu else outputs
    after: Any = ("gelu", [], gelu) if gelu else ("none", [], "")
    inputs = inputs.to(layer.weight.dtype).contiguous()
    return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, *after)


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    """Without AMX, torch's fused attention makes no use of a CPU's bfloat16 products."""
    is_small = query.shape[:-1].numel() * key.shape[-2] <= MOST_SCORES
    if not (query.is_cpu and value.dtype == torch.bfloat16 and is_small):
        return F.scaled_dot_product_attention(query, key, value, mask, scale=scale)
    scores = (query * scale) @ key.mT
    return (scores if mask is None else scores.add_(mask)).softmax(-1) @ value


def _by_head(layer: Any, *tensors: Any, scaling: float | None = None, **more: Any) -> Any:
    query, key, value, mask = tensors
    is_plain = mask is None and query.shape == key.shape and not more.get("is_causal")
    if not is_plain or query.shape[2] ** 2 > MOST_SCORES:
        return AttentionInterface()["sdpa"](layer, *tensors, scaling=scaling, **more)
    found, scale = query.new_empty(query.transpose(1, 2).shape), scaling or query.shape[3] ** -0.5
    for picture, head in product(range(len(query)), range(query.shape[1])):
        own = picture, head
        found[picture, :, head] = attention(query[own], key[own], value[own], None, scale)
    return found, None


AttentionInterface.register(NAME, _by_head)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
