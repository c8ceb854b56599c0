"""Two ways from a batch's words and pictures to the logits at its answers. Both give the same."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vqar_pipeline.errors import VqarError
from vqar_trainer.systems.hub.generator import Generator
from vqar_trainer.systems.hub.shared_prefix import tree_mask
from vqar_trainer.systems.hub.visual_tokens import Encoded


class Row(NamedTuple):
    """A prompt's tokens, with its picture as one mark, cut around the question."""

    text: str
    head: list[int]
    question: list[int]
    tail: list[int]
    answer: list[int]  # with its end token


def shared(
    generator: Generator,
    rows: Sequence[Row],
    questions: Sequence[Tensor],
    pictures: Sequence[Encoded],
) -> Tensor:
    """(answer tokens of all rows, tokens). Rows with one picture follow one pass over it.

    `questions` are each row's input embeddings, which may have been changed.
    """
    model, device = generator.model, generator.model.device
    by_picture = defaultdict[int, list[int]](list)
    for place, picture in enumerate(pictures):
        by_picture[id(picture)].append(place)
    around = [(row.head[generator.picture_ends :], row.tail + row.answer[:-1]) for row in rows]
    tokens = torch.tensor([token for pair in around for part in pair for token in part])
    parts = model.get_input_embeddings()(tokens.to(device)).split(
        [len(p) for a in around for p in a]
    )
    texts = [
        torch.cat([parts[2 * row], question.to(model.dtype), parts[2 * row + 1]])
        for row, question in enumerate(questions)
    ]
    trees = [
        _Tree.of(pictures[own[0]], own, [texts[row] for row in own]) for own in by_picture.values()
    ]
    lines = [_Tree.joined(line) for line in _packed(trees)]

    def batch(field: int, padding: int = 0) -> Tensor:
        return pad_sequence([line[field] for line in lines], True, padding).to(device)

    # Padding sees only padding.
    embeddings, positions, places, owners, roots = *map(batch, range(3)), batch(3, -1), batch(4, -2)
    visible = (roots[:, :, None] == roots[:, None]) & (
        (owners[:, :, None] == owners[:, None]) | (owners[:, None] < 0)
    )
    hidden = model.get_decoder()(
        inputs_embeds=embeddings,
        position_ids=positions.movedim(2, 0).squeeze(0),
        attention_mask=tree_mask(model, visible, places[:, :, None] - places[:, None]),
        use_cache=False,
    ).last_hidden_state
    owned = pad_sequence([line.owners for line in lines], True, -1).flatten()
    asked = [(owned == place).nonzero()[-len(row.answer) :, 0] for place, row in enumerate(rows)]
    return model.get_output_embeddings()(hidden.flatten(0, 1)[torch.cat(asked).to(device)])


class _Tree(NamedTuple):
    """A picture, and the rows that follow it. Each field has an entry for each token."""

    embeddings: Tensor
    positions: Tensor  # (tokens, 1 or 3), as if each row stood alone
    places: Tensor  # likewise, but counting every token of the picture
    owners: Tensor  # the row, or -1 in the picture
    roots: Tensor  # tells the trees of a line apart

    @classmethod
    def of(cls, picture: Encoded, rows: list[int], texts: list[Tensor]) -> "_Tree":
        length, own = len(picture.tokens), torch.atleast_2d(picture.positions).T
        counts = torch.cat([torch.arange(len(text)) for text in texts])
        owners = torch.tensor([-1, *rows]).repeat_interleave(
            torch.tensor([length, *map(len, texts)])
        )
        return cls(
            torch.cat([picture.embeddings.to(texts[0]), *texts]),
            torch.cat([own, (own.max() + 1 + counts)[:, None].expand(-1, own.shape[1])]),
            torch.cat([torch.arange(length), length + counts]),
            owners,
            torch.full_like(owners, rows[0]),
        )

    @classmethod
    def joined(cls, trees: list["_Tree"]) -> "_Tree":
        return cls(*map(torch.cat, zip(*trees, strict=True)))


def _packed(trees: list[_Tree]) -> list[list[_Tree]]:
    """Into lines of near-equal length: few enough that little is padding, and none very long."""
    trees = sorted(trees, key=lambda tree: -len(tree.owners))

    def into(count: int) -> tuple[float, list[list[_Tree]]]:
        lines, lengths = [list[_Tree]() for _ in range(count)], [0] * count
        for tree in trees:
            shortest = lengths.index(min(lengths))
            lines[shortest].append(tree)
            lengths[shortest] += len(tree.owners)
        # At a length of a few widths, attention costs as much as the rest of a layer.
        width = trees[0].embeddings.shape[1]
        return count * max(lengths) * (1 + max(lengths) / (2 * width)), lines

    return min(map(into, range(1, len(trees) + 1)), key=lambda option: option[0])[1]


def plain(
    generator: Generator,
    rows: Sequence[Row],
    questions: Sequence[Tensor],
    pictures: Sequence[Image.Image],
) -> Tensor:
    """The same for any model: each row alone, from the pixels."""
    return torch.cat(
        [_alone(generator, *each) for each in zip(rows, questions, pictures, strict=True)]
    )


def _alone(generator: Generator, row: Row, question: Tensor, picture: Image.Image) -> Tensor:
    model, inputs = generator.model, dict(generator.inputs_for(picture, row.text))
    prompt, own = inputs["input_ids"][0].tolist(), row.question
    starts = [i for i in range(len(prompt)) if prompt[i : i + len(own)] == own]
    if not starts:
        raise VqarError(f"The model's processor changes the question in {row.text!r}.")
    start = min(starts, key=lambda each: abs(len(prompt) - each - len(own) - len(row.tail)))
    # Mixup may have made the question longer. The answer's tokens are of the last one's type.
    taken = [*range(start), *[start] * len(question), *range(start + len(own), len(prompt))]
    answer_starts, per_token = len(taken), inputs["input_ids"].shape
    taken += [len(prompt) - 1] * (len(row.answer) - 1)
    inputs = {k: v[:, taken] if v.shape == per_token else v for k, v in inputs.items()}
    inputs["input_ids"][0, answer_starts:] = torch.tensor(row.answer[:-1])
    if model.config.model_type == "paligemma":  # whose prompt is read both ways
        inputs["token_type_ids"][0, answer_starts:] = 1
    inputs.pop("labels", None)
    if "logits_to_keep" in inspect.signature(model.forward).parameters:
        inputs["logits_to_keep"] = len(row.answer)

    def put_question(_: Any, __: Any, embedded: Tensor) -> Tensor:
        if embedded.shape[:2] != (1, len(taken)):
            return embedded
        return embedded.slice_scatter(question[None].to(embedded), 1, start, start + len(question))

    with model.get_input_embeddings().register_forward_hook(put_question):
        return model(**inputs, use_cache=False).logits[0, -len(row.answer) :]
