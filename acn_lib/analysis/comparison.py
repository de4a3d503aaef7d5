"""Any runs side by side, labelled by the settings in which they differ."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from acn_lib.analysis import figures, summaries
from acn_lib.analysis.budgets import cut_to, omissions, reaching
from acn_lib.analysis.curves import MEAN_COLUMNS, mean_curve, on_one_machine
from acn_lib.analysis.effects import effects, score_table
from acn_lib.analysis.frame import Folders, find_runs, finished, irregular, labels, tidy
from acn_lib.analysis.markup import Rounded
from acn_lib.config import parsing
from acn_lib.errors import UsageError
from acn_lib.results.record import Record


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found. docs/analysis.md describes the columns."""

    baseline: str
    curves: pd.DataFrame  # The mean curve of each task and label.
    intervals: pd.DataFrame  # Each label against the baseline, on each task.
    across_tasks: pd.DataFrame
    effects: pd.DataFrame  # Each label's share of the baseline, by the pooled rule.
    notes: list[str]  # Runs that diverged, failed, are unfinished, or were cut or left out.
    _runs: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([f"Against {self.baseline}:", repr(Rounded(score_table(self.effects))), *self.notes])

    def plot(self, x: str = "env_steps", **options: Any) -> Figure:
        """Test return against ``env_steps``, ``updates`` or ``cpu_seconds``.

        The options are ``tasks``, ``columns``, ``smooth``, ``colors``, ``axes`` and ``caption``.
        """
        return figures.learning_curves(self._runs, x, **options)

    def plot_effects(self) -> Figure:
        return figures.forest(self.effects, self.baseline)


def compare(
    results_dirs: Folders = None,
    variants: str | Iterable[str] | None = None,
    baseline: str | None = None,
    steps: int | str | None = None,
    unfinished: bool = False,
) -> Comparison:
    """Compare the runs in one or more folders (by default ``results/desk``).

    ``variants`` picks variants by name; by default all are taken. ``baseline`` is a variant, or one of the labels
    if that variant is there with several settings. It is ``td3`` by default, or without that the first label.
    ``steps`` is the budget at which to compare. With ``unfinished``, the figure also shows runs that are under way.
    """
    saved, copies = find_runs(results_dirs)
    known = sorted({run.variant for run in saved})
    wanted = known if parsing.is_blank(variants) else parsing.items("variants", variants)
    if not parsing.is_blank(baseline):
        wanted = [str(baseline).split("(")[0], *wanted]
    names = [_variant(name, known) for name in wanted]
    saved = sorted((run for run in saved if run.variant in names), key=lambda run: names.index(run.variant))
    label = labels(saved)
    base = _baseline(baseline, label)
    drawn = cut_to(tidy(sorted(saved, key=lambda run: label[run] != base), label, unfinished), steps)
    runs, notes = finished(drawn), irregular(saved, copies) + omissions(drawn)
    if not parsing.is_blank(steps):
        runs = reaching(runs, budget := drawn.steps.max())
        notes += [f"Cut at {budget:,} steps: {run}." for run in saved if run.finished and run.steps > budget]
        notes += [f"Too short to compare: {run}." for run in saved if run.status == "complete" and run.steps < budget]
    tables = _curves(runs), summaries.intervals(runs, base), summaries.across_tasks(runs, base), effects(runs, base)
    return Comparison(base, *tables, notes, drawn)


def _curves(runs: pd.DataFrame) -> pd.DataFrame:
    timed, means = on_one_machine(runs)[0].index, []
    for (task, variant), seeds in runs.groupby(["task", "variant"], sort=False):
        mean = mean_curve(seeds).assign(task=str(task), variant=str(variant))
        means.append(mean if seeds.index.isin(timed).all() else mean.assign(cpu_seconds=float("nan")))
    table = pd.concat(means, ignore_index=True) if means else pd.DataFrame()
    return table.reindex(columns=["task", "variant", *MEAN_COLUMNS])


def _variant(name: object, known: list[str]) -> str:
    return parsing.choice("variant", "td3" if parsing.plain(name) == "td3-400-300" else name, known)


def _baseline(wanted: str | None, label: dict[Record, str]) -> str:
    """A label as it is shown, or a variant with enough of its settings to tell which label is meant."""
    names, text = list(dict.fromkeys(label.values())), "td3" if parsing.is_blank(wanted) else str(wanted).strip()
    variant, _, details = text.removesuffix(")").partition("(")
    if exact := [name for name in names if parsing.plain(name) == parsing.plain(text)]:
        return exact[0]
    asked = {name: parsing.literal(value) for name, value in parsing.mapping("baseline", details).items()}
    own = [run for run in label if parsing.plain(run.variant) == parsing.plain(variant)]
    fitting = {label[run] for run in own if all((run.settings | run.changes).get(k) == asked[k] for k in asked)}
    if len(fitting) == 1 or parsing.is_blank(wanted):
        return min(fitting, default=names[0])
    raise UsageError(f"The baseline {wanted!r} must be one of the labels: {'; '.join(names)}.")
