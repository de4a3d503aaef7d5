"""What the benchmarks share."""

import os
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.rollout import play_episode, uniformly_random
from acn_lib.algorithm.task import Task
from acn_lib.experiments import provenance
from acn_lib.policy.environments import make_env


def use_one_core() -> None:
    """Call this before anything starts a thread pool. On macOS, which pins nothing, peers may use more cores."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def task_of(env: str) -> Task:
    return Task(partial(make_env, env, {}))


def real_replay(task: Task, rows: int = 5000) -> Replay:
    """Transitions of a random policy."""
    replay, rng = Replay(rows, task.state_size, task.action_size), np.random.default_rng(0)
    while replay.added < rows:
        replay.add(play_episode(task, uniformly_random(task, rng), rng).rows)
    return replay


def cpu_seconds(job: Callable[[], object]) -> float:
    """A job's CPU time on all threads. Unlike the time on the clock, it leaves out other programs' turns."""
    start = time.process_time()
    job()
    return time.process_time() - start


def best_times(jobs: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The least time that each job returns. They take turns, so that a slow spell of the machine meets them all."""
    times = [{name: job() for name, job in jobs.items()} for _ in range(rounds + 1)]
    return {name: min(one[name] for one in times[1:]) for name in jobs}  # The first round compiles.


def print_machine(device: str = "cpu") -> None:
    versions = ", ".join(f"{name} {version}" for name, version in provenance.versions().items())
    print(f"{provenance.hardware(device)}; {versions}\n")


def print_row(*cells: object, header: bool = False) -> None:
    """A row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |" + ("\n" + "|---" * len(cells) + "|") * header, flush=True)
