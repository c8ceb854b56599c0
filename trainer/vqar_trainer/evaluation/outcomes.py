"""A run's answers to a split and their marks, kept in its `outcomes/` until an input changes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.masked import read_masked
from vqar_pipeline.artifacts.overlap import score_floor
from vqar_pipeline.artifacts.stamp import Stamp, read_stamp, read_table, write_table
from vqar_pipeline.errors import MissingError, StaleError
from vqar_pipeline.progress import log
from vqar_trainer.evaluation.answering import Answerer, store_for
from vqar_trainer.evaluation.scorer import Marks, Scorer, spread
from vqar_trainer.evaluation.visual import VisualProbes, masked_flips
from vqar_trainer.processes import Processes
from vqar_trainer.runs import Run

# Raise it with any change to how marks are given, so that kept ones are given anew.
VERSION = 2


class Outcomes(NamedTuple):
    answers: list[str]
    marks: Marks


def label_of(scorer: Scorer) -> str:
    """The name of a scorer's files. A split's own name cannot hold a space."""
    return scorer.split + " back-translated" * scorer.back_translations


def run_outcomes(run: Run, scorer: Scorer, processes: Processes) -> Outcomes:
    freshness = scorer.freshness
    store = store_for(run, scorer.split, freshness)
    inputs = scorer.inputs | _available(
        freshness, [f"features/{scorer.split}", f"masked/{scorer.split}"]
    )
    settings: dict[str, object] = {"scoring": scorer.scoring, "version": VERSION}
    if probing := f"features/{scorer.split}" in inputs and bool(freshness.store.label_names):
        settings["score_floor"] = floor = score_floor(run.workspace, scorer.split)
    stamp = Stamp(
        settings=settings, inputs=inputs, sources={"run": run.finished_stamp().fingerprint}
    )
    path = run.path / "outcomes" / f"{label_of(scorer)}.parquet"
    current = path.exists() and read_stamp(path).with_(fingerprint="") == stamp
    processes.wait()  # all have looked before one writes
    if current:
        table = read_table(path)
        marks = {name: table[name].to_numpy() for name in table.column_names[2:]}
        return Outcomes(table["answer"].to_pylist(), marks)

    checkpoint = run.checkpoint(run.finished_config())
    answerer = Answerer(checkpoint, scorer.questions, store, processes, f"Asking {run.name}")
    chosen = answerer.choose(np.arange(len(scorer.questions)))
    answers = answerer.words(chosen)
    best = checkpoint.vocabulary.best(scorer.references)[1][scorer.is_original]
    marks = scorer.marks(answers) | {"best_possible": spread(best, scorer.is_original)}
    if probing:
        marks |= VisualProbes(scorer, answerer, freshness.store_of(scorer.split), floor).marks(
            chosen
        )
    if f"masked/{scorer.split}" in inputs:
        masked = read_masked(run.workspace, scorer.split)
        marks["flip_rate_masked"] = masked_flips(scorer, answerer, chosen, *masked)
    if processes.is_main:
        columns = {"question_id": scorer.questions["question_id"], "answer": answers}
        write_table(path, pa.table(columns | marks), stamp)
    return Outcomes(answers, marks)


def _available(freshness: Freshness, names: list[str]) -> dict[str, str]:
    """Figures that need one of these are left out where it is absent or stale."""
    found: dict[str, str] = {}
    for name in names:
        try:
            found |= freshness.require([name])
        except StaleError as error:
            log(str(error))
        except MissingError:
            continue
    return found
