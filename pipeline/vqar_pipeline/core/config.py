"""The base of every settings class, and the helpers that build one from layers of options."""

import importlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from vqar_pipeline.errors import VqarError, first_line


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def plain(self) -> dict[str, Any]:
        """The settings as JSON values."""
        return self.model_dump(mode="json")


C = TypeVar("C", bound=Config)


def absolute(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or Path()) / path.expanduser()).resolve()


# Absolute, so that stored settings mean the same from any working directory.
UserPath = Annotated[Path, AfterValidator(absolute)]


def _absolute_if(exists: Callable[[Path], bool]) -> AfterValidator:
    def validate(name: str, info: ValidationInfo) -> str:
        path = absolute(Path(name), info)
        return str(path) if name and exists(path) else name

    return AfterValidator(validate)


NameOrFolder = Annotated[str, _absolute_if(Path.is_dir)]
NameOrPath = Annotated[str, _absolute_if(Path.exists)]
NameOrFile = Annotated[str, _absolute_if(Path.is_file)]


def parse(kind: type[C], values: Any, where: str, relative_to: Path | None = None) -> C:
    """Validate `values`. `where` names their source in the error."""
    if not isinstance(values, Mapping):
        raise VqarError(f"{where} must hold `key: value` settings.")
    try:
        return kind.model_validate(values, context=relative_to)
    except ValidationError as error:
        problems = "; ".join(_describe(kind, problem) for problem in error.errors()[:5])
        raise VqarError(f"{where}: {problems}.") from None


def _describe(kind: type[Config], problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = f" (known: {', '.join(kind.model_fields)})" if len(problem["loc"]) == 1 else ""
        return f"`{key}` is not a setting{known}"
    if problem["type"] == "missing":
        return f"`{key}` is required"
    reason = problem["msg"].removeprefix("Value error, ")
    return f"`{key}` is {problem['input']!r}: {reason}" if key else reason


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win; nested mappings are merged."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if both else value
    return result


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            found += differences(before, after, f"{prefix}{key}.")
        elif before != after:
            found.append(f"{prefix}{key} was {before}, now {after}")
    return found


def import_object(name: str, kind: str) -> Any:
    """A user's own, named as `module:attribute`."""
    module, _, attribute = name.partition(":")
    # An installed command does not look in the working directory, where users keep their modules.
    path, sys.path = sys.path, [*sys.path, str(Path.cwd())]
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise VqarError(
            f"Could not import the {kind} {name}: {first_line(error)}. "
            "Its module must be installed or in the working directory."
        ) from error
    finally:
        sys.path = path
