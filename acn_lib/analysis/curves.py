"""From the frame of tests to scores and mean curves."""

import numpy as np
import pandas as pd

from acn_lib import display
from acn_lib.analysis.budgets import reach, reaching
from acn_lib.analysis.frame import ABOUT_A_RUN, RUN

SCORED_PART = 0.2
MEAN_COLUMNS = ["env_steps", "updates", "cpu_seconds", "test_return", "seed_sd", "seeds"]


def score(run: pd.DataFrame, steps: float) -> float:
    """The mean of a run's curve over the last fifth of a budget, with straight lines between its tests."""
    start = (1 - SCORED_PART) * steps
    corners = np.unique([start, *run.env_steps.clip(start, steps), steps])
    return float(np.trapezoid(np.interp(corners, run.env_steps, run.test_return), corners) / (steps - start))


def scores(runs: pd.DataFrame, steps: float) -> pd.DataFrame:
    """A row for each run that serves this budget: its ``score``, and its last test at or before the budget."""
    runs = reaching(runs, steps)
    table = runs[ABOUT_A_RUN].drop_duplicates(RUN)
    table["score"] = [score(run, steps) for _, run in runs.groupby(RUN, sort=False)]
    tests = runs[runs.env_steps <= steps].drop_duplicates(RUN, keep="last")
    return table.merge(tests.drop(columns=ABOUT_A_RUN[len(RUN) :]), "left", RUN)


def mean_curve(seeds: pd.DataFrame) -> pd.DataFrame:
    """The mean and standard deviation of the seeds that reach the end, over the steps where all of them have data."""
    seeds = reaching(seeds, reach(seeds))
    held = seeds.pivot(index="env_steps", columns="seed", values=MEAN_COLUMNS[1:4]).ffill(limit_area="inside")
    tests = held[held[["test_return"]].notna().all(axis=1)].stack().groupby("env_steps")
    return tests.mean().assign(seed_sd=tests.test_return.std(), seeds=seeds.seed.nunique()).reset_index()


def on_one_machine(runs: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Only the runs that were timed on the commonest hardware and backend, and a sentence that says so."""
    machines = runs.drop_duplicates(RUN).machine
    commonest = next(iter(machines.mode()), "no single machine")
    note = f"Timed on {commonest}."
    if others := (machines != commonest).sum():
        note += f" Left out: {display.plural(others, 'run')} timed elsewhere."
    return runs[runs.machine == commonest], note
