"""`paraphrases/<split>/`: every candidate that a writer gave, with its kind of change.

A wording that got none has a row with no candidate, so it is not tried twice.
"""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.stamp import Stamp, read_table, write_table
from vqar_pipeline.workspace import Workspace

GRAMMAR = "grammar"
SCHEMA = pa.schema({name: pa.string() for name in ("question", "source", "candidate", "kind")})


def paraphrase_folder(workspace: Workspace, split: str) -> ShardFolder:
    return ShardFolder(workspace.paraphrases(split), ".parquet")


def write_shard(
    path: Path, source: str, written: Mapping[str, Mapping[str, str]], stamp: Stamp
) -> None:
    rows = [
        {"question": question, "source": source, "candidate": candidate, "kind": kind}
        for question, kinds in written.items()
        for candidate, kind in kinds.items() or [(None, None)]
    ]
    write_table(path, pa.Table.from_pylist(rows, SCHEMA), stamp)


def read_paraphrases(folder: ShardFolder) -> pa.Table:
    return pa.concat_tables([SCHEMA.empty_table(), *map(read_table, folder.shards())])
