import os
import subprocess
import sys

import equivalence
import numpy as np
import pytest
from equivalence import TOLERANCE, assert_trains_as_reference, learners_of
from hypothesis import given
from hypothesis import strategies as st
from toys import context_of, flat

from acn_lib.algorithm import evolution
from acn_lib.algorithm.td3 import Batches, Learner, Phase, draw_batches
from acn_lib.backends import make_backend, trial
from acn_lib.backends.compiled import memory
from acn_lib.config import ACNSettings, TD3Settings

SHAPES = [(64,), (5,), (33, 7), (136, 72), (13, 70, 9), (9, 17, 5, 11)]
# Several strips and blocks: of odd widths, of a width that is padded further, and between narrow layers.
WIDE_SHAPES = [(400, 300), (257, 129), (130, 256), (131, 253, 170), (20, 200, 177, 9)]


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
@pytest.mark.parametrize("hidden", [(7,), (33, 7), (13, 70, 9), (9, 17, 5, 11), (131, 253, 170)], ids=str)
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


@pytest.mark.parametrize("hidden", WIDE_SHAPES, ids=str)
@pytest.mark.parametrize("changes", [{}, {"layer_norm": False}, {"batch_size": 1}, {"batch_size": 37}], ids=str)
def test_wide_training_matches_the_reference(hidden, changes):
    assert_trains_as_reference(make_backend("compiled"), [(hidden, hidden)], (17, 6), TD3Settings(**changes))


@pytest.mark.parametrize("hidden", WIDE_SHAPES, ids=str)
@pytest.mark.parametrize("batch_size", [128, 192, 256])
def test_gradients_match_the_reference_on_large_batches(hidden, batch_size):
    """Adam would scale up the rounding errors of a few weights, so this looks at its averages after one step."""
    settings, replay, means = TD3Settings(batch_size=batch_size, policy_delay=1), trial.random_replay((17, 6)), []
    for name in ("compiled", "reference"):
        (learner,) = learners_of([(hidden, hidden)], (17, 6), settings)
        trial.train_for(1, make_backend(name), [learner], replay, settings)
        means.append([moments[0] for moments in learner.moments])
    for ours, wanted in zip(*means, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


def test_every_size_of_a_strip_matches_the_reference():
    shapes = [((width, width + 1), (width + 2, width)) for width in range(6, 170, 8)]
    assert_trains_as_reference(make_backend("compiled"), shapes, (5, 2), TD3Settings(batch_size=20), phases=[2])


def test_layer_norm_stays_accurate_when_the_mean_dwarfs_the_spread():
    settings, replay = ACNSettings(), trial.random_replay((17, 6))
    student, teacher = (one.agent.actor for one in learners_of([((70,), (6,))] * 2, (17, 6), settings))
    teacher.layers()[0].bias[:] += 1000
    indices = replay.draw((1, 100), np.random.default_rng(0))
    ours, wanted = (
        make_backend(name).distill(student.copy(), teacher, replay, indices, settings)
        for name in ("compiled", "reference")
    )
    np.testing.assert_allclose(ours, wanted, rtol=1e-3)


def test_a_wide_network_trains_beside_a_narrow_one():
    shapes = [((21,), (260, 256)), ((256, 140), (67,))]
    assert_trains_as_reference(make_backend("compiled"), shapes, (70, 17), TD3Settings())


@pytest.mark.parametrize("shift", [-20, 20], ids=["all dead", "all active"])
def test_a_sparse_layer_matches_the_reference_whatever_share_of_its_inputs_is_active(shift, monkeypatch):
    def shifted(*arguments):
        (learner,) = learners_of(*arguments)
        for network in learner.agent.actor, learner.agent.critics[1]:  # The actor needs the first critic's slope.
            network.layers()[0].shift[:] += shift
        return [Learner.fresh(learner.agent)]

    monkeypatch.setattr(equivalence, "learners_of", shifted)
    assert_trains_as_reference(make_backend("compiled"), [((257, 129), (257, 129))], (17, 6), TD3Settings())


def test_where_a_phase_is_cut_does_not_change_the_bits():
    settings, replay, ends = TD3Settings(hidden=(131, 253, 170)), trial.random_replay((17, 6)), []
    ((indices, noise),) = draw_batches(9, replay, settings, np.random.default_rng(0))
    for parts in (1, 3):
        (learner,) = trial.fresh_learners((17, 6), settings, 1)
        for batches in map(Batches, np.split(indices, parts), np.split(noise, parts)):
            make_backend("compiled").train([Phase(learner, [batches])], replay, settings)
        ends.append(np.concatenate([flat(learner.agent), flat(learner.target), *learner.moments], axis=None).tobytes())
    assert ends[0] == ends[1]


@pytest.mark.parametrize("layer_norm", [True, False])
def test_a_sparse_layer_does_not_skip_a_nan(layer_norm):
    settings = TD3Settings(layer_norm=layer_norm)
    (learner,) = trial.fresh_learners((17, 6), settings, 1)
    learner.target.critics[0].layers()[0].bias[-1] = np.nan
    trial.train_for(1, make_backend("compiled"), [learner], trial.random_replay((17, 6)), settings)
    assert np.isnan(learner.agent.critics[1].params).any()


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


def test_what_the_workspace_held_before_changes_no_bit(monkeypatch):
    """Padding and spare rows are read, but must never reach a result."""

    def spoilt_workspace(*arguments):
        work = memory.workspace(*arguments)
        for name in set(work._fields) - {"gradient", "ones_and_zeros"}:
            getattr(work, name)[:] = np.nan
        return work

    ends, replay, shapes = [], trial.random_replay((17, 6)), [((21,), (70, 30)), ((256, 67), (9, 256, 5))]
    for workspace in (memory.workspace, spoilt_workspace):
        monkeypatch.setattr("acn_lib.backends.compiled.workspace", workspace)
        learners = []
        for settings in (TD3Settings(batch_size=37), TD3Settings(layer_norm=False)):
            learners += learners_of(shapes, (17, 6), settings)
            trial.train_for(4, make_backend("compiled"), learners[-2:], replay, settings)
        student, teacher = (learner.agent.actor for learner in learners[:2])
        indices = replay.draw((3, 37), np.random.default_rng(0))
        losses = make_backend("compiled").distill(student, teacher, replay, indices, ACNSettings())
        ends.append(np.concatenate([losses, *(flat(learner.agent) for learner in learners)]))
    assert np.isfinite(ends[0]).all()
    np.testing.assert_array_equal(*ends)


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
