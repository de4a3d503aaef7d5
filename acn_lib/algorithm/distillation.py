"""Equation 1 in plain torch: the specification of distillation that every backend meets."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import mse_loss

from acn_lib.algorithm.network import Floats, Network
from acn_lib.algorithm.replay import Indices, Replay
from acn_lib.algorithm.threads import stop_if_cancelled
from acn_lib.config import ACNSettings


def learning_rates(updates: int, settings: ACNSettings) -> NDArray[np.float64]:
    """The step size of each update. By default it falls in a straight line to 0."""
    first = settings.distill_learning_rate
    progress = np.linspace(0, 1, updates, endpoint=False)
    if settings.distill_optimizer == "adam-cosine":  # It has a schedule of its own.
        return first * (1 + np.cos(np.pi * progress)) / 2
    if settings.distill_schedule == "linear":
        return first * (1 - progress)
    return np.full(updates, first)


def distill(
    student: Network,
    teacher: Network,
    replay: Replay,
    indices: Indices,
    settings: ACNSettings,
    device: str = "cpu",
) -> Floats:
    """Fit ``student`` in place to the teacher, on the rows ``indices`` (updates, batch).

    Returns the loss of each minibatch, measured before its update.
    """
    params = torch.tensor(student.params, device=device, requires_grad=True)
    teacher_params = torch.tensor(teacher.params, device=device)
    use_sgd = settings.distill_optimizer == "sgd"
    optimizer = torch.optim.SGD([params]) if use_sgd else torch.optim.Adam([params])
    losses = torch.zeros(len(indices), device=device)
    for update, rate in enumerate(learning_rates(len(indices), settings)):
        stop_if_cancelled()
        inputs = torch.as_tensor(
            replay.rows[indices[update], : student.sizes[0]], device=device
        )
        loss = mse_loss(
            student.forward(params, inputs), teacher.forward(teacher_params, inputs)
        )
        optimizer.zero_grad()
        loss.backward()
        if use_sgd and settings.distill_clip:
            torch.nn.utils.clip_grad_norm_(params, settings.distill_clip)
        optimizer.param_groups[0]["lr"] = float(rate)
        optimizer.step()
        losses[update] = loss.detach()
    student.params[:] = params.numpy(force=True)
    return losses.numpy(force=True)
