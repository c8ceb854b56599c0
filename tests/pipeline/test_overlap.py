import numpy as np
import pyarrow.parquet as pq
import pytest

from tests import toy
from vqar_pipeline.artifacts.overlap import read_overlap
from vqar_pipeline.language.relatedness import LabelMatcher
from vqar_pipeline.stages.index_overlap import OverlapConfig, index_overlap
from vqar_pipeline.vision.boxes import best_iou, covered_share
from vqar_pipeline.vision.regions import Regions


def pixels(box):
    canvas = np.zeros((30, 30), bool)
    canvas[box[1] : box[3], box[0] : box[2]] = True
    return canvas


@pytest.mark.parametrize("seed", range(25))
def test_overlap_equals_counting_pixels(seed):
    rng = np.random.default_rng(seed)
    boxes, cover = (
        np.sort(rng.integers(0, 31, (n, 2, 2)), 1).reshape(n, 4) for n in (12, seed % 6)
    )
    union = np.any([np.zeros((30, 30), bool), *map(pixels, cover)], axis=0)
    expected = [(pixels(box) & union).sum() / max(pixels(box).sum(), 1) for box in boxes]
    np.testing.assert_allclose(covered_share(boxes, cover), expected, atol=1e-12)
    ious = [
        max(
            [(pixels(a) & pixels(b)).sum() / max((pixels(a) | pixels(b)).sum(), 1) for b in cover]
            or [0]
        )
        for a in boxes
    ]
    np.testing.assert_allclose(best_iou(boxes, cover), ious, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("How many dogs?", {"dog"}),
        ("Is the girl eating hot dogs?", {"person", "hot dog"}),
        ("Are the knives near the buses?", {"knife", "bus"}),
        ("What are the players' names?", {"person"}),
        ("What animal is this?", {"dog", "cat"}),
        ("Is the puppy on the carpet?", {"dog", "rug,carpet"}),
        ("What category is a N/A room?", set()),
    ],
)
def test_labels_that_a_text_names(text, expected):
    names = ["N/A", "person", "dog", "hot dog", "knife", "bus", "cat", "car", "rug,carpet"]
    assert {names[label] for label in LabelMatcher(names).match(text)} == expected


def test_index(empty):
    # A cat, a dog, a cat that no-object beats, a cat under the floor, and two walls.
    labels = np.array([0, 1, 0, 0, 4, 4])
    scores = np.array([0.9, 0.9, 0.4, 0.15, 0.1, 0.1])
    background = np.array([0.1, 0.1, 0.5, 0.1, 0.9, 0.9])
    boxes = toy.BOXES.copy()
    boxes[5] = [30, 0, 50, 40]
    regions = Regions((100, 80), np.zeros((6, 16)), boxes, labels, scores, background)
    short = Regions((100, 80), *(getattr(regions, n)[:2] for n in list(vars(regions))[1:]))
    toy.add_features(empty, {1: regions, 2: short, 3: None})
    cues = {"explanation": "The dog barks.", "evidence_boxes": [[0, 50, 30, 65]]}
    asked = [(1, "Is the cat asleep?", "no"), (1, "What is this?", "dog"), (1, "What room?", "den")]
    asked += [(2, "Is the cat asleep?", "no"), (3, "Is the cat asleep?", "no")]
    rows = [
        {"question_id": n, "image_id": image, "question": text, "answers": [answer]}
        for n, (image, text, answer) in enumerate(asked)
    ]
    toy.add_split(empty, "train", [rows[0] | cues, *rows[1:]])
    summary = index_overlap(empty, "train", OverlapConfig()).summary
    assert (summary["share_with_related"], summary["share_with_replaceable"]) == (0.6, 0.4)

    stored = pq.read_table(empty.overlap("train")).to_pydict()
    assert stored["background"][0] == [False, False, True, True, True, True]
    assert stored["relatedness"] == [[1, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0], [0] * 6, [1, 0], []]
    assert stored["overlap"][0] == [1, 0, 1, 0, 0, 0.5]
    assert stored["explanation"][0] == [0, 1, 0, 0, 0, 0]
    assert stored["evidence"][0] == [0, 0, 0, 0.5, 0, 0]
    index = read_overlap(empty, ["train"], 6, 5)
    assert [row.nonzero()[0].tolist() for row in index.replaceable(0.1)] == [
        [3, 4],
        [2, 3, 4, 5],
        [],
        [],
        [],
    ]
    assert index.replaceable(0.5)[0].nonzero()[0].tolist() == [3, 4, 5]
    assert index.names(np.array([0, 1]), np.array([[0, 1], [0, 1]])).tolist() == [[1, 0], [0, 1]]
