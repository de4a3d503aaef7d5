"""Anybody's task, tried for a few steps before training: what would fail later is refused now, by its cause."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import NormalizeObservation

from acn_lib.algorithm.task import Task, layers
from acn_lib.errors import UsageError
from acn_lib.policy import normalisers
from acn_lib.policy.normalisers import Env

TRIAL_STEPS = 100
LARGEST_BOUND = 1e30  # Beyond this, a bound only stands for infinity.


class CheckedTask(Task):
    """``caveats`` lists what its user should know before training."""

    def __init__(self, make: Callable[[], Env], episode_cap: int) -> None:
        super().__init__(lambda: normalisers.note_own_reward(make()), episode_cap)
        self.env, self.caveats, self._renews = self._idle[0], list[str](), False
        if np.abs([self._low, self._high]).max() > LARGEST_BOUND:
            raise UsageError(f"The action space {self.action_space} is as good as unbounded. Give it real bounds.")
        for normaliser in normalisers.find(self.env, NormalizeObservation):
            outside = layers(self.env)[: layers(self.env).index(normaliser)]
            if gym.spaces.flatdim(normaliser.observation_space) != self.state_size:
                raise UsageError("A wrapper around NormalizeObservation changes the observation's size. Swap the two.")
            if any(isinstance(layer, gym.ObservationWrapper) for layer in outside):
                self.caveats.append("has an observation wrapper around NormalizeObservation, which its policy omits")
        try:
            self._try_episodes()
        except UsageError:
            raise
        except (TypeError, ValueError, IndexError, KeyError) as error:
            raise UsageError(
                f"The task cannot play an episode ({error!r}). Check any env_kwargs, that reset returns the "
                "observation and an info, and that step returns five values and not the old gym's four."
            ) from None
        except Exception:  # A task that fails in another way will fail in its own run, alone.
            return

    def _try_episodes(self) -> None:
        with closing(self._make()) as env, normalisers.frozen(env), normalisers.frozen(self.env):
            first, _, again = (self._trace(env, seed) for seed in (0, 1, 0))
        if data_equivalence(first, again, exact=True):
            return
        problem = "plays another episode after reset with the same seed"
        is_stock = all(type(layer).__module__.startswith("gymnasium.wrappers") for layer in layers(env)[:-1])
        if env.spec and is_stock:  # A fresh instance would wipe a wrapper or a filter of the user's own.
            with closing(self._make()) as other, normalisers.frozen(other):
                self._renews = data_equivalence(first, self._trace(other, 0), exact=True)
        self.threadable = False
        remedy = "each episode gets a fresh instance" if self._renews else "a resumed run may differ from a whole one"
        self.caveats.append(f"{problem}, so {remedy}")

    def _trace(self, env: Any, seed: int) -> list[Any]:
        rng, trace, (observation, _) = np.random.default_rng(seed), [], env.reset(seed=seed)
        for _ in range(min(TRIAL_STEPS, self.longest_episode)):
            if (state := self.state(observation)).size != self.state_size:
                raise UsageError(f"An observation of {state.size} numbers does not fit {self.observation_space}.")
            observation, reward, terminated, truncated, _ = env.step(self.action(rng.uniform(-1, 1, self.action_size)))
            if np.size(reward) != 1:
                raise UsageError(f"The task's reward has shape {np.shape(reward)}. It must be a single number.")
            trace.append(np.append(state, reward).tobytes())
            if terminated or truncated or not np.isfinite(self.state(observation)).all():
                break
        return trace

    @contextmanager
    def borrow(self) -> Iterator[Env]:
        if not self._renews:
            with super().borrow() as env:
                yield env
            return
        with closing(self._make()) as env:  # `self.env` never plays. It holds the statistics between episodes.
            for new, old in zip(normalisers.find(env), normalisers.find(self.env), strict=True):
                new.update_running_mean = old.update_running_mean
            normalisers.restore(env, normalisers.statistics(self.env))
            yield env
            normalisers.restore(self.env, normalisers.statistics(env))
