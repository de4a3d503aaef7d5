"""Episodes: noisy ones that fill the replay, and noiseless ones that test a policy."""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from acn_lib.algorithm.context import Context, Purpose
from acn_lib.algorithm.network import Floats, Network
from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.task import OWN_REWARD, Task, as_number
from acn_lib.algorithm.threads import stop_if_cancelled
from acn_lib.config import Settings
from acn_lib.errors import Diverged

Behaviour = Callable[[Floats], Floats]
"""From a state to an action in [-1, 1]."""


class Episode(NamedTuple):
    total_reward: float
    rows: Floats  # One for each step, as the replay stores them.


def play_episode(
    task: Task, behaviour: Behaviour, rng: np.random.Generator, most: int | None = None
) -> Episode:
    """One episode of at ``most`` so many steps, from a start that ``rng`` decides."""
    stop_if_cancelled()
    limits = most, task.episode_cap
    with task.borrow() as env:
        observation, _ = env.reset(seed=int(rng.integers(2**32)))
        states, actions = [task.state(observation)], []
        rewards, own_rewards = list[float](), list[float]()
        terminated = truncated = False
        while not (terminated or truncated or len(rewards) in limits):
            actions.append(action := behaviour(states[-1]).copy())
            if not math.isfinite(action @ action):
                raise Diverged("an observation or an action was not finite")
            outcome = env.step(task.action(action))
            observation, reward, terminated, truncated, info = outcome
            states.append(task.state(observation))
            rewards.append(as_number(reward))
            own_rewards.append(info.get(OWN_REWARD, rewards[-1]))
    alive = np.ones(len(rewards))
    # A time limit is no fall: the value beyond it still counts.
    alive[-1] = not terminated
    visited = np.array(states)
    rows = np.column_stack(
        [visited[:-1], np.array(actions), np.array(rewards), alive, visited[1:]]
    ).astype(np.float32)
    if not np.isfinite(rows).all():
        raise Diverged(
            "an episode had a reward, an observation or an action that is not finite"
        )
    return Episode(float(np.sum(own_rewards, dtype=np.float64)), rows)


def exploring(
    actor: Network, context: Context[Settings], rng: np.random.Generator
) -> Behaviour:
    """The actor with Gaussian noise on its actions."""
    act = context.backend.actor(actor)
    size, noise = context.task.action_size, context.settings.exploration_noise
    draws = (
        row
        for _ in count()
        for row in noise * rng.standard_normal((256, size), np.float32)
    )
    low, high = np.full(size, -1, np.float32), np.full(size, 1, np.float32)
    return lambda state: np.minimum(np.maximum(act(state) + next(draws), low), high)


def uniformly_random(task: Task, rng: np.random.Generator) -> Behaviour:
    """Actions that ignore the state."""
    return lambda _: rng.uniform(-1, 1, task.action_size).astype(np.float32)


def play_at_random(replay: Replay, context: Context[Settings]) -> None:
    """Fill an empty replay with exactly ``random_steps`` steps of random actions."""
    task, rng = context.task, context.rng(Purpose.RANDOM_STEPS)
    while (left := context.settings.random_steps - replay.added) > 0:
        replay.add(play_episode(task, uniformly_random(task, rng), rng, left).rows)


def noiseless_returns(
    actor: Network, context: Context[Settings], env_steps: int
) -> list[float]:
    """The test after ``env_steps`` steps. Its episodes are neither counted nor stored."""

    def play(episode: int) -> float:
        rng = context.rng(Purpose.TEST, env_steps, episode)
        behaviour = context.backend.actor(actor)
        return play_episode(context.task, behaviour, rng).total_reward

    return context.map_rollouts(play, range(context.settings.test_episodes))


def random_policy_return(context: Context[Settings]) -> float:
    """The mean return of random actions, which is the zero of the scale on which tasks are compared."""
    task, rng = context.task, context.rng(Purpose.RANDOM_POLICY)
    episodes = [
        play_episode(task, uniformly_random(task, rng), rng)
        for _ in range(context.settings.test_episodes)
    ]
    return float(np.mean([episode.total_reward for episode in episodes]))
