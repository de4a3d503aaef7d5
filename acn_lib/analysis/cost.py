"""What ACN costs beside one TD3 run, and beside the grid search that it is meant to replace."""

import pandas as pd

from acn_lib.analysis.budgets import shared_budget
from acn_lib.analysis.curves import on_one_machine, scores
from acn_lib.analysis.published import PAPER_GRID
from acn_lib.analysis.study import Study

COLUMNS = ["task", "method", "budget", "env_steps", "updates", "cpu_minutes"]


def cost_table(study: Study) -> tuple[pd.DataFrame, str]:
    """The mean cost of one seed up to each task's shared budget, and a sentence on where it was timed."""
    runs = study.groups(["acn", "acn-fixed", *PAPER_GRID])
    timed, where = on_one_machine(runs)
    runs, rows = runs.assign(cpu_minutes=timed.cpu_seconds / 60), []
    for task, own in runs[runs.status == "complete"].groupby("task", sort=False):
        budget = shared_budget(own)
        costs = scores(own, budget).groupby("variant")[COLUMNS[3:]].mean()
        rows += [(task, name, budget, *costs.loc[name]) for name in ("acn", "acn-fixed", "td3") if name in costs.index]
        if len(grid := costs[costs.index.isin(PAPER_GRID)]) > 1:
            rows.append((task, f"grid search, {len(grid)} of {len(PAPER_GRID)}", budget, *grid.sum(skipna=False)))
    return pd.DataFrame(rows, columns=COLUMNS), where
