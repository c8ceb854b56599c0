"""A batch as one sequence without padding: each picture, and then the rows that follow it.

A row sees its picture and itself. One mask over the sequence would say so too, but attention would
then be computed between all pairs of tokens. So it is computed block by block.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface

from vqar_trainer.systems.hub.visual_tokens import Encoded

NAME = "vqar_trees"
# Tokens of a picture's rows in one block. A GPU is better served by few calls.
BLOCK = {"cpu": 128}


class Tree(NamedTuple):
    picture: Encoded
    lengths: list[int]  # of its rows

    def positions(self) -> Tensor:
        """(1 or 3, tokens), as if each row stood alone."""
        own = torch.atleast_2d(self.picture.positions)
        counts = torch.cat([torch.arange(length) for length in self.lengths])
        return torch.cat([own, (own.max() + 1 + counts).expand(len(own), -1)], 1)

    def runs(self, most: float) -> Iterator[list[int]]:
        run: list[int] = []
        for length in self.lengths:
            if run and sum(run) + length > most:
                yield run
                run = []
            run.append(length)
        yield run


class Block(NamedTuple):
    """A picture's tokens, or those of some of its rows."""

    reads: list[int]  # the blocks whose keys it sees: its picture's, and its own
    behind: Tensor  # (queries, keys): how far back each key is, and negative where it is hidden


class Blocks:
    def __init__(self, trees: Sequence[Tree], device: torch.device) -> None:
        self.blocks, self._masks = list[Block](), dict[Any, list[Tensor]]()
        for tree in trees:
            root, count = len(self.blocks), len(tree.picture.tokens)
            places = torch.arange(count)
            self.blocks.append(Block([root], (places[:, None] - places).to(device)))
            for run in tree.runs(BLOCK.get(device.type, float("inf"))):
                own = count + torch.cat([torch.arange(length) for length in run])
                rows = torch.arange(len(run)).repeat_interleave(torch.tensor(run))
                within = (own[:, None] - own).masked_fill(rows[:, None] != rows, -1)
                behind = torch.cat([own[:, None] - places, within], 1)
                self.blocks.append(Block([root, len(self.blocks)], behind.to(device)))

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor:
        """From (1, heads, tokens, width) to (1, tokens, heads, width)."""
        sizes, shared = [len(block.behind) for block in self.blocks], query.shape[1] // key.shape[1]
        queries, keys, values = (each.split(sizes, 2) for each in (query, key, value))
        masks, found = self._masks_for(window, shared, value.dtype), []
        for block, own, mask in zip(self.blocks, queries, masks, strict=True):
            # Heads that share their keys go in as more queries, which spares copying the keys.
            attended = F.scaled_dot_product_attention(
                own.reshape(1, key.shape[1], -1, own.shape[3]),
                *(torch.cat([each[n] for n in block.reads], 2) for each in (keys, values)),
                mask,
                scale=scale,
            )
            found.append(attended.reshape(own.shape).transpose(1, 2))
        return torch.cat(found, 1)

    def _masks_for(self, window: int | None, shared: int, dtype: torch.dtype) -> list[Tensor]:
        if (key := (window, shared, dtype)) not in self._masks:
            hidden = ((b.behind < 0) | (b.behind >= (window or 2**31)) for b in self.blocks)
            self._masks[key] = [
                torch.zeros_like(each, dtype=dtype).masked_fill(each, -torch.inf).repeat(shared, 1)
                for each in hidden
            ]
        return self._masks[key]


def _attention(_: Any, *tensors: Any, blocks: Blocks, scaling: float, **more: Any) -> Any:
    query, key, value, _ = tensors
    return blocks.attend(query, key, value, scaling, more.get("sliding_window")), None


AttentionInterface.register(NAME, _attention)


def last_hidden_state(decoder: Any, embeddings: Tensor, trees: Sequence[Tree]) -> Tensor:
    """(tokens, width), of embeddings of that shape."""
    positions = torch.cat([tree.positions() for tree in trees], 1).to(embeddings.device)
    usual, decoder.config._attn_implementation = decoder.config._attn_implementation, NAME
    try:
        return decoder(
            inputs_embeds=embeddings[None],
            position_ids=positions[:, None].squeeze(0),
            use_cache=False,
            blocks=Blocks(trees, embeddings.device),
        ).last_hidden_state[0]
    finally:
        decoder.config._attn_implementation = usual
