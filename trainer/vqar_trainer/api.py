"""vqar's batches and replacement, for a PyTorch loop of your own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from vqar_pipeline.artifacts.overlap import DEFAULT_MAX_OVERLAP
from vqar_pipeline.artifacts.split import KINDS, Split
from vqar_pipeline.core.config import parse
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.corpus import Corpus, TrainingQuestions
from vqar_trainer.data.draws import Draws
from vqar_trainer.data.inputs import gather_regions
from vqar_trainer.data.samplers import NEEDS, Sampler
from vqar_trainer.data.vocabulary import Vocabulary
from vqar_trainer.methods.replacement import Replacement, ReplacementSettings, Replacer
from vqar_trainer.runs.config import TrainConfig


@dataclass
class Batch:
    questions: list[str]  # text, for your own tokenizer
    question_ids: list[str]  # a rephrasing has its original's
    groups: Tensor  # (rows,): rows of one group are consecutive, counted from 0
    targets: Tensor  # (rows, answers)
    features: Tensor  # (rows, regions, feature size)
    boxes: Tensor  # (rows, regions, 5): corners and area, as shares of the image
    region_mask: Tensor  # (rows, regions)
    replaced: Tensor  # (rows, regions)


class Batches:
    """Each pass over it is the next epoch. The seed and `step` fix what comes."""

    def __init__(
        self,
        workspace: Path | str = "workspace",
        split: str = "train",
        kind: Literal["random", "rephrase", "similar"] = "rephrase",
        batch_size: int = 64,
        *,
        replace: Literal["background", "random"] | None = None,
        share: float = 0.5,
        max_overlap: float = DEFAULT_MAX_OVERLAP,
        answers: Sequence[str] | None = None,
        with_regions: bool = True,
        features: Path | str | None = None,
        seed: int = 0,
        step: int = 0,
        workers: int = 0,
        start_method: Literal["fork", "spawn", "forkserver"] | None = None,
    ) -> None:
        values = {"model": "", "batches": kind, "batch_size": batch_size, "seed": seed}
        config = parse(TrainConfig, values, "Batches")
        edit = {"regions": replace or "background", "share": share, "max_overlap": max_overlap}
        settings = parse(ReplacementSettings, edit, "Batches")
        if replace and not with_regions:
            raise VqarError("`replace` works on regions. Leave `with_regions` on.")
        needs = {"questions", *NEEDS[kind], *["features"] * with_regions}
        needs |= Replacement.needs(settings) if replace else set()
        data = Split(Workspace(workspace, features), split)
        data.require(*(name for name in KINDS if name in needs))

        store = data.whole_store if with_regions else None
        questions = TrainingQuestions(data.workspace, [split], store)
        if answers is None:
            vocabulary = Vocabulary.from_answers(questions.references, None, config.max_answers)
        else:
            vocabulary = Vocabulary(answers)
        self.answers, self.seed, self.step = vocabulary.answers, seed, step
        corpus = Corpus(questions, needs, vocabulary)
        self._sampler = Sampler(corpus, kind, batch_size, config.group_size, seed)
        self._rows, self._next_step = islice(self._sampler, step, None), step
        replacer = Replacer("replacement", settings, corpus) if replace else None
        self._pending: list[Draws] = []
        self._loader = DataLoader(
            _Reader(corpus, replacer),
            batch_size=None,
            sampler=self._pending,
            num_workers=workers,
            multiprocessing_context=start_method if workers else None,
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # or each epoch would draw from the user's random numbers
        )

    def __len__(self) -> int:
        return math.ceil(self._sampler.steps_per_epoch)

    def __iter__(self) -> Iterator[Batch]:
        # Workers read ahead, so what a loop that broke off has not seen stays pending.
        self._pending[:] = [draws for draws in self._pending if draws.number >= self.step]
        end = self.step + len(self) - self.step % len(self)
        for number, rows in zip(range(self._next_step, end), self._rows, strict=False):
            self._pending.append(Draws(self.seed, number, rows, rows))
        self._next_step = end
        for batch in self._loader:
            self.step += 1
            yield batch


@dataclass
class _Reader(Dataset[Batch]):
    corpus: Corpus
    replacer: Replacer | None

    def __getitem__(self, draws: Draws) -> Batch:
        corpus, rows = self.corpus, draws.rows
        features, boxes, mask = gather_regions(corpus.store, corpus.images[rows.questions])
        features, replaced = features.float(), torch.zeros_like(mask)
        if self.replacer:
            replaced = torch.from_numpy(self.replacer.apply(draws, features)[0])
        return Batch(
            corpus.texts.take(rows.wordings).to_pylist(),
            corpus.question_ids.take(rows.questions).to_pylist(),
            torch.from_numpy(rows.groups),
            torch.from_numpy(corpus.targets(rows.questions)),
            features,
            boxes,
            mask,
            replaced,
        )
