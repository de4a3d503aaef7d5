"""Any runs side by side, labelled by the settings in which they differ."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from acn_lib.analysis import figures, summaries
from acn_lib.analysis.curves import MEAN_COLUMNS, mean_curve, on_one_machine
from acn_lib.analysis.frame import Folders, find_runs, irregular, labels, tidy
from acn_lib.analysis.markup import Rounded
from acn_lib.config import parsing
from acn_lib.errors import UsageError


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found. docs/analysis.md describes the columns."""

    baseline: str
    curves: pd.DataFrame  # The mean curve of each task and label.
    intervals: pd.DataFrame  # Each label against the baseline, on each task.
    across_tasks: pd.DataFrame
    notes: list[str]  # Runs that diverged, failed or are unfinished.
    _runs: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([f"Against {self.baseline}:", repr(Rounded(self.intervals)), *self.notes])

    def plot(self, x: str = "env_steps") -> Figure:
        """Test return against ``env_steps``, ``updates`` or ``cpu_seconds``."""
        return figures.learning_curves(self._runs, x=x)


def compare(
    results_dirs: Folders = None, variants: str | Iterable[str] | None = None, baseline: str | None = None
) -> Comparison:
    """Compare the runs in one or more folders (by default ``results/desk``).

    ``variants`` picks variants by name; by default all are taken. ``baseline`` is a variant, or one of the labels
    if that variant is there with several settings. It is ``td3`` by default, or without that the first label.
    """
    saved, copies = find_runs(results_dirs)
    known = sorted({run.variant for run in saved})
    wanted = known if parsing.is_blank(variants) else parsing.items("variants", variants)
    if not parsing.is_blank(baseline):
        wanted = [str(baseline).split("(")[0], *wanted]
    names = [_variant(name, known) for name in wanted]
    saved = sorted((run for run in saved if run.variant in names), key=lambda run: names.index(run.variant))
    label = labels(saved)
    base = _baseline(baseline, list(dict.fromkeys(label.values())))
    runs = tidy(sorted(saved, key=lambda run: label[run] != base), label)
    tables = _curves(runs), summaries.intervals(runs, base), summaries.across_tasks(runs, base)
    return Comparison(base, *tables, irregular(saved, copies), runs)


def _curves(runs: pd.DataFrame) -> pd.DataFrame:
    timed, means = on_one_machine(runs)[0].index, []
    for (task, variant), seeds in runs.groupby(["task", "variant"], sort=False):
        mean = mean_curve(seeds).assign(task=str(task), variant=str(variant))
        means.append(mean if seeds.index.isin(timed).all() else mean.assign(cpu_seconds=float("nan")))
    table = pd.concat(means, ignore_index=True) if means else pd.DataFrame()
    return table.reindex(columns=["task", "variant", *MEAN_COLUMNS])


def _variant(name: object, known: list[str]) -> str:
    is_td3 = str(name).strip().lower().replace("_", "-") == "td3-400-300"
    return parsing.choice("variant", "td3" if is_td3 else name, known)


def _baseline(wanted: str | None, names: list[str]) -> str:
    text = "td3" if parsing.is_blank(wanted) else str(wanted).strip().lower().replace("_", "-")
    exact = [name for name in names if name.lower().replace("_", "-") == text]
    of_variant = [name for name in names if name.startswith(f"{text} (")]
    if exact or len(of_variant) == 1 or parsing.is_blank(wanted):
        return (exact or sorted(of_variant) or names)[0]
    raise UsageError(f"The baseline {wanted!r} must be one of the labels: {'; '.join(names)}.")
