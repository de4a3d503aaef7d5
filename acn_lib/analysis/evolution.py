"""What evolution did, in numbers: growth, ancestry, and how each operator's children fared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from acn_lib.analysis.study import Study
from acn_lib.config.topology import parse_topology
from acn_lib.results.reading import SavedRun

DRIFT_LINEAGES = 500
GROWTH_COLUMNS = ("task", "seed", "generations", "actor", "nodes", "layers", "drift_nodes", "drift_layers")
OPERATOR_COLUMNS = ("mutation", "children", "fittest", "fittest_percent", "beat_parent_percent")


def evolved_runs(study: Study, variant: str = "acn") -> dict[str, list[SavedRun]]:
    """For each task, the finished runs that have a population to show."""
    runs = [run for run in study.runs if run.finished and run.variant == variant and len(run.generations)]
    return {task: own for task in study.tasks if (own := [run for run in runs if run.env == task])}


def with_sizes(generations: pd.DataFrame) -> pd.DataFrame:
    """The table with each actor's hidden ``nodes`` and ``layers``."""
    shapes = generations.actor_topology.map(parse_topology)
    return generations.assign(nodes=shapes.map(sum), layers=shapes.map(len))


def fittest(generations: pd.DataFrame) -> pd.DataFrame:
    """The fittest individual of each generation, with its sizes."""
    return with_sizes(generations.loc[generations.groupby("generation").fitness.idxmax()])


def drift(settings: Mapping[str, Any], generations: int) -> pd.DataFrame:
    """The mean size after each generation of lineages that are mutated and never selected: a seeded simulation."""
    rng, sizes = np.random.default_rng(0), []
    lineages = [list(settings["hidden"]) for _ in range(DRIFT_LINEAGES)]
    for _ in range(generations + 1):
        sizes.append((np.mean([sum(hidden) for hidden in lineages]), np.mean([len(hidden) for hidden in lineages])))
        for index in np.flatnonzero(rng.random(DRIFT_LINEAGES) < settings["growth_probability"]):
            hidden = lineages[index]
            if rng.random() < settings["add_layer_probability"]:
                hidden.append(hidden[-1])
            else:
                hidden[rng.integers(len(hidden))] += settings["node_counts"][rng.integers(len(settings["node_counts"]))]
    return pd.DataFrame(sizes, columns=["nodes", "layers"])


def growth(study: Study) -> pd.DataFrame:
    """Each run's last fittest actor, beside the size that mutation alone gives in as many generations."""
    rows = []
    for task, runs in evolved_runs(study).items():
        for run in runs:
            last = fittest(run.generations).iloc[-1]
            alone = drift(run.settings, last.generation).iloc[-1]
            rows.append((task, run.seed, last.generation, last.actor_topology, last.nodes, last.layers, *alone))
    return pd.DataFrame(rows, columns=list(GROWTH_COLUMNS))


def ancestry(generations: pd.DataFrame) -> pd.DataFrame:
    """The last generation's fittest individual and those from whom its actor descends, each at its birth."""
    births = generations.drop_duplicates("id").set_index("id", drop=False)
    line = [fittest(generations).id.iloc[-1]]
    while (parent := births.actor_parent[line[-1]]) is not pd.NA and parent not in line:
        line.append(parent)
    return births.loc[line[::-1]].reset_index(drop=True)


def operator_record(runs: Sequence[SavedRun]) -> pd.DataFrame:
    """How often each operator's children were the fittest of their generation, and fitter than their actor's parent.

    Every child also trains, and its parent won a tournament, partly by luck: compare operators with each other.
    """
    born = []
    for run in runs:
        table = run.generations
        before = table.assign(generation=table.generation + 1, actor_parent=table.id, parent_fitness=table.fitness)
        children = table.assign(won=table.index.isin(fittest(table).index))[~table.elite]
        born.append(children.merge(before[["generation", "actor_parent", "parent_fitness"]]))
    rows = [
        (name, len(kin), kin.won.sum(), 100 * kin.won.mean(), 100 * (kin.fitness > kin.parent_fitness).mean())
        for name, kin in (pd.concat(born).groupby("mutation") if born else ())
    ]
    return pd.DataFrame(rows, columns=list(OPERATOR_COLUMNS))
