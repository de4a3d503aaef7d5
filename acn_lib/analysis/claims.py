"""The paper's claims, each as some contrasts and a rule that joins their verdicts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from acn_lib.analysis import markup
from acn_lib.analysis.architectures import actor_parameters
from acn_lib.analysis.curves import last_test, scores, shared_budget
from acn_lib.analysis.figures import on_one_machine
from acn_lib.analysis.published import PAPER_GRID, TABLE_1
from acn_lib.analysis.statistics import CONTRADICTED, SUPPORTED, UNDECIDED, Contrast, Estimate, holm
from acn_lib.analysis.study import Study
from acn_lib.results.reading import SavedRun
from acn_lib.variants import EXPERIMENTS

OVERHEAD = 2  # The paper puts no number on a "small" or "minor" overhead. We allow up to this factor.

EVIDENCE_COLUMNS = ("claim", "task", "quantity", "steps", "seeds", "estimate", "low", "high", "needed", "verdict")


@dataclass(frozen=True)
class Evidence:
    task: str
    quantity: str
    steps: int
    contrast: Contrast
    variants: tuple[str, str]
    diverged: int = 0
    is_ratio: bool = False  # The contrast is of logarithms, of theirs over ours.
    estimate: Estimate = Estimate(math.nan)  # noqa: RUF009

    @property
    def verdict(self) -> str:
        return self.contrast.verdict(self.estimate)

    def row(self, claim: str) -> tuple[object, ...]:
        (value, low, high), threshold = self.estimate, self.contrast.threshold
        numbers = np.exp(np.negative([value, high, low])) if self.is_ratio else (value, low, high)
        needed = f"< {math.exp(-threshold):g}" if self.is_ratio else f"> {threshold:,.0f}"
        counts = len(self.contrast.ours), len(self.contrast.theirs)
        seeds = "{} and {}".format(*(reversed(counts) if self.is_ratio else counts))
        seeds += f" ({self.diverged} diverged)" if self.diverged else ""
        known = None if math.isnan(value) else needed
        return claim, self.task, self.quantity, self.steps or None, seeds, *numbers, known, self.verdict


Rule = Callable[[Sequence[Evidence]], str]


def everywhere(evidence: Sequence[Evidence]) -> str:
    verdicts = {one.verdict for one in evidence}
    return CONTRADICTED if CONTRADICTED in verdicts else SUPPORTED if verdicts == {SUPPORTED} else UNDECIDED


def somewhere(evidence: Sequence[Evidence]) -> str:
    verdicts = {one.verdict for one in evidence}
    return SUPPORTED if SUPPORTED in verdicts else CONTRADICTED if verdicts == {CONTRADICTED} else UNDECIDED


def no_overall_winner(evidence: Sequence[Evidence]) -> str:
    """Supported if every topology is beaten on some task, and contradicted if one beats all others on all."""
    losers = [{SUPPORTED: one.variants[1], CONTRADICTED: one.variants[0]}.get(one.verdict) for one in evidence]
    if set(losers) >= set(PAPER_GRID):
        return SUPPORTED
    for variant in PAPER_GRID:
        if all(
            loser not in (None, variant) for loser, one in zip(losers, evidence, strict=True) if variant in one.variants
        ):
            return CONTRADICTED
    return UNDECIDED


@dataclass(frozen=True)
class Claim:
    key: str
    text: str
    evidence: list[Evidence]
    rule: Rule = everywhere

    @property
    def verdict(self) -> str:
        return self.rule(self.evidence)

    @property
    def decisive(self) -> Evidence:
        """The contrast that stands for the claim: the least favourable, or the most if one is enough."""

        def favour(one: Evidence) -> tuple[int, float]:
            size = 1 if one.is_ratio else abs(one.contrast.theirs.mean()) or 1
            margin = (one.estimate.value - one.contrast.threshold) / size
            return (CONTRADICTED, UNDECIDED, SUPPORTED).index(one.verdict), margin

        known = [one for one in self.evidence if not math.isnan(one.estimate.value)]
        if self.rule is no_overall_winner:
            return max(known, key=lambda one: (one.verdict != UNDECIDED, abs(favour(one)[1])), default=self.evidence[0])
        return (max if self.rule is somewhere else min)(known, key=favour, default=self.evidence[0])


def judge(study: Study) -> list[Claim]:
    """Every claim with its evidence, Holm-corrected within the claim."""
    tasks = [study.paper_task(name) for name in TABLE_1]
    humanoid, ant = study.paper_task("Humanoid"), study.paper_task("Ant")
    others, reinit = [task for task in tasks if task != humanoid], EXPERIMENTS["optimizer_reinit"][1:]

    def on_par(task: str, variant: str, steps_factor: int = 1) -> Evidence:
        return _returns(study, task, (variant, "td3"), Contrast.on_par, steps_factor)

    def better(task: str, variant: str, other: str = "td3") -> Evidence:
        return _returns(study, task, (variant, other), Contrast)

    claims = [
        Claim("acn", "ACN matches or beats TD3 on every task", [on_par(task, "acn") for task in tasks]),
        Claim("acn-fixed", "ACN-fixed matches or beats TD3 on every task", [on_par(t, "acn-fixed") for t in tasks]),
        Claim("humanoid", "ACN beats TD3 on Humanoid", [better(humanoid, "acn")]),
        Claim("ant", "ACN-fixed beats TD3 on Ant", [better(ant, "acn-fixed")]),
        Claim(
            "smaller",
            "On the other four tasks, ACN is on par with a smaller actor",
            [one for task in others for one in (_size(study, task), on_par(task, "acn"))],
        ),
        Claim(
            "topology",
            "The best TD3 topology differs by task",
            [better(task, *pair) for task in tasks for pair in combinations(PAPER_GRID, 2)],
            no_overall_winner,
        ),
        Claim("400", "[400] is the best on Humanoid", [better(humanoid, "td3-400", other) for other in PAPER_GRID[1:]]),
        Claim("no-harm", "Re-initialisation does no harm", [on_par(task, name) for task in tasks for name in reinit]),
        Claim("targets", "Fresh targets can help", [better(task, "td3-reinit-target") for task in tasks], somewhere),
        Claim("steps", "ACN needs few extra steps", [on_par(task, "acn", OVERHEAD) for task in tasks]),
        Claim("computation", "ACN needs little extra computation", [_time(study, task) for task in tasks]),
    ]
    return [replace(claim, evidence=_with_intervals(claim.evidence)) for claim in claims]


def verdict_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """A row for each claim: its verdict, with the contrast that decides it."""
    rows = [(*claim.decisive.row(claim.text)[:-1], claim.verdict) for claim in claims]
    return pd.DataFrame(rows, columns=list(EVIDENCE_COLUMNS))


def save_verdicts(study: Study, claims: Sequence[Claim]) -> str:
    """Write ``tables/claims.md``, and say where."""
    text = markup.to_markdown(verdict_table(claims), "The paper's claims, by the rules of docs/analysis.md.")
    return f"Wrote {study.write('tables/claims.md', text.encode())}."


def evidence_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """A row for each contrast of these claims."""
    return pd.DataFrame(
        [one.row(claim.key) for claim in claims for one in claim.evidence], columns=list(EVIDENCE_COLUMNS)
    )


def select(claims: Sequence[Claim], *keys: str) -> list[Claim]:
    return [claim for claim in claims if claim.key in keys]


def _with_intervals(evidence: Sequence[Evidence]) -> list[Evidence]:
    estimates = holm([one.contrast for one in evidence])
    return [replace(one, estimate=estimate) for one, estimate in zip(evidence, estimates, strict=True)]


def _pair(study: Study, task: str, variants: tuple[str, str]) -> tuple[list[SavedRun], list[SavedRun], int]:
    ours, theirs = (study.finished(task, variant) for variant in variants)
    return ours, theirs, shared_budget(ours + theirs) if ours and theirs else 0


def _returns(
    study: Study, task: str, variants: tuple[str, str], kind: Callable[..., Contrast], steps_factor: int = 1
) -> Evidence:
    ours, theirs, steps = _pair(study, task, variants)
    quantity = "return, {} − {}".format(*variants) + f" at 1/{steps_factor} of the steps" * (steps_factor > 1)
    contrast = kind(scores(ours, steps), scores(theirs, steps / steps_factor))
    return Evidence(task, quantity, steps, contrast, variants, sum(run.diverged for run in ours + theirs))


def _size(study: Study, task: str) -> Evidence:
    *sides, steps = _pair(study, task, variants := ("td3", "acn"))
    td3, acn = (
        np.array([actor_parameters(r, last_test(r, steps).actor_topology) for r in runs], float) for runs in sides
    )
    return Evidence(task, "actor parameters, td3 − acn", steps, Contrast(td3, acn), variants)


def _time(study: Study, task: str) -> Evidence:
    """CPU time per step, since the two last tests may lie a generation apart."""
    variants = ("td3", "acn")
    timed, _ = on_one_machine({task: {variant: study.finished(task, variant) for variant in variants}})
    sides = [timed[task].get(variant, []) for variant in variants]
    steps = shared_budget([*sides[0], *sides[1]]) if all(sides) else 0
    with np.errstate(divide="ignore", invalid="ignore"):
        td3, acn = (np.log(scores(side, steps, "cpu_seconds") / scores(side, steps, "env_steps")) for side in sides)
    return Evidence(
        task, "CPU time, acn / td3", steps, Contrast(td3, acn, -math.log(OVERHEAD)), variants, is_ratio=True
    )
