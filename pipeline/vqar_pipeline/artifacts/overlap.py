"""`overlap/<split>.parquet`: how each region of a question's image bears on the question.

One row for each question, in the split's order. Per-region columns are lists in the store's order.
"""

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.stamp import Stamp, read_stamp, read_table, write_table
from vqar_pipeline.workspace import Workspace

DEFAULT_MAX_OVERLAP = 0.1
DEFAULT_SCORE_FLOOR = 0.2


@dataclass(frozen=True)
class OverlapIndex:
    """Arrays of (questions, max regions), zero past an image's regions."""

    relatedness: np.ndarray  # how closely the label matches the question or its answer
    background: np.ndarray
    overlap: np.ndarray  # the share of the region inside the union of related regions
    explanation: np.ndarray  # how closely the label matches the explanation
    evidence: np.ndarray  # the best intersection over union with an evidence box
    # (questions, labels / 8): a bit for each label that the question or its answer names.
    named_labels: np.ndarray

    def unrelated(self, max_overlap: float = DEFAULT_MAX_OVERLAP) -> np.ndarray:
        """Regions, padding included, that are clear of the related ones.

        With no related region to protect, nothing is known to be safe.
        """
        related = self.relatedness > 0
        anchored = related.any(axis=1, keepdims=True)
        return ~related & (self.overlap <= np.float32(max_overlap)) & anchored

    def replaceable(self, max_overlap: float) -> np.ndarray:
        return self.background & self.unrelated(max_overlap)

    def names(self, questions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Whether each question names each label in its row of `labels`."""
        named = np.unpackbits(self.named_labels[questions], axis=1).astype(bool)
        return np.take_along_axis(named, labels, axis=1)


PER_REGION = [field.name for field in fields(OverlapIndex) if field.name != "named_labels"]


def empty_index(questions: int, max_regions: int, labels: int) -> OverlapIndex:
    arrays = {
        name: np.zeros((questions, max_regions), bool if name == "background" else np.float32)
        for name in PER_REGION
    }
    return OverlapIndex(**arrays, named_labels=np.zeros((questions, -(-labels // 8)), np.uint8))


def write_overlap(
    workspace: Workspace,
    split: str,
    questions: pa.Table,
    index: OverlapIndex,
    region_counts: np.ndarray,
    stamp: Stamp,
) -> Stamp:
    present = np.arange(index.overlap.shape[1]) < region_counts[:, None]
    columns = {name: questions[name] for name in ("question_id", "image_id")}
    for name in PER_REGION:
        columns[name] = _lists(getattr(index, name)[present], region_counts)
    rows, places = index.named_labels.nonzero()  # all the bits at once would take a byte each
    found, bits = np.unpackbits(index.named_labels[rows, places, None], axis=1).nonzero()
    counts = np.bincount(rows[found], minlength=len(questions))
    columns["named_labels"] = _lists(8 * places[found] + bits, counts)
    return write_table(workspace.overlap(split), pa.table(columns), stamp)


def read_overlap(
    workspace: Workspace, splits: list[str], max_regions: int, labels: int
) -> OverlapIndex:
    """The splits' indexes, one after the other."""

    def column(name: str) -> pa.ChunkedArray:
        tables = [read_table(workspace.overlap(split), [name]) for split in splits]
        return pa.concat_tables(tables)[name]

    named = column("named_labels")
    index = empty_index(len(named), max_regions, labels)
    ids = pc.list_flatten(named).to_numpy()
    rows = pc.list_parent_indices(named).to_numpy()
    np.bitwise_or.at(index.named_labels, (rows, ids // 8), (128 >> ids % 8).astype(np.uint8))
    for name in PER_REGION:
        lists = column(name)
        values = pc.list_flatten(lists).to_numpy()
        if values.any():  # untouched zeros take no memory, and most data has no explanations
            present = np.arange(max_regions) < pc.list_value_length(lists).to_numpy()[:, None]
            getattr(index, name)[present] = values
    return index


def score_floor(workspace: Workspace, split: str) -> float:
    """That of the split's index, or else of the workspace's other indexes."""
    own, others = workspace.overlap(split), map(workspace.overlap, workspace.splits())
    paths = [own] if own.exists() else [path for path in others if path.exists()]
    floors = {read_stamp(path).settings["score_floor"] for path in paths}
    if len(floors) > 1:
        raise VqarError(
            f"The overlap indexes have score floors of {' and '.join(map(str, sorted(floors)))}. "
            f"Choose one for {split} with `vqar index-overlap --split {split} --score-floor F`."
        )
    return floors.pop() if floors else DEFAULT_SCORE_FLOOR


def _lists(values: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()].astype(np.int32), values)
