"""Results files: a list of `question_id` and `answer`, from any model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.rephrasings import read_rephrasings
from vqar_pipeline.augmented import generated_ids
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.readers.records import Record, Records, cleaned, collector_paused
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.scorer import Scorer
from vqar_trainer.evaluation.scores import Scoring
from vqar_trainer.evaluation.summary import summarise


def evaluate_results(
    workspace: Workspace,
    path: Path,
    split: str,
    scoring: Scoring = "normalised",
    back_translations: bool = False,
) -> dict[str, Any]:
    scorer = Scorer(workspace, split, scoring, back_translations)
    return {"predictions": str(path)} | summarise(scorer, scorer.marks(read_answers(scorer, path)))


@collector_paused()
def read_answers(scorer: Scorer, path: Path) -> list[str]:
    """An export holds both kinds of rephrasing, so a file may answer the kind not scored too."""
    workspace, split = scorer.workspace, scorer.split
    exported = []
    if workspace.rephrase(split).exists():
        exported = read_questions(workspace, split, ["question_id"])["question_id"].to_pylist()
        exported += generated_ids(read_rephrasings(workspace, split), exported)
    return read_results(path, scorer.questions["question_id"].to_pylist(), split, exported)


def read_results(
    path: Path, question_ids: Sequence[str], split: str, also_known: Sequence[str] = ()
) -> list[str]:
    file = Records(path, ["prediction", "id"], "results")
    file.require("id")
    records = file.by_id()
    wanted = {*question_ids, *also_known}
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
    return cleaned(value) if isinstance(value, str) else record.as_text(value, "answer")
