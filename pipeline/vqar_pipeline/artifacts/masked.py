"""`masked/<split>.parquet`: an unrelated object for each question that has one.

The feature store `masked/<split>/` beside it holds the image's regions, under `key`, as they were
extracted with that object painted over.
"""

from typing import Any

import pyarrow as pa

from vqar_pipeline.storage.stamp import Stamp, write_table
from vqar_pipeline.workspace import Workspace

SCHEMA = pa.schema(
    {
        "question_id": pa.string(),
        "key": pa.string(),
        "label": pa.string(),
        "box": pa.list_(pa.float32()),
    }
)


def write_masked(
    workspace: Workspace, split: str, rows: list[dict[str, Any]], stamp: Stamp
) -> Stamp:
    return write_table(workspace.masked(split), pa.Table.from_pylist(rows, SCHEMA), stamp)
