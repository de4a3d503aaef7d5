"""Which step budget a comparison is made at, when runs differ in length. One short run never shortens the others."""

from statistics import median_low

import pandas as pd

from acn_lib import display
from acn_lib.analysis.frame import RUN
from acn_lib.analysis.statistics import MIN_SEEDS
from acn_lib.config import parsing
from acn_lib.errors import UsageError

TRIAL_SHARE = 0.1  # A run under this share of its variant's longest is a trial, and is not one of the three seeds.


def reaching(runs: pd.DataFrame, steps: float) -> pd.DataFrame:
    """The runs that serve this budget. One that diverged serves any, since more steps would not help it."""
    return runs[(runs.steps >= steps) | (runs.status == "diverged")]


def reach(seeds: pd.DataFrame) -> int:
    """The largest budget that three of these seeds reach, or with fewer seeds the largest that any does."""
    runs, longest = seeds.drop_duplicates(RUN), seeds.steps.max()
    served = runs.steps.where(runs.status != "diverged", longest)
    budgets = sorted(served[served >= TRIAL_SHARE * longest], reverse=True)
    return int(budgets[MIN_SEEDS - 1] if len(budgets) >= MIN_SEEDS else longest)


def shared_budget(runs: pd.DataFrame) -> int:
    """The largest budget that most variants reach together on most tasks. Of two, that is the smaller one's."""
    by_task = [[reach(seeds) for _, seeds in panel.groupby("variant")] for _, panel in runs.groupby("task")]
    return median_low([median_low(reaches) for reaches in by_task] or [0])


def _given(runs: pd.DataFrame) -> set[int]:
    """The budgets that three seeds of some variant were given on some task."""
    counts = runs.drop_duplicates(RUN).groupby(["task", "variant", "steps"]).size()
    return {*counts[counts >= MIN_SEEDS].index.get_level_values("steps")}


def all_budgets(pair: pd.DataFrame) -> list[int]:
    """The budgets at which two variants are compared: what three seeds were given, and what both reach on a task."""
    both = pair[pair.groupby("task").variant.transform("nunique") == 2]
    longest = {*both.groupby(["task", "variant"]).steps.max().groupby("task").min()}
    return sorted(_given(both) | longest | {shared_budget(runs) for _, runs in both.groupby("task")})


def panel_ends(panel: pd.DataFrame) -> dict[str, int]:
    """Where each variant's curve ends in a task's panel, which goes as far as any has three seeds."""
    variants = {str(name): seeds for name, seeds in panel.groupby("variant", sort=False)}
    ends = {name: reach(seeds) for name, seeds in variants.items()}
    solid = [end for name, end in ends.items() if reaching(variants[name], end).seed.nunique() >= MIN_SEEDS]
    longest = max(ends.values(), default=0)
    limit = max((end for end in solid if end >= TRIAL_SHARE * longest), default=longest)
    if len(ends) > 1:  # A variant that runs on alone would squeeze the others, so it stops at a shorter set of seeds.
        *_, second, first = sorted(ends, key=ends.__getitem__)
        needed = max(ends[second], TRIAL_SHARE * longest)
        limit = min([limit, *(steps for steps in _given(variants[first]) if steps >= needed)])
    return {name: min(end, limit) for name, end in ends.items()}


def cut_to(runs: pd.DataFrame, steps: object) -> pd.DataFrame:
    """The runs as if none had been given more steps than these. Each keeps its first test at or past them."""
    if parsing.is_blank(steps):
        return runs
    budget = parsing.whole_number("steps", steps, 1, 10**12)
    if not (runs.steps >= budget).any():
        raise UsageError(f"No run reaches steps={budget:,}. The longest has {max(runs.steps, default=0):,}.")
    earlier = runs.groupby(RUN).env_steps.shift(fill_value=0)
    return runs[earlier < budget].assign(steps=runs.steps.clip(upper=budget))


def omissions(runs: pd.DataFrame) -> list[str]:
    """A line for the seeds that a figure cuts short, or leaves out of a mean."""
    lines = []
    for task, panel in runs.drop_duplicates(RUN).query("status == 'complete'").groupby("task", sort=False):
        for variant, end in panel_ends(panel).items():
            for steps, seeds in panel[(panel.variant == variant) & (panel.steps != end)].groupby("steps").seed:
                fate = "Cut at" if steps > end else "Too short for the mean to"  # type: ignore[operator]
                who = f"{task} {variant}, seed {', '.join(map(str, seeds))}"
                lines.append(f"{fate} {display.steps(end)} steps: {who}, with {steps:,} steps.")
    return lines
