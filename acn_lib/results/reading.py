"""Finding the runs under a folder and reading them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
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
    A run that was made twice with other numbers, as on two kinds of CPU, is no copy: it gets a name of its own.
    """
    found = [SavedRun.at(path) for path in dict.fromkeys(path for root in roots for path in _run_folders(root))]
    versions, copies = defaultdict[tuple[str, str, str, int], list[SavedRun]](list), []
    for run in sorted(found, key=lambda run: (not run.finished, -run.steps)):
        earlier = versions[run.env, run.variant, json.dumps(run.changes, sort_keys=True), run.seed]
        if not earlier:
            earlier.append(run)
        elif not run.finished:
            continue
        elif any(_is_copy(run, other) for other in earlier):
            copies.append(run)
        elif run.is_imported:
            raise UsageError(
                f"{display_path(earlier[0].path)} and {display_path(run.path)} hold different curves, both named "
                f"{run}. Import one of them under another variant or seed."
            )
        else:
            earlier.append(replace(run, variant=f"{run.variant}-rerun-{len(earlier)}"))
    return [run for key in sorted(versions) for run in versions[key]], copies


def _is_copy(run: SavedRun, longer: SavedRun) -> bool:
    """Whether their tests agree. One of our runs also tests at its budget, where its longer copy need not."""
    both = run.curve.merge(longer.curve, on="env_steps")
    if run.is_imported and len(both) < len(run.curve):
        return False
    return np.allclose(both.test_return_x, both.test_return_y, rtol=1e-9, atol=0)


def _run_folders(root: Path) -> list[Path]:
    folders = [path.parent for path in sorted(root.rglob(RECORD)) if _is_published(path.relative_to(root))]
    if not folders:
        raise UsageError(
            f"There are no runs in {display_path(root)}. Make some with notebooks/10_run_main_comparison.ipynb "
            "(Figure 1), 11_run_architecture_grid (Figure 2) or 12_run_optimizer_reinit (Figure 3)."
        )
    return folders


def _is_published(path: Path) -> bool:
    """Hidden folders hold editors' and archivers' copies. Only a task's own name may start with a dot."""
    others = [part for place, part in enumerate(path.parts) if path.parts[place - 1 : place] != ("runs",)]
    return path.parent.name != "work" and not any(part.startswith((".", "__MACOSX")) for part in others)
