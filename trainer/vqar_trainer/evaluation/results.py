"""Results files: a list of `question_id` and `answer`, from any model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.readers.records import Record, Records
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.scores import Scorer, Scoring


def evaluate_results(
    workspace: Workspace, path: Path, split: str, scoring: Scoring = "normalised"
) -> dict[str, Any]:
    scorer = Scorer(workspace, split, scoring)
    answers = read_results(path, scorer.questions["question_id"].to_pylist(), split)
    return {"predictions": str(path)} | scorer.score(answers)


def read_results(path: Path, question_ids: Sequence[str], split: str) -> list[str]:
    file = Records(path, ["prediction", "id"], "results")
    file.require("id")
    records = file.by_id()
    wanted = set(question_ids)
    problems = []
    if missing := [key for key in question_ids if key not in records]:
        problems.append(f"it lacks {len(missing):,} of its questions ({some(missing)})")
    if extra := [key for key in records if key not in wanted]:
        problems.append(f"it has {len(extra):,} that are not in it ({some(extra)})")
    if problems:
        raise VqarError(
            f"{path} does not match the split {split}: {' and '.join(problems)}. "
            "Give one answer for each question, rephrasings included."
        )
    return [_answer(records[key]) for key in question_ids]


def _answer(record: Record) -> str:
    """An empty answer is a wrong one, but an absent one is a broken file."""
    if (value := record.value("prediction")) is None:
        raise record.error("the answer is missing")
    return value if isinstance(value, str) else record.as_text(value, "answer")
