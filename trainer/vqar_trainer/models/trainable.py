"""What the training loop asks of any kind of model."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.samplers import Rows
from vqar_trainer.data.vocabulary import Vocabulary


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
    # In float32. A generator's are (batch, answer tokens, tokens), and zero after the answer's end.
    logits: Tensor = field(init=False)
    joint: Tensor = field(init=False)


class Trainable(Protocol):
    model: Any  # the module whose weights are trained and saved
    loss_name: ClassVar[str]

    @property
    def vocabulary(self) -> Vocabulary | None:
        """None for a model that writes its answers."""

    @property
    def max_tokens(self) -> int:
        """Of a question."""

    def files(self) -> dict[str, str]:
        """By name, all that it takes beside the weights to load the model again."""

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

    def logits_for(self, batch: Pass, question: Tensor, token_mask: Tensor) -> Tensor:
        """The answers to other latents of the questions."""

    def loss(self, batch: Pass, logits: Tensor) -> Tensor:
        """Each row's."""
