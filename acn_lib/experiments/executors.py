"""Where jobs run: on this machine, or on a Dask cluster that shares its file system."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from acn_lib.errors import UsageError, describe_error
from acn_lib.experiments.launch import Leash, run_job

CONNECT_SECONDS = 5


class LocalExecutor:
    def __init__(self, workers: int) -> None:
        self._pool = ThreadPoolExecutor(workers)
        self._leashes: dict[Any, Leash] = {}

    def submit(self, job: dict[str, Any]) -> Any:
        future = self._pool.submit(run_job, job, leash := Leash())
        self._leashes = {other: held for other, held in self._leashes.items() if not other.done()} | {future: leash}
        return future

    def set_threads(self, future: Any, count: int) -> None:
        if future in self._leashes:
            self._leashes[future].set_threads(count)

    def close(self) -> None:
        """End every process, and return once they are gone."""
        for leash in self._leashes.values():
            leash.cut()
        self._pool.shutdown()


class DaskExecutor:
    """One run for each thread of the cluster. Dask hands a lost worker's job to another, where it resumes."""

    def __init__(self, address: str) -> None:
        self._client = connect(address)

    def submit(self, job: dict[str, Any]) -> Any:
        return self._client.submit(run_job, job, pure=False, priority=-time.monotonic())

    def set_threads(self, future: Any, count: int) -> None:
        """A job keeps the one thread that Dask gave it."""

    def close(self) -> None:
        """Withdraw the jobs that wait. Those under way go on to their end."""
        self._client.close()


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('scheduler needs Dask: pip install "dask[distributed]".') from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({describe_error(error)}). An address looks like tcp://host:8786."
        ) from None
