"""From each question's values to the figures: overall and by type, with intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from vqar_trainer.evaluation.figures import nested
from vqar_trainer.evaluation.intervals import bootstrap
from vqar_trainer.evaluation.questions import PerQuestion, QuestionSet


def summarise(questions: QuestionSet, per_question: PerQuestion) -> dict[str, Any]:
    scopes = {("", ""): questions.is_original}
    for column in ("answer_type", "question_type"):
        types = questions.table[column]
        for name in sorted(types.filter(questions.is_original).drop_null().unique().to_pylist()):
            of_type = pc.equal(types, name).fill_null(False).to_numpy()
            scopes[f"by_{column}", name] = of_type & questions.is_original
    columns = (
        np.where(rows, column, np.nan)
        for rows in scopes.values()
        for column in per_question.values()
    )
    estimate = bootstrap(columns, questions.clusters)

    result: dict[str, Any] = {"split": questions.split.name, "scoring": questions.scoring}
    for position, ((breakdown, name), rows) in enumerate(scopes.items()):
        places = {
            figure: position * len(per_question) + offset
            for offset, figure in enumerate(per_question)
        }
        values = {figure: finite(estimate.values[place]) for figure, place in places.items()}
        figures = {
            "questions": int(rows.sum()),
            **nested(values),
            "intervals": nested({figure: estimate.interval(i) for figure, i in places.items()}),
            "counts": nested(
                {f: int(np.isfinite(per_question[f][rows]).sum()) for f in per_question}
            ),
        }
        if breakdown:
            result[breakdown][name] = figures
        else:
            result |= figures | groups(questions) | {"by_answer_type": {}, "by_question_type": {}}
    return result


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def groups(questions: QuestionSet) -> dict[str, Any]:
    left_out = {"without_reference": questions.unreferenced}
    if not questions.largest_k:
        return left_out
    counted = int((questions.sizes >= questions.largest_k).sum())
    return left_out | {
        "groups": counted,
        "groups_too_short": int(questions.is_original.sum()) - counted,
        "rephrasings_from": questions.rephrasings_from(),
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
