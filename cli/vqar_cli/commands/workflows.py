"""The commands that span every stage."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vqar_cli.commands.base import Output
from vqar_cli.options import ExecutorName, Force, Space
from vqar_cli.output import print_comparison, print_table, say
from vqar_pipeline.core.progress import duration


def demo(
    workspace: Space,
    quick: Annotated[bool, Option("--quick", help="Only check that every stage runs.")] = False,
    force: Force = False,
) -> Output:
    """Run every stage on built-in collages, and compare blind, baseline and robust."""
    from vqar_cli.demo.run import run_demo

    return Output(run_demo(workspace, quick, force), _print_outcome)


def run(
    workspace: Space,
    plan: Annotated[str, Argument(help="A YAML file, or a built-in plan: laptop, study, vqa-v2.")],
    data: Annotated[
        Path | None, Option(help="The folder that the plan's data paths are relative to.")
    ] = None,
    executor: ExecutorName = "local",
    force: Force = False,
) -> Output:
    """Run every stage of a plan, skipping what is current."""
    from vqar_cli.plans.plan import read_plan
    from vqar_cli.plans.run import run_plan

    return Output(run_plan(workspace, read_plan(plan, data), force, executor), _print_outcome)


def status(workspace: Space) -> Output:
    """Show what is done, stale or missing."""
    from vqar_cli.commands.status import artifact_states

    entries = artifact_states(workspace)
    if not entries:
        start = "Start with `vqar import-questions`, or try `vqar demo`."
        return Output([], lambda _: say(f"{workspace.root} is empty. {start}"))
    return Output(
        [e._asdict() for e in entries],
        lambda _: print_table(["Artifact", "State", "Detail"], entries),
    )


def _print_outcome(outcome: dict[str, Any]) -> None:
    rows = [(each["stage"], duration(each["seconds"]), each["made"]) for each in outcome["stages"]]
    print_table(["Stage", "Time", "Made"], rows)
    for page, comparison in outcome["reports"].items():
        say("")
        print_comparison(comparison)
        say(f"The report is {page}")
