"""`vqar evaluate RUN`: answer a split with a run, and score the answers."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.images import shared_images
from vqar_pipeline.artifacts.questions import questions_stamp, read_questions
from vqar_pipeline.workspace import Workspace
from vqar_pipeline.writing import refuse_to_overwrite, write_json
from vqar_trainer.evaluation.answering import Answerer, store_for
from vqar_trainer.evaluation.outcomes import label_of, run_outcomes
from vqar_trainer.evaluation.scorer import Scorer
from vqar_trainer.evaluation.scores import Scoring
from vqar_trainer.evaluation.summary import summarise
from vqar_trainer.processes import Processes
from vqar_trainer.runs import Run


def evaluate_run(
    workspace: Workspace,
    name: str,
    split: str,
    scoring: Scoring = "normalised",
    back_translations: bool = False,
) -> dict[str, Any]:
    run, processes = Run(workspace, name), Processes()
    run.finished_stamp()
    scorer = Scorer(workspace, split, scoring, back_translations)
    answers, marks = run_outcomes(run, scorer, processes)
    scores = {"run": name} | summarise(scorer, marks) | caveats(run, scorer)
    scores |= {figure: None for figure in ("flip_rate", "reliance") if figure not in scores}
    if processes.is_main:
        results = _results(workspace, split, scorer.questions, answers)
        run.write_scores(label_of(scorer), scores, results)
    return scores


def caveats(run: Run, scorer: Scorer) -> dict[str, Any]:
    """What a reader of the run's scores on this split must know."""
    config, chosen = run.finished_config(), run.stamp().summary["checkpoint"]
    questions, store = scorer.questions, store_for(run, scorer.split, scorer.freshness)
    # By picture and wording, since separate files may reuse ids.
    asked, known = (
        scorer.freshness.images(scorer.split).identified(questions, store),
        run.trained_on(),
    )
    shared, seen = shared_images(known, asked), 0
    if shared:
        known = known.filter(pc.is_in(known["question"], asked["question"].unique()))
        trained = {(row["image_id"], row["digest"], row["question"]) for row in known.to_pylist()}
        for row in asked.to_pylist():
            alike = shared.get((row["image_id"], row["digest"]), ())
            seen += any((*image, row["question"]) in trained for image in alike)
    counts = store.counts_of(questions["image_id"].to_pylist()) if store else np.zeros(0)
    return {
        "checkpoint": f"{chosen['chosen_by']} (step {chosen['step']})",
        "chosen_on_this_split": config.dev_split == scorer.split and config.select != "last",
        "trained_on": seen,
        "images_trained_on": len(shared),
        "without_image": int((counts == 0).sum()),
    }


def export_answers(
    workspace: Workspace, name: str, split: str, out: Path, force: bool = False
) -> int:
    """Write a results file as EvalAI takes it, and return how many answers it has."""
    run, processes = Run(workspace, name), Processes()
    refuse_to_overwrite([out], force)
    questions, store = read_questions(workspace, split), store_for(run, split, Freshness(workspace))
    checkpoint = run.checkpoint(run.finished_config())
    answerer = Answerer(checkpoint, questions, store, processes, f"Asking {name}")
    answers = answerer.words(answerer.choose(np.arange(len(questions))))
    if processes.is_main:
        write_json(out, _results(workspace, split, questions, answers))
    return len(answers)


def _results(
    workspace: Workspace, split: str, questions: pa.Table, answers: list[str]
) -> list[dict[str, Any]]:
    integer_ids = questions_stamp(workspace, split).summary["integer_ids"]
    ids = map(int if "question_id" in integer_ids else str, questions["question_id"].to_pylist())
    return [{"question_id": i, "answer": answer} for i, answer in zip(ids, answers, strict=True)]
