"""Results, on stdout."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from vqar_pipeline.core.progress import is_main_process, printable


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False, quiet=not is_main_process())
    if not console.is_terminal:
        console.width = 200  # a pipe has no edge to wrap at
    return console


def say(text: str) -> None:
    _console().out(printable(text))


def print_json(value: Any) -> None:
    say(json.dumps(value, indent=2))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numeric: bool = False
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(map(printable, header)):
        table.add_column(
            title, justify="right" if numeric and position else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)


def describe(summary: Mapping[str, Any]) -> str:
    """An artifact's figures on one line."""
    parts = []
    for key, value in summary.items():
        name = key.replace("_", " ")
        if key.startswith("share_"):
            parts.append(f"{value:.1%} {name.removeprefix('share ')}")
        elif type(value) is int:
            parts.append(f"{value:,} {name}")
    return ", ".join(parts)


def print_scores(results: Iterable[Mapping[str, Any]]) -> None:
    from vqar_trainer.evaluation import summary
    from vqar_trainer.evaluation.figures import figures_for, flat

    def row(title: str, figures: Mapping[str, Any], name: str) -> list[str]:
        low, high = flat(figures["intervals"])[name]
        return [title, f"{flat(figures)[name]:.2f}", f"{low:.1f} to {high:.1f}"]

    for result in results:
        rows = [row(figures_for(result["rule"])[name].name, result, name) for name in flat(result)]
        types = {name: t for name, t in result["by_answer_type"].items() if "vqa_score" in flat(t)}
        rows[1:1] = [row(f"  {name}", figures, "vqa_score") for name, figures in types.items()]
        subject = result.get("predictions") or result["system"]
        title = f"{result['split']}: {result['questions']:,} questions"
        print_table([title, subject, "95% interval"], rows, numeric=True)
        for line in summary.coverage(result, flat(result["counts"])):
            say(line)
        if flags := summary.notes(result):
            say(f"{subject}: {'; '.join(flags)}.")
        if reason := summary.reason_not_to_rank(result):
            say(f"It {reason}, so its steadiness wins nothing.")
        if identity := result.get("identity"):
            say(f"It was asked with: {summary.settings_in_words(identity)}.")
            if "vqa_score" in result:
                say(summary.PUBLIC_SETS)


def print_comparison(comparison: Mapping[str, Any]) -> None:
    from vqar_trainer.report.tables import footnotes, grids

    for header, *rows in grids(comparison):
        print_table(header, rows, numeric=True)
        say("")
    for line in footnotes(comparison):
        say(line)


def print_audit(comparison: Mapping[str, Any], page: object) -> None:
    """The verdict comes last, where the eye is."""
    from vqar_trainer.report.findings import findings, leaders

    print_comparison(comparison)
    for lines in (*map(findings, comparison["systems"]), leaders(comparison)):
        if lines:
            say("\n" + "\n".join(lines))
    say(f"\nThe report is {page}")


def print_before_and_after(compared: Mapping[str, Any]) -> None:
    from vqar_trainer.evaluation.figures import figures_for
    from vqar_trainer.training.pretrained.comparison import verdict

    rows = [
        (
            figures_for(compared.get("rule", "vqa"))[name].name,
            *("{before:.1f} {after:.1f}".format(**figure).split()),
            "{:+.1f} to {:+.1f}".format(*figure["interval"]),
            figure["verdict"],
        )
        for name, figure in compared["figures"].items()
    ]
    title = "{split}: {questions:,} held-out questions".format(**compared)
    print_table([title, "Before", "After", "Change, 95% interval", ""], rows, numeric=True)
    say(verdict(compared))
