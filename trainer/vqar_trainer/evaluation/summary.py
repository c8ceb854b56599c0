"""From each question's values to the figures: overall and by type, with intervals."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from vqar_pipeline.language.rules import RULES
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
    originals = questions.table["question_id"].filter(questions.is_original).to_pylist()
    edited = {*questions.edits.get("masked", ()), *questions.edits.get("swapped", ())}
    shares = {
        "rephrasings": 100 * int((questions.sizes > 1).sum()) / len(originals),
        "edits": 100 * len(edited.intersection(originals)) / len(originals),
    }
    about = {
        "rule": questions.rule,
        "without_reference": questions.unreferenced,
        "coverage": shares,
    }
    about |= {"subset_of": questions.subset_of} if questions.subset_of else {}
    if not questions.largest_k:
        return about
    counted = int((questions.sizes >= questions.largest_k).sum())
    return about | {
        "groups": counted,
        "groups_too_short": len(originals) - counted,
        "rephrasings_from": questions.rephrasings_from(),
    }


def coverage(result: Mapping[str, Any], counts: Mapping[str, int]) -> list[str]:
    """Which questions the figures cover, in sentences."""
    lines = []
    if whole := result.get("subset_of"):
        lines.append(
            f"This is a subset: {result['questions']:,} of the split's {whole:,} questions."
        )
    if "vqa_score" in counts and result["rule"] != "vqa":
        lines.append("The scoring rule is {}: {}.".format(*RULES[result["rule"]]))
    if "vqa_score" not in counts:
        lines.append("There are no reference answers, so only steadiness is measured.")
    elif count := result.get("without_reference"):
        lines.append(
            f"{count:,} questions have no reference answer, and are left out of the scores."
        )
    if "groups" in result:
        short = result["groups_too_short"]
        lines.append(
            f"Agreement covers {result['groups']:,} questions, with rephrasings from "
            f"{result['rephrasings_from']}." + f" {short:,} have too few." * bool(short)
        )
    if counts.get("flip_rate"):
        lines.append(
            f"Flip rate covers the {counts['flip_rate']:,} questions that have both related and "
            "unrelated regions."
        )
    edits = {"an object painted over": "flip_rate_masked", "a patch pasted in": "flip_rate_swapped"}
    if parts := [f"{counts[key]:,} have {what}" for what, key in edits.items() if counts.get(key)]:
        share = result["coverage"]["edits"]
        lines.append(f"{share:.0f}% of the questions have a safe edit: {' and '.join(parts)}.")
    return lines


def notes(caveats: Mapping[str, Any]) -> list[str]:
    templates = {
        "checkpoint": "weights from the {}",
        "chosen_on_this_split": "they were chosen on this split, which flatters the score",
        "trained_on": "it TRAINED ON {:,} of these questions",
        "images_trained_on": "{:,} of the images are in its training data",
        "column": "the column `{}` was scored",
        "blank": "{:,} answers are blank ({:.1%}), and count as wrong",
        "refused": "{:,} replies are refusals ({:.1%}), which are wrong and agree with nothing",
        "cut_off": "{:,} replies were cut off ({:.1%}), which --max-new-tokens prevents",
        "no_choice": "{:,} replies choose none of their options ({:.1%}), and count as wrong",
        "long": "{:,} replies are long ({:.1%}), with no short answer to be found in them",
        "unreadable": "{:,} wordings are left out, since their image cannot be read",
        "stored_since": "replies stored since {} were used (--ask-again, if the model has changed)",
        "unscored_given": "{:,} answers to the question file's own rephrasings are not scored here",
        "unscored_generated": "{:,} answers to exported rephrasings are not scored here "
        "(--back-translations scores those)",
        "unscored_others": "{:,} rows answer questions that are not in the split",
        "without_image": "{:,} questions were answered without their unreadable image",
    }
    given = {key: value for key in templates if (value := caveats.get(key))}
    shares = {k: value / caveats["replies"] for k, value in given.items() if isinstance(value, int)}
    return [templates[key].format(value, shares.get(key)) for key, value in given.items()]


def reason_not_to_rank(caveats: Mapping[str, Any]) -> str | None:
    if dominant := caveats.get("dominant_answer"):
        return 'answers "{answer}" to {share:.0f}% of the questions'.format(**dominant)
    return "never sees the image" if caveats.get("blind") else None


def settings_in_words(identity: Mapping[str, Any]) -> str:
    """How a pretrained or served model was asked."""
    unset = {"max_new_tokens": "default", "processor": "its own"}
    shown = {key: value or unset.get(key) for key, value in identity.items()}
    quoted = {
        k: json.dumps(v, ensure_ascii=False)
        for k, v in identity.items()
        if v and k in ("prompt", "processor")
    }
    return "; ".join(f"{key.replace('_', ' ')} {value}" for key, value in (shown | quoted).items())


PUBLIC_SETS = (
    "Public models have trained on public sets, VQA v2 and GQA among them, which flatters their "
    "scores on those."
)
