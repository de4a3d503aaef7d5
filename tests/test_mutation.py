from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from equivalence import learners_of
from scipy import stats
from toys import context_of, flat

from acn_lib.algorithm import mutation
from acn_lib.algorithm.distillation import learning_rates
from acn_lib.algorithm.network import Network
from acn_lib.algorithm.td3 import Learner
from acn_lib.backends import make_backend, trial
from acn_lib.config import ACNSettings

SETTINGS, REPLAY = ACNSettings(), trial.random_replay((2, 2))


def agent_of(actor, critics):
    return learners_of([(actor, critics)], (2, 2), SETTINGS)[0].agent


def test_the_defaults_are_table_2():
    names = "population_size elite_fraction tournament_size growth_probability add_layer_probability node_counts"
    names += " distill_updates distill_batch_size distill_learning_rate safe_mutation_batch_size safe_mutation_sd"
    values = [20, 0.05, 3, 0.2, 0.2, (4, 8, 16, 32), 500, 100, 0.1, 1500, 0.1]
    assert [getattr(SETTINGS, name) for name in names.split()] == values


def test_operator_frequencies_match_table_2(monkeypatch):
    monkeypatch.setattr(mutation, "safe_mutation", lambda actor, *_: actor)
    monkeypatch.setattr(mutation, "_errors", lambda *_: ())
    context, parent, rng = context_of(distill_updates=0), agent_of((5,), (5,)), np.random.default_rng(0)
    counts = Counter(mutation.mutate(parent, REPLAY, context, rng).actor.hidden for _ in range(4000))
    shares = {(5,): 0.8, (5, 5): 0.04, (9,): 0.04, (13,): 0.04, (21,): 0.04, (37,): 0.04}
    assert counts.keys() == shares.keys()
    assert stats.chisquare([counts[shape] for shape in shares], [4000 * p for p in shares.values()]).pvalue > 0.01


def test_a_new_layer_repeats_each_networks_own_last_width():
    child = mutation.add_layer(agent_of((6, 9), (7,)), SETTINGS, np.random.default_rng(0))
    assert [network.hidden for network in child.networks] == [(6, 9, 9), (7, 7), (7, 7)]


def test_new_nodes_go_to_the_same_layer_or_to_the_critics_last():
    parent, settings = agent_of((6, 6, 6), (7, 7)), ACNSettings(node_counts=[4])
    children = [mutation.add_nodes(parent, settings, np.random.default_rng(seed)) for seed in range(20)]
    shapes = {(child.actor.hidden, child.critics[1].hidden) for child in children}
    assert shapes == {((10, 6, 6), (11, 7)), ((6, 10, 6), (7, 11)), ((6, 6, 10), (7, 11))}


@pytest.mark.parametrize("grow", [mutation.add_layer, mutation.add_nodes])
def test_growth_keeps_the_parents_weights(grow):
    parent = agent_of((6, 9), (7,))
    for old, new in zip(parent.networks, grow(parent, SETTINGS, np.random.default_rng(0)).networks, strict=True):
        for depth in (0, -1):
            weight = old.layers()[depth].weight
            assert np.array_equal(new.layers()[depth].weight[: len(weight), : weight.shape[1]], weight)


@pytest.mark.parametrize("backend", ["reference", "compiled"])
@pytest.mark.parametrize("grow", [mutation.add_layer, mutation.add_nodes])
def test_a_grown_network_trains_all_of_its_parameters(grow, backend):
    grown = grow(agent_of((8,), (8,)), SETTINGS, np.random.default_rng(1))
    learner = Learner.fresh(grown)
    trial.train_for(20, make_backend(backend), [learner], REPLAY, SETTINGS)
    assert (flat(learner.agent) != flat(grown)).all()


def test_distillation_brings_a_child_back_to_its_parent():
    context = context_of(growth_probability=1, add_layer_probability=1, distill_updates=500)
    parent = agent_of((16,), (16,))
    before = flat(parent)
    child = mutation.mutate(parent, REPLAY, context, np.random.default_rng(0))
    actor_before, actor_after, critic_before, critic_after = child.distill_errors
    assert actor_after < actor_before / 10 and critic_after < critic_before / 3
    states = REPLAY.rows[:, :2]
    assert np.mean((child.actor(states) - parent.actor(states)) ** 2) == pytest.approx(actor_after, rel=0.5)
    assert np.array_equal(flat(parent), before)


def test_distillations_rate_falls_in_a_straight_line_unless_it_is_constant():
    assert learning_rates(4, ACNSettings()) == pytest.approx([0.1, 0.075, 0.05, 0.025])
    assert learning_rates(4, ACNSettings(distill_schedule="constant")) == pytest.approx([0.1] * 4)


def test_growth_stops_at_max_parameters():
    context, parent = context_of(growth_probability=1, max_parameters=60), agent_of((6,), (6,))
    assert mutation.mutate(parent, REPLAY, context, np.random.default_rng(0)).mutation == "safe_mutation"


def test_a_worked_example_of_sensitivity():
    """One hidden node h = relu(s) and the outputs 3h and 4h. The states 1 and 2 sum to 3, and are 2 in number."""
    actor = Network((1, 1, 2), np.array([1, 0, 3, 4, 0, 0], np.float32), False, False)
    assert mutation.sensitivity(actor, np.array([[1], [2]], np.float32)).tolist() == [15, 10, 3, 3, 2, 2]


def test_safe_mutation_divides_noise_by_sensitivity_and_clips(monkeypatch):
    actor = Network((1, 1, 1), np.zeros(4, np.float32), False, True)
    monkeypatch.setattr(mutation, "sensitivity", lambda *_: np.array([0, 1e-9, 0.5, 20], np.float32))
    wanted = 0.1 * np.random.default_rng(0).standard_normal(4, np.float32) / [1, 0.01, 0.5, 20]
    for settings, step in [(SETTINGS, wanted.clip(-0.2, 0.2)), (replace(SETTINGS, safe_mutation_clip=0), wanted)]:
        np.testing.assert_allclose(
            mutation.safe_mutation(actor, None, settings, np.random.default_rng(0)).params, step, 1e-6
        )


def test_a_safely_mutated_child_keeps_its_critics():
    parent = agent_of((6,), (7,))
    child = mutation.mutate(parent, REPLAY, context_of(growth_probability=0), np.random.default_rng(0))
    assert child.critics == parent.critics and (child.actor.params != parent.actor.params).all()
