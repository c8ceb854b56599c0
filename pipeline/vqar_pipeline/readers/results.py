"""Matching the rows of a results file to a split's questions."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.readers.records import Record, Records


def match_rows(file: Records, known: pa.Table, origin: Mapping[str, Any]) -> dict[str, Record]:
    """By id, unless ids are row numbers that have moved. Then by wording and image."""
    records = file.by_id()
    columns = {"question": "question", "image": "image_id"}
    roles = [r for r in columns if r in file.columns and not known[columns[r]].null_count]
    if not (roles or origin.get("renumbered")):
        return records

    def content(values: Mapping[str, Any]) -> tuple[str, ...]:
        texts = {role: str(values[role] or "").strip() for role in roles}
        return tuple(wording_key(text) if r == "question" else text for r, text in texts.items())

    rows = known.select(["question_id", "image_id", "question", "rephrasing_of"]).to_pylist()
    contents = {r["question_id"]: content(r | {"image": r["image_id"]}) for r in rows}
    originals = {row["question_id"]: row["rephrasing_of"] for row in rows}
    places = defaultdict(list)
    for row in rows:
        places[contents[row["question_id"]]].append(row)
    written = {key: content({r: record.value(r) for r in roles}) for key, record in records.items()}
    # Text that is no question of the split, such as a prompt around one, proves nothing.
    misplaced = [
        key
        for key, text in written.items()
        if text in places and text not in (contents.get(key), contents.get(originals.get(key)))
    ]
    if not origin.get("numbered"):
        if misplaced := [key for key in misplaced if key in contents]:
            other = places[written[misplaced[0]]][0]["question_id"]
            raise records[misplaced[0]].error(
                f"it has the id {misplaced[0]}, but the {' and '.join(roles)} of the split's "
                f"{other}. Are these the results of this split"
            )
        return records
    if not (misplaced or origin.get("renumbered")):
        return records
    cause = "The split's ids are row numbers, and its rows are not where they once were"
    unclear = any(len({row["image_id"] for row in alike}) > 1 for alike in places.values())
    if "question" not in roles or unclear:
        raise VqarError(
            f"{cause}, so an id in {file.path} may mean another question. Give that file the "
            f"{'`image_id` and ' * unclear}`question` of each row, or give the questions ids."
        )
    matched = {}
    for key, record in records.items():
        if not places.get(written[key]):
            raise record.error(f"the split has no such question. {cause}, so the id does not tell")
        matched[places[written[key]].pop(0)["question_id"]] = record
    return matched
