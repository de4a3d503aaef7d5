"""Carrying out a plan: each run is admitted by the memory, the disk and the room on a GPU that it will need."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle

from acn_lib import display
from acn_lib.analysis import style
from acn_lib.errors import SweepError, UsageError, describe_error
from acn_lib.experiments import launch, resources, worker
from acn_lib.experiments.plan import Plan, PlannedRun
from acn_lib.experiments.progress import StatusBoard, standing, status_line
from acn_lib.results.files import display_path
from acn_lib.results.folder import LOCK_SECONDS

POLL_SECONDS, DRAW_SECONDS = 0.2, 10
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
    shown, plan = plan, plan if plan.namespace is None else plan.renewed()
    if plan.request != shown.request:
        print(f"The parameters have changed, and so has the plan.\n\n{plan}\n", flush=True)
    if plan.request.dry_run:
        print("This is a dry run, so nothing was trained or written.")
    return Outcome(plan, {} if plan.request.dry_run or not plan.pending else _Sweep(plan).run())


class _Sweep:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.request, self.queue, self.board = plan, plan.request, plan.pending, StatusBoard()
        self.names, self.drawn = plan.names, time.monotonic()
        self.futures: dict[PlannedRun, Any] = {}
        self.failures: dict[PlannedRun, str] = {}
        self.cluster: Any = launch.connect(self.request.scheduler) if self.request.scheduler else None

    def run(self) -> dict[PlannedRun, str]:
        try:
            while self.queue or self.futures:
                self._admit()
                if not self.cluster:  # There, a run keeps the one thread that Dask gave it.
                    for run, threads in share_cores(list(self.futures), self.plan.cores).items():
                        self.futures[run].set_threads(threads)
                if self.board.is_due():
                    self._report()
                time.sleep(POLL_SECONDS)
                self._collect()
        except KeyboardInterrupt:
            self._stop()
            kept = [f"{self.names[run]}: {run.folder.checkpoint_steps() or 0:,} steps saved" for run in self.futures]
            print(display.listing("Stopped. Finished runs are kept.", kept, SHOWN_FAILURES))
            print(GO_ON, flush=True)
            return self.failures
        finally:
            self._stop()
        self._report()
        return self.failures

    def _admit(self) -> None:
        for run in sorted(self.queue, key=lambda run: run.place.device == "cpu"):  # No card waits for a free core.
            if len(self.futures) >= self.plan.workers:
                return
            company = [run, *self.futures]
            lacks_memory = not self.cluster and sum(one.memory for one in company) > self.plan.memory
            if (lacks_memory and self.futures) or not self._has_card(run) or run.folder.is_locked():
                continue
            disk = sum(max(one.disk - one.folder.checkpoint_bytes(), 0) for one in company)
            if run.folder.is_done(run.spec.steps):  # Another job has finished it.
                self.queue.remove(run)
            elif disk <= resources.free_disk(self.request.results_dir):
                self.queue.remove(run)
                self._start(run)
            elif not self.futures:
                raise self._disk_full()

    def _has_card(self, run: PlannedRun) -> bool:
        sharing = [one.card_memory for one in self.futures if one.place.device == run.place.device]
        cards = [card for card in self.plan.cards if card.device == run.place.device and sharing]
        return all(len(sharing) < card.slots and sum(sharing) + run.card_memory <= card.memory for card in cards)

    def _start(self, run: PlannedRun) -> None:
        backend, device, _ = run.place
        options = replace(self.request.options, backend=backend, device=device, lock_seconds=LOCK_SECONDS)
        work = cloudpickle.dumps((run.spec, self.request.results_dir, run.folder, options))
        job = launch.Job(run.folder, run.spec.record(), [str(Path(entry).resolve()) for entry in sys.path], work)
        if self.cluster:
            self.futures[run] = self.cluster.submit(launch.run_job, job, pure=False, priority=-time.monotonic())
        else:
            self.futures[run] = launch.RunProcess(job)

    def _collect(self) -> None:
        for run in [run for run, future in self.futures.items() if future.done()]:
            try:
                ending = self.futures.pop(run).result()
            except Exception as error:  # Dask gave the job up.
                ending = launch.Ending(worker.FAILED, describe_error(error))
            if ending.code == worker.DISK_FULL:
                raise self._disk_full()
            if ending.code == worker.ABANDONED:
                ending = launch.Ending(ending.code, "Its process was told to stop.")
            if ending.code == worker.TAKEN:  # Another job was quicker. It is ours again if that one stops.
                self.queue.append(run)
            elif run.folder.is_done(run.spec.steps):
                print(status_line(self.names[run], run.folder), flush=True)
            else:
                self.failures[run] = ending.reason or "Its result is not in results_dir. Do all machines share it?"
                print(f"Failed: {self.names[run]}. {self.failures[run]:.150}", flush=True)

    def _stop(self) -> None:
        """End every local process and wait for it. A cluster's runs that are under way go on to their end."""
        if self.cluster:
            self.cluster.close()
            return
        for process in self.futures.values():
            process.cancel()
        for process in self.futures.values():
            process.result()

    def _report(self) -> None:
        waiting = [*self.futures, *self.queue]
        records = {run: record for run in waiting if run.folder.is_locked() and (record := run.folder.attempt())}
        done = len(self.plan.runs) - len(waiting) - len(self.failures)
        status = f"{done} of {display.plural(len(self.plan.runs), 'run')} done"
        if self.failures:
            status += f", {len(self.failures)} failed"
        if waiting:  # Each run's own pace where it has one, and the plan's for the others.
            paced = {run: record.seconds_left for run, record in records.items() if record.seconds_left}
            unpaced = sum(run.seconds for run in waiting if run not in paced)
            share = unpaced / sum(run.seconds for run in self.plan.pending)
            left = max(paced.values(), default=0) + share * self.plan.wall_seconds
            status += f", about {display.duration(left)} left"
        lines = [f"{self.names[run]}: {standing(record)}" for run, record in records.items()]
        self.board.show(display.listing(status, lines, SHOWN_RUNS))
        if self.board.is_live and (not waiting or time.monotonic() - self.drawn >= DRAW_SECONDS):
            with suppress(UsageError, OSError):  # A run may be moving its files.
                if figure := self.plan.figure():
                    self.board.redraw("image/png", style.to_bytes(figure, "png", figure.dpi))
            self.drawn = time.monotonic()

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
