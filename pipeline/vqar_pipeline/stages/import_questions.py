"""`vqar import-questions`: the official VQA and VQA-Rephrasings JSON, to a split."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from vqar_pipeline.artifacts.questions import SCHEMA, write_questions
from vqar_pipeline.artifacts.stamp import Stamp, current_stamp, read_stamp
from vqar_pipeline.config import Config, UserPath
from vqar_pipeline.errors import VqarError, some
from vqar_pipeline.files import file_digest
from vqar_pipeline.images import locate_images
from vqar_pipeline.progress import log
from vqar_pipeline.records import Record, by_question_id, read_records
from vqar_pipeline.workspace import Workspace

OPTIONAL_TEXT = ("answer_type", "question_type", "explanation")


class ImportConfig(Config):
    questions: UserPath
    annotations: UserPath | None = None
    images: UserPath | None = None

    def files(self) -> dict[str, Path]:
        given = {"questions": self.questions, "annotations": self.annotations}
        return {role: path for role, path in given.items() if path}


def import_questions(
    workspace: Workspace, split: str, config: ImportConfig, force: bool = False
) -> Stamp:
    path = workspace.questions(split)
    sources = {role: file_digest(file) for role, file in config.files().items()}
    stamp = Stamp(settings=config.plain(), sources=sources)
    # The same files from another place, or with their annotations added, lose nothing.
    old = read_stamp(path) if path.exists() else None
    harmless = bool(old and old.sources and old.sources.items() <= sources.items())
    harmless = harmless and bool(config.images or (old and not old.settings["images"]))
    if current := current_stamp(path, stamp, force or harmless):
        return current

    questions = by_question_id(read_records(config.questions, "questions"))
    rows = _rows(questions, config.annotations)
    if config.images:
        _check_images(config.images, {row["image_id"] for row in rows})
    integer_ids = [
        key
        for key in ("question_id", "image_id")
        if all(_is_whole(record.values[key]) for record in questions.values())
    ]
    table = pa.Table.from_pylist(rows, SCHEMA)
    return write_questions(workspace, split, table, stamp, config.images, integer_ids)


def _rows(questions: dict[str, Record], annotations_file: Path | None) -> list[dict[str, Any]]:
    annotations = {}
    if annotations_file:
        annotations = by_question_id(read_records(annotations_file, "annotations"))
    rows = {key: _row(record, annotations.get(key)) for key, record in questions.items()}
    for key, row in rows.items():
        if row["rephrasing_of"]:
            _inherit(row, rows.get(row["rephrasing_of"]), questions[key])
    if annotations_file and (bare := [key for key, row in rows.items() if not row["answers"]]):
        raise VqarError(
            f"{annotations_file} has no answers for questions {some(bare)}. "
            "Give the annotations that belong to this question file."
        )
    if unused := len(annotations.keys() - questions.keys()):
        log(f"{unused:,} annotations belong to no question in this file and are not imported.")
    return list(rows.values())


def _row(question: Record, annotation: Record | None) -> dict[str, Any]:
    question_id, image_id = question.text("question_id"), question.text("image_id")
    if annotation and annotation.optional_text("image_id") not in (None, image_id):
        raise annotation.error(f"question {question_id} is on image {image_id} in {question.path}")
    original = question.optional_text("rephrasing_of")
    labels = annotation or question
    return {
        "question_id": question_id,
        "image_id": image_id,
        "question": " ".join(question.text("question").split()),
        "answers": _answers(labels),
        "rephrasing_of": None if original == question_id else original,
        "evidence_boxes": _evidence(labels) or _evidence(question),
        **{key: labels.optional_text(key) or question.optional_text(key) for key in OPTIONAL_TEXT},
    }


def _answers(record: Record) -> list[str]:
    answers = record.values.get("answers", record.values.get("answer"))
    if not isinstance(answers, list):
        answers = [] if answers is None else [answers]
    return [
        record.as_text(answer.get("answer") if isinstance(answer, dict) else answer, "answer")
        for answer in answers
    ]


def _evidence(record: Record) -> list[list[float]] | None:
    boxes = record.values.get("evidence_boxes")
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
        raise record.error(f"{subject} is on another image")
    for key in ("answers", "evidence_boxes", *OPTIONAL_TEXT):
        row[key] = row[key] or original[key]


def _check_images(folder: Path, image_ids: set[str]) -> None:
    if not folder.is_dir():
        raise VqarError(f"{folder} is not a folder. Give --images the folder of image files.")
    missing = sorted(image_ids - locate_images(folder, image_ids).keys())
    if len(missing) == len(image_ids):
        raise VqarError(
            f"{folder} has no file for any image ({some(missing)}). Files are named by their id, "
            "as in 42.jpg or COCO_train2014_000000000042.jpg."
        )
    if missing:
        log(f"{folder} has no file for {len(missing):,} of the images: {some(missing)}.")


def _is_whole(value: Any) -> bool:
    return type(value) in (int, float) and value % 1 == 0
