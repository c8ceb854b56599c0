"""What the training loop asks of any kind of model."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.samplers import Rows


@dataclass
class Pass:
    """A batch on its way through a model."""

    inputs: Any  # what `collate` made
    targets: Tensor
    # Set by `encode`.
    question: Tensor = field(init=False)  # (batch, tokens, latent size), zero on padding
    token_mask: Tensor = field(init=False)
    regions: Tensor = field(init=False)
    region_mask: Tensor = field(init=False)
    # Set by `score`.
    logits: Tensor = field(init=False)  # float32
    joint: Tensor = field(init=False)


class Trainable(Protocol):
    model: Any  # the module whose weights are trained and saved

    def attach(self, corpus: Corpus) -> None:
        """Tokenize its texts, once."""

    def collate(self, rows: Rows, device: torch.device) -> tuple[Any, Tensor]:
        """The inputs and the targets."""

    def reword(self, batch: Pass, texts: list[str]) -> None:
        """Put other questions into the inputs."""

    def encode(self, batch: Pass) -> None:
        """From the inputs to the latents, which methods may then edit."""

    def score(self, batch: Pass) -> Tensor:
        """From the latents to each row's loss."""
