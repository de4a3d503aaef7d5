"""TD3's update against an implementation that we did not write. record_peer.py stored its inputs and outputs."""

from pathlib import Path

import numpy as np
import pytest
from toys import flat

from acn_lib.algorithm import td3
from acn_lib.algorithm.network import new_agent
from acn_lib.algorithm.replay import Replay
from acn_lib.backends import BACKENDS, make_backend
from acn_lib.config import TD3Settings

PEER = dict(np.load(Path(__file__).parent / "stored" / "stable-baselines3.npz"))
STATES, *HIDDEN, ACTIONS = PEER["sizes"].tolist()
TOLERANCE = 5e-4


def gap(backend, **changes):
    """How far our live or target weights end from the peer's, as a share of how far those moved."""
    settings = TD3Settings(hidden=tuple(HIDDEN), layer_norm=False, **changes)  # The peer has no LayerNorm.
    replay = Replay(len(PEER["rows"]), STATES, ACTIONS)
    replay.add(PEER["rows"])
    agent = new_agent(STATES, ACTIONS, settings, np.random.default_rng(0))
    ends = np.cumsum([network.params.size for network in agent.networks])
    for network, start in zip(agent.networks, np.split(PEER["start"], ends[:-1]), strict=True):
        network.params[:] = start

    learner = td3.Learner.fresh(agent)
    make_backend(backend).train([td3.Phase(learner, [td3.Batches(PEER["indices"], PEER["noise"])])], replay, settings)
    pairs = [(flat(learner.agent), PEER["live"]), (flat(learner.target), PEER["target"])]
    return np.max([np.abs(ours - theirs).mean() / np.abs(theirs - PEER["start"]).mean() for ours, theirs in pairs])


def test_the_batches_have_falls_in_them():
    assert set(PEER["rows"][PEER["indices"], STATES + ACTIONS + 1].flat) == {0, 1}


@pytest.mark.parametrize("backend", BACKENDS)
def test_updates_end_where_those_of_stable_baselines3_do(backend):
    assert gap(backend) < TOLERANCE


@pytest.mark.parametrize(
    "change",
    [{"discount": 0.98}, {"target_noise": 0.1}, {"target_noise_clip": 0.2}, {"tau": 0.0055}, {"policy_delay": 1}],
    ids=str,
)
def test_the_comparison_notices_a_wrong_setting(change):
    assert gap("compiled", **change) > 3 * TOLERANCE
