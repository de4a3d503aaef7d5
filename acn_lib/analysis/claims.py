"""The paper's claims, each as some contrasts and a rule that joins their verdicts."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from acn_lib import display
from acn_lib.analysis import markup
from acn_lib.analysis.budgets import all_budgets
from acn_lib.analysis.contrasts import OVERHEAD, Contrast, pooled_evidence, strict_evidence
from acn_lib.analysis.curves import scores
from acn_lib.analysis.effects import OPEN
from acn_lib.analysis.published import PAPER_GRID, TABLE_1
from acn_lib.analysis.statistics import CONTRADICTED, SUPPORTED, UNDECIDED
from acn_lib.analysis.study import Study
from acn_lib.config.variants import EXPERIMENTS

VERDICT_COLUMNS = ["claim", "steps", "tasks", "seeds", "finding", "verdict", "strict"]
EVIDENCE_COLUMNS = ["claim", "task", "quantity", "steps", "seeds", "estimate", "low", "high", "needed", "verdict"]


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
    return CONTRADICTED if (wins == len(TABLE_1) * (len(PAPER_GRID) - 1)).any() else UNDECIDED


class Claim(NamedTuple):
    key: str
    text: str
    verdicts: pd.DataFrame  # A row for each budget. The first has an interval on most tasks, then most steps.
    evidence: pd.DataFrame  # A row for each contrast at each budget.

    @property
    def verdict(self) -> str:
        return self.verdicts.verdict.iloc[0]


def judge(study: Study) -> list[Claim]:
    """Every claim by the pooled rule at each budget, and by the strict reading."""
    runs, tasks = study.frame, [study.paper_task(name) for name in TABLE_1]
    humanoid, ant = study.paper_task("Humanoid"), study.paper_task("Ant")
    others, reinit = [task for task in tasks if task != humanoid], EXPERIMENTS["optimizer_reinit"][1:]
    scored = cache(partial(scores, runs))

    def claim(key: str, text: str, contrasts: list[Contrast], rule: Callable[..., str] = everywhere) -> Claim:
        named = sorted({task for one in contrasts for task in one.tasks})
        pairs = [runs[runs.variant.isin(pair) & runs.task.isin(named)] for pair in {one[2:4] for one in contrasts}]
        budgets = sorted({steps for pair in pairs for steps in all_budgets(pair)})
        found = [one for steps in budgets if (one := pooled_evidence(contrasts, scored, steps)).estimate.notna().any()]
        found = found or [pooled_evidence(contrasts, scored, 0)]
        rows = [_row(one, rule, rule(strict_evidence(contrasts, scored, one.steps[0])), len(named)) for one in found]
        verdicts = pd.DataFrame(rows).sort_values(["weight", "steps"], ascending=False).assign(claim=text)
        return Claim(key, text, verdicts[VERDICT_COLUMNS], pd.concat(found).assign(claim=key))

    grid = sorted(PAPER_GRID, key=lambda name: name == "td3")  # So that a share is always of td3, where it takes part.
    duels = [Contrast("better", [task], *pair) for task in tasks for pair in combinations(grid, 2)]
    smaller = [Contrast("smaller", others, "acn"), Contrast("on par", others, "acn")]
    targets = [Contrast("better", [task], "td3-reinit-target") for task in tasks]
    return [
        claim("acn", "ACN matches or beats TD3", [Contrast("on par", tasks, "acn")]),
        claim("acn-fixed", "ACN-fixed matches or beats TD3", [Contrast("on par", tasks, "acn-fixed")]),
        claim("humanoid", "ACN beats TD3 on Humanoid", [Contrast("better", [humanoid], "acn")]),
        claim("ant", "ACN-fixed beats TD3 on Ant", [Contrast("better", [ant], "acn-fixed")]),
        claim("smaller", "Humanoid aside, ACN is on par with a smaller actor", smaller),
        claim("topology", "The best TD3 topology differs by task", duels, no_overall_winner),
        claim("400", "[400] is the best on Humanoid", [one for one in duels if one[1:3] == ([humanoid], "td3-400")]),
        claim("no-harm", "Re-initialisation does no harm", [Contrast("on par", tasks, name) for name in reinit]),
        claim("targets", "Fresh targets can help", targets, somewhere),
        claim("steps", "ACN needs few extra steps", [Contrast("on par", tasks, "acn", head_start=OVERHEAD)]),
        claim("computation", "ACN needs little extra computation", [Contrast("quick", tasks, "acn")]),
    ]


def _row(evidence: pd.DataFrame, rule: Callable[..., str], strict: str, named: int) -> dict[str, object]:
    has_interval, verdict = evidence.low.notna().any(), rule(evidence)
    known = evidence.dropna(subset="low" if has_interval else "estimate")  # What the verdict rests on.
    tasks = len({task for covered in known.covered for task in covered})
    decided = f"{evidence.verdict.isin([SUPPORTED, CONTRADICTED]).sum()} of {len(evidence)} contrasts decided"
    return {
        "weight": (has_interval, tasks),
        "steps": evidence.steps[0] or None,
        "tasks": f"{tasks} of {named}",
        "seeds": min(known.seeds, default=0),
        "finding": evidence.finding[0] if len(evidence) == 1 else decided if has_interval else "–",
        "verdict": OPEN if verdict == UNDECIDED and has_interval else verdict,
        "strict": strict,
    }


def answer(claim: Claim) -> str:
    """What the runs say of a claim, in Markdown: a sentence for each budget."""
    sentences = []
    for row in claim.verdicts.dropna(subset="steps").to_dict("records"):
        first = claim.evidence.iloc[0]
        measure = f"{first.quantity} is {row['finding']}, and the claim needs {first.needed}"
        finding = measure if len(claim.evidence) == len(claim.verdicts) else row["finding"].replace("–", "")
        seeds = display.plural(row["seeds"], "seed")
        scale = f"{display.steps(int(row['steps']))} steps ({row['tasks']} tasks, {seeds})"
        sentences.append(f"**{row['verdict'].capitalize()}** at {scale}{': ' if finding else ''}{finding}.")
    return f"*Claim: {claim.text}.* {' '.join(sentences) or 'There are no runs to judge this by.'}"


def verdict_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """A row for each claim and budget."""
    return pd.concat([claim.verdicts for claim in claims], ignore_index=True)


def evidence_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """A row for each contrast of these claims, in per cent."""
    table = pd.concat([claim.evidence for claim in claims], ignore_index=True)[EVIDENCE_COLUMNS]
    return table.assign(**(100 * table[["estimate", "low", "high"]]).round())


def select(claims: Sequence[Claim], *keys: str) -> list[Claim]:
    return [claim for claim in claims if claim.key in keys]


def save_verdicts(study: Study, claims: Sequence[Claim]) -> str:
    """Write ``tables/claims.md``, and say where."""
    text = markup.to_markdown(verdict_table(claims), "The paper's claims, by the rules of docs/analysis.md.")
    return study.write({"tables/claims.md": text.encode()})
