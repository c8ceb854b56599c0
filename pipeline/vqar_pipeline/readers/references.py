"""The reference answers in a user's file: one, a list, or soft labels."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from vqar_pipeline.core.limits import check_nesting
from vqar_pipeline.language.rules import Rule
from vqar_pipeline.readers.records import Record, Records, cleaned

PEOPLE = 10
BRACKETED = re.compile(r"\s*(\[.*\]|\{.*\})\s*", re.DOTALL)
# As Python and JSON write a list of texts or objects, or a mapping.
QUOTED_ITEMS = re.compile(r"""\s*(\[\s*\{?|\{)\s*['"].*[\]}]\s*""", re.DOTALL)


class Answers(NamedTuple):
    people: list[str | None]  # None is a person whose answer is unknown
    soft_labels: dict[str, float] | None = None


def unpacked(record: Record, value: Any) -> Any:
    """A list or mapping that was written into a cell, read back. Other values stay as they are."""
    if not (isinstance(value, str) and BRACKETED.fullmatch(value)):
        return value
    # NumPy prints a list without commas, which Python would read as one long string.
    spaced = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", value.strip())
    for parse, text in ((json.loads, value), (ast.literal_eval, spaced)):
        try:
            return check_nesting(parse(text))
        except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            continue
    raise record.error(f'cannot read {value!r:.60} as a list. Write one as ["a", "b"]')


class AnswerReader:
    """JSON and Parquet have lists of their own, so a string there is always one answer."""

    def __init__(self, file: Records) -> None:
        self.file = file
        self._plural = not file.table.typed and file.columns.get("answer") == "answers"
        cells = (record.value("answer") for record in file.records)
        # "[1987, 1991]" may be one answer, unless the column shows that it holds lists.
        self._lists_in_cells = (
            self._plural
            or file.layout.lists
            or (
                not file.table.typed
                and any(isinstance(cell, str) and QUOTED_ITEMS.fullmatch(cell) for cell in cells)
            )
        )

    def __call__(self, record: Record) -> Answers:
        if scores := unpacked(record, record.value("soft_labels")):
            return _soft(record, scores)
        value = record.value("answer")
        if keys := self.file.several.get("answer"):
            found = (_one(record, record.row.values.get(key)) for key in keys)
            return Answers([answer for answer in found if answer])
        if self._lists_in_cells:
            value = unpacked(record, value)
        if isinstance(value, dict) and "answer" not in value:
            return _soft(record, value)
        if isinstance(value, str) and self._plural:
            value = _divided(record, value)
        people = [_one(record, each) for each in (value if isinstance(value, list) else [value])]
        return Answers(people if any(people) else [])


def _divided(record: Record, cell: str) -> list[str]:
    parts = [part for part in re.split(r"[|;]", cell) if part.strip()]
    if len(parts) == 1 and re.search(r",(?!\d{3})", cell):
        raise record.error(
            f"{cell!r:.60} may be one answer or several. Put | between answers, or "
            "name the column `answer` if each cell is one"
        )
    return parts


def _one(record: Record, answer: Any) -> str | None:
    if isinstance(answer, dict):
        answer = answer.get("answer", answer)
    if isinstance(answer, str):  # inner spacing counts in the official score
        return cleaned(answer) or None
    return None if answer is None or answer != answer else record.as_text(answer, "answer")


def _soft(record: Record, given: Any) -> Answers:
    """The scores, and the ten people who come nearest to them: 0.3 is one, and 1 is four."""
    # A Parquet struct has every row's answers as fields, and null in those of other rows.
    if not isinstance(given, dict) or not all(
        score is None or (isinstance(score, int | float) and 0 <= score <= 1)
        for score in given.values()
    ):
        raise record.error(f"answers must be a list, or map each to a score, not {given!r:.60}")
    scored = [(_one(record, answer), float(score)) for answer, score in given.items() if score]
    scores = {answer: score for answer, score in sorted(scored, key=lambda s: -s[1]) if answer}
    if list(scores.values()) == [1]:
        return Answers([*scores])
    people: list[str | None] = []
    for answer, score in scores.items():
        people += [answer] * (4 if score == 1 else max(round(score / 0.3), not people))
    exact = len(people) <= PEOPLE and set(scores.values()) <= {0.3, 0.6, 0.9, 1}
    return Answers(people + [None] * (PEOPLE - len(people)), None if exact else scores)


def usual_rule(lists: Iterable[Sequence[str | None]]) -> Rule:
    """People's votes repeat each other, and a list of accepted answers does not."""
    several = [answers for answers in lists if len(answers) > 1]
    votes = sum(len(each) >= PEOPLE or len(set(each)) < len(each) for each in several)
    return "vqa" if 2 * votes >= len(several) else "any"
