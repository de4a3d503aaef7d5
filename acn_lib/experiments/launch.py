"""A run's process, on this machine or on a Dask cluster that shares its file system."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from acn_lib.errors import UsageError, describe_error
from acn_lib.experiments import worker
from acn_lib.results.folder import RunFolder
from acn_lib.results.record import Record

VARIABLES = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
VARIABLES["TORCH_DISABLE_NATIVE_JIT"] = "1"  # Its GPU kernels need a C compiler.
CONNECT_SECONDS = 5


class Job(NamedTuple):
    folder: RunFolder
    planned: Record
    python_path: list[str]
    work: bytes  # What only the worker unpickles, since that imports torch and the user's modules.


class Ending(NamedTuple):
    code: int  # One of the worker's exit codes.
    reason: str = ""


class RunProcess:
    """A job in a process of its own, so that no crash of it can reach another. It reads like a future."""

    def __init__(self, job: Job) -> None:
        job.folder.work.mkdir(parents=True, exist_ok=True)
        command, variables = [sys.executable, "-u", "-m", worker.__name__], os.environ | VARIABLES
        with job.folder.log.open("ab") as log:  # In a new session, Ctrl-C is for the sweep, which then cancels.
            self._process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log, env=variables, start_new_session=True
            )
        self._job = job
        self._input: Any = self._process.stdin
        self._send(pickle.dumps((job.python_path, job.work)))

    def _send(self, message: bytes) -> None:
        with suppress(BrokenPipeError):  # The process may have just ended.
            self._input.write(message)

    def set_threads(self, count: int) -> None:
        self._send(b"%d\n" % count)

    def cancel(self) -> None:
        self._input.close()

    def done(self) -> bool:
        return self._process.poll() is not None

    def result(self) -> Ending:
        """Wait for the end, and record it if it was a failure."""
        code, folder = self._process.wait(), self._job.folder
        self._input.close()
        if code in (worker.DISK_FULL, worker.ABANDONED, worker.TAKEN) or folder.is_done(self._job.planned.steps):
            return Ending(code)
        if code < 0:
            hint = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
            reason = f"Its process was killed by {signal.Signals(-code).name}{hint}."
        elif code == worker.FAILED:
            reason = folder.log.read_text(errors="replace").strip().rpartition("\n")[2]
        else:
            reason = f"Its process exited early with code {code}."
        folder.record_failure(self._job.planned, reason)
        return Ending(worker.FAILED, reason)


def run_job(job: Job) -> Ending:
    """What a Dask worker does. Dask hands a lost worker's job to another, where it resumes."""
    return RunProcess(job).result()


def connect(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ImportError:
        raise UsageError('scheduler needs Dask: pip install "dask[distributed]".') from None
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({describe_error(error)}). An address looks like tcp://host:8786."
        ) from None
