"""The gradient work, three times over: `reference` to read, `compiled` for CPUs and `stacked` for GPUs."""

import os
import re

import torch

from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.threads import Threads
from acn_lib.config import parsing
from acn_lib.errors import UsageError
from acn_lib.signals import uninterrupted

BACKENDS = ("reference", "compiled", "stacked")


def parse_choice(backend: object, device: object) -> tuple[str, str]:
    """The parameters ``backend`` and ``device`` in their one spelling."""
    name = "auto" if parsing.is_blank(backend) else parsing.choice("backend", backend, ("auto", *BACKENDS))
    place = "auto" if parsing.is_blank(device) else re.sub(r"\s", "", str(device)).lower().replace("gpu", "cuda")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", place):
        raise parsing.unknown("device", device, ("auto", "cpu", "cuda", "cuda:0"))
    if name == "compiled" and place.startswith("cuda"):
        raise UsageError(f"The compiled backend runs on the CPU, not on {place}. Use backend=stacked or device=cpu.")
    return name, place


def make_backend(name: str = "compiled", device: str = "cpu", threads: Threads | None = None) -> Backend:
    """The backend of this name. Only the one asked for is imported."""
    name, threads = parsing.choice("backend", name, BACKENDS), threads or Threads()
    if device.startswith("cuda"):  # Containers often force TF32 on, and it rounds far more than float32.
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
        torch.set_float32_matmul_precision("highest")
        parse_choice(name, device)
    if name == "compiled":
        with uninterrupted():
            from acn_lib.backends.compiled import CompiledBackend

        return CompiledBackend(threads)
    if name == "stacked":
        from acn_lib.backends.stacked import StackedBackend

        return StackedBackend(device, threads)
    from acn_lib.backends.reference import ReferenceBackend

    return ReferenceBackend(device)
