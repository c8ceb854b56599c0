"""A pretrained model is drawn toward the answer that it gave before training.

Where the true answers are beyond a model, the cheapest way for its wordings to agree is to say
"yes" to everything. Its own answers differ between questions, and it can learn to keep them.
"""

from typing import Any, ClassVar

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.step import Step
from vqar_trainer.models.adapter import Adapter


class Anchor(Method):
    class Settings(MethodSettings):
        weight: float = Field(0.2, ge=0)

    model_kind: ClassVar[type[nn.Module]] = Adapter
    asks_frozen = True

    @classmethod
    def needs_for_pretrained(cls, settings: Any) -> set[str] | None:
        return set()

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Of the first token alone, since the later ones follow the true answer's."""
        own = self.corpus.frozen_tokens[step.rows.questions]
        self.touched(step, own >= 0)
        losses = F.cross_entropy(
            step.logits[:, 0], step.tensor(own), ignore_index=-1, reduction="none"
        )
        return {"cross_entropy": self.settings.weight * step.mean(losses)}
