"""From tests to scores, and from scores to each variant's share of the baseline. docs/analysis.md has the rule."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from acn_lib.analysis.frame import RUN
from acn_lib.analysis.statistics import MIN_SEEDS, Estimate, pool, ratio, strongest

SCORED_PART = 0.2
MARGIN = 0.1  # "On par" allows this share of the baseline.
TRIAL = 0.1  # A run under this share of the others' length does not shorten their comparison.
OPEN, UNDECIDED, NO_SHARE = "open", "not enough data", "no share: the baseline is not clearly above random"

COLUMNS = ["task", "variant", "steps", "seeds", "baseline_seeds", "share", "low", "high", "verdict", "seeds_needed"]
COLUMNS += ["score", "baseline_score", "actor_parameters", "baseline_parameters", "tasks"]

Rule = Callable[[NDArray[np.int64], NDArray[np.float64], int], float]


def score(steps: NDArray[np.int64], returns: NDArray[np.float64], budget: int) -> float:
    """The mean of a run's curve over the last fifth of a budget, with straight lines between its tests."""
    start = max((1 - SCORED_PART) * budget, steps[0])
    if start == budget:
        return returns[0]
    corners = np.unique([start, *steps.clip(start, budget), budget])
    return float(np.trapezoid(np.interp(corners, steps, returns), corners) / (budget - start))


def scores(runs: pd.DataFrame, budget: int, rule: Rule = score) -> pd.DataFrame:
    """For each run that reaches a budget: the test that ends it, and its ``score``, if it was tested by then."""
    runs = runs[runs.reach >= budget]
    steps, returns, ends, values = runs.env_steps.to_numpy(), runs.test_return.to_numpy(), [], []
    for rows in sorted(map(np.asarray, runs.groupby(RUN).indices.values()), key=min):
        ends.append(rows[min(steps[rows].searchsorted(budget), len(rows) - 1)])
        values.append(rule(steps[rows], returns[rows], budget) if steps[rows[0]] <= budget else math.nan)
    return runs.iloc[ends].assign(score=np.array(values, float))


def common_budget(sides: Sequence[pd.DataFrame], budgets: ArrayLike) -> int:
    """The largest of the budgets that three seeds of every side reach, or else one. A side has a row for each seed."""
    reaches = [np.sort(side.reach.to_numpy()) for side in sides]
    by_one = min(reach[-1] for reach in reaches)
    by_three = min(reach[-MIN_SEEDS] if len(reach) >= MIN_SEEDS else 0 for reach in reaches)
    limit, budgets = by_three if by_three >= TRIAL * by_one else by_one, np.asarray(budgets)
    return int(budgets[budgets <= limit].max(initial=0))


def reaching_the_end(runs: pd.DataFrame) -> pd.DataFrame:
    """Of one variant's runs on one task, the finished ones that make up its mean curve."""
    seeds = runs.drop_duplicates("seed").query("reach > 0")
    end = common_budget([seeds], seeds.steps) if len(seeds) else 1
    return runs[runs.reach >= end].assign(steps=end)


def share_on_task(ours: pd.DataFrame, theirs: pd.DataFrame) -> Estimate:
    """From both sides' rows of `scores`. It is NaN unless the baseline is two standard errors above random."""
    zero = (theirs if theirs.random_return.notna().any() else ours).random_return.mean()
    top, bottom = ours.score.to_numpy() - zero, theirs.score.to_numpy() - zero
    error = bottom.std(ddof=1) / math.sqrt(len(bottom)) if len(bottom) > 1 else 0
    return ratio(top, bottom if bottom.mean() > 2 * error else bottom * math.nan)


def effects(runs: pd.DataFrame, baseline: str = "td3", steps: int | None = None, rule: Rule = score) -> pd.DataFrame:
    """For each variant, a row for each task that it shares with the baseline, and one for their pool."""
    seeds = runs[runs.reach >= (steps or 1)].drop_duplicates(RUN)
    sides, tasks, rows = _by_side(seeds), seeds.task.unique(), []
    scored = cache(lambda budget: _by_side(scores(runs, budget, rule)))
    for variant in seeds.variant[seeds.variant != baseline].unique():
        given = [steps] if steps else seeds.steps[seeds.variant.isin([variant, baseline])]
        shares, budgets = {}, {}
        for task in (task for task in tasks if (task, variant) in sides and (task, baseline) in sides):
            budgets[task] = budget = common_budget([sides[task, variant], sides[task, baseline]], given)
            ours, theirs = scored(budget)[task, variant], scored(budget)[task, baseline]
            shares[task] = share_on_task(ours, theirs)
            row = {"task": task, "variant": variant, "steps": budget, "tasks": 1} | _judged(shares[task])
            row |= {"score": ours.score.mean(skipna=False), "baseline_score": theirs.score.mean(skipna=False)}
            row["actor_parameters"] = ours.actor_parameters.mean()
            row["baseline_parameters"] = theirs.actor_parameters.mean()
            if math.isnan(shares[task].value) and not (ours.score.hasnans or theirs.score.hasnans):
                row["verdict"] = NO_SHARE
            rows.append(row)
        if shares := strongest(shares):
            largest = max(budgets[task] for task in shares)
            pooled = [share for task, share in shares.items() if budgets[task] == largest]
            row = {"task": "all", "variant": variant, "steps": largest, "tasks": len(pooled)}
            rows.append(row | _judged(pool(pooled)))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"seeds_needed": "Int64"})


def _by_side(table: pd.DataFrame) -> dict[object, pd.DataFrame]:
    return dict(iter(table.groupby(["task", "variant"])))


def _judged(share: Estimate) -> dict[str, object]:
    low, high = share.interval()
    if share.testable:
        verdict = "ahead" if low > 1 else "on par" if low > 1 - MARGIN else "behind" if high < 1 else OPEN
    else:
        verdict = UNDECIDED
    seeds = {"seeds": share.seeds[::2].min(), "baseline_seeds": share.seeds[1::2].min()}
    needed = share.seeds_for(MARGIN) if verdict == OPEN else None
    return seeds | {"share": share.value, "low": low, "high": high, "verdict": verdict, "seeds_needed": needed}


def in_percent(share: float, low: float, high: float) -> str:
    """``58% [38, 79]``, or as much of that as is known."""
    interval = "" if math.isnan(low) else f" [{100 * low:z.0f}, {100 * high:z.0f}]"
    return "–" if math.isnan(share) else f"{share:z.0%}{interval}"


def score_table(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of `effects` for people to read."""
    rows = []
    for row in table.to_dict("records"):
        if row["task"] == "all":
            row["task"] = f"pool of {row['tasks']}"
        if row["seeds"] != row["baseline_seeds"]:
            row["seeds"] = f"{row['seeds']} against {row['baseline_seeds']}"
        if pd.notna(row["seeds_needed"]):
            row["verdict"] += f" (needs {row['seeds_needed']} seeds)"
        rows.append(row | {"share": in_percent(row["share"], row["low"], row["high"])})
    return pd.DataFrame(
        rows, columns=["task", "variant", "steps", "seeds", "baseline_score", "score", "share", "verdict"]
    )
