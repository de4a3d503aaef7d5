"""One TD3 update at batch 100 on one core: our backends, the peers, and the floor that arithmetic sets."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from acn_lib.algorithm.replay import Replay
from acn_lib.backends import make_backend, trial
from acn_lib.config import TD3Settings
from acn_lib.policy.environments import make_env
from benchmarks import common

CASES = [
    ("HalfCheetah-v5", (64,)),
    ("HalfCheetah-v5", (136, 72)),
    ("HalfCheetah-v5", (400, 300)),
    ("HalfCheetah-v5", (600, 450)),
    ("Humanoid-v5", (64,)),
    ("Humanoid-v5", (400, 300)),
    ("Humanoid-v5", (672, 508)),
]
BATCH = 100
SQUARE = 1024  # The side of the matrices on which the core's peak rate is measured.
WARM_UP_FLOPS = 2e11  # So much training comes before the timing of `compiled`: denormals appear only with training.


def update_flops(states: int, actions: int, hidden: tuple[int, ...]) -> float:
    """The matrix FLOPs that an update cannot avoid, as a mean over one with the actor's step and one without."""
    actor, critic = (
        [a * b for a, b in pairwise(sizes)] for sizes in ((states, *hidden, actions), (states + actions, *hidden, 1))
    )
    critic_step = sum(actor) + 2 * sum(critic) + 2 * (3 * sum(critic) - critic[0])
    actor_step = 3 * sum(actor) - actor[0] + 2 * sum(critic) - critic[0] + actions * hidden[0]
    return 2 * BATCH * (critic_step + actor_step / 2)


def ours(name: str, replay: Replay, hidden: tuple[int, ...]) -> Callable[[int], object]:
    settings, sizes = TD3Settings(hidden=hidden), (replay.field_sizes[0], replay.field_sizes[1])
    learners = trial.fresh_learners(sizes, settings, 1)
    return partial(trial.train_for, backend=make_backend(name), learners=learners, replay=replay, settings=settings)


def peer(name: str, env: str, replay: Replay, hidden: tuple[int, ...]) -> Callable[[int], object]:
    """A peer's TD3 at the same settings and on the same transitions, without LayerNorm."""
    import sbx
    import stable_baselines3
    from stable_baselines3.common.logger import Logger

    kind = sbx.TD3 if name == "SBX" else stable_baselines3.TD3
    options = {"learning_rate": 1e-3, "buffer_size": len(replay), "policy_kwargs": {"net_arch": list(hidden)}}
    model = kind("MlpPolicy", make_env(env, {}), seed=0, device="cpu", **options)
    model.set_logger(Logger(None, []))
    fields = np.split(replay.rows, np.cumsum(replay.field_sizes)[:-1], axis=1)
    for state, action, reward, alive, next_state in zip(*fields, strict=True):
        model.replay_buffer.add(state, next_state, action, reward, 1 - alive, [{}])
    return lambda updates: model.train(updates, BATCH)


def measure(env: str, hidden: tuple[int, ...], rounds: int) -> tuple[dict[str, float], float]:
    """Microseconds per update for each contender and for the floor, and the SGEMM rate behind the floor."""
    task = common.task_of(env)
    replay, flops = common.real_replay(task), update_flops(task.state_size, task.action_size, hidden)
    trainers = {name: ours(name, replay, hidden) for name in ("compiled", "reference")}
    trainers |= {name: peer(name, env, replay, hidden) for name in ("SB3", "SBX")}
    trainers["compiled"](int(WARM_UP_FLOPS / flops))
    # SBX compiles a whole call as one loop, so it gets long calls, and always of one length.
    long = 2 * math.ceil(min(max(5e9 / flops, 20), 500))
    counts = {"compiled": long, "SBX": long, "reference": 20, "SB3": 20}
    matrix = np.random.default_rng(0).standard_normal((SQUARE, SQUARE), np.float32)
    jobs = {name: partial(train, counts[name]) for name, train in trainers.items()}
    times = common.best_times({**jobs, "sgemm": partial(np.matmul, matrix, matrix.copy())}, rounds)
    rate = 2 * SQUARE**3 / times["sgemm"]
    return {name: times[name] / counts[name] * 1e6 for name in trainers} | {"floor": flops / rate * 1e6}, rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    common.use_one_core()
    torch.set_num_threads(1)
    threadpool_limits(1)
    print(", ".join(f"{name} {version(name)}" for name in ("stable-baselines3", "sbx-rl", "jax")))
    common.print_machine()
    names = ("compiled", "reference", "SB3", "SBX", "floor")
    ratios = ("SB3 / compiled", "SBX / compiled", "compiled / floor")
    common.print_row("Sizes of", "Hidden", *names, *ratios, "SGEMM GFLOPS", header=True)
    for env, hidden in CASES:
        times, rate = measure(env, hidden, rounds)
        quotients = (f"{times[a] / times[b]:.2f}" for a, b in (ratio.split(" / ") for ratio in ratios))
        common.print_row(env, list(hidden), *(f"{times[name]:,.0f}" for name in names), *quotients, f"{rate / 1e9:.0f}")
    print(f"\nMicroseconds per update, the best of {rounds} interleaved rounds.")


if __name__ == "__main__":
    main()
