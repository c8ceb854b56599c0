"""A checkpoint's answers to a table of questions."""

from collections.abc import Callable
from copy import copy

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.config import differences
from vqar_pipeline.device import announce
from vqar_pipeline.errors import VqarError
from vqar_pipeline.memory import memory_advice
from vqar_pipeline.progress import progress
from vqar_trainer.checkpoint import Checkpoint
from vqar_trainer.data.inputs import Inputs, Wordings, gather_inputs
from vqar_trainer.processes import Processes
from vqar_trainer.runs import Run

BATCH_SIZE = 64

Edit = Callable[[np.ndarray, Inputs], None]


def require_same_detector(run: Run, store: FeatureStore) -> None:
    sources = run.stamp().sources.items()
    trained = {k.removeprefix("features "): v for k, v in sources if k.startswith("features ")}
    offered, way = dict(store.identity), "the same way"
    if "revision" in trained.keys() & offered.keys():
        way = f"with --detector {trained['detector']}@{trained['revision']} and the same options"
    else:  # an unknown revision rules nothing out
        trained["revision"] = offered["revision"] = ""
    if changes := differences(trained, offered):
        raise VqarError(
            f"The run {run.name} was trained on other features than those in {store.path}: "
            f"{'; '.join(changes)}. Point --features at a store made {way}."
        )


def store_for(run: Run, split: str, freshness: Freshness) -> FeatureStore | None:
    """The split's features, checked against the run's. A blind run has none."""
    if run.finished_config().blind:
        return None
    require_same_detector(run, freshness.store)
    freshness.require([f"features/{split}"])
    return freshness.store_of(split)


class Answerer:
    """In float32, and in the same batches however many processes share them."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        questions: pa.Table,
        store: FeatureStore | None,
        processes: Processes,
        title: str,
    ) -> None:
        self.checkpoint, self.store, self.processes, self.title = (
            checkpoint,
            store,
            processes,
            title,
        )
        announce("Answering", processes.device)
        self.wordings = Wordings(questions["question"].to_pylist(), checkpoint.tokenizer)
        self.images = np.zeros(len(questions), int)
        if store:
            self.images = store.rows(questions["image_id"].to_pylist())

    def looking_at(self, store: FeatureStore | None, images: np.ndarray) -> "Answerer":
        """The same questions on other regions. A blind model stays blind."""
        other = copy(self)
        other.store, other.images = self.store and store, images
        return other

    def words(self, chosen: np.ndarray) -> list[str]:
        return [self.checkpoint.vocabulary.answers[index] for index in chosen]

    def choose(self, rows: np.ndarray, edit: Edit | None = None) -> np.ndarray:
        """The answers to these questions, as vocabulary indices."""
        return self.each(rows, lambda _, inputs: self.checkpoint.model(inputs).argmax(-1), edit)

    @memory_advice("answering")
    @torch.no_grad()
    def each(
        self,
        rows: np.ndarray,
        compute: Callable[[np.ndarray, Inputs], Tensor],
        edit: Edit | None = None,
    ) -> np.ndarray:
        """A whole number for each of `rows`. `edit` changes the regions, if any are seen."""
        processes = self.processes
        model = self.checkpoint.model.to(processes.device)
        was_training = model.training
        model.eval()
        order = self.wordings.lengths[rows].argsort(kind="stable")
        batches = [order[i : i + BATCH_SIZE] for i in range(0, len(order), BATCH_SIZE)]
        batches, computed = batches[processes.rank :: processes.count], []
        with progress(self.title, sum(map(len, batches)), "questions", lasting=False) as advance:
            for places in batches:
                inputs = gather_inputs(
                    self.wordings, rows[places], self.store, self.images[rows[places]]
                )
                if edit and self.store:
                    edit(rows[places], inputs)
                values = compute(rows[places], inputs.to(processes.device))
                computed.append((places, values.cpu().numpy()))
                advance(len(places))
        model.train(was_training)
        result = np.zeros(len(rows), int)
        for places, part in processes.collect(computed):
            result[places] = part
        return result
