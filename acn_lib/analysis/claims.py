"""The paper's claims, each as some contrasts and a rule that joins their verdicts."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from acn_lib.analysis import markup, statistics
from acn_lib.analysis.curves import last_tests, on_one_machine, shared_budget
from acn_lib.analysis.curves import select as runs_of
from acn_lib.analysis.published import PAPER_GRID, TABLE_1
from acn_lib.analysis.statistics import CONTRADICTED, MARGIN, SUPPORTED, UNDECIDED
from acn_lib.analysis.study import Study
from acn_lib.config.variants import EXPERIMENTS

OVERHEAD = 2  # The paper puts no number on a "small" or "minor" overhead. We allow up to this factor.
EVIDENCE_COLUMNS = ["claim", "task", "quantity", "steps", "seeds", "estimate", "low", "high", "needed", "verdict"]


class Contrast(NamedTuple):
    """The hypothesis that ``ours`` is ``on par`` with ``theirs`` on a task, or ``better``, ``smaller`` or ``quick``."""

    kind: str
    task: str
    ours: str
    theirs: str = "td3"
    head_start: int = 1  # Ours gets so many times the steps.


def everywhere(evidence: pd.DataFrame) -> str:
    verdicts = set(evidence.verdict)
    return CONTRADICTED if CONTRADICTED in verdicts else SUPPORTED if verdicts == {SUPPORTED} else UNDECIDED


def somewhere(evidence: pd.DataFrame) -> str:
    verdicts = set(evidence.verdict)
    return SUPPORTED if SUPPORTED in verdicts else CONTRADICTED if verdicts == {CONTRADICTED} else UNDECIDED


def no_overall_winner(evidence: pd.DataFrame) -> str:
    """Supported if every topology is beaten on some task, and contradicted if one beats all others on all."""
    won, lost = evidence[evidence.verdict == SUPPORTED], evidence[evidence.verdict == CONTRADICTED]
    if {*won.theirs, *lost.ours} >= set(PAPER_GRID):
        return SUPPORTED
    wins = pd.concat([won.ours, lost.theirs]).value_counts()
    return CONTRADICTED if (wins == evidence.task.nunique() * (len(PAPER_GRID) - 1)).any() else UNDECIDED


class Claim(NamedTuple):
    key: str
    text: str
    verdict: str
    evidence: pd.DataFrame


def judge(study: Study) -> list[Claim]:
    """Every claim with its evidence, Holm-corrected within the claim."""
    tasks = [study.paper_task(name) for name in TABLE_1]
    humanoid, ant = study.paper_task("Humanoid"), study.paper_task("Ant")
    others, reinit = [task for task in tasks if task != humanoid], EXPERIMENTS["optimizer_reinit"][1:]

    def claim(key: str, text: str, contrasts: list[Contrast], rule: Callable[..., str] = everywhere) -> Claim:
        evidence = _evidence(study.frame, contrasts).assign(claim=key)
        return Claim(key, text, rule(evidence), evidence)

    def each(kind: str, tasks: list[str], *variants: str, head_start: int = 1) -> list[Contrast]:
        return [Contrast(kind, task, variant, head_start=head_start) for task in tasks for variant in variants]

    duels = [Contrast("better", task, *pair) for task in tasks for pair in combinations(PAPER_GRID, 2)]
    smaller = each("smaller", others, "acn") + each("on par", others, "acn")
    return [
        claim("acn", "ACN matches or beats TD3 on every task", each("on par", tasks, "acn")),
        claim("acn-fixed", "ACN-fixed matches or beats TD3 on every task", each("on par", tasks, "acn-fixed")),
        claim("humanoid", "ACN beats TD3 on Humanoid", each("better", [humanoid], "acn")),
        claim("ant", "ACN-fixed beats TD3 on Ant", each("better", [ant], "acn-fixed")),
        claim("smaller", "On the other four tasks, ACN is on par with a smaller actor", smaller),
        claim("topology", "The best TD3 topology differs by task", duels, no_overall_winner),
        claim("400", "[400] is the best on Humanoid", [one for one in duels if one[1:3] == (humanoid, "td3-400")]),
        claim("no-harm", "Re-initialisation does no harm", each("on par", tasks, *reinit)),
        claim("targets", "Fresh targets can help", each("better", tasks, "td3-reinit-target"), somewhere),
        claim("steps", "ACN needs few extra steps", each("on par", tasks, "acn", head_start=OVERHEAD)),
        claim("computation", "ACN needs little extra computation", each("quick", tasks, "acn")),
    ]


def _evidence(runs: pd.DataFrame, contrasts: list[Contrast]) -> pd.DataFrame:
    table, measured = pd.DataFrame(contrasts), [_measure(runs, contrast) for contrast in contrasts]
    table["quantity"], table["steps"], estimates, table["needed"] = map(list, zip(*measured, strict=True))
    table["seeds"] = ["{} and {}".format(*estimate.seeds) for estimate in estimates]
    table["estimate"] = [estimate.value for estimate in estimates]
    table[["low", "high"]] = statistics.holm(estimates, list(table.needed))
    return table.assign(verdict=list(map(statistics.verdict, table.low, table.high, table.needed)))


def _measure(runs: pd.DataFrame, one: Contrast) -> tuple[str, int, statistics.Estimate, float]:
    """What is compared, at how many steps, the difference, and what that must exceed."""
    both = runs_of(runs, one.task, one.ours, one.theirs)
    both = on_one_machine(both)[0] if one.kind == "quick" else both
    steps = shared_budget(both) if both.variant.nunique() == 2 else 0
    ours = last_tests(both[both.variant == one.ours], steps)
    theirs = last_tests(both[both.variant == one.theirs], steps / one.head_start)
    if one.kind == "smaller":
        saving = statistics.difference(theirs.actor_parameters, ours.actor_parameters)
        return "actor parameters, td3 − acn", steps, saving, 0
    if one.kind == "quick":  # Per step, since the two last tests may lie a generation apart.
        paces = [np.log2(side.cpu_seconds / side.env_steps) for side in (theirs, ours)]
        return "log₂ CPU time, td3 − acn", steps, statistics.difference(*paces), -np.log2(OVERHEAD)
    needed = -MARGIN * abs(theirs.test_return.mean()) if one.kind == "on par" else 0
    when = f" at 1/{one.head_start} of the steps" if one.head_start > 1 else ""
    gap = statistics.difference(ours.test_return, theirs.test_return)
    return f"return, {one.ours} − {one.theirs}{when}", steps, gap, needed


def verdict_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """A row for each claim."""
    rows = [(one.text, one.evidence.steps.max() or None, one.evidence.seeds.min(), one.verdict) for one in claims]
    return pd.DataFrame(rows, columns=["claim", "steps", "seeds", "verdict"])


def evidence_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """A row for each contrast of these claims."""
    return pd.concat([claim.evidence for claim in claims], ignore_index=True)[EVIDENCE_COLUMNS]


def select(claims: Sequence[Claim], *keys: str) -> list[Claim]:
    return [claim for claim in claims if claim.key in keys]


def save_verdicts(study: Study, claims: Sequence[Claim]) -> str:
    """Write ``tables/claims.md``, and say where."""
    text = markup.to_markdown(verdict_table(claims), "The paper's claims, by the rules of docs/analysis.md.")
    return study.write({"tables/claims.md": text.encode()})
