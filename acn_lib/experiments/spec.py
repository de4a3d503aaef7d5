"""What a run is: all that determines its numbers, and its budget."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from acn_lib.config import ALGORITHM_VERSION, FIRST_DEFAULTS, Settings, parsing
from acn_lib.config.variants import configure, variant
from acn_lib.errors import UsageError
from acn_lib.experiments import contents
from acn_lib.experiments.operators import ARGUMENTS, Operator, load_operator
from acn_lib.policy.checked import CheckedTask
from acn_lib.policy.environments import make_env
from acn_lib.results.folder import RECORD, RunFolder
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
    fitness: Operator | None = None
    registration: EnvSpec | None = field(init=False, compare=False)  # If a worker would not have it.
    contents: dict[str, str] = field(init=False, hash=False)  # Digests of what the names above do not fix.

    def __post_init__(self) -> None:
        registration = None if self.factory else contents.own_registration(self.env)
        weights = {one.role: one.weights for one in self.functions if one.weights}
        object.__setattr__(self, "registration", registration)
        object.__setattr__(self, "contents", contents.digests(self.env_kwargs, registration) | weights)
        object.__setattr__(self, "seed", parsing.whole_number("seed", self.seed, 0, MAX_SEED))
        object.__setattr__(self, "steps", parsing.whole_number("steps", self.steps, 1, MAX_STEPS))

    def __str__(self) -> str:
        return str(self.record())

    @property
    def functions(self) -> list[Operator]:
        return [one for one in (self.operator, self.fitness) if one]

    def is_edited(self) -> bool:
        """Whether a file or a module that the run uses has changed since it was planned."""
        files = contents.digests(self.env_kwargs, None)
        return not files.items() <= self.contents.items() or any(one.is_edited() for one in self.functions)

    def task(self) -> CheckedTask:
        by_name = partial(make_env, self.env, self.env_kwargs, self.registration)
        try:
            make = partial(self.factory, **self.env_kwargs) if self.factory else by_name
            return CheckedTask(make, self.settings.episode_cap)
        except UsageError as error:
            raise error if self.env in str(error) else UsageError(f"{self.env}: {error}") from None

    def caveats(self, task: CheckedTask) -> list[str]:
        """What the user should know of the task before training."""
        found = [*task.caveats]
        if task.episode_cap and "episode_cap" not in self.record().overrides:
            found.append(f"has no time limit, so its episodes end after {task.episode_cap:,} steps (episode_cap)")
        return [f"{self.env} {caveat}." for caveat in found]

    def folder(self, results_dir: Path) -> RunFolder:
        """Only settings that differ from their first defaults enter the name, so a new setting renames nothing."""
        identity = {
            "env": self.env,
            "env_kwargs": {
                key: int(value) if isinstance(value, float) and value.is_integer() else value
                for key, value in self.env_kwargs.items()
            },
            "algorithm": self.settings.algorithm,
            "algorithm_version": ALGORITHM_VERSION,
            "settings": self.settings.differences(
                type(self.settings)(**FIRST_DEFAULTS.get(self.settings.algorithm, {}))
            ),
        } | {one.role: one.digest for one in self.functions}
        plain = RunFolder.of(results_dir, self.env, self.variant, identity, self.seed)
        if not self.contents or self._was_stored_in(plain):
            return plain
        return RunFolder.of(results_dir, self.env, self.variant, identity | {"contents": self.contents}, self.seed)

    def _was_stored_in(self, folder: RunFolder) -> bool:
        """Format 1 left ``contents`` out of a run's name. Its run is this one unless that is known to have changed."""
        if (record := folder.latest()) is None or record.format_version > 1:
            return record is not None and record.contents == self.contents
        stored = max(path.stat().st_mtime for path in folder.path.rglob(RECORD))
        is_newer = any(path.stat().st_mtime > stored for path in contents.named_files(self.env_kwargs).values())
        return not is_newer and not (self.registration and self.env in contents.stock_registry())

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
            fitness=self.fitness.describe() if self.fitness else None,
            contents=self.contents,
            settings=vars(self.settings),
            **progress,
        )


def configure_all(
    names: Iterable[object], changes: Mapping[str, Any], profile: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    """For each variant, the fields of its specs. A change that none of them reads is refused, not ignored."""
    own = {role: load_operator(changes[role], role) for role in ARGUMENTS if not parsing.is_blank(changes.get(role))}
    changes = {name: value for name, value in changes.items() if name not in ARGUMENTS}
    variants = dict(configure(name, changes, profile) for name in names)
    has_acn = any(settings.algorithm == "acn" for settings in variants.values())
    unread = [name for name in changes if not any(hasattr(settings, name) for settings in variants.values())]
    if unread := unread or ([] if has_acn else [*own]):
        other = "td3" if has_acn else "acn"
        raise UsageError(
            f"{unread[0]} applies to {other} and its variants, and has no effect on {', '.join(variants)}."
        )
    functions = {"operator": own.get("mutate"), "fitness": own.get("fitness")}
    return [
        {"variant": name, "settings": settings} | (functions if settings.algorithm == "acn" else {})
        for name, settings in variants.items()
    ]
