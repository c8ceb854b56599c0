"""A list for each row, held in flat arrays."""

import numpy as np


class Ragged:
    def __init__(self, owners: np.ndarray, values: np.ndarray, rows: int) -> None:
        """`values[i]` belongs to row `owners[i]`. Each row keeps its values in the order given."""
        self.values = values[np.argsort(owners, kind="stable")]
        self.lengths = np.bincount(owners, minlength=rows)
        self.starts = self.lengths.cumsum() - self.lengths

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.starts[row] : self.starts[row] + self.lengths[row]]

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All the values of `rows`, and for each the position in `rows` of its owner."""
        lengths = self.lengths[rows]
        owners = np.repeat(np.arange(len(rows)), lengths)
        return owners, self.values[self.starts[rows][owners] + ranks(lengths)]

    def pick(self, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """One value of each row, chosen by a number in [0, 1), or -1 if the row is empty."""
        picked = np.full(len(rows), -1)
        filled = self.lengths[rows] > 0
        positions = self.starts[rows] + (uniform * self.lengths[rows]).astype(int)
        picked[filled] = self.values[positions[filled]]
        return picked


def ranks(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ... within each of consecutive runs of these lengths."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
