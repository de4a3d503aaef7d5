"""Multilayer perceptrons, each stored as its layer sizes and one flat float32 vector."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from acn_lib.config import Settings
from acn_lib.config.topology import parameter_count

Floats = NDArray[np.float32]


class Layer(NamedTuple):
    """Views into a flat vector, in the order in which they lie there. Only LayerNorm has the last two."""

    weight: Any  # (outputs, inputs)
    bias: Any
    gain: Any = None
    shift: Any = None


@dataclass(frozen=True, eq=False)
class Network:
    """Hidden layers of Linear → LayerNorm → ReLU, then a linear output, which an actor squashes by tanh."""

    sizes: tuple[int, ...]  # Inputs, hidden widths, outputs.
    params: Floats
    layer_norm: bool
    squash: bool

    @property
    def hidden(self) -> tuple[int, ...]:
        """The topology, as the paper writes it."""
        return self.sizes[1:-1]

    def copy(self) -> "Network":
        return replace(self, params=self.params.copy())

    def layers(self, params: Floats | torch.Tensor | None = None) -> list[Layer]:
        """The layers as views into ``params``, which is this network's own vector unless given."""
        flat = self.params if params is None else params
        layers, start = [], 0
        for depth, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            vectors = 3 if self.layer_norm and depth < len(self.hidden) else 1
            middle, end = start + outputs * inputs, start + outputs * (inputs + vectors)
            weight = flat[start:middle].reshape(outputs, inputs)
            layers.append(Layer(weight, *flat[middle:end].reshape(vectors, outputs)))
            start = end
        return layers

    def forward(self, params: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """The outputs (batch, outputs) for inputs (batch, inputs), differentiable in ``params``."""
        *hidden, output = self.layers(params)
        for layer in hidden:
            x = functional.linear(x, layer.weight, layer.bias)
            if self.layer_norm:
                x = functional.layer_norm(x, layer.gain.shape, layer.gain, layer.shift)
            x = functional.relu(x)
        x = functional.linear(x, output.weight, output.bias)
        return torch.tanh(x) if self.squash else x

    def __call__(self, x: Floats) -> Floats:
        """The outputs for one input or a batch of them."""
        inputs = torch.tensor(x, dtype=torch.float32)
        return self.forward(torch.from_numpy(self.params), inputs).numpy()


@dataclass(frozen=True, eq=False)
class Agent:
    """An actor and TD3's twin critics, which share one topology. The paper calls the pair "the critic"."""

    actor: Network
    critics: tuple[Network, ...]

    @property
    def networks(self) -> tuple[Network, ...]:
        return (self.actor, *self.critics)

    def copy(self) -> "Agent":
        return Agent(self.actor.copy(), tuple(critic.copy() for critic in self.critics))

    def mismatch(self, parent: "Agent") -> str | None:
        """Why this agent could not take its parent's place, if it could not."""
        if len(self.critics) != 2 or self.critics[0].sizes != self.critics[1].sizes:
            return "it needs two critics of one topology"
        for new, old in zip(self.networks, parent.networks, strict=True):
            kind, parents_kind = (
                (net.sizes[0], net.sizes[-1], net.layer_norm, net.squash)
                for net in (new, old)
            )
            if kind != parents_kind:
                return "only hidden layers and parameters may differ from the parent's"
            if min(new.hidden, default=0) < 1:
                return "every network needs a hidden layer, and every layer a node"
            if np.shape(new.params) != (parameter_count(new.sizes, new.layer_norm),):
                return f"parameters of shape {np.shape(new.params)} do not fit the sizes {new.sizes}"
        return None


def new_network(
    sizes: tuple[int, ...], squash: bool, settings: Settings, rng: np.random.Generator
) -> Network:
    """He-normal weights, smaller ones in the output layer, zero biases, and LayerNorm at the identity."""
    params = np.zeros(parameter_count(sizes, settings.layer_norm), np.float32)
    network = Network(sizes, params, settings.layer_norm, squash)
    for layer in network.layers():
        layer.weight[:] = rng.normal(
            0, np.sqrt(2 / layer.weight.shape[1]), layer.weight.shape
        )
        if layer.gain is not None:
            layer.gain[:] = 1
    network.layers()[-1].weight[:] *= settings.output_init_scale
    return network


def new_agent(
    state_size: int, action_size: int, settings: Settings, rng: np.random.Generator
) -> Agent:
    """An untrained agent of the topology ``settings.hidden``."""
    actor = new_network(
        (state_size, *settings.hidden, action_size), True, settings, rng
    )
    hidden = settings.critic_hidden or settings.hidden
    critic_sizes = (state_size + action_size, *hidden, 1)
    return Agent(
        actor, tuple(new_network(critic_sizes, False, settings, rng) for _ in range(2))
    )
