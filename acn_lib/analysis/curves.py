"""Scores and mean curves. A point of a curve stands for the steps after it, and never for those before."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from acn_lib.results.reading import SavedRun

MEAN_COLUMNS = ("env_steps", "updates", "cpu_seconds", "test_return", "seed_sd", "seeds")


def shared_budget(runs: Iterable[SavedRun]) -> int:
    """The most steps that all of these runs were given. A run that diverged sets no limit: more would not help it."""
    runs = list(runs)
    return min((run.steps for run in runs if not run.diverged), default=max((run.steps for run in runs), default=0))


def last_test(run: SavedRun, steps: float) -> pd.Series:
    """The run's last test at or before ``steps``. It is all NaN if there is none."""
    earlier = run.curve[run.curve.env_steps <= steps]
    return earlier.iloc[-1] if len(earlier) else pd.Series(np.nan, run.curve.columns)


def scores(runs: Iterable[SavedRun], steps: float, column: str = "test_return") -> NDArray[np.float64]:
    """Each run's score: the return of its last test by ``steps``, never its best."""
    return np.array([last_test(run, steps)[column] for run in runs], float)


def mean_curve(runs: Sequence[SavedRun]) -> pd.DataFrame:
    """The mean over seeds and their standard deviation, over just those steps where every seed has data."""
    if not runs or any(run.curve.empty for run in runs):
        return pd.DataFrame(columns=list(MEAN_COLUMNS), dtype=float)
    curves = [run.curve.set_index("env_steps")[list(MEAN_COLUMNS[1:4])] for run in runs]
    steps = np.unique(np.concatenate([curve.index for curve in curves]))
    first, last = max(curve.index[0] for curve in curves), min(curve.index[-1] for curve in curves)
    grid = pd.Index(steps[(first <= steps) & (steps <= last)], name="env_steps")
    held = pd.concat([curve.reindex(grid, method="ffill") for curve in curves]).groupby("env_steps")
    return held.mean().assign(seed_sd=held.test_return.std(), seeds=len(runs)).reset_index()


def once_per_round(mean: pd.DataFrame, runs: Sequence[SavedRun]) -> pd.DataFrame:
    """The ends of a mean curve, and each point by which every seed has been tested anew.

    Seeds are tested at slightly different steps, so a line through all the points would be a staircase.
    """
    if mean.empty:
        return mean
    tests_so_far = np.column_stack([run.curve.env_steps.searchsorted(mean.env_steps, "right") for run in runs])
    kept = [0]
    for row in range(1, len(mean)):
        if row == len(mean) - 1 or (tests_so_far[row] > tests_so_far[kept[-1]]).all():
            kept.append(row)
    return mean.iloc[kept]
