"""What a sweep would do and what it would cost, found before anything is trained or written."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from acn_lib import display, notebook
from acn_lib.algorithm.task import Task
from acn_lib.backends.selection import check_device
from acn_lib.environments import make_env
from acn_lib.errors import UsageError
from acn_lib.experiments import costs, provenance, resources
from acn_lib.experiments.executors import connect
from acn_lib.experiments.parameters import DEFAULTS, Request, read_request
from acn_lib.experiments.spec import RunSpec
from acn_lib.results.folder import RunFolder, display_path
from acn_lib.topology import parse_topology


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
        rows = [("task", "variant", "state", "seed", "steps", "time", "memory", "disk")]
        for run in self.runs:
            cost = display.duration(run.seconds), display.size(run.memory), display.size(run.disk)
            what = run.spec.env, run.spec.variant, f"{run.state} {run.detail}".strip()
            rows.append((*what, str(run.spec.seed), f"{run.spec.steps:,}", *(cost if run.seconds else ("",) * 3)))
        counts = Counter(run.state for run in self.runs)
        states = ", ".join(f"{counts[state]} {state}" for state in ("done", "resumable", "new"))
        heading = f"Profile {self.request.profile}, in {display_path(self.request.results_dir)}"
        totals = f"{display.plural(len(self.runs), 'run')}: {states}."
        return "\n".join([heading, "", display.table(rows, left=3), "", totals, *self._cost(), *self.notes])

    def _cost(self) -> list[str]:
        if not self.pending:
            return ["Nothing is left to do."]
        work = (
            f"Estimated work: {display.duration(sum(run.seconds for run in self.pending))} on one core of this machine"
        )
        if self.request.scheduler:
            return [f"{work}, to be spread over the cluster."]
        held = len(self.pending) if self.request.keep_checkpoints else self._at_once
        disk = sum(sorted(run.disk for run in self.pending)[-held:])
        memory = min(sum(sorted(run.memory for run in self.pending)[-self._at_once :]), self.memory)
        return [
            f"{work}, or {display.duration(self.wall_seconds)} with {display.plural(self._at_once, 'run')} at a time "
            f"on {display.plural(self.cores, 'core')}.",
            f"At most {display.size(memory)} of memory, and {display.size(disk)} of disk for checkpoints.",
        ]


def plan_notebook(experiment: str, namespace: Mapping[str, Any]) -> Plan:
    """The plan for the parameters in a notebook's ``globals()``."""
    return make_plan(read_request(experiment, **notebook.parameters(namespace, DEFAULTS)))


def make_plan(request: Request) -> Plan:
    """Every refusal comes before the calibration, which may have to compile."""
    tasks: dict[str, Task] = {}
    try:
        for spec in request.specs:
            if spec.env not in tasks:
                tasks[spec.env] = _task(spec)
        memory = resources.memory()
        _check(request, tasks, memory)
        calibration = costs.Calibration(*(("auto", "cpu") if request.scheduler else (request.backend, request.device)))
        runs = [_plan_run(spec, tasks[spec.env], request, calibration) for spec in request.specs]
        return Plan(request, runs, resources.cores(), memory, _notes(request, runs, tasks, calibration))
    finally:
        for task in tasks.values():
            task.close()


def _task(spec: RunSpec) -> Task:
    try:
        task = Task(partial(make_env, spec.env, spec.env_kwargs), spec.settings.episode_cap)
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


def _check(request: Request, tasks: Mapping[str, Task], memory: int) -> None:
    if request.scheduler:
        connect(request.scheduler).close()
    else:
        check_device(request.device)
    for spec in request.specs:
        folder = spec.folder(request.results_dir)
        if folder.covers(spec.steps):
            continue
        resources.check_writable(folder.work)
        if not request.scheduler:
            costs.check_memory(spec, tasks[spec.env], memory)
        needed, free = costs.disk_bytes(spec, tasks[spec.env]), resources.free_disk(folder.work)
        if needed - folder.checkpoint_bytes() > free:
            raise UsageError(
                f"The disk is too full: {spec} needs {display.size(needed)} for its checkpoint, and "
                f"{display_path(request.results_dir)} has {display.size(free)} free. Free some, or choose another "
                "results_dir."
            )


def _plan_run(spec: RunSpec, task: Task, request: Request, calibration: costs.Calibration) -> PlannedRun:
    folder = spec.folder(request.results_dir)
    result, attempt, start = folder.result(), folder.attempt(), folder.checkpoint_steps()
    if result and folder.covers(spec.steps):
        return PlannedRun(spec, folder, "done", "(diverged)" if result["status"] == "diverged" else "")
    details = [f"from {start:,}"] if start else []
    if folder.is_locked():
        details.append("(another job has it)")
    elif attempt and attempt["status"] == "failed":
        details.append("(failed last time)")
    elif result and start is None:
        details.append(f"(will replace {result['steps']:,} steps)")
    reached = (attempt or result or {}).get("actor_topology") if start else None
    hidden = parse_topology(reached) if reached else spec.settings.hidden
    may_use_gpu = torch.cuda.device_count() > 0 and request.device != "cpu" and request.backend != "compiled"
    return PlannedRun(
        spec,
        folder,
        "new" if start is None else "resumable",
        " ".join(details),
        start or 0,
        calibration.seconds(spec, task, start or 0, hidden),
        costs.memory_bytes(spec, task) + may_use_gpu * costs.CUDA_BYTES,
        costs.disk_bytes(spec, task),
    )


def _notes(
    request: Request, runs: list[PlannedRun], tasks: Mapping[str, Task], calibration: costs.Calibration
) -> list[str]:
    notes = []
    if any(run.spec.settings.grows and run.seconds for run in runs):
        notes.append("Networks that grow are timed at their present size, so those runs will take longer.")
    if not request.scheduler:
        reasons = dict.fromkeys(calibration.notes.values())
        each = [f"Backend for {variant}: {why}." for variant, why in calibration.notes.items()]
        notes += [f"Backend: {why}." for why in reasons] if len(reasons) == 1 else each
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
