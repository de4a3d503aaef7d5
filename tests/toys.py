"""Small tasks and operators for the tests. Other processes import them as ``toys:Name``."""

import os
import signal
import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from acn_lib.algorithm.context import Context
from acn_lib.algorithm.network import Agent
from acn_lib.algorithm.task import Task
from acn_lib.algorithm.threads import Threads
from acn_lib.backends import make_backend
from acn_lib.config.variants import configure

SMALL = {
    "hidden": (16,),
    "population_size": 4,
    "fitness_steps": 20,
    "distill_updates": 10,
    "distill_batch_size": 16,
    "safe_mutation_batch_size": 32,
    "batch_size": 16,
    "random_steps": 60,
    "test_interval": 200,
    "test_episodes": 2,
}
LEARNS = {"fitness_steps": 60, "batch_size": 64, "learning_rate": 0.003, "discount": 0.8, "exploration_noise": 0.5}


def small(variant, **changes):
    """The settings of `SMALL` that this variant reads."""
    own = configure(variant, {})[1]
    start = {"random_steps": 80} if own.algorithm == "acn" else {}  # As long as a generation, for round numbers.
    return {name: value for name, value in SMALL.items() if hasattr(own, name)} | start | changes


class Point(gym.Env):
    """Move a point to the origin. The variable TOYS_DELAY slows it down without changing its numbers."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (2,))

    def __init__(self, speed=0.2, render_mode=None):
        self.speed, self.steps, self.render_mode = speed, 0, render_mode
        self.delay = float(os.environ.get("TOYS_DELAY", 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        return self.position, {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        self.steps += 1
        self.position = self.position + self.speed * action
        return self.position, -float(np.abs(self.position).sum()), False, False, {}

    def render(self):
        image = np.zeros((32, 32, 3), np.uint8)
        image[tuple(np.clip(16 + 8 * self.position, 0, 31).astype(int))] = 255
        return image


class Faulty(Point):
    """After 500 steps it gives NaN; or, while the variable TOYS_BROKEN is set, it raises or dies."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def step(self, action):
        position, reward, *rest = super().step(action)
        if self.steps > 500 and self.fault == "nan":
            reward = np.nan
        elif self.steps > 500 and "TOYS_BROKEN" in os.environ:
            if self.fault == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            raise RuntimeError("the simulator broke")
        return position, reward, *rest


class Unbounded(Point):
    action_space = Box(-np.inf, np.inf, (2,))


gym.register("Point-v0", Point, max_episode_steps=20)
gym.register("Endless-v0", Point)
gym.register("Unbounded-v0", Unbounded, max_episode_steps=20)
for fault in ("nan", "raises", "dies"):
    gym.register(f"{fault.capitalize()}-v0", Faulty, max_episode_steps=20, kwargs={"fault": fault})


def context_of(variant="acn", env="Point-v0", backend="compiled", threads=1, seed=0, **changes):
    settings, pool = configure(variant, small(variant) | changes)[1], Threads(threads)
    task = Task(env if callable(env) else lambda: gym.make(env, disable_env_checker=True), settings.episode_cap)
    return Context(task, settings, make_backend(backend, "cpu", pool), seed, pool)


def shrink(parent, replay, context, rng):
    return Agent(replace(parent.actor, params=0.9 * parent.actor.params), parent.critics)


def flat(agent):
    return np.concatenate([network.params for network in agent.networks])
