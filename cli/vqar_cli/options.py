"""Options that several commands share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from vqar_pipeline.errors import VqarError

if TYPE_CHECKING:
    from vqar_pipeline.artifacts.stamp import Stamp
    from vqar_pipeline.config import Config

C = TypeVar("C", bound="Config")

DEFAULT_WORKSPACE = Path("workspace")
WorkspacePath = Annotated[
    Path, Option("--workspace", "-w", envvar="VQAR_WORKSPACE", help="The folder of artifacts.")
]
Features = Annotated[
    Path | None, Option("--features", help="A feature store in place of the workspace's own.")
]
Split = Annotated[str, Option("--split", help="The split's name.")]
Force = Annotated[bool, Option("--force", help="Replace what was made with other settings.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Encoder = Annotated[str | None, Option(help="The Sentence-BERT model, by name or folder.")]
Guard = Annotated[
    bool | None, Option("--guard/--no-guard", help="Reject candidates whose meaning may differ.")
]


def given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def settings(kind: type[C], earlier: Iterable["Stamp | None"], options: Mapping[str, Any]) -> C:
    """What the user leaves out stays as it was in the earlier artifacts, the last one first."""
    from vqar_pipeline.config import parse

    kept = {key: value for stamp in earlier if stamp for key, value in stamp.settings.items()}
    kept = {key: value for key, value in kept.items() if key in kind.model_fields}
    return parse(kind, kept | dict(options), "Options")


def overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`."""
    import yaml

    from vqar_pipeline.config import merged

    layers = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            equals = ""
        if not (key and equals):
            raise VqarError(f"--set takes KEY=VALUE, with the value in YAML, not {assignment!r}.")
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        layers.append(value)
    return merged(*layers)
