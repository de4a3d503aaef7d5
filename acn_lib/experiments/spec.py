"""What a run is: all that determines its numbers, and its budget."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from acn_lib.algorithm.task import Task
from acn_lib.config import ALGORITHM_VERSION, Settings, parsing
from acn_lib.config.variants import configure, variant
from acn_lib.errors import UsageError
from acn_lib.experiments.operators import Operator, load_operator
from acn_lib.policy.environments import make_env
from acn_lib.results.folder import RunFolder
from acn_lib.results.record import Record

MAX_SEED = 2**32 - 1
MAX_STEPS = 1_000_000_000


@dataclass(frozen=True)
class RunSpec:
    env: str
    variant: str
    settings: Settings
    seed: int
    steps: Any  # As typed, and then an int.
    env_kwargs: dict[str, Any] = field(default_factory=dict, hash=False)
    operator: Operator | None = None
    factory: Callable[..., Any] | None = None  # What makes the task, if Gymnasium cannot from its name.

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", parsing.whole_number("seed", self.seed, 0, MAX_SEED))
        object.__setattr__(self, "steps", parsing.whole_number("steps", self.steps, 1, MAX_STEPS))

    def __str__(self) -> str:
        return str(self.record())

    def task(self) -> Task:
        by_name = partial(make_env, self.env, self.env_kwargs)
        return Task(partial(self.factory, **self.env_kwargs) if self.factory else by_name, self.settings.episode_cap)

    def folder(self, results_dir: Path) -> RunFolder:
        """Only settings that differ from the defaults enter the name, so a new setting renames nothing."""
        identity = {
            "env": self.env,
            "env_kwargs": {
                key: int(value) if isinstance(value, float) and value.is_integer() else value
                for key, value in self.env_kwargs.items()
            },
            "algorithm": self.settings.algorithm,
            "algorithm_version": ALGORITHM_VERSION,
            "settings": self.settings.differences(type(self.settings)()),
        } | ({"mutate": self.operator.digest} if self.operator else {})
        return RunFolder.of(results_dir, self.env, self.variant, identity, self.seed)

    def record(self, **progress: Any) -> Record:
        return Record(
            env=self.env,
            env_kwargs=self.env_kwargs,
            variant=self.variant,
            seed=self.seed,
            steps=self.steps,
            algorithm=self.settings.algorithm,
            algorithm_version=ALGORITHM_VERSION,
            overrides=self.settings.differences(variant(self.variant)[1]),
            mutate=self.operator.describe() if self.operator else None,
            settings=vars(self.settings),
            **progress,
        )


def configure_all(
    names: Iterable[object], changes: Mapping[str, Any], mutate: object, profile: Mapping[str, Any] | None = None
) -> list[tuple[str, Settings, Operator | None]]:
    """Each variant with its settings and operator. A change that none of them reads is refused, not ignored."""
    variants = dict(configure(name, changes, profile) for name in names)
    operator = None if parsing.is_blank(mutate) else load_operator(mutate)
    algorithms = {settings.algorithm for settings in variants.values()}
    unread = [name for name in changes if not any(hasattr(settings, name) for settings in variants.values())]
    if unread or (operator and "acn" not in algorithms):
        name, other = unread[0] if unread else "mutate", "td3" if "acn" in algorithms else "acn"
        raise UsageError(f"{name} applies to {other} and its variants, and has no effect on {', '.join(variants)}.")
    return [(name, own, operator if own.algorithm == "acn" else None) for name, own in variants.items()]
