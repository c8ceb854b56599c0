"""What the page shows of the pipeline's work: rephrasings, Similar groups and regions."""

import random
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.overlap import DEFAULT_MAX_OVERLAP, read_overlap
from vqar_pipeline.artifacts.paraphrases import read_paraphrases
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.rephrasings import read_rephrasings
from vqar_pipeline.artifacts.similar import read_similar
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.artifacts.translations import read_translations
from vqar_pipeline.errors import MissingError, StaleError
from vqar_pipeline.language.answers import top_answer
from vqar_pipeline.storage.stamp import read_table
from vqar_trainer.report.pictures import Thumbnails

SAMPLES = 12
REASONS = {
    "unchanged": "is the question again",
    "similarity": "is too unlike the question",
    "meaning": "may ask something else, as the entailment model reads it",
    "scope": 'changes "all", "any" or "only"',
    "tense": "asks about another time, or about what could be",
    "comparison": "compares something else",
    "grammar": "puts the same words together in another sense",
    "garbled": "is garbled",
    "content": "adds, drops or changes a word that matters",
    "question kind": "asks another kind of question",
    "negation": "adds or drops a negation",
    "number": "changes a number",
    "symbol": "changes a sign or symbol",
    "quotation": "changes quoted text",
    "colour": "changes a colour",
    "side": "changes a side or direction",
    "preposition": "changes a preposition",
    "roles": "changes who does what",
    "too long": "is too long",
    "empty": "is empty",
    "not a question of the split": "rephrases no question of this split",
}


def sample(count: int, size: int = SAMPLES) -> list[int]:
    return random.Random(0).sample(range(count), min(size, count))


def _rows(table: pa.Table, positions: Any) -> list[dict[str, Any]]:
    return table.take(np.asarray(positions, int)).to_pylist()


def pipeline_samples(split: Split, uris: list[str]) -> dict[str, Any]:
    """A part for each artifact that is current, and the reason for each that is stale."""
    parts: dict[str, Any] = {"split": split.name, "stale": []}
    makers = {"rephrase": _rephrase, "similar": _similar, "overlap": _overlap}
    thumbnail = Thumbnails(split, uris)
    for kind, make in makers.items():
        try:
            split.require(kind)
        except StaleError as error:
            parts["stale"].append(str(error))
        except MissingError:
            continue
        else:
            parts[kind] = split.stamp(kind).summary | make(split, thumbnail)
    return parts | {"shown": bool(parts["stale"] or parts.keys() & makers)}


def _rephrase(split: Split, _: Thumbnails) -> dict[str, Any]:
    workspace, name, stamp = split.workspace, split.name, split.stamp("rephrase")
    kept, rejects = read_rephrasings(workspace, name), read_table(workspace.rejects(name))
    reasons = [reason for reason in stamp.summary["rejected"] if reason != "unchanged"]
    by_reason = (rejects.filter(pc.field("reason") == reason) for reason in reasons)

    def wordings_by(table: pa.Table, column: str) -> Counter[str]:
        distinct = table.group_by([column, "question"], use_threads=False).aggregate([])
        return Counter(distinct[column].to_pylist())

    served = wordings_by(kept, "source")
    if not stamp.settings.get("candidates"):
        tried = Counter[str]()
        if f"paraphrases/{name}" in stamp.inputs:
            tried += wordings_by(read_paraphrases(split.shards("paraphrases")), "source")
        if f"translations/{name}" in stamp.inputs:
            tried += wordings_by(read_translations(workspace, name), "pivot")
    else:
        both = [table.select(["source", "question"]) for table in (kept, rejects)]
        tried = wordings_by(pa.concat_tables(both), "source")
    return {
        "kept": _rows(kept, sample(len(kept))),
        # Candidates are judged once for a wording, however many questions have it.
        "kept_count": len(kept.group_by(["question", "rephrasing"]).aggregate([])),
        "reasons": REASONS,
        "rejects": [row for table in by_reason for row in _rows(table, sample(len(table), 2))],
        "sources": [(name, count, served[name]) for name, count in tried.most_common(120)],
    }


def _similar(split: Split, thumbnail: Thumbnails) -> dict[str, Any]:
    pairs, questions = (
        read(split.workspace, split.name) for read in (read_similar, read_questions)
    )
    anchors, groups = pairs["question_id"].unique(), []
    for anchor in (anchors[position] for position in sample(len(anchors), SAMPLES // 2)):
        others = pairs.filter(pc.field("question_id") == anchor)["similar_question_id"][:3]
        ids = pa.array([anchor.as_py(), *others.to_pylist()])
        rows = _rows(questions, pc.index_in(ids, questions["question_id"]))
        groups.append(
            [(thumbnail(r["image_id"]), r["question"], top_answer(r["answers"])) for r in rows]
        )
    return {"groups": groups}


def _overlap(split: Split, thumbnail: Thumbnails) -> dict[str, Any]:
    store, questions = split.store, read_questions(split.workspace, split.name)
    index = read_overlap(split.workspace, [split.name], store.max_regions, len(store.label_names))
    replaceable, pictures = index.replaceable(DEFAULT_MAX_OVERLAP), []
    candidates = np.flatnonzero(index.relatedness.any(axis=1))
    positions = candidates[sample(len(candidates))]
    for position, row in zip(positions, _rows(questions, positions), strict=True):
        regions = store.regions(row["image_id"])
        kinds = np.select(
            [index.relatedness[position] > 0, replaceable[position], index.background[position]],
            ["related", "replaceable", "background"],
            "object",
        )
        boxes = zip(kinds.tolist(), regions.boxes.round(1).tolist(), regions.labels, strict=False)
        # The best regions come last, to lie on top.
        named = [(kind, box, store.label_names[label]) for kind, box, label in boxes][::-1]
        picture = {"image": thumbnail(row["image_id"]), "size": regions.image_size, "boxes": named}
        pictures.append(
            picture | {"question": row["question"], "answer": top_answer(row["answers"])}
        )
    return {"pictures": pictures}
