"""Models and methods, by their short name or by a user's import path."""

from collections.abc import Mapping
from typing import Any

from vqar_pipeline.core.config import import_object
from vqar_pipeline.errors import VqarError
from vqar_trainer.methods import BUILT_IN as METHODS
from vqar_trainer.methods import Method
from vqar_trainer.models import BUILT_IN as MODELS
from vqar_trainer.models import VqaModel
from vqar_trainer.models.adapter import Adapter, is_pretrained
from vqar_trainer.runs.config import TrainConfig


def model_class(name: str) -> Any:
    return Adapter if is_pretrained(name) else _find(name, "model", MODELS, VqaModel)


def model_settings(config: TrainConfig) -> Any:
    return model_class(config.model).Settings(**config.architecture)


def method_class(name: str, settings: Mapping[str, Any]) -> type[Method]:
    return _find(str(settings.get("use") or name), "method", METHODS, Method)


def _find(name: str, kind: str, built_in: Mapping[str, type], base: type) -> Any:
    if name in built_in:
        return built_in[name]
    if ":" not in name:
        pretrained = "a hub id, a model's folder, " * (kind == "model")
        raise VqarError(
            f"There is no {kind} named {name}. Use one of {', '.join(built_in)}, {pretrained}"
            "or your own as `module:Class`."
        )
    found = import_object(name, kind)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise VqarError(f"{name} must be a subclass of {base.__module__}.{base.__name__}.")
    return found
