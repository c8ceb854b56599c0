"""Many pictures and their questions, as one sequence without padding.

A picture is the root of a tree, and each row that follows it sees the picture and itself. One mask
would say so too, but attention would then be computed between all pairs of tokens. So it is
computed block by block.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from vqar_trainer.systems.hub.base import additive_mask
from vqar_trainer.systems.hub.cpu_kernels import attention
from vqar_trainer.systems.hub.visual_tokens import Encoded

NAME, ROOT = "vqar_forest", -1
# Tokens of a picture's rows in one block. A GPU is better served by few calls.
BLOCK = {"cpu": 128}
# In these, a picture's tokens see each other both ways.
TWO_WAY = {"gemma3"}


class Block(NamedTuple):
    """The tokens that one pass adds to a tree: its picture's, or those of some of its rows."""

    tree: int
    rows: Tensor  # each token's, or ROOT
    places: Tensor  # as if its row stood alone after the picture
    reads: list[int]  # the blocks whose keys it sees, itself last


class Forest:
    def __init__(self, model: Any, pictures: Sequence[Encoded], remembers: bool = False) -> None:
        """`pictures` has each row's. Rows that have the very same one share it.

        With `remembers`, rows can be extended again.
        """
        self.model, self.decoder, self.remembers = model, model.get_decoder(), remembers
        self.decoder.config._attn_implementation = NAME
        self.pictures = list({id(each): each for each in pictures}.values())
        numbers = {id(each): number for number, each in enumerate(self.pictures)}
        self.trees = [numbers[id(each)] for each in pictures]
        self.lengths = [len(each.tokens) for each in pictures]
        self.blocks, self._new = list[Block](), list[Block]()
        self._of_row = [[tree] for tree in self.trees]  # its blocks. The roots come first
        self._past = defaultdict[int, list[tuple[Tensor, Tensor]]](list)  # by layer and block
        self._masks: dict[Any, list[Tensor]] = {}

    def extend(self, embeddings: Mapping[int, Tensor], last: Mapping[int, int]) -> Tensor:
        """Add tokens to these rows. Returns the hidden states of each one's `last` few."""
        start, parts, ends = len(self.blocks), list[Tensor](), dict[int, int]()
        like = next(iter(embeddings.values()))
        for tree, picture in enumerate([] if start else self.pictures):
            places = torch.arange(len(picture.tokens))
            self.blocks.append(Block(tree, torch.full_like(places, ROOT), places, [tree]))
            parts.append(picture.embeddings.to(like))
        length = sum(map(len, parts))
        for rows in self._runs({row: len(each) for row, each in embeddings.items()}):
            self._add_block({row: len(embeddings[row]) for row in rows})
            for row in rows:
                parts.append(embeddings[row])
                ends[row] = length = length + len(embeddings[row])
        self._new, self._masks = self.blocks[start:], {}
        positions = torch.cat(list(map(self._positions, self._new)), 1).to(like.device)
        hidden = self.decoder(
            inputs_embeds=torch.cat(parts)[None],
            position_ids=positions[:, None].squeeze(0),
            attention_mask=like.new_zeros(1, 1, 1, 1),  # so that it makes none
            use_cache=False,
            forest=self,
        ).last_hidden_state[0]
        wanted = [ends[row] + back for row, count in last.items() for back in range(-count, 0)]
        return hidden[torch.tensor(wanted, device=like.device)]

    def _runs(self, counts: Mapping[int, int]) -> Iterator[list[int]]:
        most, run, size = BLOCK.get(self.model.device.type, float("inf")), list[int](), 0
        for row in sorted(counts, key=self.trees.__getitem__):
            if run and (size + counts[row] > most or self.trees[row] != self.trees[run[0]]):
                yield run
                run, size = [], 0
            run.append(row)
            size += counts[row]
        yield run

    def _add_block(self, counts: Mapping[int, int]) -> None:
        rows, places = list[int](), list[int]()
        for row, count in counts.items():
            self._of_row[row].append(len(self.blocks))
            rows += [row] * count
            places += range(self.lengths[row], self.lengths[row] + count)
            self.lengths[row] += count
        reads = sorted({block for row in counts for block in self._of_row[row]})
        self.blocks.append(Block(reads[0], torch.tensor(rows), torch.tensor(places), reads))

    def _positions(self, block: Block) -> Tensor:
        """(1 or 3, tokens). Qwen-VL gives a picture fewer positions than it has tokens."""
        own = torch.atleast_2d(self.pictures[block.tree].positions)
        if block.rows[0] == ROOT:
            return own
        return (block.places + own.max() + 1 - own.shape[1]).expand(len(own), -1)

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int | None,
    ) -> Tensor:
        """From (1, heads, tokens, width) to (1, tokens, heads, width)."""
        sizes, heads = [len(block.rows) for block in self._new], key.shape[1]
        known = self._past[layer] if self.remembers else []
        known += zip(key.split(sizes, 2), value.split(sizes, 2), strict=True)
        if (kind := (window, query.shape[1] // heads, value.dtype)) not in self._masks:
            self._masks[kind] = [self._mask(block, *kind).to(query.device) for block in self._new]
        found = []
        for block, own, mask in zip(
            self._new, query.split(sizes, 2), self._masks[kind], strict=True
        ):
            keys, values = (torch.cat([known[n][part] for n in block.reads], 2) for part in (0, 1))
            # Heads that share their keys go in as more queries, which spares copying the keys.
            queries = own.reshape(1, heads, -1, own.shape[3])
            attended = attention(queries, keys, values, mask, scale)
            found.append(attended.reshape(own.shape).transpose(1, 2))
        return torch.cat(found, 1)

    def _mask(self, block: Block, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor:
        rows = torch.cat([self.blocks[n].rows for n in block.reads])
        behind = block.places[:, None] - torch.cat([self.blocks[n].places for n in block.reads])
        seen = (behind >= 0) & ((block.rows[:, None] == rows) | (rows == ROOT))
        if block.rows[0] == ROOT and self.model.config.model_type in TWO_WAY:
            is_visual = self.pictures[block.tree].tokens == self.model.config.image_token_id
            tiles = (~is_visual).cumsum(0)
            seen |= (tiles[:, None] == tiles) & is_visual[:, None] & is_visual
        if window:
            seen &= behind < window
        return additive_mask(seen.repeat(repeats, 1), dtype)


def _attention(layer: Any, *tensors: Any, forest: Forest | None = None, **more: Any) -> Any:
    """Any other caller of the model gets the usual attention."""
    if forest is None:
        return AttentionInterface()["sdpa"](layer, *tensors, **more)
    query, key, value, _ = tensors
    options = more["scaling"], more.get("sliding_window")
    return forest.attend(layer.layer_idx, query, key, value, *options), None


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
