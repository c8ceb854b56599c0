"""The options of multiple-choice questions in a user's file, and which of them is right."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from vqar_pipeline.language.choices import LETTERS
from vqar_pipeline.readers.records import Record, Records
from vqar_pipeline.readers.references import unpacked

# How the columns of the options are named, before their letter or number.
PREFIXES = ("", "option", "choice", "opt")
LABELLED = re.compile(r"\(?([A-Za-z])[.):] +(.*)", re.DOTALL)
AS_A_LETTER = re.compile(r"(?i:(?:the )?answer(?: is|:) *)?\(?([A-Za-z])(?:[.):](?: +(.*))?)?")
WITHHELD = {"?", "-1", "hidden"}
HINT = "If these are no options, add --column choices="


class ChoiceReader:
    def __init__(self, file: Records) -> None:
        self.file, self.counts_from = file, 0
        if "choices" in (*file.columns, *file.chosen):
            return
        for prefix in PREFIXES:
            for marks in (LETTERS.lower(), range(len(LETTERS)), range(1, len(LETTERS) + 1)):
                keys = list(
                    takewhile(file.names.__contains__, (f"{prefix}{mark}" for mark in marks))
                )
                if len(keys) > 1 and (prefix or isinstance(marks, str)):
                    file.several["choices"], self.counts_from = keys, int(marks[0] != 0)
                    return

    def __call__(self, record: Record) -> list[str]:
        """A blank before the last option keeps its place, so that the letters stay the file's."""
        if keys := self.file.several.get("choices"):
            values = [record.row.values.get(key) for key in keys]
        else:
            values = _listed(record, unpacked(record, record.value("choices")))
        texts = ["" if v is None or v != v else record.as_text(v, "option") for v in values]
        while texts and texts[-1] in ("", "nan"):
            texts.pop()
        if len(texts) > len(LETTERS):
            raise record.error(f"it has more options than the limit of {len(LETTERS)}. {HINT}")
        labelled = [found for text in texts if (found := LABELLED.fullmatch(text))]
        if "".join(found[1] for found in labelled).upper() == LETTERS[: len(texts)]:
            return [found[2] for found in labelled]
        return texts


def _listed(record: Record, value: Any) -> list[Any]:
    if isinstance(value, dict):  # by letter, or as lists of `text` and `label`
        by_letter = (value[key] for key in sorted(value, key=lambda k: (len(str(k)), str(k))))
        value = value["text"] if "text" in value else list(by_letter)
    if isinstance(value, str) and "|" in value:
        return value.split("|")
    if not isinstance(value, list) and value not in (None, ""):
        raise record.error(f'write the options {value!r:.60} as ["a", "b"] or as a|b. {HINT}')
    return [each.get("text", each) if isinstance(each, dict) else each for each in value or ()]


class Marked(NamedTuple):
    record: Record
    options: list[str]
    answer: str  # as the file has it


Reading = Callable[[str, list[str]], int | None]


def right_options(rows: Sequence[Marked], counts_from: int, are_numbers: bool) -> list[str]:
    """A file gives its answers in one way: as letters, as the options' words, or as numbers."""
    if not rows:
        return []

    def read(way: Reading) -> list[str | None]:
        found = ((way(row.answer, row.options), row.options) for row in rows)
        return [None if n is None or not 0 <= n < len(own) else own[n] for n, own in found]

    letters, words = read(_by_letter), read(_by_words)
    numbers, others = (read(_by_number(first)) for first in (counts_from, 1 - counts_from))
    numbers = others if None in numbers else numbers
    if None not in numbers and None not in words and numbers != words and not are_numbers:
        row = next(row for row, a, b in zip(rows, numbers, words, strict=True) if a != b)
        raise row.record.error(
            f"the answer {row.answer} may be an option's words or its number. Give letters"
        )
    mixed = [word or letter for letter, word in zip(letters, words, strict=True)]
    ways = [letters, *([numbers, words] if are_numbers else [words, numbers]), mixed]
    best = min(ways, key=lambda way: way.count(None))
    if None in best:
        row = rows[best.index(None)]
        raise row.record.error(
            f"the answer {row.answer!r:.60} is none of the {len(row.options)} options, by its "
            f"letter, words or number. {HINT}"
        )
    return [option or "" for option in best]


def _by_letter(answer: str, options: list[str]) -> int | None:
    return LETTERS.index(found[1].upper()) if (found := AS_A_LETTER.fullmatch(answer)) else None


def _by_words(answer: str, options: list[str]) -> int | None:
    if answer in options:
        return options.index(answer)
    forms = [" ".join(text.casefold().split()).removesuffix(".") for text in (*options, answer)]
    return forms.index(forms[-1]) if forms[-1] in forms[:-1] else None


def _by_number(first: int) -> Reading:
    return lambda answer, _: int(answer) - first if re.fullmatch(r"[0-9]{1,2}", answer) else None
