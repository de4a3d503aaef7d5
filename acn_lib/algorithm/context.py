"""What stays the same through a run: its task, settings, seed and backend."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, Protocol, TypeVar

import numpy as np

from acn_lib.algorithm.network import Agent, Floats, Network
from acn_lib.algorithm.replay import Indices, Replay
from acn_lib.algorithm.task import Task
from acn_lib.algorithm.td3 import Phase
from acn_lib.algorithm.threads import Threads
from acn_lib.config import ACNSettings, Settings
from acn_lib.errors import Diverged

SomeSettings = TypeVar("SomeSettings", bound=Settings, covariant=True)
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

ROLLOUT_THREADS = 4
"""Only the physics runs outside the GIL. More threads fight over it, and can be slower than one."""


class Backend(Protocol):
    """The gradient work, done as td3.py and distillation.py specify."""

    name: str
    device: str
    # Why updates on a GPU run without their CUDA graph, and so more slowly, if they do.
    graph_problem: str | None

    def train(
        self, phases: Sequence[Phase], replay: Replay, settings: Settings
    ) -> None:
        """As `td3.train` on each phase. The learners' arrays are up to date on return."""

    def distill(
        self,
        student: Network,
        teacher: Network,
        replay: Replay,
        indices: Indices,
        settings: ACNSettings,
    ) -> Floats:
        """As `distillation.distill`. Several threads may call it at once."""

    def actor(self, network: Network) -> Callable[[Floats], Floats]:
        """A function from one state to its action, for one thread. It may reuse the array it returns."""


class Purpose(IntEnum):
    """What random numbers are for. Each purpose has streams of its own."""

    INITIALISE = 0
    COLLECT = 1
    SELECT = 2
    MUTATE = 3
    TRAIN = 4
    TEST = 5
    RANDOM_POLICY = 6
    DIAGNOSE = 7
    RANDOM_STEPS = 8


@dataclass(frozen=True)
class Context(Generic[SomeSettings]):
    """Everything that a step needs besides the state."""

    task: Task
    settings: SomeSettings
    backend: Backend
    seed: int = 0
    threads: Threads = field(default_factory=Threads)
    # A user's operator, in place of Algorithm 2.
    mutate: Callable[..., Agent] | None = None
    # A user's fitness, from an agent and its mean return.
    fitness: Callable[[Agent, float], float] | None = None

    def rng(self, purpose: Purpose, *position: int) -> np.random.Generator:
        """The stream for a purpose at a position, such as a generation and an individual.

        No stream depends on another's use, so neither threads nor a resume can change a run.
        """
        return np.random.default_rng(
            np.random.SeedSequence(self.seed, spawn_key=(purpose, *position))
        )

    def new_replay(self) -> Replay:
        return Replay(
            self.settings.replay_capacity, self.task.state_size, self.task.action_size
        )

    def map_rollouts(
        self, function: Callable[[Item], Outcome], items: Iterable[Item]
    ) -> list[Outcome]:
        """Run rollouts, side by side where the task allows it."""
        most = ROLLOUT_THREADS if self.task.threadable else 1
        return Threads(min(self.threads.count, most)).map(function, items)


def check_finite(agent: Agent) -> Agent:
    """The agent itself, unless it has diverged."""
    if not all(np.isfinite(network.params).all() for network in agent.networks):
        raise Diverged("a network has a weight that is not finite")
    return agent
