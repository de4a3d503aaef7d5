"""From the parameters ``backend`` and ``device`` to a backend. ``auto`` takes a GPU only if it proves itself."""

import re
from functools import partial

import torch

from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.task import Interface
from acn_lib.algorithm.threads import Threads
from acn_lib.backends import BACKENDS, make_backend, trial
from acn_lib.config import Settings, parsing
from acn_lib.errors import UsageError, describe_error

TOLERANCE = 0.01  # Of `trial.disagreement`. Rounding gives far less, and a wrong formula far more.


def parse_choice(backend: object, device: object) -> tuple[str, str]:
    """The two parameters in their one spelling."""
    name = "auto" if parsing.is_blank(backend) else parsing.choice("backend", backend, ("auto", *BACKENDS))
    place = "auto" if parsing.is_blank(device) else re.sub(r"\s", "", str(device)).lower().replace("gpu", "cuda")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", place):
        raise parsing.unknown("device", device, ("auto", "cpu", "cuda", "cuda:0"))
    if name == "compiled" and place.startswith("cuda"):
        raise UsageError(f"The compiled backend runs on the CPU, not on {place}. Use backend=stacked or device=cpu.")
    return name, place


def check_device(device: str) -> None:
    """Refuse a GPU that this machine does not have."""
    count = torch.cuda.device_count()
    if device.startswith("cuda") and not count:
        raise UsageError(f"device={device}, but {_why_no_gpu()}. Use device=cpu or device=auto.")
    if device.startswith("cuda:") and int(device[5:]) >= count:
        raise UsageError(f"device={device}, but the last GPU here is cuda:{count - 1}.")


def select_backend(
    name: str, device: str, task: Interface, settings: Settings, threads: Threads, slot: int = 0
) -> tuple[Backend, str]:
    """The backend for a run, and a phrase that says why. Workers take the GPUs in turn, by their ``slot``."""
    check_device(device)
    count = torch.cuda.device_count()
    gpu = device if device.startswith("cuda:") else f"cuda:{slot % max(count, 1)}"
    if (name, device) != ("auto", "auto"):
        on_gpu = device.startswith("cuda") or (device == "auto" and name == "stacked" and count > 0)
        name = name if name != "auto" else "stacked" if on_gpu else "compiled"
        backend = make_backend(name, gpu if on_gpu else "cpu", threads)
        return backend, f"{backend.name} on {backend.device}, as asked"
    compiled = make_backend("compiled", "cpu", threads)
    if not count:
        return compiled, f"compiled on cpu, since {_why_no_gpu()}"
    try:
        stacked, sizes = make_backend("stacked", gpu, threads), (task.state_size, task.action_size)
        if not (gap := trial.disagreement(stacked, sizes, settings)) <= TOLERANCE:
            return compiled, f"compiled on cpu, since updates on {gpu} differ from the reference's by {gap:.1%}"
        timed = partial(trial.seconds_per_update, sizes=sizes, settings=settings, count=settings.learners, budget=1)
        theirs, ours = timed(stacked), timed(compiled)
    except (RuntimeError, UsageError) as error:
        return compiled, f"compiled on cpu, since a trial on {gpu} failed ({describe_error(error)})"
    best = stacked if theirs < ours else compiled
    times = f"{theirs * 1e6:,.0f} µs on {gpu} and {ours * 1e6:,.0f} µs on cpu"
    return best, f"{best.name} on {best.device}, since an update takes {times}"


def _why_no_gpu() -> str:
    return "torch finds no GPU" if torch.version.cuda else "this build of torch has no CUDA"
