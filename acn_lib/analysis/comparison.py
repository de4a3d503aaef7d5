"""Any runs side by side, labelled by the settings in which they differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from acn_lib import display
from acn_lib.analysis import figures
from acn_lib.analysis.effects import effects, reaching_the_end, score_table
from acn_lib.analysis.frame import RUN, Folders, cut_to, find_runs, reach, tidy
from acn_lib.analysis.labels import find_label, labels, plainest, unlabelled, variant_of, written
from acn_lib.analysis.markup import Rounded
from acn_lib.config import parsing
from acn_lib.errors import UsageError
from acn_lib.results.files import display_path
from acn_lib.results.folder import RunFolder
from acn_lib.results.reading import SavedRun
from acn_lib.results.tables import GENERATION_COLUMNS, to_frame

MEANS = ["updates", "cpu_seconds", "test_return"]


class Comparison:
    """Labelled runs against a baseline: by default ``td3``, or else the first. docs/analysis.md has the columns."""

    def __init__(
        self,
        names: Mapping[SavedRun, str],
        baseline: str | None = None,
        steps: int | None = None,
        unfinished: bool = False,
    ) -> None:
        self.baseline = baseline or plainest("td3", names) or next(iter(names.values()), "td3")
        variants = list(dict.fromkeys(run.variant for run in names))
        order = sorted(names, key=lambda run: (names[run] != self.baseline, variants.index(run.variant), names[run]))
        self.names = {run: names[run] for run in order}
        self.steps = steps
        self.runs = cut_to(tidy(self.names, unfinished), steps)
        self.effects = effects(self.runs, self.baseline, steps)
        self.notes = list(self._notes())  # Runs that diverged, failed, are unfinished, or were cut or left out.
        shared = unlabelled(list(names))
        self.about = f"Settings that differ from the defaults: {written(shared)}." if shared else ""

    def __repr__(self) -> str:
        table = Rounded(score_table(self.effects), "No other finished runs to compare.")
        return "\n".join([f"Against {self.baseline}:", repr(table), *self.notes])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The mean curve of each task and label."""
        groups = self.runs[self.runs.reach > 0].groupby(["task", "variant"], sort=False)
        means = [_mean_curve(reaching_the_end(runs)) for _, runs in groups]
        table = pd.concat(means or [pd.DataFrame()], ignore_index=True)
        return table.reindex(columns=["task", "variant", "env_steps", *MEANS, "seed_sd", "seeds"])

    @cached_property
    def generations(self) -> pd.DataFrame:
        """Every individual of every finished run of ACN, up to the run's last test here."""
        ends = self.runs.groupby(RUN).env_steps.max()
        parts = [to_frame([], GENERATION_COLUMNS).assign(task="", variant="", seed=0)]
        for run, label in self.names.items():
            if run.finished and run.algorithm == "acn":
                born = run.generations[run.generations.env_steps <= ends[run.env, label, run.seed]]
                parts.append(born.assign(task=run.env, variant=label, seed=run.seed))
        return pd.concat(parts, ignore_index=True)

    def plot(self, x: str = "env_steps", **options: Any) -> Figure:
        """Test return against ``env_steps``, ``updates`` or ``cpu_seconds``.

        The options are ``tasks``, ``columns``, ``smooth``, ``colors``, ``axes`` and ``caption``.
        """
        return figures.learning_curves(self.runs, x, self.about, **options)

    def plot_effects(self) -> Figure:
        return figures.forest(self.effects, self.baseline, self.about)

    def _notes(self) -> Iterator[str]:
        for run, label in self.names.items():
            who = f"{run.env} {label} seed {run.seed}"
            if run.status != "complete":
                fate = "scored by its last test" if run.finished else "in no mean or score"
                yield f"{run.status.capitalize()}, and {fate}: {who}. {run.reason}".strip()
            elif (first := run.curve.env_steps.iloc[0]) > (self.steps or run.steps):
                yield f"No score, since its first test came only after {first:,} steps: {who}."
            if run.finished and (longer := RunFolder(run.path).attempt()) and longer.status == "diverged":
                yield f"A longer attempt diverged, and is in no score: {who}. {longer.reason}"
        tasks = defaultdict(list)
        for (task, name), seeds in self.runs[self.runs.reach > 0].drop_duplicates(RUN).groupby(RUN[:2], sort=False):
            end = self.steps or reaching_the_end(seeds).steps.max()
            if short := ", ".join(map(str, seeds.seed[seeds.reach < end])):
                tasks[f"Too short to count at {display.steps(end)} steps: {name}, seed {short}"].append(str(task))
        yield from (f"{text}, on {', '.join(where)}." for text, where in tasks.items())
        if self.steps and any(run.steps > self.steps for run in self.names):
            yield f"Longer runs are cut at {display.steps(self.steps)} steps."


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
    baseline = None if parsing.is_blank(baseline) else str(baseline).strip()
    wanted = [baseline] if baseline else []
    wanted += known if parsing.is_blank(variants) else figures.listed("variants", variants, known)
    order = dict.fromkeys(variant_of(name, known) for name in wanted)
    names = labels([run for variant in order for run in saved if run.variant == variant])
    budget, unfinished = parse_budget(steps, list(names)), parsing.boolean("unfinished", unfinished)
    comparison = Comparison(names, baseline and find_label(baseline, names), budget, unfinished)
    comparison.notes += [f"Counted once: {run} has a second copy in {display_path(run.path)}." for run in copies]
    return comparison


def parse_budget(steps: object, runs: Sequence[SavedRun]) -> int | None:
    if parsing.is_blank(steps):
        return None
    budget = parsing.whole_number("steps", steps, 1, 10**12)
    if not any(reach(run) >= budget for run in runs):
        longest = max((run.steps for run in runs if run.finished), default=0)
        raise UsageError(f"No run reaches steps={budget:,}. The longest has {longest:,}.")
    return budget


def _mean_curve(runs: pd.DataFrame) -> pd.DataFrame:
    """Over the steps where every seed has been tested. Between two tests a seed keeps its earlier value."""
    seeds = [run for _, run in runs.groupby("seed")]
    start = max(run.env_steps.iloc[0] for run in seeds)
    end = min((run.env_steps.iloc[-1] for run in seeds if run.status.iloc[0] == "complete"), default=np.inf)
    steps = np.unique(runs.env_steps.clip(start, max(start, end))).astype(int)
    held = np.array([run[MEANS].to_numpy(float)[run.env_steps.searchsorted(steps, "right") - 1] for run in seeds])
    mean = pd.DataFrame(held.mean(axis=0), columns=MEANS)
    spread = held[..., -1].std(axis=0, ddof=1) if len(seeds) > 1 else np.nan
    task, variant = runs.task.iloc[0], runs.variant.iloc[0]
    return mean.assign(task=task, variant=variant, env_steps=steps, seed_sd=spread, seeds=len(seeds))
