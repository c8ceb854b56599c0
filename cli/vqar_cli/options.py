"""Options that several commands share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from vqar_pipeline.errors import VqarError
from vqar_pipeline.workers import Executor
from vqar_pipeline.workspace import Workspace

if TYPE_CHECKING:
    from vqar_pipeline.artifacts.stamp import Stamp
    from vqar_pipeline.config import Config

C = TypeVar("C", bound="Config")

DEFAULT_WORKSPACE = Workspace.DEFAULT
WorkspacePath = Annotated[
    Path, Option("--workspace", "-w", envvar="VQAR_WORKSPACE", help="The folder of artifacts.")
]
Features = Annotated[
    Path | None, Option("--features", help="A feature store in place of the workspace's own.")
]
Split = Annotated[str, Option("--split", help="The split's name.")]
Force = Annotated[bool, Option("--force", help="Replace what was made with other settings.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Where = Annotated[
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
    """What the user leaves out stays as it was in the earlier artifacts, the last one first.

    An empty value unsets a stored one.
    """
    from vqar_pipeline.config import parse

    kept = {key: value for stamp in earlier if stamp for key, value in stamp.settings.items()}
    kept = {key: value for key, value in kept.items() if key in kind.model_fields}
    unset = {key: None for key, value in options.items() if value == ""}
    return parse(kind, kept | dict(options) | unset, "Options")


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

    from vqar_pipeline.config import merged
    from vqar_pipeline.files import parse_yaml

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
