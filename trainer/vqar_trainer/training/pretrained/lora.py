"""A pretrained generator with LoRA's weights in its language model, as the loop trains it."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vqar_pipeline.core.device import to_device
from vqar_pipeline.core.pretrained import hub_options
from vqar_pipeline.language.prompts import Framing
from vqar_pipeline.storage.writing import json_text
from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.samplers import Rows
from vqar_trainer.models.adapter import Adapter, AdapterSettings
from vqar_trainer.runs.run import ADAPTER_CONFIG
from vqar_trainer.systems.hub.generator import PROBES, Generator
from vqar_trainer.systems.hub.lora_layers import fuse
from vqar_trainer.systems.hub.shared_prefix import common_length
from vqar_trainer.training.pretrained import grid, routes
from vqar_trainer.training.pretrained.pictures import encoded
from vqar_trainer.training.pretrained.questions import PictureQuestions

NO_TARGET = -100
ROOM_FOR_A_FRAME = 64  # tokens that `recast` may add


@dataclass
class Prompts:
    rows: list[routes.Row]
    pictures: np.ndarray  # places in `PictureQuestions.pictures`
    shown: list[Any]  # set by `encode`: each row's visual tokens, or its pixels

    def to(self, device: torch.device) -> "Prompts":
        return self


class Lora:
    loss_name: ClassVar[str] = "cross_entropy"
    vocabulary = None

    def __init__(
        self,
        generator: Generator,
        source: str,
        settings: AdapterSettings,
        questions: PictureQuestions,
        seed: int,
    ) -> None:
        self.generator, self.questions, model = generator, questions, generator.model
        name, where = hub_options(source)
        self.config = LoraConfig(
            r=settings.rank, lora_alpha=settings.alpha, target_modules=_targets(model)
        )
        torch.manual_seed(seed)
        adapted = get_peft_model(model, self.config, revision=where.get("revision")).eval()
        fuse(model)
        self.config.base_model_name_or_path = name
        trained = ((key, each) for key, each in adapted.named_parameters() if each.requires_grad)
        weights = {key.replace(".default.", "."): each for key, each in trained}
        self.model = Adapter(weights, model.get_input_embeddings().embedding_dim)

    def files(self) -> dict[str, str]:
        return {ADAPTER_CONFIG: json_text(self.config.to_dict() | {"inference_mode": True})}

    def attach(self, corpus: Corpus) -> None:
        self.corpus, corpus.edited = corpus, self.questions.edited
        if self.generator.picture_ends:
            corpus.located = np.array([bool(boxes) for boxes in self.questions.related])
        texts = {*self.questions.answers, *self.questions.frozen} - {""}
        answers = {text: self._answer_tokens(text) for text in texts}
        corpus.frozen_tokens = np.array([answers.get(t, [-1])[0] for t in self.questions.frozen])
        self._answers = [answers[text] for text in self.questions.answers]
        self._lengths = np.array([len(tokens) for tokens in self._answers])
        frames = [str(framing.around("")) for framing in {*self.questions.framings}]
        question, frame = (
            max(map(len, self.generator.tokenize(each)))
            for each in (corpus.texts.to_pylist(), frames)
        )
        self.max_tokens = 2 * question + frame + ROOM_FOR_A_FRAME

    def _answer_tokens(self, answer: str) -> list[int]:
        """As the template writes it after the prompt, up to and with its end token."""
        generator, answer = self.generator, self.generator.without_marks(answer)
        prompt, asked = generator.probes[0], generator.prompt_for(PROBES[0])
        whole, alone = generator.tokenize([generator.in_template(asked, answer), answer])
        follows = len(whole) > len(prompt) and whole[: len(prompt)] == prompt
        tokens = whole[len(prompt) :] if follows else alone
        ends = [place for place, token in enumerate(tokens) if token in self._end_marks]
        return tokens[: ends[0] + 1] if ends else [*tokens, generator.ends[0]]

    @property
    def _end_marks(self) -> set[int]:
        tokenizer = self.generator.tokenizer
        return {*self.generator.ends} & {
            *tokenizer.convert_tokens_to_ids([*self.generator.special])
        }

    def _rows(self, questions: np.ndarray, wordings: list[str]) -> list[routes.Row]:
        generator, rows = self.generator, []
        framed = map(
            Framing.around, (self.questions.framings[each] for each in questions), wordings
        )
        texts = [generator.in_template(generator.prompt_for(text)) for text in framed]
        answers = [self._answers[question] for question in questions]
        for text, tokens, answer in zip(texts, generator.tokenize(texts), answers, strict=True):
            start = common_length([tokens, *generator.probes])
            backwards = [each[start:][::-1] for each in (tokens, *generator.probes)]
            end = len(tokens) - common_length(backwards)
            rows.append(routes.Row(text, tokens[:start], tokens[start:end], tokens[end:], answer))
        return rows

    def collate(self, rows: Rows, device: torch.device) -> tuple[Prompts, Tensor]:
        asked = self._rows(rows.questions, self.corpus.texts.take(rows.wordings).to_pylist())
        targets = pad_sequence([torch.tensor(row.answer) for row in asked], True, NO_TARGET)
        prompts = Prompts(asked, self.corpus.images[rows.questions], [])
        return prompts, to_device(targets, device)

    def reword(self, batch: Any, texts: list[str]) -> None:
        batch.inputs.rows = self._rows(batch.rows.questions, texts)

    def encode(self, batch: Any) -> None:
        generator, inputs = self.generator, batch.inputs
        questions = [torch.tensor(row.question) for row in inputs.rows]
        tokens = to_device(pad_sequence(questions, True, -1), batch.targets.device)
        batch.token_mask = tokens >= 0
        embedded = generator.model.get_input_embeddings()(tokens.clamp(min=0))
        batch.question = embedded.float() * batch.token_mask[..., None]
        # Outside the step's autocast, so that they are the ones that would have been stored.
        with torch.autocast(batch.targets.device.type, enabled=False):
            shown = {place: self._shown(place) for place in {*inputs.pictures.tolist()}}
        inputs.shown = [shown[place] for place in inputs.pictures.tolist()]

    def _shown(self, place: int) -> Any:
        key, picture = self.questions.pictures[place]
        return (
            encoded(self.generator, key, picture) if self.generator.picture_ends else picture.open()
        )

    def score(self, batch: Any) -> Tensor:
        batch.logits = self.logits_for(batch, batch.question, batch.token_mask)
        return self.loss(batch, batch.logits)

    def logits_for(self, batch: Any, question: Tensor, token_mask: Tensor) -> Tensor:
        inputs = batch.inputs
        return self._logits(inputs.rows, inputs.shown, question, token_mask, batch.targets)

    def _logits(
        self, rows: list[routes.Row], shown: list[Any], words: Tensor, mask: Tensor, targets: Tensor
    ) -> Tensor:
        questions = [each[:n] for each, n in zip(words, mask.sum(1).tolist(), strict=True)]
        route: Any = routes.shared if self.generator.picture_ends else routes.plain
        logits = route(self.generator, rows, questions, shown).float()
        padded = logits.new_zeros(*targets.shape, logits.shape[1])
        return padded.index_put((targets != NO_TARGET,), logits)

    def regions(self, batch: Any, places: np.ndarray) -> tuple[Tensor, Tensor]:
        """Masks of these rows' tokens: those that show the picture, and those on related things."""
        found = [
            grid.tokens_on(
                self.generator,
                batch.inputs.shown[place],
                self.questions.pictures[batch.inputs.pictures[place]][1].open().size,
                self.questions.related[batch.rows.questions[place]],
            )
            for place in places
        ]
        present, related = (pad_sequence(list(each), True) for each in zip(*found, strict=True))
        return batch.tensor(present), batch.tensor(related)

    def log_probabilities(self, batch: Any, places: np.ndarray, shift: Tensor) -> Tensor:
        """(rows, answer tokens, tokens), with `shift` added to the tokens of the pictures."""
        inputs, rows = batch.inputs, batch.tensor(places)
        shown = [
            own._replace(embeddings=own.embeddings.to(by) + by[: len(own.tokens), None])
            for own, by in zip((inputs.shown[place] for place in places), shift, strict=True)
        ]
        asked = (each[rows] for each in (batch.question, batch.token_mask, batch.targets))
        return self._logits([inputs.rows[p] for p in places], shown, *asked).log_softmax(-1)

    def loss(self, batch: Any, logits: Tensor) -> Tensor:
        """Scaled so that the mean over an update's rows is the mean over its answers' tokens."""
        losses = F.cross_entropy(logits.flatten(0, 1), batch.targets.flatten(), reduction="none")
        return losses.view_as(batch.targets).sum(1) / self._lengths[batch.whole.questions].mean()


def _targets(model: Any) -> str:
    """By the language model's path, since the vision tower's layers have the same names."""
    decoder, head = model.get_decoder(), model.get_output_embeddings()
    path = next(name for name, each in model.named_modules() if each is decoder)
    layers = ((name, each) for name, each in decoder.named_modules() if each is not head)
    names = {name.rpartition(".")[2] for name, each in layers if isinstance(each, nn.Linear)}
    return rf"{re.escape(path)}\..*\.({'|'.join(sorted(names))})"
