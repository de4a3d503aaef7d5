"""Table 1: the topologies that ACN evolved and those that won the grid search, beside the paper's."""

import pandas as pd

from acn_lib.analysis import markup, published
from acn_lib.analysis.curves import last_tests, shared_budget
from acn_lib.analysis.evolution import evolved_runs, fittest
from acn_lib.analysis.frame import actor_parameters
from acn_lib.analysis.study import Study, describe_changes
from acn_lib.config.topology import parse_topology
from acn_lib.results.record import Row
from acn_lib.results.tables import to_csv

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
SEED_CAPTION = "The fittest individual of every ACN seed's last generation, and its test."


def table1(study: Study) -> pd.DataFrame:
    return pd.DataFrame([_task_row(study, task) for task in study.tasks], columns=list(TABLE_COLUMNS))


def _task_row(study: Study, task: str) -> Row:
    row: Row = {"task": task}
    if entries := published.TABLE_1.get(published.family(task)):
        row |= {"paper_acn": str(list(entries[0])), "paper_grid": str(list(entries[1]))}
    runs = study.groups(["acn", *published.PAPER_GRID]).query("task == @task")
    runs = runs[runs.groupby("seed").variant.transform("nunique") == runs.variant.nunique()]
    tests = last_tests(runs, steps := shared_budget(runs)).dropna(subset="test_return")
    grid = tests[tests.variant != "acn"]
    means = grid.assign(test_return=grid.groupby("variant").test_return.transform("mean"))
    for side, options in {"acn": tests[tests.variant == "acn"], "grid": means}.items():
        for best in options.nlargest(1, "test_return").itertuples():
            row[side], row[f"{side}_parameters"] = _bracketed(best.actor_topology), best.actor_parameters
            row[f"{side}_return"] = best.test_return
    tried = f"{grid.variant.nunique()} of {len(published.PAPER_GRID)}"
    return row | {"steps": steps, "seeds": runs.seed.nunique(), "grid_topologies": tried}


def every_seed(study: Study) -> pd.DataFrame:
    rows = []
    for task, runs in evolved_runs(study).items():
        for run in runs:
            last, test = fittest(run.generations).iloc[-1], run.curve.test_return.iloc[-1]
            shapes = _bracketed(last.actor_topology), _bracketed(last.critic_topology)
            size = actor_parameters(run, last.actor_topology)
            rows.append((task, run.seed, last.env_steps, last.generation, *shapes, size, test))
    return pd.DataFrame(rows, columns=list(SEED_COLUMNS))


def save_table1(study: Study) -> str:
    """Write ``tables/table1`` in three formats, and say where. A CSV file holds one table, so there are two."""
    main, seeds = table1(study), every_seed(study)
    parts = (main, f"{CAPTION} Settings: {describe_changes(study.changes)}."), (seeds, SEED_CAPTION)
    files = {
        "table1.csv": to_csv(main),
        "table1_seeds.csv": to_csv(seeds),
        "table1.md": "\n".join(markup.to_markdown(*part) for part in parts),
        "table1.tex": "% Needs the packages booktabs and graphicx.\n" + "\n".join(markup.to_latex(*p) for p in parts),
    }
    return study.write({f"tables/{name}": text.encode() for name, text in files.items()})


def _bracketed(topology: object) -> str:
    return str(list(parse_topology(topology)))
