"""Pictures of evolution: topologies over time, the winner's ancestry, and one run at a glance."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from acn_lib import display
from acn_lib.analysis import evolution, style
from acn_lib.analysis.study import Study
from acn_lib.results.record import Record

MEASURES = {"nodes": "Hidden nodes, all layers", "layers": "Hidden layers"}


def growth_figure(study: Study, measure: str, variant: str = "acn") -> Figure:
    """The fittest actor's ``nodes`` or ``layers`` in each generation, against what chance gives."""
    by_task, colour = evolution.evolved_runs(study, variant), style.colours([variant])[variant]
    caption = (
        f"The band holds the middle 90% of {evolution.DRIFT_LINEAGES} simulated lines of descent with no selection."
    )
    with style.panels(list(by_task), caption, ylabel=MEASURES[measure]) as (figure, axes):
        for ax, runs in zip(axes, by_task.values(), strict=True):
            for run in runs:
                best = evolution.fittest(run.generations)
                ax.step(best.generation, best[measure], where="post", color=colour, label=f"fittest actor of {variant}")
            chance = evolution.drift(runs[0].settings, max(run.generations.generation.max() for run in runs), measure)
            ax.fill_between(chance.index, chance.low, chance.high, color="0.88", label="chance alone (simulated)")
            ax.set_ylim(0)
            ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            style.count_axis(ax, "Generation")
            budgets = " or ".join(map(display.steps, sorted({run.steps for run in runs})))
            style.annotate(ax, f"{display.plural(len(runs), 'seed')} × {budgets} steps")
    return figure


def ancestry_figure(study: Study) -> Figure:
    """For each task's first seed, the whole population and the line that led to the winner."""
    by_task = evolution.evolved_runs(study)
    lines = {task: evolution.ancestry(runs[0].generations) for task, runs in by_task.items()}
    colours = style.colours((name for line in lines.values() for name in line.mutation), style.MUTATION_COLOURS)
    caption = "The last generation's fittest actor and its ancestors at birth. Above each panel are their topologies."
    with style.panels(list(by_task), caption, ylabel="Fitness") as (figure, axes):
        for ax, (run, *_), line in zip(axes, by_task.values(), lines.values(), strict=True):
            ax.scatter(run.generations.env_steps, run.generations.fitness, 3, "0.8", lw=0, label="every individual")
            ax.plot(line.env_steps, line.fitness, color="0.3", lw=0.8)
            for name, made in line.groupby("mutation"):
                ax.scatter(made.env_steps, made.fitness, 10, colours[str(name)], zorder=3, label=f"ancestor: {name}")
            style.count_axis(ax)
            style.annotate(ax, f"seed {run.seed}: {' → '.join(line.actor_topology.unique())}")
    return figure


def run_figure(curve: pd.DataFrame, generations: pd.DataFrame, run: Record) -> Figure:
    """One run's test returns, and for ACN its population's fitness and sizes."""
    colour = style.colours([run.variant])[run.variant]
    with style.styled(7 if len(generations) else 4, 2.8) as figure:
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
        axes[0].set_title(style.plain(run), loc="left", fontweight="bold")
        figure.legend(loc="outside lower center", ncols=3)
    return figure
