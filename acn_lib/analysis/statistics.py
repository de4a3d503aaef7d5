"""Estimates with their intervals. docs/analysis.md states the rule."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtr, stdtrit

ALPHA = 0.05
MIN_SEEDS = 3


class Estimate(NamedTuple):
    """A number computed from the means of independent groups of seeds."""

    value: float
    variances: NDArray[np.float64]  # What each group would add to the value's variance, were it a single seed.
    seeds: NDArray[np.int64]

    @property
    def testable(self) -> bool:
        return self.seeds.min() >= MIN_SEEDS and math.isfinite(self.value)

    def _spread(self) -> tuple[float, float]:
        """The standard error, and Satterthwaite's degrees of freedom."""
        parts = np.maximum(self.variances / self.seeds, 1e-100)  # Seeds may all be equal.
        return math.sqrt(parts.sum()), parts.sum() ** 2 / (parts**2 / (self.seeds - 1)).sum()

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        if not self.testable:
            return math.nan, math.nan
        error, freedom = self._spread()
        half = error * stdtrit(freedom, 1 - alpha / 2)
        return self.value - half, self.value + half

    def p_value(self, threshold: float) -> float:
        error, freedom = self._spread()
        return 2 * stdtr(freedom, -abs(self.value - threshold) / error)

    def seeds_for(self, half_width: float) -> int:
        """How many seeds in every group would make the 95% interval so narrow."""
        seeds = max(MIN_SEEDS, int(self.variances.sum() * (ndtri(ALPHA / 2) / half_width) ** 2))
        while self._replace(seeds=np.full(len(self.seeds), seeds)).interval()[1] - self.value > half_width:
            seeds += 1
        return seeds


def ratio(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """The ratio of two means, with the delta method's variance."""
    top, bottom = np.asarray(ours, float), np.asarray(theirs, float)
    value = top.mean() / bottom.mean()
    variances = np.array([side.var(ddof=1) if len(side) > 1 else math.nan for side in (top, bottom)])
    return Estimate(value, variances * [1, value**2] / bottom.mean() ** 2, np.array([len(top), len(bottom)]))


def strongest(estimates: dict[str, Estimate]) -> dict[str, Estimate]:
    """Those that have an interval, or if none has, those that have a value."""
    testable = {name: one for name, one in estimates.items() if one.testable}
    return testable or {name: one for name, one in estimates.items() if math.isfinite(one.value)}


def pool(tasks: Sequence[Estimate]) -> Estimate:
    """The mean over tasks. They are fixed and not a sample, so only the seeds make it uncertain."""
    values, variances, seeds = zip(*tasks, strict=True)
    return Estimate(np.mean(values), np.concatenate(variances) / len(tasks) ** 2, np.concatenate(seeds))


def holm(estimates: Sequence[Estimate], thresholds: Sequence[float]) -> list[tuple[float, float]]:
    """Intervals, each of which excludes its threshold exactly if Holm's procedure rejects that threshold."""
    intervals = [(math.nan, math.nan)] * len(estimates)
    p_values = {i: estimate.p_value(thresholds[i]) for i, estimate in enumerate(estimates) if estimate.testable}
    left = len(p_values)
    for i in sorted(p_values, key=p_values.__getitem__):
        intervals[i] = estimates[i].interval(ALPHA / left)
        if p_values[i] < ALPHA / left:  # After the first that stands, the level stays.
            left -= 1
    return intervals
