"""Works out which of an image's regions bear on each question."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.overlap import OverlapIndex, empty_index
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.answers import top_answer
from vqar_pipeline.language.relatedness import LabelMatcher
from vqar_pipeline.vision.boxes import best_iou, covered_share


def build_index(
    store: FeatureStore,
    questions: pa.Table,
    score_floor: float,
    advance: Callable[[int], None] = lambda count: None,
) -> OverlapIndex:
    if not store.label_names:
        raise VqarError(
            f"The features in {store.path} have no labels, so no region can be matched to a "
            "question. `vqar train` needs no index for most recipes; `robust` does without it."
        )
    images = store.rows(questions["image_id"].to_pylist())
    background = store.present & ((store.background > store.scores) | (store.scores < score_floor))
    objects = store.present & ~background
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
    for start in range(0, len(questions), 1024):
        rows = questions.slice(start, 1024).to_pylist()
        for position, row in enumerate(rows, start):
            image = images[position]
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
        advance(len(rows))
    return index
