"""Asks a system a split's questions, and scores each answer."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vqar_pipeline.artifacts.overlap import score_floor
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.storage.stamp import Stamp, read_stamp, read_table, write_table
from vqar_trainer.evaluation.questions import PerQuestion, QuestionSet
from vqar_trainer.evaluation.region_edits import RegionEdits
from vqar_trainer.systems.base import SeesRegions, System, Trained

# Raise it with any change to how answers are scored, so that kept outcomes are scored anew.
VERSION = 2


class Outcomes(NamedTuple):
    answers: list[str]
    values: PerQuestion


def outcomes_of(system: System, questions: QuestionSet) -> Outcomes:
    """A run keeps its outcomes until an input changes."""
    if not isinstance(system, Trained):
        return _ask_and_score(system, questions)
    from vqar_pipeline.core.processes import Processes

    split, processes = questions.split, Processes()
    stamp = Stamp(
        settings={"scoring": questions.scoring, "version": VERSION, "score_floor": _floor(split)},
        inputs=questions.inputs | split.available("features") | split.available("masked"),
        sources={"run": system.run.finished_stamp().fingerprint},
    )
    path = system.run.path / "outcomes" / f"{questions.label}.parquet"
    current = path.exists() and read_stamp(path).with_(fingerprint="") == stamp
    processes.wait()  # all have looked before one writes
    if current:
        table = read_table(path)
        values = {name: table[name].to_numpy() for name in table.column_names[2:]}
        return Outcomes(table["answer"].to_pylist(), values)
    outcomes = _ask_and_score(system, questions)
    if processes.is_main:
        columns = {"question_id": questions.table["question_id"], "answer": outcomes.answers}
        write_table(path, pa.table(columns | outcomes.values), stamp)
    return outcomes


def _ask_and_score(system: System, questions: QuestionSet) -> Outcomes:
    answers = [answer or "" for answer in system.answer(questions.asks)]
    values = questions.score(answers)
    if isinstance(system, SeesRegions):
        best = system.best_scores(questions.references)
        values["best_possible"] = np.where(questions.is_original, best, np.nan)
        if (floor := _floor(questions.split)) is not None:
            values |= RegionEdits(questions, floor).score(system, answers)
        if questions.split.available("masked"):
            values["flip_rate_masked"] = _masked_flips(system, questions, answers)
    return Outcomes(answers, values)


def _floor(split: Split) -> float | None:
    """None where there are no labelled regions to edit."""
    labelled = split.available("features") and split.store.label_names
    return score_floor(split.workspace, split.name) if labelled else None


def _masked_flips(system: System, questions: QuestionSet, answers: list[str]) -> np.ndarray:
    masked = read_table(questions.split.workspace.masked(questions.split.name))
    keys = dict(zip(masked["question_id"].to_pylist(), masked["key"].to_pylist(), strict=True))
    asks = {
        r: a._replace(edit=keys[a.question_id])
        for r, a in enumerate(questions.asks)
        if a.question_id in keys
    }
    flips = np.full(len(answers), np.nan)
    for row, answer in zip(asks, system.answer([*asks.values()]), strict=True):
        flips[row] = np.nan if answer is None else answer != answers[row]
    return flips
