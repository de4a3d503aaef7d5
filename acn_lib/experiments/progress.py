"""Progress, read from the runs' own files. ``make status`` runs this module."""

import sys
import time
from collections.abc import Sequence
from typing import Any

from acn_lib import display
from acn_lib.analysis.labels import labels
from acn_lib.errors import UsageError
from acn_lib.results.files import display_path, results_path
from acn_lib.results.folder import RunFolder
from acn_lib.results.record import Record


def standing(record: Record) -> str:
    """Where a run stands."""
    text = f"{record.env_steps:,} of {record.steps:,} steps"
    if record.test_return is not None:
        text += f", return {display.number(record.test_return)}, actor {record.actor_topology}"
    if record.status == "running" and record.seconds_left:
        text += f", about {display.duration(record.seconds_left)} left"
    return text


def names(records: Sequence[Record]) -> list[str]:
    """Each run's name, with the settings that tell it from the others."""
    return [f"{record.env} {label} seed {record.seed}" for record, label in labels(records).items()]


def status_line(name: str, folder: RunFolder) -> str:
    """Of work that is under way or was broken off if there is any, and otherwise of the result."""
    record = folder.latest()
    return f"{name}: {record.status}, {standing(record)}. {record.reason}".strip() if record else name


class StatusBoard:
    """Shows a changing status. In JupyterLab it is redrawn in place. A log gets it ever more rarely, to stay small."""

    def __init__(self) -> None:
        self._started = self._shown = time.monotonic()
        shell = sys.modules["IPython"].get_ipython() if "IPython.display" in sys.modules else None
        # Somebody is watching a kernel whose front end could answer ``input()``, which papermill cannot.
        self.is_live = bool(shell and hasattr(shell, "kernel") and shell.get_parent()["content"].get("allow_stdin"))
        self._handles: dict[str, Any] = {}

    def is_due(self) -> bool:
        now = time.monotonic()
        return now - self._shown >= (1 if self.is_live else min(max(10, (now - self._started) / 15), 900))

    def show(self, status: str) -> None:
        self._shown = time.monotonic()
        text = f"[{display.duration(self._shown - self._started)}] {status}"
        self.redraw("text/plain", text) if self.is_live else print(text, flush=True)

    def redraw(self, kind: str, data: str | bytes) -> None:
        if kind in self._handles:
            self._handles[kind].update({kind: data}, raw=True)
        else:
            self._handles[kind] = sys.modules["IPython.display"].display({kind: data}, raw=True, display_id=True)


if __name__ == "__main__":
    root = results_path(sys.argv[1])
    folders = [RunFolder(path) for path in sorted(root.glob("**/runs/*/*/seed-*"))]
    try:
        records = {folder: record for folder in folders if (record := folder.latest())}
    except UsageError as error:
        sys.exit(str(error))
    if not records:
        sys.exit(f"There are no runs in {display_path(root)}.")
    print(*map(status_line, names(list(records.values())), records), sep="\n")
