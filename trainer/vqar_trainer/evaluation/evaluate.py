"""`vqar evaluate`: decide what to ask, ask, score, summarise."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.progress import is_main_process
from vqar_pipeline.storage.writing import refuse_to_overwrite, write_json
from vqar_trainer.data.references import Scoring
from vqar_trainer.evaluation.outcomes import Outcomes, outcomes_of
from vqar_trainer.evaluation.questions import QuestionSet, asks_of
from vqar_trainer.evaluation.summary import summarise
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.base import Ask, Described, System, Trained
from vqar_trainer.systems.results_file import ResultsFile


def open_systems(
    split: Split,
    runs: Sequence[str] = (),
    files: Sequence[Path] = (),
    columns: Mapping[str, str] = {},
) -> list[System]:
    results = [ResultsFile(path, split, columns) for path in files]  # a wrong one is found quickly
    if not runs:
        return [*results]
    from vqar_trainer.systems.region_model import RunSystem  # which imports torch

    return [
        *(RunSystem(Run(split.workspace, name), split) for name in dict.fromkeys(runs)),
        *results,
    ]


def choose_questions(
    split: Split,
    systems: Sequence[System],
    scoring: Scoring = "normalised",
    back_translations: bool = False,
) -> QuestionSet:
    """Files that answer the exported rephrasings, and no others, are scored on those."""
    files = [system for system in systems if isinstance(system, ResultsFile)]
    exported = bool(files) and all(file.generated and not file.given for file in files)
    return QuestionSet(split, scoring, back_translations or exported)


def evaluate(system: System, questions: QuestionSet) -> dict[str, Any]:
    outcomes = outcomes_of(system, questions)
    result = summarise(questions, outcomes.values) | describe_system(system, questions, outcomes)
    if isinstance(system, Trained):
        result = dict.fromkeys(("flip_rate", "reliance")) | result
        if is_main_process():
            system.run.write_scores(
                questions.label, result, _results(questions.split, questions.asks, outcomes.answers)
            )
    return result


def describe_system(system: System, questions: QuestionSet, outcomes: Outcomes) -> dict[str, Any]:
    own = system.describe(questions.asks) if isinstance(system, Described) else {}
    return {"system": system.name, **own, "blank": outcomes.answers.count("")}


def export_answers(system: System, split: Split, out: Path, force: bool = False) -> int:
    """Write a results file as EvalAI takes it, and return how many answers it has."""
    refuse_to_overwrite([out], force)
    asks = asks_of(read_questions(split.workspace, split.name))
    results = _results(split, asks, system.answer(asks))
    if is_main_process():
        write_json(out, results)
    return len(results)


def _results(
    split: Split, asks: Sequence[Ask], answers: Sequence[str | None]
) -> list[dict[str, Any]]:
    as_given = int if "question_id" in split.stamp().summary["integer_ids"] else str
    pairs = zip(asks, answers, strict=True)
    return [{"question_id": as_given(ask.question_id), "answer": answer} for ask, answer in pairs]
