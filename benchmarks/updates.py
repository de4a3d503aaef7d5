"""One TD3 update at batch 100 on one core: our backends, with and without sparse layers, and the peers."""

import argparse
import copy
import math
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.td3 import Learner
from acn_lib.algorithm.threads import Threads
from acn_lib.backends import make_backend, trial
from acn_lib.backends.compiled import CompiledBackend
from acn_lib.backends.compiled.memory import aligned_zeros, shape_of
from acn_lib.config import TD3Settings
from acn_lib.config.topology import parse_topology
from benchmarks import agents, common, peers, products
from benchmarks.peers import BATCH, Trainer

CASES = [
    ("HalfCheetah-v5", (64,)),
    ("HalfCheetah-v5", (64, 64)),
    ("HalfCheetah-v5", (136, 72)),
    ("HalfCheetah-v5", (256, 256)),
    ("HalfCheetah-v5", (400, 300)),
    ("HalfCheetah-v5", (600, 450)),
    ("Humanoid-v5", (64,)),
    ("Humanoid-v5", (400, 300)),
    ("Humanoid-v5", (672, 508)),
]
# Each column, and the one that its time is divided by.
COLUMNS = dict.fromkeys(("compiled", "dense", "floor", "RLtools", "SBX", "SB3", "reference"), "compiled")
COLUMNS |= dict.fromkeys(("fresh", "fresh, dense"), "fresh")


def update_flops(states: int, actions: int, hidden: tuple[int, ...]) -> float:
    """The matrix FLOPs that an update cannot avoid, as a mean over one with the actor's step and one without."""
    actor, critic = (
        [a * b for a, b in pairwise(sizes)] for sizes in ((states, *hidden, actions), (states + actions, *hidden, 1))
    )
    critic_step = sum(actor) + 2 * sum(critic) + 2 * (3 * sum(critic) - critic[0])
    actor_step = 3 * sum(actor) - actor[0] + 2 * sum(critic) - critic[0] + actions * hidden[0]
    return 2 * BATCH * (critic_step + actor_step / 2)


def ours(backend: Backend, learner: Learner, replay: Replay) -> Trainer:
    """Every call starts from a copy of ``learner``, so that all rounds meet the same zeros."""
    settings = TD3Settings(hidden=learner.agent.actor.hidden)

    def train(updates: int) -> float:
        return common.cpu_seconds(
            partial(trial.train_for, updates, backend, [copy.deepcopy(learner)], replay, settings)
        )

    return train


def floor(flops: float) -> Trainer:
    """The time of so many FLOPs an update, at the rate of our dense product on whole tiles that stay in the cache."""
    side, repeats = 96, 2000
    out, weight, x = (aligned_zeros(side * side).reshape(side, side) for _ in range(3))
    weight[:], x[:] = np.random.default_rng(0).standard_normal((2, side, side))
    job = partial(products.own, out, weight, x, aligned_zeros(side), repeats)
    return lambda updates: updates * flops * common.cpu_seconds(job) / (repeats * 2 * side**3)


def measure(env: str, learner: Learner, replay: Replay, rounds: int) -> dict[str, float]:
    """Microseconds per update, for each column that applies to this agent's sizes."""
    hidden, (states, actions) = learner.agent.actor.hidden, replay.field_sizes[:2]
    (fresh,) = trial.fresh_learners((states, actions), TD3Settings(hidden=hidden), 1)
    compiled, dense = make_backend("compiled"), CompiledBackend(Threads(1), skip_zeros=False)
    trainers = {"compiled": ours(compiled, learner, replay), "fresh": ours(compiled, fresh, replay)}
    if shape_of(learner.agent.actor).sparse.any():
        trainers |= {"dense": ours(dense, learner, replay), "fresh, dense": ours(dense, fresh, replay)}
    trainers |= {name: peers.stable_baselines(name, env, replay, hidden) for name in ("SBX", "SB3")}
    trainers["reference"] = ours(make_backend("reference"), learner, replay)
    flops = update_flops(states, actions, hidden)
    trainers["floor"] = floor(flops)
    # SBX compiles a whole call as one loop, so it gets long calls, and always of one length.
    long = 2 * math.ceil(np.clip(5e9 / flops, 50, 500))
    counts = dict.fromkeys(COLUMNS, long) | {"reference": 20, "SB3": 20}
    with ExitStack() as stack:
        if len(hidden) == 2 and hidden[0] == hidden[1]:
            trainers["RLtools"] = stack.enter_context(peers.rltools(replay, hidden[0]))
        times = common.best_times({name: partial(train, counts[name]) for name, train in trainers.items()}, rounds)
    return {name: seconds / counts[name] * 1e6 for name, seconds in times.items()}


def cell(times: dict[str, float], name: str) -> str:
    if name not in times:
        return ""
    ratio = "" if COLUMNS[name] == name else f" ({times[name] / times[COLUMNS[name]]:.2f}×)"
    return f"{times[name]:,.0f}{ratio}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--agents", type=Path, default=Path("out/bench"), help="Where the trained agents are kept")
    parser.add_argument("--hidden", nargs="+", type=parse_topology, help="Only these sizes, such as 400x300")
    given = parser.parse_args()
    common.use_one_core()
    torch.set_num_threads(1)
    threadpool_limits(1)
    print(", ".join(f"{name} {version(name)}" for name in ("stable-baselines3", "sbx-rl", "jax", "rltools")))
    common.print_machine()
    common.print_row("Task", "Hidden", *COLUMNS, header=True)
    for env, hidden in CASES:
        if given.hidden and hidden not in given.hidden:
            continue
        times = measure(env, *agents.trained(env, hidden, given.agents), given.rounds)
        common.print_row(env, list(hidden), *(cell(times, name) for name in COLUMNS))
    print(f"\nMicroseconds of CPU time per update, the best of {given.rounds} interleaved rounds.")


if __name__ == "__main__":
    main()
