"""How long a run will take, from a short calibration and from the growth that chance alone would give it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from acn_lib.algorithm.rollout import play_episode, uniformly_random
from acn_lib.algorithm.task import Task
from acn_lib.analysis.evolution import lineages
from acn_lib.backends import make_backend
from acn_lib.backends.trial import Sizes, seconds_per_update
from acn_lib.config.settings import MAX_DEPTH, MAX_WIDTH, Settings
from acn_lib.config.topology import parameter_count
from acn_lib.experiments import costs, placement
from acn_lib.experiments.spec import RunSpec

START_SECONDS = 4
MOST_GENERATIONS = 1000  # That are simulated.
# A robot that can fall ends its episodes early, above all while it is a beginner, so more generations fit a budget.
BEGINNER_STEPS = 300_000
BEGINNER_SHARE, LATER_SHARE = 0.35, 0.7  # Of the time limit, in a mean episode of the shipped runs.


def seconds(spec: RunSpec, task: Task, done: int, hidden: tuple[int, ...], place: placement.Place) -> list[float]:
    """One worker's time for the steps after ``done``, from the topology ``hidden`` on: expected, low and high."""
    sizes, steps = (task.state_size, task.action_size), max(spec.steps - done, 0)
    settings = replace(spec.settings, hidden=tuple(min(width, MAX_WIDTH) for width in hidden[:MAX_DEPTH]))
    (step, falls), stride = _episode(task), costs.stride(spec, task)
    updates = np.ones(3) * _update_seconds(place[:2], sizes, settings)
    if settings.grows:  # An update's time is nearly a straight line in the number of parameters.
        larger = replace(settings, hidden=(*settings.hidden[: MAX_DEPTH - 2], 96, 96), critic_hidden=None)
        first, second = (parameter_count((sizes[0], *one.hidden, sizes[1])) for one in (settings, larger))
        slope = max(_update_seconds(place[:2], sizes, larger) - updates[0], 0) / (second - first)
        generations = min(generations_between(done, done + steps, stride, falls), MOST_GENERATIONS)
        updates += slope * np.maximum(_mean_sizes(settings, sizes, generations) - first, 0)
    tested = settings.test_episodes * task.longest_episode / max(settings.test_interval, stride)
    return list(START_SECONDS + steps * (settings.update_rate * updates + (1 + tested) * step))


def generations_between(start: int, end: int, stride: int, falls: bool) -> int:
    """How many generations to expect in these steps, if one with whole episodes takes ``stride``."""
    if not falls:
        return (end - start) // stride
    early = min(end, BEGINNER_STEPS) - min(start, BEGINNER_STEPS)
    return int((early / BEGINNER_SHARE + (end - start - early) / LATER_SHARE) / stride)


@cache
def _mean_sizes(settings: Settings, sizes: Sizes, generations: int) -> np.ndarray:
    """The actor's parameters on average over a run: the mean of simulated lines, and their middle 90%."""
    count: Callable[..., int] = cache(lambda *hidden: parameter_count((sizes[0], *hidden, sizes[1])))
    by_generation = [[count(*line) for line in lines] for lines in lineages(vars(settings), generations)]
    means = np.minimum(by_generation, vars(settings)["max_parameters"] or np.inf).mean(axis=0)
    return np.array([means.mean(), *np.quantile(means, [0.05, 0.95])])


@cache
def _update_seconds(choice: tuple[str, str], sizes: Sizes, settings: Settings) -> float:
    """This also fills Numba's cache before the workers start."""

    def measure() -> float:
        together = settings.learners if choice[0] == "stacked" else 1
        return seconds_per_update(make_backend(*choice), sizes, settings, together)

    with suppress(Exception):  # What cannot be timed will fail in its own run, alone.
        return measure() if choice[1] == "cpu" else placement.elsewhere(measure)
    return 0


@lru_cache(maxsize=1)
def _episode(task: Task) -> tuple[float, bool]:
    """The seconds that a step takes, and whether an untrained actor's episode ends before the time limit."""
    rng, start = np.random.default_rng(0), time.perf_counter()
    with suppress(Exception):
        act = uniformly_random(task, rng)
        steps = len(play_episode(task, lambda state: 0.1 * act(state), rng).rows)
        return (time.perf_counter() - start) / steps, steps < task.longest_episode
    return 0, False
