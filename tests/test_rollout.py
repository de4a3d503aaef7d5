from functools import partial
from threading import Barrier, get_ident

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st
from toys import Point, context_of

from acn_lib.algorithm import baseline, evolution
from acn_lib.algorithm.context import ROLLOUT_THREADS
from acn_lib.algorithm.rollout import noiseless_returns, play_episode
from acn_lib.algorithm.task import Interface, Task
from acn_lib.errors import UsageError

STATE = Box(-1, 1, (2,))


class Scripted(Point):
    """It falls on the given step of each episode in turn."""

    def __init__(self, falls):
        super().__init__()
        self.falls = iter(falls)

    def reset(self, **arguments):
        self.steps, self.fall = 0, next(self.falls)
        return super().reset(**arguments)

    def step(self, action):
        position, reward, *_ = super().step(action)
        return position, reward, self.steps == self.fall, False, {}


def test_a_time_limit_bootstraps_and_a_fall_does_not_in_every_episode():
    context = context_of("td3", lambda: gym.wrappers.TimeLimit(Scripted([None, 2, None, 4]), 4))
    state = baseline.start(context)
    for _ in range(4):
        state = baseline.step(state, context)
    rows = state.replay.rows[: state.env_steps]
    assert rows[:, 5].tolist() == [1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 0]
    # Also at an episode's end, the next state is where the action led, and not the next episode's start.
    np.testing.assert_allclose(rows[:, 6:], rows[:, :2] + 0.2 * rows[:, 2:4], atol=1e-6)


def test_asymmetric_bounds_are_reached_at_both_ends():
    interface = Interface(STATE, Box(np.array([0, -3], np.float32), np.array([1, 5], np.float32)))
    assert interface.action(np.array([[-1, -1], [1, 1], [0, 0]], np.float32)).tolist() == [[0, -3], [1, 5], [0.5, 1]]


@given(
    st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.floats(-1, 1, width=32), st.sampled_from([np.float32, np.float64])
)
def test_every_action_lies_in_its_space(low, width, unit, dtype):
    space = Box(np.full((2, 3), low, dtype), np.full((2, 3), low + width, dtype), dtype=dtype)
    assert Interface(STATE, space).action(np.full(6, unit, np.float32)) in space


def test_noisy_actions_reach_the_bounds_and_are_stored_in_unit_range():
    seen = []

    class Wide(Point):
        action_space = Box(np.array([0, -3], np.float32), np.array([1, 5], np.float32))

        def step(self, action):
            seen.append(action)
            return super().step(action)

    state = evolution.start(context_of(env=Wide, episode_cap=20, exploration_noise=2))
    assert (np.min(seen, axis=0).tolist(), np.max(seen, axis=0).tolist()) == ([0, -3], [1, 5])
    np.testing.assert_allclose(state.replay.rows[: len(seen), 2:4], (np.array(seen) - [0.5, 1]) / [0.5, 4], atol=1e-6)


def test_a_task_with_no_time_limit_is_cut_and_bootstraps():
    episode = play_episode(Task(Point, episode_cap=7), lambda _: np.zeros(2, np.float32), np.random.default_rng(0))
    assert episode.rows[:, 5].tolist() == [1] * 7


def test_only_stock_mujoco_tasks_run_side_by_side():
    hopper = partial(gym.make, "Hopper-v5")
    tasks = [Task(hopper, is_stock=True), Task(hopper), Task(Point, is_stock=True)]
    assert [task.threadable for task in tasks] == [True, False, False]


def test_rollouts_take_few_of_many_threads():
    context, together = context_of(threads=16), Barrier(ROLLOUT_THREADS, timeout=60)
    context.task.threadable = True

    def thread_of(_):
        together.wait()
        return get_ident()

    assert len(set(context.map_rollouts(thread_of, range(4 * ROLLOUT_THREADS)))) == ROLLOUT_THREADS


def test_dict_observations_are_flattened():
    interface = Interface(Dict(gear=Discrete(3), position=STATE), STATE)
    assert interface.state({"position": np.array([0.5, -0.5]), "gear": 1}).tolist() == [0, 1, 0, 0.5, -0.5]


@pytest.mark.parametrize(("space", "cause"), [(Discrete(2), "not continuous"), (Box(-np.inf, 1, (1,)), "unbounded")])
def test_other_action_spaces_are_refused(space, cause):
    with pytest.raises(UsageError, match=cause):
        Interface(STATE, space)


@pytest.mark.parametrize(("variant", "algorithm"), [("acn", evolution), ("td3", baseline)])
def test_the_step_count_equals_the_calls_of_env_step(variant, algorithm):
    env = Scripted(np.random.default_rng(0).integers(3, 30, 1000))
    calls, step = [], env.step
    env.step = lambda action: calls.append(1) or step(action)
    context = context_of(variant, lambda: env, episode_cap=20)
    state = algorithm.start(context)
    for _ in range(3):
        state = algorithm.step(state, context)
    assert state.env_steps == len(calls) == state.replay.added


def test_tests_have_no_noise_and_seeds_of_their_own():
    quiet, noisy = context_of(exploration_noise=0), context_of(exploration_noise=1)
    actor = evolution.start(quiet).actor
    returns = noiseless_returns(actor, quiet, 100)
    assert returns == noiseless_returns(actor, noisy, 100) != noiseless_returns(actor, quiet, 200)
    assert len(set(returns)) == 2
