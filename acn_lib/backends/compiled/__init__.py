"""The CPU backend: whole training phases in Numba, one compilation for every width and depth.

From the bottom up: simd (vectors), matrices and sparse (products), norm (LayerNorm), mlp (passes), updates (TD3
and distillation), entry (the cache), memory (the arrays that they work in).
"""

from collections.abc import Callable, Sequence

import numpy as np

from acn_lib.algorithm.distillation import learning_rates
from acn_lib.algorithm.network import Floats, Network
from acn_lib.algorithm.replay import Indices, Replay
from acn_lib.algorithm.td3 import CHUNK, Phase
from acn_lib.algorithm.threads import Threads, stop_if_cancelled
from acn_lib.backends.compiled import entry
from acn_lib.backends.compiled.memory import aligned_zeros, block, padded, shape_of, unpack, workspace
from acn_lib.backends.compiled.updates import Hyperparameters
from acn_lib.config import ACNSettings, Settings


class CompiledBackend:
    """Trains a generation's children on threads, largest first."""

    name = "compiled"
    device = "cpu"
    graph_problem: str | None = None

    def __init__(self, threads: Threads) -> None:
        self.threads = threads

    def train(self, phases: Sequence[Phase], replay: Replay, settings: Settings) -> None:
        by_size = sorted(phases, key=lambda phase: -sum(moments.size for moments in phase.learner.moments))
        self.threads.map(lambda phase: _train(phase, replay, settings), by_size)

    def distill(
        self, student: Network, teacher: Network, replay: Replay, indices: Indices, settings: ACNSettings
    ) -> Floats:
        inputs, outputs = student.sizes[0], student.sizes[-1]
        if (teacher.sizes[0], teacher.sizes[-1]) != (inputs, outputs) or inputs > replay.rows.shape[1]:
            raise ValueError(f"A network of sizes {student.sizes} cannot learn from {teacher.sizes} on this replay.")
        _check_indices(indices, replay)
        shape, teacher_shape = shape_of(student), shape_of(teacher)
        trained, work = block(shape, student.params), workspace([student, teacher], inputs, indices.shape[1])
        networks = shape, trained, teacher_shape, block(teacher_shape, teacher.params)
        optimizer = settings.distill_optimizer == "sgd", settings.distill_clip
        rates, losses = learning_rates(len(indices), settings), np.zeros(len(indices), np.float32)
        for done in range(0, len(indices), CHUNK):
            stop_if_cancelled()
            part = slice(done, done + CHUNK)
            entry.distill(*networks, replay.rows, indices[part], rates[part], *optimizer, done, losses[part], work)
        unpack(shape, trained, student.params)
        return losses

    def actor(self, network: Network) -> Callable[[Floats], Floats]:
        sizes, _, layer_norm, _ = shape_of(network)
        params, inputs = network.params, network.sizes[0]
        out, spare = aligned_zeros(padded(sizes[-1])), aligned_zeros(sum(map(padded, network.hidden)))
        action = out[: sizes[-1]]

        def act(state: Floats) -> Floats:
            if state.size != inputs:
                raise ValueError(f"The actor takes {inputs} numbers, and the task's observation has {state.size}.")
            entry.act(sizes, layer_norm, params, state, out, spare)
            return action

        return act


def _train(phase: Phase, replay: Replay, settings: Settings) -> None:
    learner, agent = phase.learner, phase.learner.agent
    states, actions = replay.field_sizes[:2]
    ends = [(network.sizes[0], network.sizes[-1]) for network in agent.networks]
    if ends != [(states, actions), *[(states + actions, 1)] * 2] or agent.mismatch(agent):
        raise ValueError(f"Networks of sizes {[network.sizes for network in agent.networks]} do not fit this replay.")
    parts = zip(agent.networks, learner.target.networks, learner.moments, strict=True)
    rows = [(live.params, target.params, *moments) for live, target, moments in parts]
    shapes = [shape_of(network) for network in agent.networks]
    blocks = [block(shape, *own) for shape, own in zip(shapes, rows, strict=True)]
    networks = shapes[0], shapes[1], blocks[0], tuple(blocks[1:])
    counts = np.array([learner.actor_steps, learner.critic_steps, learner.updates])
    hyper = Hyperparameters(*(getattr(settings, name) for name in Hyperparameters._fields))
    work = workspace(agent.networks, replay.rows.shape[1], settings.batch_size)

    for indices, noise in phase.batches:
        _check_indices(indices, replay)
        if noise.shape != (len(indices), settings.batch_size, actions) or indices.shape != noise.shape[:2]:
            raise ValueError(f"Minibatches {indices.shape} with noise {noise.shape} do not fit the settings.")
        entry.train(*networks, counts, replay.rows, indices, noise, hyper, work)

    learner.actor_steps, learner.critic_steps, learner.updates = counts.tolist()
    for shape, trained, own in zip(shapes, blocks, rows, strict=True):
        unpack(shape, trained, *own)


def _check_indices(indices: Indices, replay: Replay) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < len(replay):
        raise IndexError("A minibatch names a row that the replay does not hold.")
