"""`vqar evaluate RUN`: answer a split with a run, and score the answers."""

from typing import Any

import pyarrow as pa

from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.questions import questions_stamp
from vqar_pipeline.progress import progress
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.answering import answer_questions, require_same_detector
from vqar_trainer.evaluation.scores import Scorer, Scoring
from vqar_trainer.processes import Processes
from vqar_trainer.runs import Run


def evaluate_run(
    workspace: Workspace, name: str, split: str, scoring: Scoring = "normalised"
) -> dict[str, Any]:
    run, freshness = Run(workspace, name), Freshness(workspace)
    config = run.finished_config()
    scorer = Scorer(workspace, split, scoring)
    questions = scorer.questions
    store, unreadable = None, 0
    if not config.blind:
        store = freshness.store
        require_same_detector(run, store)
        freshness.require([f"features/{split}"])
        rows = store.rows(questions["image_id"].to_pylist())
        unreadable = int((store.region_counts[rows] == 0).sum())

    checkpoint, processes = run.checkpoint(config), Processes()
    with progress(f"Answering {split}", len(questions), "questions") as advance:
        answers = answer_questions(checkpoint, questions, store, processes, advance)
    chosen = run.stamp().summary["checkpoint"]
    scores = {"run": name} | scorer.score(answers)
    scores |= {
        "checkpoint": f"{chosen['chosen_by']} (step {chosen['step']})",
        "chosen_on_this_split": config.dev_split == split and config.select != "last",
        "trained_on": _count_seen(questions, run.trained_on()),
        "without_image": unreadable,
    }
    if processes.is_main:
        as_given = (
            int
            if "question_id" in questions_stamp(workspace, split).summary["integer_ids"]
            else str
        )
        ids = map(as_given, questions["question_id"].to_pylist())
        predictions = [{"question_id": i, "answer": a} for i, a in zip(ids, answers, strict=True)]
        run.write_scores(split, scores, predictions)
    return scores


def _count_seen(questions: pa.Table, trained_on: pa.Table) -> int:
    """By image and wording, since separate files may reuse ids."""
    keys = ["image_id", "question"]
    return len(questions.select(keys).join(trained_on, keys, join_type="left semi"))
