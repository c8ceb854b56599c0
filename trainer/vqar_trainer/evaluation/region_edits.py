"""How a region model's answers depend on the image: flips, reliance and false sensitivity."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from vqar_pipeline.artifacts.questions import natural_order
from vqar_pipeline.artifacts.relevance import build_index
from vqar_trainer.evaluation.questions import PerQuestion, QuestionSet
from vqar_trainer.systems.base import RegionEdit, SeesRegions

DONOR_TRIES = 20


class RegionEdits:
    """They follow from the question and the split's images, so every model meets the same ones."""

    def __init__(self, questions: QuestionSet, score_floor: float) -> None:
        store, names = questions.split.store, questions.table["image_id"].unique()
        self.questions, self.store, self.seeds = questions, store, questions.keys.to_pylist()
        self.images = store.rows(ask.image_id for ask in questions.asks)
        self.donors = store.rows(names.take(natural_order(names)).to_pylist())
        self.index = build_index(store, questions.table, score_floor)
        self.unrelated = self.index.unrelated() & store.present[self.images]

    def score(
        self, system: SeesRegions, answers: Sequence[str | None]
    ) -> tuple[PerQuestion, list[str | None]]:
        """The figures, and the answers with `hidden` regions."""
        questions, given = self.questions, np.array(answers, object)

        def ask(covered: np.ndarray, edit: Callable[[int], RegionEdit]) -> np.ndarray:
            rows, edited = covered.nonzero()[0].tolist(), given.copy()
            edited[rows] = system.answer_on_regions(
                [questions.asks[r] for r in rows], [*map(edit, rows)]
            )
            return edited

        covered = questions.is_original & self.unrelated.any(axis=1)
        dropped, swapped = (ask(covered, edit) for edit in (self._drop, self._swap))
        flips = np.mean([dropped != given, swapped != given], axis=0)
        figures = {"flip_rate": np.where(covered, flips, np.nan)}
        hidden = np.where(covered, dropped, np.array(None)).tolist()
        if not questions.is_scored.any():
            return figures, hidden
        right = questions.vqa_scores(answers) > 0
        turned_wrong = questions.vqa_scores(ask(covered & right, self._hide_related).tolist()) == 0
        wrong = questions.is_original & ~right
        misled = system.false_sensitivity(questions.asks, questions.references, wrong, self.index)
        return figures | {
            "reliance": np.where(covered & right, turned_wrong, np.nan),
            "false_sensitivity_rate": np.where(questions.is_original, misled, np.nan),
        }, hidden

    def hidden(self, row: int) -> np.ndarray:
        """The boxes of the regions that are hidden from a question."""
        return self.store.boxes[self.images[row], self._half(row)[0]]

    def _half(self, row: int) -> tuple[np.ndarray, np.random.Generator]:
        rng = np.random.default_rng(zlib.crc32(self.seeds[row].encode()))
        regions = self.unrelated[row].nonzero()[0]
        return rng.permutation(regions)[: -(-len(regions) // 2)], rng

    def _drop(self, row: int) -> RegionEdit:
        return RegionEdit(self._half(row)[0])

    def _swap(self, row: int) -> RegionEdit:
        """For regions of another image that the question does not name; failing any, drop."""
        regions, rng = self._half(row)
        donors = rng.choice(self.donors, DONOR_TRIES)
        offered = self.store.present[donors] & (donors != self.images[row])[:, None]
        offered &= ~self.index.names(np.full(DONOR_TRIES, row), self.store.labels[donors])
        if not offered.any():
            return RegionEdit(regions)
        first = offered.any(axis=1).argmax()
        given = np.resize(rng.permutation(offered[first].nonzero()[0]), len(regions))
        return RegionEdit(regions, (donors[first], given))

    def _hide_related(self, row: int) -> RegionEdit:
        return RegionEdit(self.index.relatedness[row].nonzero()[0])
