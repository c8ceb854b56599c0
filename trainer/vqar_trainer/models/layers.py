"""BERT's transformer layer."""

from typing import Any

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


class TransformerLayer(nn.Module):
    def __init__(
        self, width: int, heads: int, hidden: int, dropout: float, attention_dropout: float
    ) -> None:
        super().__init__()
        self.heads, self.attention_dropout = heads, attention_dropout
        self.query, self.key, self.value, self.attended = (
            nn.Linear(width, width) for _ in range(4)
        )
        self.attended_norm = nn.LayerNorm(width, BERT_EPSILON)
        self.expand, self.contract = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.output_norm = nn.LayerNorm(width, BERT_EPSILON)
        self.dropout = nn.Dropout(dropout)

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
        attended = F.scaled_dot_product_attention(
            query, key, value, mask[:, None, None], self.attention_dropout * self.training
        )
        attended = self.attended(attended.transpose(1, 2).flatten(2))
        wanted = self.attended_norm(wanted + self.dropout(attended))
        return self.output_norm(wanted + self.dropout(self.contract(F.gelu(self.expand(wanted)))))
