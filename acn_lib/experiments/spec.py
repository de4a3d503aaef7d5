"""What a run is: all that determines its numbers, and its budget."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acn_lib.config import ALGORITHM_VERSION, Settings
from acn_lib.errors import UsageError
from acn_lib.experiments.operators import Operator, load_operator
from acn_lib.results.folder import RunFolder
from acn_lib.variants import configure, variant

MAX_SEED = 2**32 - 1
MAX_STEPS = 1_000_000_000


@dataclass(frozen=True)
class RunSpec:
    env: str
    variant: str
    settings: Settings
    seed: int
    steps: int
    env_kwargs: dict[str, Any] = field(default_factory=dict, hash=False)
    operator: Operator | None = None
    is_registered: bool = True  # Whether Gymnasium can make the task from its name.

    def __str__(self) -> str:
        return f"{self.env} {self.variant} seed {self.seed}"

    @property
    def mutate(self) -> Callable[..., Any] | None:
        return self.operator.function if self.operator else None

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

    def describe(self) -> dict[str, Any]:
        """The spec as run.json holds it."""
        operator = self.operator
        return {
            "env": self.env,
            "env_kwargs": self.env_kwargs,
            "variant": self.variant,
            "seed": self.seed,
            "steps": self.steps,
            "algorithm": self.settings.algorithm,
            "algorithm_version": ALGORITHM_VERSION,
            "overrides": self.settings.differences(variant(self.variant)[1]),
            "mutate": operator and {"name": operator.name, "digest": operator.digest, "import": operator.reference},
            "settings": vars(self.settings),
        }

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "RunSpec":
        """The inverse of `describe`. It refuses if the code is no longer the code that was described."""
        if description["algorithm_version"] != ALGORITHM_VERSION:
            raise UsageError(
                f"The run was planned for algorithm version {description['algorithm_version']}, and the acn_lib "
                f"that would run it has version {ALGORITHM_VERSION}."
            )
        operator = load_operator(description["mutate"]["import"]) if description["mutate"] else None
        if operator and operator.digest != description["mutate"]["digest"]:
            raise UsageError(f"The operator {operator.name} changed after the run was planned. Restart the notebook.")
        name, settings = configure(description["variant"], description["settings"])
        seed, steps = description["seed"], description["steps"]
        return cls(description["env"], name, settings, seed, steps, description["env_kwargs"], operator)
