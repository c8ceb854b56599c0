"""One process's share of one pass of a training step: all that a method reads and edits."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from vqar_pipeline.device import send
from vqar_trainer.data.draws import Draws
from vqar_trainer.data.inputs import Inputs
from vqar_trainer.data.samplers import Rows
from vqar_trainer.models import VqaModel
from vqar_trainer.processes import Processes


@dataclass
class Step(Draws):
    model: VqaModel
    processes: Processes
    total_steps: int
    peers: Rows  # of this pass, over every process

    inputs: Inputs
    targets: Tensor  # (batch, answers)
    # Whether the plain answer loss applies.
    classify: bool = True
    # Figures to log that are not losses, each as this process's share of a mean.
    measures: dict[str, Tensor] = field(default_factory=dict)

    # Set before `edit_latents`, which may replace them.
    question: Tensor = field(init=False)  # (batch, tokens, latent size), zero on padding
    token_mask: Tensor = field(init=False)
    regions: Tensor = field(init=False)
    region_mask: Tensor = field(init=False)
    # Set before `losses`.
    logits: Tensor = field(init=False)  # float32
    joint: Tensor = field(init=False)

    def logits_for(self, question: Tensor, token_mask: Tensor | None = None) -> Tensor:
        """The answers to other latents, on this step's regions."""
        mask = self.token_mask if token_mask is None else token_mask
        return self.model.fuse(question, mask, self.regions, self.region_mask)[0].float()

    def mean(self, per_row: Tensor) -> Tensor:
        """This share of the mean over the update's rows. Shares add up to the mean."""
        return per_row.sum() / len(self.whole)

    def measure(self, name: str, per_row: Tensor | np.ndarray) -> None:
        self.measures[name] = self.mean(self.tensor(per_row).detach().float())

    def tensor(self, values: Tensor | np.ndarray) -> Tensor:
        return send(values, self.targets.device)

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
