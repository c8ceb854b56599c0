"""A step's random numbers, which follow from the seed and the step alone."""

import zlib
from dataclasses import dataclass

import numpy as np

from vqar_trainer.data.samplers import Rows


@dataclass
class Draws:
    seed: int
    number: int  # the step, counted from 0
    whole: Rows  # of the update, over every process and accumulated pass
    rows: Rows  # of this pass, in this process

    def draw(self, key: str, distribution: str, *args: float, shape: tuple = ()) -> np.ndarray:
        """(batch, *shape) from a NumPy distribution, the same however the update is divided."""
        rng = np.random.default_rng([self.seed, 2, self.number, zlib.crc32(key.encode())])
        values = getattr(rng, distribution)(*args, size=(len(self.whole), *shape))
        return values[self.rows.offset : self.rows.offset + len(self.rows)]

    def partners(self, key: str) -> np.ndarray:
        """A permutation within each group. Only a row that is alone is its own partner."""
        order = np.lexsort((self.draw(key, "random"), self.rows.groups))
        following = np.arange(1, len(order) + 1)
        following[self.rows.bounds[1:] - 1] = self.rows.bounds[:-1]
        partners = np.empty_like(order)
        partners[order] = order[following]
        return partners
