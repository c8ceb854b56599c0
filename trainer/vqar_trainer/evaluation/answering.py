"""A checkpoint's answers to a table of questions."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.config import differences
from vqar_pipeline.errors import VqarError
from vqar_trainer.checkpoint import Checkpoint
from vqar_trainer.data.inputs import Wordings, gather_inputs
from vqar_trainer.processes import Processes
from vqar_trainer.runs import Run

BATCH_SIZE = 64


def require_same_detector(run: Run, store: FeatureStore) -> None:
    sources = run.stamp().sources.items()
    trained = {k.removeprefix("features "): v for k, v in sources if k.startswith("features ")}
    if changes := differences(trained, store.identity):
        raise VqarError(
            f"The run {run.name} was trained on other features than those in {store.path}: "
            f"{'; '.join(changes)}. Point --features at a store made the same way."
        )


@torch.no_grad()
def answer_questions(
    checkpoint: Checkpoint,
    questions: pa.Table,
    store: FeatureStore | None,
    processes: Processes,
    advance: Callable[[int], None] = lambda count: None,
) -> list[str]:
    """In float32, and in the same batches however many processes share them."""
    model = checkpoint.model.to(processes.device)
    was_training = model.training
    model.eval()
    wordings = Wordings(questions["question"].to_pylist(), checkpoint.tokenizer)
    images = store.rows(questions["image_id"].to_pylist()) if store else wordings.lengths
    by_length = wordings.lengths.argsort(kind="stable")
    batches = [by_length[i : i + BATCH_SIZE] for i in range(0, len(by_length), BATCH_SIZE)]
    answered = []
    for rows in batches[processes.rank :: processes.count]:
        logits = model(gather_inputs(wordings, rows, store, images[rows]).to(processes.device))
        answered.append((rows, logits.argmax(-1).cpu().numpy()))
        advance(len(rows))
    model.train(was_training)
    chosen = np.empty(len(questions), int)
    for rows, indices in processes.collect(answered):
        chosen[rows] = indices
    return [checkpoint.vocabulary.answers[index] for index in chosen]
