"""`execute`, the one way to make a run: of ACN or the baseline, in memory or in a folder."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from acn_lib.algorithm import baseline, evolution
from acn_lib.algorithm.context import Context
from acn_lib.algorithm.network import Network
from acn_lib.algorithm.rollout import noiseless_returns, random_policy_return
from acn_lib.algorithm.threads import Threads
from acn_lib.backends.selection import select_backend
from acn_lib.errors import Diverged, describe_error
from acn_lib.experiments import provenance
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy.actor import Policy
from acn_lib.results.checkpoint import Checkpoints
from acn_lib.results.folder import RunFolder
from acn_lib.results.history import History, State
from acn_lib.results.record import Record

CHECKPOINT_SECONDS = 120
REPORT_SECONDS = 2  # The files that show a run's progress are rewritten no more often.


@dataclass(frozen=True)
class Options:
    """How a run is made, as opposed to what it is."""

    backend: str = "auto"
    device: str = "auto"
    slot: int = 0  # Workers take the GPUs in turn, by this number.
    threads: Threads = field(default_factory=Threads)
    keep_checkpoint: bool = False
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    lock_seconds: float = -1  # How long to wait for another process that has the run. By default, for good.
    announce: Callable[[str], object] = print
    on_test: Callable[["Run"], None] | None = None


def execute(spec: RunSpec, folder: RunFolder | None, options: Options) -> "Run | None":
    """Make the run, or go on with it in ``folder``. None means that the folder has its result already."""
    with ExitStack() as stack:
        if folder:
            stack.enter_context(folder.lock(options.lock_seconds))
            if folder.is_done(spec.steps):
                return None
        task = stack.enter_context(closing(spec.task()))
        choice = _earlier_choice(options, folder) or (options.backend, options.device)
        backend, why = select_backend(*choice, task, spec.settings, options.threads, options.slot)
        options.announce(f"{spec}: {why}")
        # torch's own threads would make the last bits depend on the number of cores.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        mutate = spec.operator.function if spec.operator else None
        run = Run(spec, Context(task, spec.settings, backend, spec.seed, options.threads, mutate), options)
        try:
            run.finish_in(folder) if folder else run.advance()
        except KeyboardInterrupt:
            run.status = "interrupted"
        return run


def _earlier_choice(options: Options, folder: RunFolder | None) -> tuple[str, str] | None:
    """A resume on the same hardware keeps what ``auto`` chose, since another backend gives other bits."""
    record = (folder.attempt() or folder.result()) if folder and folder.checkpoint_steps() else None
    if record and (options.backend, options.device) == ("auto", "auto") and torch.cuda.device_count():
        for backend, device in (("compiled", "cpu"), ("stacked", "cuda")):
            if (record.backend, record.hardware) == (backend, provenance.hardware(device)):
                return backend, device
    return None


class Run:
    """A run under way: it steps, tests and keeps the history, in the same way for ACN and the baseline."""

    def __init__(self, spec: RunSpec, context: Context[Any], options: Options) -> None:
        self.spec, self.context, self.options = spec, context, options
        self.history = History(budget=spec.steps)
        self.state: State | None = None
        self.tested_actor: Network | None = None  # The one behind the curve's last point.
        self.status, self.reason = "running", ""
        self.random_return: float | None = None
        self._machine = provenance.machine(context.backend)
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
            while self.state is None or self.env_steps < self.spec.steps:
                self.state = algorithm.step(self.state, self.context) if self.state else algorithm.start(self.context)
                self._observe(self.state)
                at_boundary(self.state)
            self._conclude(self.state)
        except Diverged as error:
            self.status, self.reason = "diverged", f"After {self.env_steps:,} steps, {error}."

    def finish_in(self, folder: RunFolder) -> None:
        """Resume from ``folder``, whose lock the caller holds, and publish the result there."""
        checkpoints, saved, reported = Checkpoints(folder.checkpoint), time.monotonic(), 0.0

        def at_boundary(state: State) -> None:
            nonlocal saved, reported
            ending = state.env_steps >= self.spec.steps  # A last test that is off the schedule is never saved.
            if keep if ending else time.monotonic() - saved >= self.options.checkpoint_seconds:
                checkpoints.save(state, self.history)
                saved = time.monotonic()
            if time.monotonic() - reported >= REPORT_SECONDS:
                folder.write_record(self.record())
                reported = time.monotonic()
                if self.history.tested_steps == state.env_steps:
                    folder.write_tables(self.history.curve, self.history.generations)

        try:
            if loaded := checkpoints.load(self.context.new_replay()):
                self.state, self.history = loaded
                self.history.budget = max(self.history.budget, self.spec.steps)
            keep = self.options.keep_checkpoint or self.history.budget > self.spec.steps
            folder.write_record(self.record())
            self.advance(at_boundary)
            actor = policy.to_bytes() if (policy := self.policy()) else None
            folder.publish(self.record(), self.history.curve, self.history.generations, actor)
        except Exception as error:
            self.status, self.reason = "failed", describe_error(error)
            with suppress(OSError):  # A full disk takes no record either.
                folder.write_record(self.record())
            raise
        if not keep or self.status == "diverged":
            checkpoints.remove()

    def policy(self) -> Policy | None:
        """The actor that was tested last."""
        actor, spec = self.tested_actor or (self.state.actor.copy() if self.state else None), self.spec
        return Policy(actor, self.context.task, spec.factory or spec.env, spec.env_kwargs) if actor else None

    def record(self) -> Record:
        return self.spec.record(
            status=self.status,
            reason=self.reason,
            env_steps=self.env_steps,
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
        if self.history.tested_steps != state.env_steps:
            self._test(state)
        self.tested_actor = state.actor.copy()
        with suppress(Diverged):  # What random actions do to the task says nothing about this run.
            self.random_return = round(random_policy_return(self.context), 4)
        self.status = "complete"

    def _test(self, state: State) -> None:
        returns = noiseless_returns(state.actor, self.context, state.env_steps)
        self._count_time()
        self.tested_actor = state.actor.copy()
        self.history.add_test(state, returns)
        if self.options.on_test:
            self.options.on_test(self)

    def _count_time(self) -> None:
        (cpu, wall), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        self.history.cpu_seconds += self._clocks[0] - cpu
        self.history.wall_seconds += self._clocks[1] - wall
