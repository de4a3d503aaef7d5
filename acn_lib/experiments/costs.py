"""What a run will cost: memory and disk from its sizes, and time from a short calibration."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from acn_lib import display
from acn_lib.algorithm.replay import row_size
from acn_lib.algorithm.task import Task
from acn_lib.backends.selection import select_backend
from acn_lib.backends.trial import seconds_per_update
from acn_lib.config import MAX_DEPTH, MAX_WIDTH, ACNSettings, TD3Settings
from acn_lib.errors import UsageError
from acn_lib.experiments.spec import RunSpec
from acn_lib.threads import Threads
from acn_lib.topology import parameter_count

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


class Calibration:
    """Times each task's step and each shape's update once. It also fills Numba's cache before the workers start."""

    def __init__(self, backend: str, device: str) -> None:
        self._choice = backend, device
        self._steps: dict[Task, float] = {}
        self._updates: dict[object, float] = {}
        self.notes: dict[str, str] = {}  # For each variant, its backend and why.

    def seconds(self, spec: RunSpec, task: Task, done: int, hidden: tuple[int, ...]) -> float:
        """One worker's time for the steps after ``done``, if its networks keep the topology ``hidden``."""
        settings = spec.settings
        assert isinstance(settings, ACNSettings | TD3Settings)
        rate = settings.training_fraction if isinstance(settings, ACNSettings) else settings.updates_per_step
        tested = settings.test_episodes * task.longest_episode / max(settings.test_interval, stride(spec, task))
        per_step = rate * settings.learners * self._update(spec, task, hidden) + (1 + tested) * self._step(task)
        return START_SECONDS + max(spec.steps - done, 0) * per_step

    def _update(self, spec: RunSpec, task: Task, hidden: tuple[int, ...]) -> float:
        hidden = tuple(min(width, MAX_WIDTH) for width in hidden[:MAX_DEPTH])  # Growth may pass a setting's limits.
        settings, sizes = replace(spec.settings, hidden=hidden), (task.state_size, task.action_size)
        key = (sizes, settings.hidden, settings.batch_size, settings.layer_norm, settings.learners, settings.grows)
        if key not in self._updates:
            backend, note = select_backend(*self._choice, task, spec.settings, Threads())
            self.notes.setdefault(spec.variant, note)
            together = settings.learners if backend.name == "stacked" else 1
            self._updates[key] = seconds_per_update(backend, sizes, settings, together)
        return self._updates[key]

    def _step(self, task: Task) -> float:
        if task not in self._steps:
            rng, steps, start = np.random.default_rng(0), 0, time.perf_counter()
            with suppress(Exception), task.borrow() as env:  # A task that fails will fail in its own run, alone.
                env.reset(seed=0)
                while steps < 200 and time.perf_counter() - start < 0.2:
                    steps += 1
                    if any(env.step(task.action(rng.uniform(-1, 1, task.action_size)))[2:4]):
                        env.reset()
            self._steps[task] = (time.perf_counter() - start) / max(steps, 1)
        return self._steps[task]
