import os
import subprocess
import sys

import numpy as np
import pytest
from equivalence import TOLERANCE, assert_trains_as_reference, learners_of
from hypothesis import given
from hypothesis import strategies as st
from toys import context_of, flat

from acn_lib.algorithm import evolution
from acn_lib.algorithm.td3 import Batches, Phase
from acn_lib.backends import make_backend, trial
from acn_lib.config import ACNSettings, TD3Settings

SHAPES = [(64,), (5,), (33, 7), (136, 72), (13, 70, 9), (9, 17, 5, 11)]


@pytest.mark.parametrize("hidden", SHAPES, ids=str)
@pytest.mark.parametrize("sizes", [(17, 6), (3, 1)], ids=str)
def test_training_matches_the_reference(hidden, sizes):
    assert_trains_as_reference(make_backend("compiled"), [(hidden, hidden)], sizes, TD3Settings())


@pytest.mark.parametrize(
    "changes",
    [
        {"layer_norm": False},
        {"batch_size": 1},
        {"batch_size": 37, "policy_delay": 3},
        {
            "batch_size": 256,
            "policy_delay": 1,
            "tau": 0.3,
            "discount": 0.5,
            "target_noise": 1,
            "target_noise_clip": 0.8,
        },
    ],
    ids=str,
)
def test_other_settings_match_with_an_actor_and_critics_of_different_depth(changes):
    shapes = [((21,), (12, 30)), ((8, 9, 10), (67,))]
    assert_trains_as_reference(make_backend("compiled"), shapes, (70, 17), TD3Settings(**changes))


@pytest.mark.parametrize("optimizer", [("sgd", 0.1, 1), ("sgd", 0.01, 0), ("adam", 1e-3, 1), ("adam-cosine", 1e-3, 1)])
@pytest.mark.parametrize("hidden", [(7,), (33, 7), (13, 70, 9), (9, 17, 5, 11)], ids=str)
@pytest.mark.parametrize("sizes", [(17, 6), (3, 1)], ids=str)
def test_distillation_matches_the_reference(optimizer, hidden, sizes):
    settings = ACNSettings(**dict(zip(("distill_optimizer", "distill_learning_rate", "distill_clip"), optimizer)))  # noqa: B905
    student, teacher = (one.agent for one in learners_of([(hidden, hidden), ((6,), (6,))], sizes, settings))
    replay = trial.random_replay(sizes, 300)
    indices = replay.draw((8, 100), np.random.default_rng(0))
    for start, parent in zip(student.networks[:2], teacher.networks, strict=False):
        ours, wanted = start.copy(), start.copy()
        losses = make_backend("compiled").distill(ours, parent, replay, indices, settings)
        expected = make_backend("reference").distill(wanted, parent, replay, indices, settings)
        np.testing.assert_allclose(losses, expected, rtol=1e-3)
        np.testing.assert_allclose(ours.params, wanted.params, rtol=0, atol=TOLERANCE)
        assert np.abs(ours.params - start.params).max() > TOLERANCE


@given(st.lists(st.integers(3, 70), min_size=1, max_size=4), st.integers(1, 40), st.integers(1, 20), st.booleans())
def test_acting_matches_the_reference(hidden, states, actions, layer_norm):
    settings = TD3Settings(layer_norm=layer_norm, output_init_scale=3)
    actor = learners_of([(hidden, hidden)], (states, actions), settings)[0].agent.actor
    state = np.random.default_rng(0).standard_normal(states, np.float32)
    np.testing.assert_allclose(make_backend("compiled").actor(actor)(state), actor(state), atol=2e-5)


def test_threads_do_not_change_the_bits_at_400_300():
    ends = []
    for threads in (1, 2):
        context = context_of(
            env="Hopper-v5", threads=threads, hidden=(400, 300), batch_size=100, growth_probability=0.5
        )
        state = evolution.step(evolution.start(context), context)
        ends.append([(one.fitness, flat(one.agent).tobytes()) for one in state.population])
    assert ends[0] == ends[1]


def test_an_empty_and_a_warm_cache_give_the_same_bits(tmp_path):
    program = """
import hashlib, toys
from acn_lib.algorithm import evolution
from acn_lib.backends.compiled import entry
context = toys.context_of(hidden=(400, 300), batch_size=100, growth_probability=0.5)
state = evolution.step(evolution.start(context), context)
print(hashlib.sha256(b"".join(toys.flat(one.agent).tobytes() for one in state.population)).hexdigest())
print([sum(function.stats.cache_hits.values()) for function in (entry.train, entry.distill, entry.act)])
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    cold, warm = (subprocess.check_output([sys.executable, "-c", program], env=env, text=True) for _ in range(2))
    assert (cold.splitlines()[1], warm.splitlines()[1]) == ("[0, 0, 0]", "[1, 1, 1]")
    assert cold.splitlines()[0] == warm.splitlines()[0]


def test_the_callers_arithmetic_keeps_its_denormals():
    trial.seconds_per_update(make_backend("compiled"), (3, 1), ACNSettings(), budget=0)
    assert (np.array([1e-30], np.float32) * np.float32(1e-10)).view(np.int32)[0] != 0


def test_unchecked_code_is_never_handed_what_does_not_fit():
    backend, settings, replay = make_backend("compiled"), ACNSettings(), trial.random_replay((3, 1), 50)
    (learner,) = trial.fresh_learners((3, 1), settings, 1)
    beyond = Batches(np.full((1, 100), 50), np.zeros((1, 100, 1), np.float32))
    with pytest.raises(IndexError, match="does not hold"):
        backend.train([Phase(learner, [beyond])], replay, settings)
    with pytest.raises(ValueError, match="do not fit this replay"):
        trial.train_for(1, backend, [learner], trial.random_replay((4, 1), 50), settings)
    with pytest.raises(ValueError, match="takes 3 numbers"):
        backend.actor(learner.agent.actor)(np.zeros(2, np.float32))
