"""TD3's update and distillation's, step for step as in `algorithm.td3` and `algorithm.distillation`.

Each network in training is a `Block`: rows of one length that hold its parameters, its target's, and Adam's two
averages.
"""

from typing import Any, NamedTuple

from numba import types

from acn_lib.backends.compiled.matrices import dot
from acn_lib.backends.compiled.mlp import DISCARD, KEEP, LEARN, Scratch, Shape, backward, forward
from acn_lib.backends.compiled.simd import (
    CACHE_LINE,
    LANES,
    Pointer,
    address,
    at_least,
    at_most,
    flush_denormals,
    fma,
    inlined,
    kernel,
    load,
    padded,
    prefetch,
    restore_float_mode,
    splat,
    sqrt,
    store,
)

LIVE, TARGET, MEAN, SQUARE = BLOCK_ROWS = range(4)  # The rows of a block.
ACTOR_STEPS, CRITIC_STEPS, UPDATES = range(3)  # A learner's counts.
BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8  # As in torch.

Array = Any
Block = Any


class Workspace(NamedTuple):
    """The arrays that a phase works in, as `memory.workspace` lays them out."""

    rows: Array  # The minibatch as the replay stores it, with room for the next action after each row.
    wanted: Array  # What a network should give, and ...
    given: Array  # ... what it gives.
    chosen: Array  # The actor's actions.
    gradient: Array  # Of one network at a time, so that it stays in the cache.
    tape: Array
    actor_tape: Array
    delta: Array
    other_delta: Array
    spare: Array
    ones_and_zeros: Array


class Hyperparameters(NamedTuple):
    learning_rate: float
    discount: float
    tau: float
    target_noise: float
    target_noise_clip: float
    policy_delay: int


@inlined
def _row(block: Block, row: int) -> Pointer:
    return address(block) + row * block.shape[1]


@inlined
def _scratch(work: Workspace, batch: int) -> Scratch:
    return Scratch(
        batch,
        padded(batch),
        work.rows.shape[1],
        address(work.ones_and_zeros) + len(work.ones_and_zeros) // 2,
        address(work.delta),
        address(work.other_delta),
        address(work.spare),
    )


@kernel
def _gather(replay: Array, indices: Array, update: int, fields: int, work: Workspace) -> None:
    """Put the first ``fields`` numbers of an update's rows into ``work.rows``."""
    for sample in range(indices.shape[1]):
        source, to = _row(replay, indices[update, sample]), _row(work.rows, sample)
        if fields < LANES:
            for i in range(fields):
                to[i] = source[i]
        else:
            for i in range(0, fields - LANES, LANES):
                store(to, i, load(source, i))
            store(to, fields - LANES, load(source, fields - LANES))


@kernel
def _turn(to: Pointer, to_row: int, source: Pointer, source_row: int, rows: int, columns: int) -> None:
    """to[j, i] = source[i, j], for a narrow matrix that touches nothing beside it."""
    for i in range(rows):
        for j in range(columns):
            to[j * to_row + i] = source[i * source_row + j]


@kernel
def _prefetch(replay: Array, indices: Array, update: int, fields: int, part: int, parts: int) -> None:
    """Ask for a part of a coming update's rows, since a large replay lies outside every cache."""
    if update < indices.shape[0]:
        for sample in range(part, indices.shape[1], parts):
            source = address(replay) + indices[update, sample] * replay.shape[1]
            for i in range(0, min(fields, 4 * CACHE_LINE) + CACHE_LINE - 1, CACHE_LINE):
                prefetch(source + i)


@kernel
def _adam(block: Block, gradient: Pointer, steps: int, learning_rate: float, tau: float) -> None:
    """Adam's step number ``steps``, and in the same pass the target's move, unless ``tau`` is 0."""
    live, target = _row(block, LIVE), _row(block, TARGET)
    means, squares = _row(block, MEAN), _row(block, SQUARE)
    correction = (1 - BETA2**steps) ** 0.5
    rate, epsilon = splat(-learning_rate * correction / (1 - BETA1**steps)), splat(ADAM_EPSILON * correction)
    for i in range(0, block.shape[1], LANES):
        g, mean = load(gradient, i), load(means, i)
        mean = fma(g - mean, splat(1 - BETA1), mean)
        square = fma(g * splat(1 - BETA2), g, load(squares, i) * splat(BETA2))
        moved = fma(rate, mean / (sqrt(square) + epsilon), load(live, i))
        store(means, i, mean)
        store(squares, i, square)
        store(live, i, moved)
        if tau:
            store(target, i, fma(moved - load(target, i), splat(tau), load(target, i)))


def td3_updates(
    actor_shape: Shape, critic_shape: Shape, actor: Block, critics: tuple[Block, Block], counts: Array,
    replay: Array, indices: Array, noise: Array, hyper: Hyperparameters, work: Workspace,
) -> None:  # fmt: skip
    """One update for each row of ``indices``."""
    scratch = _scratch(work, indices.shape[1])
    batch, span, length = scratch.batch, scratch.span, scratch.input_row
    fields, states, actions = replay.shape[1], actor_shape.sizes[0], noise.shape[2]
    wanted, given, chosen = address(work.wanted), address(work.given), address(work.chosen)
    tape, actor_tape = address(work.tape), address(work.actor_tape)
    delta, gradient = scratch.delta, address(work.gradient)
    state = address(work.rows)  # A state and the action after it are a critic's input.
    action = state + states
    reward = action + actions
    next_state = reward + 2
    next_action = next_state + states
    one, clip, parts = splat(1.0), hyper.target_noise_clip, types.intp(4)

    mode = flush_denormals()
    for update in range(indices.shape[0]):
        _gather(replay, indices, update, fields, work)
        counts[CRITIC_STEPS] += 1
        counts[UPDATES] += 1
        tau = hyper.tau if counts[UPDATES] % hyper.policy_delay == 0 else 0.0

        # The target: the reward, plus the lower of two values of a noisy next action.
        forward(actor_shape, _row(actor, TARGET), next_state, chosen, tape, DISCARD, scratch)
        _turn(given, span, address(noise) + update * batch * actions, actions, batch, actions)
        for i in range(0, actions * span, LANES):
            step = at_least(at_most(load(given, i) * splat(hyper.target_noise), splat(clip)), splat(-clip))
            store(chosen, i, at_least(at_most(load(chosen, i) + step, one), splat(-1.0)))
        _turn(next_action, length, chosen, span, actions, batch)
        for twin in range(2):
            _prefetch(replay, indices, update + 1, fields, twin, parts)
            values = given if twin else wanted
            forward(critic_shape, _row(critics[twin], TARGET), next_state, values, tape, DISCARD, scratch)
        rewards, alive = delta, delta + span  # It is free until the backward pass.
        _turn(rewards, span, reward, length, batch, types.intp(2))
        for i in range(0, span, LANES):
            lower = at_most(load(wanted, i), load(given, i))
            store(wanted, i, fma(load(alive, i) * splat(hyper.discount), lower, load(rewards, i)))

        # Both critics move towards it. The actor's step changes neither, so their targets can follow at once.
        for twin in range(2):
            _prefetch(replay, indices, update + 1, fields, 2 + twin, parts)
            critic = critics[twin]
            forward(critic_shape, _row(critic, LIVE), state, given, tape, KEEP, scratch)
            for i in range(0, span, LANES):
                store(delta, i, (load(given, i) - load(wanted, i)) * splat(2 / batch))
            backward(critic_shape, _row(critic, LIVE), state, tape, scratch, gradient, LEARN)
            _adam(critic, gradient, counts[CRITIC_STEPS], hyper.learning_rate, tau)

        # Less often, the actor climbs the first critic.
        if counts[UPDATES] % hyper.policy_delay == 0:
            counts[ACTOR_STEPS] += 1
            forward(actor_shape, _row(actor, LIVE), state, chosen, actor_tape, KEEP, scratch)
            _turn(action, length, chosen, span, actions, batch)
            forward(critic_shape, _row(critics[0], LIVE), state, given, tape, KEEP, scratch)
            for i in range(0, span, LANES):
                store(delta, i, splat(-1 / batch))
            backward(critic_shape, _row(critics[0], LIVE), state, tape, scratch, given, states)
            for i in range(0, actions * span, LANES):
                store(delta, i, load(given, i) * (one - load(chosen, i) * load(chosen, i)))
            backward(actor_shape, _row(actor, LIVE), state, actor_tape, scratch, gradient, LEARN)
            _adam(actor, gradient, counts[ACTOR_STEPS], hyper.learning_rate, tau)
    restore_float_mode(mode)


def distill_updates(
    shape: Shape, student: Block, teacher_shape: Shape, teacher: Block, replay: Array, indices: Array,
    rates: Array, use_sgd: bool, clip: float, done: int, losses: Array, work: Workspace,
) -> None:  # fmt: skip
    """One update for each row of ``indices``, after ``done`` earlier ones."""
    scratch = _scratch(work, indices.shape[1])
    batch, span, delta = scratch.batch, scratch.span, scratch.delta
    fields, outputs = shape.sizes[0], shape.sizes[-1]
    x, wanted, given, tape = address(work.rows), address(work.wanted), address(work.given), address(work.tape)
    live, gradient = _row(student, LIVE), address(work.gradient)

    mode = flush_denormals()
    for update in range(indices.shape[0]):
        _gather(replay, indices, update, fields, work)
        _prefetch(replay, indices, update + 1, fields, types.intp(0), types.intp(1))
        forward(teacher_shape, _row(teacher, LIVE), x, wanted, tape, DISCARD, scratch)
        forward(shape, live, x, given, tape, KEEP, scratch)
        for i in range(0, outputs * span, LANES):
            store(wanted, i, load(given, i) - load(wanted, i))
            store(delta, i, load(wanted, i) * splat(2 / outputs / batch))
        for i in range(0, outputs * span, span):
            losses[update] += dot(delta + i, wanted + i, batch) / 2
        if shape.squash:
            for i in range(0, outputs * span, LANES):
                store(delta, i, load(delta, i) * (splat(1.0) - load(given, i) * load(given, i)))
        backward(shape, live, x, tape, scratch, gradient, LEARN)
        if use_sgd:
            norm = dot(gradient, gradient, student.shape[1]) ** 0.5
            rate = rates[update] * (min(clip / (norm + 1e-6), 1.0) if clip else 1.0)
            for i in range(0, student.shape[1], LANES):
                store(live, i, fma(splat(-rate), load(gradient, i), load(live, i)))
        else:
            _adam(student, gradient, done + update + 1, rates[update], 0.0)
    restore_float_mode(mode)
