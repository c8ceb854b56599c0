"""From marks to the figures that `vqar evaluate` prints: overall and by type, with intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from vqar_trainer.evaluation.intervals import bootstrap
from vqar_trainer.evaluation.scorer import Marks, Scorer

TITLES = {
    "vqa_score": "VQA score",
    "best_possible": "Best in vocabulary",
    **{f"cs_{k}": f"CS({k})" for k in range(1, 5)},
    "cs_auc": "CS-AUC",
    "agreement": "Agreement",
    "flip_rate": "Flip rate",
    "flip_rate_masked": "Flip rate, masked pixels",
    "reliance": "Reliance",
    "false_sensitivity_rate": "False sensitivity rate",
}
LOWER_IS_BETTER = {"flip_rate", "flip_rate_masked", "false_sensitivity_rate"}


def summarise(scorer: Scorer, marks: Marks) -> dict[str, Any]:
    scopes = {("", ""): scorer.is_original}
    for column in ("answer_type", "question_type"):
        types = scorer.questions[column]
        for name in sorted(types.filter(scorer.is_original).drop_null().unique().to_pylist()):
            of_type = pc.equal(types, name).fill_null(False).to_numpy()
            scopes[f"by_{column}", name] = of_type & scorer.is_original
    columns = (
        np.where(rows, column, np.nan) for rows in scopes.values() for column in marks.values()
    )
    estimate = bootstrap(columns, scorer.clusters)

    result: dict[str, Any] = {"split": scorer.split, "scoring": scorer.scoring}
    for position, ((breakdown, name), rows) in enumerate(scopes.items()):
        places = {figure: position * len(marks) + offset for offset, figure in enumerate(marks)}
        values = {figure: finite(estimate.values[place]) for figure, place in places.items()}
        figures = {
            "questions": int(rows.sum()),
            **_nested(values),
            "intervals": _nested({figure: estimate.interval(i) for figure, i in places.items()}),
            "counts": _nested({f: int(np.isfinite(marks[f][rows]).sum()) for f in marks}),
        }
        if breakdown:
            result[breakdown][name] = figures
        else:
            result |= figures | groups(scorer) | {"by_answer_type": {}, "by_question_type": {}}
    return result


def flat(figures: Mapping[str, Any]) -> dict[str, Any]:
    """The figures of a result, or its `intervals` or `counts`, by their keys in `TITLES`."""
    figures = {**figures} | {f"cs_{k}": value for k, value in figures.get("consensus", {}).items()}
    return {name: figures[name] for name in TITLES if figures.get(name) is not None}


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _nested(figures: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in figures.items():
        if name[3:].isdigit():
            nested.setdefault("consensus", {})[name[3:]] = value
        else:
            nested[name] = value
    return nested


def groups(scorer: Scorer) -> dict[str, Any]:
    left_out = {"without_reference": scorer.unreferenced}
    if not scorer.largest_k:
        return left_out
    counted = int((scorer.sizes >= scorer.largest_k).sum())
    return left_out | {
        "groups": counted,
        "groups_too_short": int(scorer.is_original.sum()) - counted,
        "rephrasings_from": scorer.rephrasings_from(),
    }


def coverage(result: Mapping[str, Any], counts: Mapping[str, int]) -> list[str]:
    """Which questions the figures cover, in sentences."""
    lines = []
    if count := result.get("without_reference"):
        lines.append(f"{count:,} questions have no reference answer, and are left out.")
    if "groups" in result:
        lines.append(
            f"Consensus is over {result['groups']:,} groups, with rephrasings from "
            f"{result['rephrasings_from']}; {result['groups_too_short']:,} were too short."
        )
    if counts.get("flip_rate"):
        lines.append(
            f"Flip rate and reliance cover the {counts['flip_rate']:,} questions that have both "
            "related and unrelated regions."
        )
    if counts.get("flip_rate_masked"):
        lines.append(f"{counts['flip_rate_masked']:,} questions have an unrelated object to mask.")
    return lines


def notes(caveats: Mapping[str, Any]) -> list[str]:
    templates = {
        "checkpoint": "weights from the {}",
        "chosen_on_this_split": "they were chosen on this split, which flatters the score",
        "trained_on": "it TRAINED ON {:,} of these questions",
        "images_trained_on": "{:,} of the images are in its training data",
        "column": "the column `{}` was scored",
        "blank": "{:,} answers are blank, and count as wrong",
        "unscored_given": "{:,} answers to the question file's own rephrasings are not scored here",
        "unscored_generated": "{:,} answers to exported rephrasings are not scored here "
        "(--back-translations scores those)",
        "without_image": "{:,} questions were answered without their unreadable image",
    }
    return [text.format(caveats[key]) for key, text in templates.items() if caveats.get(key)]
