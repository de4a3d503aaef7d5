"""A policy's task, made again and played as its owner wrote it. Both its score and its film come from here."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from typing import Any

import gymnasium as gym
from gymnasium.spaces import flatdim
from gymnasium.wrappers import TimeLimit

from acn_lib.algorithm.task import Interface, as_number, checked_env
from acn_lib.errors import UsageError
from acn_lib.policy import normalisers
from acn_lib.policy.environments import make_env, task_id
from acn_lib.policy.normalisers import Env

Act = Callable[[Any], Any]
Source = str | Callable[..., Env] | Env | None  # A task's id, the function that makes it, or an instance.

ENDLESS = 100_000
"""With no time limit, an episode that lasts longer than this is taken never to end."""
GIVE_A_LIMIT = "To choose its length, pass an env inside gymnasium.wrappers.TimeLimit."


@contextmanager
def opened(source: Source, arguments: Mapping[str, Any], fits: Interface, draw: bool = False) -> Iterator[Env]:
    """The task with raw observations and its own rewards. An instance that was handed in is left as it was."""
    with ExitStack() as undo:
        env = source if isinstance(source, gym.Env) else undo.enter_context(closing(_make(source, arguments, draw)))
        sizes = flatdim(env.observation_space), flatdim(env.action_space)
        if sizes != (fits.state_size, fits.action_size):
            raise UsageError(
                f"The policy takes {fits.state_size} numbers and gives {fits.action_size}, but this task has "
                f"{sizes[0]} and {sizes[1]}."
            )
        undo.enter_context(normalisers.frozen(env))
        raw = normalisers.Watched(env, raw=True)
        undo.callback(raw.detach)
        yield raw if raw.links else env


def _make(source: Any, arguments: Mapping[str, Any], draw: bool) -> Env:
    if source is None:
        raise UsageError("This policy does not know how to make its task. Pass env, as an id or a function.")
    drawing = {"render_mode": "rgb_array"} if draw else {}
    if isinstance(source, str):
        return make_env(task_id(source), {**arguments, **drawing})
    if not callable(source):
        raise UsageError(f"env must be a Gymnasium id, a function or one environment, not a {type(source).__name__}.")
    takes_mode = draw and "render_mode" in inspect.signature(source).parameters
    made = checked_env(source(**{**arguments, **drawing} if takes_mode else arguments))
    if draw and not takes_mode:
        made.unwrapped.render_mode = "rgb_array"
    return made


def episode(env: Env, act: Act, seed: int) -> Iterator[float]:
    """Start an episode now. Each reward that is then asked for plays one step of it."""
    observation, _ = env.reset(seed=seed)

    def rewards(observation: Any, ended: bool = False) -> Iterator[float]:
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            ended = terminated or truncated
            yield as_number(reward)

    return rewards(observation)


def episode_return(env: Env, act: Act, seed: int, cap: int | None) -> tuple[float, bool]:
    """The sum of an episode's rewards, and whether it was cut at ``cap`` steps for want of a time limit."""
    rewards = episode(env, act, seed)
    if normalisers.find(env, TimeLimit):
        return sum(rewards), False
    total = sum(islice(rewards, cap or ENDLESS))
    goes_on = next(rewards, None) is not None
    if goes_on and cap is None:
        raise UsageError(f"An episode has not ended after {ENDLESS:,} steps. {GIVE_A_LIMIT}")
    return total, goes_on
