"""From the parameters ``backend`` and ``device`` to a backend."""

from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.task import Interface
from acn_lib.backends import make_backend
from acn_lib.config import Settings
from acn_lib.threads import Threads


def select_backend(
    name: str, device: str, task: Interface, settings: Settings, threads: Threads, slot: int = 0
) -> tuple[Backend, str]:
    """The backend for a run, and a sentence on why."""
    backend = make_backend("compiled" if name == "auto" else name, "cpu" if device == "auto" else device, threads)
    return backend, f"{backend.name} on {backend.device}"
