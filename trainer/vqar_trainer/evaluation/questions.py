"""The questions that a split is scored on, and the figures that follow from answers alone."""

from collections.abc import Collection, Sequence
from functools import cached_property
from math import comb
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.augmented import augmented_questions
from vqar_pipeline.artifacts.edits import Plan, read_edits
from vqar_pipeline.artifacts.questions import lasting_keys, natural_order, rule_of
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.prompts import Framing
from vqar_pipeline.readers.records import collector_paused
from vqar_trainer.data.references import References, Scoring
from vqar_trainer.evaluation.scoring import Scorer, answer_in
from vqar_trainer.systems.base import Ask

# By figure, a value from 0 to 1 for each question. The figure is their mean. NaN is a question that
# it does not cover, and a group's value stands on its original's row.
PerQuestion = dict[str, np.ndarray]
MAX_K = 4


class QuestionSet:
    """A group is an original question with its rephrasings."""

    def __init__(
        self,
        split: Split,
        scoring: Scoring = "normalised",
        back_translations: bool = False,
        with_unanswered: bool = False,
        only: Collection[str] | None = None,
    ) -> None:
        """With `back_translations`, vqar's rephrasings take the place of the split's own.

        `with_unanswered` keeps the questions that have no reference, to measure steadiness on.
        `only` are the ids of a subset.
        """
        self.split, self.scoring, self.back_translations = split, scoring, back_translations
        # The name of its files. A split's own name cannot hold a space.
        self.label = split.name + " back-translated" * back_translations
        self.inputs = split.require("questions", *["rephrase"] * back_translations)
        table = augmented_questions(split.workspace, split.name, back_translations)
        if back_translations:
            table = table.filter(
                pc.field("rephrasing_of").is_null() | pc.field("similarity").is_valid()
            )
        self.subset_of = None  # the number of the split's originals, if some are not asked
        if only is not None:
            table = self._subset(table, pa.array(only, pa.string()))
        answered = pc.greater(pc.list_value_length(table["answers"]), 0)
        original = pc.coalesce(table["rephrasing_of"], table["question_id"])
        scored = pc.is_in(original, table["question_id"].filter(answered))
        self.unreferenced = table.filter(pc.invert(scored))["rephrasing_of"].null_count
        self.table = table = table if with_unanswered else table.filter(scored)
        if not len(table):
            raise VqarError(
                f"The split {split.name} has no answers to score against. "
                "Import it with --annotations."
            )
        self.rule = rule_of(table)
        self.is_scored = scored.to_numpy() if with_unanswered else np.ones(len(table), bool)
        self.keys = lasting_keys(split.workspace, split.name, table)
        self.asks = asks_of(table)
        self.is_original = table["rephrasing_of"].is_null().to_numpy()
        original = pc.coalesce(table["rephrasing_of"], table["question_id"])
        # A group is known by its original's row.
        self.group = pc.index_in(original, table["question_id"]).to_numpy()
        self.sizes = np.bincount(self.group, minlength=len(table))
        by_size = np.bincount(self.sizes[self.sizes > 1], minlength=1)
        self.largest_k = min(int(by_size.argmax()), MAX_K)
        # What the bootstrap draws: images, or groups where there are none.
        clusters = pc.coalesce(table["image_id"], self.keys.take(self.group))
        names = clusters.unique()
        self.clusters = pc.index_in(clusters, names.take(natural_order(names))).to_numpy()

    def _subset(self, table: pa.Table, ids: pa.Array) -> pa.Table:
        original = pc.coalesce(table["rephrasing_of"], table["question_id"])
        kept = table.filter(pc.and_(pc.is_in(table["question_id"], ids), pc.is_in(original, ids)))
        if not len(kept):
            raise VqarError(f"No question of {self.split.name} is answered in every results file.")
        if len(kept) < len(table):
            self.subset_of, self.label = table["rephrasing_of"].null_count, f"{self.label} subset"
        return kept

    @cached_property
    def references(self) -> References:
        return References(self.table)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.table, self.asks, self.scoring)

    @cached_property
    def edits(self) -> Plan:
        return read_edits(self.split)

    def rephrasings_from(self) -> str:
        if not self.back_translations:
            return "the question file"
        stamp = self.split.stamp("rephrase")
        if file := stamp.settings.get("candidates"):
            return f"the candidates in {Path(file).name}"
        names = {"paraphrases": "paraphrasing", "translations": "back-translation"}
        return " and ".join(n for k, n in names.items() if f"{k}/{self.split.name}" in stamp.inputs)

    def short_answers(self, replies: Sequence[str | None]) -> list[str]:
        return list(map(answer_in, replies, self.asks))

    def vqa_scores(self, replies: Sequence[str | None]) -> np.ndarray:
        return self._scorer.scores(replies)

    def differs_from_original(self, replies: Sequence[str | None]) -> np.ndarray:
        """For each wording in a group. A blank agrees with nothing."""
        forms, grouped = self._scorer.forms(replies), self.sizes[self.group] > 1
        # The rule reads the wording too, and must not find two answers in one reply.
        texts = np.array(replies, object)
        apart = (forms != forms[self.group]) & (texts != texts[self.group])
        return (apart | (forms == "")) & grouped & was_seen(replies)

    def contradicts(self, replies: Sequence[str | None]) -> np.ndarray:
        """True on the original's row of each group that gets several answers."""
        apart = self.differs_from_original(replies)
        return np.bincount(self.group[apart], minlength=len(apart)) > 0

    def flips(self, replies: Sequence[str | None], edited: Sequence[str | None]) -> np.ndarray:
        """1 where an edit changes the answer, and NaN where there was no edit."""
        before, after = self._scorer.forms(replies), self._scorer.forms(edited)
        changed = (before != after) | (after == "")
        return np.where(was_seen(replies) & was_seen(edited), changed, np.nan)

    def score(self, replies: Sequence[str | None]) -> PerQuestion:
        figures, scores, seen = {}, self.vqa_scores(replies), was_seen(replies)
        counted = (self.sizes >= self.largest_k) & seen  # the same groups for every k
        if self.is_scored.any():
            figures["vqa_score"] = np.where(
                self.is_original & self.is_scored & seen, scores, np.nan
            )
        if self.largest_k and (rows := counted & self.is_scored).any():
            correct = np.bincount(self.group[scores > 0], minlength=len(scores))[rows]
            by_k = [consensus(correct, self.sizes[rows], k + 1) for k in range(self.largest_k)]
            figures |= {f"cs_{k}": on_rows(values, rows) for k, values in enumerate(by_k, 1)}
            if self.largest_k == MAX_K:
                figures["cs_auc"] = on_rows(cs_auc(by_k), rows)
        if self.largest_k:
            figures["agreement"] = np.where(counted, ~self.contradicts(replies), np.nan)
        return figures


def was_seen(replies: Sequence[str | None]) -> np.ndarray:
    return np.array([reply is not None for reply in replies], bool)


@collector_paused()
def asks_of(table: pa.Table) -> list[Ask]:
    asks = map(Ask, *(table[name].to_pylist() for name in Ask._fields[:3]))
    if not (names := [name for name in Framing._fields if name in table.column_names]):
        return list(asks)
    framings = map(Framing.of, table.select(names).to_pylist())
    return [ask._replace(framing=own) for ask, own in zip(asks, framings, strict=True)]


def on_rows(values: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """A column with `values` on the rows of the mask `covered`."""
    column = np.full(len(covered), np.nan)
    column[covered] = values
    return column


def means(values: PerQuestion) -> dict[str, float]:
    return {name: 100 * float(np.nanmean(column)) for name, column in values.items()}


def consensus(correct: np.ndarray, sizes: np.ndarray, k: int) -> np.ndarray:
    """For each group, the share of its subsets of size k in which every answer is correct."""
    subsets = np.array([comb(n, k) for n in range(sizes.max() + 1)], float)
    return subsets[correct] / subsets[sizes]


def cs_auc(by_k: Sequence[np.ndarray] | Sequence[float]) -> np.ndarray:
    return np.asarray(np.trapezoid(by_k, axis=0))
