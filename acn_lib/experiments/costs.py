"""What a run will need in memory, on disk and in time."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from acn_lib import display
from acn_lib.algorithm.replay import row_size
from acn_lib.algorithm.task import Task
from acn_lib.backends import make_backend
from acn_lib.backends.trial import Sizes, seconds_per_update
from acn_lib.config.settings import ACNSettings, Settings
from acn_lib.config.topology import parameter_count
from acn_lib.errors import UsageError
from acn_lib.experiments import resources
from acn_lib.experiments.placement import Place, elsewhere
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.folder import RunFolder

PROCESS_BYTES = 500_000_000  # Python with torch, Numba and MuJoCo.
START_SECONDS = 4
GROWN = (256, 256)  # The size at which a network that grows is priced. Most are smaller for most of a run.


def stride(spec: RunSpec, task: Task) -> int:
    """The steps in an episode or a generation, if episodes last to the time limit."""
    if isinstance(settings := spec.settings, ACNSettings):
        episodes = max(math.ceil(settings.fitness_steps / task.longest_episode), settings.fitness_episodes)
        return settings.population_size * episodes * task.longest_episode
    return task.longest_episode


def disk_bytes(spec: RunSpec, task: Task) -> int:
    """A checkpoint at its largest, with the old state file beside the new."""
    agent = _agent_bytes(spec.settings, *task.sizes)
    return _replay_bytes(spec, task) + 2 * agent * (spec.settings.learners + 3)


def memory_bytes(spec: RunSpec, task: Task) -> int:
    """The run at its end. Each child has a parent, a mutant, a target and Adam's two averages beside it."""
    settings = spec.settings
    networks = _agent_bytes(settings, *task.sizes) * 6 * (settings.learners + 2)
    activations = 4 * settings.batch_size * 10 * (sum(settings.hidden) + task.state_size)
    episodes = 3 * 4 * min(stride(spec, task), spec.steps) * row_size(*task.sizes)
    return PROCESS_BYTES + _replay_bytes(spec, task) + networks + activations + episodes


def seconds(spec: RunSpec, task: CheckedTask, steps: int, place: Place) -> tuple[float, float]:
    """One worker's time for so many steps: if the networks keep their first size, and if they have `GROWN`'s."""
    first = grown = spec.settings
    if first.grows:
        grown = replace(first, hidden=GROWN, critic_hidden=None)
    tested = first.test_episodes * task.longest_episode / max(first.test_interval, stride(spec, task))
    playing = START_SECONDS + steps * (1 + tested) * task.step_seconds
    update = sorted(update_seconds(place.backend, place.device, task.sizes, one) for one in (first, grown))
    return playing + steps * first.update_rate * update[0], playing + steps * first.update_rate * update[1]


@cache
def update_seconds(backend: str, device: str, sizes: Sizes, settings: Settings) -> float:
    """Timing one also fills Numba's cache before the workers start."""

    def measure() -> float:
        together = settings.learners if backend == "stacked" else 1
        return seconds_per_update(make_backend(backend, device), sizes, settings, together)

    return measure() if device == "cpu" else elsewhere(measure)


def check_disk(spec: RunSpec, task: Task, folder: RunFolder) -> None:
    """Refuse a run that could not finish in this folder."""
    resources.check_writable(folder.work)
    needed, free = disk_bytes(spec, task), resources.free_disk(folder.work)
    if needed > free and folder.checkpoint_steps() is None:
        raise UsageError(
            f"The disk is too full: {spec} needs {display.size(needed)} for its checkpoint, and "
            f"{display.size(free)} is free. Free some, or choose another results_dir."
        )


def check_memory(spec: RunSpec, task: Task, available: int) -> None:
    """Refuse a run that could not finish here."""
    needed, row = memory_bytes(spec, task), 4 * row_size(*task.sizes)
    rows = (available - needed + _replay_bytes(spec, task)) // row
    remedy = f"Use replay_capacity={0.9 * rows:.1e} or less" if rows >= 1000 else "Use smaller or fewer networks"
    if needed > available:
        raise UsageError(
            f"{spec} needs {display.size(needed)} of memory by its end, and {display.size(available)} is available. "
            f"{remedy}."
        )
    try:
        np.zeros(spec.settings.replay_capacity * row, np.uint8)
    except MemoryError:
        raise UsageError(
            f"The system refuses to set aside memory for replay_capacity={spec.settings.replay_capacity:,}. {remedy}."
        ) from None


def _replay_bytes(spec: RunSpec, task: Task) -> int:
    rows = min(max(spec.steps, spec.settings.random_steps) + stride(spec, task), spec.settings.replay_capacity)
    return 4 * rows * row_size(*task.sizes)


def _agent_bytes(settings: Settings, states: int, actions: int) -> int:
    critic = parameter_count((states + actions, *(settings.critic_hidden or settings.hidden), 1))
    return 4 * (parameter_count((states, *settings.hidden, actions)) + 2 * critic)
