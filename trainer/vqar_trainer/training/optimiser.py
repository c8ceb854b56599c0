"""The optimiser, its schedule and gradient clipping."""

from typing import Any

import torch
from torch import Tensor, nn

from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.training.objective import Objective

WARM_UP = 0.1


def rate_factor(schedule: str, step: int, total_steps: int) -> float:
    if schedule == "paper":
        return 0.7 ** ((step >= 5_000) + (step >= 15_000))
    if schedule == "constant":
        return 1.0
    warm_up = WARM_UP * total_steps
    return min(1, (step + 1) / warm_up, (total_steps - step) / (total_steps - warm_up))


class Optimiser:
    def __init__(self, objective: Objective, config: TrainConfig, total_steps: int) -> None:
        self.config, self.total_steps = config, total_steps
        model, rate = objective.model, config.learning_rate
        pretrained = set(model.pretrained_parameters())
        rated = [
            ([p for p in model.parameters() if p not in pretrained], rate),
            ([p for p in model.parameters() if p in pretrained], rate * config.pretrained_rate),
            *((list(each.parameters()), each.learning_rate or rate) for each in objective.methods),
        ]
        groups = [
            {
                "params": [p for p in parameters if p.requires_grad and (p.ndim > 1) == decays],
                "peak": peak,
                "weight_decay": config.weight_decay * decays,
            }
            for parameters, peak in rated
            for decays in (True, False)
        ]
        self.inner: torch.optim.Optimizer
        if config.optimizer == "adamw":
            self.inner = torch.optim.AdamW(groups, fused=True)
        else:
            # Their decay is an L2 term in the gradient, which the paper's schedule does not have.
            kind = torch.optim.Adamax if config.optimizer == "adamax" else torch.optim.SGD
            self.inner = kind([group | {"weight_decay": 0} for group in groups])
        # Clipped apart, so that a generator's large gradient does not shrink the model's.
        self._owners: dict[str, nn.Module] = {"the model": model}
        self._owners |= {method.name: method for method in objective.methods}

    def clip(self) -> dict[str, Tensor]:
        """Clip each owner's gradient, and return the norms that they had.

        One without a gradient on this step is left out: torch would give a zero on the CPU.
        """
        return {
            name: nn.utils.clip_grad_norm_(parameters, self.config.clip_norm)
            for name, owner in self._owners.items()
            if (parameters := [p for p in owner.parameters() if p.grad is not None])
        }

    def update(self, step: int) -> None:
        factor = rate_factor(self.config.schedule, step, self.total_steps)
        for group in self.inner.param_groups:
            group["lr"] = group["peak"] * factor
        self.inner.step()
        self.inner.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        state = self.inner.state_dict()["state"]
        return {f"{index}.{key}": value for index in state for key, value in state[index].items()}

    def load(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, Any] = {}
        for name, value in tensors.items():
            index, key = name.split(".")
            state.setdefault(int(index), {})[key] = value
        self.inner.load_state_dict(self.inner.state_dict() | {"state": state})
