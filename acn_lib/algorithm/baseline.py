"""The TD3 baseline: one agent that plays an episode and then trains, with Appendix D's switches."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import count

from acn_lib.algorithm.context import Context, Purpose, check_finite
from acn_lib.algorithm.network import Agent, Floats, Network, new_agent
from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.rollout import exploring, play_episode, uniformly_random
from acn_lib.algorithm.td3 import Learner, Phase, draw_batches
from acn_lib.config import TD3Settings


@dataclass(frozen=True, eq=False)
class Baseline:
    """The state of a run between episodes. Successive states share the replay."""

    learner: Learner
    replay: Replay
    env_steps: int

    @property
    def agent(self) -> Agent:
        return self.learner.agent

    @property
    def actor(self) -> Network:
        return self.agent.actor

    @property
    def updates(self) -> int:
        return self.learner.updates


def start(context: Context[TD3Settings]) -> Baseline:
    """An untrained agent and an empty replay."""
    task = context.task
    agent = new_agent(
        task.state_size,
        task.action_size,
        context.settings,
        context.rng(Purpose.INITIALISE),
    )
    return Baseline(Learner.fresh(agent), context.new_replay(), 0)


def step(state: Baseline, context: Context[TD3Settings]) -> Baseline:
    """One episode, then as many updates as it had steps."""
    settings, learner, replay = context.settings, deepcopy(state.learner), state.replay
    rng = context.rng(Purpose.COLLECT, state.env_steps)
    at_random = uniformly_random(context.task, rng)
    by_actor = exploring(state.actor, context, rng)
    clock = count(state.env_steps)

    def behaviour(observed: Floats) -> Floats:
        act = at_random if next(clock) < settings.random_steps else by_actor
        return act(observed)

    episode = play_episode(context.task, behaviour, rng)
    replay.add(episode.rows)
    env_steps = state.env_steps + len(episode.rows)

    due = round(settings.updates_per_step * env_steps)
    while learner.updates < due:  # Stop at each of Appendix D's intervals on the way.
        updates = min(
            due - learner.updates,
            settings.reinit_interval - learner.updates % settings.reinit_interval,
        )
        batches = draw_batches(
            updates, replay, settings, context.rng(Purpose.TRAIN, learner.updates)
        )
        context.backend.train([Phase(learner, batches)], replay, settings)
        if learner.updates % settings.reinit_interval == 0:
            reinitialise(learner, settings)
    check_finite(learner.agent)
    return Baseline(learner, replay, env_steps)


def reinitialise(learner: Learner, settings: TD3Settings) -> None:
    """Appendix D: do to TD3 what every ACN generation does to a child."""
    fresh = Learner.fresh(learner.agent)
    if settings.reinit_optimizer:
        learner.moments, learner.actor_steps, learner.critic_steps = fresh.moments, 0, 0
    if settings.reinit_target:
        learner.target = fresh.target
