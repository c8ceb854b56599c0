"""The wordings of one question are pulled toward the same answer."""

from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor

from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.losses import symmetric_kl
from vqar_trainer.methods.step import Step


class Consistency(Method):
    class Settings(MethodSettings):
        weight: float = Field(1.0, ge=0)
        # The share of the run over which the weight rises from 0. At full weight from the start,
        # the cheapest way to agree is to ignore the image.
        ramp: float = Field(0.0, ge=0, le=1)

    compilable = True

    @classmethod
    def batches(cls, settings: Any) -> set[str]:
        # Members of a Similar group are on other images and have other answers.
        return {"rephrase", "contrastive"}

    @classmethod
    def needs_for_pretrained(cls, settings: Any) -> set[str] | None:
        return set()

    def losses(self, step: Step) -> dict[str, Tensor]:
        partners = step.partners(self.name)
        self.touched(step, partners != np.arange(len(partners)))
        divergence = symmetric_kl(step.logits, step.logits[step.tensor(partners)])
        risen = min(1, (step.number + 1) / max(self.settings.ramp * step.total_steps, 1))
        return {"kl": risen * self.settings.weight * step.mean(divergence)}
