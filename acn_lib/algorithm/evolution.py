"""Algorithm 1: Actor-Critic Neuroevolution.

The paper's loop starts with EVALUATE. Here `start` ends with it and so does each `step`, which is the same
sequence, except that no child is trained without being evaluated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from acn_lib.algorithm.context import Context, Purpose, check_finite
from acn_lib.algorithm.mutation import DistillErrors, apply_operator
from acn_lib.algorithm.network import Agent, Floats, Network, new_agent
from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.rollout import Episode, exploring, play_at_random, play_episode
from acn_lib.algorithm.td3 import Learner, Phase, draw_batches
from acn_lib.config import ACNSettings
from acn_lib.errors import UsageError


@dataclass(frozen=True, eq=False)
class Individual:
    """An agent, its fitness, and where it came from."""

    agent: Agent
    id: int
    actor_parent: int | None = None
    critic_parent: int | None = None
    mutation: str = "initial"
    distill_errors: DistillErrors | None = None
    elite: bool = False  # Whether it came unchanged from the generation before.
    fitness: float = float("nan")


@dataclass(frozen=True, eq=False)
class Evolution:
    """The state of a run after a generation's evaluation. Successive states share the replay."""

    population: list[Individual]
    replay: Replay
    generation: int
    generation_steps: (
        int  # This generation's. The first one's include the random steps.
    )
    env_steps: int
    updates: int

    @property
    def agent(self) -> Agent:
        """The one that a test reports: the fittest."""
        return top_k(self.population, 1)[0].agent

    @property
    def actor(self) -> Network:
        return self.agent.actor


def start(context: Context[ACNSettings]) -> Evolution:
    """Lines 1 and 2, TD3's random steps, and then the first evaluation."""
    task, settings, replay = context.task, context.settings, context.new_replay()
    play_at_random(replay, context)
    rngs = [
        context.rng(Purpose.INITIALISE, slot)
        for slot in range(settings.population_size)
    ]
    agents = [
        new_agent(task.state_size, task.action_size, settings, rng) for rng in rngs
    ]
    population, transitions = evaluate(
        [Individual(agent, slot) for slot, agent in enumerate(agents)], context, 0
    )
    replay.add(transitions)
    return Evolution(population, replay, 0, replay.added, replay.added, 0)


def step(state: Evolution, context: Context[ACNSettings]) -> Evolution:
    """One generation: lines 6 to 11, then lines 4 and 5."""
    settings, replay, generation = context.settings, state.replay, state.generation + 1
    updates = round(settings.training_fraction * state.generation_steps)

    elite = [
        replace(best, elite=True)
        for best in top_k(state.population, settings.elite_size)
    ]
    selection = tournament_select(state.population, context, generation)
    mutated = mutate_population(selection, replay, context)
    trained = actor_critic_training(mutated, replay, updates, context)
    population, transitions = evaluate(elite + trained, context, generation)
    replay.add(transitions)

    steps = len(transitions)
    return Evolution(
        population,
        replay,
        generation,
        steps,
        state.env_steps + steps,
        state.updates + updates * len(trained),
    )


def evaluate(
    population: Sequence[Individual], context: Context[ACNSettings], generation: int
) -> tuple[list[Individual], Floats]:
    """Line 4: each one's mean return over whole noisy episodes, and the transitions."""
    settings = context.settings

    def play(individual: Individual) -> list[Episode]:
        rng = context.rng(Purpose.COLLECT, generation, individual.id)
        behaviour = exploring(individual.agent.actor, context, rng)
        episodes: list[Episode] = []
        while (
            len(episodes) < settings.fitness_episodes
            or sum(len(e.rows) for e in episodes) < settings.fitness_steps
        ):
            episodes.append(play_episode(context.task, behaviour, rng))
        return episodes

    played = context.map_rollouts(play, population)
    evaluated = [
        replace(individual, fitness=fitness_of(individual.agent, episodes, context))
        for individual, episodes in zip(population, played, strict=True)
    ]
    rows = [episode.rows for episodes in played for episode in episodes]
    return evaluated, np.concatenate(rows)


def fitness_of(
    agent: Agent, episodes: Sequence[Episode], context: Context[ACNSettings]
) -> float:
    """The mean return, or what the user's function makes of it."""
    mean = float(np.mean([episode.total_reward for episode in episodes]))
    fitness = context.fitness(agent.copy(), mean) if context.fitness else mean
    if not (isinstance(fitness, Real) and np.isfinite(float(fitness))):
        raise UsageError(f"fitness must return a finite number, not {fitness!r}.")
    return float(fitness)


def top_k(population: Sequence[Individual], k: int) -> list[Individual]:
    """Line 6: the ``k`` fittest, best first."""
    return sorted(population, key=lambda individual: -individual.fitness)[:k]


def tournament_select(
    population: Sequence[Individual], context: Context[ACNSettings], generation: int
) -> list[Individual]:
    """Line 7: one tournament for each child's actor, and another for its critics."""
    settings, rng = context.settings, context.rng(Purpose.SELECT, generation)

    def winner() -> Individual:
        drawn = rng.integers(len(population), size=settings.tournament_size)
        return top_k([population[i] for i in drawn], 1)[0]

    children = []
    for slot in range(settings.elite_size, settings.population_size):
        for_actor, for_critics = winner(), winner()
        agent = Agent(for_actor.agent.actor, for_critics.agent.critics)
        child_id = generation * settings.population_size + slot
        children.append(Individual(agent, child_id, for_actor.id, for_critics.id))
    return children


def mutate_population(
    selection: Sequence[Individual], replay: Replay, context: Context[ACNSettings]
) -> list[Individual]:
    """Lines 8 and 9: Algorithm 2 on every child."""

    def mutate_one(child: Individual) -> Individual:
        rng = context.rng(Purpose.MUTATE, child.id)
        mutant = apply_operator(child.agent, replay, context, rng)
        return replace(
            child,
            agent=mutant,
            mutation=mutant.mutation,
            distill_errors=mutant.distill_errors,
        )

    if context.mutate is not None:  # A user's operator need not be safe on threads.
        return [mutate_one(child) for child in selection]
    return context.threads.map(mutate_one, selection)


def actor_critic_training(
    children: Sequence[Individual],
    replay: Replay,
    updates: int,
    context: Context[ACNSettings],
) -> list[Individual]:
    """Line 10: a TD3 phase for every child, each with fresh optimisers and targets."""
    rngs = [context.rng(Purpose.TRAIN, child.id) for child in children]
    learners = [Learner.fresh(child.agent) for child in children]
    batches = [draw_batches(updates, replay, context.settings, rng) for rng in rngs]
    context.backend.train(list(map(Phase, learners, batches)), replay, context.settings)
    return [
        replace(child, agent=check_finite(learner.agent))
        for child, learner in zip(children, learners, strict=True)
    ]
