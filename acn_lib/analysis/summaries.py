"""Tables of last tests: each variant against a baseline on each task, and across the tasks."""

import pandas as pd

from acn_lib.analysis import statistics
from acn_lib.analysis.budgets import shared_budget
from acn_lib.analysis.curves import scores
from acn_lib.analysis.statistics import CONTRADICTED, MARGIN, SUPPORTED, UNDECIDED

INTERVAL_COLUMNS = [
    *("task", "variant", "steps", "seeds", "diverged", "score", "seed_sd"),
    *("baseline_seeds", "baseline_score", "difference", "low", "high", "verdict"),
]
ACROSS_COLUMNS = ["variant", "tasks", "steps", "iqm", "iqm_low", "iqm_high", "p_improve", "p_low", "p_high"]
STANDING = {SUPPORTED: "on par", CONTRADICTED: "worse", UNDECIDED: UNDECIDED}


def intervals(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Each variant minus the baseline at the budget that the two share, Holm-corrected over a variant's tasks.

    The verdict is ``better``, ``on par`` or ``worse`` only if the whole interval says so.
    """
    rows, gaps = [], []
    for task, variant in runs[runs.variant != baseline][["task", "variant"]].drop_duplicates().to_numpy():
        pair = runs[(runs.task == task) & runs.variant.isin([variant, baseline])]
        tests = scores(pair, steps := shared_budget(pair))
        ours, theirs = tests[tests.variant == variant], tests[tests.variant == baseline]
        own = len(ours), (ours.status == "diverged").sum(), ours.test_return.mean(skipna=False), ours.test_return.std()
        gaps.append(statistics.difference(ours.test_return, theirs.test_return))
        rows.append((task, variant, steps, *own, len(theirs), theirs.test_return.mean(skipna=False), gaps[-1].value))
    table = pd.DataFrame(rows, columns=INTERVAL_COLUMNS[:-3])
    judged = {}
    for _, part in table.groupby("variant"):
        family, margins = [gaps[i] for i in part.index], list(-MARGIN * part.baseline_score.abs())
        for_par, for_gain = statistics.holm(family, margins), statistics.holm(family, [0] * len(family))
        for i, margin, (low, high), (gain, _) in zip(part.index, margins, for_par, for_gain, strict=True):
            standing = "better" if low > 0 and gain > 0 else STANDING[statistics.verdict(low, high, margin)]
            judged[i] = low, high, standing
    return table.join(pd.DataFrame.from_dict(judged, "index", columns=INTERVAL_COLUMNS[-3:]))


def across_tasks(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """For each variant, its interquartile mean and its probability of improving on the baseline.

    Scores are scaled from the random policy's return (0) to the baseline's mean (1). A task on which the baseline
    is no better than random has no such scale, and is left out of ``tasks``.
    """
    rows = []
    for variant in runs.variant[runs.variant != baseline].unique():
        both = runs[runs.variant.isin([variant, baseline])]
        both = both[both.groupby("task").variant.transform("nunique") == 2]
        steps, ours, theirs = shared_budget(both), [], []
        for _, tests in scores(both, steps).groupby("task", sort=False):
            own, base = tests[tests.variant == variant], tests[tests.variant == baseline]
            zero, top = base.random_return.mean(), base.test_return.mean(skipna=False)
            if top > zero and len(own) and own.test_return.notna().all():
                ours.append((own.test_return.to_numpy() - zero) / (top - zero))
                theirs.append((base.test_return.to_numpy() - zero) / (top - zero))
        if ours:
            iqm, improvement = statistics.interquartile_mean(ours), statistics.probability_of_improvement(ours, theirs)
            rows.append((variant, len(ours), steps, *iqm, *improvement))
    return pd.DataFrame(rows, columns=ACROSS_COLUMNS)
