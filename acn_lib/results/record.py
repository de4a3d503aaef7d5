"""run.json: what was run, on what, and how it ended."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from acn_lib.config import FIRST_DEFAULTS
from acn_lib.errors import UsageError
from acn_lib.results.files import display_path, read_bytes, to_json
from acn_lib.results.privacy import public

FORMAT_VERSION = 3
"""Of run.json and the CSV files beside it."""

FINISHED = ("complete", "diverged")

Row = dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """The file's keys, in its order. results/README.md gives their meanings."""

    format_version: int = FORMAT_VERSION
    status: str = "running"
    reason: str = ""
    env_steps: int = 0
    test_return: float | None = None
    actor_topology: str | None = None
    seconds_left: int | None = None
    env: str
    env_kwargs: Row = field(default_factory=dict)
    variant: str
    seed: int
    steps: int
    algorithm: str
    algorithm_version: int | None
    overrides: Row
    mutate: Row | None = None
    fitness: Row | None = None
    contents: Row = field(default_factory=dict)
    settings: Row
    state_size: int | None = None
    action_size: int | None = None
    random_return: float | None = None
    backend: str | None = None
    hardware: str | None = None
    tf32: bool | None = None
    graph_problem: str | None = None
    commit: str | None = None
    uncommitted_edits: bool = False
    versions: Row = field(default_factory=dict)
    stretches: list[Row] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.env} {self.variant} seed {self.seed}"

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    @property
    def is_imported(self) -> bool:
        return self.algorithm == "imported"

    @property
    def changes(self) -> Row:
        """All that sets this run apart from others of its task and variant, the seed aside."""
        changes = self.overrides | {f"env_kwargs.{name}": value for name, value in self.env_kwargs.items()}
        changes |= {f"contents.{name}": digest for name, digest in self.contents.items()}
        for role, function in {"mutate": self.mutate, "fitness": self.fitness}.items():
            changes |= {role: f"{function['name']}@{function['digest'][:6]}"} if function else {}
        return {"imported": True} if self.is_imported else changes | {"algorithm_version": self.algorithm_version}

    @property
    def machine(self) -> str | None:
        """What the time columns were measured on, or None if the run moved between machines or backends."""
        machines = {f"{one['hardware']}, {one['backend']} backend" for one in self.stretches or [vars(self)]}
        return machines.pop() if len(machines) == 1 and not self.is_imported else None

    def to_dict(self) -> Row:
        return {key.name: getattr(self, key.name) for key in fields(Record)}

    def to_bytes(self) -> bytes:
        return (to_json(self.to_dict(), indent=1) + "\n").encode()

    @classmethod
    def read(cls, file: Path, **more: Any) -> Self:
        """A run.json, or an error that names what is wrong with it."""
        try:
            stored = json.loads(read_bytes(file))
            check_version(stored["format_version"], FORMAT_VERSION, file)
            for key in fields(Record):
                if key.type in (int, str) and key.name in stored and not isinstance(stored[key.name], key.type):
                    raise TypeError(f"its {key.name} is {stored[key.name]!r}")
            _migrate(stored)
            return cls(**{key.name: stored[key.name] for key in fields(Record) if key.name in stored}, **more)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise UsageError(f"{display_path(file)} is damaged, or is not the record of a run: {error}.") from None


def _migrate(stored: Row) -> None:
    """A run from before a setting existed had that setting's first default, and is labelled with it."""
    first = FIRST_DEFAULTS.get(stored["algorithm"], {})
    unmentioned = {name: value for name, value in first.items() if name not in stored["settings"]}
    stored["settings"] |= unmentioned
    stored["overrides"] |= unmentioned
    if stored["format_version"] < 3:  # Arguments were written as they were given.
        stored["env_kwargs"] = public(stored.get("env_kwargs", {}))


def check_version(found: int, newest: int, path: Path) -> None:
    if found > newest:
        raise UsageError(
            f"{display_path(path)} has format_version {found}, and this acn_lib reads up to {newest}. Upgrade acn_lib."
        )
