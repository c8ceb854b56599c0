"""`vqar import-questions`: any file of questions, to a split."""

from collections.abc import Callable
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, get_args

import pyarrow as pa

from vqar_pipeline.artifacts.questions import SCHEMA, SOFT_LABELS, write_questions
from vqar_pipeline.core.config import Config, UserPath
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.language.answers import top_answer
from vqar_pipeline.readers.image_column import image_spellings
from vqar_pipeline.readers.records import Record, Records, collector_paused
from vqar_pipeline.readers.references import AnswerReader, unpacked
from vqar_pipeline.readers.tables import column_key
from vqar_pipeline.storage.stamp import Stamp, current_stamp, read_stamp, read_table
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.vision.image_names import ImageName
from vqar_pipeline.workspace import Workspace

Label = Literal["answer_type", "question_type", "explanation"]
Link = Literal["group", "rephrasing_of"]
Role = Literal["question", "id", "image", "answer", "soft_labels", Link, Label, "evidence_boxes"]
ROLES = get_args(Role)
LABELS = get_args(Label)
HINT = "Name it with --column {role}=NAME."
# Raise it when a file would be read otherwise, so that importing it again does so.
READER = "2"


class ImportConfig(Config):
    questions: UserPath
    annotations: UserPath | None = None
    images: UserPath | None = None
    columns: dict[Role, str] = {}
    # By column, the values that a row must have to be imported, and to join its group.
    where: dict[str, list[str | int]] = {}
    group_where: dict[str, list[str | int]] = {}

    def files(self) -> dict[str, Path]:
        given = {"questions": self.questions, "annotations": self.annotations}
        return {role: path for role, path in given.items() if path}


def import_questions(
    workspace: Workspace, split: str, config: ImportConfig, force: bool = False
) -> Stamp:
    path = workspace.questions(split)
    sources = {role: file_digest(file) for role, file in config.files().items()}
    stamp = Stamp(settings=config.plain(), sources=sources | {"reader": READER})
    harmless = path.exists() and _only_adds(read_stamp(path), stamp)
    if current := current_stamp(path, stamp, force or harmless):
        return current
    with write_lock(path):
        return _import(workspace, split, config, stamp)


@collector_paused()
def _import(workspace: Workspace, split: str, config: ImportConfig, stamp: Stamp) -> Stamp:
    chosen = stamp.settings["columns"]
    file = Records(config.questions, ROLES, "questions", chosen, HINT)
    notes = None
    if config.annotations:
        others = [role for role in ROLES if role not in ("id", "question")]
        notes = Records(config.annotations, ["id", *others], "annotations", chosen, HINT)
    file.require(*(role for role in chosen if not (notes and role in notes.columns)))
    file.require(*["image"] * bool(config.images), *["group"] * bool(config.group_where))
    wanted = file.by_id(filter(_condition(file, config.where), file.records))
    if not wanted:
        raise VqarError(f"No row of {file.path} meets every --where.")
    image_ids = image_spellings(file, list(wanted.values()), config.images)
    used = ", ".join(f"{role}={file.name_of(role)}" for role in file.columns)
    log(
        f"Columns: {used}."
        + (f" Not used: {abridged(file.unused(), 15)}." if file.unused() else "")
    )
    if config.where:
        log(f"--where keeps {len(wanted):,} of {len(file.records):,} rows.")
    rows = _rows(file, wanted, notes, _condition(file, config.group_where), image_ids)
    soft = any(row["soft_labels"] for row in rows)
    table = pa.Table.from_pylist(rows, SCHEMA.append(SOFT_LABELS) if soft else SCHEMA)

    path, numbered = workspace.questions(split), "id" not in file.columns
    kinds = {"question_id": "id", "image_id": "image"}
    origin = {
        "image_folder": config.images and str(config.images),
        "integer_ids": [column for column, role in kinds.items() if file.all_integers(role)],
        "licence": file.table.about.get("license"),
        "numbered": numbered,
        "renumbered": numbered and path.exists() and _renumbers(path, rows),
    }
    return write_questions(path, table, stamp.with_(summary=origin))


def _renumbers(earlier: Path, rows: list[dict[str, Any]]) -> bool:
    """Whether a number now stands for another question. Correcting a wording does not count."""
    columns = ["question_id", "image_id", "question", "answers"]
    before = {row["question_id"]: row for row in read_table(earlier, columns).to_pylist()}
    wordings = {row["question"] for row in before.values()}

    def is_another(row: dict[str, Any], old: dict[str, Any]) -> bool:
        if old["image_id"] and row["image_id"] != old["image_id"]:
            return True
        corrected = row["question"] not in wordings and row["answers"] == old["answers"]
        return row["question"] != old["question"] and not corrected

    pairs = ((row, before[row["question_id"]]) for row in rows if row["question_id"] in before)
    return read_stamp(earlier).summary.get("renumbered") or any(starmap(is_another, pairs))


def _only_adds(old: Stamp, new: Stamp) -> bool:
    """The same files, from another place or with answers or images added, lose nothing."""
    same_rows = all(old.settings.get(key) == new.settings[key] for key in ("where", "group_where"))
    return (
        "questions" in old.sources
        and all(
            old.sources.get(r) in (None, new.sources.get(r)) for r in ("questions", "annotations")
        )
        and same_rows
        and old.settings["columns"].items() <= new.settings["columns"].items()
        and bool(new.settings["images"] or not old.settings["images"])
    )


def _condition(file: Records, wanted: dict[str, list[str | int]]) -> Callable[[Record], bool]:
    """Letter case and outer spaces do not count."""

    def cell(record: Record, column: str) -> str:
        value = record.row.values.get(column)
        return "" if value is None else str(value).strip().casefold()

    allowed = {}
    for name, values in wanted.items():
        if (column := column_key(name)) not in file.names:
            known = abridged(file.names.values(), 15)
            raise VqarError(f"{file.path} has no column {name}. It has {known}.")
        present = {cell(record, column) for record in file.records}
        allowed[column] = {str(value).strip().casefold() for value in values}
        if absent := allowed[column] - present:
            raise VqarError(
                f"No row of {file.path} has {name} = {abridged(sorted(absent))}. "
                f"Its values are {abridged(sorted(present), 12)}."
            )
    return lambda record: all(cell(record, column) in allowed[column] for column in allowed)


def _rows(
    file: Records,
    records: dict[str, Record],
    notes: Records | None,
    joins: Callable[[Record], bool],
    image_ids: dict[str, str],
) -> list[dict[str, Any]]:
    annotations = notes.by_id() if notes else {}
    read_answers = AnswerReader(notes or file)
    rows: dict[str, dict[str, Any]] = {}
    for key, record in records.items():
        labels = annotations.get(key) if notes else record
        people, soft_labels = read_answers(labels) if labels else ([], None)
        rows[key] = _row(key, record, labels or record) | {
            "image_id": image_ids.get(record.key("image") or ""),
            "answers": people,
            "soft_labels": soft_labels,
        }
    originals: dict[str, str] = {}
    for key, record in records.items():
        row = rows[key]
        if (group := record.key("group")) and joins(record):
            row["rephrasing_of"] = originals.setdefault(group, key)
        if row["rephrasing_of"] == key:
            row["rephrasing_of"] = None
    for key, row in rows.items():
        if row["rephrasing_of"]:
            _inherit(row, rows.get(row["rephrasing_of"]), records[key])

    if any(row["image_id"] for row in rows.values()):
        for key, row in rows.items():
            records[key].required("image", row["image_id"])
    bare = [key for key, row in rows.items() if not row["answers"]]
    absent = [key for key in bare if key not in annotations and not rows[key]["rephrasing_of"]]
    if notes and (absent or len(bare) == len(rows)):
        raise VqarError(
            f"{notes.path} has no answers for questions {abridged(bare)}. "
            "Give the annotations that belong to this question file."
        )
    if 0 < len(bare) < len(rows):
        places = abridged(records[key].row.place for key in bare)
        log(f"{len(bare):,} questions have no answer: {places}.")
    if unused := len(annotations.keys() - records.keys()):
        log(f"{unused:,} annotations belong to no imported question.")
    return list(rows.values())


def _row(key: str, question: Record, labels: Record) -> dict[str, Any]:
    ours, theirs = question.key("image"), labels.key("image")
    if ours and theirs and ours != theirs and ImageName.of(ours).contradicts(ImageName.of(theirs)):
        raise labels.error(f"question {key} is on image {ours} in {question.file.path}")
    return {
        "question_id": key,
        "question": question.required("question", question.wording("question")),
        "rephrasing_of": question.key("rephrasing_of"),
        "evidence_boxes": _evidence(labels) or _evidence(question),
        **{role: labels.label(role) or question.label(role) for role in LABELS},
    }


def _evidence(record: Record) -> list[list[float]] | None:
    boxes = unpacked(record, record.value("evidence_boxes"))
    try:
        valid = all(0 <= x1 < x2 and 0 <= y1 < y2 for x1, y1, x2, y2 in boxes or [])
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise record.error("`evidence_boxes` must be a list of [x1, y1, x2, y2] in pixels")
    return boxes or None


def _inherit(row: dict[str, Any], original: dict[str, Any] | None, record: Record) -> None:
    subject = f"it rephrases question {row['rephrasing_of']}, which"
    if original is None:
        raise record.error(f"{subject} is not in the file. Use the file that includes originals")
    if original["rephrasing_of"]:
        raise record.error(f"{subject} is itself a rephrasing. Name the original")
    if original["image_id"] != row["image_id"]:
        raise record.error(f"{subject} is on another image. --group-where can keep it apart")
    if not row["answers"]:
        row["soft_labels"] = original["soft_labels"]
    for key in ("answers", "evidence_boxes", *LABELS):
        row[key] = row[key] or original[key]
    if original["answers"] and top_answer(row["answers"]) != top_answer(original["answers"]):
        log(f"{record.row.place}: {subject} has another answer. Each is scored by its own.")
