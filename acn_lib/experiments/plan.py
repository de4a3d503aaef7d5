"""What a sweep would do and what it would cost, found before anything is trained or written."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from acn_lib import display
from acn_lib.algorithm.task import Task
from acn_lib.algorithm.threads import Threads
from acn_lib.backends.selection import check_device, select_backend
from acn_lib.config.cells import parameters
from acn_lib.config.topology import parse_topology
from acn_lib.errors import UsageError
from acn_lib.experiments import costs, launch, provenance, resources
from acn_lib.experiments.request import DEFAULTS, Request, read_request
from acn_lib.experiments.spec import RunSpec
from acn_lib.results.files import display_path
from acn_lib.results.folder import RunFolder


@dataclass(frozen=True, eq=False)
class PlannedRun:
    spec: RunSpec
    folder: RunFolder
    state: str  # done, resumable or new.
    detail: str = ""
    start: int = 0  # Steps that need not be taken again.
    seconds: float = 0
    memory: int = 0
    disk: int = 0
    backend: str = ""

    def seconds_after(self, env_steps: int) -> float:
        """The part of the estimate that is left once the run has come so far."""
        return self.seconds * float(np.interp(env_steps, [self.start, self.spec.steps], [1, 0]))


@dataclass(frozen=True)
class Plan:
    request: Request
    runs: list[PlannedRun]
    cores: int
    memory: int
    notes: list[str]

    @property
    def pending(self) -> list[PlannedRun]:
        """The runs that are not done, longest first."""
        return sorted((run for run in self.runs if run.state != "done"), key=lambda run: -run.seconds)

    @property
    def workers(self) -> int:
        """The most runs at once. A cluster takes as many as it has threads."""
        return self.request.workers or (len(self.runs) if self.request.scheduler else self.cores)

    @property
    def wall_seconds(self) -> float:
        """The estimated time on this machine, where a run of ACN can use several cores and one of TD3 cannot."""
        longest = max(run.seconds / min(run.spec.settings.learners, self.cores) for run in self.pending)
        busy = sum(run.spec.settings.learners for run in self.pending[: self._at_once])
        return max(longest, sum(run.seconds for run in self.pending) / min(busy, self.cores))

    @property
    def _at_once(self) -> int:
        typical = sum(run.memory * run.seconds for run in self.pending) / sum(run.seconds for run in self.pending)
        return max(min(self.workers, len(self.pending), int(self.memory / typical)), 1)

    def __str__(self) -> str:
        rows = []
        for run in self.runs:
            cost = display.duration(run.seconds), display.size(run.memory), display.size(run.disk)
            what = run.spec.env, run.spec.variant, f"{run.state} {run.detail}".strip()
            rows.append((*what, run.spec.seed, f"{run.spec.steps:,}", *(cost if run.seconds else ("",) * 3)))
        table = pd.DataFrame(rows, columns=["task", "variant", "state", "seed", "steps", "time", "memory", "disk"])
        counts = Counter(run.state for run in self.runs)
        states = ", ".join(f"{counts[state]} {state}" for state in ("done", "resumable", "new"))
        heading = f"Profile {self.request.profile}, in {display_path(self.request.results_dir)}"
        totals = f"{display.plural(len(self.runs), 'run')}: {states}."
        return "\n".join([heading, "", table.to_string(index=False), "", totals, *self._cost(), *self.notes])

    def _cost(self) -> list[str]:
        if not self.pending:
            return ["Nothing is left to do."]
        work = f"Estimated work: {display.duration(sum(run.seconds for run in self.pending))} on one of these cores"
        if self.request.scheduler:
            return [f"{work}, to be spread over the cluster."]
        held = len(self.pending) if self.request.options.keep_checkpoint else self._at_once
        disk = sum(sorted(run.disk for run in self.pending)[-held:])
        memory = min(sum(sorted(run.memory for run in self.pending)[-self._at_once :]), self.memory)
        return [
            f"{work}, or {display.duration(self.wall_seconds)} with {display.plural(self._at_once, 'run')} at a time "
            f"on {display.plural(self.cores, 'core')}.",
            f"At most {display.size(memory)} of memory, and {display.size(disk)} of disk for checkpoints.",
        ]


def plan_notebook(experiment: str, namespace: Mapping[str, Any]) -> Plan:
    """The plan for the parameters in a notebook's ``globals()``."""
    return make_plan(read_request(experiment, **parameters(namespace, DEFAULTS)))


def make_plan(request: Request) -> Plan:
    """Every refusal comes before the calibration, which may have to compile."""
    memory, options = resources.memory(), request.options
    if request.scheduler:
        launch.connect(request.scheduler).close()
    else:
        check_device(options.device)
    with ExitStack() as stack:
        one_of_each = {spec.env: spec for spec in request.specs}
        tasks = {env: stack.enter_context(closing(_task(spec))) for env, spec in one_of_each.items()}
        for spec in request.specs:
            if not (folder := spec.folder(request.results_dir)).is_done(spec.steps):
                if not request.scheduler:
                    costs.check_memory(spec, tasks[spec.env], memory)
                costs.check_disk(spec, tasks[spec.env], folder)
        choice = ("auto", "cpu") if request.scheduler else (options.backend, options.device)
        backend = cache(lambda env, settings: select_backend(*choice, tasks[env], settings, Threads()))
        runs = [_plan_run(spec, tasks[spec.env], request, backend) for spec in request.specs]
        return Plan(request, runs, resources.cores(), memory, _notes(runs, tasks))


def _task(spec: RunSpec) -> Task:
    try:
        task = spec.task()
    except UsageError as error:
        raise (error if spec.env in str(error) else UsageError(f"{spec.env}: {error}")) from None
    if spec.env_kwargs:  # A task may take a value of the wrong kind, and stumble over it only when it steps.
        try:
            with task.borrow() as env:
                env.reset(seed=0)
                env.step(task.action(np.zeros(task.action_size)))
        except (TypeError, ValueError) as error:
            raise UsageError(f"The task {spec.env} cannot step with env_kwargs={spec.env_kwargs}: {error}") from None
    return task


def _plan_run(spec: RunSpec, task: Task, request: Request, choose: Callable[..., Any]) -> PlannedRun:
    folder = spec.folder(request.results_dir)
    result, attempt, start = folder.result(), folder.attempt(), folder.checkpoint_steps()
    if result and folder.is_done(spec.steps):
        return PlannedRun(spec, folder, "done", "(diverged)" if result.status == "diverged" else "")
    details = [f"from {start:,}"] if start else []
    if folder.is_locked():
        details.append("(another job has it)")
    elif attempt and attempt.status == "failed":
        details.append("(failed last time)")
    elif result and start is None:
        details.append(f"(will replace {result.steps:,} steps)")
    reached = (attempt or result or spec.record()).actor_topology if start else None
    backend, why = choose(spec.env, spec.settings)
    hidden = parse_topology(reached) if reached else spec.settings.hidden
    seconds, disk = costs.seconds(spec, task, start or 0, hidden, backend), costs.disk_bytes(spec, task)
    memory = costs.memory_bytes(spec, task) + (0 if backend.device == "cpu" else costs.CUDA_BYTES)
    state = "new" if start is None else "resumable"
    return PlannedRun(spec, folder, state, " ".join(details), start or 0, seconds, memory, disk, why)


def _notes(runs: list[PlannedRun], tasks: Mapping[str, Task]) -> list[str]:
    notes = list(dict.fromkeys(f"Backend: {run.backend}." for run in runs if run.backend))
    if any(run.spec.settings.grows and run.seconds for run in runs):
        notes.append("Networks that grow are timed at their present size, so those runs will take longer.")
    notes += [
        f"{env} has no time limit, so its episodes end after {task.episode_cap:,} steps (the setting episode_cap)."
        for env, task in tasks.items()
        if task.episode_cap
    ]
    if provenance.commit()[1] and any(run.state != "new" for run in runs):
        notes.append(
            "Warning: acn_lib has uncommitted edits, and runs that are done or resumable may predate them. "
            "If the edits change any numbers, use a new results_dir."
        )
    return notes
