"""BERT's transformer layer, and dropout."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

BERT_EPSILON = 1e-12
# oneDNN builds a kernel for each new shape, so packed batches come in few sizes.
ROWS_STEP = 32
BERT_NAMES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attended": "attention.output.dense",
    "attended_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}


class Dropout(nn.Dropout):
    """torch draws masks slowly on a CPU, so there they come from NumPy, seeded by torch."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.is_cpu) or torch.compiler.is_compiling():
            return super().forward(values)
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        draws = source.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
        kept = torch.from_numpy((draws >= round(self.p * 2**16)).view(np.uint8))
        return values * kept.view(values.shape).to(values.dtype) / (1 - self.p)


class Packing(NamedTuple):
    """A padded batch as one row for each position, without the padding where that pays."""

    mask: Tensor  # (batch, positions)
    kept: Tensor | None

    @classmethod
    def of(cls, mask: Tensor) -> "Packing":
        if not mask.is_cpu:  # counting would make the host wait for the device
            return cls(mask, None)
        rows = -(-int(mask.sum()) // ROWS_STEP) * ROWS_STEP
        return cls(mask, (~mask).flatten().argsort(stable=True)[:rows])

    def pack(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, 1)
        return rows if self.kept is None else narrowed(rows).index_select(0, self.kept)

    def unpack(self, rows: Tensor) -> Tensor:
        if self.kept is not None:
            rows = rows.new_zeros(self.mask.numel(), rows.shape[1]).index_copy_(0, self.kept, rows)
        return rows.unflatten(0, self.mask.shape)


def narrowed(values: Tensor) -> Tensor:
    """In the type that autocast multiplies in, which spares each layer its own cast."""
    device = values.device.type
    if torch.is_autocast_enabled(device):
        return values.to(torch.get_autocast_dtype(device))
    return values


class TransformerLayer(nn.Module):
    def __init__(
        self, width: int, heads: int, hidden: int, dropout: float, attention_dropout: float
    ) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.attended = (
            nn.Linear(width, width) for _ in range(4)
        )
        self.attended_norm = nn.LayerNorm(width, BERT_EPSILON)
        self.expand, self.contract = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.output_norm = nn.LayerNorm(width, BERT_EPSILON)
        self.dropout, self.attention_dropout = Dropout(dropout), Dropout(attention_dropout)

    def load_bert(self, layer: Any) -> None:
        for ours, theirs in BERT_NAMES.items():
            self.get_submodule(ours).load_state_dict(layer.get_submodule(theirs).state_dict())

    def forward(self, rows: Tensor, packing: Packing, wanted: Tensor | None = None) -> Tensor:
        """Packed rows to packed rows. `wanted`, (batch, n, width), asks for those states alone."""
        inputs = narrowed(rows)
        key, value = packing.unpack(self.key(inputs)), packing.unpack(self.value(inputs))
        query = packing.unpack(self.query(inputs)) if wanted is None else self.query(wanted)
        query, key, value = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in (query, key, value)
        )
        attended = self._attend(query, key, value, packing.mask[:, None, None])
        attended = attended.transpose(1, 2).flatten(2)
        if wanted is None:
            wanted, attended = rows, packing.pack(attended)
        states = self.attended_norm(wanted + self.dropout(self.attended(attended)))
        return self.output_norm(states + self.dropout(self.contract(F.gelu(self.expand(states)))))

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
        if not query.is_cpu:
            dropout = self.attention_dropout.p * self.training
            return F.scaled_dot_product_attention(query, key, value, mask, dropout)
        # At these lengths the CPU's fused kernel takes up to eight times as long in bfloat16.
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        return self.attention_dropout(scores.masked_fill(~mask, -torch.inf).softmax(-1)) @ value
