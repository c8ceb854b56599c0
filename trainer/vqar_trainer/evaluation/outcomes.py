"""Asks a system a split's questions, and scores each answer."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vqar_pipeline.artifacts.edits import plan_inputs
from vqar_pipeline.artifacts.overlap import score_floor
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.choices import lettered, rotated
from vqar_pipeline.storage.stamp import Stamp, read_stamp, read_table, write_table
from vqar_pipeline.vision.edits import KINDS, Kind
from vqar_trainer.evaluation.figures import FIGURES
from vqar_trainer.evaluation.questions import PerQuestion, QuestionSet, was_seen
from vqar_trainer.evaluation.region_edits import RegionEdits
from vqar_trainer.evaluation.scoring import answer_in
from vqar_trainer.systems.base import Ask, SeesEdits, SeesRegions, System, Trained
from vqar_trainer.systems.pictures import PictureSystem

# Raise it with any change to how answers are scored, so that kept outcomes are scored anew.
VERSION = 3
FLIP_RATES: dict[Kind, str] = {
    "masked": "flip_rate_masked",
    "swapped": "flip_rate_swapped",
    "control": "flip_rate_control",
}
HIDDEN_REGIONS, REORDERED = "hidden_regions", "reordered"

Answers = list[str | None]  # one for each question, and None where it was not asked


class Outcomes(NamedTuple):
    answers: Answers
    values: PerQuestion
    edited: dict[str, Answers]  # by the kind of edit


def outcomes_of(system: System, questions: QuestionSet) -> Outcomes:
    """A run keeps its outcomes until an input changes. Stored replies serve as well as those."""
    if not isinstance(system, Trained) or isinstance(system, PictureSystem):
        return _ask_and_score(system, questions)
    from vqar_pipeline.core.processes import Processes

    split, processes = questions.split, Processes()
    settings = {"scoring": questions.scoring, "version": VERSION, "score_floor": _floor(split)}
    edits = {kind: len(asks) for kind, asks in edited_asks(system, questions).items()}
    stamp = Stamp(
        settings=settings | {"questions": len(questions.table), "edits": edits},
        inputs=questions.inputs | split.available("features") | plan_inputs(split),
        sources={"run": system.run.finished_stamp().fingerprint},
    )
    path = system.run.path / "outcomes" / f"{questions.label}.parquet"
    current = path.exists() and read_stamp(path).with_(fingerprint="") == stamp
    processes.wait()  # all have looked before one writes
    if current:
        table = read_table(path)
        names = table.column_names
        values = {name: table[name].to_numpy() for name in names if name in FIGURES}
        edited = {n: table[n].to_pylist() for n in (*KINDS, HIDDEN_REGIONS) if n in names}
        return Outcomes(table["answer"].to_pylist(), values, edited)
    outcomes = _ask_and_score(system, questions)
    if processes.is_main:
        columns = {"question_id": questions.table["question_id"], "answer": outcomes.answers}
        write_table(path, pa.table(columns | outcomes.values | outcomes.edited), stamp)
    return outcomes


def edited_asks(system: System, questions: QuestionSet) -> dict[Kind, dict[int, Ask]]:
    """By kind and row. Only a reference tells whether `removed` made an answer wrong."""
    if not isinstance(system, SeesEdits):
        return {}
    found = {
        kind: {
            row: ask._replace(edit=edit)
            for row, ask in enumerate(questions.asks)
            if (edit := edits.get(ask.question_id)) and system.sees(edit)
            if kind != "removed" or questions.is_scored[row]
        }
        for kind, edits in questions.edits.items()
    }
    return {kind: asks for kind, asks in found.items() if asks}


def _reordered_asks(questions: QuestionSet) -> dict[int, Ask]:
    return {
        row: ask._replace(framing=ask.framing._replace(choices=options))
        for row, ask in enumerate(questions.asks)
        if questions.is_original[row] and (options := rotated(ask.framing.choices))
    }


def _in_the_first_order(reply: str | None, moved: Ask, first: Ask) -> str | None:
    """The chosen option, under the letter that it had before."""
    options, answer = first.framing.choices, answer_in(reply, moved)
    return None if reply is None else answer and lettered(options, options.index(answer))


def _ask_and_score(system: System, questions: QuestionSet) -> Outcomes:
    wanted, count = edited_asks(system, questions), len(questions.asks)
    # Only a model that reads the options can be moved by their order.
    moved = _reordered_asks(questions) if isinstance(system, PictureSystem) else {}
    asks = [*questions.asks, *(ask for each in (*wanted.values(), moved) for ask in each.values())]
    replies = list(system.answer(asks))
    if len(replies) != len(asks):
        raise VqarError(f"{system.name} gave {len(replies):,} answers to {len(asks):,} questions.")
    if not was_seen(replies).any():
        raise VqarError(f"None of the images of {questions.split.name} can be read.")
    answers, rest, edited = replies[:count], iter(replies[count:]), dict[str, Answers]()
    for kind, rows in wanted.items():
        edited[kind] = [next(rest) if row in rows else None for row in range(count)]

    values = questions.score(answers)
    values |= {n: questions.flips(answers, edited[k]) for k, n in FLIP_RATES.items() if k in edited}
    if moved:
        edited[REORDERED] = [
            _in_the_first_order(next(rest), moved[row], ask) if row in moved else None
            for row, ask in enumerate(questions.asks)
        ]
        values["flip_rate_reordered"] = questions.flips(answers, edited[REORDERED])
    if removed := edited.get("removed"):
        covered = (questions.vqa_scores(answers) > 0) & was_seen(removed)
        values["reliance"] = np.where(covered, questions.vqa_scores(removed) == 0, np.nan)
    if isinstance(system, SeesRegions):
        if (scored := questions.is_original & questions.is_scored).any():
            best = system.best_scores(questions.references)
            values["best_possible"] = np.where(scored, best, np.nan)
        if (floor := _floor(questions.split)) is not None:
            figures, edited[HIDDEN_REGIONS] = RegionEdits(questions, floor).score(system, answers)
            values |= figures
    if not values:
        raise VqarError(
            f"The split {questions.split.name} has no answers to score against, and no rephrasings "
            "or edits to compare. Import it with --annotations, or use `vqar audit`."
        )
    return Outcomes(answers, values, edited)


def _floor(split: Split) -> float | None:
    """None where there are no labelled regions to edit."""
    labelled = split.available("features") and split.store.label_names
    return score_floor(split.workspace, split.name) if labelled else None
