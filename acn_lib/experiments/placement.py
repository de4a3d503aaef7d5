"""Which runs go to a GPU. No clock decides it, so one command on one machine always gives the same result."""

import shutil
import subprocess
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from joblib.externals.loky import ProcessPoolExecutor

from acn_lib.algorithm.task import Task
from acn_lib.backends import trial
from acn_lib.errors import UsageError, describe_error
from acn_lib.experiments import costs
from acn_lib.experiments.spec import RunSpec
from acn_lib.results.folder import RunFolder

# A nominal core and card. Only their ratio matters, and only for choosing; the plan's times are measured.
CORE_SECONDS, CARD_SECONDS = 1.3e-8, 1.4e-10  # For an update, and each parameter of the agent.
LAUNCH_SECONDS = 5e-4  # The least that the kernels of a stack's update take on a card.
GROWN_SHAPES = 10  # An evolved population is about so many stacks.
LEAST_GAIN = 2


class Card(NamedTuple):
    device: str
    memory: int
    slots: int = 2  # Processes take turns. A second one fills the pauses of the first, and a third only waits.


class Place(NamedTuple):
    backend: str
    device: str
    why: str

    def __str__(self) -> str:
        return f"{self.backend} on {self.device}, {self.why}"


def elsewhere(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a passing process. A CUDA context left in this one could lock the workers out."""
    with ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def survey(backend: str, device: str) -> tuple[list[Card], str]:
    """The cards that may be used and pass a trial, or else why there is none. One that was asked for must pass."""
    if device == "cpu" or (device == "auto" and backend in ("compiled", "reference")):
        return [], "as asked"
    cards, why = [], "torch finds no GPU" if torch.version.cuda else "this build of torch has no CUDA"
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if present and device.startswith("cuda:") and device not in present:
        why = f"the last GPU here is {present[-1]}"
    query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv"]
    is_exclusive = (
        present and shutil.which(query[0]) and b"Exclusive" in subprocess.run(query, capture_output=True).stdout
    )
    for name in [name for name in present if device in ("auto", "cuda", name)]:
        try:
            cards.append(Card(name, elsewhere(trial.try_card, name).memory, 1 if is_exclusive else 2))
        except Exception as error:
            why = f"a trial on {name} failed ({describe_error(error)})"
    if device != "auto" and not cards:
        raise UsageError(f"device={device}, but {why}. Use device=cpu, or see docs/gpu.md for a build that fits.")
    return cards, f"since {why}"


def place(
    tasks: Mapping[RunSpec, Task], backend: str, device: str, cards: list[Card], why: str, cores: int
) -> dict[RunSpec, Place]:
    """With ``auto``, the cards take the runs that gain most, for as long as they would finish before the cores."""
    places = dict.fromkeys(tasks, Place("compiled" if backend == "auto" else backend, "cpu", why))
    times = {spec: _nominal_seconds(spec, task) for spec, task in tasks.items()}
    loads, on_cores = dict.fromkeys(cards, 0.0), sum(core for core, _ in times.values())
    is_asked = (backend, device) != ("auto", "auto")
    for spec in sorted(tasks, key=lambda spec: times[spec][1] / times[spec][0]) if cards else ():
        (on_core, on_card), fitting = times[spec], [c for c in cards if costs.card_bytes(spec, tasks[spec]) <= c.memory]
        card = min(fitting or cards, key=loads.__getitem__)
        cores_need = max(on_cores / cores, on_core / min(spec.settings.learners, cores))
        if is_asked or (fitting and on_core > LEAST_GAIN * on_card and loads[card] + on_card < cores_need):
            why = "as asked" if is_asked else "since it gains most there"
            places[spec] = Place("stacked" if backend == "auto" else backend, card.device, why)
            loads[card], on_cores = loads[card] + on_card, on_cores - on_core
        else:
            places[spec] = Place("compiled", "cpu", "since a GPU would not end the work sooner, or lacks the memory")
    return places


def on_cluster(backend: str, device: str) -> Place:
    """A cluster's cards are unknown here, so they are used only on request."""
    usual = "stacked" if device.startswith("cuda") else "compiled"
    return Place(usual if backend == "auto" else backend, device.replace("auto", "cpu"), "on the cluster")


def on_resume(planned: Place, folder: RunFolder, cards: list[Card]) -> Place:
    """With ``auto``, a run keeps its backend, since another gives other bits. One that outgrew a card leaves it."""
    record = folder.attempt() or folder.result()
    if record and record.status == "failed" and "ran out of memory" in record.reason:
        return Place("compiled", "cpu", "since it ran out of GPU memory last time")
    if record and folder.checkpoint_steps() and record.backend != planned.backend:
        if record.backend == "compiled":
            return Place("compiled", "cpu", "as before its resume")
        if record.backend == "stacked" and cards:
            return Place("stacked", cards[record.seed % len(cards)].device, "as before its resume")
    return planned


def _nominal_seconds(spec: RunSpec, task: Task) -> tuple[float, float]:
    """The run's updates on one core, and on a card."""
    settings, size = spec.settings, costs.agent_parameters(spec.settings, task.state_size, task.action_size)
    updates, stacks = max(spec.steps * settings.update_rate, 1), GROWN_SHAPES if settings.grows else 1
    on_card = max(size * CARD_SECONDS, stacks * LAUNCH_SECONDS / settings.learners)
    return updates * size * CORE_SECONDS, updates * on_card
