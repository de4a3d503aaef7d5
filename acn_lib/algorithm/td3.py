"""TD3's training phase (Fujimoto et al. 2018) in plain torch: the specification that every backend meets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss
from torch.optim import Adam

from acn_lib.algorithm.network import Agent, Floats
from acn_lib.algorithm.replay import Indices, Replay
from acn_lib.algorithm.threads import stop_if_cancelled
from acn_lib.config import Settings

CHUNK = 100
"""Updates whose randomness is drawn at once. A backend returns to Python, and hears Ctrl-C, in between."""


@dataclass(eq=False)
class Learner:
    """An agent in training, with all that TD3 keeps between updates. Training changes it in place."""

    agent: Agent
    target: Agent
    # Adam's two averages, (2, parameters), for each of agent.networks.
    moments: tuple[Floats, ...]
    actor_steps: int = 0  # Adam's step counts.
    critic_steps: int = 0
    updates: int = 0

    @classmethod
    def fresh(cls, agent: Agent) -> "Learner":
        """Start on a copy of ``agent``, with new optimisers and with targets equal to it."""
        moments = tuple(
            np.zeros((2, network.params.size), np.float32) for network in agent.networks
        )
        return cls(agent.copy(), agent.copy(), moments)


class Batches(NamedTuple):
    """The randomness of some updates, drawn beforehand so that all backends see the same."""

    indices: Indices  # (updates, batch): places in the replay.
    noise: Floats  # (updates, batch, actions): standard normal, for the target action.


class Phase(NamedTuple):
    """A learner and the updates that it is to make."""

    learner: Learner
    batches: Iterable[Batches]


def draw_batches(
    updates: int, replay: Replay, settings: Settings, rng: np.random.Generator
) -> Iterator[Batches]:
    """The minibatches and target noise of a phase, a chunk at a time."""
    for done in range(0, updates, CHUNK):
        stop_if_cancelled()
        shape = (min(CHUNK, updates - done), settings.batch_size)
        yield Batches(
            replay.draw(shape, rng),
            rng.standard_normal((*shape, replay.field_sizes[1]), np.float32),
        )


def train(
    phase: Phase, replay: Replay, settings: Settings, device: str = "cpu"
) -> None:
    """A phase's updates: clipped double Q, target smoothing and a delayed actor."""
    learner = phase.learner
    policy, value = learner.agent.actor.forward, learner.agent.critics[0].forward
    live, targets, actor_adam, critic_adam = _to_torch(learner, settings, device)
    (actor, *critics), (target_actor, *target_critics) = live, targets

    updates = (update for chunk in phase.batches for update in zip(*chunk, strict=True))
    for indices, normal in updates:
        rows = torch.as_tensor(replay.rows[indices], device=device)
        state, action, reward, alive, next_state = rows.split(replay.field_sizes, dim=1)

        # The target: the reward, plus the lower of two values of a noisy next action.
        noise = torch.as_tensor(normal, device=device) * settings.target_noise
        noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
        next_action = (policy(target_actor, next_state) + noise).clamp(-1, 1)
        next_pair = torch.cat([next_state, next_action], 1)
        next_values = [value(critic, next_pair) for critic in target_critics]
        target = reward + settings.discount * alive * torch.minimum(*next_values)

        # Both critics move towards it.
        pair = torch.cat([state, action], 1)
        first, second = (value(critic, pair) for critic in critics)
        critic_adam.zero_grad()
        (mse_loss(first, target) + mse_loss(second, target)).backward()
        critic_adam.step()
        learner.critic_steps += 1
        learner.updates += 1

        # Less often, the actor climbs the first critic and the targets follow.
        if learner.updates % settings.policy_delay == 0:
            chosen = torch.cat([state, policy(actor, state)], 1)
            actor_adam.zero_grad()
            (-value(critics[0].detach(), chosen).mean()).backward()
            actor_adam.step()
            learner.actor_steps += 1
            for old, new in zip(targets, live, strict=True):
                old.lerp_(new.detach(), settings.tau)

    _from_torch(learner, live, targets, actor_adam.state | critic_adam.state)


def critic_errors(
    agent: Agent, rows: Floats, settings: Settings
) -> tuple[float, float]:
    """The critics' mean value on some transitions, and their mean absolute TD error."""
    fields = agent.critics[0].sizes[0]
    pair, reward, alive, next_state = np.split(rows, fields + np.arange(3), axis=1)
    next_pair = np.hstack([next_state, agent.actor(next_state)])
    next_value = np.minimum(*(critic(next_pair) for critic in agent.critics))
    values = np.array([critic(pair) for critic in agent.critics])
    errors = values - (reward + settings.discount * alive * next_value)
    return float(values.mean()), float(np.abs(errors).mean())


def _to_torch(
    learner: Learner, settings: Settings, device: str
) -> tuple[list[Tensor], list[Tensor], Adam, Adam]:
    """A learner's live and target parameters, and its actor's and critics' optimisers."""
    tensor = partial(torch.tensor, device=device)
    live = [tensor(net.params, requires_grad=True) for net in learner.agent.networks]
    targets = [tensor(net.params) for net in learner.target.networks]
    actor_adam = Adam(live[:1], settings.learning_rate)
    critic_adam = Adam(live[1:], settings.learning_rate)
    for params, (mean, square) in zip(live, learner.moments, strict=True):
        is_actor = params is live[0]
        steps = learner.actor_steps if is_actor else learner.critic_steps
        (actor_adam if is_actor else critic_adam).state[params] = {
            "step": torch.tensor(float(steps)),
            "exp_avg": tensor(mean),
            "exp_avg_sq": tensor(square),
        }
    return live, targets, actor_adam, critic_adam


def _from_torch(
    learner: Learner, live: list[Tensor], targets: list[Tensor], adam: dict[Tensor, Any]
) -> None:
    """Bring the learner up to date with what `_to_torch` made of it."""
    networks = learner.agent.networks + learner.target.networks
    for network, params in zip(networks, live + targets, strict=True):
        network.params[:] = params.numpy(force=True)
    for (mean, square), params in zip(learner.moments, live, strict=True):
        mean[:] = adam[params]["exp_avg"].numpy(force=True)
        square[:] = adam[params]["exp_avg_sq"].numpy(force=True)
