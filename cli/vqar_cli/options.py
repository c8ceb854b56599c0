"""Options that several commands share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.workspace import Workspace

if TYPE_CHECKING:
    from vqar_pipeline.core.config import Config
    from vqar_pipeline.storage.stamp import Stamp

C = TypeVar("C", bound="Config")


def _workspace(
    workspace: Annotated[
        Path, Option("--workspace", "-w", envvar="VQAR_WORKSPACE", help="The folder of artifacts.")
    ] = Workspace.DEFAULT,
    features: Annotated[
        Path | None, Option(help="A feature store in place of the workspace's own.")
    ] = None,
) -> Workspace:
    return Workspace(workspace, features)


# A parameter of such a type stands for the options of the function that makes its value.
Space = Annotated[Workspace, _workspace]
SplitName = Annotated[str, Option("--split", help="The split's name.")]
Force = Annotated[bool, Option("--force", help="Replace what was made with other settings.")]
ExecutorName = Annotated[
    Executor,
    Option("--executor", help="Compute in this process, on each GPU here, or on a Ray cluster."),
]
Seed = Annotated[int | None, Option(help="Fixes the random draw.")]
Encoder = Annotated[str | None, Option(help="The Sentence-BERT model, by name or folder.")]
Guard = Annotated[
    bool | None, Option("--guard/--no-guard", help="Reject candidates whose meaning may differ.")
]


def given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def settings(kind: type[C], earlier: Iterable["Stamp | None"], options: Mapping[str, Any]) -> C:
    """The `options` that are its fields. What the user leaves out stays as it was in the earlier
    artifacts, the last one first, and an empty value unsets it.
    """
    from vqar_pipeline.core.config import parse

    values = {key: value for stamp in earlier if stamp for key, value in stamp.settings.items()}
    values |= {key: None if value == "" else value for key, value in given(**options).items()}
    return parse(kind, {key: values[key] for key in values if key in kind.model_fields}, "Options")


def pairs(option: str, assignments: Iterable[str] | None) -> dict[str, str]:
    found = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not (key and equals) or key in found:
            raise VqarError(f"{option} takes KEY=VALUE, each key once, not {assignment!r}.")
        found[key.strip()] = value
    return found


def overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`."""
    import yaml

    from vqar_pipeline.core.config import merged
    from vqar_pipeline.core.files import parse_yaml

    layers = []
    for key, text in pairs("--set", assignments).items():
        try:
            value = parse_yaml(text)
        except (yaml.YAMLError, ValueError, RecursionError):
            raise VqarError(f"--set {key}: {text!r} is not valid YAML.") from None
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append(value)
    return merged(*layers)
