"""From the frame of tests to budgets, last tests and mean curves."""

import numpy as np
import pandas as pd

from acn_lib import display
from acn_lib.analysis.frame import ABOUT_A_RUN, RUN

MEAN_COLUMNS = ["env_steps", "updates", "cpu_seconds", "test_return", "seed_sd", "seeds"]


def select(runs: pd.DataFrame, task: str, *variants: str) -> pd.DataFrame:
    return runs[(runs.task == task) & runs.variant.isin(variants)]


def shared_budget(runs: pd.DataFrame) -> int:
    """The most steps that all of these runs were given. A run that diverged sets no limit: more would not help it."""
    return int(min(runs.steps[runs.status != "diverged"], default=max(runs.steps, default=0)))


def last_tests(runs: pd.DataFrame, steps: float) -> pd.DataFrame:
    """A row for each run: its last test at or before ``steps``, never its best. It is NaN if there is none."""
    tests = runs[runs.env_steps <= steps].drop_duplicates(RUN, keep="last").drop(columns=ABOUT_A_RUN[3:])
    return runs[ABOUT_A_RUN].drop_duplicates(RUN).merge(tests, "left", RUN)


def mean_curve(seeds: pd.DataFrame) -> pd.DataFrame:
    """The mean over seeds and their standard deviation, over just those steps where every seed has data."""
    held = seeds.pivot(index="env_steps", columns="seed", values=MEAN_COLUMNS[1:4]).ffill(limit_area="inside").dropna()
    tests = held.stack().groupby("env_steps")
    return tests.mean().assign(seed_sd=tests.test_return.std(), seeds=seeds.seed.nunique()).reset_index()


def aligned(seeds: pd.DataFrame, column: str, steps: pd.Series) -> pd.DataFrame:
    """Each seed's ``column`` at these steps, with straight lines between its tests."""
    return pd.DataFrame({seed: np.interp(steps, run.env_steps, run[column]) for seed, run in seeds.groupby("seed")})


def on_one_machine(runs: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Only the runs that were timed on the commonest hardware and backend, and a sentence that says so."""
    machines = runs.drop_duplicates(RUN).machine
    commonest = next(iter(machines.mode()), "no single machine")
    note = f"Timed on {commonest}."
    if others := (machines != commonest).sum():
        note += f" Left out: {display.plural(others, 'run')} timed elsewhere."
    return runs[runs.machine == commonest], note
