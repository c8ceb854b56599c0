"""The report's charts."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vqar_pipeline.language.rules import RULES
from vqar_trainer.evaluation.figures import FIGURES
from vqar_trainer.report.comparison import Compared

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"]
MARKERS = {"o": "●", "s": "■", "D": "◆", "^": "▲", "v": "▼"}  # and their like in text
STYLE: Any = {
    "text.parse_math": False,  # names and questions are the user's, and may hold $
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "vqar",
}


class Chart(NamedTuple):
    title: str
    uri: str
    systems: list[int]  # for its legend


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def _marker(position: int) -> str:
    return list(MARKERS)[position // len(COLOURS) % len(MARKERS)]


def glyph(position: int) -> str:
    return MARKERS[_marker(position)]


def _chart(x_label: str, y_label: str, draw: Callable[[Axes], None]) -> str | None:
    """As a data URI, or None if there was nothing to draw."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(4, 3.1), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        draw(axes)
        if not axes.has_data():
            return None
        axes.grid(alpha=0.2)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _error_bars(figure: Mapping[str, Any]) -> list[list[float]]:
    low, high = figure["interval"]
    return [[max(figure["value"] - low, 0)], [max(high - figure["value"], 0)]]


def charts(comparison: Mapping[str, Any], systems: Sequence[Compared]) -> list[Chart]:
    figures = [system["figures"] for system in comparison["systems"]]
    # The kind of edit that most of the systems have met.
    rates = ("flip_rate", "flip_rate_swapped", "flip_rate_masked")
    flip_rate = max(rates, key=lambda name: sum(name in own for own in figures))
    drawn_systems: set[int] = set()

    def look(position: int) -> dict[str, Any]:
        drawn_systems.add(position)
        return {"color": colour(position), "marker": _marker(position)}

    def consensus(axes: Axes) -> None:
        for position, own in enumerate(figures):
            if ks := [k for k in range(1, 5) if f"cs_{k}" in own]:
                lows, highs = zip(*(own[f"cs_{k}"]["interval"] for k in ks), strict=True)
                axes.fill_between(ks, lows, highs, color=colour(position), alpha=0.1, linewidth=0)
                axes.plot(ks, [own[f"cs_{k}"]["value"] for k in ks], **look(position))
                axes.set_xticks(ks)

    def flips(axes: Axes) -> None:
        for position, own in enumerate(figures if len(figures) > 1 else ()):
            if (x := own.get(flip_rate)) and (y := own.get("vqa_score")):
                axes.errorbar(
                    x["value"], y["value"], _error_bars(y), _error_bars(x), **look(position)
                )

    def curves(part: str, name: str) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for position, system in enumerate(systems):
                for run in system.runs:
                    if points := [(p["step"], p[name]) for p in run.metrics()[part] if name in p]:
                        dots: dict[str, Any] = {"markevery": 1 if len(points) < 15 else [-1]}
                        axes.plot(*zip(*points, strict=True), lw=1.2, ms=4, **dots | look(position))

        return draw

    score = f"{RULES[comparison['rule']].title}, %"
    wanted = {
        "Right on every one of k wordings": ("k", "CS(k), %", consensus),
        "Accuracy against flip rate": (f"{FIGURES[flip_rate].name}, %", score, flips),
        "Training loss": ("Step", "BCE", curves("training", "loss/bce")),
        "Training loss of the adapters": (
            "Step",
            "Cross-entropy",
            curves("training", "loss/cross_entropy"),
        ),
        "Score on the dev split": ("Step", "Score, %", curves("validation", "vqa_score")),
    }
    drawn = []
    for title, arguments in wanted.items():
        drawn_systems.clear()
        if uri := _chart(*arguments):
            drawn.append(Chart(title, uri, sorted(drawn_systems)))
    return drawn
