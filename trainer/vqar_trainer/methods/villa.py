"""VILLA: gradient ascent on a free perturbation of the word embeddings."""

import torch
from pydantic import Field
from torch import Tensor

from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.losses import answer_loss, norms, symmetric_kl
from vqar_trainer.methods.step import Step


class Villa(Method):
    class Settings(MethodSettings):
        ascent_steps: int = Field(3, ge=1)
        step_size: float = Field(1e-3, gt=0)
        kl_weight: float = Field(1.5, ge=0)

    def losses(self, step: Step) -> dict[str, Tensor]:
        """The model learns from the point that each ascent step reaches, in equal shares."""
        self.touched(step)
        words = step.model.embed_words(step.inputs.tokens)
        delta = torch.zeros_like(words, requires_grad=True)
        terms = self._terms(step, words + delta)
        reached = []
        for _ in range(self.settings.ascent_steps):
            (slope,) = torch.autograd.grad(terms.sum(), delta, retain_graph=True)
            delta = (delta + self.settings.step_size * slope / norms(slope)).detach()
            terms = self._terms(step, words + delta.requires_grad_())
            reached.append(terms)
        bce, divergence = torch.stack(reached).mean(0)
        return {"bce": step.mean(bce), "kl": step.mean(divergence)}

    def _terms(self, step: Step, words: Tensor) -> Tensor:
        mask = step.inputs.token_mask
        logits = step.logits_for(step.model.encode_question(words, mask), mask)
        divergence = self.settings.kl_weight * symmetric_kl(logits, step.logits)
        return torch.stack([answer_loss(logits, step.targets), divergence])
