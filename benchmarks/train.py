"""`train` and `adversarial`: a step on the paper's network."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks import stand_ins
from benchmarks.harness import Case
from benchmarks.material import Material
from benchmarks.steps import ON_GPU, Ours, PlainLoop, Training, same_gradients
from benchmarks.stock_mmt import StockMmt
from benchmarks.workspaces import for_training
from vqar_pipeline.core.device import best_device, best_dtype
from vqar_trainer.data.inputs import Inputs
from vqar_trainer.methods.adversarial import variation_kl
from vqar_trainer.methods.losses import answer_loss, kl
from vqar_trainer.methods.step import Step
from vqar_trainer.models import masked_mean

TOKENS = 23


class Stock(PlainLoop):
    """As ConClaT runs it; or, `tuned`, with autocast, fused attention and trimmed padding."""

    network: StockMmt

    def __init__(self, training: Training, tuned: bool = False) -> None:
        updater, self.tuned = training.updater(compile=False), tuned
        self.rounds = tuned and best_dtype(best_device()) == torch.bfloat16
        network = StockMmt(updater.objective.model.cpu(), "sdpa" if tuned else "eager")
        self.network = network.to(best_device())
        self.methods: Any = updater.objective.methods
        self.trained = [network, *self.methods]
        watched = {
            "regions": network.appearance[0].weight,
            "text": network.text.layer[0].intermediate.dense.weight,
        }
        self.start(updater, training, watched | _of_generators(self.methods))

    def inputs(self, step: Step) -> Inputs:
        inputs, padding = (
            step.inputs,
            (0, 0 if self.tuned else TOKENS - step.inputs.tokens.shape[1]),
        )
        tokens, mask = F.pad(inputs.tokens, padding), F.pad(inputs.token_mask, padding)
        return replace(inputs, tokens=tokens, token_mask=mask)

    def backward(self, step: Step) -> Tensor:
        inputs, network, device = self.inputs(step), self.network, best_device()
        with torch.autocast(device.type, torch.bfloat16, self.rounds):
            question, regions = network.question(inputs), network.regions(inputs)
            logits = network.answer(question, inputs.token_mask, regions)
        loss = answer_loss(logits, step.targets).mean()
        loss.backward()
        return loss


class StockAdversarial(Stock):
    """One pass in which the generator climbs, and another in which the model descends."""

    def backward(self, step: Step) -> Tensor:
        inputs, network, (method,) = self.inputs(step), self.network, self.methods
        mask, groups = inputs.token_mask, step.tensor(step.rows.groups)
        noise = step.draw(method.name, "standard_normal", shape=(TOKENS, 16))

        def attack(question: Tensor, regions: Tensor, clean: Tensor) -> Tensor:
            logits = network.answer(question, mask, regions)
            return (answer_loss(logits, step.targets) + kl(logits, clean)).mean()

        network.requires_grad_(False)
        question, regions = network.question(inputs) * mask[..., None], network.regions(inputs)
        eps = method.generator(step.tensor(noise).float(), question, mask, groups)
        pooled = masked_mean(question, mask)
        floor = 0.01 * pooled.var(0, correction=0)
        variation = variation_kl(pooled, pooled + masked_mean(eps, mask), groups, floor).mean()
        clean = network.answer(question, mask, regions)
        (variation - attack(question + eps, regions, clean)).backward()

        network.requires_grad_(True)
        question, regions = network.question(inputs), network.regions(inputs)
        clean = network.answer(question, mask, regions)
        loss = answer_loss(clean, step.targets).mean()
        loss = loss + attack(question + eps.detach(), regions, clean)
        loss.backward()
        return loss + variation


def _of_generators(methods: Any) -> dict[str, Tensor]:
    return {method.name: method.generator.output.weight for method in methods}


def _watch(objective: Any) -> dict[str, Tensor]:
    model = objective.model
    watched = {"regions": model.appearance[0].weight, "text": model.text.layers[0].expand.weight}
    return watched | _of_generators(objective.methods)


def _cases(material: Material, recipe: str, rivals: dict[str, Any]) -> Iterator[Case]:
    architecture = {"text_encoder": material.model(stand_ins.BERT), "max_tokens": TOKENS}
    batch_size = 256 if ON_GPU else 4 * material.amount(8)
    options = {"model": "mmt", "architecture": architecture, "batch_size": batch_size}
    for regions in (36, 100):
        training = Training(for_training(material, regions), recipe, options, 50 if ON_GPU else 1)
        contenders = {"vqar": partial(Ours, watch=_watch), **rivals}
        yield Case(
            f"{regions} regions, batch {batch_size}",
            "samples",
            {who: partial(make, training) for who, make in contenders.items()},
            same_gradients,
        )


def train(material: Material) -> Iterator[Case]:
    return _cases(material, "baseline", {"baseline": Stock, "tuned": partial(Stock, tuned=True)})


def adversarial(material: Material) -> Iterator[Case]:
    return _cases(material, "adversarial-rephrase-stats", {"baseline": StockAdversarial})
