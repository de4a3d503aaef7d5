"""The running statistics of Gymnasium's NormalizeObservation and NormalizeReward, which outlive an episode."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from acn_lib.algorithm.network import Network
from acn_lib.algorithm.task import OWN_REWARD, layers

Env = gym.Env[Any, Any]


class _NoteReward(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, {OWN_REWARD: outcome[1]} | info


def note_own_reward(env: Env) -> Env:
    """Make each step's info hold the reward as it was before NormalizeReward."""
    for wrapper in find(env, NormalizeReward):
        wrapper.env = _NoteReward(wrapper.env)
    return env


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


def for_raw_observations(actor: Network, env: Env) -> Network:
    """A copy of the actor whose first layer does the normalising, with today's statistics."""
    first = (actor := actor.copy()).layers()[0]
    for one in find(env, NormalizeObservation):
        weight = first.weight / np.sqrt(one.obs_rms.var.astype(np.float64) + one.epsilon).ravel()
        first.weight[:], first.bias[:] = weight, first.bias - weight @ one.obs_rms.mean.ravel()
    return actor
