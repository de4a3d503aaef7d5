"""The pooled rule: each variant's score as a share of the baseline's, on each task and over all of them."""

import math

import numpy as np
import pandas as pd

from acn_lib.analysis import statistics
from acn_lib.analysis.budgets import all_budgets
from acn_lib.analysis.curves import scores
from acn_lib.analysis.statistics import MARGIN, UNDECIDED, Estimate

COLUMNS = ["task", "variant", "steps", "seeds", "baseline_seeds", "share", "low", "high", "verdict", "seeds_needed"]
COLUMNS += ["score", "baseline_score", "tasks"]
OPEN, NO_SHARE = "open", "no share: the baseline is not clearly above random"


def share_on_task(ours: pd.DataFrame, theirs: pd.DataFrame) -> Estimate:
    """From both sides' rows of `scores`. It is NaN unless the baseline is two standard errors above random."""
    zero = (theirs if theirs.random_return.notna().any() else ours).random_return.mean()
    is_above = theirs.score.mean() - 2 * np.nan_to_num(theirs.score.std() / math.sqrt(len(theirs) or 1)) > zero
    return statistics.ratio(ours.score - zero, theirs.score - zero if is_above else theirs.score * math.nan)


def effects(runs: pd.DataFrame, baseline: str = "td3") -> pd.DataFrame:
    """For each variant and each budget that it shares with the baseline: a row for each task, and one for the pool."""
    rows = []
    for variant in runs.variant[runs.variant != baseline].unique():
        pair = runs[runs.variant.isin([variant, baseline])]
        for steps in all_budgets(pair):
            shares = []
            for task, both in scores(pair, steps).groupby("task", sort=False):
                ours, theirs = both[both.variant == variant], both[both.variant == baseline]
                if len(ours) and len(theirs):
                    shares.append(share_on_task(ours, theirs))
                    means = ours.score.mean(skipna=False), theirs.score.mean(skipna=False)
                    rows.append((task, variant, steps, *_judged(shares[-1], math.isnan(means[0])), *means, 1))
            if (pooled := statistics.pool(shares)) is not None:
                rows.append(("all", variant, steps, *_judged(pooled), math.nan, math.nan, len(pooled.seeds) // 2))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"seeds_needed": "Int64"})


def _judged(share: Estimate, is_untested: bool = False) -> tuple[object, ...]:
    low, high = share.interval()
    if not share.testable:
        verdict = NO_SHARE if math.isnan(share.value) and not is_untested else UNDECIDED
    else:
        verdict = "ahead" if low > 1 else "on par" if low > 1 - MARGIN else "behind" if high < 1 else OPEN
    needed = share.seeds_for(MARGIN) if verdict == OPEN else None
    return share.seeds[::2].min(), share.seeds[1::2].min(), share.value, low, high, verdict, needed


def in_percent(share: float, low: float, high: float) -> str:
    """``58% [38, 79]``, or as much of that as is known."""
    interval = "" if math.isnan(low) else f" [{100 * low:z.0f}, {100 * high:z.0f}]"
    return "–" if math.isnan(share) else f"{share:.0%}{interval}"


def score_table(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of `effects` for people to read."""
    shown = table[["task", "variant", "steps", "seeds", "baseline_score", "score"]]
    tasks = [f"pool of {count}" if task == "all" else task for task, count in zip(table.task, table.tasks, strict=True)]
    more = table.seeds_needed.map(lambda count: "" if pd.isna(count) else f" (needs {count:.0f} seeds)")
    shares = list(map(in_percent, table.share, table.low, table.high))
    seeds = table.seeds.astype(str)
    seeds = seeds.where(table.seeds == table.baseline_seeds, seeds + " against " + table.baseline_seeds.astype(str))
    return shown.assign(task=tasks, seeds=seeds, share=shares, verdict=table.verdict + more.astype(str))
