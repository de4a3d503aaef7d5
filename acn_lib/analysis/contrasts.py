"""The evidence for a claim: by the pooled rule, and by the strict reading, in which every task must pass alone."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from acn_lib.analysis import statistics
from acn_lib.analysis.curves import on_one_machine
from acn_lib.analysis.effects import OPEN, in_percent, share_on_task
from acn_lib.analysis.statistics import MARGIN, UNDECIDED, Estimate

OVERHEAD = 2  # The paper puts no number on a "small" or "minor" overhead. We allow up to this factor.

# For each kind of contrast: what it compares, the ratio to beat, and whether from above (1) or from below (-1).
KINDS = {
    "on par": ("score", 1 - MARGIN, 1),
    "better": ("score", 1, 1),
    "smaller": ("actor size", 1, -1),
    "quick": ("CPU time", OVERHEAD, -1),
}

Scored = Callable[[float], pd.DataFrame]
"""From a budget to the table of `curves.scores`."""


class Contrast(NamedTuple):
    kind: str
    tasks: Sequence[str]
    ours: str
    theirs: str = "td3"
    head_start: int = 1  # Ours gets so many times the steps.

    def sides(self, scored: Scored, task: str, steps: int) -> list[pd.DataFrame]:
        """Both variants' seeds on a task, with what is compared as ``value``. Times come from one kind of machine."""
        sides = (self.ours, scored(steps or 1)), (self.theirs, scored((steps or 1) / self.head_start))
        both = pd.concat(runs[(runs.task == task) & (runs.variant == name) & (steps > 0)] for name, runs in sides)
        if self.kind == "quick":  # Per step, since two last tests may lie a generation apart.
            both = on_one_machine(both)[0].eval("value = cpu_seconds / env_steps")  # type: ignore[assignment]
        else:
            both = both.assign(value=both.actor_parameters if self.kind == "smaller" else both.test_return)
        return [both[both.variant == name] for name, _ in sides]


def pooled_evidence(contrasts: Sequence[Contrast], scored: Scored, steps: int) -> pd.DataFrame:
    """A row for each contrast, pooled over its tasks that have runs. The intervals are Holm-corrected."""
    rows, estimates = [], []
    for one in contrasts:
        (measure, bar, side), ratios = KINDS[one.kind], {}
        for task in one.tasks:
            ours, theirs = one.sides(scored, task, steps)
            ratios[task] = share_on_task(ours, theirs) if side > 0 else statistics.ratio(ours.value, theirs.value)
        covered = [task for task, ratio in ratios.items() if ratio.fits(list(ratios.values()))]
        estimates.append(statistics.pool(list(ratios.values())) or ratios[one.tasks[0]])
        when = f" after 1/{one.head_start} of the steps" if one.head_start > 1 else ""
        quantity, needed = f"{one.ours}'s {measure} over {one.theirs}'s{when}", f"{'>' if side > 0 else '<'} {bar:.0%}"
        where = covered[0] if len(covered) == 1 else f"pool of {len(covered)}"
        rows.append(
            (one.ours, one.theirs, covered, where, quantity, steps, estimates[-1].seeds.min(), needed, bar, side)
        )
    columns = ["ours", "theirs", "covered", "task", "quantity", "steps", "seeds", "needed", "bar", "side"]
    table = pd.DataFrame(rows, columns=columns).assign(estimate=[estimate.value for estimate in estimates])
    table[["low", "high"]] = statistics.holm(estimates, list(table.bar))
    table["verdict"] = list(map(statistics.verdict, table.low, table.high, table.bar, table.side))
    table.loc[(table.verdict == UNDECIDED) & table.low.notna(), "verdict"] = OPEN
    return table.assign(finding=list(map(in_percent, table.estimate, table.low, table.high)))


def strict_evidence(contrasts: Sequence[Contrast], scored: Scored, steps: int) -> pd.DataFrame:
    """A row for each contrast and task: a Holm-corrected Welch interval on the runs' last tests."""
    singles = [(one, one.sides(scored, task, steps)) for one in contrasts for task in one.tasks]
    gaps, bars = zip(*(_gap(one.kind, ours.value, theirs.value) for one, (ours, theirs) in singles), strict=True)
    verdicts = [statistics.verdict(*ends, bar) for ends, bar in zip(statistics.holm(gaps, bars), bars, strict=True)]
    return pd.DataFrame([one for one, *_ in singles]).assign(verdict=verdicts)


def _gap(kind: str, ours: pd.Series, theirs: pd.Series) -> tuple[Estimate, float]:
    """A difference, and what it must exceed."""
    if kind == "quick":
        return statistics.difference(np.log(theirs), np.log(ours)), -math.log(OVERHEAD)
    if kind == "smaller":
        return statistics.difference(theirs, ours), 0
    return statistics.difference(ours, theirs), -MARGIN * abs(theirs.mean()) if kind == "on par" else 0
