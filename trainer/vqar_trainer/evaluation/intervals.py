"""95% intervals, from a bootstrap over images and, where there are several, over seeds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

RESAMPLES = 2000
CHUNK = 8  # resamples at once: few, so that their counts stay in the cache
SEED_DRAWS = 25  # to a resample, since Student's t has long tails


class Estimate(NamedTuple):
    """Figures in percent, and a row of them for each resample."""

    values: np.ndarray
    resampled: np.ndarray
    # (draws, resamples, figures): how far other seeds would move the values.
    by_seeds: np.ndarray

    def minus(self, other: "Estimate") -> "Estimate":
        """Paired, since every estimate on one split resamples the same images.

        Seeds do not pair up, so one side's draws are read backwards.
        """
        by_seeds = self.by_seeds - other.by_seeds[::-1, ::-1]
        gaps = (self.values - other.values, self.resampled - other.resampled, by_seeds)
        # A mean of equal seeds can be off in its last digit. Adding zero clears the sign of -0.0.
        return Estimate(*(gap.round(10) + 0.0 for gap in gaps))

    def interval(self, figure: int) -> tuple[float, float] | None:
        drawn = self.resampled[:, figure] + self.by_seeds[..., figure]
        if not np.isfinite(drawn).any():
            return None
        low, high = np.percentile(drawn[np.isfinite(drawn)], [2.5, 97.5])
        return float(low), float(high)


def bootstrap(columns: Iterable[np.ndarray], clusters: np.ndarray) -> Estimate:
    """The mean of each column, leaving out NaN. Rows of one cluster are drawn together."""
    count = int(clusters.max()) + 1
    totals: list[sparse.csr_array] = []
    sizes: list[sparse.csr_array] = []
    for column in columns:
        covered = ~np.isnan(column)
        for parts, weights in ((totals, column[covered]), (sizes, None)):
            parts.append(sparse.csr_array(np.bincount(clusters[covered], weights, count)[None]))
    total, size = sparse.vstack(totals), sparse.vstack(sizes)
    rng, resampled = np.random.default_rng(0), []
    times = np.empty((count, CHUNK))
    with np.errstate(invalid="ignore"):  # a resample may miss every question of a rare type
        for _ in range(RESAMPLES // CHUNK):
            for column in times.T:
                column[:] = np.bincount(rng.integers(count, size=count), minlength=count)
            resampled.append((total @ times / (size @ times)).T)
        values = 100 * total.sum(1) / size.sum(1)
    return Estimate(values, 100 * np.concatenate(resampled), np.zeros((1, 1, len(values))))


def pooled(seeds: Sequence[Estimate]) -> Estimate:
    """The mean over seeds.

    Resampling three seeds gives intervals that are far too narrow, so the uncertainty of their mean
    is drawn from Student's t.
    """
    if len(seeds) == 1:
        return seeds[0]
    values = np.stack([seed.values for seed in seeds])
    error = values.std(axis=0, ddof=1) / np.sqrt(len(seeds))
    count = SEED_DRAWS * RESAMPLES
    evenly = (np.random.default_rng(1).permutation(count) + 0.5) / count
    draws = special.stdtrit(len(seeds) - 1, evenly).reshape(SEED_DRAWS, RESAMPLES, 1)
    by_images = np.mean([seed.resampled for seed in seeds], axis=0)
    return Estimate(values.mean(axis=0), by_images, draws * error)
