"""The rules by which data sets score an answer. Those that count people are in the trainer."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from vqar_pipeline.language.answers import normalise

Rule = Literal["vqa", "exact", "any", "set", "anls", "relaxed", "aokvqa"]
# Of every question that has options, whatever the rule of the others.
CHOICE = "choice"
ANLS_THRESHOLD, TOLERANCE = 0.5, 0.05
BETWEEN_ITEMS = re.compile(r",(?!\d{3}\b)|;| and ")


class Described(NamedTuple):
    title: str
    meaning: str


RULES = {
    "vqa": Described("VQA score", "an answer scores by how many people gave it"),
    "exact": Described("Exact match", "an answer must be the reference"),
    "any": Described("Any match", "any listed answer is fully right"),
    "set": Described("Set match", "an answer must list the reference's items, in any order"),
    "anls": Described("ANLS", "an answer scores by how near its letters are to a listed one's"),
    "relaxed": Described("Relaxed accuracy", "a number may be 5% off, and any other must match"),
    "aokvqa": Described("A-OKVQA score", "an answer gets a third for each person who gave it"),
    CHOICE: Described("Choice accuracy", "a reply must choose the right option"),
}


def anls(answer: str, references: Sequence[str]) -> float:
    """Average normalised Levenshtein similarity (Biten et al., 2019), for one question."""

    def similarity(reference: str) -> float:
        texts = (" ".join(text.lower().split()) for text in (answer, reference))
        return 1 - Levenshtein.distance(*texts) / max(
            len(answer.upper()), len(reference.upper()), 1
        )

    best = max(map(similarity, references), default=0)
    return best if best >= ANLS_THRESHOLD else 0


def relaxed(answer: str, references: Sequence[str]) -> float:
    """ChartQA's (Masry et al., 2022). A reference of zero has no tolerance, and counts as text."""

    def matches(reference: str) -> bool:
        given, wanted = _number(answer), _number(reference)
        if given is not None and wanted:
            return abs(given - wanted) / abs(wanted) <= TOLERANCE
        return answer.lower() == reference.lower()

    return any(map(matches, references))


def _number(text: str) -> float | None:
    try:
        return float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None


def in_order(answer: str) -> str:
    """One spelling for every order of an answer's items."""
    items = {normalise(item): item.strip() for item in BETWEEN_ITEMS.split(answer) if item.strip()}
    return ", ".join(items[form] for form in sorted(items))
