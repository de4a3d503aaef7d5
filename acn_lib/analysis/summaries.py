"""Tables of scores: each variant against a baseline on each task, and across the tasks."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from acn_lib.analysis import statistics
from acn_lib.analysis.curves import scores, shared_budget
from acn_lib.analysis.statistics import Contrast, Estimate
from acn_lib.analysis.study import Groups
from acn_lib.results.reading import SavedRun

INTERVAL_COLUMNS = (
    *("task", "variant", "steps", "seeds", "diverged", "score", "seed_sd"),
    *("baseline_seeds", "baseline_score", "difference", "low", "high", "verdict"),
)
ACROSS_COLUMNS = ("variant", "tasks", "steps", "iqm", "iqm_low", "iqm_high", "p_improve", "p_low", "p_high")


def intervals(groups: Groups, baseline: str) -> pd.DataFrame:
    """Each variant minus the baseline at the budget that the two share, Holm-corrected over a variant's tasks.

    The verdict is ``better``, ``on par`` or ``worse`` only if the whole interval says so.
    """
    rows = {}
    for label in _labels(groups, baseline):
        pairs = {task: (runs[label], runs.get(baseline, [])) for task, runs in groups.items() if label in runs}
        budgets = {task: shared_budget([*ours, *theirs]) for task, (ours, theirs) in pairs.items()}
        contrasts = [Contrast.on_par(*(scores(runs, budgets[task]) for runs in pair)) for task, pair in pairs.items()]
        gains = statistics.holm([Contrast(contrast.ours, contrast.theirs) for contrast in contrasts])
        for task, contrast, estimate, gain in zip(pairs, contrasts, statistics.holm(contrasts), gains, strict=True):
            ours, theirs = pd.Series(contrast.ours), pd.Series(contrast.theirs)
            own = len(ours), sum(run.diverged for run in pairs[task][0]), ours.mean(skipna=False), ours.std()
            other = len(theirs), theirs.mean(skipna=False)
            rows[task, label] = (
                task,
                label,
                budgets[task],
                *own,
                *other,
                *estimate,
                _standing(contrast, estimate, gain),
            )
    ordered = [rows[task, label] for task in groups for label in groups[task] if label != baseline]
    return pd.DataFrame(ordered, columns=list(INTERVAL_COLUMNS))


def _standing(contrast: Contrast, estimate: Estimate, gain: Estimate) -> str:
    """``estimate`` is corrected for the test of being on par, and ``gain`` for that of being better."""
    words = {statistics.SUPPORTED: "on par", statistics.CONTRADICTED: "worse"}
    return (
        "better" if estimate.low > 0 and gain.low > 0 else words.get(contrast.verdict(estimate), statistics.UNDECIDED)
    )


def across_tasks(groups: Groups, baseline: str) -> pd.DataFrame:
    """For each variant, its interquartile mean and its probability of improving on the baseline.

    Scores are scaled from the random policy's return (0) to the baseline's mean (1). A task on which the baseline
    is no better than random has no such scale, and is left out of ``tasks``.
    """
    rows = []
    for label in _labels(groups, baseline):
        shared = [runs for runs in groups.values() if label in runs and baseline in runs]
        steps = shared_budget(run for runs in shared for run in (*runs[label], *runs[baseline]))
        scaled = [pair for runs in shared if (pair := _scaled(runs, label, baseline, steps))]
        if scaled:
            ours, theirs = zip(*scaled, strict=True)
            iqm, improvement = statistics.interquartile_mean(ours), statistics.probability_of_improvement(ours, theirs)
            rows.append((label, len(scaled), steps, *iqm, *improvement))
    return pd.DataFrame(rows, columns=list(ACROSS_COLUMNS))


def _scaled(
    runs: Mapping[str, Sequence[SavedRun]], label: str, baseline: str, steps: int
) -> tuple[statistics.Sample, statistics.Sample] | None:
    ours, theirs = scores(runs[label], steps), scores(runs[baseline], steps)
    zero = pd.Series([run.record.get("random_return") for run in runs[baseline]], dtype=float).mean()
    if not (theirs.mean() > zero and np.isfinite(ours).all()):
        return None
    return (ours - zero) / (theirs.mean() - zero), (theirs - zero) / (theirs.mean() - zero)


def _labels(groups: Groups, baseline: str) -> list[str]:
    return list(dict.fromkeys(label for runs in groups.values() for label in runs if label != baseline))
