"""Which wordings and edits change a system's answers most."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from vqar_pipeline.language.changes import Change, kind_of_change
from vqar_pipeline.vision.edits import Edit
from vqar_trainer.evaluation.outcomes import FLIP_RATES, Outcomes
from vqar_trainer.evaluation.questions import QuestionSet, was_seen

SHOWN, FEWEST = 5, 3
ASKING = re.compile(r"\b(what|which|where|who|how|why|when)\b")


def causes(questions: QuestionSet, outcomes: Outcomes) -> dict[str, Any]:
    asks, found = questions.asks, dict[str, Any]()
    reworded = (~questions.is_original & was_seen(outcomes.answers)).nonzero()[0].tolist()
    apart = questions.differs_from_original(outcomes.answers) if reworded else np.zeros(0)
    wordings = (
        (change_of_wording(asks[questions.group[row]].question, asks[row].question), apart[row])
        for row in reworded
    )
    edits = (
        (edit_in_words(questions.edits[kind][asks[row].question_id]), flips[row])
        for kind in ("masked", "swapped")
        if (flips := outcomes.values.get(FLIP_RATES[kind])) is not None
        for row in np.isfinite(flips).nonzero()[0]
    )
    kinds = questions.table["kind"].to_pylist()
    found["by_kind"] = _by_kind(
        (
            kinds[row] or kind_of_change(asks[questions.group[row]].question, asks[row].question),
            apart[row],
        )
        for row in reworded
    )
    found["causes"] = {"wordings": _worst(wordings), "edits": _worst(edits)}
    if {"agreement", "vqa_score"} <= outcomes.values.keys():
        scores, agreement = outcomes.values["vqa_score"], outcomes.values["agreement"]
        parts = {
            name: scores[(agreement == n) & np.isfinite(scores)]
            for n, name in enumerate(("unsteady", "steady"))
        }
        if min(map(len, parts.values())) >= FEWEST:
            found["vqa_score_when"] = {name: 100 * float(s.mean()) for name, s in parts.items()}
    return found


def change_of_wording(question: str, rephrasing: str) -> str:
    old, new = (re.findall(r"[\w']+", text.lower()) for text in (question, rephrasing))
    if old[:2] == new[:2]:
        return "changing a word after the opening"
    if ASKING.match(" ".join(old)) and ASKING.search(" ".join(new[3:][-3:])):
        return "moving the question word to the end"
    return f'opening with "{" ".join(new[:2])}"'


def edit_in_words(edit: Edit) -> str:
    return {
        "masked": f"painting over the {edit.label}",
        "swapped": f"pasting in another picture's {edit.label}",
        "control": "moving the picture by one pixel",
        "removed": f"painting over the {edit.label} that is asked about",
    }[edit.kind]


def _counted(trials: Iterable[tuple[str, Any]]) -> tuple[Counter[str], Counter[str]]:
    asked, changed = Counter[str](), Counter[str]()
    for cause, flipped in trials:
        asked[cause] += 1
        changed[cause] += int(flipped)
    return asked, changed


def _by_kind(trials: Iterable[tuple[str, Any]]) -> dict[str, dict[str, int]]:
    asked, changed = _counted(trials)
    return {k.value: {"changed": changed[k], "asked": asked[k]} for k in Change if asked[k]}


def _worst(trials: Iterable[tuple[str, Any]]) -> list[dict[str, Any]]:
    asked, changed = _counted(trials)
    known = [cause for cause in asked if changed[cause] > 1 and asked[cause] >= FEWEST]
    known.sort(key=lambda cause: (-_least_rate(changed[cause], asked[cause]), cause))
    return [{"cause": c, "changed": changed[c], "asked": asked[c]} for c in known[:SHOWN]]


def _least_rate(hits: int, count: int, z: float = 1.96) -> float:
    """Wilson's lower bound, so that 2 of 3 does not outrank 40 of 70."""
    spread = z * (hits * (count - hits) / count + z**2 / 4) ** 0.5
    return (hits + z**2 / 2 - spread) / (count + z**2)
