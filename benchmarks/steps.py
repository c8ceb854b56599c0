"""What the training benchmarks share: vqar's side, a plain loop's frame, and their comparison."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import Check
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.core.device import best_device
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.corpus import TrainingQuestions
from vqar_trainer.methods.step import Step
from vqar_trainer.runs.resolve import check_recipe
from vqar_trainer.training.train import assemble, starting_model
from vqar_trainer.training.updater import Updater

ON_GPU = best_device().type == "cuda"
# Enough for compiling, and for the features to reach the GPU.
WARM_UP = 60 if ON_GPU else 1


@dataclass
class Training:
    workspace: Workspace
    recipe: str
    options: dict[str, Any]
    steps_per_turn: int
    turns: int = 3

    def updater(self, **more: Any) -> Updater:
        """The seed gives every process the same weights and batches."""
        fixed = {"vocabulary": self.workspace.root / "answers.json", "steps": 100_000}
        config = check_recipe(self.recipe, fixed | self.options | more)
        store = FeatureStore(self.workspace.features)
        questions = TrainingQuestions(self.workspace, ["train"], store)
        return assemble(config, questions, starting_model(config, questions), Processes())


@contextmanager
def without_dropout(module: nn.Module) -> Iterator[None]:
    """Not `eval()`, in which cuDNN cannot differentiate a recurrent layer."""
    rates = {layer: layer.p for layer in module.modules() if isinstance(layer, nn.Dropout)}
    for layer in rates:
        layer.p = 0
    yield
    for layer, rate in rates.items():
        layer.p = rate


def first_gradients(watched: dict[str, Tensor], loss: float) -> dict[str, Any]:
    slopes = {name: w.grad.flatten().cpu().numpy() for name, w in watched.items()}  # type: ignore[union-attr]
    return {"loss": loss, "gradients": slopes}


def same_gradients(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Check]:
    """Forced to float32, vqar must match closely. Rounding then moves the choices of an argmax."""
    checks, bounds = {}, {"float32": (0.002, 0.998), "default": (0.01, 0.95)}
    if theirs["rounds"]:
        del bounds["float32"]
    for precision, (error, least) in bounds.items():
        cosines = []
        for name, first in ours[precision]["gradients"].items():
            first, second = first.astype(float), theirs["gradients"][name].astype(float)
            cosines.append(first @ second / np.linalg.norm(first) / np.linalg.norm(second))
        ratio = ours[precision]["loss"] / theirs["loss"]
        checks[f"loss over the rival's, {precision}"] = Check(ratio, 1 - error, 1 + error)
        checks[f"least gradient cosine, {precision}"] = Check(min(cosines), least)
    return checks


class Ours:
    """The trainer's own updates, reading their batches as they go."""

    def __init__(self, training: Training, watch: Callable[[Any], dict[str, Tensor]]) -> None:
        self.updater, self.count = training.updater(), training.steps_per_turn
        objective = self.updater.objective
        self.first = {}
        for precision, dtype in (("float32", torch.float32), ("default", self.updater.dtype)):
            self.updater.dtype, self.steps = dtype, self.updater.steps()
            with without_dropout(objective), torch.compiler.set_stance("force_eager"):
                figures = self.updater.gradients(next(self.steps))
            loss = sum(float(value) for name, value in figures.items() if name.startswith("loss/"))
            self.first[precision] = first_gradients(watch(objective), loss)
            objective.zero_grad()
        for passes in islice(self.steps, WARM_UP):
            self.updater.update(passes)

    def turn(self, number: int) -> int:
        rows = 0
        for passes in islice(self.steps, self.count):
            rows += len(passes[0].whole)
            self.updater.update(passes)
        return rows

    def result(self) -> dict[str, Any]:
        return self.first


class PlainLoop(ABC):
    """A rival's updates. Its batches are ready on the device, so it is not charged for reading."""

    network: nn.Module
    trained: list[nn.Module]
    rounds = False  # to bfloat16

    def start(self, updater: Updater, training: Training, watched: dict[str, Tensor]) -> None:
        self.count = training.steps_per_turn
        self.batches = [passes[0] for passes in islice(updater.steps(), min(self.count + 1, 16))]
        for step in self.batches:
            step.inputs = step.inputs.to(best_device())
        self.optimisers = [torch.optim.AdamW(each.parameters(), 1e-4) for each in self.trained]
        with without_dropout(self.network):
            loss = self.backward(self.batches[0])
        self.first = first_gradients(watched, loss.item()) | {"rounds": self.rounds}
        self.update()
        if ON_GPU:
            self.turn(0)

    @abstractmethod
    def backward(self, step: Step) -> Tensor:
        """Fill in the gradients, and return the loss."""

    def update(self) -> None:
        for module, optimiser in zip(self.trained, self.optimisers, strict=True):
            nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()

    def turn(self, number: int) -> int:
        steps = [self.batches[(1 + n) % len(self.batches)] for n in range(self.count)]
        for step in steps:
            self.backward(step).item()
            self.update()
        return sum(len(step.rows) for step in steps)

    def result(self) -> dict[str, Any]:
        return self.first
