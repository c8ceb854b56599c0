"""The rows of a user's JSON file, with errors that name the file and the row."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.files import read_json


@dataclass(frozen=True, slots=True)
class Record:
    path: Path
    number: int
    values: dict[str, Any]

    def error(self, problem: str) -> VqarError:
        return VqarError(f"{self.path}, entry {self.number}: {problem}.")

    def text(self, key: str) -> str:
        if not (value := self.optional_text(key)):
            raise self.error(f"`{key}` is missing or empty (its keys: {some(self.values, 8)})")
        return value

    def optional_text(self, key: str) -> str | None:
        value = self.values.get(key)
        return None if value is None else self.as_text(value, key) or None

    def as_text(self, value: Any, key: str) -> str:
        """Ids and answers are often numbers, and tools that export tables write 7 as 7.0."""
        if isinstance(value, str):
            return value.strip()
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int | float) and value == value:
            return str(int(value) if value % 1 == 0 else value)
        raise self.error(f"`{key}` must be text or a number, not {value!r:.60}")


def read_records(path: Path, key: str) -> list[Record]:
    """The objects of a bare list, or of the list under `key`."""
    content = read_json(path)
    rows = content.get(key) if isinstance(content, dict) else content
    if not isinstance(rows, list):
        found = f" Its keys are {some(content, 8)}." if isinstance(content, dict) else ""
        raise VqarError(f"{path} must be a list, or an object with a list under `{key}`.{found}")
    if not rows:
        raise VqarError(f"{path} holds no {key}.")
    records = [Record(path, number, row) for number, row in enumerate(rows, 1)]
    for record in records:
        if not isinstance(record.values, dict):
            raise record.error(f"expected an object, not {record.values!r:.60}")
    return records


def by_question_id(records: Iterable[Record]) -> dict[str, Record]:
    keyed = [(record.text("question_id"), record) for record in records]
    counts = Counter(question_id for question_id, _ in keyed)
    if repeated := [question_id for question_id, count in counts.items() if count > 1]:
        raise VqarError(f"{keyed[0][1].path} repeats question ids {some(repeated)}. Keep one each.")
    return dict(keyed)
