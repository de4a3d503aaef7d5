from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from toys import LEARNS, context_of, flat

from acn_lib.algorithm import evolution
from acn_lib.algorithm.threads import Threads, stop_if_cancelled


@pytest.mark.parametrize("backend", ["compiled", "reference", "stacked"])
def test_children_share_no_memory_and_the_elite_is_unchanged(backend):
    context = context_of(backend=backend, tournament_size=100, growth_probability=0.3)
    first = evolution.start(context)
    before, best = [flat(one.agent) for one in first.population], evolution.top_k(first.population, 1)[0]
    elite, *children = evolution.step(first, context).population

    assert {(child.actor_parent, child.critic_parent) for child in children} == {(best.id, best.id)}
    arrays = [net.params for one in (best, *children) for net in one.agent.networks]
    assert not any(np.shares_memory(a, b) for a, b in combinations(arrays, 2))
    assert len({flat(child.agent).tobytes() for child in children}) == 3
    assert all(np.array_equal(flat(one.agent), saved) for one, saved in zip(first.population, before, strict=True))
    assert (elite.id, elite.elite, elite.agent) == (best.id, True, best.agent)
    assert elite.fitness != best.fitness  # It was evaluated again.


def test_tournaments_have_size_three_and_are_independent():
    context = context_of(population_size=5)
    ranked = [replace(one, fitness=one.id) for one in evolution.start(context).population]
    wins = np.zeros((5, 5))
    for generation in range(1500):
        for child in evolution.tournament_select(ranked, context, generation):
            wins[child.actor_parent, child.critic_parent] += 1
            assert child.agent.actor is ranked[child.actor_parent].agent.actor
            assert child.agent.critics is ranked[child.critic_parent].agent.critics
    chance = np.diff((np.arange(6) / 5) ** 3)[1:]  # The best of three draws. The last in rank hardly ever wins.
    expected = np.outer(chance, chance)
    assert stats.chisquare(wins[1:, 1:].ravel(), (expected * wins[1:, 1:].sum() / expected.sum()).ravel()).pvalue > 0.01


def test_fitness_is_the_mean_return_of_whole_episodes():
    state = evolution.start(context_of(fitness_steps=50, random_steps=0))
    assert state.env_steps == 4 * 60
    returns = state.replay.rows[:240, 4].reshape(4, 60).sum(axis=1) / 3
    assert [one.fitness for one in state.population] == pytest.approx(returns, rel=1e-5)
    assert state.actor is state.population[returns.argmax()].agent.actor


def test_each_child_trains_afresh_for_half_the_generations_steps(monkeypatch):
    context, seen = context_of(), []

    def spy(phases, replay, settings):
        for learner, batches in phases:
            fresh = np.array_equal(flat(learner.agent), flat(learner.target)) and not learner.moments[0].any()
            seen.append((fresh, sum(len(chunk.indices) for chunk in batches)))

    monkeypatch.setattr(context.backend, "train", spy)
    assert evolution.step(evolution.step(evolution.start(context), context), context).updates == 3 * (80 + 40)
    assert seen == [(True, 80)] * 3 + [(True, 40)] * 3  # The random steps count towards the first phase.


def test_random_steps_come_first_and_the_population_is_judged_by_its_own_actors():
    plain, state = (evolution.start(context_of(random_steps=count)) for count in (0, 1010))
    assert state.env_steps == state.generation_steps == len(state.replay) == 1010 + 80
    assert stats.kstest(state.replay.rows[:1010, 2:4].ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert state.replay.rows[1009, 5] == 1  # The episode that was cut short did not end in a fall.
    assert np.array_equal(state.replay.rows[1010:1090], plain.replay.rows[:80])
    assert [one.fitness for one in state.population] == [one.fitness for one in plain.population]


@pytest.mark.parametrize(("size", "elite"), [(20, 1), (21, 2), (60, 3), (2, 1)])
def test_the_elite_is_five_percent_rounded_up(size, elite):
    assert context_of(population_size=size).settings.elite_size == elite


@pytest.mark.parametrize("backend", ["compiled", "stacked"])
def test_a_whole_run_learns(backend):
    context = context_of(backend=backend, **LEARNS)
    state = first = evolution.start(context)
    for _ in range(7):
        state = evolution.step(state, context)
    # Standing still costs about 20 an episode, and the straight way with this noise about 4.
    assert np.median([one.fitness for one in first.population]) < -12
    assert np.median([one.fitness for one in state.population]) > -8


def test_an_error_on_one_thread_ends_the_others():
    def job(number):
        while number == 0:
            stop_if_cancelled()
        raise KeyError(number)

    with pytest.raises(KeyError):
        Threads(2).map(job, [0, 1])
