"""Short trials of a backend on made-up transitions: how fast it is, and whether it agrees with the specification."""

import time
from dataclasses import replace

import numpy as np
import torch

from acn_lib.algorithm.context import Backend
from acn_lib.algorithm.network import Floats, new_agent
from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.td3 import Learner, Phase, draw_batches
from acn_lib.backends import make_backend
from acn_lib.config import Settings, TD3Settings
from acn_lib.errors import UsageError

TOLERANCE = 0.01  # Of `disagreement`. Rounding gives far less, and a wrong formula far more.

Sizes = tuple[int, int]  # Of a state and an action.


def random_replay(sizes: Sizes, rows: int = 2000, seed: int = 0) -> Replay:
    """A full replay of noise, in which one transition in twenty ends its episode."""
    replay, rng, (states, actions) = Replay(rows, *sizes), np.random.default_rng(seed), sizes
    rng.standard_normal(out=replay.rows, dtype=np.float32)
    replay.rows[:, states : states + actions] = rng.uniform(-1, 1, (rows, actions))
    replay.rows[:, states + actions + 1] = rng.random(rows) > 0.05
    replay.added = rows
    return replay


def fresh_learners(sizes: Sizes, settings: Settings, count: int) -> list[Learner]:
    """Untrained learners. Where networks grow they come in pairs of one shape, as in an evolved population."""
    first, *others = settings.hidden
    widths = [max(first - seed // 2 * settings.grows, 1) for seed in range(count)]
    shapes = [replace(settings, hidden=(width, *others)) for width in widths]
    return [Learner.fresh(new_agent(*sizes, own, np.random.default_rng(seed))) for seed, own in enumerate(shapes)]


def train_for(updates: int, backend: Backend, learners: list[Learner], replay: Replay, settings: Settings) -> float:
    """Give every learner so many updates, and return the seconds that it took."""
    batches = [draw_batches(updates, replay, settings, np.random.default_rng(seed)) for seed in range(len(learners))]
    start = time.perf_counter()
    backend.train(list(map(Phase, learners, batches)), replay, settings)
    return time.perf_counter() - start


def seconds_per_update(
    backend: Backend, sizes: Sizes, settings: Settings, count: int = 1, budget: float = 0.1
) -> float:
    """The time of one learner's update when ``count`` train together, from about ``budget`` seconds of them.

    It is the difference between a long call and a short one, so what every call costs, such as loading the
    networks onto a card, does not count.
    """
    learners, replay = fresh_learners(sizes, settings, count), random_replay(sizes)

    def seconds_for(updates: int) -> float:
        return train_for(updates, backend, learners, replay, settings)

    few = settings.policy_delay  # Whole rounds, so that each call has its share of the actor's steps.
    seconds_for(few)  # The first call compiles, or captures its graphs.
    short = min(seconds_for(few), seconds_for(few))
    many = 4 * few
    # A difference smaller than the short call itself could be all noise.
    while (extra := seconds_for(many) - short) < max(budget / 2, short):
        many *= 4
    return extra / (many - few) / count


def disagreement(backend: Backend, sizes: Sizes, settings: Settings, updates: int = 6) -> float:
    """How far a few updates end from the specification's, as a share of how far they moved the weights.

    A single weight may differ by a whole step, since Adam scales up a gradient that is all rounding error.
    """
    settings, replay = replace(settings, policy_delay=2), random_replay(sizes)

    def weights_after(count: int, trainer: Backend) -> Floats:
        learners = fresh_learners(sizes, settings, 2)
        train_for(count, trainer, learners, replay, settings)
        return np.concatenate([network.params for learner in learners for network in learner.agent.networks])

    reference = make_backend("reference")
    start, wanted = weights_after(0, reference), weights_after(updates, reference)
    ours = weights_after(updates, backend)
    return float(np.abs(ours - wanted).mean() / np.abs(wanted - start).mean())


def try_card(device: str) -> str | None:
    """Refuse a card unless a few updates agree with the specification. Gives why it has no CUDA graphs, if so."""
    if not torch.cuda.is_available():
        raise UsageError("this build of torch cannot use the card or its driver")
    backend = make_backend("stacked", device)
    gap = disagreement(backend, (17, 6), TD3Settings())
    if not gap <= TOLERANCE:  # A NaN fails too.
        raise UsageError(f"its updates differ from the reference's by {gap:.1%}")
    return backend.graph_problem
