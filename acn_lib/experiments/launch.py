"""Starting a run's process and seeing it end. A local thread and a Dask worker both do just this."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from acn_lib.errors import describe_error, is_disk_full
from acn_lib.experiments import worker
from acn_lib.results.folder import RunFolder

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Ending(NamedTuple):
    code: int  # One of the worker's exit codes.
    reason: str = ""


class Leash:
    """The standard input of a run's process, for another thread to hold."""

    def __init__(self) -> None:
        self._lock, self._cut = Lock(), False
        self._pipe: Any = None

    def attach(self, pipe: Any, job: str) -> None:
        with self._lock, suppress(OSError):
            self._pipe = pipe
            pipe.write(job + "\n")
            if self._cut:
                pipe.close()

    def set_threads(self, count: int) -> None:
        with self._lock, suppress(OSError):  # The process may have just ended.
            if self._pipe and not self._cut:
                self._pipe.write(f"{count}\n")

    def cut(self) -> None:
        """End the process. It loses what it did since its last checkpoint."""
        with self._lock, suppress(OSError):
            self._cut = True
            if self._pipe:
                self._pipe.close()


def run_job(job: dict[str, Any], leash: Leash | None = None) -> Ending:
    """Make a run in a process of its own, so that no crash of it can reach another."""
    folder, leash = RunFolder(Path(job["folder"])), leash or Leash()
    try:
        folder.work.mkdir(parents=True, exist_ok=True)
        with folder.log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-u", "-m", worker.__name__],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                bufsize=1,
                env=os.environ | ONE_THREAD,
                start_new_session=True,  # Ctrl-C is for the sweep, which then cuts the leash.
            )
        try:
            leash.attach(process.stdin, json.dumps(job))
            code = process.wait()
        finally:
            leash.cut()
        if code in (worker.DISK_FULL, worker.ABANDONED, worker.TAKEN):
            return Ending(code)
        if folder.covers(job["spec"]["steps"]):
            return Ending(worker.DONE)
        reason = _reason(code, folder)
        folder.record_failure(job["spec"], reason)
        return Ending(worker.FAILED, reason)
    except OSError as error:
        return Ending(worker.DISK_FULL if is_disk_full(error) else worker.FAILED, describe_error(error))


def _reason(code: int, folder: RunFolder) -> str:
    if code < 0:
        hint = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
        return f"Its process was killed by {signal.Signals(-code).name}{hint}."
    with folder.log.open("rb") as log:
        log.seek(max(folder.log.stat().st_size - 4096, 0))
        last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    return last if code == worker.FAILED else f"Its process exited early with code {code}."
