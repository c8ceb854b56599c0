"""`questions/<split>.parquet`: one row for each question, rephrasings included."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.errors import MissingError
from vqar_pipeline.language.rules import CHOICE
from vqar_pipeline.storage.stamp import Stamp, read_stamp, read_table, write_table
from vqar_pipeline.vision.image_names import locate_images
from vqar_pipeline.workspace import Workspace

SCHEMA = pa.schema(
    {
        "question_id": pa.string(),
        "image_id": pa.string(),
        "question": pa.string(),
        "answers": pa.list_(pa.string()),
        "rephrasing_of": pa.string(),
        "answer_type": pa.string(),
        "question_type": pa.string(),
        "explanation": pa.string(),
        "evidence_boxes": pa.list_(pa.list_(pa.float32())),
    }
)
# Further columns, in a split that has a use for them.
OPTIONAL = pa.schema(
    {
        "soft_labels": pa.map_(pa.string(), pa.float64()),  # scores that no ten people give
        "choices": pa.list_(pa.string()),
        "context": pa.string(),
        "instruction": pa.string(),
        "scoring_rule": pa.string(),  # null is VQA's
    }
)
# What a split's summary says of its source. Its parts inherit these.
ORIGIN = (
    "image_folder",  # from the workspace, if it is not absolute
    "integer_ids",  # the id columns that came in as numbers, to be exported as such
    "licence",
    "numbered",  # whether the ids are the rows' numbers
    "renumbered",  # whether any of those has stood for another question before
)


def write_questions(path: Path, table: pa.Table, stamp: Stamp) -> Stamp:
    summary: dict[str, Any] = {
        "questions": len(table),
        "rephrasings": len(table) - table["rephrasing_of"].null_count,
        "answered": pc.sum(pc.greater(pc.list_value_length(table["answers"]), 0)).as_py(),
        "images": pc.count_distinct(table["image_id"]).as_py(),
        "rule": rule_of(table),
    }
    return write_table(path, table, stamp.with_(summary=summary | stamp.summary))


def rule_of(table: pa.Table) -> str:
    """That of the questions without options, if there are any."""
    rules = row_rules(table).unique().to_pylist()
    return next((rule for rule in rules if rule != CHOICE), CHOICE)


def row_rules(table: pa.Table) -> pa.Array | pa.ChunkedArray:
    if "scoring_rule" not in table.column_names:
        return pa.repeat("vqa", len(table))
    return table["scoring_rule"].fill_null("vqa")


def image_folder(workspace: Workspace, split: str) -> Path | None:
    folder = questions_stamp(workspace, split).summary["image_folder"]
    return workspace.root.resolve() / folder if folder else None


def questions_stamp(workspace: Workspace, split: str) -> Stamp:
    if not workspace.questions(split).exists():
        others = f" It has: {', '.join(workspace.splits())}." if workspace.splits() else ""
        raise MissingError(
            f"{workspace.root} has no split named {split}.{others} "
            f"Run `vqar import-questions FILE --split {split}`."
        )
    return read_stamp(workspace.questions(split))


def read_questions(workspace: Workspace, split: str, columns: list[str] | None = None) -> pa.Table:
    questions_stamp(workspace, split)
    return read_table(workspace.questions(split), columns)


def read_originals(workspace: Workspace, split: str) -> pa.Table:
    table = read_questions(workspace, split)
    return table.filter(table["rephrasing_of"].is_null())


def splits_with_images(workspace: Workspace, as_files: bool = True) -> list[str]:
    key = "image_folder" if as_files else "images"
    stamps = {split: questions_stamp(workspace, split) for split in workspace.splits()}
    if not (splits := [split for split in stamps if stamps[split].summary[key]]):
        raise MissingError(
            f"No split in {workspace.root} has images. "
            "Run `vqar import-questions FILE --split train --images DIR`."
        )
    return splits


def image_files(workspace: Workspace, split: str) -> dict[str, Path | None]:
    """Each of the split's images, with its file if there is one."""
    ids = read_questions(workspace, split, ["image_id"])["image_id"].unique().to_pylist()
    if ids == [None]:
        raise MissingError(
            f"The split {split} names no images. Import it with --column image=NAME."
        )
    folder = image_folder(workspace, split)
    found = locate_images(folder, ids) if folder else {}
    return {image_id: found.get(image_id) for image_id in ids}


def lasting_keys(workspace: Workspace, split: str, table: pa.Table) -> pa.ChunkedArray:
    """What draws are seeded and sorted by: the ids, unless sorting the file would change them."""
    if not questions_stamp(workspace, split).summary.get("numbered"):
        return table["question_id"]
    return pc.binary_join_element_wise(table["image_id"].fill_null(""), table["question"], " ")


def natural_order(keys: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The positions that sort texts, with 9 before 10."""
    table = pa.table({"length": pc.binary_length(keys), "key": keys})
    return pc.sort_indices(table, [("length", "ascending"), ("key", "ascending")])
