"""Independent jobs on threads, such that an error or Ctrl-C ends them all promptly."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from threading import Event, local
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_this_thread = local()


class Threads:
    """How many threads a run may use. ``count`` may change at any time: results never depend on it."""

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def map(
        self, function: Callable[[Item], Outcome], items: Iterable[Item]
    ) -> list[Outcome]:
        """``function`` of each item, in order."""
        items = list(items)
        if min(self.count, len(items)) <= 1:
            return [function(item) for item in items]
        cancelled = Event()
        with ThreadPoolExecutor(
            self.count,
            initializer=setattr,
            initargs=(_this_thread, "cancelled", cancelled),
        ) as pool:
            try:
                futures = [pool.submit(function, item) for item in items]
                done, _ = wait(futures, return_when=FIRST_EXCEPTION)
                for future in futures:
                    if future in done:
                        future.result()  # Raise the error, if one ended the wait.
                return [future.result() for future in futures]
            finally:
                cancelled.set()
                pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """Long jobs call this now and then: it raises once nobody waits for their outcome."""
    if hasattr(_this_thread, "cancelled") and _this_thread.cancelled.is_set():
        raise CancelledError
