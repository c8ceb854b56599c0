"""`vqar export`: a split with its rephrasings, as tables or conversations, for use without vqar."""

import json
import os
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
from vqar_pipeline.artifacts.edits import read_edits
from vqar_pipeline.artifacts.images import SplitImages
from vqar_pipeline.artifacts.split import CANDIDATES, COMMANDS, Split
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import spelt_top_answer
from vqar_pipeline.language.prompts import SHORT_ANSWER_PROMPT, Framing
from vqar_pipeline.stages import export_chats
from vqar_pipeline.stages.data_card import data_card
from vqar_pipeline.stages.export_pictures import Wanted, remove_others, write_pictures
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.storage.writing import atomic, refuse_to_overwrite, write_text
from vqar_pipeline.workspace import Workspace

ROWS_AT_ONCE = 128


Form = Literal["parquet", "vqa-json", "trl", "sharegpt"]
Writers = dict[str, Callable[[Path], Any]]  # by file name, the main one first
PICTURES, CARD = "pictures", "README.md"


def export(
    workspace: Workspace,
    split: str,
    form: Form,
    out: Path,
    force: bool = False,
    images: bool = False,
    prompt: str | None = None,
) -> dict[str, Any]:
    """`out` is a folder, or the main file, which the others then stand beside.

    The conversations always come with their pictures, and the tables only with `images`.
    """
    opened, is_chat = Split(workspace, split), form in export_chats.LAYOUTS
    optional = ("rephrase", "edits" if is_chat else "similar")
    made = [kind for kind in optional if getattr(workspace, kind)(split).exists()]
    opened.require("questions", *made)
    stamps = {kind: opened.stamp(kind) for kind in ("questions", *made)}
    for kind in (kind for kind in optional if kind not in made):
        command = COMMANDS[kind].format(split=split)
        log(f"There is no {kind}/{split} to export. `{command}` makes it.")
    sifted = stamps["rephrase"].inputs if "rephrase" in stamps else {}
    stamps |= {kind: opened.stamp(kind) for kind in CANDIDATES if f"{kind}/{split}" in sifted}
    if (is_chat or images) and not opened.images.folder:
        raise VqarError(f"The split {split} has no image files. Import it with --images DIR.")
    questions = augmented_questions(workspace, split, with_generated="rephrase" in stamps)
    counts = {
        "originals": questions["rephrasing_of"].null_count,
        "given_rephrasings": stamps["questions"].summary["rephrasings"],
        "generated_rephrasings": int(pc.count(questions["similarity"]).as_py()),
    }

    names = _file_names(form, stamps)
    paths = _paths(out, [*names, CARD, PICTURES, "similar.parquet"])
    refuse_to_overwrite((paths[name] for name in (*names, CARD, "similar.parquet")), force)
    if is_chat:
        rows = list(export_chats.examples(questions, read_edits(opened)))
        if not rows:
            raise VqarError(f"The split {split} has no answers to train on.")
        pictures = write_pictures(opened.images, (row.picture for row in rows), paths[PICTURES])
        rows = [row for row in rows if row.picture in pictures]
        edited = sum(bool(row.picture[1]) for row in rows)
        counts |= {"conversations": len(rows), "on_edited_pictures": edited}
        counts["left_out"] = len(questions) - len(rows) + edited
        writers = export_chats.writers(form, split, rows, pictures, prompt or SHORT_ANSWER_PROMPT)
    else:
        wanted = ((image_id, None) for image_id in opened.images.ids)
        pictures = write_pictures(opened.images, wanted, paths[PICTURES]) if images else {}
        questions = _with_image_paths(questions, opened.images, pictures if images else None)
        writers, counts["similar_pairs"] = _tables(opened, questions, names)
    files = {name: paths[name].name for name in writers}
    card = data_card(split, stamps, counts, files, bool(pictures), form)
    with ExitStack() as together:  # a full disk leaves none, which would block the next try
        for name, write in (writers | {CARD: partial(write_text, text=card)}).items():
            write(together.enter_context(atomic(paths[name])))
    remove_others(paths[PICTURES], pictures.values())
    if "similar.parquet" not in names:  # an earlier export's
        paths["similar.parquet"].unlink(missing_ok=True)
    return counts | {"files": [str(paths[name]) for name in (*names, CARD)]}


def _file_names(form: Form, stamps: dict[str, Stamp]) -> list[str]:
    if form in export_chats.LAYOUTS:
        return [export_chats.MAIN_FILES[form], *["dataset_info.json"] * (form == "sharegpt")]
    answered = stamps["questions"].summary["answered"]
    names = ["questions.json", *["annotations.json"] * bool(answered)]
    return (["questions.parquet"] if form == "parquet" else names) + ["similar.parquet"] * (
        "similar" in stamps
    )


def _with_image_paths(
    questions: pa.Table, images: SplitImages, copied: dict[Wanted, str] | None
) -> pa.Table:
    """From the set's root, or if nothing was copied from the folder of the split's images."""
    if not images.folder:
        return questions
    if copied is None:
        found = {key: path for key, path in images.files.items() if path}
        paths = {
            key: Path(os.path.relpath(path, images.folder)).as_posix()
            for key, path in found.items()
        }
    else:
        paths = {image_id: path for (image_id, _), path in copied.items()}
    column = pa.array(map(paths.get, questions["image_id"].to_pylist()), pa.string())
    return questions.append_column("image_path", column)


def _tables(split: Split, questions: pa.Table, names: list[str]) -> tuple[Writers, int]:
    """And the number of Similar pairs."""
    source, pairs = split.stamp().summary, similar.SCHEMA.empty_table()
    questions = _ids_as_given(questions, source["integer_ids"])
    if "similar.parquet" in names:
        pairs = _ids_as_given(
            similar.read_similar(split.workspace, split.name), source["integer_ids"]
        )
    about = (questions, split.name, source.get("licence"))
    writers: Writers = {
        "questions.parquet": partial(pq.write_table, questions),
        "questions.json": partial(_write_vqa_json, "questions", *about),
        "annotations.json": partial(_write_vqa_json, "annotations", *about),
        "similar.parquet": partial(pq.write_table, pairs.replace_schema_metadata()),
    }
    return {name: writers[name] for name in names}, len(pairs)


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
    extras = (
        "rephrasing_of",
        "explanation",
        "evidence_boxes",
        *Framing._fields,
        "scoring_rule",
        "similarity",
        "source",
        "kind",
        "image_path",
    )
    question = {key: row[key] for key in ("question_id", "image_id", "question")}
    return question | {key: row[key] for key in extras if row.get(key) is not None}


def _annotation(row: dict[str, Any]) -> dict[str, Any]:
    answers = row["answers"]
    return {
        **({"soft_labels": dict(row["soft_labels"])} if row.get("soft_labels") else {}),
        **{key: row[key] for key in ("question_id", "image_id")},
        **{key: row[key] or "" for key in ("question_type", "answer_type")},
        "multiple_choice_answer": spelt_top_answer(answers) or "",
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
