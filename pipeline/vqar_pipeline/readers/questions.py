"""From the records of a file of questions, and perhaps one of annotations, to a split's rows."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Literal, get_args

from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.language.answers import spelt_top_answer, top_answer
from vqar_pipeline.language.prompts import Framing
from vqar_pipeline.readers.choices import WITHHELD, ChoiceReader, Marked, right_options
from vqar_pipeline.readers.prompts import Parts, taken_apart
from vqar_pipeline.readers.records import Record, Records, cleaned
from vqar_pipeline.readers.references import AnswerReader, unpacked
from vqar_pipeline.vision.image_names import ImageName

Label = Literal["answer_type", "question_type", "explanation"]
LABELS = get_args(Label)
Rows = dict[str, dict[str, Any]]  # by id


def parts_of(record: Record) -> Parts:
    text = record.value("question")
    with_choices = record.file.chosen.get("choices") != ""
    return taken_apart(cleaned(text), with_choices) if isinstance(text, str) else Parts("")


def numbered(file: Records, records: list[Record]) -> dict[str, Record]:
    """By id. One that stands for several questions on one image becomes 7-1, 7-2 and so on."""
    keyed = [(file.id_of(record), record) for record in records]
    counts, sharing = Counter(key for key, _ in keyed), defaultdict(list)
    for key, record in keyed:
        if counts[key] > 1:
            sharing[key].append(record)

    def are_distinct(own: list[Record]) -> bool:
        images = {record.key("image") for record in own}
        wordings = {str(record.value("question")) for record in own}
        is_one_image = len(images) == 1 and None not in images
        return file.table.unnested or (is_one_image and len(wordings) == len(own))

    places = {
        record.number: place
        for own in filter(are_distinct, sharing.values())
        for place, record in enumerate(own, 1)
    }
    if places:
        log(f"{len(places):,} questions share an id with another on their image, and are numbered.")
    return file.by_id(
        [(f"{k}-{places[r.number]}" if r.number in places else k, r) for k, r in keyed]
    )


def split_rows(
    file: Records,
    records: dict[str, Record],
    notes: Records | None,
    joins: Callable[[Record], bool],
    image_ids: dict[str, str],
    read_choices: ChoiceReader,
) -> list[dict[str, Any]]:
    annotations = notes.by_id() if notes else {}
    read_answers, rows = AnswerReader(notes or file), Rows()
    has_choices = "choices" in (*file.columns, *file.several)
    for key, record in records.items():
        labels = annotations.get(key) if notes else record
        people, soft_labels = read_answers(labels) if labels else ([], None)
        rows[key] = _row(key, record, labels or record) | {
            "image_id": image_ids.get(record.key("image") or ""),
            "answers": people,
            "soft_labels": soft_labels,
        }
        if has_choices:
            rows[key]["choices"] = read_choices(record) or rows[key].get("choices")
    _link(rows, records, joins)
    _mark_right_options(rows, records, notes or file, read_choices.counts_from)
    for key, row in rows.items():
        first = rows[row["rephrasing_of"]]["answers"] if row["rephrasing_of"] else None
        if first and top_answer(row["answers"]) != top_answer(first):
            log(
                f"{records[key].row.place}: it rephrases question {row['rephrasing_of']}, which "
                "has another answer. Each is scored by its own."
            )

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
    parts = parts_of(question)
    row: dict[str, Any] = {
        "question_id": key,
        "question": question.required("question", question.wording("question", parts.question)),
        "rephrasing_of": question.key("rephrasing_of"),
        "evidence_boxes": _evidence(labels) or _evidence(question),
        **{role: labels.label(role) or question.label(role) for role in LABELS},
    }
    if parts.choices:
        row["choices"] = [question.as_text(option, "option") for option in parts.choices]
    for role, found in (("context", parts.context), ("instruction", parts.instruction)):
        if found or role in question.file.columns:
            row[role] = question.label(role) or question.as_text(found, role) or None
    return row


def _link(rows: Rows, records: dict[str, Record], joins: Callable[[Record], bool]) -> None:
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


def _mark_right_options(
    rows: Rows, records: dict[str, Record], source: Records, first: int
) -> None:
    """The answer of a question with options becomes the right option's words."""
    marked = {}
    for key, row in rows.items():
        if row.get("choices") and row["answers"]:
            answer = spelt_top_answer(row["answers"]) or ""
            if answer in WITHHELD and answer not in row["choices"]:
                row["answers"] = []
            else:
                marked[key] = Marked(records[key], row["choices"], answer)
    are_numbers = bool(marked) and any(type(r.value("answer")) is int for r in source.records)
    for key, option in zip(
        marked, right_options([*marked.values()], first, are_numbers), strict=True
    ):
        rows[key] |= {"answers": [option], "soft_labels": None}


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
    for key in ("answers", "evidence_boxes", *LABELS, *Framing._fields):
        row[key] = row.get(key) or original.get(key)
