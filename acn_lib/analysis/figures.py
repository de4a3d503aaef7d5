"""Learning curves, as in Figures 1 to 3; the forest plot of shares; and one run at a glance."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from acn_lib import display
from acn_lib.analysis import published, style
from acn_lib.analysis.effects import MARGIN, reaching_the_end
from acn_lib.analysis.frame import cut_to
from acn_lib.config import parsing
from acn_lib.config.topology import parse_topology
from acn_lib.config.variants import family
from acn_lib.results.record import Record

AXES = {"env_steps": "Environment steps", "updates": "Gradient updates", "cpu_seconds": "CPU seconds"}
SMOOTHED_PART = 0.1  # Of a seed's tests, by default.


def listed(what: str, value: Any, known: Sequence[str]) -> list[str]:
    """One name or several, in a list or a text. A known name stays whole, whatever signs it holds."""
    parts = [value] if isinstance(value, str) else list(value) or [""]
    return [name for part in parts for name in ([part] if part in known else parsing.items(what, part))]


def learning_curves(
    runs: pd.DataFrame,
    x: str = "env_steps",
    note: str = "",
    *,
    tasks: str | Sequence[str] | None = None,
    columns: int = 3,
    smooth: int | None = None,
    colors: Mapping[str, Any] | Sequence[Any] | None = None,
    axes: Axes | Sequence[Axes] | None = None,
    caption: str | bool = True,
    references: bool = False,
) -> Figure:
    """Test return against ``x``, with a panel for each task. docs/analysis.md describes the options."""
    x = parsing.choice("x", x, AXES)
    window = None if smooth is None else parsing.whole_number("smooth", smooth or 1, 1, 10_000)
    titles = list(runs.task.unique())
    if tasks is not None:
        spellings = {spell(task): task for spell in (published.paper_name, family, str) for task in titles}
        titles = [spellings[parsing.choice("task", name, spellings)] for name in listed("tasks", tasks, titles)]
    smoothing = f", each smoothed over {window or 'a tenth of its'} tests" if window != 1 else ""
    text = f"Lines: the mean of the seeds{smoothing}. Bands: ± one standard deviation over the seeds. {note}"
    if x == "cpu_seconds" and runs.machine.nunique(dropna=False) > 1:
        text += " These runs were timed on different machines, so their times are not comparable."
    colours, names = style.colours(runs.variant, chosen=colors), _legend_names(runs)
    shown = text if caption is True else caption or ""
    with style.panels(titles, shown, "Test return", columns, axes) as (figure, grid):
        for task, ax in grid.items():
            panel, scales = runs[runs.task == task], {}
            for variant, own in panel[panel.reach > 0].groupby("variant", sort=False):
                seeds = reaching_the_end(own)
                scales[str(variant)] = seeds.seed.nunique(), seeds.steps.iloc[0]
                _draw_mean(ax, cut_to(seeds, seeds.steps.iloc[0]), x, window, colours[str(variant)], names[variant])
            for (name, _), run in panel[panel.reach == 0].groupby(["variant", "seed"], sort=False):
                label = f"{names[name]}, unfinished"
                ax.plot(run[x], run.test_return, ":", marker=".", color=colours[str(name)], label=label)
            if x == "env_steps" and references:
                _draw_references(ax, published.paper_name(task), panel.steps.max())
            style.count_axis(ax, AXES[x])
            style.annotate(ax, _scale(scales))
    return figure


def _legend_names(runs: pd.DataFrame) -> dict[Any, str]:
    """Each variant with its topology, or with the one that it starts from."""
    names = {}
    for variant, shapes in runs.groupby("variant").actor_topology:
        known = [list(parse_topology(shape)) for shape in shapes.dropna().unique()]
        name = f"{variant} from {known[0]}" if len(known) > 1 else f"{variant} {known[0]}" if known else str(variant)
        names[variant] = style.plain(textwrap.fill(name, 36, break_long_words=False))
    return names


def _scale(scales: Mapping[str, tuple[int, int]]) -> list[str]:
    """The seeds and steps behind a panel: the commonest case, and then the exceptions by name."""
    if not scales:
        return ["no finished runs"]
    ((usual, _),) = Counter(scales.values()).most_common(1)
    lines = [f"{display.plural(usual[0], 'seed')} × {display.steps(usual[1])} steps"]
    variants = [name.partition(" (")[0] for name in scales]
    for variant, (name, (seeds, steps)) in zip(variants, scales.items(), strict=True):
        if (seeds, steps) != usual:
            lines.append(f"{variant if variants.count(variant) == 1 else name}: {seeds} × {display.steps(steps)}")
    return lines


def _draw_mean(ax: Axes, runs: pd.DataFrame, x: str, window: int | None, colour: Any, label: str) -> None:
    seeds = [run for _, run in runs.groupby("seed")]
    # Seeds are tested at different steps, so each is read off its line at those of the one with most tests.
    densest = max((run.env_steps for run in seeds), key=len)
    steps = np.unique(densest.clip(lower=max(run.env_steps.iloc[0] for run in seeds)))
    places, values = [], []
    for run in seeds:
        places.append(np.interp(steps, run.env_steps, run[x]))
        values.append(np.interp(steps, run.env_steps, _smoothed(run.test_return, window)))
        if run.status.iloc[0] == "diverged":
            ax.plot(run[x].iloc[-1], run.test_return.iloc[-1], "x", color=colour, label="last test before diverging")
    along, mean = np.mean(places, axis=0), np.mean(values, axis=0)
    ax.plot(along, mean, color=colour, label=label, marker="o" if len(mean) == 1 else "")
    if len(seeds) > 1:
        spread = np.std(values, axis=0, ddof=1)
        ax.fill_between(along, mean - spread, mean + spread, color=colour, alpha=0.13, lw=0)


def _smoothed(returns: pd.Series, window: int | None) -> pd.Series:
    """A centred moving mean. The default one narrows towards the start, where it would credit a run too early."""
    half = 0 if window else int(SMOOTHED_PART * len(returns) / 2)
    smoothed = returns.rolling(window or 2 * half + 1, 1, center=True).mean()
    return pd.concat([returns.expanding().mean().iloc[: 2 * half : 2], smoothed.iloc[half:]])


def _draw_references(ax: Axes, task: str, end: int) -> None:
    for (source, by_task), marker, shift in zip(published.TD3_RETURNS.items(), "Ds", (-0.012, 0.012), strict=True):
        look: Any = {"fmt": marker, "color": "0.45", "ms": 3, "mfc": "white", "lw": 0.6, "zorder": 3, "label": source}
        for steps, (mean, sd) in by_task.get(task, {}).items():
            if steps <= end:
                ax.errorbar(steps + shift * end, mean, sd, **look)
    if task in published.STANDING_STILL:
        ax.axhline(published.STANDING_STILL[task], color="0.45", lw=0.8, ls="--", label="standing still", zorder=1)


def forest(effects: pd.DataFrame, baseline: str, note: str = "") -> Figure:
    """A panel for each variant: its share on each task and pooled, with 95% intervals."""
    effects = effects.dropna(subset="share")
    variants, tasks = list(effects.variant.unique()), [*published.in_paper_order({*effects.task} - {"all"}), "all"]
    ends = pd.concat([effects.share, effects.low, effects.high, pd.Series([0, 1.2])]).dropna()
    left, right = max(ends.min(), -1) - 0.1, min(ends.max(), 3) + 0.1
    colours = style.colours([baseline, *variants])
    caption = f"Score as a share of that of {baseline}: 0% is a random policy, and the dashed line is at 90%. "
    caption += "Bars: 95% intervals. "
    if effects.low.hasnans:
        caption += "An open marker has under three seeds a side, and no interval. "
    if not ends.between(left, right).all():
        caption += "An arrowhead stands for values past the edge. "
    with style.panels(variants, caption + note, columns=2 if len(variants) in (2, 4) else 3) as (figure, grid):
        for variant, ax in grid.items():
            colour, rows = colours[variant], effects[effects.variant == variant]
            y, values = rows.task.map(tasks.index), rows[["share", "low", "high"]]
            ax.hlines(y, rows.low, rows.high, color=colour, lw=1)
            ax.scatter(rows.share, y, 16, np.where(rows.low.isna(), "white", colour), edgecolors=colour, zorder=3)
            for edge, arrow, past in (left, "<", values.min(axis=1) < left), (right, ">", values.max(axis=1) > right):
                if past.any():
                    ax.plot([edge] * past.sum(), y[past], arrow, color=colour, markersize=4, clip_on=False)
            ax.axvline(1, color="0.2", lw=0.8)
            ax.axvline(1 - MARGIN, color="0.2", lw=0.6, ls="--")
            ax.set_yticks(range(len(tasks)), [*map(style.plain, tasks[:-1]), "pooled"])
            ax.set(xlim=(left, right), ylim=(len(tasks) - 0.4, -0.6), xlabel="Share")
            ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
            ax.locator_params("x", nbins=4)
            ax.tick_params(labelleft=ax.get_subplotspec().is_first_col())  # type: ignore[union-attr]
            scales = {task: (seeds, steps) for task, seeds, steps in rows[["task", "seeds", "steps"]].to_numpy()}
            del scales["all"]
            style.annotate(ax, [*_scale(scales), f"pool of {display.plural(rows.tasks.max(), 'task')}"])
    return figure


def run_figure(curve: pd.DataFrame, generations: pd.DataFrame, run: Record) -> Figure:
    """One run's test returns, and for ACN its population's fitness and sizes."""
    colour = style.colours([run.variant])[run.variant]
    with style.styled(7 if len(generations) else 4, 3) as figure:
        axes = figure.subplots(1, 2 if len(generations) else 1, squeeze=False)[0]
        axes[0].plot(curve.env_steps, curve.test_return, color=colour, marker=".", label="test return", zorder=3)
        axes[0].set_ylabel("Return")
        if len(generations):
            nodes = generations.actor_topology.map(parse_topology).map(sum)
            best = generations.groupby("generation").fitness.idxmax()
            axes[0].scatter(generations.env_steps, generations.fitness, s=6, color="0.7", lw=0, label="each individual")
            axes[1].scatter(generations.env_steps, nodes, s=6, color="0.7", lw=0)
            axes[1].step(generations.env_steps[best], nodes[best], where="post", label="the fittest actor")
            axes[1].set(ylabel="Hidden nodes, all layers", ylim=(0, None))
        for ax in axes:
            style.count_axis(ax)
        axes[0].set_title(style.plain(run), loc="left", fontweight="bold", fontsize="medium")
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
