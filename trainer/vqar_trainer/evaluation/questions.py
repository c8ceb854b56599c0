"""The questions that a split is scored on, and the figures that follow from answers alone."""

from collections.abc import Sequence
from math import comb
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.augmented import augmented_questions
from vqar_pipeline.artifacts.questions import lasting_keys, natural_order
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import normalise
from vqar_trainer.data.references import References, Scoring
from vqar_trainer.systems.base import Ask

# By figure, a value from 0 to 1 for each question. The figure is their mean. NaN is a question that
# it does not cover, and a group's value stands on its original's row.
PerQuestion = dict[str, np.ndarray]
MAX_K = 4


class QuestionSet:
    """A group is an original question with its rephrasings."""

    def __init__(
        self, split: Split, scoring: Scoring = "normalised", back_translations: bool = False
    ) -> None:
        """With `back_translations`, vqar's rephrasings take the place of the split's own."""
        self.split, self.scoring, self.back_translations = split, scoring, back_translations
        # The name of its files. A split's own name cannot hold a space.
        self.label = split.name + " back-translated" * back_translations
        self.inputs = split.require("questions", *["rephrase"] * back_translations)
        table = augmented_questions(split.workspace, split.name, back_translations)
        if back_translations:
            table = table.filter(
                pc.field("rephrasing_of").is_null() | pc.field("similarity").is_valid()
            )
        answered = pc.greater(pc.list_value_length(table["answers"]), 0)
        original = pc.coalesce(table["rephrasing_of"], table["question_id"])
        scored = pc.is_in(original, table["question_id"].filter(answered))
        self.unreferenced = table.filter(pc.invert(scored))["rephrasing_of"].null_count
        self.table = table = table.filter(scored)
        if not len(table):
            raise VqarError(
                f"The split {split.name} has no answers to score against. "
                "Import it with --annotations."
            )
        self.references = References(table)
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

    def rephrasings_from(self) -> str:
        if not self.back_translations:
            return "the question file"
        file = self.split.stamp("rephrase").settings.get("candidates")
        return f"the candidates in {Path(file).name}" if file else "back-translation"

    def vqa_scores(self, answers: Sequence[str]) -> np.ndarray:
        return self.references.vqa_scores(answers, self.scoring)

    def contradicts(self, answers: Sequence[str]) -> np.ndarray:
        """True on the original's row of each group that gets several answers, or a blank."""
        forms = np.array([normalise(answer) for answer in answers], object)
        apart = (forms != forms[self.group]) | ((forms == "") & (self.sizes[self.group] > 1))
        return np.bincount(self.group[apart], minlength=len(forms)) > 0

    def score(self, answers: Sequence[str]) -> PerQuestion:
        scores = self.vqa_scores(answers)
        figures = {"vqa_score": np.where(self.is_original, scores, np.nan)}
        if not self.largest_k:
            return figures
        counted = self.sizes >= self.largest_k  # the same groups for every k
        correct = np.bincount(self.group[scores > 0], minlength=len(scores))[counted]
        by_k = [consensus(correct, self.sizes[counted], k + 1) for k in range(self.largest_k)]
        by_group = {f"cs_{k}": values for k, values in enumerate(by_k, 1)}
        if self.largest_k == MAX_K:
            by_group["cs_auc"] = cs_auc(by_k)
        by_group["agreement"] = ~self.contradicts(answers)[counted]
        return figures | {name: on_rows(values, counted) for name, values in by_group.items()}


def asks_of(table: pa.Table) -> list[Ask]:
    return list(map(Ask, *(table[name].to_pylist() for name in Ask._fields[:3])))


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
