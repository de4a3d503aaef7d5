"""`execute`, the one way to make a run: of ACN or the baseline, in memory or in a folder."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from acn_lib.algorithm import baseline, evolution
from acn_lib.algorithm.context import Context, Purpose
from acn_lib.algorithm.rollout import noiseless_returns, random_policy_return
from acn_lib.algorithm.td3 import critic_errors
from acn_lib.algorithm.threads import Threads
from acn_lib.backends import make_backend
from acn_lib.errors import Diverged, UsageError, describe_error
from acn_lib.experiments import provenance
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy import normalisers
from acn_lib.policy.actor import Policy
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.checkpoint import Checkpoints
from acn_lib.results.files import display_path, write_atomically
from acn_lib.results.folder import ACTOR, RunFolder
from acn_lib.results.history import History, State
from acn_lib.results.record import Record

CHECKPOINT_SECONDS = 120
REPORT_SECONDS = 2  # The files that show a run's progress are rewritten no more often.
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


def execute(spec: RunSpec, folder: RunFolder | None, options: Options) -> "Run | None":
    """Make the run, or go on with it in ``folder``. None means that the folder has its result already."""
    with ExitStack() as stack:
        if folder:
            stack.enter_context(folder.lock(options.lock_seconds))
            folder.move_up()
            if folder.is_done(spec.steps):
                return None
        logging.getLogger(__name__).info("%s: %s on %s", spec, options.backend, options.device)
        # torch's own threads would make the last bits depend on the number of cores.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if threading.current_thread() is threading.main_thread() and not signal.getsignal(signal.SIGTERM):
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda n, _: sys.exit(128 + n)))
        run = Run(spec, stack.enter_context(closing(spec.task())), options)
        if folder and options.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            writer = SummaryWriter(folder.work / "tensorboard", purge_step=(folder.checkpoint_steps() or -1) + 1)
            run.events = stack.enter_context(writer)
        try:
            run.finish_in(folder) if folder else run.advance()
        except KeyboardInterrupt:
            run.status = "interrupted"
        return run


class Run:
    """A run under way: it steps, tests and keeps the history, in the same way for ACN and the baseline."""

    def __init__(self, spec: RunSpec, task: CheckedTask, options: Options) -> None:
        backend = make_backend(options.backend, options.device, options.threads)
        functions = {one.role: one.function for one in spec.functions}
        self.context: Context[Any] = Context(task, spec.settings, backend, spec.seed, options.threads, **functions)
        self.spec, self.task, self.options, self.history = spec, task, options, History(budget=spec.steps)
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

    def finish_in(self, folder: RunFolder) -> None:
        """Resume from ``folder``, whose lock the caller holds, and publish the result there."""
        checkpoints, saved, reported, rows = Checkpoints(folder.checkpoint), time.monotonic(), 0.0, 0

        def at_boundary(state: State) -> None:
            nonlocal saved, reported, rows
            ending = state.env_steps >= self.spec.steps  # A last test that is off the schedule is never saved.
            is_due = self.status == "stopped" or time.monotonic() - saved >= self.options.checkpoint_seconds
            if keep if ending else is_due:
                checkpoints.save(state, self.history)
                saved = time.monotonic()
            if time.monotonic() - reported >= REPORT_SECONDS:
                folder.write_record(replace(self.record(), status="running"))
                if len(self.history.curve) > rows:
                    folder.write_tables(self.history.curve, self.history.generations)
                reported, rows = time.monotonic(), len(self.history.curve)

        try:
            self._resume(checkpoints, folder)
            keep = self.options.keep_checkpoint or self.history.budget > self.spec.steps
            folder.write_record(self.record())
            try:
                self.advance(at_boundary)
            except (KeyboardInterrupt, SystemExit):
                self._save_last_boundary(checkpoints, folder)
                raise
            actor = policy.to_bytes() if (policy := self.policy()) else None
            if actor and self.status == "stopped" and folder.result():  # It does not replace a finished run.
                write_atomically(folder.work / ACTOR, actor)
            else:
                folder.publish(self.record(), self.history.curve, self.history.generations, actor)
        except Exception as error:
            self.status, self.reason = "failed", describe_error(error)
            with suppress(OSError):  # A full disk takes no record either.
                folder.write_record(self.record())
            raise
        if self.status == "diverged" or (self.status == "complete" and not keep):
            checkpoints.remove()

    def _resume(self, checkpoints: Checkpoints, folder: RunFolder) -> None:
        owner = "/".join(folder.path.parts[-2:])
        if loaded := checkpoints.load(self.context.new_replay()):
            if loaded[1].owner not in (None, owner):
                where = display_path(folder.checkpoint)
                raise UsageError(f"The checkpoint {where} belongs to {loaded[1].owner}. Move it back, or delete it.")
            self.state, self.history = loaded
            normalisers.restore(self.task.env, self.history.task_statistics)
        self.history.owner, self.history.budget = owner, max(self.history.budget, self.spec.steps)

    def _save_last_boundary(self, checkpoints: Checkpoints, folder: RunFolder) -> None:
        """A step changes nothing of the state before it, except that it adds to the replay."""
        if isinstance(self.state, baseline.Baseline):  # It will add the same rows again before it reads any.
            self.state.replay.added = self.env_steps
        if self.state and self.state.replay.added == self.env_steps:
            checkpoints.save(self.state, self.history)
            folder.write_tables(self.history.curve, self.history.generations)
            folder.write_record(replace(self.record(), status="running"))

    def policy(self) -> Policy | None:
        """The actor that was tested last."""
        actor, spec = self.history.tested_actor, self.spec
        return Policy(actor.copy(), self.task, spec.factory or spec.env, spec.env_kwargs) if actor else None

    def record(self) -> Record:
        return self.spec.record(
            status=self.status,
            reason=self.reason,
            env_steps=self.env_steps,
            seconds_left=self.history.seconds_for(max(self.spec.steps - self.env_steps, 0)),
            state_size=self.context.task.state_size,
            action_size=self.context.task.action_size,
            random_return=self.random_return,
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
            self.random_return = round(random_policy_return(self.context), 4)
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
        self.history.tested_actor = normalisers.for_raw_observations(state.actor, self.task.env)
        self.history.add_test(state, returns, critics)
        for name, value in self.history.curve[-1].items() if self.events else ():
            if not isinstance(value, str):
                self.events.add_scalar(name, value, state.env_steps)
        if self.options.on_test and self.options.on_test(self):
            self.status = "stopped"

    def _count_time(self) -> None:
        (cpu, wall), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        self.history.cpu_seconds += self._clocks[0] - cpu
        self.history.wall_seconds += self._clocks[1] - wall
