"""Record what Stable-Baselines3's TD3 makes of some batches, for test_peer.py.

With the `bench` extra installed, run ``python -m tests.record_peer`` at the repository's root.
"""

from pathlib import Path

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from acn_lib.algorithm.network import new_agent
from acn_lib.config import TD3Settings
from acn_lib.policy.environments import make_env
from benchmarks.common import real_replay, task_of
from benchmarks.peers import fill_buffer

ENV, HIDDEN, ROWS, UPDATES, BATCH = "Hopper-v5", (20, 52), 200, 20, 100


def weights(actor, critics):
    return parameters_to_vector([*actor.parameters(), *critics.parameters()]).numpy(force=True)


def main():
    task, rng = task_of(ENV), np.random.default_rng(0)
    replay = real_replay(task, ROWS)
    # Outputs that start large give the target's discount and noise some weight beside the reward.
    agent = new_agent(*task.sizes, TD3Settings(hidden=HIDDEN, layer_norm=False, output_init_scale=1), rng)
    # Apart from the sizes, the peer keeps its own defaults.
    model = stable_baselines3.TD3(
        "MlpPolicy", make_env(ENV, {}), buffer_size=ROWS, policy_kwargs={"net_arch": list(HIDDEN)}, device="cpu"
    )
    model.set_logger(Logger(None, []))
    for actor, critics in ((model.actor, model.critic), (model.actor_target, model.critic_target)):
        for module, network in zip([actor, *critics.q_networks], agent.networks, strict=True):
            vector_to_parameters(torch.tensor(network.params), module.parameters())
    fill_buffer(model, replay)
    start = weights(model.actor, model.critic)

    indices = replay.draw((UPDATES, BATCH), rng)
    draws = iter(indices)
    model.replay_buffer.sample = lambda *_, **__: model.replay_buffer._get_samples(next(draws))
    torch.manual_seed(0)  # The peer draws its target noise from torch's stream, so we see it beforehand.
    noise = np.stack([torch.randn(BATCH, task.action_size) for _ in range(UPDATES)])
    torch.manual_seed(0)
    model.train(UPDATES, BATCH)

    np.savez_compressed(
        Path(__file__).parent / "stored" / "stable-baselines3.npz",
        version=stable_baselines3.__version__,
        sizes=agent.actor.sizes,
        rows=replay.rows,
        indices=indices,
        noise=noise,
        start=start,
        live=weights(model.actor, model.critic),
        target=weights(model.actor_target, model.critic_target),
    )


if __name__ == "__main__":
    main()
