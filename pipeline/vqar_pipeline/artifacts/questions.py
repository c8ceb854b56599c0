"""`questions/<split>.parquet`: one row for each question, rephrasings included."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.stamp import Stamp, read_stamp, read_table, write_table
from vqar_pipeline.errors import MissingError
from vqar_pipeline.images import locate_images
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


def write_questions(
    workspace: Workspace,
    split: str,
    table: pa.Table,
    stamp: Stamp,
    images: Path | str | None,
    integer_ids: Sequence[str],
) -> Stamp:
    """`integer_ids` names the id columns that came in as numbers, to be exported as such."""
    summary: dict[str, Any] = {
        "questions": len(table),
        "rephrasings": len(table) - table["rephrasing_of"].null_count,
        "answered": pc.sum(pc.greater(pc.list_value_length(table["answers"]), 0)).as_py(),
        "images": pc.count_distinct(table["image_id"]).as_py(),
        "image_folder": images and str(images),
        "integer_ids": list(integer_ids),
    }
    stamp = stamp.with_(summary=summary | stamp.summary)
    return write_table(workspace.questions(split), table.cast(SCHEMA), stamp)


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
    folder = questions_stamp(workspace, split).summary["image_folder"]
    found = locate_images(Path(folder), ids) if folder else {}
    return {image_id: found.get(image_id) for image_id in ids}
