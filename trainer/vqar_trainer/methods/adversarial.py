"""A generator learns the perturbation of the question's latents that hurts the model most."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from vqar_trainer.data.corpus import Corpus
from vqar_trainer.methods.base import Method, MethodSettings
from vqar_trainer.methods.losses import kl, norms
from vqar_trainer.methods.step import Step
from vqar_trainer.models import VqaModel, masked_mean

# How many latent-sized inputs each generator reads beside its noise.
CONDITIONS = {"unconditioned": 0, "question": 1, "group": 3}


class AdversarialSettings(MethodSettings):
    # `question` is the paper's Network 1, and `group` its Network 2.
    generator: Literal["unconditioned", "question", "group"] = "question"
    rho: float = Field(0.1, gt=0)
    kl_weight: float = Field(1.0, ge=0)
    variation_weight: float = Field(1.0, ge=0)  # of KL_lv
    variance_floor: float = Field(0.01, gt=0)
    noise_size: int = Field(16, ge=1)
    hidden: int = Field(128, ge=1)
    learning_rate: float = Field(1e-3, gt=0)


class Generator(nn.Module):
    def __init__(self, settings: AdversarialSettings, latent_size: int) -> None:
        super().__init__()
        self.kind, self.rho = settings.generator, settings.rho
        inputs = settings.noise_size + CONDITIONS[self.kind] * latent_size
        self.lstm = nn.LSTM(inputs, settings.hidden, batch_first=True)
        self.output = nn.Linear(settings.hidden, latent_size)

    def forward(self, noise: Tensor, latents: Tensor, mask: Tensor, groups: Tensor) -> Tensor:
        """A perturbation of at most `rho` times each question's norm, zero on padding."""
        read = [noise] if self.kind == "unconditioned" else [noise, latents]
        if self.kind == "group":
            moments = group_moments(masked_mean(latents, mask), groups, len(groups))
            read += [moment[groups, None].expand_as(latents) for moment in moments]
        raw = self.output(self.lstm(torch.cat(read, -1))[0]) * mask[..., None]
        return raw * (self.rho * norms(latents) / norms(raw)).clamp(max=1)


class Adversarial(Method):
    Settings: ClassVar[type[MethodSettings]] = AdversarialSettings
    compilable = True

    def __init__(
        self, name: str, settings: AdversarialSettings, model: VqaModel, corpus: Corpus
    ) -> None:
        super().__init__(name, settings, model, corpus)
        self.generator = Generator(settings, model.latent_size)
        self.learning_rate = settings.learning_rate

    @classmethod
    def needs_for_pretrained(cls, settings: Any) -> set[str] | None:
        return set()

    def perturbation(self, step: Step) -> Tensor:
        shape = (step.trainable.max_tokens, self.settings.noise_size)
        noise = step.draw(self.name, "standard_normal", shape=shape)[:, : step.question.shape[1]]
        latents, groups = step.question.detach().float(), step.tensor(step.rows.groups)
        return self.generator(step.tensor(noise).float(), latents, step.token_mask, groups)

    def losses(self, step: Step) -> dict[str, Tensor]:
        with torch.autocast(step.targets.device.type, enabled=False):
            eps = self.perturbation(step)
            variation = self._variation(step, eps) if self.settings.variation_weight else {}
        # The value of eps with its gradient reversed: the generator climbs what the model descends.
        logits = step.logits_for(step.question + (2 * eps.detach() - eps))
        self.touched(step)
        step.measure(f"{self.name}/relative_size", norms(eps) / norms(step.question))
        return {
            step.trainable.loss_name: step.mean(step.trainable.loss(step, logits)),
            "kl": self.settings.kl_weight * step.mean(kl(logits, step.logits)),
            **variation,
        }

    def _variation(self, step: Step, eps: Tensor) -> dict[str, Tensor]:
        rows = step.rows
        clean = masked_mean(step.question.detach().float(), step.token_mask)
        perturbed = clean + masked_mean(eps, step.token_mask)
        floor = self.settings.variance_floor * step.gather(clean).var(0, correction=0) + 1e-8
        varied = rows.varies(rows.wordings)
        per_group = variation_kl(clean, perturbed, step.tensor(rows.groups), floor, len(varied))
        step.measure(f"touched/{self.name}/kl_lv", varied[rows.groups])
        total = (per_group * step.tensor(varied)).sum() / len(step.whole.group_sizes)
        return {"kl_lv": self.settings.variation_weight * total}


def group_moments(values: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each group's mean and variance. `groups` counts from 0, and stays under `count`."""
    members = (groups == torch.arange(count, device=groups.device)[:, None]).to(values.dtype)
    weights = members / members.sum(1, keepdim=True).clamp(min=1)
    mean = weights @ values
    return mean, weights @ (values - mean[groups]).square()


def variation_kl(
    clean: Tensor, perturbed: Tensor, groups: Tensor, floor: Tensor, count: int | None = None
) -> Tensor:
    """KL_lv for each group: from the Gaussian of both sets of members to that of the clean ones.

    Without their `count`, the host must wait for a GPU to count them.
    """
    count = count or int(groups.max()) + 1
    mean, variance = group_moments(torch.cat([clean, perturbed]), groups.repeat(2), count)
    clean_mean, clean_variance = group_moments(clean, groups, count)
    variance, clean_variance = variance.clamp(min=floor), clean_variance.clamp(min=floor)
    ratio = variance / clean_variance
    return 0.5 * (ratio - ratio.log() - 1 + (mean - clean_mean).square() / clean_variance).mean(-1)
