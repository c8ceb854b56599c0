"""The commands that span every stage."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vqar_cli.commands.base import Output
from vqar_cli.options import SYSTEM, Asking, ExecutorName, Force, Importing, ScoringOption, Space
from vqar_cli.output import print_audit, print_comparison, print_table, say
from vqar_pipeline.core.progress import duration


def audit(
    workspace: Space,
    options: Asking,
    source: Importing,
    systems: Annotated[list[str], Argument(help=SYSTEM)],
    questions: Annotated[
        Path | None, Option(help="A file, folder or hub data set of questions.")
    ] = None,
    split: Annotated[
        str | None, Option(help="A split that is already there, or a name for this one.")
    ] = None,
    limit: Annotated[
        int | None, Option(help="At most this many questions, drawn by image.")
    ] = None,
    seed: Annotated[int, Option(help="Fixes that sample.", min=0)] = 0,
    pivots: Annotated[
        str | None,
        Option(help="Add round trips through these pivots, such as marian, to the rephrasings."),
    ] = None,
    rephrase: Annotated[
        bool, Option("--rephrase", help="Ask vqar's rephrasings, though the file has its own.")
    ] = False,
    detector: Annotated[
        str | None, Option(help="Finds the objects to edit (default DETR).")
    ] = None,
    edits: Annotated[bool, Option("--edits/--no-edits", help="Ask about edited pictures.")] = True,
    scoring: ScoringOption = "normalised",
    out: Annotated[Path | None, Option(help="The HTML page; by default in reports/.")] = None,
    executor: ExecutorName = "local",
    force: Force = False,
) -> Output:
    """Find out whether a model holds its answers, on your own questions and pictures."""
    from vqar_cli.audit import audit as run_audit

    result = run_audit(
        systems,
        questions,
        split=split,
        limit=limit,
        seed=seed,
        pivots=pivots,
        rephrase=rephrase,
        detector=detector,
        edits=edits,
        scoring=scoring,
        out=out,
        workspace=workspace,
        executor=executor,
        force=force,
        **source | options.model_dump(),
    )
    scores = [each | {"report": str(result.page)} for each in result.scores]
    return Output(
        scores if len(scores) > 1 else scores[0],
        lambda _: print_audit(result.comparison, result.page),
    )


def demo(
    workspace: Space,
    quick: Annotated[bool, Option("--quick", help="Only check that every stage runs.")] = False,
    force: Force = False,
) -> Output:
    """On built-in collages, train three small models and audit a pretrained one."""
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
    for page, comparison in outcome.get("audits", {}).items():
        say("")
        print_audit(comparison, page)
