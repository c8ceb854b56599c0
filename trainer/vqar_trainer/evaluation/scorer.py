"""Marks a split's answers, one question at a time.

Every figure is the mean of a column of marks between 0 and 1. NaN marks a question that the figure
does not cover, and a group's marks stand on its original's row.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from vqar_pipeline.answers import normalise
from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.questions import lasting_keys, natural_order
from vqar_pipeline.augmented import augmented_questions
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.scores import References, Scoring, consensus, cs_auc

Marks = dict[str, np.ndarray]
MAX_K = 4


class Scorer:
    def __init__(
        self,
        workspace: Workspace,
        split: str,
        scoring: Scoring = "normalised",
        back_translations: bool = False,
    ) -> None:
        """With `back_translations`, those take the place of the split's own rephrasings."""
        self.workspace, self.split = workspace, split
        self.scoring, self.back_translations = scoring, back_translations
        kinds = ["questions", "rephrase"] if back_translations else ["questions"]
        self.freshness = Freshness(workspace)  # shared by every run that is scored
        self.inputs = self.freshness.require(f"{kind}/{split}" for kind in kinds)
        table = augmented_questions(workspace, split, back_translations)
        if back_translations:
            table = table.filter(
                pc.field("rephrasing_of").is_null() | pc.field("similarity").is_valid()
            )
        answered = pc.greater(pc.list_value_length(table["answers"]), 0)
        original = pc.coalesce(table["rephrasing_of"], table["question_id"])
        scored = pc.is_in(original, table["question_id"].filter(answered))
        self.unreferenced = table.filter(pc.invert(scored))["rephrasing_of"].null_count
        self.questions = table = table.filter(scored)
        if not len(table):
            raise VqarError(
                f"The split {split} has no answers to score against. Import it with --annotations."
            )
        self.references = References(table)
        self.keys = lasting_keys(workspace, split, table)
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
        file = self.freshness.stamp(f"rephrase/{self.split}").settings.get("candidates")
        return f"the candidates in {Path(file).name}" if file else "back-translation"

    def scores(self, answers: Sequence[str]) -> np.ndarray:
        return self.references.vqa_scores(answers, self.scoring)

    def contradicts(self, answers: Sequence[str]) -> np.ndarray:
        """True on the original's row of each group that gets several answers, or a blank."""
        forms = np.array([normalise(answer) for answer in answers], object)
        apart = (forms != forms[self.group]) | ((forms == "") & (self.sizes[self.group] > 1))
        return np.bincount(self.group[apart], minlength=len(forms)) > 0

    def marks(self, answers: Sequence[str]) -> Marks:
        scores = self.scores(answers)
        marks = {"vqa_score": np.where(self.is_original, scores, np.nan)}
        if not self.largest_k:
            return marks
        counted = self.sizes >= self.largest_k  # the same groups for every k
        correct = np.bincount(self.group[scores > 0], minlength=len(scores))[counted]
        by_k = [consensus(correct, self.sizes[counted], k + 1) for k in range(self.largest_k)]
        by_group = {f"cs_{k}": values for k, values in enumerate(by_k, 1)}
        if self.largest_k == MAX_K:
            by_group["cs_auc"] = cs_auc(by_k)
        by_group["agreement"] = ~self.contradicts(answers)[counted]
        return marks | {name: spread(values, counted) for name, values in by_group.items()}


def spread(values: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """A column with `values` on the rows of the mask `covered`."""
    column = np.full(len(covered), np.nan)
    column[covered] = values
    return column


def means(marks: Marks) -> dict[str, float]:
    return {name: 100 * float(np.nanmean(column)) for name, column in marks.items()}
