"""Pictures of evolution: topologies over time, the winner's ancestry, and one run at a glance."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from acn_lib.analysis import evolution, style
from acn_lib.analysis.figures import annotate, scale
from acn_lib.analysis.frame import tidy
from acn_lib.analysis.study import Study
from acn_lib.results.record import Record

MEASURES = {"nodes": "Hidden nodes, all layers", "layers": "Hidden layers"}


def growth_figure(study: Study, measure: str) -> Figure:
    """The fittest actor's ``nodes`` or ``layers`` over time."""
    by_task, colour = evolution.evolved_runs(study), style.COLOURS["acn"]
    legend: list[Artist] = [
        Line2D([], [], color=colour, label="the fittest actor of acn, for each seed"),
        Line2D([], [], color="0.4", ls="--", label="mutation with no selection (simulated)"),
    ]
    caption = "The dashed line is the mean of simulated lineages, placed at the steps of the first seed's generations."
    with style.task_panels(list(by_task), legend, caption) as (figure, axes):
        for ax, runs in zip(axes, by_task.values(), strict=True):
            for run in runs:
                best = evolution.fittest(run.generations)
                ax.step(best.env_steps, best[measure], where="post", color=colour, alpha=0.8)
                if run is runs[0]:
                    alone = evolution.drift(run.settings, len(best) - 1)
                    ax.plot(best.env_steps, alone[measure], color="0.4", ls="--")
            ax.set(ylabel=MEASURES[measure], ylim=(0, 1.1 * max(ax.dataLim.y1, 1)))
            ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            style.count_axis(ax)
            annotate(ax, scale(tidy(runs)))
    return figure


def ancestry_figure(study: Study) -> Figure:
    """For each task's first seed, the whole population and the line that led to the winner."""
    by_task = evolution.evolved_runs(study)
    lines = {task: evolution.ancestry(runs[0].generations) for task, runs in by_task.items()}
    colours = style.colours((name for line in lines.values() for name in line.mutation), style.MUTATION_COLOURS)
    legend: list[Artist] = [Line2D([], [], color="0.8", marker=".", ls="", label="every individual")]
    legend += [Line2D([], [], color=c, marker="o", ls="", label=f"ancestor: {name}") for name, c in colours.items()]
    caption = "The last generation's fittest actor and its ancestors at birth. Above each panel are their topologies."
    with style.task_panels(list(by_task), legend, caption) as (figure, axes):
        for ax, (task, runs) in zip(axes, by_task.items(), strict=True):
            everyone, line = runs[0].generations, lines[task]
            ax.scatter(everyone.env_steps, everyone.fitness, s=3, color="0.8", lw=0)
            ax.plot(line.env_steps, line.fitness, color="0.3", lw=0.8)
            ax.scatter(line.env_steps, line.fitness, s=16, c=line.mutation.map(colours), zorder=3)
            ax.set_ylabel("Fitness")
            style.count_axis(ax)
            annotate(ax, f"seed {runs[0].seed}: {' → '.join(line.actor_topology.unique())}")
    return figure


def run_figure(curve: pd.DataFrame, generations: pd.DataFrame, run: Record) -> Figure:
    """One run's test returns, and for ACN its population's fitness and sizes."""
    colour = style.colours([run.variant])[run.variant]
    with style.styled(8.5 if len(generations) else 5, 3.2) as figure:
        axes = figure.subplots(1, 2 if len(generations) else 1, squeeze=False)[0]
        axes[0].plot(curve.env_steps, curve.test_return, color=colour, marker=".", label="test return", zorder=3)
        axes[0].set_ylabel("Return")
        if len(generations):
            best, nodes = evolution.fittest(generations), evolution.with_sizes(generations).nodes
            axes[0].scatter(generations.env_steps, generations.fitness, s=6, color="0.7", lw=0, label="each individual")
            axes[1].scatter(generations.env_steps, nodes, s=6, color="0.7", lw=0)
            axes[1].step(best.env_steps, best.nodes, where="post", color="#0072B2", label="the fittest actor")
            axes[1].set(ylabel=MEASURES["nodes"], ylim=(0, None))
        for ax in axes:
            style.count_axis(ax)
        axes[0].set_title(f"{run.variant} on {run.env}, seed {run.seed}", loc="left", fontweight="bold")
        figure.legend(loc="outside lower center", ncols=3)
    return figure
