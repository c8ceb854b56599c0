"""`answers/<identity>/`: a system's replies as it gave them, by picture and wording.

They belong to no split, so nothing is asked twice, and a new scoring rule needs no model.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.storage.shards import ShardFolder
from vqar_pipeline.storage.stamp import Stamp, read_table, write_table
from vqar_pipeline.workspace import Workspace

SCHEMA = pa.schema(
    {
        "picture": pa.string(),  # the image's digest, and the key of any edit
        "question": pa.string(),
        "reply": pa.string(),  # null where the picture could not be read
        "cut_off": pa.bool_(),
    }
)


class Reply(NamedTuple):
    text: str | None
    cut_off: bool = False  # by the limit on its length


Replies = dict[tuple[str, str], Reply]  # by picture and question


def answer_folder(workspace: Workspace, identity: Mapping[str, Any]) -> ShardFolder:
    return ShardFolder(workspace.answers(fingerprint(identity)), ".parquet")


def write_replies(path: Path, replies: Replies, stamp: Stamp) -> None:
    rows = [dict(zip(SCHEMA.names, (*key, *replies[key]), strict=True)) for key in sorted(replies)]
    write_table(path, pa.Table.from_pylist(rows, SCHEMA), stamp)


def read_replies(shards: Sequence[Path]) -> Replies:
    rows = (row for shard in shards for row in read_table(shard).to_pylist())
    return {(r["picture"], r["question"]): Reply(r["reply"], r["cut_off"]) for r in rows}
