"""Two ways from a batch's words and pictures to the logits at its answers. Both give the same."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from vqar_pipeline.errors import VqarError
from vqar_trainer.systems.hub.forest import Forest
from vqar_trainer.systems.hub.generator import Generator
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
    around = [(row.head[generator.picture_ends :], row.tail + row.answer[:-1]) for row in rows]
    tokens = torch.tensor([token for pair in around for part in pair for token in part])
    parts = model.get_input_embeddings()(tokens.to(device)).split(
        [len(p) for a in around for p in a]
    )
    texts = [
        torch.cat([parts[2 * row], question.to(model.dtype), parts[2 * row + 1]])
        for row, question in enumerate(questions)
    ]
    answers = {place: len(row.answer) for place, row in enumerate(rows)}
    hidden = Forest(model, pictures).extend(dict(enumerate(texts)), answers)
    return model.get_output_embeddings()(hidden)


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
