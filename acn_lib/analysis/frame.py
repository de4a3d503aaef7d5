"""The one table that the analysis starts from: a row for each test of each run."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike

import pandas as pd

from acn_lib.analysis.published import in_paper_order
from acn_lib.config import parsing
from acn_lib.config.topology import parameter_count, parse_topology
from acn_lib.errors import UsageError
from acn_lib.results.files import display_path, results_path
from acn_lib.results.reading import SavedRun, read_runs
from acn_lib.results.record import FINISHED, Record
from acn_lib.results.tables import CURVE_COLUMNS, to_frame

Folders = str | PathLike[str] | Iterable[str | PathLike[str]] | None

RUN = ["task", "variant", "seed"]
ABOUT_A_RUN = [*RUN, "status", "steps", "random_return", "machine"]
COLUMNS = [*RUN, "status", *CURVE_COLUMNS, "actor_parameters", *ABOUT_A_RUN[4:]]


def load_runs(results_dirs: Folders = None, unfinished: bool = False) -> pd.DataFrame:
    """Every test of the runs in one or more folders (by default ``results/desk``). docs/analysis.md has the columns."""
    runs, _ = find_runs(results_dirs)
    return tidy(runs, labels(runs), parsing.boolean("unfinished", unfinished))


def finished(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[runs.status.isin(FINISHED)]


def find_runs(results_dirs: Folders) -> tuple[list[SavedRun], list[SavedRun]]:
    single = results_dirs is None or isinstance(results_dirs, str | PathLike)
    roots = [results_path(folder) for folder in ([results_dirs] if single else results_dirs)]  # type: ignore[union-attr]
    if not roots:
        raise UsageError("results_dirs is empty: give at least one folder.")
    return read_runs(dict.fromkeys(roots))


def tidy(runs: Sequence[SavedRun], names: Mapping[Record, str] | None = None, unfinished: bool = False) -> pd.DataFrame:
    """The runs, with the tasks in the paper's order. ``names`` stand in for their variants."""
    tasks, parts = in_paper_order(run.env for run in runs), []
    shown = [run for run in runs if run.finished or (unfinished and len(run.curve))]
    for run in sorted(shown, key=lambda run: tasks.index(run.env)):
        # A run that diverged before its first test keeps a row, with no return, so that it is never overlooked.
        tests = run.curve if len(run.curve) else to_frame([{"env_steps": 0, "updates": 0}], CURVE_COLUMNS)
        about = run.env, names[run] if names else run.variant, run.seed, run.status, run.steps, run.random_return
        sizes = {shape: actor_parameters(run, shape) for shape in tests.actor_topology.dropna().unique()}
        own = dict(zip(ABOUT_A_RUN, [*about, run.machine], strict=True))
        parts.append(tests.assign(**own, actor_parameters=tests.actor_topology.map(sizes)))
    table = pd.concat(parts, ignore_index=True) if parts else to_frame([], CURVE_COLUMNS)
    return table.reindex(columns=COLUMNS).astype({"random_return": float, "actor_parameters": float})


def actor_parameters(run: SavedRun, topology: str) -> int:
    """The size of an actor of this topology on the run's task."""
    sizes = (run.state_size or 0, *parse_topology(topology), run.action_size or 0)
    return parameter_count(sizes, run.settings["layer_norm"])


def labels(runs: Sequence[Record]) -> dict[Record, str]:
    """The variant, and those of its changes that some other run could have and does not."""

    ours = [run for run in runs if not run.is_imported]

    def differs(name: str) -> bool:
        readers = [run for run in ours if name in run.settings] or ours
        return len({repr(run.changes.get(name)) for run in readers}) > 1

    def label(run: Record) -> str:
        details = ["imported"] if run.is_imported else [f"{k}={run.changes[k]}" for k in telling if k in run.changes]
        return f"{run.variant} ({', '.join(details)})" if details else run.variant

    telling = sorted(filter(differs, {name for run in ours for name in run.changes}))
    return {run: label(run) for run in runs}


def irregular(runs: Sequence[SavedRun], copies: Sequence[SavedRun]) -> list[str]:
    """A line for each run that diverged, failed or is unfinished, and for each second copy."""
    lines = []
    for run in runs:
        if run.status != "complete":
            fate = "scored by its last test" if run.finished else "in no mean or score"
            lines.append(f"{run.status.capitalize()}, and {fate}: {run}. {run.reason}".strip())
    return lines + [f"Counted once: {run} has a second copy in {display_path(run.path)}." for run in copies]
