"""BERT's transformer layer, and dropout."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

BERT_EPSILON = 1e-12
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
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        draws = source.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
        kept = torch.from_numpy((draws >= round(self.p * 2**16)).view(np.uint8))
        return values * kept.view(values.shape).to(values.dtype) / (1 - self.p)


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

    def forward(self, states: Tensor, mask: Tensor, wanted: Tensor | None = None) -> Tensor:
        """`wanted`, a selection of `states`, limits the output to the positions that are read."""
        wanted = states if wanted is None else wanted
        query, key, value = (
            projected.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for projected in (self.query(wanted), self.key(states), self.value(states))
        )
        attended = self._attend(query, key, value, mask[:, None, None])
        attended = self.attended(attended.transpose(1, 2).flatten(2))
        wanted = self.attended_norm(wanted + self.dropout(attended))
        return self.output_norm(wanted + self.dropout(self.contract(F.gelu(self.expand(wanted)))))

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
        if not query.is_cpu:
            dropout = self.attention_dropout.p * self.training
            return F.scaled_dot_product_attention(query, key, value, mask, dropout)
        # At these lengths the CPU's fused kernel takes up to eight times as long in bfloat16.
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        return self.attention_dropout(scores.masked_fill(~mask, -torch.inf).softmax(-1)) @ value
