"""What users call: `evolve` and a policy beside Stable-Baselines3's ``learn`` and ``predict``, and `compare`."""

import argparse
import json
import shutil
import tempfile
import timeit
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import acn_lib
from benchmarks import common

SHIPPED = Path(__file__).parents[1] / "results" / "desk"
RANDOM_STEPS, EPISODE = 200, 200
# The sizes of an observation and an action, and the hidden layers.
INPUTS = {"small": (4, 2, (64,)), "large": (300, 20, (400, 300))}
# ACN needs several generations to show its usual pace, which is 9.5 updates a step to TD3's one.
RUNS = [("td3", "small", 4000), ("td3", "large", 2000), ("acn", "small", 20_000)]


class Springs(gym.Env[Any, Any]):
    """A task written in Python: bring some damped, coupled masses to rest."""

    def __init__(self, states: int, actions: int) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (states,), np.float32)
        self.action_space = gym.spaces.Box(-2, 2, (actions,), np.float32)
        self.coupling = np.random.default_rng(0).normal(0, 0.1 / actions**0.5, (states, actions))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.np_random.normal(size=len(self.coupling))
        return self.state.astype(np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.state = 0.98 * self.state + self.coupling @ action
        return self.state.astype(np.float32), -float(np.mean(self.state**2)), False, False, {}


def springs(states: int, actions: int) -> gym.Env[Any, Any]:
    return gym.wrappers.TimeLimit(Springs(states, actions), EPISODE)


def evolve(size: str, steps: int, variant: str = "td3") -> acn_lib.Policy:
    """A whole run, with its checks of the task and its tests of the policy."""
    states, actions, hidden = INPUTS[size]
    settings: dict[str, Any] = {"hidden": hidden, "random_steps": RANDOM_STEPS}
    task = partial(springs, states, actions)
    return acn_lib.evolve(task, steps, variant=variant, device="cpu", threads=1, progress=False, **settings).policy


def learn(size: str, steps: int) -> Any:
    """The same run of TD3 in SB3, which trains after each episode as we do, and makes no tests."""
    from stable_baselines3 import TD3
    from stable_baselines3.common.noise import NormalActionNoise

    states, actions, hidden = INPUTS[size]
    model = TD3(
        "MlpPolicy",
        springs(states, actions),
        learning_starts=RANDOM_STEPS,
        batch_size=100,
        train_freq=(1, "episode"),
        gradient_steps=-1,
        action_noise=NormalActionNoise(np.zeros(actions), np.full(actions, 0.1)),
        policy_kwargs={"net_arch": list(hidden)},
        seed=0,
        device="cpu",
    )
    return model.learn(steps)


def best_seconds(jobs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    timed = {str(number): partial(common.cpu_seconds, job) for number, job in enumerate(jobs)}
    return list(common.best_times(timed, rounds).values())


def training() -> None:
    evolve("small", 2 * EPISODE, "acn")  # These import and compile.
    evolve("small", 2 * EPISODE)
    learn("small", 2 * EPISODE)
    common.print_row("Run", "Input", "evolve", "SB3's learn", "Gain", header=True)
    for variant, size, steps in RUNS:
        ours = common.cpu_seconds(partial(evolve, size, steps, variant))
        peer = common.cpu_seconds(partial(learn, size, steps))
        common.print_row(f"`{variant}`, {steps:,} steps", size, f"{ours:.2f} s", f"{peer:.1f} s", f"{peer / ours:.1f}×")


def acting() -> None:
    common.print_row("Observations", "Input", "policy", "SB3's predict", "Gain", header=True)
    for size, (states, *_) in INPUTS.items():
        policy, predict = evolve(size, EPISODE), partial(learn(size, EPISODE).predict, deterministic=True)
        for shape, calls in [((states,), 2000), ((1000, states), 20)]:
            observation = np.random.default_rng(0).standard_normal(shape, np.float32)
            jobs = [partial(timeit.timeit, partial(act, observation), number=calls) for act in (policy, predict)]
            ours, peer = (seconds / calls * 1e6 for seconds in best_seconds(jobs, 7))
            count = observation.size // states
            common.print_row(f"{count:,}", size, f"{ours:,.0f} µs", f"{peer:,.0f} µs", f"{peer / ours:.1f}×")


def copy_under_more_seeds(copies: int, folder: Path) -> int:
    """Fill a folder with so many copies of the shipped runs' records and curves, and count them."""
    records = sorted(SHIPPED.glob("runs/*/*/seed-*/run.json"))
    for path in records:
        record = json.loads(path.read_text())
        for copy in range(copies):
            seed = record["seed"] + 100 * copy
            to = folder / path.parent.relative_to(SHIPPED).with_name(f"seed-{seed}")
            shutil.copytree(path.parent, to, ignore=shutil.ignore_patterns("*.safetensors", "work"))
            (to / path.name).write_text(json.dumps(record | {"seed": seed}))
    return len(records) * copies


def comparing() -> None:
    common.print_row("Runs", "compare", header=True)
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            runs = copy_under_more_seeds(copies, Path(folder))
            (seconds,) = best_seconds([partial(acn_lib.compare, folder)], 2)
        common.print_row(f"{runs:,}", f"{seconds:.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (training, acting, comparing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args().only
    common.use_one_core()
    torch.set_num_threads(1)
    threadpool_limits(1)
    warnings.filterwarnings("ignore", "A generation takes")  # These runs are short on purpose.
    common.print_machine()
    for name in chosen:
        parts[name]()
        print()
    print("All are CPU times on one core, once everything is imported and compiled.")


if __name__ == "__main__":
    main()
