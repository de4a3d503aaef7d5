"""Carrying out a plan. An executor calls `launch.run_job` for each run: a thread pool here, or a Dask cluster."""

import signal
import sys
import time
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any

import cloudpickle

from acn_lib import display
from acn_lib.algorithm.threads import Threads
from acn_lib.analysis import Comparison, style
from acn_lib.analysis.labels import labels
from acn_lib.errors import SweepError, UsageError, describe_error, is_disk_full
from acn_lib.experiments import launch, source, worker
from acn_lib.experiments.plan import Plan, PlannedRun
from acn_lib.experiments.progress import StatusBoard, standing, status_line
from acn_lib.results.files import display_path
from acn_lib.results.folder import LOCK_SECONDS, RECORD
from acn_lib.results.reading import SavedRun
from acn_lib.signals import handling

DRAW_SECONDS = 10
SHOWN_RUNS, SHOWN_FAILURES = 8, 50
GO_ON = "To go on, run the sweep's cell or the same command again."


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    failures: dict[PlannedRun, str]

    def check(self) -> None:
        """Raise, with the list of failures, unless every run has its result."""
        if self.failures:
            names = self.plan.names
            heading = f"{len(self.failures)} of {display.plural(len(self.plan.runs), 'run')} failed."
            lines = [f"{names[run]}: {why} (log: {display_path(run.folder.log)})" for run, why in self.failures.items()]
            raise SweepError(display.listing(f"{heading} The same command resumes them.", lines, SHOWN_FAILURES))
        left = [run for run in self.plan.pending if not run.folder.is_done(run.spec.steps)]
        if left and not self.plan.request.dry_run:
            raise SweepError(f"{len(left)} of {display.plural(len(self.plan.runs), 'run')} unfinished. {GO_ON}")


def run_plan(plan: Plan) -> Outcome:
    """Make all runs that are not done, unless this is a dry run. Only a full disk stops the others too."""
    stop = Event()
    with handling(signal.SIGINT, lambda *_: stop.set()):  # However often stop is pressed, each run saves itself.
        shown, plan = plan, plan if plan.namespace is None else plan.renewed()
        if [run.spec for run in plan.runs] != [run.spec for run in shown.runs] or plan.request != shown.request:
            print(f"The parameters have changed, and so has the plan.\n\n{plan}\n", flush=True)
        if plan.request.dry_run:
            print("This is a dry run, so nothing was trained or written.")
        return Outcome(plan, {} if plan.request.dry_run or not plan.pending else _Sweep(plan, stop).run())


def so_far(plan: Plan) -> Comparison:
    """The plan's runs as they stand. One that is under way hides the shorter one that it will replace."""
    saved = []
    for folder in [run.folder for run in plan.runs if (run.folder.path / RECORD).exists()]:
        run, attempt = SavedRun.at(folder.path), folder.attempt()
        if attempt and attempt.status == "running":
            run = replace(run, **vars(folder.latest() or attempt))
        saved.append(run)
    budgets = {run.spec.steps for run in plan.runs}
    return Comparison(labels(saved), steps=budgets.pop() if len(budgets) == 1 else None, unfinished=True)


def threads_of(run: PlannedRun, plan: Plan) -> int:
    """An equal share of the cores. The last runs get them all, since the others' cores fall idle one by one."""
    if plan.request.scheduler:
        return 1
    return plan.cores if run in plan.pending[-plan.workers :] else max(plan.cores // plan.workers, 1)


class _Sweep:
    def __init__(self, plan: Plan, stop: Event) -> None:
        self.plan, self.stop, self.names = plan, stop, plan.names
        self.board, self.drawn_at = StatusBoard(), time.monotonic()
        self.cluster: Any = None
        self.executors: dict[str, Executor] = {}  # By device.
        self.futures: dict[Future[launch.Ending], PlannedRun] = {}
        self.failures: dict[PlannedRun, str] = {}

    def run(self) -> dict[PlannedRun, str]:
        with ExitStack() as stack:
            self._open_executors(stack)
            stack.callback(self.stop.set)  # Then every local run saves itself, and leaving its pool waits for it.
            for run in self.plan.pending:
                self._submit(run)
            while self.futures and not self.stop.is_set():
                for future in wait(self.futures, 0.2, FIRST_COMPLETED).done:
                    self._collect(future)
                if self.futures and self.board.is_due():
                    self._report()
        if not self.futures:
            self._report()
            return self.failures
        saved = {run: run.folder.checkpoint_steps() for run in self.futures.values()}
        kept = [f"{self.names[run]}: {steps:,} steps saved" for run, steps in saved.items() if steps]
        print(display.listing("Stopped. Finished runs are kept.", kept, SHOWN_FAILURES), GO_ON, sep="\n", flush=True)
        return self.failures

    def _open_executors(self, stack: ExitStack) -> None:
        """A card takes one run at a time. A cluster's runs that are under way go on after the sweep has stopped."""
        if self.plan.request.scheduler:
            self.cluster = stack.enter_context(launch.connect(self.plan.request.scheduler))
        for device in {run.place.device for run in self.plan.pending}:
            if self.cluster:
                self.executors[device] = self.cluster.get_executor(pure=False)
            else:
                workers = self.plan.workers if device == "cpu" else 1
                self.executors[device] = stack.enter_context(ThreadPoolExecutor(workers))

    def _submit(self, run: PlannedRun) -> None:
        options = replace(
            self.plan.request.options,
            backend=run.place.backend,
            device=run.place.device,
            threads=Threads(threads_of(run, self.plan)),
            lock_seconds=LOCK_SECONDS,
        )
        work = cloudpickle.dumps((run.spec, run.folder, options, source.SOURCES))
        python_path = [str(Path(entry).resolve()) for entry in sys.path]
        job = launch.Job(run.folder, run.spec.record(), run.spec.env_kwargs, python_path, work)
        run.folder.enqueue(job.planned)
        how: Any = {"priority": -self.plan.pending.index(run)} if self.cluster else {"stop": self.stop}
        self.futures[self.executors[run.place.device].submit(launch.run_job, job, **how)] = run

    def _collect(self, future: Future[launch.Ending]) -> None:
        if future.cancelled() or (self.cluster and self.cluster.status != "running"):
            raise SweepError(
                f"The Dask scheduler at {self.plan.request.scheduler} was lost. Runs that were under way may still "
                "finish. Once a scheduler answers, the same command goes on."
            )
        error = future.exception()  # Dask gives a job up after it has lost several workers.
        ending = launch.Ending(worker.FAILED, describe_error(error)) if error else future.result()
        if ending.code == worker.DISK_FULL or (error and is_disk_full(error)):
            raise SweepError(
                f"The disk that holds {display_path(self.plan.request.results_dir)} is full, so the sweep has stopped. "
                "Finished results and the last checkpoints are intact. Free some space and run the same command again."
            )
        if self.stop.is_set() and ending.code == worker.ABANDONED:
            return
        run = self.futures.pop(future)
        if ending.code == worker.TAKEN or (self.cluster and ending.code == worker.ABANDONED):
            self._submit(run)  # Another job has it for now, or its worker has reached a time limit.
        elif run.folder.is_done(run.spec.steps):
            print(status_line(self.names[run], run.folder), flush=True)
        else:
            stopped, unseen = "Its process was told to stop.", "Its result is not in results_dir. Is that shared?"
            self.failures[run] = ending.reason or (stopped if ending.code == worker.ABANDONED else unseen)
            print(f"Failed: {self.names[run]}. {self.failures[run]:.150}", flush=True)

    def _report(self) -> None:
        done = len(self.plan.runs) - len(self.futures) - len(self.failures)
        status = f"{done} of {display.plural(len(self.plan.runs), 'run')} done"
        status += f", {len(self.failures)} failed" if self.failures else ""
        records = {run: run.folder.attempt() for run in self.futures.values() if run.folder.is_locked()}
        lines = [f"{self.names[run]}: {standing(record)}" for run, record in records.items() if record]
        self.board.show(display.listing(status, lines, SHOWN_RUNS))
        if self.board.is_live and (not self.futures or time.monotonic() - self.drawn_at >= DRAW_SECONDS):
            with suppress(UsageError, OSError):  # A run may be moving its files.
                comparison = so_far(self.plan)
                if len(comparison.runs):
                    figure = comparison.plot()
                    self.board.redraw("image/png", style.to_bytes(figure, "png", figure.dpi))
            self.drawn_at = time.monotonic()
