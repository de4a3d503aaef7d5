"""Table 1: the topologies that ACN evolved and those that won the grid search, beside the paper's."""

import numpy as np
import pandas as pd

from acn_lib.analysis import markup, published
from acn_lib.analysis.curves import last_test, scores, shared_budget
from acn_lib.analysis.study import Study, describe_changes
from acn_lib.results.folder import Row
from acn_lib.results.reading import SavedRun
from acn_lib.topology import parameter_count, parse_topology

TABLE_COLUMNS = (
    *("task", "steps", "seeds", "paper_acn", "acn", "acn_parameters", "acn_return"),
    *("paper_grid", "grid", "grid_parameters", "grid_return", "grid_topologies"),
)
SEED_COLUMNS = ("task", "seed", "steps", "generation", "actor", "critic", "actor_parameters", "test_return")

CAPTION = (
    "Table 1. ACN's best evolved actor and the best topology of the TD3 grid, beside the paper's entries. Both are "
    "chosen at the steps and on the seeds that all candidates share: for ACN the seed with the highest test return, "
    "and for the grid the highest mean return among those of the paper's four topologies that were run. The best "
    "seed flatters ACN against a mean. Parameters are the actor's."
)
SEED_CAPTION = (
    "The fittest individual of every ACN seed, at its last test within the steps of Table 1 and at its very last."
)


def actor_parameters(run: SavedRun, topology: object) -> float:
    """The size of an actor of this topology on the run's task. NaN gives NaN."""
    if not isinstance(topology, str):
        return np.nan
    sizes = (run.record["state_size"], *parse_topology(topology), run.record["action_size"])
    return parameter_count(sizes, run.record["settings"]["layer_norm"])


def table1(study: Study) -> pd.DataFrame:
    return pd.DataFrame([_task_row(study, task) for task in study.tasks], columns=list(TABLE_COLUMNS))


def _task_row(study: Study, task: str) -> Row:
    row: Row = {"task": task}
    if entries := published.TABLE_1.get(published.family(task)):
        row |= {"paper_acn": str(list(entries[0])), "paper_grid": str(list(entries[1]))}
    candidates = study.groups(["acn", *published.PAPER_GRID])[task]
    seeds = set.intersection(*({run.seed for run in runs} for runs in candidates.values())) if candidates else set()
    if not seeds:
        return row | {"seeds": 0}
    common = {variant: [run for run in runs if run.seed in seeds] for variant, runs in candidates.items()}
    steps = shared_budget(run for runs in common.values() for run in runs)
    entrants = {"acn": [[run] for run in common.pop("acn", [])], "grid": list(common.values())}
    for side, options in entrants.items():
        returns = np.array([scores(runs, steps).mean() for runs in options])
        if np.isfinite(returns).any():
            best = options[np.nanargmax(returns)][0]
            topology = last_test(best, steps).actor_topology
            row[side], row[f"{side}_parameters"] = _bracketed(topology), actor_parameters(best, topology)
            row[f"{side}_return"] = np.nanmax(returns)
    tried = f"{len(common)} of {len(published.PAPER_GRID)}"
    return row | {"steps": steps, "seeds": len(seeds), "grid_topologies": tried}


def every_seed(study: Study) -> pd.DataFrame:
    rows = []
    for task, common in table1(study)[["task", "steps"]].to_numpy():
        for run in study.finished(task, "acn"):
            tests = {test.env_steps: test for test in (last_test(run, common), last_test(run, np.inf))}
            for steps, test in tests.items():
                population = run.generations[run.generations.env_steps == steps]
                if len(population):
                    fittest = population.iloc[population.fitness.argmax()]
                    shapes = _bracketed(fittest.actor_topology), _bracketed(fittest.critic_topology)
                    size = actor_parameters(run, fittest.actor_topology)
                    rows.append((task, run.seed, int(steps), fittest.generation, *shapes, size, test.test_return))
    return pd.DataFrame(rows, columns=list(SEED_COLUMNS))


def save_table1(study: Study) -> str:
    """Write ``tables/table1`` in three formats, and say where. A CSV file holds one table, so there are two."""
    main, seeds = table1(study), every_seed(study)
    parts = (main, f"{CAPTION} Settings: {describe_changes(study.changes)}."), (seeds, SEED_CAPTION)
    files = {
        "table1.csv": markup.to_csv(main),
        "table1_seeds.csv": markup.to_csv(seeds),
        "table1.md": "\n".join(markup.to_markdown(*part) for part in parts),
        "table1.tex": "% Needs the packages booktabs and graphicx.\n" + "\n".join(markup.to_latex(*p) for p in parts),
    }
    return "\n".join(f"Wrote {study.write(f'tables/{name}', text.encode())}." for name, text in files.items())


def _bracketed(topology: str) -> str:
    return str(list(parse_topology(topology)))
