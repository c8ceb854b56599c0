"""ConClaT: every fourth step trains a scaled supervised contrastive loss in place of BCE."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from vqar_trainer.data.corpus import Corpus
from vqar_trainer.data.samplers import Rows
from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.step import Step
from vqar_trainer.models import VqaModel


class Conclat(Method):
    class Settings(MethodSettings):
        weight: float = Field(1.0, ge=0)
        temperature: float = Field(0.5, gt=0)
        rephrasing_weight: float = Field(20.0, gt=0)
        projection_size: int = Field(128, ge=1)

    compilable = True

    @classmethod
    def batches(cls, settings: Any) -> set[str]:
        return {"contrastive"}

    def __init__(self, name: str, settings: Settings, model: VqaModel, corpus: Corpus) -> None:
        super().__init__(name, settings, model, corpus)
        width = model.joint_size
        self.projection = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, settings.projection_size)
        )

    def edit_features(self, step: Step) -> None:
        if step.rows.contrastive:
            step.classify = False

    def losses(self, step: Step) -> dict[str, Tensor]:
        self.touched(step, np.full(len(step.rows), step.rows.contrastive))
        if not step.rows.contrastive:
            return {}
        weights, compared = map(step.tensor, self.pairs(step.peers))
        with torch.autocast(step.targets.device.type, enabled=False):
            vectors = step.gather(F.normalize(self.projection(step.joint.float()), dim=-1))
            loss = contrastive_loss(vectors, weights, compared, self.settings.temperature)
        return {"contrastive": self.settings.weight * step.shared(loss)}

    def pairs(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's weight as a positive, and whether it is a positive or a negative at all."""
        top = self.corpus.top_answer[rows.questions]
        same_top = (top[:, None] == top) & (top >= 0)
        own = rows.questions[:, None] == rows.questions
        weights = np.where(own, self.settings.rephrasing_weight, same_top).astype(np.float32)
        np.fill_diagonal(weights, 0)
        targets = self.corpus.targets(rows.questions)
        return weights, (weights > 0) | ((targets @ targets.T == 0) & ~own)


def contrastive_loss(
    vectors: Tensor, weights: Tensor, compared: Tensor, temperature: float
) -> Tensor:
    """The mean over the anchors that have a positive."""
    scores = (vectors @ vectors.T / temperature).masked_fill(~compared, -1e9)
    totals = weights.sum(1)
    per_anchor = -(weights * scores.log_softmax(1)).sum(1) / totals.clamp(min=1e-12)
    return per_anchor.sum() / (totals > 0).sum().clamp(min=1)
