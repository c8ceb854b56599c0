"""Matching the rows of a results file to a split's questions."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.language.answers import normalise
from vqar_pipeline.language.words import wording_key
from vqar_pipeline.readers.prompts import taken_apart
from vqar_pipeline.readers.records import Record, Records
from vqar_pipeline.vision.image_names import ImageName
from vqar_pipeline.workspace import Workspace


def match_rows(file: Records, known: pa.Table, origin: Mapping[str, Any]) -> dict[str, Record]:
    """By id. Where that cannot tell, by wording and image, or by lmms-eval's count of the rows.

    Rows that answer questions which the import left out are dropped.
    """
    left_out = origin.get("left_out_rows", {})
    if origin["image_folder"] == str(Workspace.IMAGES) and "image" not in file.chosen:
        file.columns.pop("image", None)  # the split's are named by their contents
    keyed = file.with_ids() if "id" in file.columns else []
    shared = {key for key, count in Counter(key for key, _ in keyed).items() if count > 1}
    ids = set(known["question_id"].to_pylist()) if shared else set()
    if not keyed or any(f"{key}-1" in ids and key not in ids for key in shared):
        keyed = _without_ids(file, known, origin)
        return {key: record for key, record in file.by_id(keyed).items() if key not in left_out}
    records = file.by_id([pair for pair in keyed if pair[0] not in left_out])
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


def _without_ids(
    file: Records, known: pa.Table, origin: Mapping[str, Any]
) -> list[tuple[str, Record]]:
    """An id that the import had to number narrows the search, and no more."""
    rows = known.select(["question_id", "image_id", "question", "answers", "source"]).to_pylist()
    by_wording, by_id = defaultdict(list), defaultdict(list)
    for row in rows:
        by_wording[wording_key(row["question"])].append(row)
        for key in {row["question_id"], row["question_id"].rpartition("-")[0]}:
            by_id[key].append(row)
    in_order = _in_file_order(rows, origin) if "position" in file.columns else {}
    if "question" not in file.columns and not in_order:
        lacks = "repeats ids" if "id" in file.columns else "has no id column (question_id or id)"
        raise VqarError(
            f"{file.path} {lacks}, and has no question to tell its rows by. Its columns are "
            f"{abridged(file.names.values(), 15)}. Name one with --column id=NAME or question=NAME."
        )

    def candidates(record: Record) -> list[dict[str, Any]]:
        text = str(record.value("question") or "")
        placed = in_order.get(record.key("position") or "")
        if placed and _is_about(record, text, placed):
            return [placed]
        found = (
            by_wording.get(wording_key(text)) or by_wording[wording_key(taken_apart(text).question)]
        )
        if key := record.key("id"):
            own = by_id.get(key, [])
            found = own if len(own) == 1 else [row for row in found if row in own]
        if image := record.key("image"):
            name = ImageName.of(image)
            found = [r for r in found if not name.contradicts(ImageName.of(r["image_id"] or image))]
        return found

    keyed = []
    for record in file.records:
        if len(found := candidates(record)) > 1:
            raise record.error(
                f"it could answer {abridged((row['question_id'] for row in found), 5, ' or ')}. "
                "Give the file the `question_id` or the `image_id` of each row"
            )
        keyed.append((found[0]["question_id"] if found else record.row.place, record))
    return keyed


def _in_file_order(
    rows: list[dict[str, Any]], origin: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """By their place in the question file, from 0. A sample or a carved part has lost those."""
    if not origin.get("in_file_order"):
        return {}
    given = iter([row for row in rows if row["source"] in ("original", "given")])
    left_out = {number - 1: key for key, number in origin.get("left_out_rows", {}).items()}
    return {
        str(place): {"question_id": left_out[place], "question": "", "answers": []}
        if place in left_out
        else next(given)
        for place in range(origin["questions"] + len(left_out))
    }


def _is_about(record: Record, prompt: str, row: dict[str, Any]) -> bool:
    """The prompt holds the question. Without a prompt, the row's `target` must be its answer."""
    if prompt:
        return wording_key(row["question"]) in wording_key(prompt) or (
            wording_key(row["question"]) == wording_key(taken_apart(prompt).question)
        )
    target = str(record.value("target") or "")
    is_a_mark = re.fullmatch(r"[A-Z]?", target)  # of an option, or none at all
    answers = [normalise(answer) for answer in row["answers"] if answer]
    return bool(is_a_mark or not answers) or any(each in normalise(target) for each in answers)
