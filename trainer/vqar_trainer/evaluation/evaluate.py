"""`vqar evaluate RUN`: answer a split with a run, and score the answers."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.questions import questions_stamp, read_questions
from vqar_pipeline.files import refuse_to_overwrite, write_json
from vqar_pipeline.progress import progress
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.answering import answer_questions, require_same_detector
from vqar_trainer.evaluation.scores import Scorer, Scoring
from vqar_trainer.processes import Processes
from vqar_trainer.runs import Run


def evaluate_run(
    workspace: Workspace, name: str, split: str, scoring: Scoring = "normalised"
) -> dict[str, Any]:
    run, processes = Run(workspace, name), Processes()
    config = run.finished_config()
    scorer = Scorer(workspace, split, scoring)
    questions, store = scorer.questions, store_for(run, split)
    answers = _answers(run, split, questions, store, processes)
    chosen = run.stamp().summary["checkpoint"]
    images = questions["image_id"].to_pylist()
    scores = {"run": name} | scorer.score(answers)
    scores |= {
        "checkpoint": f"{chosen['chosen_by']} (step {chosen['step']})",
        "chosen_on_this_split": config.dev_split == split and config.select != "last",
        "trained_on": _count_seen(questions, run.trained_on()),
        "without_image": int((store.region_counts[store.rows(images)] == 0).sum()) if store else 0,
    }
    if processes.is_main:
        run.write_scores(split, scores, _results(workspace, split, questions, answers))
    return scores


def export_answers(
    workspace: Workspace, name: str, split: str, out: Path, force: bool = False
) -> int:
    """Write a results file as EvalAI takes it, and return how many answers it has."""
    run, processes = Run(workspace, name), Processes()
    refuse_to_overwrite([out], force)
    questions = read_questions(workspace, split)
    answers = _answers(run, split, questions, store_for(run, split), processes)
    if processes.is_main:
        write_json(out, _results(workspace, split, questions, answers))
    return len(answers)


def store_for(run: Run, split: str) -> FeatureStore | None:
    """The split's features, checked against the run's. A blind run has none."""
    if run.finished_config().blind:
        return None
    freshness = Freshness(run.workspace)
    require_same_detector(run, freshness.store)
    freshness.require([f"features/{split}"])
    return freshness.store


def _answers(
    run: Run, split: str, questions: pa.Table, store: FeatureStore | None, processes: Processes
) -> list[str]:
    checkpoint = run.checkpoint(run.finished_config())
    with progress(f"Answering {split}", len(questions), "questions") as advance:
        return answer_questions(checkpoint, questions, store, processes, advance)


def _results(
    workspace: Workspace, split: str, questions: pa.Table, answers: list[str]
) -> list[dict[str, Any]]:
    integer_ids = questions_stamp(workspace, split).summary["integer_ids"]
    ids = map(int if "question_id" in integer_ids else str, questions["question_id"].to_pylist())
    return [{"question_id": i, "answer": answer} for i, answer in zip(ids, answers, strict=True)]


def _count_seen(questions: pa.Table, trained_on: pa.Table) -> int:
    """By image and wording, since separate files may reuse ids."""
    keys = ["image_id", "question"]
    return len(questions.select(keys).join(trained_on, keys, join_type="left semi"))
