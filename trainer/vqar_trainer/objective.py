"""The model and its methods as one module: a step goes in, named losses come out."""

from torch import Tensor, nn

from vqar_trainer.methods import Method
from vqar_trainer.methods.losses import answer_loss
from vqar_trainer.models import VqaModel
from vqar_trainer.step import Step


class Objective(nn.Module):
    def __init__(self, model: VqaModel, methods: list[Method]) -> None:
        super().__init__()
        self.model = model
        self.methods = methods
        self.method_weights = nn.ModuleList(methods)

    def forward(self, step: Step) -> dict[str, Tensor]:
        model = self.model
        for method in self.methods:
            method.edit_features(step)

        inputs = step.inputs
        step.token_mask = inputs.token_mask
        question = model.encode_question(model.embed_words(inputs.tokens), inputs.token_mask)
        step.question = question * inputs.token_mask[..., None]
        step.regions, step.region_mask = model.encode_regions(
            inputs.features, inputs.boxes, inputs.region_mask
        )
        for method in self.methods:
            method.edit_latents(step)

        logits, step.joint = model.fuse(
            step.question, step.token_mask, step.regions, step.region_mask
        )
        step.logits = logits.float()
        losses = {"bce": step.mean(answer_loss(step.logits, step.targets))} if step.classify else {}
        for method in self.methods:
            losses |= {f"{method.name}/{name}": loss for name, loss in method.losses(step).items()}
        return losses
