"""A pretrained model's figures on held-out questions, before and after its training."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vqar_trainer.evaluation.figures import FIGURES, figures_for
from vqar_trainer.evaluation.intervals import bootstrap
from vqar_trainer.evaluation.outcomes import Outcomes
from vqar_trainer.evaluation.questions import QuestionSet

COMPARED = (
    "vqa_score",
    "cs_auc",
    "agreement",
    "flip_rate_reordered",
    "flip_rate_masked",
    "flip_rate_swapped",
)


def compare(questions: QuestionSet, before: Outcomes, after: Outcomes) -> dict[str, Any]:
    names = [name for name in COMPARED if np.isfinite(before.values.get(name, np.nan)).any()]
    old, new = (
        bootstrap([o.values[n] for n in names], questions.clusters) for o in (before, after)
    )
    gap, figures = new.minus(old), {}
    for column, name in enumerate(names):
        low, high = gap.interval(column) or (0, 0)
        is_better = (gap.values[column] < 0) == FIGURES[name].lower_is_better
        figures[name] = {
            "before": float(old.values[column]),
            "after": float(new.values[column]),
            "interval": [low, high],
            "verdict": ("better" if is_better else "worse")
            if low > 0 or high < 0
            else "within noise",
        }
    count = int(questions.is_original.sum())
    return {
        "split": questions.split.name,
        "questions": count,
        "rule": questions.rule,
        "figures": figures,
    }


def verdict(compared: Mapping[str, Any]) -> str:
    if dominant := compared.get("dominant_answer"):
        answer, share = dominant["answer"], dominant["share"]
        return f'The model got worse: it answers "{answer}" to {share:.0f}% of the questions.'
    figures = figures_for(compared.get("rule", "vqa"))
    named = {
        wanted: ", ".join(
            figures[n].name for n, f in compared["figures"].items() if f["verdict"] == wanted
        )
        for wanted in ("worse", "better")
    }
    if named["worse"]:
        return f"The model got worse in: {named['worse']}."
    if named["better"]:
        return f"The model got better in: {named['better']}. Nothing got worse beyond noise."
    return "No figure changed beyond noise."
