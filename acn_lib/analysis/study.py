"""The runs behind the paper's figures: those of one folder that share one set of settings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import pandas as pd

from acn_lib import display
from acn_lib.analysis.budgets import cut_to, omissions
from acn_lib.analysis.frame import RUN, irregular, tidy
from acn_lib.analysis.published import TABLE_1, in_paper_order
from acn_lib.config import ALGORITHM_VERSION, parsing
from acn_lib.config.variants import family
from acn_lib.errors import UsageError
from acn_lib.results.files import display_path, results_path, write_atomically
from acn_lib.results.reading import SavedRun, read_runs


@dataclass(frozen=True)
class Study:
    root: Path
    changes: dict[str, Any]  # How these runs' settings differ from the paper's.
    runs: list[SavedRun]
    left_out: list[SavedRun]  # They have other settings.
    copies: list[SavedRun]
    output: Path  # Where figures and tables go.
    steps: object = None  # A budget at which to cut the runs.

    @property
    def tasks(self) -> list[str]:
        return in_paper_order(run.env for run in self.runs)

    @property
    def variants(self) -> list[str]:
        return sorted({run.variant for run in self.runs})

    @cached_property
    def frame(self) -> pd.DataFrame:
        return cut_to(tidy(self.runs), self.steps)

    def groups(self, variants: Sequence[str]) -> pd.DataFrame:
        """The frame's rows for these variants, in their order within each task."""
        places = {name: place for place, name in enumerate([*self.tasks, *variants])}
        rows = self.frame[self.frame.variant.isin(variants)]
        return rows.sort_values(["task", "variant"], key=lambda names: names.map(places), kind="stable")

    def paper_task(self, name: str) -> str:
        """The newest version here of one of the paper's tasks."""
        return max((task for task in self.tasks if family(task) == name), default=f"{name}-v5")

    def coverage(self, variants: Sequence[str]) -> pd.DataFrame:
        """Finished seeds × steps, for each task and variant."""
        counts = self.frame.drop_duplicates(RUN).groupby(["task", "variant", "steps"]).size().reset_index(name="seeds")
        counts["cell"] = counts.seeds.astype(str) + " × " + counts.steps.map(display.steps)
        cells = counts[::-1].pivot_table("cell", "task", "variant", " + ".join)
        cells = cells.reindex(index=self.tasks, columns=[*variants]).astype(object)
        return cells.fillna("missing").rename_axis(index=None)

    def notes(self, variants: Sequence[str]) -> str:
        """Everything about these variants that the figures do not show."""
        lines = [f"Settings: {describe_changes(self.changes)}."]
        if absent := [name for name in TABLE_1 if self.paper_task(name) not in self.tasks]:
            lines.append(f"Missing tasks of the paper: {', '.join(absent)}.")
        lines += irregular([run for run in self.runs if run.variant in variants], self.copies)
        lines += omissions(self.groups(variants))
        if not parsing.is_blank(self.steps):
            lines.append(f"Longer runs are cut at steps={self.steps}.")
        others = Counter(
            (run.variant, describe_changes(run.changes)) for run in self.left_out if run.variant in variants
        )
        for (variant, changes), count in others.items():
            lines.append(f"Left out: {display.plural(count, 'run')} of {variant} with {changes}.")
        return "\n".join(lines)

    def write(self, files: Mapping[str, bytes]) -> str:
        """Write figures or tables, and say where."""
        for name, contents in files.items():
            try:
                write_atomically(self.output / name, contents, shared=True)
            except OSError as error:
                where = display_path(self.output / name)
                raise UsageError(f"Cannot write {where}: {error.strerror}. Choose another output_dir.") from None
        return f"Wrote {', '.join(files)} in {display_path(self.output)}."


def load_study(results_dir: object = None, steps: object = None, output_dir: object = None) -> Study:
    """Of the sets of settings in a folder, take the one that fills most panels, and on a tie the paper's."""
    root = results_path(results_dir)
    runs, copies = read_runs([root])
    distinct = list({repr(run.changes): run.changes for run in runs if not run.is_imported}.values())
    candidates = [first | second for first, second in combinations_with_replacement(distinct, 2)]

    def merit(changes: dict[str, Any]) -> tuple[int, ...]:
        members = [run for run in runs if _belongs(run, changes)]
        panels = {(run.env, run.variant) for run in members if run.finished}
        return len(panels), changes["algorithm_version"], -len(changes), len(members)

    changes = max(candidates, key=merit, default={})
    members = [run for run in runs if _belongs(run, changes)]
    output = root if parsing.is_blank(output_dir) else results_path(output_dir)
    return Study(root, changes, members, [run for run in runs if run not in members], copies, output, steps)


def _belongs(run: SavedRun, changes: Mapping[str, Any]) -> bool:
    """Whether the run has these changes and no others, leaving aside those that its algorithm does not read."""
    settings, own = run.settings, run.changes
    reads = {
        name: value
        for name, value in changes.items()
        if name in settings
        or name.startswith(("env_kwargs.", "contents.", "algorithm_version"))
        or (name in ("mutate", "fitness") and run.algorithm == "acn")
    }
    return own.keys() <= reads.keys() and all((settings | own).get(name) == value for name, value in reads.items())


def describe_changes(changes: Mapping[str, Any]) -> str:
    shown = {
        name: value for name, value in changes.items() if (name, value) != ("algorithm_version", ALGORITHM_VERSION)
    }
    return ", ".join(f"{name}={value}" for name, value in sorted(shown.items())) or "the paper's"
