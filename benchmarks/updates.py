"""One TD3 update at batch 100 on one core: our backends and the peers, side by side."""

import argparse
import copy
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.td3 import Learner
from acn_lib.backends import make_backend, trial
from acn_lib.config import TD3Settings
from acn_lib.config.topology import parse_topology
from benchmarks import agents, common, peers
from benchmarks.peers import Trainer

CASES = [
    ("HalfCheetah-v5", (64,)),
    ("HalfCheetah-v5", (64, 64)),
    ("HalfCheetah-v5", (136, 72)),
    ("HalfCheetah-v5", (96, 96, 96)),
    ("HalfCheetah-v5", (256, 256)),
    ("HalfCheetah-v5", (400, 300)),
    ("Humanoid-v5", (64,)),
    ("Humanoid-v5", (400, 300)),
]
OURS = ("compiled", "untrained", "reference")
PEERS = ("SBX", "RLtools, OpenBLAS", "RLtools, MKL", "SB3")


def ours(backend: str, learner: Learner, replay: Replay) -> Trainer:
    """Every call starts from a copy of ``learner``, so that all rounds meet the same zeros."""
    settings = TD3Settings(hidden=learner.agent.actor.hidden)

    def train(updates: int) -> float:
        job = partial(trial.train_for, updates, make_backend(backend), [copy.deepcopy(learner)], replay, settings)
        return common.cpu_seconds(job)

    return train


def measure(env: str, learner: Learner, replay: Replay, rounds: int) -> dict[str, float]:
    """Microseconds per update, for each contender that can take this agent's sizes."""
    actor = learner.agent.actor
    (untrained,) = trial.fresh_learners((actor.sizes[0], actor.sizes[-1]), TD3Settings(hidden=actor.hidden), 1)
    trainers = {
        "compiled": ours("compiled", learner, replay),
        "untrained": ours("compiled", untrained, replay),
        "reference": ours("reference", learner, replay),
        "SBX": peers.stable_baselines("SBX", env, replay, actor.hidden),
        "SB3": peers.stable_baselines("SB3", env, replay, actor.hidden),
    }
    # SBX compiles a whole call as one loop, so it gets long calls, and always of one length.
    long = 100 * int(np.clip(300_000 // actor.params.size, 2, 10))
    counts = dict.fromkeys(OURS + PEERS, long) | {"reference": 20, "SB3": 20}
    with ExitStack() as stack:
        if len(set(actor.hidden)) == 1:
            for library in ("OpenBLAS", "MKL"):
                trainers[f"RLtools, {library}"] = stack.enter_context(peers.rltools(replay, actor.hidden, library))
        times = common.best_times({name: partial(train, counts[name]) for name, train in trainers.items()}, rounds)
    return {name: seconds / counts[name] * 1e6 for name, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--agents", type=Path, default=Path("out/bench"), help="Where the trained agents are kept")
    parser.add_argument("--hidden", nargs="+", type=parse_topology, help="Only these sizes, such as 400x300")
    given = parser.parse_args()
    cases = [(env, hidden) for env, hidden in CASES if not given.hidden or hidden in given.hidden]
    if not cases:
        parser.error(f"the sizes on offer are {sorted({hidden for _, hidden in CASES})}")
    common.use_one_core()
    torch.set_num_threads(1)
    threadpool_limits(1)
    print(", ".join(f"{name} {version(name)}" for name in ("stable-baselines3", "sbx-rl", "jax", "rltools")))
    common.print_machine()
    common.print_row("Task", "Hidden", *OURS, *PEERS, "Gain", header=True)
    for env, hidden in cases:
        times = measure(env, *agents.trained(env, hidden, given.agents), given.rounds)
        gain = min(times[name] for name in PEERS if name in times) / times["compiled"]
        cells = [f"{times[name]:,.0f}" if name in times else "" for name in OURS + PEERS]
        common.print_row(env, list(hidden), *cells, f"{gain:.2f}×")
    print(f"\nMicroseconds of CPU time per update, the best of {given.rounds} interleaved rounds.")
    print("The gain is the fastest peer's time over that of compiled.")


if __name__ == "__main__":
    main()
