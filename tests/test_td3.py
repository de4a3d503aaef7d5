"""The specification of TD3 and the baseline's loop."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import context_of, flat

from acn_lib.algorithm import baseline, td3
from acn_lib.algorithm.network import Agent, Network, new_agent
from acn_lib.algorithm.replay import Replay
from acn_lib.backends import BACKENDS, make_backend, trial
from acn_lib.config import TD3Settings


def line(*params, squash=False):
    """One hidden node with no LayerNorm: its weights and bias, then the output's weight and bias."""
    return Network((len(params) - 3, 1, 1), np.array(params, np.float32), False, squash)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("alive", "normal", "target"), [(1, 1, 2.1), (1, 9, 2.25), (1, -9, 1.75), (0, 1, 1)])
def test_a_worked_example_of_the_target(backend, alive, normal, target):
    """The actor gives 0, Q1 = s + a + 1 and Q2 = s + a. So the target is 1 + 0.5 × alive × (2 + clipped noise)."""
    settings = TD3Settings(layer_norm=False, batch_size=1, discount=0.5)
    learner = td3.Learner.fresh(Agent(line(0, 0, 0, 0, squash=True), (line(1, 1, 0, 1, 1), line(1, 1, 0, 1, 0))))
    replay = Replay(1, 1, 1)
    replay.add(np.array([[3, 0.5, 1, alive, 2]], np.float32))
    batches = td3.Batches(np.zeros((1, 1), np.int64), np.full((1, 1, 1), normal, np.float32))
    make_backend(backend).train([td3.Phase(learner, [batches])], replay, settings)
    # Adam's first average is a tenth of the gradient, which for the output's bias is twice the error.
    errors = [moments[0, -1] / 0.2 for moments in learner.moments[1:]]
    assert errors == pytest.approx([4.5 - target, 3.5 - target], abs=1e-5)


def test_the_actor_and_the_targets_move_on_every_second_update():
    settings, replay = TD3Settings(hidden=(8,)), trial.random_replay((3, 2))
    (learner,) = trial.fresh_learners((3, 2), settings, 1)
    start = learner.agent.copy()
    trial.train_for(1, make_backend("reference"), [learner], replay, settings)
    assert np.array_equal(learner.agent.actor.params, start.actor.params)
    assert np.array_equal(flat(learner.target), flat(start))
    trial.train_for(1, make_backend("reference"), [learner], replay, settings)
    assert not np.array_equal(learner.agent.actor.params, start.actor.params)
    np.testing.assert_allclose(flat(learner.target), 0.995 * flat(start) + 0.005 * flat(learner.agent), atol=2e-7)


def test_target_noise_differs_per_element():
    replay = trial.random_replay((3, 4))
    noise = np.concatenate(
        [chunk.noise for chunk in td3.draw_batches(250, replay, TD3Settings(), np.random.default_rng(0))]
    )
    assert noise.shape == (250, 100, 4)
    assert len(np.unique(noise)) > 0.99 * noise.size
    np.testing.assert_allclose(np.cov(noise.reshape(-1, 4).T), np.eye(4), atol=0.03)


def test_initialisation_is_he_normal_with_a_small_output_layer():
    first, second, output = new_agent(50, 6, TD3Settings(), np.random.default_rng(0)).actor.layers()
    spreads = [layer.weight.std() for layer in (first, second, output)]
    assert spreads == pytest.approx([(2 / 50) ** 0.5, (2 / 400) ** 0.5, 0.1 * (2 / 300) ** 0.5], rel=0.05)
    assert not first.bias.any() and (first.gain == 1).all() and output.gain is None


@given(st.integers(1, 12), st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_the_replay_keeps_the_newest_rows(capacity, lengths):
    replay, numbers = Replay(capacity, 1, 1), np.arange(sum(lengths), dtype=np.float32)
    for part in np.split(numbers, np.cumsum(lengths)[:-1]):
        replay.add(np.repeat(part[:, None], 5, axis=1))
    assert sorted(replay.rows[: len(replay), 0]) == numbers[-capacity:].tolist()
    assert replay.draw(50, np.random.default_rng(0)).max() < len(replay)


def run_baseline(episodes, variant="td3", **changes):
    context = context_of(variant, **changes)
    state = baseline.start(context)
    for _ in range(episodes):
        state = baseline.step(state, context)
    return state


def test_the_baseline_acts_at_random_for_exactly_its_first_steps():
    state = run_baseline(4, random_steps=70, exploration_noise=0, updates_per_step=0)
    rows = state.replay.rows[:80]
    assert (np.abs(state.actor(rows[:, :2]) - rows[:, 2:4]).max(axis=1) < 1e-5).tolist() == [False] * 70 + [True] * 10


@pytest.mark.parametrize(("rate", "updates"), [(1, 60), (2.5, 150)])
def test_updates_follow_the_steps(rate, updates):
    assert run_baseline(3, updates_per_step=rate).updates == updates


@pytest.mark.parametrize(("kind", "adam", "target"), [("optimizer", 1, 0), ("target", 0, 1), ("both", 1, 1)])
def test_appendix_d_resets_just_what_it_names(kind, adam, target):
    plain, reset = run_baseline(2).learner, run_baseline(2, f"td3-reinit-{kind}", reinit_interval=40).learner
    assert np.array_equal(flat(reset.agent), flat(plain.agent))
    assert np.array_equal(flat(reset.target), flat(reset.agent if target else plain.target))
    assert (reset.critic_steps, any(moments.any() for moments in reset.moments)) == ((0, False) if adam else (40, True))


def test_a_reset_comes_on_its_update_even_inside_an_episode():
    learner = run_baseline(2, "td3-reinit-optimizer", reinit_interval=33).learner
    assert (learner.updates, learner.critic_steps) == (40, 7)


def test_settings_are_frozen_and_checked_when_replaced():
    with pytest.raises(ValueError, match="discount must be from 0 to 1"):
        replace(TD3Settings(), discount=1.5)
