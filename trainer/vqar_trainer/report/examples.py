"""What the page shows of single questions: contradictions, and samples of the pipeline's work."""

import base64
import io
import random
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.overlap import DEFAULT_MAX_OVERLAP, read_overlap
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.rephrasings import read_rephrasings
from vqar_pipeline.artifacts.similar import read_similar
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.artifacts.translations import read_translations
from vqar_pipeline.errors import MissingError, StaleError
from vqar_pipeline.language.answers import top_answer
from vqar_pipeline.storage.stamp import read_table
from vqar_pipeline.vision.images import UNREADABLE, open_image
from vqar_trainer.evaluation.questions import QuestionSet
from vqar_trainer.report.comparison import Compared

MAX_GROUPS = 300
MAX_WORDINGS = 8
SAMPLES = 12
THUMBNAIL = 280


class Thumbnails:
    """A split's images as data URIs, each held once."""

    def __init__(self, split: Split, uris: list[str]) -> None:
        self.uris, self._numbers = uris, dict[str, int | None]()
        self.files = split.images.files if split.images.ids else {}

    def __call__(self, image_id: str) -> int | None:
        """Its position in `uris`."""
        if image_id not in self._numbers and (path := self.files.get(image_id)):
            try:
                image = open_image(path)
            except UNREADABLE:
                return None
            image.thumbnail((THUMBNAIL, THUMBNAIL))
            image.save(jpeg := io.BytesIO(), "JPEG", quality=70)
            self._numbers[image_id] = len(self.uris)
            self.uris.append("data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode())
        return self._numbers.get(image_id)


def _sample(count: int, size: int = SAMPLES) -> list[int]:
    return random.Random(0).sample(range(count), min(size, count))


def _rows(table: pa.Table, positions: Any) -> list[dict[str, Any]]:
    return table.take(np.asarray(positions, int)).to_pylist()


def contradictions(
    questions: QuestionSet, systems: list[Compared], uris: list[str]
) -> dict[str, Any]:
    """The groups in which some system's first seed gives more than one answer."""
    answers = [system.outcomes[0].answers for system in systems]
    split_by = [set(np.flatnonzero(questions.contradicts(own)).tolist()) for own in answers]
    found = sorted(set().union(*split_by))
    scores = [questions.vqa_scores(own) for own in answers] if found else []
    thumbnail, shown = Thumbnails(questions.split, uris), []
    for group in (found[position] for position in _sample(len(found), MAX_GROUPS)):
        members = [group, *(row for row in (questions.group == group).nonzero()[0] if row != group)]
        rows = _rows(questions.table, members[:MAX_WORDINGS])
        shown.append(
            {
                "image": thumbnail(rows[0]["image_id"]),
                "truth": top_answer(rows[0]["answers"]),
                "type": rows[0]["answer_type"] or "",
                "split_by": [n for n, groups in enumerate(split_by) if group in groups],
                "wordings": [
                    (
                        row["question"],
                        [(a[i], s[i] > 0) for a, s in zip(answers, scores, strict=True)],
                    )
                    for row, i in zip(rows, members, strict=False)
                ],
            }
        )
    return {
        "total": len(found),
        "groups": shown,
        "types": sorted({g["type"] for g in shown} - {""}),
    }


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
    return parts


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
        tried = wordings_by(read_translations(workspace, name), "pivot")
    else:
        both = [table.select(["source", "question"]) for table in (kept, rejects)]
        tried = wordings_by(pa.concat_tables(both), "source")
    return {
        "kept": _rows(kept, _sample(len(kept))),
        "rejects": [row for table in by_reason for row in _rows(table, _sample(len(table), 2))],
        "pivots": [(name, count, served[name]) for name, count in tried.most_common(120)],
    }


def _similar(split: Split, thumbnail: Thumbnails) -> dict[str, Any]:
    pairs, questions = (
        read(split.workspace, split.name) for read in (read_similar, read_questions)
    )
    anchors, groups = pairs["question_id"].unique(), []
    for anchor in (anchors[position] for position in _sample(len(anchors), SAMPLES // 2)):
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
    positions = candidates[_sample(len(candidates))]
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
