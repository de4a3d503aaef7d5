"""What ACN costs beside one TD3 run, and beside the grid search that it is meant to replace."""

import numpy as np
import pandas as pd

from acn_lib.analysis.curves import scores, shared_budget
from acn_lib.analysis.figures import on_one_machine
from acn_lib.analysis.published import PAPER_GRID
from acn_lib.analysis.study import Study

COLUMNS = ("task", "method", "budget", "env_steps", "updates", "cpu_minutes")


def cost_table(study: Study) -> tuple[pd.DataFrame, str]:
    """The mean cost of one seed up to each task's shared budget, and a sentence on where it was timed."""
    groups = study.groups(["acn", "acn-fixed", *PAPER_GRID])
    timed, where = on_one_machine(groups)
    rows = []
    for task, runs in groups.items():
        complete = {label: kept for label, seeds in runs.items() if (kept := [r for r in seeds if not r.diverged])}
        budget, costs = shared_budget(run for seeds in complete.values() for run in seeds), {}
        for label, seeds in complete.items():
            clocked = [run for run in timed[task].get(label, []) if run in seeds]
            seconds = scores(clocked, budget, "cpu_seconds").mean() if clocked else np.nan
            costs[label] = np.array([*(scores(seeds, budget, name).mean() for name in COLUMNS[3:5]), seconds / 60])
        rows += [(task, label, budget, *costs[label]) for label in ("acn", "acn-fixed", "td3") if label in costs]
        if len(grid := [costs[label] for label in PAPER_GRID if label in costs]) > 1:
            rows.append((task, f"grid search, {len(grid)} of {len(PAPER_GRID)}", budget, *np.sum(grid, axis=0)))
    return pd.DataFrame(rows, columns=list(COLUMNS)), where
