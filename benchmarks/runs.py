"""Whole runs: where their time goes, what threads give, and how time and memory grow with the replay."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acn_lib.algorithm.threads import Threads
from acn_lib.backends import make_backend, trial
from acn_lib.config import ACNSettings
from acn_lib.config.variants import variant
from acn_lib.experiments.run import CHECKPOINT_SECONDS, Options, Run
from acn_lib.experiments.spec import RunSpec
from acn_lib.results.checkpoint import Checkpoints
from benchmarks import common

FIRST_STEP = """
import os, gymnasium, acn_lib
gymnasium.wrappers.TimeLimit.step = lambda *_: os._exit(0)
acn_lib.evolve("Hopper-v5", steps=100_000, progress=False)
"""


def new_run(env: str, name: str, steps: int, threads: int = 1) -> Run:
    spec = RunSpec(env, *variant(name), 0, steps)
    return Run(spec, spec.task(), Options(threads=Threads(threads)))


def clocked(function: Callable[..., Any], seconds: dict[str, float], name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[name] += time.perf_counter() - start
        return result

    return call


def shares() -> None:
    """The share of a run's time in updates and in ``env.step``."""
    for env, name, steps in [
        ("Hopper-v5", "acn", 40_000),
        ("Humanoid-v5", "acn", 20_000),
        ("HalfCheetah-v5", "td3", 5000),
    ]:
        run, seconds = new_run(env, name, steps), dict.fromkeys(("updates", "env.step"), 0.0)
        backend: Any = run.context.backend
        backend.train, backend.distill = (clocked(job, seconds, "updates") for job in (backend.train, backend.distill))
        with run.context.task.borrow() as only:
            vars(only)["step"] = clocked(only.step, seconds, "env.step")
        whole = {"run": 0.0}
        clocked(run.advance, whole, "run")()
        parts = {key: value / whole["run"] for key, value in seconds.items()}
        text = " + ".join(f"{key} {share:.0%}" for key, share in parts.items())
        common.print_row(f"Time of `{name}` on {env}, {steps:,} steps", f"{text} = {sum(parts.values()):.0%}")


def threads() -> None:
    """The gain from a second thread."""
    for env, steps in [("Hopper-v5", 40_000), ("HalfCheetah-v5", 50_000)]:
        one, two = runs = [new_run(env, "acn", steps, count) for count in (1, 2)]
        for run in runs:
            run.advance()
        gain = one.history.wall_seconds / two.history.wall_seconds
        common.print_row(f"`acn` on {env}, {steps:,} steps, two threads against one", f"{gain:.2f}× faster")


def replay() -> None:
    """How an update slows as the replay outgrows the caches. The smallest network feels it most."""
    for env in ("HalfCheetah-v5", "Humanoid-v5"):
        task, settings = common.task_of(env), ACNSettings()
        sizes, jobs = (task.state_size, task.action_size), {}
        for rows in (100_000, 1_000_000):
            learners, filled = trial.fresh_learners(sizes, settings, 1), trial.random_replay(sizes, rows)
            job = partial(trial.train_for, 400, make_backend(), learners, filled, settings)
            jobs[str(rows)] = partial(common.cpu_seconds, job)
        small, large = common.best_times(jobs, 15).values()
        common.print_row(f"Update at [64] on {env}'s sizes, from 100k to 1M rows", f"{large / small - 1:+.0%}")


def memory() -> None:
    """A Humanoid run whose replay is full: its peak memory, and the cost of its checkpoints."""
    run = new_run("Humanoid-v5", "acn", 1)
    run.advance()
    assert run.state is not None
    replay, first = run.state.replay, run.state.replay.rows[: run.env_steps].copy()
    while replay.added < len(replay.rows):
        replay.add(first)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        checkpoints = Checkpoints(Path(folder))
        checkpoints.save(run.state, run.history)
        later = new_run("Humanoid-v5", "acn", run.env_steps + 1)
        later.state = run.state
        later.advance()
        rate = (later.env_steps - run.env_steps) / later.history.wall_seconds
        replay.add(np.resize(first, (int(rate * CHECKPOINT_SECONDS), first.shape[1])))
        start = time.perf_counter()
        checkpoints.save(run.state, run.history)
        share = (time.perf_counter() - start) / CHECKPOINT_SECONDS
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    common.print_row("Peak memory of `acn` on Humanoid-v5 with 1M rows", f"{peak / 1e9:.2f} GB")
    common.print_row(f"Its checkpoint, as a share of the {CHECKPOINT_SECONDS} s between two", f"{share:.2%}")


def start() -> None:
    """From starting Python to the first step, with a warm cache."""
    job = partial(timeit.timeit, partial(subprocess.run, [sys.executable, "-c", FIRST_STEP], check=True), number=1)
    common.print_row("From a new process to its first step", f"{common.best_times({'': job}, 2)['']:.1f} s")


def main() -> None:
    parts = {part.__name__: part for part in (memory, shares, threads, replay, start)}  # Peak memory must come first.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    torch.set_num_threads(1)
    chosen = parser.parse_args().only
    common.print_machine()
    trial.seconds_per_update(make_backend(), (3, 1), ACNSettings())  # It compiles.
    common.print_row("What", "Measured", header=True)
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
