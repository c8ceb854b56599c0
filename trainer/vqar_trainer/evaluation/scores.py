"""The formulas of the VQA score and of consensus."""

from collections.abc import Sequence
from math import comb
from typing import Literal

import numpy as np

from vqar_pipeline.answers import answer_counts, normalise, tidy

Scoring = Literal["normalised", "official"]


def answer_scores(references: Sequence[str | None]) -> dict[str, float]:
    """The score of each normalised answer that gets one, best first."""
    counts = answer_counts(references)
    return {answer: _score(count, len(references), counts[0][1]) for answer, count in counts}


def vqa_score(
    prediction: str, references: Sequence[str | None], scoring: Scoring = "normalised"
) -> float:
    if scoring == "official" and len(spellings := {a and tidy(a) for a in references}) == 1:
        return float(tidy(prediction) in spellings)  # the official script does not normalise these
    return answer_scores(references).get(normalise(prediction), 0.0)


def _score(matches: int, people: int, top_count: int) -> float:
    if people < 4:
        return matches / top_count
    # The mean over leaving each person out: someone who agrees, or someone who does not.
    return (matches * min(matches - 1, 3) + (people - matches) * min(matches, 3)) / (3 * people)


def consensus(correct: np.ndarray, sizes: np.ndarray, k: int) -> np.ndarray:
    """For each group, the share of its subsets of size k in which every answer is correct."""
    subsets = np.array([comb(n, k) for n in range(sizes.max() + 1)], float)
    return subsets[correct] / subsets[sizes]


def cs_auc(by_k: Sequence[np.ndarray] | Sequence[float]) -> np.ndarray:
    return np.asarray(np.trapezoid(by_k, axis=0))
