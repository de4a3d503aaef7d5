"""Where a run's files lie, and how they are written so that no interruption leaves half of one."""

import csv
import fcntl
import hashlib
import io
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import safetensors

from acn_lib.errors import Taken, UsageError

FORMAT_VERSION = 1
"""Of run.json and the CSV files beside it."""

RECORD, CURVE, GENERATIONS, ACTOR = "run.json", "curve.csv", "generations.csv", "actor.safetensors"
CHECKPOINT_STATE = "state.safetensors"
STATUSES = ("running", "complete", "diverged", "failed")
FINISHED = ("complete", "diverged")

CURVE_COLUMNS = (
    "env_steps",
    "updates",
    "cpu_seconds",
    "wall_seconds",
    "test_return",
    "test_return_sd",
    "actor_topology",
)
GENERATION_COLUMNS = (
    "generation",
    "env_steps",
    "id",
    "actor_parent",
    "critic_parent",
    "mutation",
    "actor_topology",
    "critic_topology",
    "fitness",
    "elite",
    "actor_distill_before",
    "actor_distill_after",
    "critic_distill_before",
    "critic_distill_after",
)

Row = dict[str, Any]


def project_root() -> Path:
    """The checkout: the one that holds this library, or else the working directory's, or else that folder."""
    candidates = (Path(__file__).resolve().parents[2], Path.cwd(), *Path.cwd().parents)
    return next(
        (path for path in candidates if (path / "notebooks/10_run_main_comparison.ipynb").exists()),
        Path.cwd(),
    )


def results_path(results_dir: object, profile: str = "desk") -> Path:
    """``results_dir`` as an absolute path. None means ``results/<profile>`` in the checkout.

    A relative path starts at the working directory, except that ``results/…`` from the checkout's
    ``notebooks/`` means the checkout's results, as it does from the root.
    """
    text = "" if results_dir is None else str(results_dir).strip()
    if text in ("", "None"):
        return project_root() / "results" / profile
    path = Path(text).expanduser()
    if path.parts[:1] == ("results",) and Path.cwd() == project_root() / "notebooks":
        return project_root() / path
    return path.resolve()


def display_path(path: Path) -> str:
    """A path as the user would type it from the checkout's root."""
    return str(path.relative_to(project_root()) if path.is_relative_to(project_root()) else path)


def write_atomically(path: Path, *parts: bytes | memoryview, shared: bool = False) -> None:
    """Replace a file, durably and in one step. It is ``shared`` if no lock keeps other writers away."""
    partial = path.with_name(f"{path.name}{f'.{os.getpid()}' * shared}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_record(path: Path) -> Row:
    """A run.json, or an error that names what is wrong with it."""
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{display_path(path)} is not valid JSON: {error}.") from None
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise UsageError(f"{display_path(path)} is not the record of a run: it has no format_version.")
    if record["format_version"] > FORMAT_VERSION:
        raise UsageError(
            f"{display_path(path)} has format_version {record['format_version']}, and this acn_lib reads up to "
            f"{FORMAT_VERSION}. Upgrade acn_lib."
        )
    if record.get("status") not in STATUSES or not isinstance(record.get("steps"), int):
        raise UsageError(f"{display_path(path)} is damaged: it needs steps and a status among {STATUSES}.")
    return record


@dataclass(frozen=True)
class RunFolder:
    """One run's folder. Output gathers in ``work/`` and moves up when the run finishes."""

    path: Path

    @classmethod
    def of(cls, results_dir: Path, env: str, variant: str, identity: Mapping[str, Any], seed: int) -> "RunFolder":
        """The folder of the run whose numbers ``identity`` and ``seed`` determine."""
        canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"))
        digest = hashlib.sha256(canonical.encode()).hexdigest()[:8]
        task = quote(env, safe="") if env.strip(".") else env.replace(".", "%2E")
        return cls(results_dir / "runs" / task / f"{variant}-{digest}" / f"seed-{seed}")

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def checkpoint(self) -> Path:
        return self.work / "checkpoint"

    @property
    def log(self) -> Path:
        return self.work / "log.txt"

    def result(self) -> Row | None:
        """The record of the finished result, if there is one."""
        record = _record_if_present(self.path / RECORD)
        return record if record and record["status"] in FINISHED else None

    def attempt(self) -> Row | None:
        """The record of work that is under way, was interrupted or failed, if there is any."""
        try:
            return _record_if_present(self.work / RECORD)
        except UsageError:  # It only shows progress, and the next attempt writes it anew.
            return None

    def checkpoint_steps(self) -> int | None:
        """The steps that a resume would start from: None with no checkpoint, and 0 if it cannot be read."""
        try:
            with safetensors.safe_open(self.checkpoint / CHECKPOINT_STATE, "numpy") as file:
                return int(file.metadata()["env_steps"])
        except FileNotFoundError:
            return None
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
            return 0

    def checkpoint_bytes(self) -> int:
        total = 0
        for path in self.checkpoint.glob("*"):
            with suppress(FileNotFoundError):  # Its run may be replacing it.
                total += path.stat().st_size
        return total

    def covers(self, steps: int) -> bool:
        """Whether nothing is left to do for this budget. A diverged run is never tried again."""
        record = self.result()
        return record is not None and (record["status"] == "diverged" or record["steps"] >= steps)

    @contextmanager
    def lock(self, wait: bool = True) -> Iterator[None]:
        """Be the run's only writer: wait for any other, or raise `Taken`. The lock dies with its process."""
        self.work.mkdir(parents=True, exist_ok=True)
        with (self.work / "lock").open("a") as file:
            for attempt in count():
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if not wait and attempt == 5:  # Not at once, since `is_locked` holds it for an instant.
                        raise Taken from None
                    time.sleep(0.1)
            yield

    def is_locked(self) -> bool:
        """Whether a live process is working on this run."""
        try:
            with (self.work / "lock").open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def write_record(self, record: Row) -> None:
        """Record unfinished work, leaving any finished result as it is."""
        write_atomically(self.work / RECORD, _json(record))
        if record["status"] not in FINISHED and self.result() is None:
            write_atomically(self.path / RECORD, _json(record))

    def record_failure(self, description: Row, reason: str) -> None:
        """Record the end of a process that could not do so itself, unless another has taken the run up."""
        with suppress(Taken), self.lock(wait=False):
            record = self.attempt() or {"format_version": FORMAT_VERSION, "env_steps": 0, **description}
            self.write_record(record | {"status": "failed", "reason": reason})

    def write_tables(self, curve: Sequence[Row], generations: Sequence[Row]) -> None:
        """Write the rows so far into ``work/``."""
        write_atomically(self.work / CURVE, _csv(CURVE_COLUMNS, curve))
        if generations:
            write_atomically(self.work / GENERATIONS, _csv(GENERATION_COLUMNS, generations))

    def publish(self, record: Row, curve: Sequence[Row], generations: Sequence[Row], actor: bytes | None) -> None:
        """Make this the run's result. All is on disk before anything is replaced, and run.json moves last."""
        self.write_tables(curve, generations)
        if actor is not None:
            write_atomically(self.work / ACTOR, actor)
        self.write_record(record)
        for name in (ACTOR, GENERATIONS, CURVE, RECORD):
            if (self.work / name).exists():
                (self.work / name).replace(self.path / name)
        _sync_folder(self.path)


def _record_if_present(path: Path) -> Row | None:
    try:
        return read_record(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _json(record: Row) -> bytes:
    return (json.dumps(record, indent=1, ensure_ascii=False) + "\n").encode()


def _csv(columns: Sequence[str], rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
