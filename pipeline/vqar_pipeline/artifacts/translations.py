"""`translations/<split>/`: every round trip as it came back, good or bad.

A wording that a pivot gave nothing for has a row with no candidate, so it is not tried twice.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.stamp import Stamp, read_table, write_table
from vqar_pipeline.workspace import Workspace

SCHEMA = pa.schema({"question": pa.string(), "pivot": pa.string(), "candidate": pa.string()})


def translation_folder(workspace: Workspace, split: str) -> ShardFolder:
    return ShardFolder(workspace.translations(split), ".parquet")


def write_shard(
    path: Path, pivot: str, round_trips: Sequence[tuple[str, Sequence[str]]], stamp: Stamp
) -> None:
    rows = [
        {"question": question, "pivot": pivot, "candidate": candidate}
        for question, candidates in round_trips
        for candidate in candidates or (None,)
    ]
    write_table(path, pa.Table.from_pylist(rows, SCHEMA), stamp)


def read_translations(workspace: Workspace, split: str) -> pa.Table:
    return read_shards(translation_folder(workspace, split))


def read_shards(folder: ShardFolder) -> pa.Table:
    return pa.concat_tables([SCHEMA.empty_table(), *map(read_table, folder.shards())])


def candidates(table: pa.Table) -> Iterator[tuple[str, str | None, str]]:
    """(question, candidate, pivot), a few thousand rows in Python objects at a time."""
    for batch in table.select(["question", "candidate", "pivot"]).to_batches(8192):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
