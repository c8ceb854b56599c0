"""VQA score, consensus and agreement."""

from collections.abc import Sequence
from math import comb
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc

from vqar_pipeline.answers import answer_counts, normalise, tidy
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.workspace import Workspace

Scoring = Literal["normalised", "official"]
MAX_K = 4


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


def cs_auc(scores: Sequence[float]) -> float:
    return float(np.trapezoid(scores))


class Scorer:
    """Scores answers given in the order of a split's questions. Figures are in percent."""

    def __init__(self, workspace: Workspace, split: str, scoring: Scoring = "normalised") -> None:
        self.split, self.scoring = split, scoring
        self.questions = table = read_questions(workspace, split)
        bare = table.filter(pc.equal(pc.list_value_length(table["answers"]), 0))
        if len(bare):
            raise VqarError(
                f"The split {split} has no answers to score against for questions "
                f"{some(bare['question_id'].to_pylist())}. Import it with --annotations."
            )
        self.is_original = table["rephrasing_of"].is_null().to_numpy()
        original = pc.coalesce(table["rephrasing_of"], table["question_id"])
        # A group is known by its original's row.
        self.group = pc.index_in(original, table["question_id"]).to_numpy()
        self.sizes = np.bincount(self.group, minlength=len(table))
        self.rephrased = self.sizes > 1
        by_size = np.bincount(self.sizes[self.rephrased], minlength=1)
        self.largest_k = min(int(by_size.argmax()), MAX_K)

    def score(self, answers: Sequence[str]) -> dict[str, Any]:
        references = self.questions["answers"].to_pylist()
        pairs = zip(answers, references, strict=True)
        scores = np.array([vqa_score(*pair, self.scoring) for pair in pairs])
        types = np.array(self.questions["answer_type"].fill_null("").to_pylist(), object)
        result = {
            "split": self.split,
            "scoring": self.scoring,
            "questions": int(self.is_original.sum()),
            "vqa_score": _percent(scores[self.is_original]),
            "by_answer_type": {
                name: _percent(scores[self.is_original & (types == name)])
                for name in sorted(set(types[self.is_original]) - {""})
            },
        }
        return result | self._consensus(answers, scores) if self.largest_k else result

    def _consensus(self, answers: Sequence[str], scores: np.ndarray) -> dict[str, Any]:
        counted = self.sizes >= self.largest_k  # the same groups for every k
        correct = np.bincount(self.group[scores > 0], minlength=len(scores))[counted]
        by_k = {
            str(k): _percent(consensus(correct, self.sizes[counted], k))
            for k in range(1, self.largest_k + 1)
        }
        forms = np.array([normalise(answer) for answer in answers], object)
        dissent = np.bincount(self.group[forms != forms[self.group]], minlength=len(scores))
        return {
            "consensus": by_k,
            **({"cs_auc": cs_auc(list(by_k.values()))} if self.largest_k == MAX_K else {}),
            "agreement": _percent(dissent[counted] == 0),
            "groups": int(counted.sum()),
            "groups_too_short": int((self.is_original & ~counted).sum()),
            "rephrasings_from": "the split's question file",
        }


def _percent(values: np.ndarray) -> float:
    return 100 * float(values.mean())
