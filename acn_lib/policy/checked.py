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
        steps = min(PATIENCE if self.episode_cap is None else TRIAL_STEPS, self.longest_episode)  # Whole, if they end.
        start = time.perf_counter()
        with opened_files() as files:
            first, length, _ = self._play(0, steps)
        self.step_seconds = (time.perf_counter() - start) / length
        counters = self._counters()
        self._play(1, steps)
        again, _, _ = self._play(0, steps)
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
        _, length, truncated = self._play(0, PATIENCE)
        if truncated:
            self.longest_episode, self.episode_cap = length, 10 * PATIENCE
            return
        if length < PATIENCE:  # A better policy may never fall, so there must be some limit.
            self.episode_cap = 10 * max(length, self.longest_episode)
        self.caveat = f"has no time limit, so its episodes end after {self.episode_cap:,} steps at most (episode_cap)"

    def _play(self, seed: int, most: int) -> tuple[Any, int, bool]:
        """Random actions. Gives the first steps' states and rewards, the length, and whether the task truncated it."""
        rng, trace, length, ended = np.random.default_rng(seed), [], 0, False
        observation, _ = self.env.reset(seed=seed)
        while length < most and not ended:
            if (state := self.state(observation)).size != self.state_size:
                raise UsageError(f"An observation of {state.size} numbers does not fit {self.observation_space}.")
            action = self.action(rng.uniform(-1, 1, self.action_size))
            observation, reward, terminated, truncated, _ = self.env.step(action)
            length += 1
            ended = terminated or truncated or not np.isfinite(self.state(observation)).all()
            if length <= TRIAL_STEPS:
                trace.append(np.append(state, np.float64(as_number(reward))))
        return np.array(trace), length, truncated
