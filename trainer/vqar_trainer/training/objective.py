"""The model and its methods as one module: a step goes in, named losses come out."""

from torch import Tensor, nn

from vqar_trainer.methods import Method
from vqar_trainer.methods.step import Step
from vqar_trainer.models.trainable import Trainable


class Objective(nn.Module):
    def __init__(self, trainable: Trainable, methods: dict[int, Method]) -> None:
        """`methods` are keyed by their place in the recipe, which names their saved weights."""
        super().__init__()
        self.trainable, self.model, self.methods = trainable, trainable.model, [*methods.values()]
        self.method_weights = nn.ModuleDict({str(place): methods[place] for place in methods})

    def forward(self, step: Step) -> dict[str, Tensor]:
        for method in self.methods:
            method.edit_features(step)
        self.trainable.encode(step)
        for method in self.methods:
            method.edit_latents(step)
        per_row = self.trainable.score(step)
        losses = {self.trainable.loss_name: step.mean(per_row)} if step.classify else {}
        for method in self.methods:
            losses |= {f"{method.name}/{name}": loss for name, loss in method.losses(step).items()}
        return losses
