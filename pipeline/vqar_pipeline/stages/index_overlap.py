"""`vqar index-overlap`: the related, background and safely replaceable regions of each question."""

from functools import lru_cache

import numpy as np
from pydantic import Field

from vqar_pipeline.answers import top_answer
from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.overlap import DEFAULT_MAX_OVERLAP, empty_index, write_overlap
from vqar_pipeline.artifacts.questions import read_questions
from vqar_pipeline.artifacts.stamp import Stamp, current_stamp
from vqar_pipeline.boxes import best_iou, covered_share
from vqar_pipeline.config import Config
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.relatedness import LabelMatcher
from vqar_pipeline.progress import progress
from vqar_pipeline.workspace import Workspace


class OverlapConfig(Config):
    # A region whose best object score is under this is background.
    score_floor: float = Field(0.2, ge=0, le=1)


def index_overlap(
    workspace: Workspace, split: str, config: OverlapConfig, force: bool = False
) -> Stamp:
    freshness = Freshness(workspace)
    inputs = freshness.require([f"questions/{split}", f"features/{split}"])
    stamp = Stamp(settings=config.plain(), inputs=inputs)
    if current := current_stamp(workspace.overlap(split), stamp, force):
        return current

    store = freshness.store
    if not store.label_names:
        raise VqarError(
            f"The features in {store.path} have no labels, so no region can be matched to a "
            "question. `vqar train` needs no index for most recipes; `robust` does without it."
        )
    questions = read_questions(workspace, split)
    images = store.rows(questions["image_id"].to_pylist())
    present = np.arange(store.max_regions) < store.region_counts[:, None]
    background = present & ((store.background > store.scores) | (store.scores < config.score_floor))
    objects = present & ~background
    matcher = LabelMatcher(store.label_names)

    def strengths(*texts: str) -> np.ndarray:
        by_label = np.zeros(len(store.label_names), np.float32)
        found = matcher.match(*texts)
        by_label[list(found)] = list(found.values())
        return by_label

    @lru_cache(maxsize=1024)  # an image's questions mostly share their related regions
    def overlap(image: int, related: tuple[int, ...]) -> np.ndarray:
        return covered_share(store.boxes[image], store.boxes[image, list(related)])

    index = empty_index(len(questions), store.max_regions, len(store.label_names))
    index.background[:] = background[images]
    rows = (row for batch in questions.to_batches(4096) for row in batch.to_pylist())
    with progress(f"Indexing {split}", len(questions), "questions") as advance:
        for position, (row, image) in enumerate(zip(rows, images, strict=True)):
            labels = store.labels[image]
            named = strengths(row["question"], top_answer(row["answers"]) or "")
            index.named_labels[position] = np.packbits(named > 0)
            index.relatedness[position] = named[labels] * objects[image]
            if related := tuple(index.relatedness[position].nonzero()[0]):
                index.overlap[position] = overlap(image, related)
            if row["explanation"]:
                index.explanation[position] = strengths(row["explanation"])[labels] * objects[image]
            if row["evidence_boxes"]:
                evidence = np.array(row["evidence_boxes"])
                index.evidence[position] = best_iou(store.boxes[image], evidence)
            if position % 1024 == 1023:
                advance(1024)
        advance(len(questions) % 1024)

    summary = {
        "questions": len(questions),
        "share_with_related": float(index.relatedness.any(axis=1).mean()),
        "share_with_replaceable": float(index.replaceable(DEFAULT_MAX_OVERLAP).any(axis=1).mean()),
    }
    counts = store.region_counts[images]
    return write_overlap(workspace, split, questions, index, counts, stamp.with_(summary=summary))
