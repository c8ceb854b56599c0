"""The figures, which figures.yaml declares. Tables, JSON, the page and the docs draw on this."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from vqar_pipeline.core.files import read_yaml
from vqar_pipeline.language.rules import RULES

Theme = Enum("Theme", ["headline", "image", "detail"])


class Figure(NamedTuple):
    key: str
    name: str
    meaning: str
    theme: Theme
    lower_is_better: bool = False
    unit: str = "%"
    within: Sequence[str] = ()  # where JSON has it, if not under its key

    def read(self, result: Mapping[str, Any]) -> Any:
        return (
            result.get(self.within[0], {}).get(self.within[1])
            if self.within
            else result.get(self.key)
        )


def _read_figures() -> Iterator[Figure]:
    for key, fields in read_yaml(Path(__file__).with_name("figures.yaml")).items():
        yield Figure(key, **fields | {"theme": Theme[fields["theme"]]})


FIGURES = {figure.key: figure for figure in _read_figures()}


def figures_for(rule: str) -> dict[str, Figure]:
    """With the score named after its rule."""
    return FIGURES | {"vqa_score": FIGURES["vqa_score"]._replace(name=RULES[rule].title)}


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """From values by key to JSON's layout."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        if within := FIGURES[key].within:
            result.setdefault(within[0], {})[within[1]] = value
        else:
            result[key] = value
    return result


def flat(result: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse, without the figures that are absent."""
    return {key: value for key in FIGURES if (value := FIGURES[key].read(result)) is not None}
