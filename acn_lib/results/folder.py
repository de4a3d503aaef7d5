"""One run's folder. Its output gathers in ``work/``, and moves up when the run finishes."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import safetensors
from filelock import BaseFileLock, FileLock, Timeout

from acn_lib.errors import UsageError
from acn_lib.results.files import sync_folder, write_atomically
from acn_lib.results.record import Record, Row
from acn_lib.results.tables import CURVE_COLUMNS, GENERATION_COLUMNS, to_csv, to_frame

RECORD, CURVE, GENERATIONS, ACTOR = "run.json", "curve.csv", "generations.csv", "actor.safetensors"
CHECKPOINT_STATE = "state.safetensors"
LONGEST_NAME = 255  # Of a file. Names that are cut to it still differ in their digests.
LOCK_SECONDS = 0.5  # A lock that is held for less is only being looked at.


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, results_dir: Path, env: str, variant: str, identity: Mapping[str, Any], seed: int) -> "RunFolder":
        """The folder of the run whose numbers ``identity`` and ``seed`` determine."""
        try:
            canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"))
        except TypeError as error:
            raise UsageError(f"To be saved, env_kwargs may hold only numbers, text and lists: {error}.") from None
        digest = hashlib.sha256(canonical.encode()).hexdigest()[:8]
        task = quote(env, safe="") if env.strip(".") else env.replace(".", "%2E")
        name = f"{quote(variant, safe='').lstrip('.')[: LONGEST_NAME - 9]}-{digest}"
        return cls(results_dir / "runs" / task[:LONGEST_NAME] / name / f"seed-{seed}")

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def checkpoint(self) -> Path:
        return self.work / "checkpoint"

    @property
    def log(self) -> Path:
        return self.work / "log.txt"

    def result(self) -> Record | None:
        """The record of the finished result, if there is one."""
        with suppress(FileNotFoundError, NotADirectoryError):
            record = Record.read(self.path / RECORD)
            return record if record.finished else None
        return None

    def attempt(self) -> Record | None:
        """The record of work that is under way, was interrupted or failed, if there is any."""
        with suppress(OSError, UsageError):  # It only shows progress, and the next attempt writes it anew.
            return Record.read(self.work / RECORD)
        return None

    def latest(self) -> Record | None:
        """The attempt if there is one, and otherwise what was published."""
        record = self.attempt() or (Record.read(self.path / RECORD) if (self.path / RECORD).exists() else None)
        return record and replace(record, status=self.live_status(record))

    def live_status(self, record: Record) -> str:
        """A run that is recorded as running, but whose process is gone, was interrupted."""
        return "interrupted" if record.status == "running" and not self.is_locked() else record.status

    def outcome(self, steps: int) -> Path | None:
        """Where the files lie that leave nothing to do for this budget. A diverged run is never tried again."""
        result = self.result()
        if result and (result.status == "diverged" or result.steps >= steps):
            return self.path
        attempt = self.attempt()  # One that diverged stays in work/, if a shorter run is complete.
        if not (result and attempt and attempt.status == "diverged"):
            return None
        return self.work if attempt.env_steps < steps or attempt.steps <= steps else None

    def is_done(self, steps: int) -> bool:
        return self.outcome(steps) is not None

    def checkpoint_steps(self) -> int | None:
        """The steps that a resume would start from: None with no checkpoint, and 0 if it cannot be read."""
        try:
            with safetensors.safe_open(self.checkpoint / CHECKPOINT_STATE, "numpy") as file:
                return int(file.metadata()["env_steps"])
        except FileNotFoundError:
            return None
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError):
            return 0

    def lock(self, timeout: float = -1) -> BaseFileLock:
        """Its holder is the run's only writer. It dies with its process, and raises `Timeout` if it stays taken."""
        return FileLock(self.work / "lock", timeout)

    def is_locked(self) -> bool:
        """Whether a live process is working on this run."""
        try:
            if (self.work / "lock").exists():
                with self.lock(timeout=0):
                    return False
        except OSError as error:  # In a folder that is read-only to us, there is no telling.
            return isinstance(error, Timeout)
        return False

    def write_record(self, record: Record) -> None:
        """Record unfinished work, leaving any finished result as it is."""
        write_atomically(self.work / RECORD, record.to_bytes())
        if self.result() is None:
            write_atomically(self.path / RECORD, record.to_bytes())

    def enqueue(self, planned: Record) -> None:
        """Let ``make status`` know of a run that waits for its turn."""
        with suppress(Timeout), self.lock(timeout=0):
            if self.attempt() is None:
                write_atomically(self.work / RECORD, replace(planned, status="queued").to_bytes())

    def record_failure(self, planned: Record, reason: str) -> None:
        """Record the end of a process that could not do so itself, unless another has taken the run up."""
        with suppress(Timeout), self.lock(LOCK_SECONDS):
            self.write_record(replace(self.attempt() or planned, status="failed", reason=reason))

    def write_tables(self, curve: Sequence[Row], generations: Sequence[Row]) -> None:
        """Write the rows so far into ``work/``."""
        write_atomically(self.work / CURVE, to_csv(to_frame(curve, CURVE_COLUMNS)).encode())
        if generations:
            write_atomically(self.work / GENERATIONS, to_csv(to_frame(generations, GENERATION_COLUMNS)).encode())

    def publish(self, record: Record, curve: Sequence[Row], generations: Sequence[Row], actor: bytes | None) -> None:
        """Make this the run's result. Once its record is in ``work/``, `move_up` can finish that after any kill."""
        self.write_tables(curve, generations)
        if actor is None:
            (self.work / ACTOR).unlink(missing_ok=True)
            if self.result() is None:
                (self.path / ACTOR).unlink(missing_ok=True)
        else:
            write_atomically(self.work / ACTOR, actor)
        write_atomically(self.work / RECORD, record.to_bytes())
        self.move_up()

    def move_up(self) -> None:
        """Move a whole result out of ``work/``. Meanwhile no finished record stands beside another run's files.

        Only a complete run takes the place of a finished one.
        """
        record = self.attempt()
        endings = ["complete"] if self.result() else ["complete", "diverged", "stopped"]
        if record and record.status in endings:
            write_atomically(self.path / RECORD, replace(record, status="running").to_bytes())
            for name in (ACTOR, GENERATIONS, CURVE, RECORD):
                if (self.work / name).exists():
                    (self.work / name).replace(self.path / name)
            sync_folder(self.path)
