"""A Gymnasium task as the algorithm sees it: flat float32 states, and flat actions in [-1, 1]."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from acn_lib.errors import UsageError

OWN_REWARD = "own_reward"
"""Where a step's info holds the task's reward, if a wrapper has normalised it."""

USUAL_CAP = 1000


class Interface:
    """The two maps between a task's own units and the networks'."""

    def __init__(
        self, observation_space: gym.Space[Any], action_space: gym.Space[Any]
    ) -> None:
        if not isinstance(action_space, spaces.Box) or not np.issubdtype(
            action_space.dtype, np.floating
        ):
            raise UsageError(
                f"The action space is {action_space}, which is not continuous. ACN and TD3 need a bounded Box "
                "of floats, as in Pendulum-v1 or Hopper-v5."
            )
        if not action_space.is_bounded():
            raise UsageError(
                f"The action space {action_space} is unbounded. Give it finite bounds, for instance with "
                "gymnasium.wrappers.TransformAction."
            )
        if not observation_space.is_np_flattenable:
            raise UsageError(
                f"The observation space {observation_space} cannot be flattened to a vector."
            )
        self.observation_space, self.action_space = observation_space, action_space
        self.state_size = spaces.flatdim(observation_space)
        self.action_size = spaces.flatdim(action_space)
        self._is_box = isinstance(observation_space, spaces.Box)
        self._low, self._high = (
            bound.astype(np.float64).ravel()
            for bound in (action_space.low, action_space.high)
        )
        self._is_unit = bool((self._low == -1).all() and (self._high == 1).all())

    @property
    def sizes(self) -> tuple[int, int]:
        return self.state_size, self.action_size

    def state(self, observation: Any) -> NDArray[np.float32]:
        """An observation as a new flat vector."""
        flat = (
            observation
            if self._is_box
            else spaces.flatten(self.observation_space, observation)
        )
        return np.array(flat, np.float32).ravel()

    def action(self, unit: NDArray[np.floating]) -> NDArray[Any]:
        """Actions (..., action size) in [-1, 1] as a new array in the task's bounds, shape and type."""
        if not self._is_unit:
            share = (unit.astype(np.float64) + 1) / 2  # Exact at both bounds.
            unit = np.minimum(
                np.maximum(self._low * (1 - share) + self._high * share, self._low),
                self._high,
            )
        return unit.astype(self.action_space.dtype).reshape(
            unit.shape[:-1] + self.action_space.shape
        )


class Task(Interface):
    """A source of environments. One with no time limit has its episodes cut at ``episode_cap`` steps.

    There is one instance, unless ``is_stock`` vouches that more are harmless.
    """

    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        episode_cap: int | None = None,
        is_stock: bool = False,
    ) -> None:
        self.env = env = checked_env(make())
        super().__init__(env.observation_space, action_bounds(env))
        limits = [
            layer._max_episode_steps
            for layer in layers(env)
            if isinstance(layer, gym.wrappers.TimeLimit)
        ]
        self.longest_episode: int = min(limits, default=episode_cap or USUAL_CAP)
        self.episode_cap = None if limits else self.longest_episode
        # Gymnasium's MuJoCo tasks release the GIL and keep nothing between episodes.
        is_mujoco = type(env.unwrapped).__module__.startswith("gymnasium.envs.mujoco")
        self.threadable = is_stock and is_mujoco
        self._make, self._idle = make, [env]

    @contextmanager
    def borrow(self) -> Iterator[gym.Env[Any, Any]]:
        """An environment that no other thread is using."""
        try:
            env = self._idle.pop()
        except IndexError:
            env = self._make()
        try:
            yield env
        finally:
            self._idle.append(env)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def checked_env(env: Any) -> gym.Env[Any, Any]:
    if hasattr(env, "num_envs") and not isinstance(env, gym.Env):
        raise UsageError(
            f"{type(env).__name__} is a vector environment. Give a function that makes a single one, "
            "as gymnasium.make does."
        )
    if not isinstance(env, gym.Env):
        hint = " For a task of the old gym package, use shimmy.GymV21CompatibilityV0."
        is_old = any(kind.__module__.startswith("gym.") for kind in type(env).__mro__)
        raise UsageError(
            f"The task's function must return a gymnasium.Env, not {type(env).__name__}.{hint * is_old}"
        )
    return env


def action_bounds(env: gym.Env[Any, Any]) -> gym.Space[Any]:
    """The action space, or the one that ClipAction hides behind an unbounded one."""
    for layer in layers(env):
        if layer.action_space != env.action_space:
            break
        if isinstance(layer, gym.wrappers.ClipAction):
            return action_bounds(layer.env)
    return env.action_space


def as_number(reward: Any) -> float:
    """A reward as it is now, whatever holds it."""
    if isinstance(reward, float):
        return reward
    if hasattr(reward, "tolist"):  # A tensor may have gradients, or lie on a GPU.
        reward = reward.tolist()
    if (array := np.asarray(reward, np.float64)).size != 1:
        raise UsageError(
            f"The task's reward has shape {array.shape}. It must be a single number."
        )
    return array.item()


def layers(env: gym.Env[Any, Any]) -> list[gym.Env[Any, Any]]:
    """The wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]
