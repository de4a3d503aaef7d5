"""Finding the runs under a folder and reading them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from acn_lib.errors import UsageError
from acn_lib.results import folder
from acn_lib.results.folder import Row, RunFolder, display_path
from acn_lib.results.tables import read_table, to_frame

REQUIRED = {"env": str, "variant": str, "seed": int, "algorithm_version": int, "settings": dict, "overrides": dict}


@dataclass(frozen=True, eq=False)
class SavedRun:
    """A run as its files have it. Only a finished one has tables."""

    path: Path
    record: Row

    def __str__(self) -> str:
        return f"{self.env} {self.variant} seed {self.seed}"

    @property
    def env(self) -> str:
        return self.record["env"]

    @property
    def variant(self) -> str:
        return self.record["variant"]

    @property
    def seed(self) -> int:
        return self.record["seed"]

    @property
    def steps(self) -> int:
        """The budget that was asked for."""
        return self.record["steps"]

    @property
    def finished(self) -> bool:
        return self.record["status"] in folder.FINISHED

    @property
    def diverged(self) -> bool:
        return self.record["status"] == "diverged"

    @property
    def status(self) -> str:
        """As recorded, except that a run whose process is gone was interrupted."""
        gone = self.record["status"] == "running" and not RunFolder(self.path).is_locked()
        return "interrupted" if gone else self.record["status"]

    @property
    def changes(self) -> dict[str, Any]:
        """All that sets this run apart from others of its task and variant, the seed aside."""
        operator = self.record.get("mutate")
        return {
            **self.record["overrides"],
            **{f"env_kwargs.{name}": value for name, value in self.record.get("env_kwargs", {}).items()},
            **({"mutate": f"{operator['name']}@{operator['digest'][:6]}"} if operator else {}),
            "algorithm_version": self.record["algorithm_version"],
        }

    @property
    def machine(self) -> str | None:
        """What the time columns were measured on, or None if the run moved between machines or backends."""
        stretches = self.record.get("stretches") or [self.record]
        machines = {f"{stretch.get('hardware')}, {stretch.get('backend')} backend" for stretch in stretches}
        return machines.pop() if len(machines) == 1 else None

    @cached_property
    def curve(self) -> pd.DataFrame:
        path = self.path / folder.CURVE
        curve = read_table(path, folder.CURVE_COLUMNS, ["env_steps"])
        if not self.diverged and (end := max(curve.env_steps, default=0)) < self.steps:
            raise UsageError(
                f"{display_path(path)} is cut short: it ends at {end:,} of its run's {self.steps:,} steps."
            )
        return curve

    @cached_property
    def generations(self) -> pd.DataFrame:
        """Empty for the baseline."""
        if "population_size" not in self.record["settings"] or self.curve.empty:
            return to_frame([], folder.GENERATION_COLUMNS)
        return read_table(self.path / folder.GENERATIONS, folder.GENERATION_COLUMNS, ["generation", "id"])


def read_runs(roots: Iterable[Path]) -> tuple[list[SavedRun], list[SavedRun]]:
    """Every run under these folders, at any depth; and apart, further copies of the same runs.

    Of two copies, the one that counts is the finished one, then the longer one, then the first by its path.
    """
    found = []
    for root in roots:
        paths = [path for path in sorted(root.rglob(folder.RECORD)) if _is_published(path.relative_to(root))]
        if not paths:
            raise UsageError(
                f"There are no runs in {display_path(root)}. Make some with notebooks/10_run_main_comparison.ipynb "
                "(Figure 1), 11_run_architecture_grid (Figure 2) or 12_run_optimizer_reinit (Figure 3)."
            )
        found += [_read_run(path) for path in paths]
    best: dict[tuple[str, str, str, int], SavedRun] = {}
    for run in sorted(found, key=lambda run: (not run.finished, -run.steps)):
        best.setdefault((run.env, run.variant, json.dumps(run.changes, sort_keys=True), run.seed), run)
    kept = [best[key] for key in sorted(best)]
    return kept, [run for run in found if run.finished and run.path not in {other.path for other in kept}]


def _is_published(path: Path) -> bool:
    return path.parent.name != "work" and not any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _read_run(path: Path) -> SavedRun:
    record = folder.read_record(path)
    if faulty := [name for name, kind in REQUIRED.items() if not isinstance(record.get(name), kind)]:
        raise UsageError(f"{display_path(path)} is damaged: its {faulty[0]} is missing or of the wrong type.")
    return SavedRun(path.parent, record)
