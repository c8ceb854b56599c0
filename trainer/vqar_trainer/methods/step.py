"""One process's share of one pass of a training step: all that a method reads and edits."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqar_pipeline.core.device import to_device
from vqar_pipeline.core.processes import Processes
from vqar_trainer.data.draws import Draws
from vqar_trainer.data.samplers import Rows
from vqar_trainer.models.trainable import Pass


@dataclass
class Step(Pass, Draws):
    trainable: Any  # a `Trainable`, whose model is of the kind that the methods ask for
    processes: Processes
    total_steps: int
    peers: Rows  # of this pass, over every process
    # Whether the plain answer loss applies.
    classify: bool = True
    # Figures to log that are not losses, each as this process's share of a mean.
    measures: dict[str, Tensor] = field(default_factory=dict)

    @property
    def model(self) -> Any:
        return self.trainable.model

    def logits_for(self, question: Tensor, token_mask: Tensor | None = None) -> Tensor:
        """The answers to other latents, on this step's regions."""
        mask = self.token_mask if token_mask is None else token_mask
        return self.trainable.logits_for(self, question, mask)

    def mean(self, per_row: Tensor) -> Tensor:
        """This share of the mean over the update's rows. Shares add up to the mean."""
        return per_row.sum() / len(self.whole)

    def measure(self, name: str, per_row: Tensor | np.ndarray) -> None:
        self.measures[name] = self.mean(self.tensor(per_row).detach().float())

    def tensor(self, values: Tensor | np.ndarray) -> Tensor:
        return to_device(values, self.targets.device)

    def gather(self, values: Tensor) -> Tensor:
        """The rows of `peers`. Gradients reach this process's rows only."""
        start = self.rows.offset - self.peers.offset
        end = start + len(values)
        everyone = values.new_zeros(len(self.peers), *values.shape[1:])
        everyone[start:end] = values.detach()
        everyone = self.processes.sum(everyone)
        return torch.cat([everyone[:start], values, everyone[end:]])

    def shared(self, loss: Tensor) -> Tensor:
        """This share of a loss that every process computed alike from gathered rows."""
        loss = loss * len(self.peers) / len(self.whole)
        # Each process holds a different part of the gradient, but the whole value.
        return loss - loss.detach() * (1 - 1 / self.processes.count)
