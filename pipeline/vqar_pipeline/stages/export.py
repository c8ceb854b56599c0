"""`vqar export`: a split with its rephrasings and Similar pairs, for use without vqar."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vqar_pipeline.artifacts import similar
from vqar_pipeline.artifacts.augmented import augmented_questions
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import normalise, top_answer
from vqar_pipeline.stages.data_card import data_card
from vqar_pipeline.storage.writing import atomic, refuse_to_overwrite, write_text
from vqar_pipeline.workspace import Workspace

ROWS_AT_ONCE = 128


def export(
    workspace: Workspace,
    split: str,
    form: Literal["parquet", "vqa-json"],
    out: Path,
    force: bool = False,
) -> dict[str, Any]:
    """`out` is a folder, or the main file, which the others then stand beside."""
    opened = Split(workspace, split)
    made = [kind for kind in ("rephrase", "similar") if getattr(workspace, kind)(split).exists()]
    opened.require("questions", *made)
    stamps = {kind: opened.stamp(kind) for kind in ("questions", *made)}
    for kind in sorted({"rephrase", "similar"} - stamps.keys()):
        log(f"There are no {kind} batches to export; `vqar build-batches --mode {kind}` adds them.")
    if "rephrase" in stamps and f"translations/{split}" in stamps["rephrase"].inputs:
        stamps["translations"] = opened.stamp("translations")
    source = stamps["questions"].summary
    questions = augmented_questions(workspace, split, with_generated="rephrase" in stamps)
    questions = _ids_as_given(questions, source["integer_ids"])

    writers: dict[str, Callable[[Path], Any]] = {}
    if form == "parquet":
        writers["questions.parquet"] = lambda path: pq.write_table(questions, path)
    else:
        answered = pc.max(pc.list_value_length(questions["answers"])).as_py()
        for role in ["questions", "annotations"][: 2 if answered else 1]:
            about = (split, source.get("licence"))
            writers[f"{role}.json"] = partial(_write_vqa_json, role, questions, *about)
    pairs = similar.SCHEMA.empty_table()
    if "similar" in stamps:
        pairs = _ids_as_given(similar.read_similar(workspace, split), source["integer_ids"])
        writers["similar.parquet"] = partial(pq.write_table, pairs.replace_schema_metadata())

    paths = _paths(out, [*writers, "README.md"])
    generated = int(pc.count(questions["similarity"]).as_py())
    counts = {
        "originals": questions["rephrasing_of"].null_count,
        "given_rephrasings": source["rephrasings"],
        "generated_rephrasings": generated,
        "similar_pairs": len(pairs),
    }
    files = {name: paths[name].name for name in writers}
    writers["README.md"] = partial(write_text, text=data_card(split, stamps, counts, files))
    refuse_to_overwrite(paths.values(), force)
    with ExitStack() as together:  # a full disk leaves none, which would block the next try
        for name, write in writers.items():
            write(together.enter_context(atomic(paths[name])))
    return counts | {"files": [str(path) for path in paths.values()]}


def _ids_as_given(table: pa.Table, integer_ids: list[str]) -> pa.Table:
    names = set(integer_ids)
    if "question_id" in names:
        names |= {"rephrasing_of", "similar_question_id"}
    fields = [
        field.with_type(pa.int64()) if field.name in names else field for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def _write_vqa_json(role: str, table: pa.Table, split: str, licence: Any, path: Path) -> None:
    wrapper: dict[str, Any] = {
        "info": {"description": f"The split {split} with rephrasings, exported by vqar"},
        "task_type": "Open-Ended",
        "data_type": "mscoco",  # the official tools accept few others
        "data_subtype": split,
        "license": licence or {},
        role: [],
    }
    entry = _annotation
    if role == "questions":
        entry, table = _question, table.drop_columns("answers")
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(wrapper).removesuffix("]}"))
        for start in range(0, len(table), ROWS_AT_ONCE):
            entries = [entry(row) for row in table.slice(start, ROWS_AT_ONCE).to_pylist()]
            file.write(", " * bool(start) + json.dumps(entries)[1:-1])
        file.write("]}")


def _question(row: dict[str, Any]) -> dict[str, Any]:
    extras = ("rephrasing_of", "explanation", "evidence_boxes", "similarity", "source")
    question = {key: row[key] for key in ("question_id", "image_id", "question")}
    return question | {key: row[key] for key in extras if row[key] is not None}


def _annotation(row: dict[str, Any]) -> dict[str, Any]:
    top, answers = top_answer(row["answers"]), row["answers"]
    return {
        **({"soft_labels": dict(row["soft_labels"])} if row.get("soft_labels") else {}),
        **{key: row[key] for key in ("question_id", "image_id")},
        **{key: row[key] or "" for key in ("question_type", "answer_type")},
        "multiple_choice_answer": next((a for a in answers if a and normalise(a) == top), ""),
        "answers": [{"answer": a or "", "answer_id": n} for n, a in enumerate(answers, 1)],
    }


def _paths(out: Path, names: list[str]) -> dict[str, Path]:
    main, *others = names
    if out.is_dir() or out.suffix not in (".parquet", ".json"):
        if out.is_file():
            raise VqarError(f"{out} is a file. Give --out a folder.")
        return {name: out / name for name in names}
    if out.suffix != Path(main).suffix:
        raise VqarError(f"{out} is not a {Path(main).suffix} name. Change it, or --format.")
    return {main: out} | {name: out.with_name(f"{out.stem}.{name}") for name in others}
