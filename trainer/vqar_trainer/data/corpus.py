"""The training splits and their artifacts, as arrays indexed by question."""

from collections.abc import Callable, Collection
from dataclasses import fields
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.images import SplitImages
from vqar_pipeline.artifacts.overlap import OverlapIndex, read_overlap
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.rephrasings import read_rephrasings
from vqar_pipeline.artifacts.similar import read_similar
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.ragged import Ragged
from vqar_trainer.data.references import References
from vqar_trainer.data.resident import ResidentFeatures
from vqar_trainer.data.vocabulary import Vocabulary

UNREADABLE = "an unreadable image"


class TrainingQuestions:
    """The questions that can be trained on: those with answers and a readable image."""

    def __init__(self, workspace: Workspace, splits: list[str], store: FeatureStore | None) -> None:
        self.workspace, self.splits, self.store = workspace, splits, store
        self.left_out: dict[str, int] = {}
        tables = [read_questions(workspace, split) for split in splits]
        self._images = {split: SplitImages(workspace, split) for split in splits}
        self._views = {
            split: store and images.view(store) for split, images in self._images.items()
        }
        usable = [self._usable(split, table) for split, table in zip(splits, tables, strict=True)]
        self.tables = [table.filter(keep) for table, keep in zip(tables, usable, strict=True)]
        self.usable = np.concatenate(usable)
        self.table = pa.concat_tables(self.tables, promote_options="default")

    @cached_property
    def references(self) -> References:
        return References(self.table)

    def images(self) -> np.ndarray:
        """Each question's row in the store, or without one a number for its image."""
        parts = zip(map(self._views.get, self.splits), self.tables, strict=True)
        if rows := [view.rows(table["image_id"].to_pylist()) for view, table in parts if view]:
            return np.concatenate(rows)
        return pc.index_in(self.table["image_id"], self.table["image_id"].unique()).to_numpy()

    def identified(self) -> pa.Table:
        """The `image_id`, `question` and `digest` of each."""
        parts = zip(self.splits, self.tables, strict=True)
        return pa.concat_tables(self._images[s].identified(t, self._views[s]) for s, t in parts)

    def linked(self, read: Callable[[Workspace, str], pa.Table], id_columns: list[str]) -> pa.Table:
        """An artifact of every split, with question ids turned into rows of `table`."""
        parts, offset = [], 0
        for split, questions in zip(self.splits, self.tables, strict=True):
            part = read(self.workspace, split)
            for name in id_columns:
                rows = pc.add(pc.index_in(part[name], questions["question_id"]), offset)
                part = part.drop_columns(name).append_column(name, rows).filter(rows.is_valid())
            parts.append(part)
            offset += len(questions)
        return pa.concat_tables(parts, promote_options="default")

    def _usable(self, split: str, table: pa.Table) -> np.ndarray:
        answered = pc.list_value_length(table["answers"]).to_numpy() > 0
        if not answered.any():
            raise VqarError(f"The split {split} has no answers. Import it with --annotations.")
        readable = np.ones(len(table), bool)
        if view := self._views[split]:
            readable = view.counts_of(table["image_id"].to_pylist()) > 0
        return self._without(split, table, {"no answer": answered, UNREADABLE: readable})

    def _without(self, split: str, table: pa.Table, kept: dict[str, np.ndarray]) -> np.ndarray:
        """The rows that every mask keeps. Each is keyed by what the others have."""
        usable = np.logical_and.reduce(list(kept.values()))
        if not usable.any() and not kept[UNREADABLE].all():
            raise VqarError(f"No image of {split} could be read. `vqar status` gives the reasons.")
        for reason, keep in kept.items():
            if count := int((~keep).sum()):
                ids = abridged(table["question_id"].filter(~keep).to_pylist())
                log(f"Leaving out {count:,} questions of {split} that have {reason}: {ids}.")
                self.left_out[reason] = self.left_out.get(reason, 0) + count
        return usable


class Corpus:
    """`variants`, `neighbours` and `overlap` are filled where `needs` names their artifact."""

    overlap: OverlapIndex
    edited: Ragged  # for a model that sees pixels: each question's pictures that keep its answer
    # Likewise, whether it has related boxes. None if the model's visual tokens are out of reach.
    located: np.ndarray | None = None
    frozen_tokens: np.ndarray  # likewise, the first of its reply before training, or -1
    resident: ResidentFeatures | None = None

    def __init__(
        self, questions: TrainingQuestions, needs: Collection[str], vocabulary: Vocabulary | None
    ) -> None:
        table = questions.table
        self.size, self.question_ids = len(table), table["question_id"]
        self.store = questions.store
        self.images = questions.images()
        self.originals = table["rephrasing_of"].is_null().to_numpy().nonzero()[0]
        if vocabulary is not None:
            self.vocabulary = vocabulary
            self._read_targets(questions)

        # A question's variants are its own wording, then the split's rephrasings, then ours.
        given = questions.linked(read_questions, ["rephrasing_of"])
        owners = [np.arange(self.size), given["rephrasing_of"].to_numpy()]
        texts = [*table["question"].chunks, *given["question"].chunks]
        if "rephrase" in needs:
            made = questions.linked(read_rephrasings, ["question_id"])
            owners.append(made["question_id"].to_numpy())
            texts += made["rephrasing"].chunks
        encoded = pa.chunked_array(texts).combine_chunks().dictionary_encode()
        self.texts, wording = encoded.dictionary, encoded.indices.to_numpy()
        self.wording = wording[: self.size]
        self.variants = Ragged(np.concatenate(owners), wording, self.size)

        columns = ["question_id", "similar_question_id"]
        pairs = [np.zeros(0, int)] * 2
        if "similar" in needs:
            similar = questions.linked(read_similar, columns)
            pairs = [similar[name].to_numpy() for name in columns]
        self.neighbours = Ragged(pairs[0], pairs[1], self.size)

        if "overlap" in needs and self.store:
            sizes = (self.store.max_regions, len(self.store.label_names))
            self.overlap = read_overlap(questions.workspace, questions.splits, *sizes)
            if not questions.usable.all():
                arrays = (getattr(self.overlap, field.name) for field in fields(OverlapIndex))
                self.overlap = OverlapIndex(*(each[questions.usable] for each in arrays))

    def merge_wordings(self, standing_for: np.ndarray) -> None:
        self.wording = standing_for[self.wording]
        self.variants.values = standing_for[self.variants.values]

    def _read_targets(self, questions: TrainingQuestions) -> None:
        owners, answers, scores = self.vocabulary.targets(questions.references)
        if not len(answers):
            raise VqarError("The vocabulary holds none of the training answers. Give another.")
        self.answers = Ragged(owners, answers, self.size)
        self._scores = Ragged(owners, scores.astype(np.float32), self.size)
        # -1 where the vocabulary has none of a question's answers.
        self.top_answer = self.answers.pick(np.arange(self.size), np.zeros(self.size))

    def targets(self, questions: np.ndarray) -> np.ndarray:
        targets = np.zeros((len(questions), len(self.vocabulary)), np.float32)
        targets[self.answers.take(questions)] = self._scores.take(questions)[1]
        return targets

    def read_features(self, images: np.ndarray) -> Tensor:
        if self.resident:
            return self.resident(images)
        assert self.store
        return torch.from_numpy(self.store.read_features(images))
