"""The runs behind the paper's figures: those of one folder that share one set of settings."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import pandas as pd

from acn_lib import display
from acn_lib.analysis.published import TABLE_1, family
from acn_lib.config import ALGORITHM_VERSION
from acn_lib.errors import UsageError
from acn_lib.results.folder import display_path, results_path, write_atomically
from acn_lib.results.reading import SavedRun, read_runs

Groups = Mapping[str, Mapping[str, Sequence[SavedRun]]]
"""Finished runs by task, then by label, in the order of their seeds."""


@dataclass(frozen=True)
class Study:
    root: Path
    changes: dict[str, Any]  # How these runs' settings differ from the paper's.
    runs: list[SavedRun]
    left_out: list[SavedRun]  # They have other settings.
    copies: list[SavedRun]

    @property
    def tasks(self) -> list[str]:
        return in_paper_order(run.env for run in self.runs)

    @property
    def variants(self) -> list[str]:
        return sorted({run.variant for run in self.runs})

    def finished(self, task: str, variant: str) -> list[SavedRun]:
        return [run for run in self.runs if (run.env, run.variant) == (task, variant) and run.finished]

    def groups(self, variants: Sequence[str]) -> Groups:
        return {
            task: {variant: runs for variant in variants if (runs := self.finished(task, variant))}
            for task in self.tasks
        }

    def paper_task(self, name: str) -> str:
        """The newest version here of one of the paper's tasks."""
        return max((task for task in self.tasks if family(task) == name), default=f"{name}-v5")

    def coverage(self, variants: Sequence[str]) -> pd.DataFrame:
        """Finished seeds × steps, for each task and variant."""

        def cell(runs: Sequence[SavedRun]) -> str:
            budgets = sorted(Counter(run.steps for run in runs).items(), reverse=True)
            return " + ".join(f"{count} × {display.steps(steps)}" for steps, count in budgets) or "missing"

        rows = [[cell(self.finished(task, variant)) for variant in variants] for task in self.tasks]
        return pd.DataFrame(rows, self.tasks, list(variants))

    def notes(self, variants: Sequence[str]) -> str:
        """Everything about these variants that the figures do not show."""
        lines = [f"Settings: {describe_changes(self.changes)}."]
        if absent := [name for name in TABLE_1 if self.paper_task(name) not in self.tasks]:
            lines.append(f"Missing tasks of the paper: {', '.join(absent)}.")
        lines += irregular([run for run in self.runs if run.variant in variants], self.copies)
        others = Counter(
            (run.variant, describe_changes(run.changes)) for run in self.left_out if run.variant in variants
        )
        for (variant, changes), count in others.items():
            lines.append(f"Left out: {display.plural(count, 'run')} of {variant} with {changes}.")
        return "\n".join(lines)

    def write(self, name: str, contents: bytes) -> str:
        """Write a file under the results' folder, and return its path as the user would type it."""
        root = self.root
        if root == results_path(None) and "ACN_SCRATCH_DIR" in os.environ:  # pytest must not touch tracked files.
            root = Path(os.environ["ACN_SCRATCH_DIR"])
        try:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(root / name, contents, shared=True)
        except OSError as error:
            raise UsageError(f"Cannot write {display_path(root / name)}: {error.strerror}.") from None
        return display_path(self.root / name)


def load_study(results_dir: object = None) -> Study:
    """Of the sets of settings in a folder, take the one that fills most panels, and on a tie the paper's."""
    root = results_path(results_dir)
    runs, copies = read_runs([root])
    distinct = list({repr(run.changes): run.changes for run in runs}.values())
    candidates = [first | second for first, second in combinations_with_replacement(distinct, 2)]

    def merit(changes: dict[str, Any]) -> tuple[int, ...]:
        members = [run for run in runs if _belongs(run, changes)]
        panels = {(run.env, run.variant) for run in members if run.finished}
        return len(panels), changes["algorithm_version"], -len(changes), len(members)

    changes = max(candidates, key=merit)
    members = [run for run in runs if _belongs(run, changes)]
    return Study(root, changes, members, [run for run in runs if run not in members], copies)


def _belongs(run: SavedRun, changes: Mapping[str, Any]) -> bool:
    """Whether the run has these changes and no others, leaving aside those that its algorithm does not read."""
    settings, own = run.record["settings"], run.changes
    reads = {
        name: value
        for name, value in changes.items()
        if name in settings
        or name.startswith(("env_kwargs.", "algorithm_version"))
        or (name == "mutate" and "population_size" in settings)
    }
    return own.keys() <= reads.keys() and all((settings | own).get(name) == value for name, value in reads.items())


def describe_changes(changes: Mapping[str, Any]) -> str:
    shown = {
        name: value for name, value in changes.items() if (name, value) != ("algorithm_version", ALGORITHM_VERSION)
    }
    return ", ".join(f"{name}={value}" for name, value in sorted(shown.items())) or "the paper's"


def in_paper_order(tasks: Iterable[str]) -> list[str]:
    order = {name: place for place, name in enumerate(TABLE_1)}
    return sorted(set(tasks), key=lambda task: (order.get(family(task), len(order)), task))


def irregular(runs: Sequence[SavedRun], copies: Sequence[SavedRun]) -> list[str]:
    """A line for each run that diverged, failed or is unfinished, and for each second copy."""
    lines = []
    for run in runs:
        reason = run.record.get("reason", "")
        if run.diverged:
            lines.append(f"Diverged, and scored by its last test: {run}. {reason}".strip())
        elif not run.finished:
            lines.append(f"{run.status.capitalize()}, and not shown: {run}. {reason}".strip())
    return lines + [f"Counted once: {run} has a second copy in {display_path(run.path)}." for run in copies]
