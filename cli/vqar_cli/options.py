"""Options that several commands share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Option

from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.workspace import Workspace

if TYPE_CHECKING:
    from vqar_pipeline.core.config import Config
    from vqar_pipeline.storage.stamp import Stamp
    from vqar_trainer.systems.options import SystemOptions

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


def overrides(assignments: Iterable[str], option: str = "--set") -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`."""
    import yaml

    from vqar_pipeline.core.config import merged
    from vqar_pipeline.core.files import parse_yaml

    layers = []
    for key, text in pairs(option, assignments).items():
        try:
            value = parse_yaml(text)
        except (yaml.YAMLError, ValueError, RecursionError):
            raise VqarError(f"{option} {key}: {text!r} is not valid YAML.") from None
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append(value)
    return merged(*layers)


def _asking(text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(
        *names, help=text, metavar=metavar, rich_help_panel="Pretrained and served models"
    )


def _system_options(
    prompt: Annotated[str | None, _asking("The prompt, with {question} in it.")] = None,
    max_new_tokens: Annotated[int | None, _asking("The longest reply, in tokens.")] = None,
    processor: Annotated[
        list[str] | None, _asking("A setting of the image processor. Repeatable.", "KEY=VALUE")
    ] = None,
    precision: Annotated[str | None, _asking("auto, float32, bfloat16 or float16.")] = None,
    device: Annotated[str | None, _asking("auto, cpu, mps, cuda or cuda:N.")] = None,
    trust_remote_code: Annotated[
        bool, _asking("Run code in the model's repository.", None, "--trust-remote-code")
    ] = False,
    server: Annotated[
        str | None, _asking("An OpenAI-compatible address. The key is OPENAI_API_KEY.", "URL")
    ] = None,
    concurrency: Annotated[int | None, _asking("Requests at once (default 8).")] = None,
    timeout: Annotated[float | None, _asking("Seconds for a request (default 120).")] = None,
    ask_again: Annotated[
        bool, _asking("Discard the model's stored answers first.", None, "--ask-again")
    ] = False,
) -> "SystemOptions":
    values = given(**locals()) | {"processor": overrides(processor or [], "--processor")}
    from vqar_pipeline.core.config import parse
    from vqar_trainer.systems.options import SystemOptions

    return parse(SystemOptions, values, "Options")


def _import_options(
    part: Annotated[
        str | None, Option(help="Of a hub data set or its folder, such as test or '*/validation'.")
    ] = None,
    annotations: Annotated[Path | None, Option(help="A separate file of answers.")] = None,
    images: Annotated[Path | None, Option(help="The folder of the questions' images.")] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="A column of unusual name, or a nested field such as meta.text. Roles: id, image, "
            "question, answer, choices, context, instruction, group, rephrasing_of, answer_type, "
            "question_type, explanation, evidence_boxes.",
        ),
    ] = None,
    rule: Annotated[
        str | None,
        Option(help="How answers are scored: vqa, exact, any, set, anls, relaxed or aokvqa."),
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COL=A,B", help="Import only rows with these values.")
    ] = None,
    group_where: Annotated[
        list[str] | None, Option(metavar="COL=A,B", help="Only such rows join their group.")
    ] = None,
) -> dict[str, Any]:
    return given(
        part=part,
        rule=rule,
        annotations=annotations,
        images=images,
        columns=pairs("--column", column),
        where={k: v.split(",") for k, v in pairs("--where", where).items()},
        group_where={k: v.split(",") for k, v in pairs("--group-where", group_where).items()},
    )


Asking = Annotated[Any, _system_options]
Importing = Annotated[dict[str, Any], _import_options]
SYSTEM = "A hub id, a model's folder, a run, module:function, or with --server a served model."
ScoringOption = Annotated[
    Literal["normalised", "official"],
    Option(help="`official` scores each reply as it stands, exactly as the set's own scorer does."),
]
