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

from vqar_pipeline.errors import VqarError
from vqar_pipeline.progress import progress

# The most that FAISS returns on a GPU.
MAX_NEIGHBOURS = 2048
# Below this, a flat search takes no longer than building a graph does.
GRAPH_FROM = 30_000
FIRST_PASS = 32
STEP = 4096


def find_neighbours(
    vectors: np.ndarray, threshold: float, count: int, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """For each unit vector, up to `count` others with a cosine of at least `threshold`.

    Returns the pairs of rows (n, 2), by first row and then nearest first, and their cosines.
    `method` is `auto`, `exact`, or one of the indexes they choose from: `gpu`, `flat`, `graph`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        given, found = Path(scratch, "vectors.npy"), Path(scratch, "found.npz")
        np.save(given, vectors.astype(np.float32))
        arguments = [given, found, threshold, count, method]
        command = [sys.executable, "-m", __name__, *map(str, arguments)]
        if status := subprocess.run(command, check=False).returncode:
            raise VqarError(f"The FAISS search ended with status {status}. Is memory short?")
        with np.load(found) as result:
            return result["pairs"], result["cosines"]


def _index(vectors: np.ndarray, method: str) -> Any:
    import faiss

    index: Any
    if method in ("auto", "exact") and faiss.get_num_gpus():
        method = "gpu"
    if method == "graph" or (method == "auto" and len(vectors) >= GRAPH_FROM):
        index = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction, index.hnsw.efSearch = 64, 64
        # Threads would insert in an order that differs from run to run.
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        index.add(vectors)
        faiss.omp_set_num_threads(threads)
        return index
    index = faiss.IndexFlatIP(vectors.shape[1])
    if method == "gpu":
        index = faiss.index_cpu_to_all_gpus(index)
    index.add(vectors)
    return index


def _search(vectors: np.ndarray, threshold: float, count: int, method: str) -> dict[str, Any]:
    index = _index(vectors, method)
    most = min(count + 1, len(vectors), MAX_NEIGHBOURS)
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
    given, found, threshold, count, method = sys.argv[1:]
    np.savez(found, **_search(np.load(given), float(threshold), int(count), method))
