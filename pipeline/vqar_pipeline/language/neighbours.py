"""Nearest neighbours with FAISS.

The search runs in a process of its own that never imports torch: the two libraries bring separate
OpenMP runtimes, which crash together on macOS.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from vqar_pipeline.core.progress import progress
from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.writing import naming_full_disk

# The most that FAISS returns on a GPU.
MAX_NEIGHBOURS = 2048
# Below this, a flat search takes a few seconds.
CELLS_FROM = 30_000
# Cells are probed ever more widely, until a sample finds this share of its true neighbours.
SAMPLE, RECALL, LEAST_PROBES = 2048, 0.997, 4
FIRST_PASS = 32
STEP = 4096


def find_neighbours(
    vectors: np.ndarray, threshold: float, count: int, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """For each unit vector, up to `count` others with a cosine of at least `threshold`.

    Returns the pairs of rows (n, 2), by first row and then nearest first, and their cosines.
    `method` is `auto`, `exact`, or one of the indexes they choose from: `gpu`, `flat`, `cells`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        given, found = Path(scratch, "vectors"), Path(scratch, "found.npz")
        with naming_full_disk(given), given.open("wb") as file:
            file.write(np.ascontiguousarray(vectors, np.float32).data)
        arguments = [given, vectors.shape[1], found, threshold, count, method]
        command = [sys.executable, "-m", __name__, *map(str, arguments)]
        if status := subprocess.run(command, check=False).returncode:
            raise VqarError(
                f"The FAISS search ended with status {status}. Is memory or disk short?"
            )
        with np.load(found) as result:
            return result["pairs"], result["cosines"]


def _index(vectors: np.ndarray, threshold: float, most: int, method: str) -> Any:
    import faiss

    flat: Any = faiss.IndexFlatIP(vectors.shape[1])
    if method == "gpu" or (method in ("auto", "exact") and faiss.get_num_gpus()):
        flat, method = faiss.index_cpu_to_all_gpus(flat), "gpu"
    flat.add(vectors)
    if method == "cells" or (method == "auto" and len(vectors) >= CELLS_FROM):
        return _cells(vectors, threshold, most, flat)
    return flat


def _cells(vectors: np.ndarray, threshold: float, most: int, flat: Any) -> Any:
    import faiss

    cells = round(3 * len(vectors) ** 0.5)
    index: Any = faiss.index_factory(vectors.shape[1], f"IVF{cells},Flat", flat.metric_type)
    index.cp.niter, index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 5, 1, 40
    index.train(vectors)
    index.add(vectors)
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[:SAMPLE]]
    true, _ = flat.search(sample, most)
    wanted = true[:, 1:] >= threshold
    # A neighbour counts if it is as near as the last true one, whichever of equals it is.
    floor = np.maximum(true[:, -1:] - 1e-6, threshold)
    index.nprobe = LEAST_PROBES
    while (index.search(sample, most)[0][:, 1:] >= floor).sum() < RECALL * wanted.sum():
        index.nprobe *= 2
        if index.nprobe > cells // 8:  # comparing all pairs is now the faster
            return flat
    return index


def _search(vectors: np.ndarray, threshold: float, count: int, method: str) -> dict[str, Any]:
    most = min(count + 1, len(vectors), MAX_NEIGHBOURS)
    index = _index(vectors, threshold, min(most, FIRST_PASS), method)
    pairs, cosines = [], []
    with progress("Searching", len(vectors), "wordings") as advance:
        for start in range(0, len(vectors), STEP):
            rows = np.arange(start, min(start + STEP, len(vectors)))
            scores = np.full((len(rows), most), -np.inf, np.float32)
            found = np.full((len(rows), most), -1)
            # Few wordings have many neighbours, and only those are searched again in depth.
            few = min(FIRST_PASS, most)
            scores[:, :few], found[:, :few] = index.search(vectors[rows], few)
            if few < most and (crowded := scores[:, few - 1] >= threshold).any():
                scores[crowded], found[crowded] = index.search(vectors[rows[crowded]], most)
            keep = (scores >= threshold) & (found >= 0) & (found != rows[:, None])
            keep &= keep.cumsum(axis=1) <= count
            pairs.append(np.column_stack([rows[keep.nonzero()[0]], found[keep]]))
            cosines.append(np.minimum(scores[keep], 1))
            advance(len(rows))
    return {"pairs": np.concatenate(pairs), "cosines": np.concatenate(cosines)}


if __name__ == "__main__":
    given, width, found, threshold, count, method = sys.argv[1:]
    loaded = np.fromfile(given, np.float32).reshape(-1, int(width))
    np.savez(found, **_search(loaded, float(threshold), int(count), method))
