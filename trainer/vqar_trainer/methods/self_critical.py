"""Self-critical reasoning: the regions that matter should move the right answer most.

The sensitivity S(a, i) is the gradient of answer a's logit at region i, summed over channels.
That is the derivative along a shift of all the region's channels, so one number to a region is
added to the features and differentiated. A generator's regions are its visual tokens, and its
answers' log-probabilities stand for the logits.
"""

from typing import Any, ClassVar, Literal, NamedTuple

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
from vqar_trainer.methods.base import Lack, Method, MethodSettings
from vqar_trainer.methods.step import Step
from vqar_trainer.models import VqaModel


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
    by_gap: bool = False  # weigh a rival by how much likelier it is than the right answer
    averaged: bool = False  # over a question's offending regions and its rivals, and not summed
    cued_only: bool = False  # leave the other questions out of the run
    encoder: NameOrFolder = DEFAULT_ENCODER


class Probe(NamedTuple):
    """The cued rows' answers, as a function of `shift`."""

    shift: Tensor  # (rows, regions), as are the next two
    present: Tensor
    cues: Tensor
    logits: Tensor  # (rows, answers), as are the next two
    probabilities: Tensor
    is_wrong: Tensor
    right: Tensor
    answer_vectors: Tensor


class SelfCritical(Method):
    Settings: ClassVar[type[MethodSettings]] = SelfCriticalSettings
    shows = ()
    answer_vectors: Tensor

    @classmethod
    def needs(cls, settings: Any) -> set[str]:
        return {"features", "overlap"}

    @classmethod
    def needs_for_pretrained(cls, settings: Any) -> set[str] | None:
        return None if settings.cues in ("explanation", "evidence") else {"edits"}

    def __init__(
        self, name: str, settings: SelfCriticalSettings, model: VqaModel, corpus: Corpus
    ) -> None:
        super().__init__(name, settings, model, corpus)
        if corpus.store:
            self.influential = influential_regions(corpus.overlap, settings)
            self.influential &= (corpus.top_answer >= 0)[:, None]
            if not self.influential.any():
                raise VqarError(
                    f"No training question has an influential region under `cues: {settings.cues}`"
                    ". Import `explanation` or `evidence_boxes`, or choose other cues."
                )
            vectors = SentenceEncoder(settings.encoder).encode(corpus.vocabulary.answers)
            self.register_buffer("answer_vectors", torch.from_numpy(vectors), persistent=False)
        elif corpus.located is None:
            raise Lack("visual tokens, which this model does not hand over", "Drop it.")
        elif corpus.located.any():
            self.influential = corpus.located[:, None]
        else:
            raise Lack(
                "questions that name a detected object",
                "Give `vqar edit-images` a --detector that knows your objects.",
            )
        self.only = self.influential.sum(axis=1) > 0 if settings.cued_only else None

    def losses(self, step: Step) -> dict[str, Tensor]:
        cued = self.influential[step.rows.questions].any(axis=1)
        self.touched(step, cued)
        criticising = step.number >= self.settings.critic_from * step.total_steps
        influence = critic = size = step.logits.new_zeros(0)
        if cued.any():
            probe = self._of_regions if self.corpus.store else self._of_tokens
            # A pass of its own: fused attention has no second derivative, bfloat16 is too coarse
            # for differences of gradients, and mixup would tie a row's answers to other images.
            with sdpa_kernel(SDPBackend.MATH):
                influence, critic, size = self._terms(probe(step, cued.nonzero()[0]), criticising)
        step.measure(f"{self.name}/sensitivity", size)
        losses = {"influence": self.settings.influence_weight * step.mean(influence)}
        if criticising:
            losses["critic"] = self.settings.critic_weight * step.mean(critic)
        return losses

    def cues(self, step: Step) -> np.ndarray:
        cues = self.influential[step.rows.questions]
        if self.settings.cues != "random":
            return cues
        keys = step.draw(self.name, "random", shape=cues.shape[1:])
        return at_random(cues, step.inputs.region_mask.cpu().numpy(), keys)

    def _of_regions(self, step: Step, places: np.ndarray) -> Probe:
        rows, questions, inputs = step.tensor(places), step.rows.questions[places], step.inputs
        present = inputs.region_mask[rows]
        by_shift = step.model.regions_by_shift(inputs.features[rows], inputs.boxes[rows], present)
        shift = torch.zeros_like(present, dtype=inputs.features.dtype, requires_grad=True)
        with torch.autocast(shift.device.type, enabled=False):
            question = (step.question[rows].float(), step.token_mask[rows])
            logits = step.model.fuse(*question, *by_shift(shift))[0]
        return Probe(
            shift,
            present,
            step.tensor(self.cues(step)[places]),
            logits,
            logits.detach().sigmoid(),
            step.tensor(self.corpus.targets(questions) == 0),
            step.tensor(self.corpus.top_answer[questions]),
            self.answer_vectors,
        )

    def _of_tokens(self, step: Step, places: np.ndarray) -> Probe:
        """The right answer counts whole, and a rival by its first token."""
        present, cues = step.trainable.regions(step, places)
        if self.settings.cues == "random":
            seeds = step.draw(self.name, "integers", 2**32)[places]
            keys = np.stack([np.random.default_rng(s).random(cues.shape[1]) for s in seeds])
            cues = step.tensor(at_random(cues.cpu().numpy(), present.cpu().numpy(), keys))
        shift = torch.zeros_like(present, dtype=torch.float32, requires_grad=True)
        scores = step.trainable.log_probabilities(step, places, shift)
        answers, first = step.targets[step.tensor(places)], scores[:, 0]
        own = scores.gather(2, answers.clamp(min=0)[..., None])[..., 0] * (answers >= 0)
        logits = first.scatter_add(1, answers[:, :1], own[:, 1:].sum(1, keepdim=True))
        is_wrong = first > own[:, :1]
        vectors = step.trainable.generator.model.get_output_embeddings().weight
        return Probe(
            shift, present, cues, logits, first.detach().exp(), is_wrong, answers[:, 0], vectors
        )

    def _terms(self, probe: Probe, criticising: bool) -> tuple[Tensor, Tensor, Tensor]:
        settings, (shift, present, cues, logits, chances, is_wrong, right, vectors) = (
            self.settings,
            probe,
        )
        with torch.autocast(shift.device.type, enabled=False):
            excess, best, sensitivity = influence_terms(logits, shift, right, cues, present)
            influence = excess.sum(1) / self._count(excess > 0) * cues.any(1)
            critic = influence.new_zeros(0)
            if criticising:
                rivals, is_rival = rival_answers(logits, right, is_wrong, settings.rivals)
                own = vectors[right, None].float()
                weights = (1 - F.cosine_similarity(vectors[rivals].float(), own, -1)) * is_rival
                if settings.by_gap:
                    weights *= chances.gather(1, rivals) - chances.gather(1, right[:, None])
                weights = torch.zeros_like(logits).scatter(1, rivals, weights)
                critic = critic_loss(logits, shift, right, best, weights, settings.hinge)
                critic = critic / self._count(is_rival) * cues.any(1)
        return influence, critic, (sensitivity.abs() * present).sum(1) / present.sum(1)

    def _count(self, terms: Tensor) -> Tensor | int:
        return terms.sum(1).clamp(min=1) if self.settings.averaged else 1


def at_random(cues: np.ndarray, present: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The control: as many regions as the real cues, for the same questions."""
    order = np.where(present, keys, np.inf).argsort(axis=1).argsort(axis=1)
    return order < cues.sum(axis=1, keepdims=True)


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


def influence_terms(
    logits: Tensor, shift: Tensor, right: Tensor, cues: Tensor, region_mask: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each other region's excess over the most influential cue, that cue, and all sensitivities."""
    sensitivity = sensitivities(logits, shift, F.one_hot(right, logits.shape[1]).to(logits.dtype))
    # The summed excess falls as S(i) rises, so this is its argmin, and the natural one among ties.
    best = sensitivity.masked_fill(~cues, -torch.inf).argmax(1)
    excess = (sensitivity - sensitivity.gather(1, best[:, None])).relu()
    return excess * (region_mask & ~cues), best, sensitivity


def rival_answers(
    logits: Tensor, right: Tensor, is_wrong: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The `count` top wrong answers, and a mask of those that outrank the right one."""
    above = is_wrong & (logits > logits.gather(1, right[:, None]))
    top = logits.masked_fill(~above, -torch.inf).topk(min(count, logits.shape[1])).indices
    return top, above.gather(1, top)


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
