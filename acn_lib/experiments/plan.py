"""What a sweep would do and roughly what it would cost, found before anything is trained or written."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import pandas as pd

from acn_lib import display
from acn_lib.analysis.labels import labels
from acn_lib.config.cells import parameters
from acn_lib.errors import describe_error
from acn_lib.experiments import costs, launch, placement, progress, resources
from acn_lib.experiments.earlier import find_folder
from acn_lib.experiments.execution import STATE_NOTE
from acn_lib.experiments.placement import Place
from acn_lib.experiments.request import DEFAULTS, Request, read_request
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.files import display_path
from acn_lib.results.folder import RECORD, RunFolder
from acn_lib.results.record import Record

SMOKE_NOTE = "The settings of smoke are too small to learn with. For the paper's, use the profile quick or paper."
FIRST_SEEDS = 3  # A comparison needs so many, so every task gets them before any gets more.


@dataclass(eq=False)
class PlannedRun:
    spec: RunSpec
    folder: RunFolder
    state: str  # done, resumable or new.
    detail: str = ""
    start: int = 0  # Steps that need not be taken again.
    place: Place = Place("compiled", "cpu", "")  # noqa: RUF009
    seconds: tuple[float, float] | None = None  # At least and at most. None if it could not be timed.
    memory: int = 0
    disk: int = 0


@dataclass(frozen=True)
class Plan:
    request: Request
    runs: list[PlannedRun]
    cores: int
    memory: int
    notes: list[str]
    namespace: Mapping[str, Any] | None = field(default=None, repr=False)  # The notebook's, if one made the plan.

    def renewed(self) -> "Plan":
        """The plan for the notebook's parameters and the folder as they are now."""
        if self.namespace is None:
            return make_plan(self.request)
        return plan_notebook(self.request.experiment, self.namespace)

    @cached_property
    def pending(self) -> list[PlannedRun]:
        """The runs that are not done, in the order that completes comparisons soonest."""
        seeds = sorted({run.spec.seed for run in self.runs})
        tasks = list(dict.fromkeys(run.spec.env for run in self.runs))

        def turn(run: PlannedRun) -> tuple[float, ...]:
            spec, longest = run.spec, max(run.seconds or [0])
            round_of_seeds = max(seeds.index(spec.seed) + 1, FIRST_SEEDS)
            is_costly, is_side_study = spec.variant == "acn-fixed", spec.variant not in ("td3", "acn")
            return is_costly, round_of_seeds, is_side_study, tasks.index(spec.env), -longest

        return sorted((run for run in self.runs if run.state != "done"), key=turn)

    @cached_property
    def names(self) -> dict[PlannedRun, str]:
        return dict(zip(self.runs, progress.names([run.spec.record() for run in self.runs]), strict=True))

    @property
    def changes(self) -> str:
        """Every setting that differs from the paper's."""
        found = [f"{name}={value}" for run in self.runs for name, value in run.spec.record().changes.items()]
        return ", ".join(text for text in dict.fromkeys(found) if not text.startswith(("algorithm_", "contents.")))

    @property
    def workers(self) -> int:
        """Runs at once on the cores: as many as were asked for or have a core, and as have room."""
        on_cores = sum(run.place.device == "cpu" for run in self.pending)
        room = self.memory // max((run.memory for run in self.pending), default=1)
        return max(min(self.request.workers or self.cores, room, on_cores), 1)

    def __str__(self) -> str:
        rows, records = [], [run.spec.record() for run in self.runs]
        label = labels(records)
        for run, record in zip(self.runs, records, strict=True):
            row = {"task": record.env, "variant": label[record], "state": f"{run.state} {run.detail}".strip()}
            row |= {"seed": str(record.seed), "steps": f"{record.steps:,}"}
            if run.state != "done":
                row |= {"time": display.span(*run.seconds) if run.seconds else "unknown"}
                row |= {"memory": display.size(run.memory), "disk": display.size(run.disk), "device": run.place.device}
            rows.append(row)
        table = pd.DataFrame(rows).fillna("").to_string(index=False)
        counts = Counter(run.state for run in self.runs)
        states = ", ".join(f"{counts[state]} {state}" for state in ("done", "resumable", "new"))
        heading = f"Profile {self.request.profile}, in {display_path(self.request.results_dir)}"
        changes = [f"Settings that differ from the paper's: {self.changes}."] if self.changes else []
        totals = f"{display.plural(len(self.runs), 'run')}: {states}."
        return "\n".join([heading, "", table, "", totals, *self._cost(), *changes, *self.notes])

    def _cost(self) -> list[str]:
        if not self.pending:
            return ["Nothing is left to do."]
        lines, timed = [], [run.seconds for run in self.pending if run.seconds]
        if timed:
            low, high = map(sum, zip(*timed, strict=True))
            lacking = "" if len(timed) == len(self.pending) else ", without the runs that could not be timed"
            lines.append(f"Estimated work: {display.span(low, high)} one after another{lacking}.")
            if high > low:
                lines.append(f"The range goes from networks that never grow to ones of {list(costs.GROWN)} throughout.")
        if self.request.scheduler:
            return [*lines, "It was timed here, and will be spread over the cluster."]
        held = len(self.pending) if self.request.options.keep_checkpoint else self.workers
        disk = sum(sorted(run.disk for run in self.pending)[-held:])
        memory = sum(sorted(run.memory for run in self.pending)[-self.workers :])
        return [
            *lines,
            f"{display.plural(self.workers, 'run')} at a time on {display.plural(self.cores, 'core')}, with at most "
            f"{display.size(memory)} of memory and {display.size(disk)} of disk for checkpoints.",
        ]


def plan_notebook(experiment: str, namespace: Mapping[str, Any]) -> Plan:
    """The plan for the parameters in a notebook's ``globals()``."""
    return replace(make_plan(read_request(experiment, **parameters(namespace, DEFAULTS))), namespace=namespace)


def make_plan(request: Request) -> Plan:
    """Every refusal comes before the timing, which may have to compile."""
    memory, choice = resources.memory(), (request.options.backend, request.options.device)
    notes = [SMOKE_NOTE] if request.profile == "smoke" else []
    if request.scheduler:
        launch.connect(request.scheduler).close()

    by_task = defaultdict(list)
    for spec in request.specs:
        by_task[repr((spec.env, spec.env_kwargs, spec.settings.episode_cap))].append(spec)
    tasks: dict[PlannedRun, CheckedTask] = {}
    for specs in by_task.values():
        task, contents = specs[0].fingerprinted()
        with closing(task):  # Before the next is made, since two may share a simulator.
            for spec in specs:
                tasks[_find_run(replace(spec, contents=contents), task, request, memory, notes)] = task

    turn, find_cards = 0, (lambda *_: placement.Cards({})) if request.scheduler else cache(placement.survey)
    for run, task in tasks.items():
        if run.state == "done":
            continue
        run.place = placement.place(run.spec, run.folder, choice, find_cards, turn)
        turn += run.place.device != "cpu"
        try:
            run.seconds = costs.seconds(run.spec, task, max(run.spec.steps - run.start, 0), run.place)
        except Exception as error:  # It may still run, or else it will fail alone.
            notes.append(f"Updates on {run.place.device} could not be timed ({describe_error(error)}).")
        if request.scheduler:
            run.place = placement.on_cluster(*choice)
        notes.append(f"Backend: {run.place}.")
    return Plan(request, list(tasks), resources.cores(), memory, list(dict.fromkeys(notes)))


def _find_run(spec: RunSpec, task: CheckedTask, request: Request, memory: int, notes: list[str]) -> PlannedRun:
    """How far a run has come, and what it needs. One that cannot fit is refused. It adds to ``notes``."""
    folder, edits = find_folder(spec, task, request.results_dir)
    notes += filter(None, [edits, task.caveat and f"{spec.env} {task.caveat}."])
    if outcome := folder.outcome(spec.steps):
        has_diverged = Record.read(outcome / RECORD).status == "diverged"
        return PlannedRun(spec, folder, "done", "(diverged)" if has_diverged else "")
    if not request.scheduler:
        costs.check_memory(spec, task, memory)
    costs.check_disk(spec, task, folder)

    result, attempt, start = folder.result(), folder.attempt(), folder.checkpoint_steps()
    details = [f"from {start:,}"] if start else []
    if folder.is_locked():
        details.append("(another job has it)")
    elif attempt and attempt.status == "failed":
        details.append("(failed last time)")
    elif result and start is None:
        details.append(f"(will replace {result.steps:,} steps)")
    if start and task.keeps_state:
        notes.append(STATE_NOTE.format(spec.env))
    state = "new" if start is None else "resumable"
    needs, disk = costs.memory_bytes(spec, task), costs.disk_bytes(spec, task)
    return PlannedRun(spec, folder, state, " ".join(details), start or 0, memory=needs, disk=disk)
