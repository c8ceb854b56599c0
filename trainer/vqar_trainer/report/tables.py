"""A comparison as rows of text, and as Markdown and LaTeX."""

import re
from collections import defaultdict
from collections.abc import Mapping
from statistics import mean
from typing import Any

from vqar_pipeline.core.progress import duration
from vqar_trainer.evaluation.figures import FIGURES, Theme, figures_for
from vqar_trainer.evaluation.summary import PUBLIC_SETS, coverage, settings_in_words

Comparison = Mapping[str, Any]
TIME = "Training time"
# More systems than this become rows, in a table for each theme.
MOST_COLUMNS = 4
LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def with_interval(figure: Mapping[str, Any], sign: str = "") -> str:
    low, high = figure["interval"]
    return f"{figure['value']:{sign}.1f} [{low:{sign}.1f}, {high:{sign}.1f}]"


def heading(system: Mapping[str, Any]) -> str:
    return system["name"] + (f" ({system['seeds']} seeds)" if system["seeds"] > 1 else "")


def figure_names(comparison: Comparison) -> list[str]:
    return [n for n in FIGURES if any(n in system["figures"] for system in comparison["systems"])]


def training_time(system: Mapping[str, Any]) -> str:
    """The mean of its seeds."""
    return duration(mean(system["training_seconds"])) if system["runs"] else "-"


def has_runs(comparison: Comparison) -> bool:
    return any(system["runs"] for system in comparison["systems"])


def is_crowded(comparison: Comparison) -> bool:
    return len(comparison["systems"]) > MOST_COLUMNS


def themes(comparison: Comparison) -> list[list[str]]:
    """The figures of each table."""
    names = figure_names(comparison)
    if not is_crowded(comparison):
        return [names]
    return [found for theme in Theme if (found := [n for n in names if FIGURES[n].theme is theme])]


def grids(comparison: Comparison) -> list[list[list[str]]]:
    """The figures, and then their differences from the baseline. Each starts with its header."""
    systems = comparison["systems"]
    others = [system for system in systems if system["name"] != comparison["baseline"]]

    def value(system: Mapping[str, Any], name: str) -> str:
        return with_interval(system["figures"][name]) if name in system["figures"] else "-"

    def difference(system: Mapping[str, Any], name: str) -> str:
        gap = system["figures"].get(name, {}).get("difference")
        starred = gap and gap["verdict"] in ("better", "worse")
        return with_interval(gap, "+") + " *" * starred if gap else "-"

    def grid(title: str, shown: list[Any], names: list[str], cell: Any) -> list[list[str]]:
        figures = figures_for(comparison["rule"])
        rows = ([figures[name].name, *(cell(system, name) for system in shown)] for name in names)
        return [[title, *map(heading, shown)], *rows]

    about = f"{comparison['split']}: {comparison['questions']:,} questions"
    values = [grid(about, systems, names, value) for names in themes(comparison)]
    minus = f"Minus {comparison['baseline']}"
    gaps = [grid(minus, others, names, difference) for names in themes(comparison)]
    if has_runs(comparison):
        values[0].append([TIME, *map(training_time, systems)])
    shown = values + gaps if others else values
    if is_crowded(comparison):
        return [[list(column) for column in zip(*each, strict=True)] for each in shown]
    return shown


def footnotes(comparison: Comparison) -> list[str]:
    systems = comparison["systems"]
    star = " * marks a paired difference that is beyond noise." * (len(systems) > 1)
    lines = [f"Percent, with 95% intervals.{star}"]
    if any(system["runs"] and system["seeds"] == 1 for system in systems):
        lines.append("For a system of one seed, intervals leave out the variation between seeds.")
    counts = {name: f["count"] for system in systems for name, f in system["figures"].items()}
    lines += coverage(comparison, counts)
    noted = defaultdict(list)
    for system in (system for system in systems if system["notes"]):
        noted["; ".join(system["notes"])].append(system["name"])
    lines += [f"{', '.join(names)}: {note}." for note, names in noted.items()]
    lines += [
        f"{s['name']} {s['not_ranked']}, and is not ranked." for s in systems if s["not_ranked"]
    ]
    asked = [system for system in systems if system["identity"]]
    lines += [f"{s['name']} was asked with: {settings_in_words(s['identity'])}." for s in asked]
    return lines + [PUBLIC_SETS] * bool(asked and "vqa_score" in counts)


def markdown(comparison: Comparison) -> str:
    def text(value: str) -> str:
        return re.sub(r"([\\`*_{}\[\]<>|#$~&!=@:])", r"\\\1", " ".join(value.split()))

    blocks = []
    for header, *rows in grids(comparison):
        lines = [" | ".join(map(text, row)) for row in (header, *rows)]
        lines.insert(1, " | ".join(["---", *["--:"] * (len(header) - 1)]))
        blocks.append("\n".join(f"| {line} |" for line in lines))
    return "\n\n".join([*blocks, *map(text, footnotes(comparison))]) + "\n"


def latex(comparison: Comparison) -> str:
    def text(value: str) -> str:
        return "".join(LATEX.get(letter, letter) for letter in " ".join(value.split()))

    lines = [r"% Needs \usepackage{booktabs}."]
    for grid in grids(comparison):
        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in grid)
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}", r"\toprule", header]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join([*lines, *map(text, footnotes(comparison))]) + "\n"
