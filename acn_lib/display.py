"""Text for people: durations, sizes, tables, and progress that suits both JupyterLab and a log."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def size(count: float) -> str:
    """A number of bytes."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"


def steps(count: int) -> str:
    """``300k`` or ``2M`` where that is exact."""
    for unit, suffix in ((1_000_000, "M"), (1_000, "k")):
        if count and count % unit == 0:
            return f"{count // unit}{suffix}"
    return f"{count:,}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[str]], left: int) -> str:
    """Aligned columns: the first ``left`` to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if i < left else '>'}{widths[i]}}" for i, cell in enumerate(row)).rstrip()
        for row in rows
    )


def latest(record: Mapping[str, Any]) -> str:
    """Where a run stands, from its record."""
    done = f"{record['env_steps']:,} of {record['steps']:,} steps"
    if record.get("test_return") is None:
        return done
    return f"{done}, return {record['test_return']:,.0f}, actor {record['actor_topology']}"


class StatusBoard:
    """Shows a changing status. In JupyterLab it is redrawn in place. A log gets it ever more rarely, to stay small."""

    def __init__(self) -> None:
        self._started = self._shown = time.monotonic()
        self._in_place = _someone_is_watching()
        self._handle: Any = None

    def is_due(self) -> bool:
        now = time.monotonic()
        return now - self._shown >= (1 if self._in_place else min(max(10, (now - self._started) / 15), 900))

    def show(self, text: str) -> None:
        self._shown = time.monotonic()
        if not self._in_place:
            print(text, flush=True)
        elif self._handle is None:
            self._handle = sys.modules["IPython.display"].display({"text/plain": text}, raw=True, display_id=True)
        else:
            self._handle.update({"text/plain": text}, raw=True)


def _someone_is_watching() -> bool:
    """Whether this is a kernel whose front end could answer ``input()``, which papermill cannot."""
    shell = sys.modules["IPython"].get_ipython() if "IPython.display" in sys.modules else None
    return bool(hasattr(shell, "kernel") and shell and shell.get_parent().get("content", {}).get("allow_stdin"))
