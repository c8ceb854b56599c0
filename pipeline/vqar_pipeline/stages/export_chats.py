"""A split as conversations, in the layouts that TRL, LLaMA-Factory and ms-swift train on."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from vqar_pipeline.artifacts.edits import Plan
from vqar_pipeline.language.answers import spelt_top_answer
from vqar_pipeline.language.choices import letter_of
from vqar_pipeline.language.prompts import Framing, fill
from vqar_pipeline.stages.export_pictures import Wanted
from vqar_pipeline.storage.writing import write_json

# The trainers count these in the text, and want a file for each.
TAGS = re.compile(r"<(image|video|audio)>")


class Example(NamedTuple):
    question_id: str
    group: str  # its original's id
    question: str
    answer: str
    picture: Wanted


def examples(questions: pa.Table, edits: Plan) -> Iterator[Example]:
    """Each wording on its image, and each original on the edits that keep its answer."""
    for batch in questions.to_batches(4096):
        for row in batch.to_pylist():
            if not (answer := spelt_top_answer(row["answers"])):
                continue
            key, framing = row["question_id"], Framing.of(row)
            if framing.choices:
                answer = letter_of(answer, framing.choices)
            texts = framing.around(row["question"]), _untagged(answer)
            plain = Example(key, row["rephrasing_of"] or key, *texts, (row["image_id"], None))
            yield plain
            for kind in ("masked", "swapped"):
                if edit := edits.get(kind, {}).get(key):
                    yield plain._replace(picture=(row["image_id"], edit))


def _untagged(text: str) -> str:
    return TAGS.sub("", text).strip()


def writers(
    form: str, split: str, rows: Sequence[Example], paths: Mapping[Wanted, str], prompt: str
) -> dict[str, Callable[[Path], Any]]:
    """By file name, the main one first."""

    def write_rows(path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            for row in rows:
                edit = row.picture[1]
                about = {"question_id": row.question_id, "group": row.group}
                asked = fill(prompt, row.question, _untagged)
                chat = LAYOUTS[form](asked, row.answer, paths[row.picture])
                file.write(json.dumps(chat | about | {"edit": edit.kind if edit else ""}) + "\n")

    if form == "trl":
        return {MAIN_FILES[form]: write_rows}
    tags = {
        "role_tag": "role",
        "content_tag": "content",
        "user_tag": "user",
        "assistant_tag": "assistant",
    }
    entry = {"file_name": MAIN_FILES[form], "formatting": "sharegpt", "tags": tags}
    entry |= {"columns": {"messages": "messages", "images": "images"}}
    return {
        MAIN_FILES[form]: write_rows,
        "dataset_info.json": partial(write_json, value={split: entry}),
    }


def _trl(prompt: str, answer: str, path: str) -> dict[str, Any]:
    """`datasets` opens `file_names` as the column `images`, wherever the folder is."""
    return {
        "file_names": [path],
        "image_path": path,
        "prompt": [{"role": "user", "content": prompt}],
        "completion": [{"role": "assistant", "content": answer}],
    }


def _sharegpt(prompt: str, answer: str, path: str) -> dict[str, Any]:
    turns = (("user", f"<image>{prompt}"), ("assistant", answer))
    return {"messages": [{"role": role, "content": text} for role, text in turns], "images": [path]}


LAYOUTS = {"trl": _trl, "sharegpt": _sharegpt}
MAIN_FILES = {"trl": "metadata.jsonl", "sharegpt": "data.jsonl"}
