"""The commands that span every stage."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vqar_cli.options import DEFAULT_WORKSPACE, Features, Force, Json, Where, WorkspacePath
from vqar_cli.output import print_comparison, print_json, print_table, say
from vqar_pipeline.progress import duration
from vqar_pipeline.workspace import Workspace


def demo(
    quick: Annotated[bool, Option("--quick", help="Only check that every stage runs.")] = False,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run every stage on built-in collages, and compare blind, baseline and robust."""
    from vqar_cli.demo import run_demo

    _print_outcome(run_demo(Workspace(workspace, features), quick, force), as_json)


def run(
    plan: Annotated[str, Argument(help="A YAML file, or a built-in plan: laptop, study, vqa-v2.")],
    data: Annotated[
        Path | None, Option(help="The folder that the plan's data paths are relative to.")
    ] = None,
    executor: Where = "local",
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run every stage of a plan, skipping what is current."""
    from vqar_cli.plan import read_plan
    from vqar_cli.run_plan import run_plan

    space = Workspace(workspace, features)
    _print_outcome(run_plan(space, read_plan(plan, data), force, executor), as_json)


def status(
    workspace: WorkspacePath = DEFAULT_WORKSPACE, features: Features = None, as_json: Json = False
) -> None:
    """Show what is done, stale or missing."""
    from vqar_cli.status import survey

    entries = survey(Workspace(workspace, features))
    if as_json:
        print_json([entry._asdict() for entry in entries])
    elif entries:
        print_table(["Artifact", "State", "Detail"], entries)
    else:
        say(f"{workspace} is empty. Start with `vqar import-questions`, or try `vqar demo`.")


def _print_outcome(outcome: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(outcome)
    rows = [(each["stage"], duration(each["seconds"]), each["made"]) for each in outcome["stages"]]
    print_table(["Stage", "Time", "Made"], rows)
    for page, comparison in outcome["reports"].items():
        say("")
        print_comparison(comparison)
        say(f"The report is {page}")
