"""What a sweep would do and what it would cost, found before anything is trained or written."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from acn_lib import display
from acn_lib.analysis import figures
from acn_lib.analysis.frame import labels, tidy
from acn_lib.analysis.statistics import MIN_SEEDS
from acn_lib.config.cells import parameters
from acn_lib.config.topology import parse_topology
from acn_lib.experiments import costs, launch, placement, progress, provenance, resources, timing
from acn_lib.experiments.placement import Card, Place
from acn_lib.experiments.request import DEFAULTS, Request, read_request
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.files import display_path
from acn_lib.results.folder import RECORD, RunFolder
from acn_lib.results.reading import SavedRun

SMOKE_NOTE = "The settings of smoke are too small to learn with. For the paper's, use the profile quick or paper."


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
    card_memory: int = 0
    seconds_range: tuple[float, float] = (0, 0)
    place: Place = Place("compiled", "cpu", "")  # noqa: RUF009


@dataclass(frozen=True)
class Plan:
    request: Request
    runs: list[PlannedRun]
    cores: int
    memory: int
    notes: list[str]
    cards: list[Card] = field(default_factory=list)
    namespace: Mapping[str, Any] | None = field(default=None, repr=False)  # The notebook's, if one made the plan.

    def renewed(self) -> "Plan":
        """The plan for the notebook's parameters and the folder as they are now."""
        if self.namespace is None:
            return make_plan(self.request)
        return plan_notebook(self.request.experiment, self.namespace)

    @property
    def pending(self) -> list[PlannedRun]:
        """The runs that are not done, in the order that completes comparisons soonest."""
        seeds, tasks = sorted({run.spec.seed for run in self.runs}), [run.spec.env for run in self.runs]

        def turn(run: PlannedRun) -> tuple[float, ...]:
            spec, round_of_seeds = run.spec, max(seeds.index(run.spec.seed) + 1, MIN_SEEDS)
            is_costly, is_side_study = spec.variant == "acn-fixed", spec.variant not in ("td3", "acn")
            return is_costly, round_of_seeds, is_side_study, tasks.index(spec.env), -run.seconds

        return sorted((run for run in self.runs if run.state != "done"), key=turn)

    @cached_property
    def names(self) -> dict[PlannedRun, str]:
        return dict(zip(self.runs, progress.names([run.spec.record() for run in self.runs]), strict=True))

    @property
    def changes(self) -> str:
        """Every setting that differs from the paper's."""
        found = [f"{name}={value}" for run in self.runs for name, value in run.spec.record().changes.items()]
        return ", ".join(text for text in dict.fromkeys(found) if not text.startswith("algorithm_version"))

    def figure(self) -> Figure | None:
        """The curves so far. A run that is under way hides the shorter one that it will replace."""
        saved = [SavedRun.at(run.folder.path) for run in self.runs if (run.folder.path / RECORD).exists()]
        saved = [replace(run, **vars(RunFolder(run.path).attempt() or run)) for run in saved]
        runs, note = tidy(saved, labels(saved), unfinished=True), f"Settings: {self.changes or 'those of the paper'}."
        return figures.learning_curves(runs, note=note) if len(runs) else None

    @property
    def workers(self) -> int:
        """The most runs at once. A cluster takes as many as it has threads."""
        return self.request.workers or (len(self.runs) if self.request.scheduler else self.cores)

    @property
    def wall_seconds(self) -> float:
        """The estimate here. A run of ACN can use several cores, one of TD3 cannot, and a card does one at a time."""
        on_cores = [run for run in self.pending if run.place.device == "cpu"]
        ends = [sum(run.seconds for run in self.pending if run.place.device == card.device) for card in self.cards]
        ends += [run.seconds / min(run.spec.settings.learners, self.cores) for run in on_cores]
        busy = sum(run.spec.settings.learners for run in on_cores[: self._at_once])
        return max(*ends, sum(run.seconds for run in on_cores) / max(min(busy, self.cores), 1))

    @property
    def _at_once(self) -> int:
        typical = sum(run.memory * run.seconds for run in self.pending) / sum(run.seconds for run in self.pending)
        return max(min(self.workers, len(self.pending), int(self.memory / typical)), 1)

    def __str__(self) -> str:
        rows, records = [], [run.spec.record() for run in self.runs]
        label = labels(records)
        for run, record in zip(self.runs, records, strict=True):
            cost = display.duration(run.seconds), display.size(run.memory), display.size(run.disk)
            what = run.spec.env, label[record], f"{run.state} {run.detail}".strip()
            needs = (*cost, run.place.device) if run.seconds else ()
            rows.append((*what, run.spec.seed, f"{run.spec.steps:,}", *needs))
        names = ["task", "variant", "state", "seed", "steps", "time", "memory", "disk", "device"]
        table = pd.DataFrame(rows, columns=names[: max(map(len, rows))]).fillna("")
        counts = Counter(run.state for run in self.runs)
        states = ", ".join(f"{counts[state]} {state}" for state in ("done", "resumable", "new"))
        heading = f"Profile {self.request.profile}, in {display_path(self.request.results_dir)}"
        changes = [f"Settings that differ from the paper's: {self.changes}."] if self.changes else []
        totals = f"{display.plural(len(self.runs), 'run')}: {states}."
        return "\n".join([heading, "", table.to_string(index=False), "", totals, *self._cost(), *changes, *self.notes])

    def _cost(self) -> list[str]:
        if not self.pending:
            return ["Nothing is left to do."]
        low, high = (display.duration(sum(run.seconds_range[end] for run in self.pending)) for end in (0, 1))
        spread = f" ({low} to {high}, depending on how the networks grow)" if low != high else ""
        work = f"Estimated work: {display.duration(sum(run.seconds for run in self.pending))} one after another{spread}"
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
    return replace(make_plan(read_request(experiment, **parameters(namespace, DEFAULTS))), namespace=namespace)


def make_plan(request: Request) -> Plan:
    """Every refusal comes before the calibration, which may have to compile."""
    memory, cores, choice = resources.memory(), resources.cores(), (request.options.backend, request.options.device)
    if request.scheduler:
        launch.connect(request.scheduler).close()
    cards, why = ([], "") if request.scheduler else placement.survey(*choice)
    with ExitStack() as stack:
        one_of_each = {_task_key(spec): spec for spec in request.specs}
        made = {key: stack.enter_context(closing(spec.task())) for key, spec in one_of_each.items()}
        tasks = {spec: made[_task_key(spec)] for spec in request.specs}
        for spec, task in tasks.items():
            if not (folder := spec.folder(request.results_dir)).is_done(spec.steps):
                if not request.scheduler:
                    costs.check_memory(spec, task, memory)
                costs.check_disk(spec, task, folder)
        places = placement.place(tasks, *choice, cards, why, cores)
        runs = [_plan_run(spec, task, request, places[spec], cards) for spec, task in tasks.items()]
        return Plan(request, runs, cores, memory, _notes(request, runs, tasks), cards)


def _task_key(spec: RunSpec) -> str:
    return repr((spec.env, spec.env_kwargs, spec.settings.episode_cap))


def _plan_run(spec: RunSpec, task: CheckedTask, request: Request, place: Place, cards: list[Card]) -> PlannedRun:
    folder, options = spec.folder(request.results_dir), request.options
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
    if (options.backend, options.device) == ("auto", "auto"):
        place = placement.on_resume(place, folder, cards)
    reached = (attempt or result or spec.record()).actor_topology if start else None
    hidden = parse_topology(reached) if reached else spec.settings.hidden
    seconds, low, high = timing.seconds(spec, task, start or 0, hidden, place)
    if request.scheduler:  # It was timed on this machine's CPU, whatever the cluster has.
        place = placement.on_cluster(options.backend, options.device)
    memory = costs.memory_bytes(spec, task) + (0 if place.device == "cpu" else costs.CUDA_BYTES)
    needs = seconds, memory, costs.disk_bytes(spec, task), costs.card_bytes(spec, task), (low, high), place
    return PlannedRun(spec, folder, "new" if start is None else "resumable", " ".join(details), start or 0, *needs)


def _notes(request: Request, runs: list[PlannedRun], tasks: Mapping[RunSpec, CheckedTask]) -> list[str]:
    notes = [SMOKE_NOTE] if request.profile == "smoke" else []
    notes += [f"Backend: {run.place}." for run in runs if run.seconds]
    notes += [caveat for spec, task in tasks.items() for caveat in spec.caveats(task)]
    if provenance.commit()[1] and any(run.state != "new" for run in runs):
        notes.append(
            "Warning: acn_lib has uncommitted edits, and runs that are done or resumable may predate them. "
            "If the edits change any numbers, use a new results_dir."
        )
    return list(dict.fromkeys(notes))
