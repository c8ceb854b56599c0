"""Results, on stdout."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def _console() -> Console:
    quiet = os.environ.get("RANK", "0") != "0"
    console = Console(markup=False, highlight=False, emoji=False, quiet=quiet)
    if not console.is_terminal:
        console.width = 200  # a pipe has no edge to wrap at
    return console


def say(text: str) -> None:
    _console().out(text)


def print_json(value: Any) -> None:
    say(json.dumps(value, indent=2))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numeric: bool = False
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(
            title, justify="right" if numeric and position else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*row)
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


def print_summary(subject: object, summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        say(f"{subject}: {describe(summary)}")


def print_scores(results: Sequence[Mapping[str, Any]]) -> None:
    """One column for each run or results file, and a table for each split."""
    for split in dict.fromkeys(result["split"] for result in results):
        scored = [result for result in results if result["split"] == split]
        names = [result.get("run") or result["predictions"] for result in scored]
        columns = [_figures(result) for result in scored]
        rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
        print_table([f"{split}: {scored[0]['questions']:,} questions", *names], rows, numeric=True)
        if "groups" in (first := scored[0]):
            say(
                f"Consensus is over {first['groups']:,} groups from {first['rephrasings_from']}; "
                f"{first['groups_too_short']:,} were too short to count."
            )
        for name, result in zip(names, scored, strict=True):
            if notes := _notes(result):
                say(f"{name}: {'; '.join(notes)}.")


def _figures(result: Mapping[str, Any]) -> dict[str, float]:
    figures = {"VQA score": result["vqa_score"]}
    figures |= {f"  {name}": score for name, score in result["by_answer_type"].items()}
    figures |= {f"CS({k})": score for k, score in result.get("consensus", {}).items()}
    names = {"cs_auc": "CS-AUC", "agreement": "Agreement"}
    return figures | {name: result[key] for key, name in names.items() if key in result}


def _notes(result: Mapping[str, Any]) -> list[str]:
    templates = {
        "checkpoint": "weights from the {}",
        "chosen_on_this_split": "they were chosen on this split, which flatters the score",
        "trained_on": "it TRAINED ON {:,} of these questions",
        "without_image": "{:,} questions were answered without their unreadable image",
    }
    return [template.format(result[key]) for key, template in templates.items() if result.get(key)]
