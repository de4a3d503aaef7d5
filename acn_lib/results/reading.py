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
from acn_lib.results.tables import CURVE_COLUMNS, GENERATION_COLUMNS, IMPORTED, read_table, to_frame


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedRun(Record):
    """A record with the tables that lie beside it."""

    path: Path

    @classmethod
    def at(cls, path: Path) -> "SavedRun":
        """The run in this folder."""
        run = cls.read(path / RECORD, path=path)
        return replace(run, status=RunFolder(path).live_status(run))

    @cached_property
    def curve(self) -> pd.DataFrame:
        if self.is_imported:
            return to_frame(read_table(self.path / CURVE, IMPORTED, ["env_steps"]), CURVE_COLUMNS)
        if not self.finished:
            files = [folder / CURVE for folder in (RunFolder(self.path).work, self.path) if (folder / CURVE).exists()]
            return read_table(files[0], CURVE_COLUMNS, ["env_steps"]) if files else to_frame([], CURVE_COLUMNS)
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
        table = read_table(self.path / GENERATIONS, GENERATION_COLUMNS, ["generation", "id"])
        counts, size = table.groupby("env_steps").size(), self.settings["population_size"]
        if (counts != size).any() or not self.curve.env_steps.isin(counts.index).all():
            path = display_path(self.path / GENERATIONS)
            raise UsageError(f"{path} is cut short: it lacks a generation that was tested, or one of its {size} rows.")
        return table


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
    """Hidden folders hold editors' and archivers' copies. Only a task's own name may start with a dot."""
    others = [part for place, part in enumerate(path.parts) if path.parts[place - 1 : place] != ("runs",)]
    return path.parent.name != "work" and not any(part.startswith((".", "__MACOSX")) for part in others)
