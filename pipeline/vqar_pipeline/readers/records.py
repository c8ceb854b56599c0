"""A user's file as records whose columns have roles. Errors name the row and the cause."""

import ast
import gc
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.limits import QUESTION_LENGTH, check_nesting
from vqar_pipeline.readers.tables import Row, column_key, read_rows

# Each role's usual column names, the preferred first.
USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "id": "questionid qid quesid id",
        "image": "imageid imgid image imagename img imagefile imagefilename imagepath imgpath "
        "filename file imgname picture photo",
        "question": "question sent questiontext questions query text sentence",
        "answer": "answers answer label multiplechoiceanswer",
        "group": "group groupid",
        "rephrasing_of": "rephrasingof",
        "answer_type": "answertype",
        "question_type": "questiontype",
        "explanation": "explanation explanations rationale",
        "evidence_boxes": "evidenceboxes",
        "prediction": "prediction predictedanswer pred answer",
        "candidate": "candidate rephrasing paraphrase",
        "source": "source pivot",
    }.items()
}
# How exports spell an empty cell. As answers, these words mean themselves.
NULLS = {"null", "none", "na", "n/a", "nan"}
PEOPLE = 10
# Word processors curl quotes, and exports leave control characters and colour codes.
STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f]")


def cleaned(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = CONTROLS.sub("", text).translate(STRAIGHT)
    return text.strip()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Rows hold no garbage, yet Python would search them all again and again as they pile up."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Record(NamedTuple):
    file: "Records"
    row: Row
    number: int  # among the file's rows, from 1

    def error(self, problem: str) -> VqarError:
        return VqarError(f"{self.file.path}, {self.row.place}: {problem}.")

    def value(self, role: str) -> Any:
        value = self.row.values.get(self.file.columns.get(role, ""))
        return None if value != value else value  # NaN is pandas' empty cell

    def text(self, role: str) -> str | None:
        value = self.value(role)
        return None if value is None else self.as_text(value, role) or None

    def label(self, role: str) -> str | None:
        """Text in which NULL and its like mean nothing."""
        text = self.text(role)
        return None if text and text.casefold() in NULLS else text

    def key(self, role: str) -> str | None:
        """An id. Leading zeros are kept."""
        if type(value := self.value(role)) is int:
            return str(value)
        text = self.label(role)
        if text and re.fullmatch(r"\d[.,]\d+[eE]\+\d+", text):
            raise self.error(f"a spreadsheet has rounded the {role} to {text}. Format it as text")
        return text and re.sub(r"^(\d+)\.0+$", r"\1", text)

    def wording(self, role: str) -> str | None:
        if (text := self.text(role)) and len(text) > QUESTION_LENGTH:
            raise self.error(f"the {role} is over the limit of {QUESTION_LENGTH:,} characters")
        return text

    def required(self, role: str, text: str | None) -> str:
        if not text:
            raise self.error(f"the {role} is missing or empty")
        return text

    def as_text(self, value: Any, role: str) -> str:
        if isinstance(value, str):
            return " ".join(cleaned(value).split()) if role != "image" else value.strip()
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int | float):
            return str(int(value) if value % 1 == 0 else value)
        if isinstance(value, dict) and role == "image" and value.get("path"):
            return str(value["path"])
        if isinstance(value, list) and role == "explanation":
            return " ".join(self.as_text(part, role) for part in value)
        raise self.error(f"the {role} must be text or a number, not {value!r:.60}")

    def nested(self, role: str) -> Any:
        """The value, with a list or mapping that was written into a cell read back."""
        value = self.value(role)
        if not (
            isinstance(value, str) and re.fullmatch(r"\s*(\[.*\]|\{.*\})\s*", value, re.DOTALL)
        ):
            return value
        # NumPy prints a list without commas, which Python would read as one long string.
        spaced = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", value.strip())
        for parse, text in ((json.loads, value), (ast.literal_eval, spaced)):
            try:
                return check_nesting(parse(text))
            except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
                continue
        raise self.error(f'cannot read {value!r:.60} as a list. Write one as ["a", "b"]')

    def answers(self) -> list[str | None]:
        """One for each person. None is a person whose answer is unknown."""
        if self.file.answer_columns:
            found = [self.row.values.get(name) for name in self.file.answer_columns]
            return [text for a in found if a is not None and (text := self.as_text(a, "answer"))]
        value = self.nested("answer")
        if isinstance(value, dict) and "answer" not in value:
            return self._people(value)
        if isinstance(value, str) and self.file.columns["answer"] == "answers":
            parts = [part for part in re.split(r"[|;]", value) if part.strip()]
            if len(parts) == 1 and re.search(r",(?!\d{3})", value):
                raise self.error(
                    f"{value!r:.60} may be one answer or several. Put | between answers, or "
                    "name the column `answer` if each cell is one"
                )
            value = parts
        if not isinstance(value, list):
            return [only] if (only := self._one_answer(value)) else []
        return [self._one_answer(answer) for answer in value]

    def _one_answer(self, answer: Any) -> str | None:
        if isinstance(answer, dict):
            answer = answer.get("answer", answer)
        if isinstance(answer, str):  # inner spacing counts in the official score
            return cleaned(answer) or None
        return None if answer is None else self.as_text(answer, "answer")

    def _people(self, scores: dict[str, Any]) -> list[str | None]:
        """References that give these scores back: 0.3 is one person in ten, and 1 is four."""
        if not all(isinstance(score, int | float) and 0 <= score <= 1 for score in scores.values()):
            raise self.error(f"answers must be a list, or map each to a score, not {scores!r:.60}")
        if list(scores.values()) == [1]:
            return [str(answer) for answer in scores]
        people: list[str | None] = []
        for answer, score in sorted(scores.items(), key=lambda item: -item[1]):
            people += [str(answer)] * (4 if score == 1 else round(score / 0.3))
        return people + [None] * (PEOPLE - len(people))


class Records:
    def __init__(
        self,
        path: Path,
        roles: Sequence[str],
        lists: str,
        chosen: Mapping[str, str] | None = None,
        hint: str = "Rename it.",
    ) -> None:
        """The first role is essential. `chosen` gives roles to columns of unusual names."""
        self.path, self.hint = path, hint
        chosen = {role: column_key(name) for role, name in (chosen or {}).items()}
        self._options = {
            role: [chosen[role]]
            if role in chosen
            else [name for name in USUAL_NAMES[role] if name not in chosen.values()]
            for role in roles
        }
        known = {name for names in self._options.values() for name in names}
        self.table = read_rows(path, self._options[roles[0]], known, lists)
        rows = self.table.rows
        self.names = list({name: None for row in rows for name in row.values})
        self.columns = {
            role: found[0]
            for role, names in self._options.items()
            if (found := [name for name in names if name in self.names])
        }
        self.answer_columns = []
        if "answer" in roles and "answer" not in self.columns:
            self.answer_columns = [name for name in self.names if re.fullmatch(r"answer\d+", name)]
        self.require(roles[0])
        self.records = [Record(self, row, number) for number, row in enumerate(rows, 1)]

    def require(self, *roles: str) -> None:
        for role in roles:
            if role not in self.columns:
                raise VqarError(
                    f"{self.path} has no {role} column ({some(self._options[role], 3, ' or ')}). "
                    f"Its columns are {some(self.names, 15)}. {self.hint.format(role=role)}"
                )

    def unused(self) -> list[str]:
        used = {*self.columns.values(), *self.answer_columns}
        return [name for name in self.names if name not in used]

    def by_id(self, records: Iterable[Record] | None = None) -> dict[str, Record]:
        """With no id column, a row's id is its number."""
        keyed = [
            (r.required("id", r.key("id")) if "id" in self.columns else str(r.number), r)
            for r in (self.records if records is None else records)
        ]
        if len(found := dict(keyed)) < len(keyed):
            repeated = [key for key, n in Counter(key for key, _ in keyed).items() if n > 1]
            places = some(record.row.place for key, record in keyed if key == repeated[0])
            raise VqarError(
                f"{self.path} repeats question ids {some(repeated)} (the first at {places}). "
                "Give each row its own."
            )
        return found

    def all_integers(self, role: str) -> bool:
        """Whether the ids came in as numbers, to be exported as such."""
        if role not in self.columns:
            return role == "id"
        if self.table.typed and any(isinstance(r.value(role), str) for r in self.records):
            return False
        return all(re.fullmatch(r"0|[1-9]\d{0,14}", r.key(role) or "") for r in self.records)
