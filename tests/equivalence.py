"""Holding a backend against the specification, on the same batches."""

from dataclasses import replace

import numpy as np

from acn_lib.algorithm.network import Agent, new_agent
from acn_lib.algorithm.td3 import Learner
from acn_lib.backends import make_backend, trial

TOLERANCE = 1e-4


def learners_of(shapes, sizes, settings):
    """A learner for each pair of topologies, with gains and biases moved off their first values."""
    learners = []
    for seed, (for_actor, for_critics) in enumerate(shapes):
        rng = np.random.default_rng(seed)
        first, second = (
            new_agent(*sizes, replace(settings, hidden=hidden), rng) for hidden in (for_actor, for_critics)
        )
        agent = Agent(first.actor, second.critics)
        for network in agent.networks:
            network.params[:] += rng.normal(0, 0.02, network.params.size)
        learners.append(Learner.fresh(agent))
    return learners


def assert_trains_as_reference(backend, shapes, sizes, settings, phases=(3, 4)):
    replay = trial.random_replay(sizes, 300)
    ours, wanted, untrained = (learners_of(shapes, sizes, settings) for _ in range(3))
    for updates in phases:
        trial.train_for(updates, backend, ours, replay, settings)
        trial.train_for(updates, make_backend("reference"), wanted, replay, settings)
    for one, other, start in zip(ours, wanted, untrained, strict=True):
        assert (one.updates, one.actor_steps, one.critic_steps) == (
            other.updates,
            other.actor_steps,
            other.critic_steps,
        )
        for net, twin in zip(*(x.agent.networks + x.target.networks for x in (one, other)), strict=True):
            np.testing.assert_allclose(net.params, twin.params, rtol=0, atol=TOLERANCE)
        for moments, twin in zip(one.moments, other.moments, strict=True):
            np.testing.assert_allclose(moments, twin, rtol=0, atol=TOLERANCE)
            for row, twin_row in zip(moments, twin, strict=True):  # Adam's squares are far under the tolerance.
                assert np.abs(row - twin_row).max() <= 1e-3 * np.abs(twin_row).max()
        assert np.abs(one.agent.actor.params - start.agent.actor.params).max() > 10 * TOLERANCE
