"""Faster forms of a frozen vision tower's layers on a CPU. They compute the same."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.activations import GELUActivation, GELUTanh

NAME = "vqar_by_head"
GELUS = {GELUTanh: "tanh", GELUActivation: "none"}
# Up to this many scores of a head stay in a core's cache.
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
    after = ("gelu", [], gelu) if gelu else ("none", [], "")
    inputs = inputs.to(layer.weight.dtype).contiguous()
    return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, *after)


def _attention(layer: Any, *tensors: Any, scaling: float | None = None, **more: Any) -> Any:
    """Without AMX, torch's fused attention makes no use of a CPU's bfloat16 products."""
    query, key, value, mask = tensors
    is_plain = mask is None and query.shape == key.shape and not more.get("is_causal")
    if not is_plain or query.shape[2] ** 2 > MOST_SCORES:
        return AttentionInterface()["sdpa"](layer, *tensors, scaling=scaling, **more)
    query = query * (scaling or query.shape[-1] ** -0.5)
    found = query.new_empty(query.transpose(1, 2).shape)
    for picture in range(len(query)):
        for head in range(query.shape[1]):
            scores = query[picture, head] @ key[picture, head].T
            found[picture, :, head] = scores.softmax(-1) @ value[picture, head]
    return found, None


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
