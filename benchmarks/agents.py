"""Trained TD3 agents to time. How many activations are zero depends on training, and so does our speed."""

from pathlib import Path

import numpy as np

from acn_lib.algorithm import baseline
from acn_lib.algorithm.context import Context
from acn_lib.algorithm.network import Floats
from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.td3 import Learner
from acn_lib.algorithm.threads import Threads
from acn_lib.backends import make_backend, trial
from acn_lib.config import TD3Settings
from acn_lib.config.topology import format_topology
from benchmarks import common

STEPS = 100_000
KEPT_ROWS = 10_000  # A random sample of the agent's replay, on which every contender is timed.


def trained(env: str, hidden: tuple[int, ...], cache: Path) -> tuple[Learner, Replay]:
    """An agent after `STEPS` steps on the task, and some of its transitions. Only the first call trains it."""
    task, settings = common.task_of(env), TD3Settings(hidden=hidden)
    path, sizes = cache / f"{env}-{format_topology(hidden)}.npz", (task.state_size, task.action_size)
    if not path.exists():
        context = Context(task, settings, make_backend("compiled"), 0, Threads(1))
        state = baseline.start(context)
        while state.env_steps < STEPS:
            state = baseline.step(state, context)
        _save(path, state.learner, state.replay)
    (learner,), replay = trial.fresh_learners(sizes, settings, 1), Replay(KEPT_ROWS, *sizes)
    with np.load(path) as saved:
        for number, array in enumerate(_arrays(learner)):
            array[:] = saved[f"arr_{number}"]
        learner.actor_steps, learner.critic_steps, learner.updates = saved["counts"].tolist()
        replay.add(saved["rows"])
    return learner, replay


def _save(path: Path, learner: Learner, replay: Replay) -> None:
    rows = replay.rows[replay.draw(KEPT_ROWS, np.random.default_rng(0))]
    counts, unfinished = [learner.actor_steps, learner.critic_steps, learner.updates], path.with_suffix(".part.npz")
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(unfinished, *_arrays(learner), counts=counts, rows=rows)
    unfinished.replace(path)


def _arrays(learner: Learner) -> list[Floats]:
    return [*(network.params for network in learner.agent.networks + learner.target.networks), *learner.moments]
