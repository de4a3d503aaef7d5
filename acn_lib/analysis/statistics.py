"""Estimates with their intervals. docs/analysis.md states the rules and why they were chosen."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Sample = NDArray[np.float64]

ALPHA = 0.05
MIN_SEEDS = 3
MARGIN = 0.1  # "On par" allows this share of the baseline.
RESAMPLES = 2000

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "not enough data"


class Estimate(NamedTuple):
    """A number computed from the means of independent groups of seeds."""

    value: float
    variances: Sample  # Of the value, were each group a single seed.
    seeds: Sample

    @property
    def testable(self) -> bool:
        return self.seeds.min() >= MIN_SEEDS and math.isfinite(self.value)

    def fits(self, tasks: Sequence["Estimate"]) -> bool:
        """Whether it joins the pool of these tasks: those with enough seeds, or if none has, all that have a value."""
        return self.testable if any(task.testable for task in tasks) else math.isfinite(self.value)

    def seeds_for(self, half_width: float) -> int:
        """How many seeds in every group would make the 95% interval so narrow."""
        seeds = max(MIN_SEEDS, int(self.variances.sum() * (stats.norm.isf(ALPHA / 2) / half_width) ** 2))
        while self._replace(seeds=np.full(len(self.seeds), seeds)).interval()[1] - self.value > half_width:
            seeds += 1
        return seeds

    def distribution(self) -> Any:
        """Student's, with Satterthwaite's degrees of freedom."""
        parts = np.maximum(self.variances / self.seeds, 1e-100)  # Seeds may all be equal.
        freedom = parts.sum() ** 2 / (parts**2 / (self.seeds - 1)).sum()
        return stats.t(freedom, self.value, math.sqrt(parts.sum()))

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        return self.distribution().interval(1 - alpha) if self.testable else (math.nan, math.nan)

    def p_value(self, threshold: float) -> float:
        return 2 * min(self.distribution().cdf(threshold), self.distribution().sf(threshold))


def difference(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """Welch's difference of two means."""
    means, variances, seeds = _summary(ours, theirs)
    return Estimate(means[0] - means[1], variances, seeds)


def ratio(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """The ratio of two means, with the delta method's variance."""
    means, variances, seeds = _summary(ours, theirs)
    value = means[0] / means[1]
    return Estimate(value, variances * [1, value**2] / means[1] ** 2, seeds)


def _summary(*groups: ArrayLike) -> tuple[Sample, Sample, Sample]:
    samples = [np.asarray(group, float) for group in groups]
    means = [sample.mean() if len(sample) else math.nan for sample in samples]
    variances = [sample.var(ddof=1) if len(sample) > 1 else math.nan for sample in samples]
    return np.array(means), np.array(variances), np.array([len(sample) for sample in samples])


def pool(tasks: Sequence[Estimate]) -> Estimate | None:
    """The mean over the tasks that fit. They are fixed and not a sample, so only the seeds make it uncertain."""
    if not (kept := [task for task in tasks if task.fits(tasks)]):
        return None
    values, variances, seeds = zip(*kept, strict=True)
    return Estimate(np.mean(values), np.concatenate(variances) / len(kept) ** 2, np.concatenate(seeds))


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


def verdict(low: float, high: float, threshold: float, side: int = 1) -> str:
    """On the claim that the truth lies above the threshold, or with ``side=-1`` below it."""
    margins = side * (np.array([low, high]) - threshold)
    return SUPPORTED if margins.min() > 0 else CONTRADICTED if margins.max() < 0 else UNDECIDED


def interquartile_mean(tasks: Sequence[Sample]) -> tuple[float, ...]:
    """The mean of the middle half of all scores (Agarwal et al. 2021). Each task weighs the same."""
    common = math.lcm(*map(len, tasks))

    def statistic(*samples: Sample, axis: int = -1) -> Any:
        # Four copies of each score make the quarters exact.
        pooled = np.concatenate([np.repeat(one, 4 * common // one.shape[axis], axis) for one in samples], axis)
        return stats.trim_mean(pooled, 0.25, axis)

    return _bootstrap(tasks, statistic)


def probability_of_improvement(ours: Sequence[Sample], theirs: Sequence[Sample]) -> tuple[float, ...]:
    """The chance that a run of ours beats one of theirs on a task drawn at random. A tie counts half."""

    def statistic(*samples: Sample, axis: int = -1) -> Any:
        pairs = zip(samples[: len(ours)], samples[len(ours) :], strict=True)
        return np.mean([(np.sign(a[..., None] - b[..., None, :]).mean((-2, -1)) + 1) / 2 for a, b in pairs], axis=0)

    return _bootstrap([*ours, *theirs], statistic)


def _bootstrap(samples: Sequence[Sample], statistic: Callable[..., Any]) -> tuple[float, ...]:
    """The statistic, and a percentile interval from resampling the seeds within each task."""
    value = float(statistic(*samples))
    if min(map(len, samples)) < MIN_SEEDS:
        return value, math.nan, math.nan
    rng = np.random.default_rng(0)
    found = stats.bootstrap(samples, statistic, n_resamples=RESAMPLES, batch=100, method="percentile", rng=rng)
    return value, *found.confidence_interval
