"""A run's process, on this machine or on a Dask cluster that shares its file system."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from subprocess import PIPE, Popen
from threading import Event
from typing import Any, NamedTuple

from acn_lib.errors import UsageError, describe_error
from acn_lib.experiments import worker
from acn_lib.results.folder import LOCK_SECONDS, RunFolder
from acn_lib.results.privacy import scrubbed
from acn_lib.results.record import Record, Row

VARIABLES = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
VARIABLES["TORCH_DISABLE_NATIVE_JIT"] = "1"  # Its GPU kernels need a C compiler.
CONNECT_SECONDS = 5


class Job(NamedTuple):
    folder: RunFolder
    planned: Record
    private: Row  # The task's arguments, which no reason may quote.
    python_path: list[str]
    work: bytes  # What only the worker unpickles, since that imports torch and the user's modules.


class Ending(NamedTuple):
    code: int  # One of the worker's exit codes.
    reason: str = ""


def run_job(job: Job, stop: Event | None = None) -> Ending:
    """Make a run in a process of its own, so that no crash of it can reach another, and wait for its end."""
    stop, folder = stop or Event(), job.folder
    if folder.is_locked():
        stop.wait(LOCK_SECONDS)
        return Ending(worker.TAKEN)
    if stop.is_set() or folder.is_done(job.planned.steps):
        return Ending(worker.ABANDONED if stop.is_set() else worker.DONE)
    code = _run_process(job, stop)
    if folder.is_done(job.planned.steps):
        return Ending(worker.DONE)
    if code in (worker.DISK_FULL, worker.ABANDONED, worker.TAKEN):
        return Ending(code)
    if code in (-signal.SIGINT, -signal.SIGTERM):  # It was told to stop before it could listen.
        return Ending(worker.ABANDONED)
    if code < 0:
        hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
        reason = f"Its process was killed by {signal.Signals(-code).name}{hint}."
    elif code == worker.FAILED:
        reason = scrubbed(folder.log.read_text(errors="replace").strip().rpartition("\n")[2], job.private)
    else:
        reason = f"Its process exited early with code {code}."
    folder.record_failure(job.planned, reason)
    return Ending(worker.FAILED, reason)


def _run_process(job: Job, stop: Event) -> int:
    job.folder.work.mkdir(parents=True, exist_ok=True)
    command, variables = [sys.executable, "-u", "-m", worker.__name__], os.environ | VARIABLES
    with job.folder.log.open("ab") as log:  # In a group of its own, it hears of Ctrl-C only through `stop`.
        process: Any = Popen(command, stdin=PIPE, stdout=log, stderr=log, env=variables, process_group=0)
    with suppress(BrokenPipeError), process:  # Leaving this block closes its input, and waits for it.
        pickle.dump((job.python_path, job.work), process.stdin)
        process.stdin.flush()
        while process.poll() is None and not stop.is_set():
            stop.wait(0.1)
    return process.returncode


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
