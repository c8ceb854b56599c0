"""A split together with the rephrasings that were made of it, as one table of questions."""

import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.rephrasings import read_rephrasings
from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.workspace import Workspace

# Rephrasings' ids lie from here to 2^53, the most that a double, and so JavaScript, holds exactly.
FIRST_NEW_ID = 2**52


def augmented_questions(workspace: Workspace, split: str, with_generated: bool) -> pa.Table:
    """The split's rows, each followed by the rephrasings that were made of it."""
    given = read_questions(workspace, split).replace_schema_metadata()
    sources = pc.if_else(given["rephrasing_of"].is_null(), "original", "given")
    table = given.append_column("similarity", pa.nulls(len(given), pa.float32()))
    table = table.append_column("source", sources)
    table = table.append_column("kind", pa.nulls(len(given), pa.string()))
    if not with_generated:
        return table
    made = read_rephrasings(workspace, split)
    made = made.filter(pc.is_in(made["question_id"], given["question_id"]))
    originals = pc.index_in(made["question_id"], given["question_id"])
    ids = generated_ids(made, given["question_id"].to_pylist())
    copies = table.take(originals)
    columns = {name: copies[name] for name in table.column_names} | {
        "question_id": pa.array(ids, pa.string()),
        "question": made["rephrasing"],
        "rephrasing_of": made["question_id"],
        "similarity": made["similarity"],
        "source": made["source"],
        "kind": made["kind"],
    }
    positions = pa.chunked_array([pa.array(range(len(table)), pa.int32()), *originals.chunks])
    both = pa.concat_tables([table, pa.table(columns, table.schema)])
    return both.take(pc.sort_indices(positions))


def generated_ids(rephrasings: pa.Table, given_ids: list[str]) -> list[str]:
    """From the original's id and the text, so that they are the same in every export."""
    taken, ids = set(given_ids), []
    columns = (rephrasings[name].to_pylist() for name in ("question_id", "rephrasing"))
    for pair in zip(*columns, strict=True):
        number = FIRST_NEW_ID + int(fingerprint(pair), 16) % (FIRST_NEW_ID - 2**20)
        while str(number) in taken:
            number += 1
        taken.add(str(number))
        ids.append(str(number))
    return ids
