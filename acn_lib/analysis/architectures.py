"""Table 1: the topologies that ACN evolved and those that won the grid search, beside the paper's."""

import pandas as pd

from acn_lib.analysis import markup, published
from acn_lib.analysis.budgets import shared_budget
from acn_lib.analysis.curves import score, scores
from acn_lib.analysis.study import Study, describe_changes
from acn_lib.config.topology import parse_topology
from acn_lib.config.variants import family
from acn_lib.results.record import Row
from acn_lib.results.tables import to_csv

ACN_COLUMNS = ["paper_acn", "acn", "acn_score", "acn_last_test", "smallest", "largest", "acn_steps", "acn_seeds"]
GRID_COLUMNS = ["paper_grid", "grid", "grid_score", "grid_steps", "grid_seeds", "grid_topologies"]
SEED_COLUMNS = ["task", "seed", "steps", "generation", "actor", "critic", "actor_parameters", "score", "last_test"]

ACN_CAPTION = (
    "Table 1a. The paper's evolved actor beside ours: the final actor of the seed with the best score among the "
    "longest runs, with that actor's own last test, and the smallest and largest final actor of those seeds."
)
GRID_CAPTION = "Table 1b. The paper's best topology for TD3 beside ours: the best mean score at the grid's own budget."
SEED_CAPTION = "The final actor and critics of every ACN seed, with the run's score and that actor's own last test."


def every_seed(study: Study) -> pd.DataFrame:
    saved, rows = {(run.env, run.seed): run for run in study.runs if run.variant == "acn"}, []
    for _, run in study.groups(["acn"]).dropna(subset="test_return").groupby(["task", "seed"], sort=False):
        last = run.iloc[-1]
        population = saved[last.task, last.seed].generations.query("env_steps == @last.env_steps")
        fittest = population.iloc[population.fitness.argmax()]
        shapes = _bracketed(fittest.actor_topology), _bracketed(fittest.critic_topology)
        results = last.actor_parameters, score(run, last.steps), last.test_return
        rows.append((last.task, last.seed, last.steps, fittest.generation, *shapes, *results))
    return pd.DataFrame(rows, columns=SEED_COLUMNS)


def table1(study: Study) -> pd.DataFrame:
    seeds, grid, rows = every_seed(study), study.groups(published.PAPER_GRID), []
    for task in study.tasks:
        entries = map(str, map(list, published.TABLE_1.get(family(task), ())))
        paper = dict(zip(["paper_acn", "paper_grid"], entries, strict=False))
        rows.append({"task": task} | paper | _evolved(seeds[seeds.task == task]) | _searched(grid[grid.task == task]))
    return pd.DataFrame(rows, columns=["task", *ACN_COLUMNS, *GRID_COLUMNS])


def _evolved(seeds: pd.DataFrame) -> Row:
    longest = seeds[seeds.steps == seeds.steps.max()].sort_values("actor_parameters")
    if longest.empty:
        return {}
    best, by_size = longest.iloc[longest.score.argmax()], list(longest.actor)
    cells = best.actor, best.score, best.last_test, by_size[0], by_size[-1], best.steps, len(longest)
    return dict(zip(ACN_COLUMNS[1:], cells, strict=True))


def _searched(runs: pd.DataFrame) -> Row:
    table = scores(runs, steps := shared_budget(runs)).dropna(subset="score")
    if table.empty:
        return {}
    means, counts = table.groupby("variant").score.mean(), sorted(set(table.variant.value_counts()))
    shape = runs.actor_topology[runs.variant == means.idxmax()].dropna().iloc[0]
    seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    cells = _bracketed(shape), means.max(), steps, seeds, f"{len(means)} of {len(published.PAPER_GRID)}"
    return dict(zip(GRID_COLUMNS[1:], cells, strict=True))


def save_table1(study: Study) -> str:
    """Write ``tables/table1`` in three formats, and say where. A CSV file holds one table, so there are two."""
    main, seeds = table1(study), every_seed(study)
    parts = [
        (main[["task", *ACN_COLUMNS]], f"{ACN_CAPTION} Settings: {describe_changes(study.changes)}."),
        (main[["task", *GRID_COLUMNS]], GRID_CAPTION),
        (seeds, SEED_CAPTION),
    ]
    files = {
        "table1.csv": to_csv(main.round(1)),
        "table1_seeds.csv": to_csv(seeds.round(1)),
        "table1.md": "\n".join(markup.to_markdown(*part) for part in parts),
        "table1.tex": "% Needs the packages booktabs and graphicx.\n" + "\n".join(markup.to_latex(*p) for p in parts),
    }
    return study.write({f"tables/{name}": text.encode() for name, text in files.items()})


def _bracketed(topology: object) -> str:
    return str(list(parse_topology(topology)))
