"""A sweep's progress, read from its runs' own files."""

import time
from collections.abc import Collection

from acn_lib import display
from acn_lib.experiments.plan import Plan, PlannedRun
from acn_lib.results.folder import Row

SHOWN_RUNS = 8


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._board, self._started = plan, display.StatusBoard(), time.monotonic()
        self._ended: set[PlannedRun] = set()
        self._failures = 0

    def ended(self, run: PlannedRun, failure: str | None) -> None:
        self._ended.add(run)
        self._failures += failure is not None
        record = run.folder.result()
        if failure is None and record:
            print(
                f"{record['status'].capitalize()}: {run.spec}, {display.latest(record)}. {record['reason']}".strip(),
                flush=True,
            )
        else:
            print(f"Failed: {run.spec}. {failure:.150}", flush=True)

    def update(self, waiting: Collection[PlannedRun], final: bool = False) -> None:
        """Show the status, if that is due. ``waiting`` holds the runs that have not ended."""
        if not (final or self._board.is_due()):
            return
        records = {run: record for run in waiting if run.folder.is_locked() and (record := run.folder.attempt())}
        done = len(self._plan.runs) - len(self._plan.pending) + len(self._ended) - self._failures
        parts = [f"{done} of {display.plural(len(self._plan.runs), 'run')} done"]
        parts += [f"{self._failures} failed"] if self._failures else []
        parts += [f"about {display.duration(self._seconds_left(records))} left"] if waiting else []
        lines = [f"[{display.duration(time.monotonic() - self._started)}] {', '.join(parts)}"]
        lines += [f"  {run.spec}: {display.latest(record)}" for run, record in list(records.items())[:SHOWN_RUNS]]
        lines += [f"  and {len(records) - SHOWN_RUNS} more"] if len(records) > SHOWN_RUNS else []
        self._board.show("\n".join(lines))

    def _seconds_left(self, records: dict[PlannedRun, Row]) -> float:
        """A blend of the plan's estimate and the pace so far, which counts for more as more is done.

        The pace alone would mislead, since a run's first steps come without training and take almost no time.
        """
        done = sum(run.seconds for run in self._ended)
        for run, record in records.items():
            share = (record["env_steps"] - run.start) / max(run.spec.steps - run.start, 1)
            done += run.seconds * min(max(share, 0), 1)
        share = done / sum(run.seconds for run in self._plan.pending)
        total = time.monotonic() - self._started + (1 - share) * self._plan.wall_seconds
        return total * (1 - share)
