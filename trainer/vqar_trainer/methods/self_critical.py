"""Self-critical reasoning: the regions that matter should move the right answer most.

The sensitivity S(a, i) is the gradient of answer a's logit at region i, summed over channels.
That is the derivative along a shift of all the region's channels, so one number to a region is
added to the features and differentiated.
"""

from typing import Any, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from vqar_pipeline.artifacts.overlap import OverlapIndex
from vqar_pipeline.core.config import NameOrFolder
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.encoder import DEFAULT_ENCODER, SentenceEncoder
from vqar_trainer.data.corpus import Corpus
from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.step import Step
from vqar_trainer.models import VqaModel
from vqar_trainer.models.base import RegionsByShift


class SelfCriticalSettings(MethodSettings):
    # `best` is, for each question, its evidence boxes, else its explanation, else its own words.
    cues: Literal["best", "question", "explanation", "evidence", "random"] = "best"
    max_cues: int = Field(6, ge=1)
    min_evidence_iou: float = Field(0.3, gt=0, le=1)
    rivals: int = Field(5, ge=1)
    influence_weight: float = Field(1.0, ge=0)
    critic_weight: float = Field(1.0, ge=0)
    critic_from: float = Field(0.5, ge=0, le=1)  # the share of the run with influence alone
    hinge: bool = True
    encoder: NameOrFolder = DEFAULT_ENCODER


class SelfCritical(Method):
    Settings: ClassVar[type[MethodSettings]] = SelfCriticalSettings
    answer_vectors: Tensor

    @classmethod
    def needs(cls, settings: Any) -> set[str]:
        return {"features", "overlap"}

    def __init__(
        self, name: str, settings: SelfCriticalSettings, model: VqaModel, corpus: Corpus
    ) -> None:
        super().__init__(name, settings, model, corpus)
        self.influential = influential_regions(corpus.overlap, settings)
        self.influential &= (corpus.top_answer >= 0)[:, None]
        if not self.influential.any():
            raise VqarError(
                f"No training question has an influential region under `cues: {settings.cues}`. "
                "Import `explanation` or `evidence_boxes`, or choose other cues."
            )
        vectors = SentenceEncoder(settings.encoder).encode(corpus.vocabulary.answers)
        self.register_buffer("answer_vectors", torch.from_numpy(vectors), persistent=False)

    def losses(self, step: Step) -> dict[str, Tensor]:
        cues = self.cues(step)
        cued = cues.sum(axis=1) > 0
        self.touched(step, cued)
        criticising = step.number >= self.settings.critic_from * step.total_steps
        influence = critic = size = step.logits.new_zeros(0)
        if cued.any():
            places, inputs = np.flatnonzero(cued), step.inputs
            rows = step.tensor(places)
            regions = (each[rows] for each in (inputs.features, inputs.boxes, inputs.region_mask))
            by_shift = step.model.regions_by_shift(*regions)
            # A pass of its own: fused attention has no second derivative, bfloat16 is too coarse
            # for differences of gradients, and mixup would tie a row's answers to other images.
            with (
                torch.autocast(step.targets.device.type, enabled=False),
                sdpa_kernel(SDPBackend.MATH),
            ):
                influence, critic, size = self._terms(step, by_shift, places, cues, criticising)
        step.measure(f"{self.name}/sensitivity", size)
        losses = {"influence": self.settings.influence_weight * step.mean(influence)}
        if criticising:
            losses["critic"] = self.settings.critic_weight * step.mean(critic)
        return losses

    def cues(self, step: Step) -> np.ndarray:
        cues = self.influential[step.rows.questions]
        if self.settings.cues != "random":
            return cues
        # The control: as many regions as the real cues, for the same questions.
        keys = step.draw(self.name, "random", shape=cues.shape[1:])
        keys[~step.inputs.region_mask.cpu().numpy()] = np.inf
        return keys.argsort(axis=1).argsort(axis=1) < cues.sum(axis=1, keepdims=True)

    def _terms(
        self,
        step: Step,
        by_shift: RegionsByShift,
        cued: np.ndarray,
        cues: np.ndarray,
        criticising: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        rows, questions = step.tensor(cued), step.rows.questions[cued]
        present = step.inputs.region_mask[rows]
        shift = torch.zeros_like(present, dtype=step.inputs.features.dtype, requires_grad=True)
        question = (step.question[rows].float(), step.token_mask[rows])
        logits = step.model.fuse(*question, *by_shift(shift))[0]
        right = step.tensor(self.corpus.top_answer[questions])
        influence, best, sensitivity = influence_loss(
            logits, shift, right, step.tensor(cues[cued]), present
        )
        critic = influence.new_zeros(0)
        if criticising:
            distances = 1 - self.answer_vectors[right] @ self.answer_vectors.T
            rivals = rival_answers(
                logits, right, step.tensor(self.corpus.targets(questions)), self.settings.rivals
            )
            critic = critic_loss(
                logits, shift, right, best, distances * rivals, self.settings.hinge
            )
        return influence, critic, sensitivity.abs().sum(1) / present.sum(1)


def influential_regions(index: OverlapIndex, settings: SelfCriticalSettings) -> np.ndarray:
    """(questions, regions): the up to `max_cues` most related. Ties go to the surer detection."""
    sources = {
        "question": index.relatedness,
        "explanation": index.explanation,
        "evidence": index.evidence * (index.evidence >= settings.min_evidence_iou),
    }
    strength = sources.get(settings.cues)
    if strength is None:
        strength = sources["question"]
        for better in (sources["explanation"], sources["evidence"]):
            strength = np.where(better.any(axis=1, keepdims=True), better, strength)
    strongest = np.argsort(-strength, axis=1, kind="stable")[:, : settings.max_cues]
    chosen = np.zeros(strength.shape, bool)
    np.put_along_axis(chosen, strongest, True, axis=1)
    return chosen & (strength > 0)


def sensitivities(logits: Tensor, shift: Tensor, mixture: Tensor) -> Tensor:
    """(batch, regions): the sum over answers of mixture[a] * S(a, i), differentiable."""
    return torch.autograd.grad(logits, shift, mixture, create_graph=True)[0]


def influence_loss(
    logits: Tensor, shift: Tensor, right: Tensor, cues: Tensor, region_mask: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, the most influential cue's region index, and the right answer's sensitivities."""
    sensitivity = sensitivities(logits, shift, F.one_hot(right, logits.shape[1]).to(logits.dtype))
    excess = (sensitivity[:, None] - sensitivity[:, :, None]).relu()  # [row, i, j]: S(j) over S(i)
    violation = (excess * (region_mask & ~cues)[:, None]).sum(-1)
    # The violation falls as S(i) rises, so this is its argmin, and the natural one among ties.
    best = sensitivity.masked_fill(~cues, -torch.inf).argmax(1)
    return violation.gather(1, best[:, None])[:, 0], best, sensitivity


def rival_answers(logits: Tensor, right: Tensor, targets: Tensor, count: int) -> Tensor:
    """A mask of the up to `count` top wrong answers that outrank the right one."""
    above = (targets == 0) & (logits > logits.gather(1, right[:, None]))
    top = logits.masked_fill(~above, -torch.inf).topk(min(count, logits.shape[1])).indices
    return torch.zeros_like(above).scatter(1, top, True) & above


def critic_loss(
    logits: Tensor, shift: Tensor, right: Tensor, best: Tensor, weights: Tensor, hinge: bool
) -> Tensor:
    """The sum over answers of weights[a] * (S(a, best) - S(right, best))."""
    if hinge:
        # S is linear in the mixture, so one more derivative gives S(a, best) for every answer.
        mixture = torch.zeros_like(logits, requires_grad=True)
        at_best = sensitivities(logits, shift, mixture).gather(1, best[:, None])
        (by_answer,) = torch.autograd.grad(at_best.sum(), mixture, retain_graph=True)
        weights = weights * (by_answer > by_answer.gather(1, right[:, None]))
    contrast = weights.scatter_add(1, right[:, None], -weights.sum(1, keepdim=True))
    return sensitivities(logits, shift, contrast).gather(1, best[:, None])[:, 0]
