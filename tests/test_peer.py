"""TD3's update against an implementation that we did not write. It needs the `bench` extra."""

import numpy as np
import pytest
import torch
from toys import flat

from acn_lib.algorithm import td3
from acn_lib.algorithm.network import new_agent
from acn_lib.backends import BACKENDS, make_backend
from acn_lib.config import TD3Settings
from acn_lib.policy.environments import make_env
from benchmarks.common import real_replay, task_of

sb3 = pytest.importorskip("stable_baselines3", reason="needs the peers, which `make bench` installs")

ENV, UPDATES = "Walker2d-v5", 20
SETTINGS = TD3Settings(layer_norm=False)  # The peer has none.


def vector(*modules):
    return torch.cat([torch.nn.utils.parameters_to_vector(module.parameters()) for module in modules]).numpy(force=True)


@pytest.fixture(scope="module")
def peer():
    """An agent, a replay with falls in it, the batches that Stable-Baselines3 drew, and where they took the agent."""
    task = task_of(ENV)
    replay, agent = real_replay(task), new_agent(task.state_size, task.action_size, SETTINGS, np.random.default_rng(0))
    model = sb3.TD3("MlpPolicy", make_env(ENV, {}), buffer_size=len(replay), device="cpu")  # Its own defaults.
    model.set_logger(sb3.common.logger.Logger(None, []))
    for actor, critics in ((model.actor, model.critic), (model.actor_target, model.critic_target)):
        for module, network in zip([actor, *critics.q_networks], agent.networks, strict=True):
            torch.nn.utils.vector_to_parameters(torch.tensor(network.params), module.parameters())
    fields = np.split(replay.rows, np.cumsum(replay.field_sizes)[:-1], axis=1)
    for state, action, reward, alive, next_state in zip(*fields, strict=True):
        model.replay_buffer.add(state, next_state, action, reward, 1 - alive, [{}])

    indices = replay.draw((UPDATES, SETTINGS.batch_size), np.random.default_rng(1))
    assert not fields[3][indices].all()
    draws = iter(indices)
    model.replay_buffer.sample = lambda *_, **__: model.replay_buffer._get_samples(next(draws))
    torch.manual_seed(2)
    noise = np.stack([torch.randn(SETTINGS.batch_size, task.action_size) for _ in range(UPDATES)])
    torch.manual_seed(2)
    model.train(UPDATES, SETTINGS.batch_size)
    ends = vector(model.actor, model.critic), vector(model.actor_target, model.critic_target)
    return agent, replay, td3.Batches(indices, noise), ends


def gaps(peer, backend, settings):
    """How far our live and target weights end from the peer's, as a share of how far those moved."""
    agent, replay, batches, ends = peer
    learner = td3.Learner.fresh(agent)
    make_backend(backend).train([td3.Phase(learner, [batches])], replay, settings)
    pairs = zip((learner.agent, learner.target), ends, strict=True)
    return [np.abs(flat(ours) - theirs).mean() / np.abs(theirs - flat(agent)).mean() for ours, theirs in pairs]


@pytest.mark.parametrize("backend", BACKENDS)
def test_updates_end_where_those_of_stable_baselines3_do(peer, backend):
    assert max(gaps(peer, backend, SETTINGS)) < 1e-3


@pytest.mark.parametrize("change", [{"discount": 0.98}, {"target_noise": 0.1}, {"tau": 0.0055}, {"policy_delay": 1}])
def test_the_comparison_notices_a_wrong_setting(peer, change):
    assert max(gaps(peer, "compiled", TD3Settings(layer_norm=False, **change))) > 1e-3
