"""Any runs side by side, labelled by the settings in which they differ."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike

import pandas as pd
from matplotlib.figure import Figure

from acn_lib import parsing
from acn_lib.analysis import figures, summaries
from acn_lib.analysis.curves import MEAN_COLUMNS, mean_curve
from acn_lib.analysis.markup import Rounded
from acn_lib.analysis.study import Groups, in_paper_order, irregular
from acn_lib.errors import UsageError
from acn_lib.results.folder import results_path
from acn_lib.results.reading import SavedRun, read_runs

Folder = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found. docs/analysis.md describes the columns."""

    baseline: str
    curves: pd.DataFrame  # The mean curve of each task and label.
    intervals: pd.DataFrame  # Each label against the baseline, on each task.
    across_tasks: pd.DataFrame
    notes: list[str]  # Runs that diverged, failed or are unfinished.
    _groups: Groups = field(repr=False)

    def __repr__(self) -> str:
        return "\n".join([f"Against {self.baseline}:", repr(Rounded(self.intervals)), *self.notes])

    def plot(self, x: str = "env_steps") -> Figure:
        """Test return against ``env_steps``, ``updates`` or ``cpu_seconds``."""
        return figures.learning_curves(self._groups, x=x)


def compare(
    results_dirs: Folder | Iterable[Folder] | None = None,
    variants: str | Iterable[str] | None = None,
    baseline: str | None = None,
) -> Comparison:
    """Compare the runs in one or more folders (by default ``results/desk``).

    ``variants`` picks variants by name; by default all are taken. ``baseline`` is a variant, or one of the labels
    if that variant is there with several settings. It is ``td3`` by default, or without that the first label.
    """
    single = results_dirs is None or isinstance(results_dirs, str | PathLike)
    roots = [results_path(folder) for folder in ([results_dirs] if single else results_dirs)]  # type: ignore[union-attr]
    runs, copies = read_runs(dict.fromkeys(roots))
    known = sorted({run.variant for run in runs})
    if not known:
        raise UsageError("results_dirs is empty: give at least one folder.")
    names = known if parsing.is_blank(variants) else pick_variants(variants, known)
    baseline = None if parsing.is_blank(baseline) else str(baseline)
    if baseline is not None:
        names = [parsing.choice("baseline", baseline.split("(")[0], known), *names]
    runs = sorted((run for run in runs if run.variant in names), key=lambda run: names.index(run.variant))
    labels = _labels(runs)
    base = _baseline(baseline, labels)

    groups: dict[str, dict[str, list[SavedRun]]] = {task: {} for task in in_paper_order(run.env for run in runs)}
    for run in sorted(runs, key=lambda run: labels[run] != base):
        if run.finished:
            groups[run.env].setdefault(labels[run], []).append(run)
    timed, means = figures.on_one_machine(groups)[0], []
    for task, by_label in groups.items():
        for label, seeds in by_label.items():
            mean = mean_curve(seeds).assign(task=task, variant=label)
            means.append(mean if timed[task].get(label) == seeds else mean.assign(cpu_seconds=float("nan")))
    curves = (pd.concat(means, ignore_index=True) if means else pd.DataFrame()).reindex(
        columns=["task", "variant", *MEAN_COLUMNS]
    )
    tables = summaries.intervals(groups, base), summaries.across_tasks(groups, base)
    return Comparison(base, curves, *tables, irregular(runs, copies), groups)


def pick_variants(value: object, known: Sequence[str]) -> list[str]:
    names = [str(name).lower().replace("_", "-") for name in parsing.items("variants", value)]
    return [parsing.choice("variant", "td3" if name == "td3-400-300" else name, known) for name in names]


def _labels(runs: Sequence[SavedRun]) -> dict[SavedRun, str]:
    """The variant, and those of its changes that some other run could have and does not."""

    def differs(name: str) -> bool:
        is_setting = any(name in run.record["settings"] for run in runs)
        readers = [run for run in runs if not is_setting or name in run.record["settings"]]
        return len({json.dumps(run.changes.get(name), sort_keys=True) for run in readers}) > 1

    telling = sorted(filter(differs, {name for run in runs for name in run.changes}))
    details = {run: ", ".join(f"{name}={run.changes[name]}" for name in telling if name in run.changes) for run in runs}
    return {run: f"{run.variant} ({detail})" if detail else run.variant for run, detail in details.items()}


def _baseline(wanted: str | None, labels: dict[SavedRun, str]) -> str:
    names = list(dict.fromkeys(labels.values()))
    text = (wanted or "td3").strip().lower()
    exact = [label for label in names if label.lower() in (text, text.replace("_", "-"))]
    of_variant = {label for run, label in labels.items() if run.variant == text.replace("_", "-")}
    if exact or len(of_variant) == 1:
        return exact[0] if exact else of_variant.pop()
    if wanted is None:
        return min(of_variant, default=names[0])
    raise UsageError(f"The baseline {wanted!r} must be one of the labels: {'; '.join(names)}.")
