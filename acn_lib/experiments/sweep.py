"""Carrying out a plan: longest runs first, each admitted by the memory and disk that it will need at its end."""

import sys
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from acn_lib import display
from acn_lib.errors import SweepError, describe_error
from acn_lib.experiments import resources, worker
from acn_lib.experiments.executors import DaskExecutor, LocalExecutor
from acn_lib.experiments.launch import Ending
from acn_lib.experiments.plan import Plan, PlannedRun
from acn_lib.experiments.progress import Progress
from acn_lib.results.folder import display_path

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    failures: dict[PlannedRun, str]

    def check(self) -> None:
        """Raise, with the list of failures, unless every run has its result."""
        if self.failures:
            lines = [
                f"  {run.spec}: {reason} (log: {display_path(run.folder.log)})" for run, reason in self.failures.items()
            ]
            heading = f"{len(lines)} of {display.plural(len(self.plan.runs), 'run')} failed."
            more = [f"  and {len(lines) - 50} more, each with its reason in work/run.json"] if len(lines) > 50 else []
            raise SweepError("\n".join([f"{heading} The same command resumes them.", *lines[:50], *more]))


def run_plan(plan: Plan) -> Outcome:
    """Make all runs that are not done, unless this is a dry run. Only a full disk stops the others too."""
    if plan.request.dry_run:
        print("This is a dry run, so nothing was trained or written.")
    return Outcome(plan, {} if plan.request.dry_run or not plan.pending else _Sweep(plan).run())


class _Sweep:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.request, self.progress = plan, plan.request, Progress(plan)
        self.queue = plan.pending
        self.futures: dict[PlannedRun, Any] = {}
        self.slots: dict[PlannedRun, int] = {}
        self.failures: dict[PlannedRun, str] = {}
        scheduler = self.request.scheduler
        self.executor = DaskExecutor(scheduler) if scheduler else LocalExecutor(plan.workers)

    def run(self) -> dict[PlannedRun, str]:
        try:
            while self.queue or self.futures:
                self._admit()
                for run, threads in share_cores(list(self.futures), self.plan.cores).items():
                    self.executor.set_threads(self.futures[run], threads)
                self.progress.update([*self.futures, *self.queue])
                time.sleep(POLL_SECONDS)
                self._collect()
        finally:
            self.executor.close()
        self.progress.update([], final=True)
        return self.failures

    def _admit(self) -> None:
        for run in list(self.queue):
            if len(self.futures) >= self.plan.workers:
                return
            if not self._has_memory(run) or run.folder.is_locked():
                continue
            if run.folder.covers(run.spec.steps):  # Another job has finished it.
                self.progress.ended(run, None)
            elif self._has_disk(run):
                self.slots[run] = next(slot for slot in count() if slot not in self.slots.values())
                self.futures[run] = self.executor.submit(self._job(run))
            elif self.futures:
                continue
            else:
                raise self._disk_full()
            self.queue.remove(run)

    def _has_memory(self, run: PlannedRun) -> bool:
        needed = sum(other.memory for other in (run, *self.futures))
        return bool(self.request.scheduler) or not self.futures or needed <= self.plan.memory

    def _has_disk(self, run: PlannedRun) -> bool:
        needed = sum(max(other.disk - other.folder.checkpoint_bytes(), 0) for other in (run, *self.futures))
        return needed <= resources.free_disk(self.request.results_dir)

    def _job(self, run: PlannedRun) -> dict[str, Any]:
        request = self.request
        company = [*self.futures, *self.queue][: self.plan.workers]
        return {
            "spec": run.spec.describe(),
            "results_dir": str(request.results_dir),
            "folder": str(run.folder.path),
            "backend": request.backend,
            "device": request.device,
            "slot": self.slots[run],
            "threads": 1 if request.scheduler else share_cores(company, self.plan.cores).get(run, 1),
            "checkpoint_seconds": request.checkpoint_seconds,
            "keep_checkpoint": request.keep_checkpoints,
            "python_path": [str(Path(entry).resolve()) for entry in sys.path],
        }

    def _collect(self) -> None:
        for run in [run for run, future in self.futures.items() if future.done()]:
            del self.slots[run]
            try:
                ending = self.futures.pop(run).result()
            except Exception as error:  # Dask gave the job up.
                ending = Ending(worker.FAILED, describe_error(error))
            if ending.code == worker.DISK_FULL:
                raise self._disk_full()
            if ending.code == worker.TAKEN:  # Another job was quicker. It is ours again if that one stops.
                self.queue.append(run)
                continue
            if not run.folder.covers(run.spec.steps):
                self.failures[run] = ending.reason or "Its result is not in results_dir. Do all machines share it?"
            self.progress.ended(run, self.failures.get(run))

    def _disk_full(self) -> SweepError:
        return SweepError(
            f"The disk that holds {display_path(self.request.results_dir)} is full, so the sweep has stopped. "
            "Finished results and the last checkpoints are intact. Free some space and run the same command again."
        )


def share_cores(runs: list[PlannedRun], cores: int) -> dict[PlannedRun, int]:
    """Threads for each run: one each, and the spare cores in turn to those with children to train."""
    threads = dict.fromkeys(runs, 1)
    for _ in range(cores - len(runs)):
        if wanting := [run for run in runs if threads[run] < run.spec.settings.learners]:
            threads[min(wanting, key=threads.__getitem__)] += 1
    return threads
