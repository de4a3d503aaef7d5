"""Intervals and verdicts. docs/analysis.md states the rules and why they were chosen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Sample = NDArray[np.float64]

ALPHA = 0.05
MIN_SEEDS = 3
MARGIN = 0.1  # "On par" allows this share of the baseline's mean.
RESAMPLES = 2000

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "not enough data"


class Estimate(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True, eq=False)
class Contrast:
    """The hypothesis that the mean of ``ours`` exceeds the mean of ``theirs`` by more than ``threshold``."""

    ours: Sample
    theirs: Sample
    threshold: float = 0

    @classmethod
    def on_par(cls, ours: Sample, theirs: Sample) -> "Contrast":
        return cls(ours, theirs, -MARGIN * abs(theirs.mean()) if len(theirs) else math.nan)

    @property
    def difference(self) -> float:
        return float(self.ours.mean() - self.theirs.mean()) if len(self.ours) and len(self.theirs) else math.nan

    @property
    def testable(self) -> bool:
        return min(len(self.ours), len(self.theirs)) >= MIN_SEEDS and math.isfinite(self.difference)

    def _welch(self) -> Any:
        """The distribution of the difference, or None if no seed differs from another. One side may be constant."""
        sizes = np.array([len(self.ours), len(self.theirs)])
        variances = np.array([self.ours.var(ddof=1), self.theirs.var(ddof=1)]) / sizes
        if not variances.any():
            return None
        freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
        return stats.t(freedom, self.difference, math.sqrt(variances.sum()))

    def p_value(self) -> float:
        if (welch := self._welch()) is None:
            return float(self.difference == self.threshold)
        return 2 * float(min(welch.cdf(self.threshold), welch.sf(self.threshold)))

    def estimate(self, alpha: float = ALPHA) -> Estimate:
        if not self.testable:
            return Estimate(self.difference)
        welch = self._welch()
        return Estimate(self.difference, *(map(float, welch.interval(1 - alpha)) if welch else [self.difference] * 2))

    def verdict(self, estimate: Estimate) -> str:
        if estimate.low > self.threshold:
            return SUPPORTED
        return CONTRADICTED if estimate.high < self.threshold else UNDECIDED


def holm(contrasts: Sequence[Contrast]) -> list[Estimate]:
    """Welch intervals, each of which excludes its threshold exactly if Holm's procedure rejects that threshold."""
    estimates = [Estimate(contrast.difference) for contrast in contrasts]
    p_values = {i: contrast.p_value() for i, contrast in enumerate(contrasts) if contrast.testable}
    left = len(p_values)
    for i in sorted(p_values, key=p_values.__getitem__):
        estimates[i] = contrasts[i].estimate(ALPHA / left)
        left -= p_values[i] < ALPHA / left  # After the first that stands, the level stays.
    return estimates


def interquartile_mean(tasks: Sequence[Sample]) -> Estimate:
    """The mean of the middle half of all scores (Agarwal et al. 2021). Each task weighs the same."""
    common = math.lcm(*map(len, tasks))

    def statistic(*samples: Sample, axis: int = -1) -> Any:
        # Four copies of each score make the quarters exact.
        pooled = np.concatenate([np.repeat(one, 4 * common // one.shape[axis], axis) for one in samples], axis)
        return stats.trim_mean(pooled, 0.25, axis)

    return _bootstrap(tasks, statistic)


def probability_of_improvement(ours: Sequence[Sample], theirs: Sequence[Sample]) -> Estimate:
    """The chance that a run of ours beats one of theirs on a task drawn at random. A tie counts half."""

    def statistic(*samples: Sample, axis: int = -1) -> Any:
        pairs = zip(samples[: len(ours)], samples[len(ours) :], strict=True)
        return np.mean([(np.sign(a[..., None] - b[..., None, :]).mean((-2, -1)) + 1) / 2 for a, b in pairs], axis=0)

    return _bootstrap([*ours, *theirs], statistic)


def _bootstrap(samples: Sequence[Sample], statistic: Callable[..., Any]) -> Estimate:
    """A percentile interval from resampling the seeds within each task."""
    value = float(statistic(*samples))
    if min(map(len, samples)) < MIN_SEEDS:
        return Estimate(value)
    rng = np.random.default_rng(0)
    found = stats.bootstrap(samples, statistic, n_resamples=RESAMPLES, batch=100, method="percentile", rng=rng)
    return Estimate(value, *map(float, found.confidence_interval))
