"""The one table that the analysis starts from: a row for each test of each run."""

from collections.abc import Iterable, Mapping
from os import PathLike

import pandas as pd

from acn_lib.analysis.labels import labels
from acn_lib.analysis.published import in_paper_order
from acn_lib.config import parsing
from acn_lib.config.topology import parameter_count, parse_topology
from acn_lib.errors import UsageError
from acn_lib.results.files import results_path
from acn_lib.results.reading import SavedRun, read_runs
from acn_lib.results.tables import CURVE_COLUMNS, to_frame

Folders = str | PathLike[str] | Iterable[str | PathLike[str]] | None

RUN = ["task", "variant", "seed"]
ABOUT_A_RUN = [*RUN, "status", "steps", "reach", "random_return", "machine"]
COLUMNS = [*RUN, "status", *CURVE_COLUMNS, "actor_parameters", "steps", "reach", "random_return", "machine"]
SHORTFALL = 0.01  # Another program's run may end by this share before a budget, and still count for it.


def load_runs(results_dirs: Folders = None, unfinished: bool = False) -> pd.DataFrame:
    """Every test of the runs in one or more folders (by default ``results/desk``). docs/analysis.md has the columns."""
    runs, _ = find_runs(results_dirs)
    return tidy(labels(runs), parsing.boolean("unfinished", unfinished))


def find_runs(results_dirs: Folders) -> tuple[list[SavedRun], list[SavedRun]]:
    folders = [results_dirs] if results_dirs is None or isinstance(results_dirs, str | PathLike) else [*results_dirs]
    if not folders:
        raise UsageError("results_dirs is empty: give at least one folder.")
    return read_runs(dict.fromkeys(map(results_path, folders)))


def tidy(names: Mapping[SavedRun, str], unfinished: bool = False) -> pd.DataFrame:
    """The tests of these runs under these labels, with the tasks in the paper's order."""
    tasks, curves, facts = in_paper_order(run.env for run in names), [], []
    sizes: list[int | None] = []
    for run in sorted(names, key=lambda run: tasks.index(run.env)):
        if run.finished or (unfinished and len(run.curve)):
            # A run that diverged before its first test keeps a row, with no return, so that it is never overlooked.
            curves.append(run.curve if len(run.curve) else to_frame([{"env_steps": 0, "updates": 0}], CURVE_COLUMNS))
            name = run.env, names[run], run.seed
            facts.append((*name, run.status, run.steps, reach(run), run.random_return, run.machine))
            shapes = curves[-1].actor_topology.tolist()
            size = {shape: actor_parameters(run, shape) for shape in set(shapes) if pd.notna(shape)}
            sizes += map(size.get, shapes)
    about = pd.DataFrame(facts, columns=ABOUT_A_RUN).astype({"steps": int, "reach": int, "random_return": float})
    # More steps would not help a run that diverged, so it counts for as long as any other seed does.
    about["reach"] = about.reach.mask(about.status == "diverged", about.groupby(RUN[:2]).reach.transform("max"))
    tests = pd.concat(curves or [to_frame([], CURVE_COLUMNS)], ignore_index=True)
    about = about.loc[about.index.repeat([len(curve) for curve in curves])].reset_index(drop=True)
    return tests.join(about).assign(actor_parameters=pd.Series(sizes, dtype=float))[COLUMNS]


def reach(run: SavedRun) -> int:
    """The largest budget that a run counts for."""
    if run.is_imported:
        return int(run.steps / (1 - SHORTFALL))
    return run.steps if run.finished else 0


def actor_parameters(run: SavedRun, topology: str) -> int:
    sizes = (run.state_size or 0, *parse_topology(topology), run.action_size or 0)
    return parameter_count(sizes, run.settings["layer_norm"])


def cut_to(runs: pd.DataFrame, steps: int | None) -> pd.DataFrame:
    """The runs as if none had been given more steps than these. Each keeps its first test at or past them."""
    if not steps:
        return runs
    kept = runs[runs.groupby(RUN).env_steps.shift(fill_value=0) < steps]
    return kept.assign(steps=kept.steps.clip(upper=steps), reach=kept.reach.clip(upper=steps))
