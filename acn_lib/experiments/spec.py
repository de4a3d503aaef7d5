"""What a run is: all that determines its numbers, and its budget."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gymnasium.envs.registration import EnvSpec

from acn_lib.algorithm.task import checked_env
from acn_lib.config import ALGORITHM_VERSION, FIRST_DEFAULTS, Settings, parsing
from acn_lib.config.variants import configure, variant
from acn_lib.errors import UsageError
from acn_lib.experiments import fingerprint
from acn_lib.policy.checked import CheckedTask
from acn_lib.policy.environments import make_env
from acn_lib.policy.opened import opened_files
from acn_lib.results import privacy
from acn_lib.results.folder import RunFolder
from acn_lib.results.record import Record, Row

MAX_SEED = 2**32 - 1
MAX_STEPS = 1_000_000_000
ROLES = {"mutate": ("parent", "replay", "context", "rng"), "fitness": ("agent", "mean_return")}


@dataclass(frozen=True)
class Operator:
    """A function of the user's own, in one of the `ROLES`."""

    name: str
    digest: str
    reference: str | None = field(compare=False)  # ``module:function``, if it was given so.
    function: Callable[..., Any] = field(compare=False)

    def describe(self) -> Row:
        return {"name": self.name, "digest": self.digest, "import": self.reference}


@dataclass(frozen=True)
class RunSpec:
    env: str
    variant: str
    settings: Settings
    seed: int
    steps: Any  # As typed, and then an int.
    env_kwargs: Row = field(default_factory=dict, hash=False)
    functions: dict[str, Operator] = field(default_factory=dict, hash=False)  # By role.
    factory: Callable[..., Any] | None = None  # What makes the task, if Gymnasium cannot from its name.
    registration: EnvSpec | None = field(default=None, compare=False)  # If a worker would not have it.
    contents: dict[str, str] = field(default_factory=dict, hash=False)  # What `fingerprinted` gives.

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", parsing.whole_number("seed", self.seed, 0, MAX_SEED))
        object.__setattr__(self, "steps", parsing.whole_number("steps", self.steps, 1, MAX_STEPS))
        if not (self.factory or self.registration):
            object.__setattr__(self, "registration", fingerprint.own_registration(self.env))

    def __str__(self) -> str:
        return f"{self.env} {self.variant} seed {self.seed}"

    def task(self, make: Callable[[], Any] | None = None) -> CheckedTask:
        is_stock = not (self.factory or self.registration)
        try:
            return CheckedTask(make or self._make, self.settings.episode_cap, is_stock)
        except UsageError as error:
            raise error if self.env in str(error) else UsageError(f"{self.env}: {error}") from None

    def fingerprinted(self) -> tuple[CheckedTask, dict[str, str]]:
        """The task, and the ``contents`` of a run that is to be stored."""
        when_new: list[dict[str, str]] = []

        def make() -> Any:
            env = checked_env(self._make())
            if not when_new:
                with opened_files():  # The source that this reads is none of the task's files.
                    when_new.append(fingerprint.of_new_task(env, self.factory, self.registration))
            return env

        task = self.task(make)
        return task, fingerprint.of_algorithm() | fingerprint.of_task(task, self.env_kwargs, when_new[0])

    def _make(self) -> Any:
        if self.factory:
            return self.factory(**self.env_kwargs)
        return make_env(self.env, self.env_kwargs, self.registration)

    def folder(self, results_dir: Path) -> RunFolder:
        """Only settings that differ from their first defaults enter the name, so a new setting renames nothing."""
        first_defaults = type(self.settings)(**FIRST_DEFAULTS.get(self.settings.algorithm, {}))
        identity = {
            "env": self.env,
            "env_kwargs": {
                key: int(value) if isinstance(value, float) and value.is_integer() else value
                for key, value in privacy.public(self.env_kwargs).items()
            },
            "algorithm": self.settings.algorithm,
            "algorithm_version": ALGORITHM_VERSION,
            "settings": self.settings.differences(first_defaults),
        }
        identity |= {role: one.digest for role, one in self.functions.items()}
        identity |= {"contents": self.contents} if self.contents else {}
        return RunFolder.of(results_dir, self.env, self.variant, identity, self.seed)

    def record(self, reason: str = "", **progress: Any) -> Record:
        functions: Row = {role: one.describe() for role, one in self.functions.items()}
        return Record(
            reason=privacy.scrubbed(reason, self.env_kwargs),
            env=self.env,
            env_kwargs=privacy.public(self.env_kwargs),
            variant=self.variant,
            seed=self.seed,
            steps=self.steps,
            algorithm=self.settings.algorithm,
            algorithm_version=ALGORITHM_VERSION,
            overrides=self.settings.differences(variant(self.variant)[1]),
            contents=self.contents,
            settings=vars(self.settings),
            **functions | progress,
        )


def configure_all(
    names: Iterable[object], changes: Mapping[str, Any], profile: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    """For each variant, the fields of its specs. A change that none of them reads is refused, not ignored."""
    own = {role: load_operator(changes[role], role) for role in ROLES if not parsing.is_blank(changes.get(role))}
    changes = {name: value for name, value in changes.items() if name not in ROLES}
    variants = dict(configure(name, changes, profile) for name in names)
    has_acn = any(settings.algorithm == "acn" for settings in variants.values())
    unread = [name for name in changes if not any(hasattr(settings, name) for settings in variants.values())]
    unread += [] if has_acn else own
    if unread:
        other = "td3" if has_acn else "acn"
        raise UsageError(
            f"{unread[0]} applies to {other} and its variants, and has no effect on {', '.join(variants)}."
        )
    return [
        {"variant": name, "settings": settings, "functions": own if settings.algorithm == "acn" else {}}
        for name, settings in variants.items()
    ]


def load_operator(value: Any, role: str = "mutate") -> Operator:
    """The operator that a function or ``module:function`` stands for."""
    function, reference = value, None if callable(value) else str(value).strip()
    try:
        if reference is not None:
            function = resolve_name(reference.replace(" ", "").replace(".py:", ":").replace("/", "."))
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"{role}={reference} does not import: {error}. It must be a function, or module:function with the "
            "module in the working directory or on PYTHONPATH."
        ) from None
    try:
        inspect.signature(function).bind(*ROLES[role])
    except TypeError as error:
        raise UsageError(f"{role} must take the arguments ({', '.join(ROLES[role])}): {error}.") from None
    inner = getattr(function, "func", function)  # Of a partial.
    name = getattr(inner, "__name__", type(inner).__name__)
    return Operator(name, fingerprint.of_function(function, role), reference, function)
