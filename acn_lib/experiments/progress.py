"""Progress, as text that suits both JupyterLab and a log. It is read from the runs' own records."""

import sys
import time
from typing import Any

from acn_lib import display
from acn_lib.results.record import Record


def standing(record: Record) -> str:
    """Where a run stands."""
    done = f"{record.env_steps:,} of {record.steps:,} steps"
    if record.test_return is None:
        return done
    return f"{done}, return {record.test_return:,.0f}, actor {record.actor_topology}"


def seconds_left(elapsed: float, share: float, estimate: float) -> float:
    """A blend of the estimate and the pace so far, which counts for more as the ``share`` that is done grows.

    The pace alone would mislead, since a run's first steps come without training and take almost no time.
    """
    return (elapsed + (1 - share) * estimate) * (1 - share)


class StatusBoard:
    """Shows a changing status. In JupyterLab it is redrawn in place. A log gets it ever more rarely, to stay small."""

    def __init__(self) -> None:
        self._started = self._shown = time.monotonic()
        self._in_place = _someone_is_watching()
        self._handle: Any = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def is_due(self) -> bool:
        return time.monotonic() - self._shown >= (1 if self._in_place else min(max(10, self.elapsed / 15), 900))

    def show(self, status: str) -> None:
        self._shown, text = time.monotonic(), f"[{display.duration(self.elapsed)}] {status}"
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
