"""Learning curves: Figures 1 to 3, and the same drawing for any other runs."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from acn_lib import display, parsing
from acn_lib.analysis import published, style
from acn_lib.analysis.curves import mean_curve, once_per_round
from acn_lib.analysis.study import Groups, Study, describe_changes
from acn_lib.results.reading import SavedRun
from acn_lib.variants import EXPERIMENTS

AXES = {"env_steps": "Environment steps", "updates": "Gradient updates", "cpu_seconds": "CPU seconds"}
PAPER_FIGURES = {1: "main_comparison", 2: "architecture_grid", 3: "optimizer_reinit"}

CAPTION = (
    "Lines: the mean over seeds, drawn only where every seed has data. Bands: ± one standard deviation over seeds. "
    "Faint lines: single seeds. A test is the mean return of noiseless episodes."
)


def paper_figure(study: Study, number: int) -> Figure:
    """Figure 1, 2 or 3."""
    groups, settings = study.groups(EXPERIMENTS[PAPER_FIGURES[number]]), describe_changes(study.changes)
    is_stock_task = not any(name.startswith("env_kwargs") for name in study.changes)
    return learning_curves(groups, note=f"Settings: {settings}.", with_published=number == 1 and is_stock_task)


def save_figure(study: Study, figure: Figure, name: str) -> str:
    """Write ``figures/<name>`` as PNG and PDF, and say where."""
    paths = [study.write(f"figures/{name}.{kind}", style.to_bytes(figure, kind)) for kind in ("png", "pdf")]
    return f"Wrote {' and '.join(paths)}."


def learning_curves(groups: Groups, x: str = "env_steps", note: str = "", with_published: bool = False) -> Figure:
    """Test return against ``x``, with a panel for each task."""
    x = parsing.choice("x", x, AXES)
    if x == "cpu_seconds":
        groups, timed = on_one_machine(groups)
        note = f"{note} {timed}".strip()
    colours = style.colours(label for runs in groups.values() for label in runs)
    legend: list[Artist] = [
        Line2D([], [], color=colour, lw=2, label=textwrap.fill(label, 38)) for label, colour in colours.items()
    ]
    if any(run.diverged for runs in groups.values() for seeds in runs.values() for run in seeds):
        legend.append(Line2D([], [], color="0.3", marker="x", ls="", label="last test of a run that diverged"))

    with style.task_panels(list(groups), legend, f"{CAPTION} {note}") as (figure, axes):
        marked = False
        for ax, (task, runs) in zip(axes, groups.items(), strict=True):
            limit = _shown_steps(runs)
            for label, seeds in runs.items():
                _draw_variant(ax, seeds, x, limit, colours[label])
            budget = max((run.steps for seeds in runs.values() for run in seeds), default=0)
            marked |= with_published and _draw_published(ax, task, min(limit, budget))
            ax.set_ylabel("Test return")
            style.count_axis(ax, AXES[x])
            annotate(ax, scale(runs, limit))
        if marked:
            label = "TD3 as published in 2018, on the\nolder -v1 tasks (10 seeds, ± SD)"
            legend.append(Line2D([], [], color="0.45", marker="D", mfc="white", ls="", label=label))
    return figure


def on_one_machine(groups: Groups) -> tuple[Groups, str]:
    """Only the runs that were timed on the commonest hardware and backend, and a sentence that says so."""
    machines = Counter(run.machine for runs in groups.values() for seeds in runs.values() for run in seeds)
    machine = max(filter(None, machines), key=machines.__getitem__, default="no single machine")
    kept = {
        task: {label: same for label, seeds in runs.items() if (same := [r for r in seeds if r.machine == machine])}
        for task, runs in groups.items()
    }
    others = machines.total() - machines[machine]
    return kept, f"Timed on {machine}." + f" Left out: {display.plural(others, 'run')} timed elsewhere." * bool(others)


def annotate(ax: Axes, text: str) -> None:
    """Put a few small lines between a panel's title and its data."""
    text = "\n".join(textwrap.fill(line, 48) for line in text.splitlines())
    ax.set_title(ax.get_title("left"), loc="left", fontweight="bold", pad=7 + 8.5 * (text.count("\n") + 1))
    ax.annotate(text, (0, 1), (0, 3), "axes fraction", "offset points", fontsize=7, color="0.35", va="bottom")


def scale(runs: Mapping[str, Sequence[SavedRun]], limit: float = math.inf) -> str:
    """The seeds and steps behind a panel."""
    sharing: dict[str, list[str]] = {}
    for label, seeds in runs.items():
        budgets = "–".join(map(display.steps, sorted({int(min(run.steps, limit)) for run in seeds})))
        sharing.setdefault(f"{display.plural(len(seeds), 'seed')} × {budgets} steps", []).append(label)
    if len(sharing) <= 1:
        return next(iter(sharing), "no finished runs")
    names = {text: ", ".join(labels) for text, labels in sharing.items()}
    if len(names[longest := max(names, key=lambda text: len(names[text]))]) > 22:
        del names[longest]
        names[longest] = "the others"
    return "\n".join(f"{who}: {text}" for text, who in names.items())


def _shown_steps(runs: Mapping[str, Sequence[SavedRun]]) -> float:
    """A panel ends where only one variant would go on, since there is nothing to compare it with."""
    complete = [[run.steps for run in seeds if not run.diverged] for seeds in runs.values()]
    budgets = sorted(max(steps, default=math.inf) for steps in complete)
    return budgets[-2] if len(budgets) > 1 and budgets[-2] < budgets[-1] < math.inf else math.inf


def _draw_variant(ax: Axes, seeds: Sequence[SavedRun], x: str, limit: float, colour: str) -> None:
    for run in seeds:
        curve = run.curve[run.curve.env_steps <= limit]
        if len(seeds) > 1:
            ax.plot(curve[x], curve.test_return, color=colour, lw=0.6, alpha=0.35)
        if run.diverged and 0 < len(curve) == len(run.curve):
            ax.plot(curve[x].iloc[-1], curve.test_return.iloc[-1], color=colour, marker="x")
    mean = mean_curve(seeds)
    mean = once_per_round(mean[mean.env_steps <= limit], seeds)
    ax.plot(mean[x], mean.test_return, color=colour, lw=1.6, marker="o" if len(mean) == 1 else "")
    if len(seeds) > 1:
        low, high = mean.test_return - mean.seed_sd, mean.test_return + mean.seed_sd
        ax.fill_between(mean[x], low, high, color=colour, alpha=0.15, lw=0)


def _draw_published(ax: Axes, task: str, end: float) -> bool:
    returns = published.TD3_RETURNS.get(published.family(task), {})
    shown = [(steps, *figures) for steps, figures in returns.items() if steps <= end]
    for steps, mean, sd in shown:
        ax.errorbar(steps, mean, sd, color="0.45", marker="D", ms=4, mfc="white", lw=0.8, capsize=2, zorder=3)
    return bool(shown)
