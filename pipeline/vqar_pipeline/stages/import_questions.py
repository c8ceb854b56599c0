"""`vqar import-questions`: any file of questions, to a split."""

from collections.abc import Callable
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, get_args

import pyarrow as pa

from vqar_pipeline.artifacts.questions import OPTIONAL, SCHEMA, write_questions
from vqar_pipeline.core.config import Config, UserPath
from vqar_pipeline.core.files import file_digest
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.language.rules import CHOICE, RULES, Rule, in_order
from vqar_pipeline.readers.choices import ChoiceReader
from vqar_pipeline.readers.embedded import Pictures, incoming
from vqar_pipeline.readers.image_column import ImageColumn
from vqar_pipeline.readers.questions import Label, numbered, parts_of, split_rows
from vqar_pipeline.readers.records import Record, Records, collector_paused
from vqar_pipeline.readers.references import usual_rule
from vqar_pipeline.readers.shards import PathOrHubId, Shards, is_sharded
from vqar_pipeline.readers.tables import column_key
from vqar_pipeline.storage.stamp import Stamp, current_stamp, read_stamp, read_table
from vqar_pipeline.storage.writing import write_lock
from vqar_pipeline.workspace import Workspace

Link = Literal["group", "rephrasing_of"]
Around = Literal["choices", "context", "instruction"]
Answer = Literal["answer", "soft_labels", "rule"]
Role = Literal["question", "id", "image", Answer, Around, Link, Label, "evidence_boxes"]
ROLES = get_args(Role)
HINT = "Name it with --column {role}=NAME."
# Raise it when a file would be read otherwise, so that importing it again does so.
READER = "3"


class ImportConfig(Config):
    questions: PathOrHubId
    part: str | None = None  # of a hub data set or its folder. It may hold a *
    annotations: UserPath | None = None
    images: UserPath | None = None
    columns: dict[Role, str] = {}
    rule: Rule | None = None  # None is the set's own, or else the one that suits its answers
    # By column, the values that a row must have to be imported, and to join its group.
    where: dict[str, list[str | int]] = {}
    group_where: dict[str, list[str | int]] = {}

    def files(self) -> dict[str, Path]:
        single = None if is_sharded(self.questions) else self.questions
        given = {"questions": single, "annotations": self.annotations}
        return {role: path for role, path in given.items() if path}


def import_questions(
    workspace: Workspace,
    split: str,
    config: ImportConfig,
    force: bool = False,
    needs_images: bool = False,
) -> Stamp:
    path = workspace.questions(split)
    sources = {role: file_digest(file) for role, file in config.files().items()}
    shards = None if "questions" in sources else Shards(config.questions, config.part, split)
    if config.part and not shards:
        raise VqarError("--part goes with a hub data set or a folder. --where picks a file's rows.")
    sources |= {"questions": shards.digest()} if shards else {}
    stamp = Stamp(settings=config.plain(), sources=sources | {"reader": READER})
    harmless = path.exists() and _only_adds(read_stamp(path), stamp)
    if current := current_stamp(path, stamp, force or harmless):
        return current
    with write_lock(path), incoming(workspace.images, split) as pictures, collector_paused():
        rows, origin = _read(config, shards, pictures)
        if needs_images and not origin["image_folder"]:
            raise VqarError(f"{config.questions} does not hold its pictures. Give --images DIR.")
        extra = [field for field in OPTIONAL if any(row.get(field.name) for row in rows)]
        table = pa.Table.from_pylist(rows, pa.schema([*SCHEMA, *extra]))
        origin["renumbered"] = origin["numbered"] and path.exists() and _renumbers(path, rows)
        pictures.keep(row["image_id"] for row in rows)
        return write_questions(path, table, stamp.with_(summary=origin))


def _read(
    config: ImportConfig, shards: Shards | None, pictures: Pictures
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The rows, and what the split's summary says of their source."""
    chosen: Any = config.columns
    title = " ".join([config.questions.name, *(shards.parts if shards else ())])
    files = shards.files() if shards else ()
    file = Records(config.questions, ROLES, "questions", chosen, HINT, pictures, files, title)
    notes = None
    if config.annotations:
        others = [role for role in ROLES if role not in ("id", "question")]
        notes = Records(config.annotations, ["id", *others], "annotations", chosen, HINT)
    file.require(*(r for r, name in chosen.items() if name and not (notes and r in notes.columns)))
    file.require(*["group"] * bool(config.group_where))
    if not (records := list(filter(_condition(file, config.where), file.records))):
        raise VqarError(f"No row of {file.path} meets every --where.")
    images, choices = ImageColumn(file), ChoiceReader(file)
    image_ids = images.spellings(records, config.images)
    _say_what_is_read(file, shards)
    if config.where:
        log(f"--where keeps {len(records):,} of {len(file.records):,} rows.")
    wanted = numbered(file, records)
    left_out = _leave_out(wanted, images, bool(image_ids))
    joins = _condition(file, config.group_where)
    rows = split_rows(file, wanted, notes, joins, image_ids, choices)
    _apply_rule(rows, config.rule or _own_rule(file, rows))

    is_whole = "id" not in file.columns or all(map(str.isdecimal, wanted))
    kinds = {"question_id": "id"} if is_whole else {}
    kinds |= {"image_id": "image"}
    folder = Workspace.IMAGES if images.embedded else config.images
    return rows, {
        "image_folder": folder and str(folder),
        "integer_ids": [column for column, role in kinds.items() if file.all_integers(role)],
        "licence": file.table.about.get("license"),
        "numbered": "id" not in file.columns,
        "in_file_order": not (config.where or file.table.unnested),
        **left_out,
    }


def _say_what_is_read(file: Records, shards: Shards | None) -> None:
    used = [f"{role}={file.name_of(role)}" for role in file.columns]
    used += [
        f"{role}={'/'.join(file.names[key] for key in keys)}"
        for role, keys in file.several.items()
        if keys and role not in file.columns
    ]
    if shards and any(shards.parts):
        log(f"Reading the part {abridged(shards.parts)}.")
    log(
        f"Columns: {', '.join(used)}."
        + (f" Not used: {abridged(file.unused(), 15)}." if file.unused() else "")
    )


def _leave_out(wanted: dict[str, Record], images: ImageColumn, are_any: bool) -> dict[str, Any]:
    """Take out the questions that are not about one picture. Returns their counts and ids."""
    several = {
        key
        for key, record in wanted.items()
        if record.number in images.several
        or ("<" in str(record.value("question")) and parts_of(record).pictures > 1)
    }
    unseen = wanted.items() if images.is_optional and are_any else ()
    without = {key for key, record in unseen if not record.key("image")} - several
    reasons = {"several pictures": several, "no picture": without}
    rows = {key: wanted.pop(key) for key in list(wanted) if key in several or key in without}
    if not wanted:
        raise VqarError(
            f"Every question of {images.file.path} has several pictures or none, and vqar asks "
            "about one."
        )
    for reason, keys in reasons.items():
        if places := [record.row.place for key, record in rows.items() if key in keys]:
            log(f"Leaving out {len(places):,} questions that have {reason}: {abridged(places)}.")
    counts = {f"left_out_with_{r.replace(' ', '_')}": len(k) for r, k in reasons.items() if k}
    return counts | ({"left_out_rows": {k: r.number for k, r in rows.items()}} if rows else {})


def _own_rule(file: Records, rows: list[dict[str, Any]]) -> str:
    """An export states it."""
    records = file.records if "rule" in file.columns else ()
    stated = {record.label("rule") or "vqa" for record in records} - {CHOICE}
    if len(stated) > 1 or stated - RULES.keys():
        raise VqarError(
            f"{file.path} states the rules {abridged(sorted(stated))}. Give one --rule."
        )
    return next(iter(stated), None) or file.layout.rule or usual_rule(r["answers"] for r in rows)


def _apply_rule(rows: list[dict[str, Any]], rule: str) -> None:
    """Each row holds its rule, so that it goes wherever the row goes. None is VQA's."""
    for row in rows:
        row["scoring_rule"] = CHOICE if row.get("choices") else None if rule == "vqa" else rule
        if row["scoring_rule"] == "set" and (answers := list(filter(None, row["answers"]))):
            # A list is one answer's items, unless those are lists themselves.
            whole = answers if any("," in each for each in answers) else [", ".join(answers)]
            row["answers"] = list(map(in_order, whole))
    if any(row["scoring_rule"] == rule and row["answers"] for row in rows):
        log("The scoring rule is {} (--rule): {}.".format(*RULES[rule]))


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
