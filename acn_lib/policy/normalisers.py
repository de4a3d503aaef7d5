"""Gymnasium's NormalizeObservation and NormalizeReward: their statistics, and the wrappers around them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from acn_lib.algorithm.network import Network
from acn_lib.algorithm.task import OWN_REWARD, as_number, layers
from acn_lib.errors import UsageError

Env = gym.Env[Any, Any]
Wrapper = gym.Wrapper[Any, Any, Any, Any]
FAR = 1e30  # What a wrapper makes of this shows where it clips.


class _Tap(Wrapper):
    """Notes what one layer hands to the next."""

    observation: Any
    reward = total = 0.0  # The latest, and the sum since the outermost step began.

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        self.observation = gym.spaces.flatten(self.observation_space, observation)
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        self.observation, self.reward = gym.spaces.flatten(self.observation_space, observation), as_number(reward)
        self.total += self.reward
        return observation, reward, *rest


class Watched(Wrapper):
    """A normalised task whose info also holds its own reward. With ``raw``, it gives what the normalisers are given.

    A wrapper around a normaliser may pass its numbers on, clip them, or add up rewards. Anything else would be
    missing from the recorded return or from the saved policy, so it is refused at the step where it happens.
    """

    def __init__(self, env: Env, raw: bool = False) -> None:
        super().__init__(_Tap(env))
        self.raw, self.links = raw, list[tuple[Any, Any, Any]]()
        above: Any = self.env
        while find(layer := above.env):
            layer.env = _Tap(layer.env)
            self.links.append((above, layer, layer.env))
            above = layer.env
        self.around_observations, self.observations = self._around(NormalizeObservation)
        self.around_rewards, self.rewards = self._around(NormalizeReward)
        for above, layer, below in self.around_observations:
            if gym.spaces.flatdim(above.observation_space) != gym.spaces.flatdim(below.observation_space):
                raise _refusal(layer, "observation's size", NormalizeObservation)

    def detach(self) -> None:
        """Take the taps out of the user's wrappers again."""
        for _, layer, below in self.links:
            layer.env = below.env

    def close(self) -> None:
        self.detach()
        super().close()

    def _around(self, kind: type) -> tuple[list[tuple[Any, Any, Any]], Any]:
        """The links outside the innermost normaliser of a kind, and the tap on what that one is given."""
        depths = [depth for depth, (_, layer, _) in enumerate(self.links) if isinstance(layer, kind)]
        return (self.links[: depths[-1]], self.links[depths[-1]][2]) if depths else ([], self.env)

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        return self._checked(observation), info

    def step(self, action: Any) -> Any:
        for above, _, below in self.links:
            above.total = below.total = 0.0
        observation, reward, terminated, truncated, info = self.env.step(action)
        for above, layer, below in self.around_rewards:
            if isinstance(layer, gym.RewardWrapper):
                low, high = (as_number(layer.reward(far)) for far in (-FAR, FAR))
                given, wanted = above.reward, min(max(below.reward, low), high)
            else:
                given, wanted = above.total, below.total
            if _differ(given, wanted):
                raise _refusal(layer, "reward", NormalizeReward)
        own = self.rewards.total
        return self._checked(observation), own if self.raw else reward, terminated, truncated, info | {OWN_REWARD: own}

    def _checked(self, observation: Any) -> Any:
        for above, layer, below in self.around_observations:
            if _differ(above.observation, np.clip(below.observation, *_clipping(layer))):
                raise _refusal(layer, "observation", NormalizeObservation)
        if self.raw and self.observations is not self.env:
            return self.observations.observation.reshape(self.observation_space.shape)
        return observation


def _differ(given: Any, wanted: Any) -> bool:
    return bool((np.abs(given - wanted) > 1e-6 + 1e-5 * np.abs(wanted)).any())


def _clipping(layer: Any) -> list[Any]:
    """The lowest and the highest observation that a wrapper lets through."""
    if not isinstance(layer, gym.ObservationWrapper) or isinstance(layer, NormalizeObservation):
        return [-FAR, FAR]
    shape: Any = layer.env.observation_space.shape
    with np.errstate(all="ignore"):
        return [np.ravel(layer.observation(np.full(shape, far, np.float32))) for far in (-FAR, FAR)]


def _refusal(layer: Any, what: str, kind: type) -> UsageError:
    return UsageError(
        f"{type(layer).__name__} changes the {what} outside {kind.__name__}, so the results would leave that change "
        f"out. Put it inside {kind.__name__}. Only clipping may stay outside."
    )


def find(env: Env, kind: Any = NormalizeObservation | NormalizeReward) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, kind)]


def _places(env: Env) -> list[tuple[Any, str]]:
    moments = [one.obs_rms for one in find(env, NormalizeObservation)]
    moments += [one.return_rms for one in find(env, NormalizeReward)]
    places = [(one, name) for one in moments for name in ("mean", "var", "count")]
    return places + [(one, "discounted_reward") for one in find(env, NormalizeReward)]


def statistics(env: Env) -> list[Any]:
    """All that they have gathered, as JSON: each value with its NumPy type, if it has one."""
    values = [getattr(*place) for place in _places(env)]
    return [(value.tolist(), str(value.dtype)) if hasattr(value, "dtype") else (value, None) for value in values]


def restore(env: Env, saved: list[Any]) -> None:
    for place, (value, dtype) in zip(_places(env), saved, strict=False):
        setattr(*place, np.array(value, dtype) if dtype else value)


@contextmanager
def frozen(env: Env) -> Iterator[None]:
    """Episodes in this block use the statistics and leave them as they are."""
    saved, updating = statistics(env), [one for one in find(env) if one.update_running_mean]
    for one in updating:
        one.update_running_mean = False
    try:
        yield
    finally:
        restore(env, saved)
        for one in updating:
            one.update_running_mean = True


def for_raw_observations(actor: Network, env: Any) -> tuple[Network, list[list[float]] | None]:
    """A copy of the actor whose first layer normalises, and the raw observations at which the task clips, if any."""
    actor = actor.copy()
    if not find(env, NormalizeObservation):
        return actor, None
    normaliser, first = find(env, NormalizeObservation)[-1], actor.layers()[0]
    mean = normaliser.obs_rms.mean.ravel()
    deviation = np.sqrt(normaliser.obs_rms.var.astype(np.float64) + normaliser.epsilon).ravel()
    weight = first.weight / deviation
    first.weight[:], first.bias[:] = weight, first.bias - weight @ mean

    limits = np.array([[-FAR], [FAR]])
    for _, layer, _ in reversed(env.around_observations):
        limits = np.clip(limits, *_clipping(layer))
    clips = np.abs(limits).min() < FAR / 2
    return actor, np.clip(mean + limits * deviation, -FAR, FAR).tolist() if clips else None
