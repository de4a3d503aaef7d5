"""Anybody's task, tried before training: what would fail later is refused now, by its cause.

The trial plays on the instance that will train. A spare one could take a simulator's connection or a log with it.
"""

import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from acn_lib import display
from acn_lib.algorithm.task import Task, as_number, layers
from acn_lib.errors import UsageError
from acn_lib.policy import normalisers
from acn_lib.policy.normalisers import Env
from acn_lib.policy.opened import opened_files

TRIAL_STEPS = 100
PATIENCE = 50_000  # Steps after which a task with no time limit is taken to go on for ever.
LARGEST_BOUND = 1e30  # Beyond this, a bound only stands for infinity.


class CheckedTask(Task):
    """A task, with what its trial showed."""

    def __init__(self, make: Callable[[], Env], episode_cap: int | None, is_stock: bool = False) -> None:
        self.trace: Any = None  # A short episode's observations and rewards, if its seed decides them.
        self.keeps_state = False
        self.step_seconds = 0.0
        self.caveat = ""
        with ExitStack() as on_refusal:
            with opened_files() as self.files:
                super().__init__(make, episode_cap, is_stock)
            on_refusal.callback(self.close)
            if np.abs([self._low, self._high]).max() > LARGEST_BOUND:
                raise UsageError(f"The action space {self.action_space} is as good as unbounded. Give it real bounds.")
            try:
                if normalisers.find(self.env):
                    self.env = self._idle[0] = normalisers.Watched(self.env)
                with normalisers.frozen(self.env):
                    self._try_episodes()
                    if self.episode_cap and not episode_cap:
                        self._find_the_end()
            except UsageError:
                raise
            except (TypeError, ValueError, IndexError, KeyError) as error:
                raise UsageError(
                    f"The task cannot play an episode ({error!r}). Check any env_kwargs, that reset returns the "
                    "observation and an info, and that step returns five values and not the old gym's four."
                ) from None
            except Exception:  # A task that fails in another way will fail in its own run, alone.
                pass
            on_refusal.pop_all()

    def _try_episodes(self) -> None:
        """The seeds 0, 1 and 0. If the last episode differs from the first, something outlives a reset."""
        steps, start = min(TRIAL_STEPS, self.longest_episode), time.perf_counter()
        with opened_files() as files:
            first, _ = self._play(0, steps)
        self.step_seconds = (time.perf_counter() - start) / len(first)
        counters = self._counters()
        self._play(1, steps)
        again, _ = self._play(0, steps)
        if np.array_equal(first, again, equal_nan=True):
            self.trace, self.files = first, files | self.files
        self.keeps_state = self.trace is None or counters != self._counters()

    def _counters(self) -> list[int]:
        """The whole numbers in the layers that the user wrote. A slow curriculum shows only here."""
        own = [layer for layer in layers(self.env) if not type(layer).__module__.startswith(("gymnasium.", "acn_lib."))]
        return [value for layer in own for value in vars(layer).values() if isinstance(value, int)]

    def _find_the_end(self) -> None:
        """A task with no TimeLimit may still end its episodes itself, and then it is left to."""
        if self.step_seconds * PATIENCE > 60:
            waiting = display.duration(self.step_seconds * PATIENCE)
            warnings.warn(
                f"Finding where an episode ends may take {waiting}. To skip it, give episode_cap.", stacklevel=1
            )
        trace, truncated = self._play(0, PATIENCE)
        if truncated:
            self.longest_episode, self.episode_cap = len(trace), 10 * PATIENCE
            return
        if len(trace) < PATIENCE:  # A better policy may never fall, so there must be some limit.
            self.episode_cap = 10 * max(len(trace), self.longest_episode)
        self.caveat = f"has no time limit, so its episodes end after {self.episode_cap:,} steps at most (episode_cap)"

    def _play(self, seed: int, most: int) -> tuple[Any, bool]:
        """Random actions. Gives a row of state and reward for each step, and whether the task truncated the episode."""
        rng, trace, truncated = np.random.default_rng(seed), [], False
        observation, _ = self.env.reset(seed=seed)
        for _ in range(most):
            if (state := self.state(observation)).size != self.state_size:
                raise UsageError(f"An observation of {state.size} numbers does not fit {self.observation_space}.")
            action = self.action(rng.uniform(-1, 1, self.action_size))
            observation, reward, terminated, truncated, _ = self.env.step(action)
            trace.append((*state.tolist(), as_number(reward)) if most <= TRIAL_STEPS else ())
            if terminated or truncated or not np.isfinite(self.state(observation)).all():
                break
        return np.array(trace), truncated
