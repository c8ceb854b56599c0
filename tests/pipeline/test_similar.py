import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests import toy
from vqar_pipeline.language.neighbours import find_neighbours
from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar, mine


def clustered(seed, count, clusters):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(clusters, 32))
    vectors = centres[rng.zipf(1.3, count) % clusters] + rng.normal(0, 0.22, (count, 32))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def brute_force(vectors, threshold, count):
    cosines = vectors.astype(float) @ vectors.T.astype(float)
    np.fill_diagonal(cosines, -1)
    nearest = np.argsort(-cosines, axis=1)[:, :count]
    return {(i, j) for i, row in enumerate(nearest) for j in row if cosines[i, j] >= threshold}


def as_set(pairs):
    return set(map(tuple, pairs.tolist()))


@pytest.mark.parametrize(("seed", "count"), [(0, 5), (1, 60), (2, 1000)])
def test_exact_search_equals_brute_force(seed, count):
    vectors = clustered(seed, 400, 40)
    pairs, cosines = find_neighbours(vectors, 0.95, count, "exact")
    assert as_set(pairs) == brute_force(vectors, 0.95, count) != set()
    np.testing.assert_allclose(
        cosines, (vectors[pairs[:, 0]] * vectors[pairs[:, 1]]).sum(1), atol=1e-5
    )


@pytest.mark.parametrize("threshold", [0.95, 0.5])
def test_probing_cells_finds_nearly_all_and_repeats_itself(threshold):
    vectors = clustered(3, 3000, 600)
    expected = brute_force(vectors, threshold, 10)
    first, second = (as_set(find_neighbours(vectors, threshold, 10, "cells")[0]) for _ in range(2))
    assert first == second and len(first & expected) >= 0.99 * len(expected)


def test_self_is_removed_by_id_not_by_rank():
    pairs, _ = find_neighbours(np.tile(clustered(0, 1, 1), (3, 1)), 0.95, 5, "exact")
    assert as_set(pairs) == {(i, j) for i in range(3) for j in range(3) if i != j}


@pytest.mark.gpu
def test_the_gpu_finds_what_the_cpu_finds():
    probe = "import faiss, sys; sys.exit(not faiss.get_num_gpus())"
    if subprocess.run([sys.executable, "-c", probe]).returncode:
        pytest.skip("faiss-gpu is not installed; run `make gpu`")
    vectors = clustered(1, 400, 40)
    on_gpu, on_cpu = (as_set(find_neighbours(vectors, 0.95, 60, m)[0]) for m in ("gpu", "flat"))
    assert on_gpu == on_cpu == brute_force(vectors, 0.95, 60)


def test_the_search_process_has_no_torch():
    code = "import sys, vqar_pipeline.language.neighbours; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("seed", "cap"), [(0, 2), (1, 6), (2, 1000)])
def test_mining_equals_brute_force_over_questions(seed, cap):
    rng = np.random.default_rng(seed)
    vectors = clustered(seed, 60, 8)
    wording = np.r_[np.arange(60), rng.zipf(1.5, 90) % 60]
    images = rng.integers(0, 5, len(wording)).astype(str).tolist()
    copies = [np.flatnonzero(wording == w).tolist() for w in range(60)]
    config = SimilarConfig(per_question=cap, exact=True, seed=seed)
    pairs, _ = mine(vectors, copies, images, config)
    cosines = vectors @ vectors.T
    for question, own in enumerate(wording):
        eligible = {
            other
            for other, theirs in enumerate(wording)
            if cosines[own, theirs] >= 0.95 and images[other] != images[question]
        }
        found = pairs[pairs[:, 0] == question, 1].tolist()
        assert set(found) <= eligible and len(set(found)) == len(found) == min(cap, len(eligible))
        # Other wordings come first, nearest first, and only then copies.
        others = sorted({wording[q] for q in eligible} - {own}, key=lambda w: -cosines[own, w])[
            :cap
        ]
        assert wording[found[: len(others)]].tolist() == others
    assert np.array_equal(pairs, mine(vectors, copies, images, config)[0])


def test_real_wordings(empty):
    texts = [
        "What color is the bus?",
        "What is the color of the bus?",
        "what color is the bus",
        "Is it hot?",
    ]
    rows = [
        {"question_id": n, "image_id": image, "question": text, "answers": ["a"]}
        for n, (image, text) in enumerate(zip([1, 2, 1, 3], texts, strict=True))
    ]
    toy.add_split(empty, "train", rows)
    assert build_similar(empty, "train", SimilarConfig()).summary["share_with_similar"] == 0.75
    found = pq.read_table(empty.similar("train")).to_pylist()
    pairs = {row["question_id"] + row["similar_question_id"] for row in found}
    assert pairs == {"01", "10", "12", "21"}
