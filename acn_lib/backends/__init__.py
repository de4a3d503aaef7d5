"""The gradient work, three times over: `reference` to read, `compiled` for CPUs and `stacked` for GPUs."""

from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.threads import Threads
from acn_lib.config import parsing
from acn_lib.errors import UsageError

BACKENDS = ("reference", "compiled", "stacked")


def make_backend(name: str = "compiled", device: str = "cpu", threads: Threads | None = None) -> Backend:
    """The backend of this name. Only the one asked for is imported."""
    name, threads = parsing.choice("backend", name, BACKENDS), threads or Threads()
    if name == "compiled":
        from acn_lib.backends.compiled import CompiledBackend

        if device != "cpu":
            raise UsageError(f"The compiled backend runs on the CPU, not on {device}. Use backend=stacked.")
        return CompiledBackend(threads)
    if name == "stacked":
        from acn_lib.backends.stacked import StackedBackend

        return StackedBackend(device, threads)
    from acn_lib.backends.reference import ReferenceBackend

    return ReferenceBackend(device)
