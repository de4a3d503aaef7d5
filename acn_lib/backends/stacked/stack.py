"""`algorithm.td3.train` for many learners of one shape at once."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acn_lib.algorithm.network import Agent
from acn_lib.algorithm.td3 import CHUNK, Batches, Learner
from acn_lib.backends.stacked.graphs import Step, checked_graph
from acn_lib.backends.stacked.networks import Arrays, Networks
from acn_lib.backends.stacked.transfer import upload
from acn_lib.config import Settings


class Stack:
    """``count`` learners, equally far in training. The critics are all the first twins, then all the second."""

    def __init__(self, like: Agent, count: int, rows: Tensor, settings: Settings) -> None:
        self.rows, self._settings, self._count, device = rows, settings, count, rows.device
        self._actors, self._critics = Networks(like.actor, count, device), Networks(like.critics[0], 2 * count, device)
        states, actions = like.actor.sizes[0], like.actor.sizes[-1]
        self._fields = [states, actions, 1, 1, states]
        self._indices = torch.zeros(CHUNK, count, settings.batch_size, dtype=torch.int64, device=device)
        self._noise = torch.zeros(*self._indices.shape, actions, device=device)
        self._cursor = torch.zeros(1, dtype=torch.int64, device=device)  # The next update within the chunk.
        self._steps: dict[bool, Step] = {}  # Without the actor's update, and with it.
        self._first = self._updates = 0  # The learners' count of updates, when loaded and now.
        self.graph_problem: str | None = None

    def load(self, learners: Sequence[Learner]) -> None:
        actors, critics = _arrays(learners)
        self._actors.load(actors, learners[0].actor_steps)
        self._critics.load(critics, learners[0].critic_steps)
        self._first = self._updates = learners[0].updates

    def train(self, chunks: Iterable[Sequence[Batches]]) -> None:
        """Queue the updates. Once the steps are prepared, nothing in here waits for the device."""
        for chunk in chunks:
            indices, noise = (np.stack(arrays, axis=1) for arrays in zip(*chunk, strict=True))
            for done in range(0, len(indices), CHUNK):
                count = min(CHUNK, len(indices) - done)
                upload(self._indices[:count], indices[done : done + count])
                upload(self._noise[:count], noise[done : done + count])
                self._cursor.zero_()
                self._steps = self._steps or {with_actor: self._prepare(with_actor) for with_actor in (False, True)}
                for _ in range(count):
                    self._updates += 1
                    self._steps[self._updates % self._settings.policy_delay == 0]()

    def store(self, learners: Sequence[Learner]) -> None:
        """Wait for the device, and bring the learners up to date."""
        actors, critics = _arrays(learners)
        self._actors.store(actors)
        self._critics.store(critics)
        delay = self._settings.policy_delay
        for learner in learners:
            learner.updates += self._updates - self._first
            learner.critic_steps += self._updates - self._first
            learner.actor_steps += self._updates // delay - self._first // delay

    def _prepare(self, with_actor: bool) -> Step:
        step: Step = partial(self._update, with_actor)
        if self.rows.is_cuda:
            state = [self._cursor, self._actors.state, self._actors.steps, self._critics.state, self._critics.steps]
            step, problem = checked_graph(step, state)
            self.graph_problem = self.graph_problem or problem
        return step

    @torch.enable_grad()
    def _update(self, with_actor: bool) -> None:
        settings, actors, critics = self._settings, self._actors, self._critics
        indices, normal = (chunk.index_select(0, self._cursor)[0] for chunk in (self._indices, self._noise))
        self._cursor += 1
        rows = functional.embedding(indices, self.rows)
        state, action, reward, alive, next_state = rows.split(self._fields, dim=2)

        # The target: the reward, plus the lower of two values of a noisy next action.
        noise = (normal * settings.target_noise).clamp(-settings.target_noise_clip, settings.target_noise_clip)
        next_action = (actors.forward(actors.parts(actors.target), next_state) + noise).clamp(-1, 1)
        next_values = critics.forward(critics.parts(critics.target), _for_twins(next_state, next_action))
        target = torch.addcmul(reward, alive, torch.minimum(*next_values.chunk(2)), value=settings.discount)

        # Both critics move towards it.
        parts = critics.parts(critics.live, learning=True)
        errors = critics.forward(parts, _for_twins(state, action)).unflatten(0, (2, -1)) - target
        critics.descend(errors.square().sum() / settings.batch_size, parts, settings.learning_rate)

        # Less often, the actor climbs the first critic and the targets follow the live networks.
        if with_actor:
            parts = actors.parts(actors.live, learning=True)
            first_critics = [part[: self._count] for part in critics.parts(critics.live)]
            values = critics.forward(first_critics, torch.cat([state, actors.forward(parts, state)], dim=2))
            actors.descend(values.sum() / -settings.batch_size, parts, settings.learning_rate)
            for networks in (actors, critics):
                networks.target.lerp_(networks.live, settings.tau)


def _for_twins(state: Tensor, action: Tensor) -> Tensor:
    return torch.cat([state, action], dim=2).repeat(2, 1, 1)


def _arrays(learners: Sequence[Learner]) -> tuple[Arrays, Arrays]:
    """The actors' and the critics'."""
    actors, first, second = (
        [[one.agent.networks[i].params, one.target.networks[i].params, *one.moments[i]] for one in learners]
        for i in range(3)
    )
    return actors, first + second
