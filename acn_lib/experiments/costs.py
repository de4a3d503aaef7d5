"""What a run will cost: memory and disk from its sizes, and time from a short calibration."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from acn_lib import display
from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.replay import row_size
from acn_lib.algorithm.rollout import play_episode, uniformly_random
from acn_lib.algorithm.task import Task
from acn_lib.backends import make_backend
from acn_lib.backends.trial import seconds_per_update
from acn_lib.config.settings import MAX_DEPTH, MAX_WIDTH, ACNSettings, Settings
from acn_lib.config.topology import parameter_count
from acn_lib.errors import UsageError
from acn_lib.experiments import resources
from acn_lib.experiments.spec import RunSpec
from acn_lib.results.folder import RunFolder

PROCESS_BYTES = 500_000_000  # Python with torch, Numba and MuJoCo.
CUDA_BYTES = 1_500_000_000  # What CUDA's libraries add to that, in the host's memory.
START_SECONDS = 4


def stride(spec: RunSpec, task: Task) -> int:
    """The steps in an episode or a generation, if episodes last to the time limit."""
    if isinstance(settings := spec.settings, ACNSettings):
        episodes = max(math.ceil(settings.fitness_steps / task.longest_episode), settings.fitness_episodes)
        return settings.population_size * episodes * task.longest_episode
    return task.longest_episode


def disk_bytes(spec: RunSpec, task: Task) -> int:
    """A checkpoint at its largest, with the old state file beside the new."""
    return _replay_bytes(spec, task) + 8 * _agent_parameters(spec, task) * (spec.settings.learners + 3)


def memory_bytes(spec: RunSpec, task: Task) -> int:
    """The run at its end. Each child has a parent, a mutant, a target and Adam's two averages beside it."""
    settings = spec.settings
    networks = 4 * _agent_parameters(spec, task) * 6 * (settings.learners + 2)
    activations = 4 * settings.batch_size * 10 * (sum(settings.hidden) + task.state_size)
    episodes = 3 * 4 * min(stride(spec, task), spec.steps) * row_size(task.state_size, task.action_size)
    return PROCESS_BYTES + _replay_bytes(spec, task) + networks + activations + episodes


def check_disk(spec: RunSpec, task: Task, folder: RunFolder) -> None:
    """Refuse a run that could not finish in this folder."""
    resources.check_writable(folder.work)
    needed, free = disk_bytes(spec, task), resources.free_disk(folder.work)
    if needed - folder.checkpoint_bytes() > free:
        raise UsageError(
            f"The disk is too full: {spec} needs {display.size(needed)} for its checkpoint, and "
            f"{display.size(free)} is free. Free some, or choose another results_dir."
        )


def check_memory(spec: RunSpec, task: Task, available: int) -> None:
    """Refuse a run that could not finish here."""
    needed, row = memory_bytes(spec, task), 4 * row_size(task.state_size, task.action_size)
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
    rows = min(spec.steps + stride(spec, task), spec.settings.replay_capacity)
    return 4 * rows * row_size(task.state_size, task.action_size)


def _agent_parameters(spec: RunSpec, task: Task) -> int:
    states, actions, hidden = task.state_size, task.action_size, spec.settings.hidden
    return parameter_count((states, *hidden, actions)) + 2 * parameter_count((states + actions, *hidden, 1))


def seconds(spec: RunSpec, task: Task, done: int, hidden: tuple[int, ...], backend: Backend) -> float:
    """One worker's time for the steps after ``done``, if its networks keep the topology ``hidden``."""
    settings = spec.settings
    shape = replace(settings, hidden=tuple(min(width, MAX_WIDTH) for width in hidden[:MAX_DEPTH]))
    update = _update_seconds(backend.name, backend.device, (task.state_size, task.action_size), shape)
    tested = settings.test_episodes * task.longest_episode / max(settings.test_interval, stride(spec, task))
    per_step = settings.update_rate * update + (1 + tested) * _step_seconds(task)
    return START_SECONDS + max(spec.steps - done, 0) * per_step


@cache
def _update_seconds(name: str, device: str, sizes: tuple[int, int], settings: Settings) -> float:
    """This also fills Numba's cache before the workers start."""
    together = settings.learners if name == "stacked" else 1
    return seconds_per_update(make_backend(name, device), sizes, settings, together)


@lru_cache(maxsize=1)
def _step_seconds(task: Task) -> float:
    rng, start = np.random.default_rng(0), time.perf_counter()
    with suppress(Exception):  # A task that fails will fail in its own run, alone.
        episode = play_episode(task, uniformly_random(task, rng), rng)
        return (time.perf_counter() - start) / len(episode.rows)
    return 0
