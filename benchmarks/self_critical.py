"""`self-critical`: a step on `updn`, with the influence loss and the critic."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.harness import Case
from benchmarks.material import Material
from benchmarks.steps import ON_GPU, Ours, PlainLoop, Training, same_gradients
from benchmarks.workspaces import for_training
from vqar_pipeline.artifacts.overlap import empty_index, write_overlap
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.language.encoder import DEFAULT_ENCODER
from vqar_pipeline.storage.stamp import Stamp
from vqar_trainer.methods.losses import answer_loss
from vqar_trainer.methods.step import Step

REGIONS, CUES, RIVALS = 36, 6, 5
# So that these terms, and not BCE, decide the gradients that are compared.
WEIGHT = 1000


class PassPerAnswer(PlainLoop):
    """In float32: one gradient at the features for the right answers, and one for each rival."""

    def __init__(self, training: Training) -> None:
        updater = training.updater()
        self.network = updater.objective.model
        self.method: Any = updater.objective.methods[0]
        self.trained = [self.network]
        self.start(updater, training, _watch(updater.objective))

    def backward(self, step: Step) -> Tensor:
        features = step.inputs.features.requires_grad_()
        logits, rows = self.network(step.inputs), torch.arange(len(features))

        def sensitivity(answers: Tensor) -> Tensor:
            chosen = logits[rows, answers].sum()
            return torch.autograd.grad(chosen, features, create_graph=True)[0].sum(-1)

        cues = step.tensor(self.method.cues(step))
        right = step.tensor(self.method.corpus.top_answer[step.rows.questions])
        to_right = sensitivity(right)
        excess = ((to_right[:, None] - to_right[:, :, None]).relu() * ~cues[:, None]).sum(-1)
        best = to_right.masked_fill(~cues, -torch.inf).argmax(1)
        terms = excess[rows, best]
        vectors = self.method.answer_vectors
        for rival in logits.masked_fill(step.targets > 0, -torch.inf).topk(RIVALS).indices.T:
            gap = (sensitivity(rival) - to_right)[rows, best].relu()
            distance = 1 - F.cosine_similarity(vectors[rival], vectors[right])
            terms = terms + gap * distance * (logits[rows, rival] > logits[rows, right])
        terms = WEIGHT * terms * cues.any(1)
        loss = (answer_loss(logits, step.targets) + terms).mean()
        loss.backward(inputs=[p for p in self.network.parameters() if p.requires_grad])
        return loss


def _watch(objective: Any) -> dict[str, Tensor]:
    model = objective.model
    return {"regions": model.appearance[0].weight, "attention": model.attend_regions[0].weight}


def self_critical(material: Material) -> Iterator[Case]:
    workspace = for_training(material, REGIONS)
    questions = read_questions(workspace, "train")
    index = empty_index(len(questions), REGIONS, 1)
    index.relatedness[:, :CUES] = 1  # for every question, so that vqar can skip none
    write_overlap(workspace, "train", questions, index, np.full(len(questions), REGIONS), Stamp())
    encoder = material.model(DEFAULT_ENCODER)
    method = {
        "critic_from": 0,
        "encoder": encoder,
        "influence_weight": WEIGHT,
        "critic_weight": WEIGHT,
    }
    options = {
        "model": "updn",
        "init_from": None,
        "architecture": {"text_encoder": encoder},
        "methods": {"self-critical": method},
    }
    training = Training(workspace, "self-critical", options, 50 if ON_GPU else material.amount(4))
    contenders: dict[str, Any] = {
        "vqar": partial(Ours, training, _watch),
        "baseline": partial(PassPerAnswer, training),
    }
    yield Case(f"{REGIONS} regions, batch 128", "samples", contenders, same_gradients)
