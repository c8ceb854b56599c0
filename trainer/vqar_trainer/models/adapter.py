"""LoRA's weights on a frozen pretrained model: the part of it that is trained and saved."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field
from torch import nn

from vqar_pipeline.core.config import Config


class AdapterSettings(Config):
    rank: int = Field(16, ge=1)
    alpha: int = Field(32, gt=0)  # the update is scaled by alpha over the rank
    # As in an audit. None is the prompt that suits the model.
    prompt: str | None = None
    processor: dict[str, Any] = {}
    trust_remote_code: bool = False

    def shape(self) -> dict[str, Any]:
        return self.model_dump()


class Adapter(nn.Module):
    """It holds the very parameters that peft put into the model, under the names of peft's files.

    The frozen weights stay outside it, so no checkpoint, optimiser or replica copies them.
    """

    Settings: ClassVar[type[AdapterSettings]] = AdapterSettings
    training_defaults: ClassVar[dict[str, Any]] = {
        "batch_size": 32,
        "epochs": 1,
        "learning_rate": 4e-4,
        "weight_decay": 0,
        "validations": 4,
        "select": "last",
        "log_every": 5,
    }

    def __init__(self, weights: Mapping[str, nn.Parameter], latent_size: int) -> None:
        super().__init__()
        self.latent_size = latent_size
        for name, parameter in weights.items():
            *path, leaf = name.split(".")
            owner: nn.Module = self
            for part in path:
                if part not in dict(owner.named_children()):
                    owner.add_module(part, nn.Module())
                owner = owner.get_submodule(part)
            owner.register_parameter(leaf, parameter)

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return []

    def repeated_layers(self) -> Iterable[nn.Module]:
        return []


def is_pretrained(model: str) -> bool:
    """A hub id or a folder, and not `mmt` or `module:Class`."""
    return "/" in model or Path(model).is_absolute()
