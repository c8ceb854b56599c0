"""A comparison as rows of text, and as Markdown and LaTeX."""

import re
from collections.abc import Mapping
from typing import Any

from vqar_trainer.evaluation.summary import TITLES, coverage

Comparison = Mapping[str, Any]
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}


def with_interval(figure: Mapping[str, Any], sign: str = "") -> str:
    low, high = figure["interval"]
    return f"{figure['value']:{sign}.1f} [{low:{sign}.1f}, {high:{sign}.1f}]"


def heading(system: Mapping[str, Any]) -> str:
    return system["name"] + (f" ({system['seeds']} seeds)" if system["seeds"] > 1 else "")


def figure_names(comparison: Comparison) -> list[str]:
    return [n for n in TITLES if any(n in system["figures"] for system in comparison["systems"])]


def grids(comparison: Comparison) -> list[list[list[str]]]:
    """The figures, and then their differences from the baseline. Each starts with its header."""
    systems, names = comparison["systems"], figure_names(comparison)
    others = [system for system in systems if system["name"] != comparison["baseline"]]

    def value(system: Mapping[str, Any], name: str) -> str:
        return with_interval(system["figures"][name]) if name in system["figures"] else "-"

    def difference(system: Mapping[str, Any], name: str) -> str:
        gap = system["figures"].get(name, {}).get("difference")
        return with_interval(gap, "+") + " *" * gap["beyond_noise"] if gap else "-"

    values = [
        [f"{comparison['split']}: {comparison['questions']:,} questions", *map(heading, systems)]
    ]
    values += [[TITLES[name], *(value(system, name) for system in systems)] for name in names]
    gaps = [[f"Minus {comparison['baseline']}", *map(heading, others)]]
    gaps += [[TITLES[name], *(difference(system, name) for system in others)] for name in names]
    return [values, gaps] if others else [values]


def footnotes(comparison: Comparison) -> list[str]:
    lines = ["Percent, with 95% intervals. * marks a paired difference that is beyond noise."]
    systems = comparison["systems"]
    if any(system["runs"] and system["seeds"] == 1 for system in systems):
        lines.append("For a system of one seed, intervals leave out the variation between seeds.")
    counts = {name: f["count"] for system in systems for name, f in system["figures"].items()}
    lines += coverage(comparison, counts)
    return lines + [f"{s['name']}: {'; '.join(s['notes'])}." for s in systems if s["notes"]]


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
