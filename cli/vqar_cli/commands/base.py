"""Turns a function into a command, with the options that commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from typer import Option

from vqar_cli.output import describe, print_json, say


class Output(NamedTuple):
    """What `--json` prints, and how to print it for people."""

    value: Any
    show: Callable[[Any], None]


def as_command(function: Callable[..., Output]) -> Callable[..., None]:
    own = inspect.signature(function).parameters
    makers = {n: m for n, p in own.items() for m in getattr(p.annotation, "__metadata__", ())}
    groups = {
        n: inspect.signature(m).parameters for n, m in makers.items() if inspect.isfunction(m)
    }

    def command(
        as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
        **given: Any,
    ) -> None:
        for name, members in groups.items():
            given[name] = makers[name](**{member: given.pop(member) for member in members})
        result = function(**given)
        (print_json if as_json else result.show)(result.value)

    options = [p for name, p in own.items() if name not in groups]
    options += [p for members in groups.values() for p in members.values()]
    options.append(inspect.signature(command).parameters["as_json"])
    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in options])
    vars(command)["__signature__"], command.__doc__ = signature, function.__doc__
    return command


def summary_of(subject: object, summary: dict[str, Any]) -> Output:
    return Output(summary, lambda _: say(f"{subject}: {describe(summary)}"))


def summaries_of(path: Callable[[str], object], stamps: dict[str, Any]) -> Output:
    """Of an artifact for each split."""
    lines = [f"{path(split)}: {describe(stamp.summary)}" for split, stamp in stamps.items()]
    return Output(
        {split: stamp.summary for split, stamp in stamps.items()}, lambda _: say("\n".join(lines))
    )
