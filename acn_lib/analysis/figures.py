"""Learning curves, as in Figures 1 to 3, and the forest plot of shares."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from acn_lib import display
from acn_lib.analysis import published, style
from acn_lib.analysis.budgets import cut_to, panel_ends, reaching
from acn_lib.analysis.curves import on_one_machine
from acn_lib.analysis.frame import finished
from acn_lib.analysis.statistics import MARGIN
from acn_lib.analysis.study import Study, describe_changes
from acn_lib.config import parsing
from acn_lib.config.topology import parse_topology
from acn_lib.config.variants import EXPERIMENTS, family

AXES = {"env_steps": "Environment steps", "updates": "Gradient updates", "cpu_seconds": "CPU seconds"}
PAPER_FIGURES = {1: "main_comparison", 2: "architecture_grid", 3: "optimizer_reinit"}
CAPTION = (
    "Lines: the mean of the seeds that reach the line's end. Bands: ± one standard deviation over those seeds. "
    "Faint lines: single seeds, shorter ones too. A test is the mean return of noiseless episodes. "
    "Above each panel: seeds × steps."
)


def paper_figure(study: Study, number: int) -> Figure:
    """Figure 1, 2 or 3."""
    runs, settings = study.groups(EXPERIMENTS[PAPER_FIGURES[number]]), describe_changes(study.changes)
    is_stock_task = not any(name.startswith(("env_kwargs", "contents")) for name in study.changes)
    return learning_curves(runs, note=f"Settings: {settings}.", with_published=number == 1 and is_stock_task)


def save_figure(study: Study, figure: Figure, name: str) -> str:
    """Write ``figures/<name>`` as PNG and PDF, and say where."""
    return study.write({f"figures/{name}.{kind}": style.to_bytes(figure, kind) for kind in ("png", "pdf")})


def learning_curves(
    runs: pd.DataFrame,
    x: str = "env_steps",
    note: str = "",
    with_published: bool = False,
    *,
    tasks: str | Sequence[str] | None = None,
    columns: int = 3,
    smooth: int = 1,
    colors: Mapping[str, Any] | Sequence[Any] | None = None,
    axes: Axes | Sequence[Axes] | None = None,
    caption: str | bool = True,
) -> Figure:
    """Test return against ``x``, with a panel for each task. docs/analysis.md describes the options."""
    x, window = parsing.choice("x", x, AXES), parsing.whole_number("smooth", smooth or 1, 1, 10_000)
    if x == "cpu_seconds":
        runs, timed = on_one_machine(runs)
        note = f"{note} {timed}".strip()
    if window > 1:
        note = f"Each seed is smoothed over {window} tests. {note}"
    known = list(runs.task.unique())
    wanted = (
        parsing.items("tasks", tasks) if isinstance(tasks, str) and tasks not in known else np.ravel(tasks or known)
    )
    titles = [published.find_task(name, known) for name in wanted]
    colours, names = style.colours(runs.variant, chosen=colors), _legend_names(runs)
    text = f"{CAPTION} {note}" if caption is True else caption or ""
    with style.panels(titles, text, columns, axes, "Test return") as (figure, panels):
        for ax, task in zip(panels, titles, strict=True):
            panel = runs[runs.task == task]
            ends = panel_ends(finished(panel))
            for variant, end in ends.items():
                seeds = cut_to(finished(panel[panel.variant == variant]), end)
                _draw_variant(ax, seeds, x, window, color=colours[variant], label=names[variant])
            for _, run in panel.drop(index=finished(panel).index).groupby(["variant", "seed"]):
                label = f"{names[run.variant.iloc[0]]}, unfinished"
                ax.plot(run[x], run.test_return, ":", marker=".", color=colours[run.variant.iloc[0]], label=label)
            if with_published:
                _draw_published(ax, task, max(ends.values()))
            style.count_axis(ax, AXES[x])
            style.annotate(ax, _scale(finished(panel), ends))
    return figure


def _legend_names(runs: pd.DataFrame) -> dict[str, str]:
    """Each variant with its topology, or with the one that it starts from."""
    names = {}
    for variant, shapes in runs.groupby("variant").actor_topology:
        known = [list(parse_topology(shape)) for shape in shapes.dropna().unique()]
        name = f"{variant} from {known[0]}" if len(known) > 1 else f"{variant} {known[0]}" if known else variant
        names[str(variant)] = style.plain(textwrap.fill(str(name), 42))
    return names


def _scale(panel: pd.DataFrame, ends: Mapping[str, int]) -> str:
    """The seeds and steps behind a panel. The commonest case comes last, as "others" if several share it."""
    sharing: dict[str, list[str]] = {}
    for variant, end in ends.items():
        seeds = reaching(panel[panel.variant == variant], end).seed.nunique()
        sharing.setdefault(f"{display.plural(seeds, 'seed')} × {display.steps(end)} steps", []).append(variant)
    *rare, usual = sorted(sharing, key=lambda text: len(sharing[text])) or ["no finished runs"]
    if not rare:
        return usual
    if len(sharing[usual]) > 1:
        sharing[usual] = ["others"]
    lines = [f"{', '.join(sharing[text])}: {text}" for text in (*rare, usual)]
    return re.sub(" seeds?(?= ×)| steps$", "", "\n".join(lines), flags=re.MULTILINE)


def _draw_variant(ax: Axes, seeds: pd.DataFrame, x: str, window: int, color: Any, label: str) -> None:
    returns = seeds.groupby("seed").test_return.transform(lambda run: run.rolling(window, 1, center=True).mean())
    seeds = seeds.assign(test_return=returns)
    for _, run in seeds.groupby("seed"):
        ax.plot(run[x], run.test_return, color=color, lw=0.5, alpha=0.35)
        if run.status.iloc[0] == "diverged":
            ax.plot(run[x].iloc[-1], run.test_return.iloc[-1], "x", color=color, label="last test before diverging")
    runs = [run for _, run in reaching(seeds, seeds.steps.max()).groupby("seed")]
    steps = max((run.env_steps for run in runs), key=len)  # The others are read off their lines at these.
    along, values = (
        pd.DataFrame([np.interp(steps, run.env_steps, run[y]) for run in runs]) for y in (x, "test_return")
    )
    mean, sd = values.mean(), values.std()
    ax.plot(along.mean(), mean, color=color, label=label, marker="o" if len(mean) == 1 else "")
    if len(runs) > 1:
        ax.fill_between(along.mean(), mean - sd, mean + sd, color=color, alpha=0.15, lw=0)


def _draw_published(ax: Axes, task: str, end: int) -> None:
    for (source, by_task), marker, shift in zip(published.TD3_RETURNS.items(), "Ds", (-0.012, 0.012), strict=True):
        look: Any = {"fmt": marker, "color": "0.45", "ms": 3, "mfc": "white", "lw": 0.6, "zorder": 3, "label": source}
        for steps, (mean, sd) in by_task.get(family(task), {}).items():
            if steps <= end:
                ax.errorbar(steps + shift * end, mean, sd, **look)


def forest(effects: pd.DataFrame, baseline: str = "td3") -> Figure:
    """A panel for each variant: its share on each task and pooled, at each budget, with 95% intervals."""
    variants, tasks = list(effects.variant.unique()), [*effects.task[effects.task != "all"].unique(), "all"]
    markers = dict(zip(sorted(effects.steps.unique()), "osD^v" * len(effects), strict=False))
    ends = pd.concat([effects.share, effects.low, effects.high, pd.Series([0, 1.2])]).dropna()
    limits = max(ends.min(), -1) - 0.1, min(ends.max(), 3) + 0.1
    caption = f"Score as a share of {baseline}'s: 0% is a random policy, and right of the dashed line is on par. "
    caption += "Bars: 95% intervals. An open marker has under three seeds a side, and no interval. "
    if not ends.between(*limits).all():
        caption += "An arrowhead stands for values past the edge. "
    caption += "Above each panel: seeds × steps."
    with style.panels(variants, caption, 2 if len(variants) in (2, 4) else 3) as (figure, axes):
        for ax, (variant, colour) in zip(axes, style.colours(variants).items(), strict=True):
            own, lines = effects[effects.variant == variant], []
            for place, (steps, rows) in enumerate(own.groupby("steps")):
                y = rows.task.map(tasks.index) + 0.3 * (place - (own.steps.nunique() - 1) / 2)
                fill, marker = np.where(rows.low.isna(), "white", colour), markers[steps]
                pool, budget = rows.iloc[-1], display.steps(rows.steps.iloc[-1])  # The pool's row comes last.
                ax.hlines(y, rows.low, rows.high, color=colour, lw=1)
                ax.scatter(rows.share, y, 16, fill, marker=marker, edgecolors=colour, zorder=3)
                ax.plot([], [], marker, color="0.4", label=f"{budget} steps")
                _mark_overflow(ax, rows, y, limits, colour)
                lines.append(f"{pool.seeds} × {budget}, pool of {display.plural(pool.tasks, 'task')}")
            ax.axvline(1, color="0.2", lw=0.8)
            ax.axvline(1 - MARGIN, color="0.2", lw=0.6, ls="--")
            ax.set_yticks(range(len(tasks)), [*map(style.plain, tasks[:-1]), "pooled"])
            ax.set(xlim=limits, ylim=(len(tasks) - 0.4, -0.6), xlabel=style.plain(f"Share of {baseline}"))
            ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
            ax.locator_params("x", nbins=4)
            ax.tick_params(labelleft=ax.get_subplotspec().is_first_col())  # type: ignore[union-attr]
            style.annotate(ax, "\n".join(lines))
    return figure


def _mark_overflow(ax: Axes, rows: pd.DataFrame, y: pd.Series, limits: tuple[float, float], colour: Any) -> None:
    """An arrowhead at the edge for each share or interval that goes past it."""
    values, (left, right) = rows[["share", "low", "high"]], limits
    for edge, arrow, is_past in (left, "<", values.min(axis=1) < left), (right, ">", values.max(axis=1) > right):
        if is_past.any():
            ax.plot([edge] * is_past.sum(), y[is_past], arrow, color=colour, markersize=4, clip_on=False)
