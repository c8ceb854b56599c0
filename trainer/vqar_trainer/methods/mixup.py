"""Mixup: each row is blended with another member of its group."""

from typing import Any, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.step import Step


class Mixup(Method):
    class Settings(MethodSettings):
        # With `text` the image stays the receiver's, and so does the target.
        blend: Literal["text", "both"] = "text"
        alpha: float = Field(1.0, gt=0)  # lambda is drawn from Beta(alpha, alpha)

    compilable = True

    @classmethod
    def batches(cls, settings: Any) -> set[str]:
        return {"similar", "rephrase", "contrastive"}

    @classmethod
    def needs_for_pretrained(cls, settings: Any) -> set[str] | None:
        return set() if settings.blend == "text" else None  # two written answers do not blend

    def edit_latents(self, step: Step) -> None:
        partners = step.partners(f"{self.name}/partner")
        self.touched(step, partners != np.arange(len(partners)))
        others, alpha = step.tensor(partners), self.settings.alpha
        own_share = step.tensor(step.draw(self.name, "beta", alpha, alpha)).float()

        def blend(values: Tensor) -> Tensor:
            share = own_share.view(-1, *[1] * (values.ndim - 1))
            return share * values + (1 - share) * values[others]

        step.question = blend(step.question)
        step.token_mask = step.token_mask | step.token_mask[others]
        if self.settings.blend == "both":
            step.regions = blend(step.regions * step.region_mask[..., None])
            step.region_mask = step.region_mask | step.region_mask[others]
            step.targets = blend(step.targets)
