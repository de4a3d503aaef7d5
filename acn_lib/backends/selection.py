"""From the parameters ``backend`` and ``device`` to a backend. ``auto`` takes a GPU only if it proves itself."""

import re

import torch

from acn_lib import parsing
from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.task import Interface
from acn_lib.backends import BACKENDS, make_backend, trial
from acn_lib.config import Settings
from acn_lib.errors import UsageError, describe_error
from acn_lib.threads import Threads

TOLERANCE = 0.01  # Of `trial.disagreement`. Rounding gives far less, and a wrong formula far more.
TRIAL_SECONDS = 1.0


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
        stacked = make_backend("stacked", gpu, threads)
        wins, why = contest(stacked, compiled, (task.state_size, task.action_size), settings)
    except (RuntimeError, UsageError) as error:
        return compiled, f"compiled on cpu, since a trial on {gpu} failed ({describe_error(error)})"
    return (stacked, f"stacked on {gpu}, since {why}") if wins else (compiled, f"compiled on cpu, since {why}")


def contest(challenger: Backend, holder: Backend, sizes: trial.Sizes, settings: Settings) -> tuple[bool, str]:
    """Whether the challenger is both right and faster at this run's sizes, and the evidence."""
    if not (error := trial.disagreement(challenger, sizes, settings)) <= TOLERANCE:
        return False, f"updates on {challenger.device} differ from the reference's by {error:.1%}"
    theirs, ours = (
        trial.seconds_per_update(backend, sizes, settings, settings.learners, TRIAL_SECONDS)
        for backend in (challenger, holder)
    )
    times = f"{theirs * 1e6:,.0f} µs on {challenger.device} and {ours * 1e6:,.0f} µs on {holder.device}"
    return theirs < ours, f"an update takes {times}"


def _why_no_gpu() -> str:
    return "torch finds no GPU" if torch.version.cuda else "this build of torch has no CUDA"
