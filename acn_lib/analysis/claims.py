"""The paper's claims. Each is one or more ratios with the bar that they must clear, judged at its figure's budget."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from acn_lib import display
from acn_lib.analysis.comparison import Comparison
from acn_lib.analysis.cost import multiply_adds
from acn_lib.analysis.effects import MARGIN, OPEN, UNDECIDED, in_percent, scores, share_on_task
from acn_lib.analysis.labels import plainest
from acn_lib.analysis.markup import escape_markdown
from acn_lib.analysis.published import PAPER_GRID, TABLE_1, paper_name
from acn_lib.analysis.statistics import Estimate, holm, pool, ratio, strongest
from acn_lib.analysis.study import figure_budget
from acn_lib.config.variants import EXPERIMENTS

SUPPORTED, CONTRADICTED = "supported", "contradicted"
OVERHEAD = 2  # The paper puts no number on a "small" or "minor" overhead. We allow up to this factor.
TASKS = tuple(TABLE_1)
WORDS = {"score": "score", "actor_parameters": "actor size", "multiply_adds": "computation"}


class Contrast(NamedTuple):
    """Our measure over theirs, pooled over some tasks. A score must lie above the bar, and a size or cost below."""

    ours: str
    tasks: tuple[str, ...] = TASKS
    bar: float = 1 - MARGIN
    measure: str = "score"
    theirs: str = "td3"
    head_start: int = 1  # Ours gets so many times the steps.


Verdicts = dict[Contrast, str]
Scored = Callable[[int], pd.DataFrame]


def all_hold(found: Verdicts) -> str:
    verdicts = set(found.values())
    return CONTRADICTED if CONTRADICTED in verdicts else SUPPORTED if verdicts == {SUPPORTED} else OPEN


def any_holds(found: Verdicts) -> str:
    verdicts = set(found.values())
    return SUPPORTED if SUPPORTED in verdicts else CONTRADICTED if verdicts == {CONTRADICTED} else OPEN


def no_overall_winner(found: Verdicts) -> str:
    """Supported if every topology is beaten on some task, and contradicted if one beats all others on all."""
    duels = [(one.ours, one.theirs) for one, verdict in found.items() if verdict == SUPPORTED]
    duels += [(one.theirs, one.ours) for one, verdict in found.items() if verdict == CONTRADICTED]
    winners, losers = [winner for winner, _ in duels], {loser for _, loser in duels}
    if any(winners.count(name) == len(TASKS) * (len(PAPER_GRID) - 1) for name in PAPER_GRID):
        return CONTRADICTED
    return SUPPORTED if losers == set(PAPER_GRID) else OPEN


class Claim(NamedTuple):
    text: str
    contrasts: list[Contrast]
    rule: Callable[[Verdicts], str] = all_hold

    @property
    def needs(self) -> str:
        if self.rule is no_overall_winner:
            return "each one beaten on some task"
        bars = {one.measure: one.bar for one in self.contrasts}
        return " and ".join(f"{WORDS[x]} {'over' if x == 'score' else 'under'} {bar:.0%}" for x, bar in bars.items())


OTHERS = tuple(task for task in TASKS if task != "Humanoid")
DUELS = [Contrast(ours, (task,), 1, theirs=theirs) for task in TASKS for ours, theirs in combinations(PAPER_GRID, 2)]

RETURNS = [
    Claim("ACN matches or beats TD3", [Contrast("acn")]),
    Claim("ACN beats TD3 on Humanoid", [Contrast("acn", ("Humanoid",), 1)]),
    Claim("ACN-fixed matches or beats TD3", [Contrast("acn-fixed")]),
    Claim("ACN-fixed beats TD3 on Ant", [Contrast("acn-fixed", ("Ant",), 1)]),
]
SIZES = [
    Claim(
        "Humanoid aside, ACN matches TD3 with a smaller actor",
        [Contrast("acn", OTHERS, 1, "actor_parameters"), Contrast("acn", OTHERS)],
    )
]
COSTS = [
    Claim("ACN needs few extra steps", [Contrast("acn", head_start=OVERHEAD)]),
    Claim("ACN needs little extra computation", [Contrast("acn", TASKS, OVERHEAD, "multiply_adds")]),
]
TOPOLOGIES = [
    Claim("The best topology for TD3 differs by task", DUELS, no_overall_winner),
    Claim("[400] is the best on Humanoid", [Contrast("td3-400", ("Humanoid",), 1, theirs=x) for x in PAPER_GRID[1:]]),
]
RESETS = [
    Claim("Re-initialisation does no harm", [Contrast(name) for name in EXPERIMENTS["optimizer_reinit"][1:]]),
    Claim("Fresh targets can help", [Contrast("td3-reinit-target", (task,), 1) for task in TASKS], any_holds),
]


def judge(claims: Sequence[Claim], comparison: Comparison) -> pd.DataFrame:
    """A row for each claim: its finding in words, and one verdict."""
    budget, scored = figure_budget(comparison), cache(partial(scores, comparison.runs))
    rows = [(one.text, one.needs, budget or None, *_judge(one, comparison, scored, budget)) for one in claims]
    return pd.DataFrame(rows, columns=["claim", "needs", "steps", "finding", "verdict"])


def answer(claims: Sequence[Claim], comparison: Comparison) -> str:
    """The rows of `judge` as a list in Markdown, and which runs they rest on."""
    lines = []
    for claim, needs, steps, finding, verdict in judge(claims, comparison).to_numpy():
        when = f" at {display.steps(int(steps))} steps" if pd.notna(steps) else ""
        lines.append(f"- *{claim}:* **{verdict}**{when}. {escape_markdown(finding)} The bar: {needs}.")
    return "\n".join([*lines, "", escape_markdown(comparison.about)])


def _judge(claim: Claim, comparison: Comparison, scored: Scored, budget: int) -> tuple[str, str]:
    """Several intervals within a claim are Holm-corrected."""
    found = {one: _ratios(one, comparison, scored, budget) for one in claim.contrasts}
    if not any(found.values()):
        return "The runs for this are missing, or shorter.", UNDECIDED
    by_task = {one: strongest(ratios) for one, ratios in found.items() if strongest(ratios)}
    estimates = {one: pool(list(ratios.values())) for one, ratios in by_task.items()}
    intervals = dict(zip(estimates, holm(list(estimates.values()), [one.bar for one in estimates]), strict=True))
    findings = {
        one: _finding(one, comparison, [*by_task[one]], estimates[one].value, *intervals[one]) for one in by_task
    }
    verdicts = {one: _verdict(one, *intervals[one]) if one in intervals else OPEN for one in claim.contrasts}
    testable = [one for one in estimates if estimates[one].testable]
    if len(findings) <= 3:
        finding = " ".join(findings.values()) or "A run has no score yet, or TD3 is not clearly above a random policy."
    elif claim.rule is any_holds or not testable:
        best = max(testable or findings, key=lambda one: estimates[one].value)
        finding = f"{findings[best]} That is the highest of {len(findings)} shares."
    else:
        clearest = min(testable, key=lambda one: estimates[one].p_value(one.bar))
        finding = f"{findings[clearest]} That is the clearest of {len(findings)} comparisons."
    return finding, claim.rule(verdicts) if testable else UNDECIDED


def _ratios(one: Contrast, comparison: Comparison, scored: Scored, budget: int) -> dict[str, Estimate]:
    """On each of the contrast's tasks that both sides have. Of several versions of a task, the newest counts."""
    newest, ratios = {paper_name(task): task for task in comparison.runs.task.unique()}, {}
    saved = {(run.env, label, run.seed): run for run, label in comparison.names.items()}
    for task in (newest[name] for name in one.tasks if name in newest):
        sides = []
        for variant, steps in (one.ours, budget), (one.theirs, max(budget // one.head_start, 1)):
            table, label = scored(steps), plainest(variant, comparison.names) or variant
            side = table[(table.task == task) & (table.variant == label)]
            if one.measure == "multiply_adds":
                side = side.assign(multiply_adds=[multiply_adds(saved[task, label, n], steps) for n in side.seed])
            sides.append(side)
        ours, theirs = sides
        if len(ours) and len(theirs) and one.measure == "score":
            ratios[task] = share_on_task(ours, theirs)
        elif ours.score.notna().any() and theirs[one.measure].sum() > 0:
            ratios[task] = ratio(ours[one.measure], theirs[one.measure])
    return ratios


def _verdict(one: Contrast, low: float, high: float) -> str:
    above, below = (SUPPORTED, CONTRADICTED) if one.measure == "score" else (CONTRADICTED, SUPPORTED)
    return above if low > one.bar else below if high < one.bar else OPEN


def _finding(one: Contrast, comparison: Comparison, tasks: list[str], value: float, low: float, high: float) -> str:
    ours, theirs = (plainest(variant, comparison.names) for variant in (one.ours, one.theirs))
    when = f" after 1/{one.head_start} of the steps" if one.head_start > 1 else ""
    where = tasks[0] if len(tasks) == 1 else f"{len(tasks)} tasks"
    share = in_percent(value, low if one.measure == "score" else max(low, 0), high)
    direction = "clearly more" if low > 1 else "clearly less" if high < 1 else "no clear difference"
    if pd.isna(high):
        direction = "too few seeds to tell"
    return f"On {where}, {ours} has {share} of {theirs}'s {WORDS[one.measure]}{when}: {direction}."
