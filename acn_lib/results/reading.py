"""Finding the runs under a folder and reading them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from acn_lib.errors import UsageError
from acn_lib.results.files import display_path
from acn_lib.results.folder import CURVE, GENERATIONS, RECORD, RunFolder
from acn_lib.results.record import Record
from acn_lib.results.tables import CURVE_COLUMNS, GENERATION_COLUMNS, read_table, to_frame


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedRun(Record):
    """A record with the tables that lie beside it."""

    path: Path

    @classmethod
    def at(cls, path: Path) -> "SavedRun":
        """The run in this folder. One that is recorded as running, but whose process is gone, was interrupted."""
        run = cls.read(path / RECORD, path=path)
        is_gone = run.status == "running" and not RunFolder(path).is_locked()
        return replace(run, status="interrupted") if is_gone else run

    @cached_property
    def curve(self) -> pd.DataFrame:
        curve = read_table(self.path / CURVE, CURVE_COLUMNS, ["env_steps"])
        if self.status == "complete" and (end := max(curve.env_steps, default=0)) < self.steps:
            raise UsageError(
                f"{display_path(self.path / CURVE)} is cut short: it ends at {end:,} of its run's {self.steps:,} steps."
            )
        return curve

    @cached_property
    def generations(self) -> pd.DataFrame:
        """Empty for the baseline."""
        if self.algorithm != "acn" or self.curve.empty:
            return to_frame([], GENERATION_COLUMNS)
        return read_table(self.path / GENERATIONS, GENERATION_COLUMNS, ["generation", "id"])


def read_runs(roots: Iterable[Path]) -> tuple[list[SavedRun], list[SavedRun]]:
    """Every run under these folders, at any depth; and apart, further copies of the same runs.

    Of two copies, the one that counts is the finished one, then the longer one, then the first by its path.
    """
    found = []
    for root in roots:
        paths = [path for path in sorted(root.rglob(RECORD)) if _is_published(path.relative_to(root))]
        if not paths:
            raise UsageError(
                f"There are no runs in {display_path(root)}. Make some with notebooks/10_run_main_comparison.ipynb "
                "(Figure 1), 11_run_architecture_grid (Figure 2) or 12_run_optimizer_reinit (Figure 3)."
            )
        found += [SavedRun.at(path.parent) for path in paths]
    best: dict[tuple[str, str, str, int], SavedRun] = {}
    for run in sorted(found, key=lambda run: (not run.finished, -run.steps)):
        best.setdefault((run.env, run.variant, json.dumps(run.changes, sort_keys=True), run.seed), run)
    kept = [best[key] for key in sorted(best)]
    return kept, [run for run in found if run.finished and run.path not in {other.path for other in kept}]


def _is_published(path: Path) -> bool:
    return path.parent.name != "work" and not any(part.startswith((".", "__MACOSX")) for part in path.parts)
