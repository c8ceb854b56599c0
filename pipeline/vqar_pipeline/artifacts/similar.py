"""`batches/similar/<split>.parquet`: for each question, like questions on other images."""

import numpy as np
import pyarrow as pa

from vqar_pipeline.storage.stamp import Stamp, read_table, write_table
from vqar_pipeline.workspace import Workspace

SCHEMA = pa.schema(
    {"question_id": pa.string(), "similar_question_id": pa.string(), "similarity": pa.float32()}
)


def write_similar(
    workspace: Workspace,
    split: str,
    question_ids: pa.ChunkedArray,
    pairs: np.ndarray,
    similarities: np.ndarray,
    stamp: Stamp,
) -> Stamp:
    """`pairs` is (n, 2), of positions in `question_ids`."""
    columns = [question_ids.take(pairs[:, 0]), question_ids.take(pairs[:, 1]), similarities]
    return write_table(workspace.similar(split), pa.table(columns, schema=SCHEMA), stamp)


def read_similar(workspace: Workspace, split: str) -> pa.Table:
    return read_table(workspace.similar(split))
