"""`batches/rephrase/<split>.parquet`, and the rejected candidates in `rejects/` beside it."""

from typing import Any

import pyarrow as pa

from vqar_pipeline.language.changes import kind_of_change
from vqar_pipeline.storage.stamp import Stamp, read_table, write_table
from vqar_pipeline.storage.writing import atomic
from vqar_pipeline.workspace import Workspace

SCHEMA = pa.schema(
    {
        "question_id": pa.string(),
        "image_id": pa.string(),
        "question": pa.string(),
        "rephrasing": pa.string(),
        "similarity": pa.float32(),
        "source": pa.string(),
        "kind": pa.string(),
    }
)
REJECTS_SCHEMA = pa.schema(
    {
        "question": pa.string(),
        "candidate": pa.string(),
        "source": pa.string(),
        "similarity": pa.float32(),
        "reason": pa.string(),
    }
)


def write_rephrasings(
    workspace: Workspace,
    split: str,
    kept: list[dict[str, Any]],
    rejects: list[dict[str, Any]],
    stamp: Stamp,
) -> Stamp:
    # A full disk changes neither file, and the one that marks the work as done gets its name last.
    with atomic(workspace.rephrase(split)) as partial:
        written = write_table(partial, pa.Table.from_pylist(kept, SCHEMA), stamp)
        write_table(workspace.rejects(split), pa.Table.from_pylist(rejects, REJECTS_SCHEMA), stamp)
    return written


def read_rephrasings(workspace: Workspace, split: str) -> pa.Table:
    return with_kinds(read_table(workspace.rephrase(split)))


def with_kinds(table: pa.Table) -> pa.Table:
    """The migration of 0.1.0's files, which have no `kind`."""
    if "kind" in table.column_names:
        return table
    kinds = map(kind_of_change, table["question"].to_pylist(), table["rephrasing"].to_pylist())
    return table.append_column("kind", pa.array(kinds, pa.string()))
