"""Algorithm 2: a child either grows and is distilled from its parent, or has its actor safely mutated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from acn_lib.algorithm.context import Context
from acn_lib.algorithm.network import Agent, Floats, Network, new_network
from acn_lib.algorithm.replay import Replay
from acn_lib.config import ACNSettings
from acn_lib.errors import UsageError

ERROR_ROWS = 500
"""Transitions on which the distillation error is recorded. They take no part in training."""


class DistillErrors(NamedTuple):
    """Equation 1's loss before and after distillation. The critics' is their mean."""

    actor_before: float
    actor_after: float
    critic_before: float
    critic_after: float


@dataclass(frozen=True, eq=False)
class Mutant(Agent):
    """An agent with a note of the mutation that made it."""

    mutation: str
    distill_errors: DistillErrors | None = None  # Only after growth.


def mutate(
    parent: Agent,
    replay: Replay,
    context: Context[ACNSettings],
    rng: np.random.Generator,
) -> Mutant:
    """Algorithm 2, lines 3 to 14, for one individual. The parent is left as it is."""
    settings = context.settings
    if rng.random() < settings.growth_probability:
        grow = add_layer if rng.random() < settings.add_layer_probability else add_nodes
        grown = grow(parent, settings, rng)
        if not settings.max_parameters or all(
            net.params.size <= settings.max_parameters for net in grown.networks
        ):
            pairs = zip(grown.networks, parent.networks, strict=True)
            actor, *critics = (
                distill_parent(child, teacher, replay, context, rng)
                for child, teacher in pairs
            )
            distilled = Agent(actor, tuple(critics))
            errors = _errors(parent, grown, distilled, replay, rng)
            return Mutant(actor, distilled.critics, grow.__name__, errors)
    states = replay.states(settings.safe_mutation_batch_size, rng)
    actor = safe_mutation(parent.actor, states, settings, rng)
    return Mutant(actor, parent.critics, "safe_mutation")


def add_layer(parent: Agent, settings: ACNSettings, rng: np.random.Generator) -> Agent:
    """Give the actor and the critics one more hidden layer, as wide as their last."""
    actor, *critics = (
        _resize(net, (*net.hidden, net.hidden[-1]), settings, rng)
        for net in parent.networks
    )
    return Agent(actor, tuple(critics))


def add_nodes(parent: Agent, settings: ACNSettings, rng: np.random.Generator) -> Agent:
    """Widen one layer of the actor and the critics, or a shallower critic's last."""
    depth = int(rng.integers(len(parent.actor.hidden)))
    nodes = int(rng.choice(settings.node_counts))

    def widen(network: Network) -> Network:
        hidden = list(network.hidden)
        hidden[min(depth, len(hidden) - 1)] += nodes
        return _resize(network, hidden, settings, rng)

    return Agent(widen(parent.actor), tuple(map(widen, parent.critics)))


def _resize(
    parent: Network,
    hidden: Sequence[int],
    settings: ACNSettings,
    rng: np.random.Generator,
) -> Network:
    """A larger network that holds all of the parent's parameters, and new ones around them."""
    child = new_network(
        (parent.sizes[0], *hidden, parent.sizes[-1]), parent.squash, settings, rng
    )
    layers = child.layers()
    for old, new in zip(
        parent.layers(), [*layers[: len(parent.hidden)], layers[-1]], strict=True
    ):
        for kept, larger in zip(old, new, strict=True):
            if kept is not None:
                larger[tuple(map(slice, kept.shape))] = kept
    return child


def distill_parent(
    grown: Network,
    parent: Network,
    replay: Replay,
    context: Context[ACNSettings],
    rng: np.random.Generator,
) -> Network:
    """Equation 1: a copy of the grown network, trained to give its parent's outputs."""
    settings, student = context.settings, grown.copy()
    indices = replay.draw((settings.distill_updates, settings.distill_batch_size), rng)
    context.backend.distill(student, parent, replay, indices, settings)
    return student


def _errors(
    parent: Agent,
    grown: Agent,
    distilled: Agent,
    replay: Replay,
    rng: np.random.Generator,
) -> DistillErrors:
    rows = replay.rows[replay.draw(ERROR_ROWS, rng)]

    def loss(child: Agent, part: slice) -> float:
        wanted, given = (
            [net(rows[:, : net.sizes[0]]) for net in agent.networks[part]]
            for agent in (parent, child)
        )
        return float(np.mean(np.subtract(given, wanted, dtype=np.float64) ** 2))

    actor, critics = slice(0, 1), slice(1, None)
    return DistillErrors(
        actor_before=loss(grown, actor),
        actor_after=loss(distilled, actor),
        critic_before=loss(grown, critics),
        critic_after=loss(distilled, critics),
    )


def sensitivity(actor: Network, states: Floats) -> Floats:
    """The norm over actions of each action's gradient, summed over the states."""
    params = torch.tensor(actor.params, requires_grad=True)
    with torch.enable_grad():
        totals = actor.forward(params, torch.as_tensor(states)).sum(dim=0)
        gradients = [
            torch.autograd.grad(total, params, retain_graph=True)[0] for total in totals
        ]
    return torch.stack(gradients).square().sum(dim=0).sqrt().numpy()


def safe_mutation(
    actor: Network, states: Floats, settings: ACNSettings, rng: np.random.Generator
) -> Network:
    """SM-G-SUM (Lehman et al. 2018): noise, small where a parameter sways actions."""
    scale = sensitivity(actor, states)
    scale = np.maximum(np.where(scale == 0, 1, scale), settings.sensitivity_floor)
    noise = settings.safe_mutation_sd * rng.standard_normal(scale.size, np.float32)
    step = noise / scale
    if settings.safe_mutation_clip:
        step = step.clip(-settings.safe_mutation_clip, settings.safe_mutation_clip)
    return replace(actor, params=actor.params + step)


def apply_operator(
    parent: Agent,
    replay: Replay,
    context: Context[ACNSettings],
    rng: np.random.Generator,
) -> Mutant:
    """Algorithm 2, or the user's operator in its place. That gets a copy, and its child is checked."""
    if context.mutate is None:
        return mutate(parent, replay, context, rng)
    name = getattr(context.mutate, "__name__", "custom")
    child = context.mutate(parent.copy(), replay, context, rng)
    if not isinstance(child, Agent):
        raise UsageError(
            f"The operator {name} must return an Agent, not {type(child).__name__}."
        )
    if problem := child.mismatch(parent):
        raise UsageError(
            f"The operator {name} returned an agent that cannot be trained: {problem}."
        )
    actor, *critics = (
        replace(net, params=np.array(net.params, np.float32)) for net in child.networks
    )
    if isinstance(child, Mutant):  # It has a label of the operator's own.
        return replace(child, actor=actor, critics=tuple(critics))
    return Mutant(actor, tuple(critics), name)
