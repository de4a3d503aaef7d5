"""One run of ACN or the baseline to its budget: testing, recording and saving, the same way for both."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from acn_lib.algorithm import baseline, evolution
from acn_lib.algorithm.context import Context
from acn_lib.algorithm.network import Network
from acn_lib.algorithm.rollout import noiseless_returns, random_policy_return
from acn_lib.errors import Diverged, describe_error
from acn_lib.experiments import provenance
from acn_lib.experiments.checkpoint import Checkpoints, State
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy import Policy
from acn_lib.results.folder import FORMAT_VERSION, GENERATION_COLUMNS, Row, RunFolder
from acn_lib.topology import format_topology

CHECKPOINT_SECONDS = 120
REPORT_SECONDS = 2  # The files that show a run's progress are rewritten no more often.


@dataclass
class History:
    """What a run has recorded, which a checkpoint keeps beside the state."""

    curve: list[Row] = field(default_factory=list)
    generations: list[Row] = field(default_factory=list)
    stretches: list[Row] = field(default_factory=list)  # Who computed which steps: one for each change of machine.
    cpu_seconds: float = 0
    wall_seconds: float = 0
    budget: int = 0  # The most steps that anyone has asked of this run.


class Run:
    """Call `advance` to run in memory, or `finish_in` to run with checkpoints and publish the result."""

    def __init__(self, spec: RunSpec, context: Context[Any], on_test: Callable[["Run"], None] | None = None) -> None:
        self.spec, self.context, self._on_test = spec, context, on_test
        self.history = History(budget=spec.steps)
        self.state: State | None = None
        self.tested_actor: Network | None = None  # The one behind the curve's last point.
        self.status, self.reason = "running", ""
        self.random_return: float | None = None
        self._clocks = time.process_time(), time.monotonic()

    def advance(self, at_boundary: Callable[[], None] = lambda: None) -> None:
        """Go on to the first episode or generation end at or past the budget, or until the run diverges."""
        algorithm: Any = evolution if self.spec.settings.algorithm == "acn" else baseline
        self._begin_stretch()
        try:
            with one_torch_thread():
                if self.state is None:
                    self._enter(algorithm.start(self.context))
                    at_boundary()
                while self.env_steps < self.spec.steps:
                    self._enter(algorithm.step(self.state, self.context))
                    at_boundary()
                self._conclude()
        except Diverged as error:
            self.status, self.reason = "diverged", f"After {self.env_steps:,} steps, {error}."

    def finish_in(
        self, folder: RunFolder, checkpoint_seconds: float = CHECKPOINT_SECONDS, keep_checkpoint: bool = False
    ) -> None:
        """Resume from ``folder``, whose lock the caller holds, and publish the result there."""
        checkpoints, saved, reported = Checkpoints(folder.checkpoint), time.monotonic(), 0.0

        def at_boundary() -> None:
            nonlocal saved, reported
            assert self.state is not None
            ending = self.env_steps >= self.spec.steps  # A last test that is off the schedule is never saved.
            if keep_checkpoint if ending else time.monotonic() - saved >= checkpoint_seconds:
                checkpoints.save(self.state, vars(self.history))
                saved = time.monotonic()
            if time.monotonic() - reported >= REPORT_SECONDS:
                folder.write_record(self.record())
                reported = time.monotonic()
                if self.history.curve[-1]["env_steps"] == self.env_steps:
                    folder.write_tables(self.history.curve, self.history.generations)

        try:
            if loaded := checkpoints.load(self.context.new_replay()):
                self.state, self.history = loaded[0], History(**loaded[1])
                self.history.budget = max(self.history.budget, self.spec.steps)
            keep_checkpoint = keep_checkpoint or self.history.budget > self.spec.steps
            folder.write_record(self.record())
            self.advance(at_boundary)
            actor = policy.to_bytes() if (policy := self.policy()) else None
            folder.publish(self.record(), self.history.curve, self.history.generations, actor)
        except Exception as error:
            self.status, self.reason = "failed", describe_error(error)
            with suppress(OSError):  # A full disk takes no record either.
                folder.write_record(self.record())
            raise
        if not keep_checkpoint or self.status == "diverged":
            checkpoints.remove()

    @property
    def env_steps(self) -> int:
        return self.state.env_steps if self.state else 0

    def policy(self) -> Policy | None:
        """The actor that was tested last."""
        actor = self.tested_actor or (self.state.actor.copy() if self.state else None)
        env_id = self.spec.env if self.spec.is_registered else None
        return Policy(actor, self.context.task, env_id, self.spec.env_kwargs) if actor else None

    def record(self) -> Row:
        """The contents of run.json."""
        task, latest = self.context.task, self.history.curve[-1] if self.history.curve else {}
        return {
            "format_version": FORMAT_VERSION,
            "status": self.status,
            "reason": self.reason,
            "env_steps": self.env_steps,
            "test_return": latest.get("test_return"),
            "actor_topology": latest.get("actor_topology"),
            **self.spec.describe(),
            "state_size": task.state_size,
            "action_size": task.action_size,
            "random_return": self.random_return,
            **self._machine(),
            "stretches": self.history.stretches,
        }

    def _machine(self) -> Row:
        backend, (commit, edited) = self.context.backend, provenance.commit()
        return {
            "backend": backend.name,
            "hardware": provenance.hardware(backend.device),
            "commit": commit,
            "uncommitted_edits": edited,
            "versions": provenance.versions(),
        }

    def _begin_stretch(self) -> None:
        stretches, machine = self.history.stretches, self._machine()
        if self.env_steps < self.spec.steps and not (stretches and machine.items() <= stretches[-1].items()):
            stretches.append({"from_env_steps": self.env_steps, **machine})
        self._clocks = time.process_time(), time.monotonic()

    def _enter(self, state: State) -> None:
        """Take up a new state: note its population, and test it if a test is due."""
        self.state, curve, interval = state, self.history.curve, self.spec.settings.test_interval
        if isinstance(state, evolution.Evolution):
            self.history.generations += [_generation_row(state, individual) for individual in state.population]
        self._count_time()
        if not curve or state.env_steps // interval > curve[-1]["env_steps"] // interval:
            self._test(state)

    def _conclude(self) -> None:
        assert self.state is not None
        if self.history.curve[-1]["env_steps"] < self.env_steps:
            self._test(self.state)
        self.tested_actor = self.state.actor.copy()
        with suppress(Diverged):  # What random actions do to the task says nothing about this run.
            self.random_return = round(random_policy_return(self.context), 4)
        self.status = "complete"

    def _test(self, state: State) -> None:
        returns = noiseless_returns(state.actor, self.context, state.env_steps)
        self._count_time()
        self.tested_actor = state.actor.copy()
        row = {
            "env_steps": state.env_steps,
            "updates": state.updates,
            "cpu_seconds": round(self.history.cpu_seconds, 2),
            "wall_seconds": round(self.history.wall_seconds, 2),
            "test_return": _short(np.mean(returns)),
            "test_return_sd": _short(np.std(returns)),
            "actor_topology": format_topology(state.actor.hidden),
        }
        self.history.curve.append(row)
        if self._on_test:
            self._on_test(self)

    def _count_time(self) -> None:
        (cpu, wall), self._clocks = self._clocks, (time.process_time(), time.monotonic())
        self.history.cpu_seconds += self._clocks[0] - cpu
        self.history.wall_seconds += self._clocks[1] - wall


def as_before(backend: str, device: str, folder: RunFolder) -> tuple[str, str]:
    """A resume on the same hardware keeps what ``auto`` chose, since another backend gives other bits."""
    if (backend, device) == ("auto", "auto") and torch.cuda.device_count() and folder.checkpoint_steps():
        record = folder.attempt() or folder.result() or {}
        for choice in (("compiled", "cpu"), ("stacked", "cuda")):
            if (record.get("backend"), record.get("hardware")) == (choice[0], provenance.hardware(choice[1])):
                return choice
    return backend, device


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """torch's own threads would make the last bits depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _generation_row(state: evolution.Evolution, individual: evolution.Individual) -> Row:
    return {
        "generation": state.generation,
        "env_steps": state.env_steps,
        "id": individual.id,
        "actor_parent": individual.actor_parent,
        "critic_parent": individual.critic_parent,
        "mutation": individual.mutation,
        "actor_topology": format_topology(individual.agent.actor.hidden),
        "critic_topology": format_topology(individual.agent.critics[0].hidden),
        "fitness": _short(individual.fitness),
        "elite": individual.elite,
        **dict(zip(GENERATION_COLUMNS[-4:], map(_short, individual.distill_errors), strict=False)),
    }


def _short(value: Any) -> float:
    """Seven digits, as many as float32 has."""
    return float(f"{value:.7g}")
