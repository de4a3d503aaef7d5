"""A run under way: it steps, tests and keeps the history, in the same way for ACN and the baseline."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from acn_lib.algorithm import baseline, evolution
from acn_lib.algorithm.context import Context, Purpose
from acn_lib.algorithm.rollout import noiseless_returns, random_policy_return
from acn_lib.algorithm.td3 import critic_errors
from acn_lib.algorithm.threads import Threads
from acn_lib.backends import make_backend
from acn_lib.errors import Diverged
from acn_lib.experiments import provenance
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy import normalisers
from acn_lib.policy.actor import Policy
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.history import History, State, short
from acn_lib.results.record import Record

CHECKPOINT_SECONDS = 120
DIAGNOSED_ROWS = 1000


@dataclass(frozen=True)
class Options:
    """How a run is made, as opposed to what it is."""

    backend: str = "compiled"
    device: str = "cpu"
    threads: Threads = field(default_factory=Threads, compare=False)
    keep_checkpoint: bool = False
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    tensorboard: bool = False
    lock_seconds: float = -1  # How long to wait for another process that has the run. By default, for good.
    on_test: Callable[["Run"], object] | None = None  # It stops the run by returning True.


class Run:
    def __init__(self, spec: RunSpec, task: CheckedTask, options: Options) -> None:
        backend = make_backend(options.backend, options.device, options.threads)
        functions = {role: one.function for role, one in spec.functions.items()}
        self.context: Context[Any] = Context(task, spec.settings, backend, spec.seed, options.threads, **functions)
        self.spec, self.task, self.options = spec, task, options
        self.history = History(budget=spec.steps)
        self.state: State | None = None
        self.events: Any = None  # TensorBoard's writer.
        self.status, self.reason = "running", ""
        self.random_return: float | None = None
        self._machine = provenance.machine(backend)
        self._clocks = time.process_time(), time.monotonic()

    @property
    def env_steps(self) -> int:
        return self.state.env_steps if self.state else 0

    def advance(self, at_boundary: Callable[[State], None] = lambda _: None) -> None:
        """Go on to the first episode or generation end at or past the budget, or until the run diverges."""
        algorithm: Any = evolution if self.spec.settings.algorithm == "acn" else baseline
        if self.env_steps < self.spec.steps:
            self.history.add_stretch(self.env_steps, self._machine)
        self._clocks = time.process_time(), time.monotonic()
        try:
            if self.state:  # It may have been saved before its test.
                self._observe(self.state)
            while self.state is None or (self.env_steps < self.spec.steps and self.status == "running"):
                state = algorithm.step(self.state, self.context) if self.state else algorithm.start(self.context)
                self.state, self.history.task_statistics = state, normalisers.statistics(self.task.env)
                self._observe(state)
                at_boundary(state)
            if self.env_steps >= self.spec.steps:
                self._conclude(self.state)
        except Diverged as error:
            self.status, self.reason = "diverged", f"After {self.env_steps:,} steps, {error}."

    def policy(self) -> Policy | None:
        """The actor that was tested last."""
        actor, spec = self.history.tested_actor, self.spec
        if actor is None:
            return None
        return Policy(actor.copy(), self.task, spec.factory or spec.env, spec.env_kwargs, self.history.input_limits)

    def record(self) -> Record:
        return self.spec.record(
            status=self.status,
            reason=self.reason,
            env_steps=self.env_steps,
            seconds_left=self.history.seconds_for(max(self.spec.steps - self.env_steps, 0)),
            state_size=self.task.state_size,
            action_size=self.task.action_size,
            random_return=self.random_return,
            graph_problem=self.context.backend.graph_problem,
            stretches=self.history.stretches,
            **self.history.latest | self._machine,
        )

    def _observe(self, state: State) -> None:
        """Note a new state's population, and test it if a test is due."""
        if isinstance(state, evolution.Evolution):
            self.history.add_generation(state)
        self._count_time()
        tested, interval = self.history.tested_steps, self.spec.settings.test_interval
        if tested is None or state.env_steps // interval > tested // interval:
            self._test(state)

    def _conclude(self, state: State) -> None:
        # What random actions do to the task says nothing about this run.
        with suppress(Diverged), normalisers.frozen(self.task.env):
            self.random_return = short(random_policy_return(self.context))
        if self.history.tested_steps != state.env_steps:
            self._test(state)
        self.status = "complete"

    def _test(self, state: State) -> None:
        with normalisers.frozen(self.task.env):
            returns = noiseless_returns(state.actor, self.context, state.env_steps)
        critics: tuple[float, ...] = ()
        if len(state.replay):  # The baseline's first test comes before its first step.
            places = state.replay.draw(DIAGNOSED_ROWS, self.context.rng(Purpose.DIAGNOSE, state.env_steps))
            critics = critic_errors(state.agent, state.replay.rows[places], self.spec.settings)
        self._count_time()
        history = self.history
        history.tested_actor, history.input_limits = normalisers.for_raw_observations(state.actor, self.task.env)
        history.add_test(state, returns, critics)
        if self.events:
            for name, value in history.curve[-1].items():
                if not isinstance(value, str):
                    self.events.add_scalar(name, value, state.env_steps)
        if self.options.on_test and self.options.on_test(self):
            self.status = "stopped"

    def _count_time(self) -> None:
        cpu, wall = time.process_time(), time.monotonic()
        self.history.cpu_seconds += cpu - self._clocks[0]
        self.history.wall_seconds += wall - self._clocks[1]
        self._clocks = cpu, wall
