"""Learning curves: Figures 1 to 3, and the same drawing for any other runs."""

import textwrap

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from acn_lib import display
from acn_lib.analysis import published, style
from acn_lib.analysis.curves import aligned, on_one_machine, shared_budget
from acn_lib.analysis.study import Study, describe_changes
from acn_lib.config import parsing
from acn_lib.config.variants import EXPERIMENTS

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
    return study.write({f"figures/{name}.{kind}": style.to_bytes(figure, kind) for kind in ("png", "pdf")})


def learning_curves(runs: pd.DataFrame, x: str = "env_steps", note: str = "", with_published: bool = False) -> Figure:
    """Test return against ``x``, with a panel for each task."""
    x = parsing.choice("x", x, AXES)
    if x == "cpu_seconds":
        runs, timed = on_one_machine(runs)
        note = f"{note} {timed}".strip()
    colours = style.colours(runs.variant)
    legend: list[Artist] = [Line2D([], [], color=c, lw=2, label=textwrap.fill(name, 38)) for name, c in colours.items()]
    if (runs.status == "diverged").any():
        legend.append(Line2D([], [], color="0.3", marker="x", ls="", label="last test of a run that diverged"))

    with style.task_panels(list(runs.task.unique()), legend, f"{CAPTION} {note}") as (figure, axes):
        marked = False
        for ax, (task, panel) in zip(axes, runs.groupby("task", sort=False), strict=True):
            for label, seeds in panel.groupby("variant", sort=False):
                _draw_variant(ax, seeds, x, colours[str(label)])
            marked |= with_published and _draw_published(ax, str(task), panel.steps.max())
            ax.set_ylabel("Test return")
            style.count_axis(ax, AXES[x])
            annotate(ax, scale(panel))
        if marked:
            label = "TD3 as published in 2018, on the\nolder -v1 tasks (10 seeds, ± SD)"
            legend.append(Line2D([], [], color="0.45", marker="D", mfc="white", ls="", label=label))
    return figure


def annotate(ax: Axes, text: str) -> None:
    """Put a few small lines between a panel's title and its data."""
    text = "\n".join(textwrap.fill(line, 48) for line in text.splitlines())
    ax.set_title(ax.get_title("left"), loc="left", fontweight="bold", pad=7 + 8.5 * (text.count("\n") + 1))
    ax.annotate(text, (0, 1), (0, 3), "axes fraction", "offset points", fontsize=7, color="0.35", va="bottom")


def scale(panel: pd.DataFrame) -> str:
    """The seeds and steps behind a panel."""
    sharing: dict[str, list[str]] = {}
    for label, seeds in panel.groupby("variant", sort=False):
        text = f"{display.plural(seeds.seed.nunique(), 'seed')} × {display.steps(shared_budget(seeds))} steps"
        sharing.setdefault(text, []).append(str(label))
    return "\n".join(f"{', '.join(who)}: {text}" if len(sharing) > 1 else text for text, who in sharing.items())


def _draw_variant(ax: Axes, seeds: pd.DataFrame, x: str, colour: str) -> None:
    for _, run in seeds.groupby("seed"):
        ax.plot(run[x], run.test_return, color=colour, lw=0.6, alpha=0.35)
        if run.status.iloc[0] == "diverged":
            ax.plot(run[x].iloc[-1], run.test_return.iloc[-1], color=colour, marker="x")
    steps = seeds.env_steps[seeds.seed == seeds.groupby("seed").env_steps.max().idxmin()]
    along, returns = aligned(seeds, x, steps).mean(axis=1), aligned(seeds, "test_return", steps)
    mean, sd = returns.mean(axis=1), returns.std(axis=1)
    ax.plot(along, mean, color=colour, lw=1.6, marker="o" if len(mean) == 1 else "")
    if returns.shape[1] > 1:
        ax.fill_between(along, mean - sd, mean + sd, color=colour, alpha=0.15, lw=0)


def _draw_published(ax: Axes, task: str, end: float) -> bool:
    returns = published.TD3_RETURNS.get(published.family(task), {})
    shown = [(steps, *figures) for steps, figures in returns.items() if steps <= end]
    for steps, mean, sd in shown:
        ax.errorbar(steps, mean, sd, color="0.45", marker="D", ms=4, mfc="white", lw=0.8, capsize=2, zorder=3)
    return bool(shown)
