"""Many networks of one shape as a few tensors, whose first axis runs over the networks."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from acn_lib.algorithm.network import Floats, Network
from acn_lib.backends.compiled.updates import ADAM_EPSILON, BETA1, BETA2
from acn_lib.backends.stacked.transfer import upload

ALIGNMENT = 64  # In floats. The fastest kernels need their tensors to start at a round address.

_adam = partial(adam, fused=True, beta1=BETA1, beta2=BETA2, eps=ADAM_EPSILON, weight_decay=0, amsgrad=False)

Arrays = Sequence[Sequence[Floats]]
"""For each network: its live parameters, its target's, and Adam's two averages."""


class Networks:
    """Networks in training. Their tensors never move, as a CUDA graph requires.

    Each row of ``state`` holds the first weights of all networks, then all their first biases, and so on. Weights
    lie there as (inputs, outputs), which is how their gradients come, so Adam takes those without a copy.
    """

    def __init__(self, like: Network, count: int, device: torch.device) -> None:
        self._like, total = like, count * like.params.size
        shapes = [part.shape for layer in like.layers() for part in layer if part is not None]
        places = torch.arange(total, device=device).view(count, -1).split(list(map(math.prod, shapes)), dim=1)
        parts = [part.unflatten(1, (shape[0], -1)).mT for part, shape in zip(places, shapes, strict=True)]
        self._shapes, self._sizes = [part.shape for part in parts], [part.numel() for part in parts]
        self._order = torch.cat([part.flatten() for part in parts])  # Each number's place among the host's vectors.
        self.state = torch.zeros(4, total + -total % ALIGNMENT, device=device)[:, :total]
        self.live, self.target, self._mean, self._square = self.state
        self.steps = torch.zeros(len(parts), device=device)

    def load(self, arrays: Arrays, steps: int) -> None:
        as_on_host = self.state.new_empty(self.state.shape)
        upload(as_on_host, np.stack([np.concatenate(rows) for rows in zip(*arrays, strict=True)]))
        self.state.copy_(as_on_host.index_select(1, self._order))
        self.steps.fill_(steps)

    def store(self, arrays: Arrays) -> None:
        """Wait for the device, and write into ``arrays``."""
        as_on_host = self.state.index_select(1, self._order.argsort()).numpy(force=True)
        for rows, values in zip(zip(*arrays, strict=True), as_on_host, strict=True):
            for row, value in zip(rows, np.split(values, len(rows)), strict=True):
                row[:] = value

    def parts(self, flat: Tensor, learning: bool = False) -> list[Tensor]:
        """Weights, biases, gains and shifts as views into ``flat``, each (networks, inputs or 1, outputs)."""
        views = (piece.view(shape) for piece, shape in zip(flat.split(self._sizes), self._shapes, strict=True))
        return [view.detach().requires_grad_(learning) for view in views]

    def forward(self, parts: Sequence[Tensor], x: Tensor) -> Tensor:
        """(networks, batch, inputs) to (networks, batch, outputs)."""
        take = partial(next, iter(parts))
        for depth in range(len(self._like.hidden) + 1):
            weight, bias = take(), take()
            # With one output, a matrix product's backward pass would need a C compiler on CUDA.
            x = (x * weight.mT).sum(2, keepdim=True) + bias if weight.shape[2] == 1 else torch.baddbmm(bias, x, weight)
            if depth < len(self._like.hidden):
                if self._like.layer_norm:
                    gain, shift = take(), take()
                    x = torch.addcmul(shift, functional.layer_norm(x, x.shape[-1:]), gain)
                x = functional.relu(x)
        return torch.tanh(x) if self._like.squash else x

    def descend(self, loss: Tensor, parts: Sequence[Tensor], learning_rate: float) -> None:
        """Adam's step. ``loss`` is the sum of the networks' own, so that each gets its own gradient."""
        gradients = [part.contiguous().flatten() for part in torch.autograd.grad(loss, parts)]
        live, mean, square = (list(row.split(self._sizes)) for row in (self.live, self._mean, self._square))
        _adam(live, gradients, mean, square, [], list(self.steps), lr=learning_rate, maximize=False)
