"""A comparison in plain sentences."""

from collections.abc import Mapping
from typing import Any

from vqar_pipeline.language.rules import RULES

EDITS = {
    "flip_rate_reordered": "the options are reordered",
    "flip_rate_masked": "an unrelated object is painted over",
    "flip_rate_swapped": "part of another picture is pasted in",
    "flip_rate": "unrelated regions are hidden or replaced",
}


def findings(system: Mapping[str, Any]) -> list[str]:
    name, figures = system["name"], system["figures"]
    value = {key: figure["value"] for key, figure in figures.items()}
    lines = []
    if "vqa_score" in value:
        count = figures["vqa_score"]["count"]
        rule = f" ({RULES[system['rule']].title})" * (system["rule"] != "vqa")
        lines.append(f"{name} scores {value['vqa_score']:.0f} of 100{rule} on {count:,} questions.")
    if system["not_ranked"]:
        subject = "It" if lines else name
        return [*lines, f"{subject} {system['not_ranked']}, so its steadiness wins nothing."]
    if "agreement" in value:
        groups = figures["agreement"]["count"]
        lines.append(
            f"{'It' if lines else name} gives one answer to every wording of a question "
            f"{value['agreement']:.0f}% of the time, over {groups:,} questions."
        )
    if when := system.get("vqa_score_when"):
        lines.append(
            "It scores {steady:.0f} where its answers agree, and {unsteady:.0f} where they do "
            "not.".format(**when)
        )
    if flips := [
        f"{value[k]:.0f}% of the time when {what}" for k, what in EDITS.items() if k in value
    ]:
        lines.append(f"{'It' if lines else name} changes its answer {', and '.join(flips)}.")
    if "flip_rate_control" in value:
        control = value["flip_rate_control"]
        lines.append(f"Moving the picture by one pixel changes {control:.0f}% of its answers.")
    if "reliance" in value:
        lines.append(
            f"{value['reliance']:.0f}% of its right answers turn wrong when the thing asked about "
            "is taken away."
        )
    for kind, title in (("wordings", "rewording"), ("edits", "edit")):
        for worst in system["causes"][kind][:1]:
            text = "The worst {} is {cause}, which changes {changed:,} of {asked:,} answers."
            lines.append(text.format(title, **worst))
    return lines


def leaders(comparison: Mapping[str, Any]) -> list[str]:
    """Among several systems. One that is not ranked leads nothing."""
    ranked, lines = [s for s in comparison["systems"] if not s["not_ranked"]], []
    for key, title in (
        ("vqa_score", RULES[comparison["rule"]].title),
        ("agreement", "agreement between wordings"),
    ):
        figures = {s["name"]: s["figures"][key] for s in ranked if key in s["figures"]}
        if len(figures) > 1:
            first, second, *_ = sorted(figures, key=lambda name: -figures[name]["value"])
            close = figures[first]["interval"][0] <= figures[second]["interval"][1]
            lines.append(
                f"{first} has the highest {title}, {figures[first]['value']:.0f}"
                + (f", though its interval overlaps that of {second}." if close else ".")
            )
    return lines
