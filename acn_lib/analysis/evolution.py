"""What evolution did, in numbers: growth, ancestry, and how each operator's children fared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from acn_lib.analysis.effects import in_percent
from acn_lib.analysis.study import Study
from acn_lib.config.topology import parse_topology
from acn_lib.display import plural
from acn_lib.results.reading import SavedRun

DRIFT_LINEAGES = 500
GROWTH_COLUMNS = ["task", "seed", "generations", "actor", "nodes", "chance_low", "chance_high", "against_chance"]
CHILD_COLUMNS = ["task", "variant", "seed", "generation", "rank", "actor_parent_rank", "critic_parent_rank"]
OPERATOR_COLUMNS = ["mutation", "children", "fittest", "fittest_percent", "beat_parent_percent"]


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


def lineages(settings: Mapping[str, Any], generations: int) -> Iterator[list[list[int]]]:
    """For each generation, the topologies of lines that are mutated and never selected: a seeded simulation."""
    rng, lines = np.random.default_rng(0), [list(settings["hidden"]) for _ in range(DRIFT_LINEAGES)]
    for _ in range(generations + 1):
        yield lines
        for index in np.flatnonzero(rng.random(DRIFT_LINEAGES) < settings["growth_probability"]):
            hidden = lines[index]
            if rng.random() < settings["add_layer_probability"]:
                hidden.append(hidden[-1])
            else:
                hidden[rng.integers(len(hidden))] += settings["node_counts"][rng.integers(len(settings["node_counts"]))]


def drift(settings: Mapping[str, Any], generations: int, measure: str = "nodes") -> pd.DataFrame:
    """What chance alone gives in each generation: the ``mean`` size, and the middle 90% from ``low`` to ``high``."""
    sizes = np.array([[*map(sum if measure == "nodes" else len, lines)] for lines in lineages(settings, generations)])
    low, high = np.quantile(sizes, [0.05, 0.95], axis=1, method="nearest")
    return pd.DataFrame({"mean": sizes.mean(axis=1), "low": low, "high": high})


def growth(study: Study, variant: str = "acn") -> pd.DataFrame:
    """Each run's last fittest actor, beside the band of sizes that chance gives in as many generations."""
    rows = []
    for task, runs in evolved_runs(study, variant).items():
        for run in runs:
            last = fittest(run.generations).iloc[-1]
            low, high = drift(run.settings, last.generation)[["low", "high"]].iloc[-1]
            place = "below" if last.nodes < low else "above" if last.nodes > high else "inside"
            rows.append((task, run.seed, last.generation, last.actor_topology, last.nodes, low, high, place))
    return pd.DataFrame(rows, columns=GROWTH_COLUMNS)


def children(run: SavedRun) -> pd.DataFrame:
    """Each child at its birth: its ``rank`` in its generation (1 is the fittest), and its two parents' in theirs."""
    table = run.generations.assign(task=run.env, variant=run.variant, seed=run.seed)
    table["rank"] = table.groupby("generation").fitness.rank(pct=True)
    table["won"] = table.index.isin(fittest(table).index)
    parents = table.assign(generation=table.generation + 1).set_index(["generation", "id"])[["rank", "fitness"]]
    born = table[~table.elite].dropna(subset="actor_parent")
    for parent in ("actor_parent", "critic_parent"):
        born = born.join(parents.add_prefix(f"{parent}_"), ["generation", parent])
    return born


def all_children(study: Study, variants: Sequence[str]) -> pd.DataFrame:
    born = [children(run) for name in variants for runs in evolved_runs(study, name).values() for run in runs]
    return pd.concat(born, ignore_index=True) if born else pd.DataFrame(columns=CHILD_COLUMNS, dtype=float)


def answer(study: Study, shares: pd.DataFrame) -> str:
    """What the controls' ``shares`` of ACN, its children and its sizes say, in a few sentences."""
    born, sizes = all_children(study, ["acn"]), growth(study)
    sentences = [
        f"`{row.variant}` reaches {in_percent(row.share, row.low, row.high)} of ACN "
        f"at {row.steps:,} steps on {plural(row.tasks, 'task')}."
        for _, row in shares[shares.task == "all"].iterrows()
    ]
    sentences = sentences or ["There are no runs of the controls here, so the first question has no answer."]
    if len(born):
        actor, critic = (born["rank"].corr(born[f"{part}_parent_rank"]) for part in ("actor", "critic"))
        sentences.append(
            f"Over {len(born):,} children of `acn`, a child's rank correlates by {actor:z.2f} with its actor parent's "
            f"and by {critic:z.2f} with its critic parent's. Of {len(sizes)} final actors, "
            f"{(sizes.against_chance == 'inside').sum()} have a size that chance alone would give."
        )
    return " ".join(sentences)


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
    rows = [
        (name, len(kin), kin.won.sum(), 100 * kin.won.mean(), 100 * (kin.fitness > kin.actor_parent_fitness).mean())
        for name, kin in (pd.concat(map(children, runs)).groupby("mutation") if runs else ())
    ]
    return pd.DataFrame(rows, columns=OPERATOR_COLUMNS)
