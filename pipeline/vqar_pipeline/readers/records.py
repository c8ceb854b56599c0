"""A user's file as records whose columns have roles. Errors name the row and the cause."""

import gc
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from vqar_pipeline.core.limits import QUESTION_LENGTH
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.readers.cells import UnclearCell
from vqar_pipeline.readers.embedded import Pictures
from vqar_pipeline.readers.layouts import layout_of
from vqar_pipeline.readers.nesting import unnested, with_field
from vqar_pipeline.readers.tables import Row, column_key, read_rows

# Each role's usual column names, the preferred first.
USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "id": "question_id qid ques_id qa_id id index",
        "image": "image_id img_id image image_name img image_file image_file_name image_path "
        "img_path file_name file img_name picture photo images image_paths file_names",
        "question": "question sent question_text questions query text sentence",
        "answer": "answers answer label multiple_choice_answer",
        "soft_labels": "soft_labels",
        "choices": "choices options",
        "context": "context hint",
        "instruction": "instruction",
        "rule": "scoring_rule",
        "group": "group group_id",
        "rephrasing_of": "rephrasing_of",
        "answer_type": "answer_type",
        "question_type": "question_type",
        "explanation": "explanation explanations rationale",
        "evidence_boxes": "evidence_boxes",
        "prediction": "prediction predicted_answer pred answer",
        # Only a layout gives a column these roles.
        **dict.fromkeys(["choice", "position", "target"], ""),
        "candidate": "candidate rephrasing paraphrase",
        "source": "source pivot",
    }.items()
}
# How exports spell an empty cell. As answers, these words mean themselves.
NULLS = {"null", "none", "na", "n/a", "nan"}
# Word processors curl quotes, and exports leave control characters and colour codes.
STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]")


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
        if text and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
            return text.replace(",", "")
        return text and re.sub(r"^(\d+)\.0+$", r"\1", text)

    def wording(self, role: str, part: str | None = None) -> str | None:
        """`part` is what is left of a cell of text, without the prompt around it."""
        is_whole = part is None or not isinstance(self.value(role), str)
        text = self.text(role) if is_whole else self.as_text(part, role)
        if text and len(text) > QUESTION_LENGTH:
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
            return str(int(value)) if value % 1 == 0 else f"{Decimal(repr(value)):f}"
        if isinstance(value, Decimal | date | time):
            return str(value)
        if isinstance(value, UnclearCell):
            raise self.error(
                f"the {role} {value.value} has the format {value.number_format}, and what that "
                "shows depends on the computer. Give the column another format, or save it as CSV"
            )
        if isinstance(value, dict) and role == "image" and value.keys() & {"path", "bytes"}:
            return str(value.get("path") or "")
        if isinstance(value, list) and role == "explanation":
            return " ".join(self.as_text(part, role) for part in value)
        raise self.error(f"the {role} must be text or a number, not {value!r:.60}")


class Records:
    def __init__(
        self,
        path: Path,
        roles: Sequence[str],
        lists: str,
        chosen: Mapping[str, str] | None = None,
        hint: str = "Rename it.",
        pictures: Pictures | None = None,
        shards: Sequence[Path] = (),
        title: str | None = None,
    ) -> None:
        """The first role is essential. `chosen` gives roles to columns of unusual names, and a
        blank name leaves a role out. `title` may tell which set it is.
        """
        self.path, self.hint, self.pictures = path, hint, pictures or Pictures()
        self._roles, chosen = roles, dict(chosen or {})
        options = self._options(chosen)
        main, known = options[roles[0]], {key for keys in options.values() for key in keys}
        table = read_rows(path, main, known, lists, self.pictures, shards)
        if not (lists == "results" and layout_of(table, lists, "", chosen).name):
            table = unnested(path, table, main)
        if not table.rows:
            raise VqarError(f"{path} holds no {lists}.")
        for name in (name for name in chosen.values() if column_key(name) not in table.names):
            table = with_field(table, name)
        self.layout = layout_of(table, lists, title or path.stem, chosen)
        self.table, usual = self.layout.applied(table)
        self.names, self.chosen = self.table.names, usual | chosen
        # For each role, the columns that could have it, and the one that does.
        options = self._options(self.chosen)
        self.fitting = {role: [k for k in options[role] if k in self.names] for role in roles}
        self.columns = {role: keys[0] for role, keys in self.fitting.items() if keys}
        # By role, the columns that have it together, such as answer1 and answer2.
        self.several: dict[str, list[str]] = {}
        if "answer" in roles and "answer" not in (*self.columns, *self.chosen):
            self.several["answer"] = [key for key in self.names if re.fullmatch(r"answer\d+", key)]
        self.require(roles[0])
        self.records = [Record(self, row, number) for number, row in enumerate(self.table.rows, 1)]

    def _options(self, chosen: Mapping[str, str]) -> dict[str, list[str]]:
        self._wanted = {r: [chosen[r]] if r in chosen else USUAL_NAMES[r] for r in self._roles}
        taken = {column_key(name) for name in chosen.values()}
        return {
            role: [key for key in map(column_key, names) if role in chosen or key not in taken]
            for role, names in self._wanted.items()
        }

    def require(self, *roles: str) -> None:
        for role in roles:
            if role not in self.columns:
                known = abridged(self.names.values(), 15)
                raise VqarError(
                    f"{self.path} has no {role} column ({' or '.join(self._wanted[role][:3])}). "
                    f"Its columns are {known}. {self.hint.format(role=role)}"
                )

    def name_of(self, role: str) -> str:
        return self.names[self.columns[role]]

    def unused(self) -> list[str]:
        used = {*self.columns.values(), *(key for keys in self.several.values() for key in keys)}
        return [name for key, name in self.names.items() if key not in used and "." not in name]

    def derive(self, kind: str, values: Iterable[Any], name: str) -> str:
        """Add a column, and return its key. `kind` tells apart two of one name."""
        key = f"{kind} {name}"  # which no file's column can have
        for record, value in zip(self.records, values, strict=True):
            record.row.values[key] = value
        self.names[key] = name
        return key

    def with_ids(self) -> list[tuple[str, Record]]:
        return [(self.id_of(record), record) for record in self.records]

    def id_of(self, record: Record) -> str:
        """With no id column, a row's id is its number."""
        has_ids = "id" in self.columns
        return record.required("id", record.key("id")) if has_ids else str(record.number)

    def by_id(self, keyed: list[tuple[str, Record]] | None = None) -> dict[str, Record]:
        keyed = self.with_ids() if keyed is None else keyed
        if len(found := dict(keyed)) < len(keyed):
            repeated = [key for key, n in Counter(key for key, _ in keyed).items() if n > 1]
            places = abridged(record.row.place for key, record in keyed if key == repeated[0])
            raise VqarError(
                f"{self.path} repeats question ids {abridged(repeated)} (the first at {places}). "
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
