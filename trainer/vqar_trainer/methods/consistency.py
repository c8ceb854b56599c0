"""The wordings of one question are pulled toward the same answer."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from torch import Tensor

from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.losses import symmetric_kl
from vqar_trainer.step import Step


class ConsistencySettings(MethodSettings):
    weight: float = Field(1.0, ge=0)


class Consistency(Method):
    Settings: ClassVar[type[MethodSettings]] = ConsistencySettings
    compilable = True

    @classmethod
    def batches(cls, settings: Any) -> set[str]:
        # Members of a Similar group are on other images and have other answers.
        return {"rephrase", "contrastive"}

    def losses(self, step: Step) -> dict[str, Tensor]:
        partners = step.partners(self.name)
        self.touched(step, partners != np.arange(len(partners)))
        divergence = symmetric_kl(step.logits, step.logits[step.tensor(partners)])
        return {"kl": self.settings.weight * step.mean(divergence)}
