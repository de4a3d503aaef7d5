"""Every setting, with its default, meaning and valid range. docs/paper-to-code.md gives the reasons."""

import math
import re
from dataclasses import KW_ONLY, Field, dataclass, field, fields
from typing import Any, ClassVar

from acn_lib.config import parsing
from acn_lib.errors import UsageError

ALGORITHM_VERSION = 1
"""Raised by any change that alters a run's numbers by more than rounding. It is part of a run's name."""

FIRST_DEFAULTS: dict[str, dict[str, Any]] = {"acn": {"random_steps": 0, "distill_schedule": "constant"}}
"""What a stored run had, for each setting that it does not mention. Run names are relative to these, too."""

MAX_WIDTH = 8192
MAX_DEPTH = 32


def setting(default: Any, meaning: str, low: float = 0, high: float = 1, choices: tuple[str, ...] = ()) -> Any:
    """A dataclass field that carries its own documentation and range."""
    return field(default=default, metadata={"meaning": meaning, "range": (low, high), "choices": choices})


@dataclass(frozen=True)
class Settings:
    """What ACN and the baseline share: networks, TD3's update and the test protocol."""

    algorithm: ClassVar[str]

    hidden: tuple[int, ...] = setting((400, 300), "Widths of the hidden layers", 1, MAX_WIDTH)
    layer_norm: bool = setting(True, "LayerNorm between each hidden layer and its ReLU")
    output_init_scale: float = setting(0.1, "Factor on the output layer's He-initialised weights", 0, 10)

    # TD3, as published in 2018 (Appendix C).
    learning_rate: float = setting(1e-3, "Adam's step size, for the actor and the critics", 1e-9, 10)
    batch_size: int = setting(100, "Transitions in an update", 1, 16_384)
    discount: float = setting(0.99, "Discount factor γ")
    tau: float = setting(0.005, "How far a target network moves towards its live one")
    target_noise: float = setting(0.2, "Standard deviation of the noise on the target action", 0, 10)
    target_noise_clip: float = setting(0.5, "Largest size of that noise", 0, 10)
    policy_delay: int = setting(2, "Critic updates for each update of the actor and the targets", 1, 1000)
    exploration_noise: float = setting(0.1, "Standard deviation of the noise on collected actions", 0, 10)
    replay_capacity: int = setting(1_000_000, "Transitions that the replay holds", 1, 1_000_000_000)
    random_steps: int = setting(10_000, "First steps, taken with uniformly random actions", 0, 1_000_000_000)

    test_interval: int = setting(5000, "Environment steps between tests", 1, 1_000_000_000)
    test_episodes: int = setting(10, "Noiseless episodes in a test", 1, 1000)
    episode_cap: int | None = setting(None, "Longest episode of a task with no time limit", 1, 10_000_000)

    _: KW_ONLY
    critic_hidden: tuple[int, ...] | None = setting(None, "The critics' own widths, if not the actor's", 1, MAX_WIDTH)

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, _parse(spec, getattr(self, spec.name)))
        if (depth := max(len(self.hidden), len(self.critic_hidden or ()))) > MAX_DEPTH:
            raise UsageError(f"A topology has {depth} hidden layers. The most is {MAX_DEPTH}.")

    @property
    def learners(self) -> int:
        """How many agents train in a phase."""
        return self.population_size - self.elite_size if isinstance(self, ACNSettings) else 1

    @property
    def update_rate(self) -> float:
        """Their updates together, for each environment step."""
        each = vars(self)["training_fraction" if self.algorithm == "acn" else "updates_per_step"]
        return self.learners * each

    @property
    def grows(self) -> bool:
        return isinstance(self, ACNSettings) and self.growth_probability > 0

    def differences(self, other: "Settings") -> dict[str, Any]:
        """The settings whose values here differ from those of ``other``."""
        return {name: value for name, value in vars(self).items() if value != getattr(other, name)}


@dataclass(frozen=True)
class TD3Settings(Settings):
    """The TD3 baseline."""

    algorithm = "td3"

    updates_per_step: float = setting(1.0, "Updates after an episode, for each of its steps", 0, 1000)

    # Appendix D.
    reinit_optimizer: bool = setting(False, "Start Adam afresh at each interval")
    reinit_target: bool = setting(False, "Copy the targets from the live networks at each interval")
    reinit_interval: int = setting(10_000, "Updates in that interval", 1, 1_000_000_000)


@dataclass(frozen=True)
class ACNSettings(Settings):
    """Actor-Critic Neuroevolution."""

    algorithm = "acn"

    hidden: tuple[int, ...] = setting((64,), "Widths of the first population's hidden layers", 1, MAX_WIDTH)

    # Table 2.
    population_size: int = setting(20, "Individuals in a generation", 2, 1000)
    elite_fraction: float = setting(0.05, "Share that passes on unchanged, rounded up", 0, 0.5)
    tournament_size: int = setting(3, "Individuals drawn for a tournament", 1, 1000)
    growth_probability: float = setting(0.2, "Chance that a child grows; otherwise it is safely mutated")
    add_layer_probability: float = setting(0.2, "Chance that growth adds a layer; otherwise it adds nodes")
    node_counts: tuple[int, ...] = setting((4, 8, 16, 32), "How many nodes growth may add", 1, MAX_WIDTH)
    distill_updates: int = setting(500, "Updates that distil a parent into its grown child", 0, 100_000)
    distill_batch_size: int = setting(100, "Transitions in a distillation update", 1, 16_384)
    distill_learning_rate: float = setting(0.1, "First step size of distillation", 1e-9, 10)
    safe_mutation_batch_size: int = setting(1500, "States on which sensitivity is measured", 1, 100_000)
    safe_mutation_sd: float = setting(0.1, "Standard deviation of a mutation before scaling", 0, 10)

    # Our readings of what the paper leaves open.
    fitness_episodes: int = setting(1, "Fewest episodes behind a fitness", 1, 1000)
    fitness_steps: int = setting(250, "Fewest steps behind a fitness", 1, 1_000_000)
    training_fraction: float = setting(0.5, "Updates of each child for each step of the generation", 0, 100)
    distill_optimizer: str = setting("sgd", "Optimiser of distillation", choices=("sgd", "adam", "adam-cosine"))
    distill_schedule: str = setting("linear", "Whether its step size falls to 0", choices=("linear", "constant"))
    distill_clip: float = setting(1.0, "Largest gradient norm in SGD distillation; 0 is no limit", 0, 1000)
    sensitivity_floor: float = setting(0.01, "Smallest sensitivity that a mutation is divided by", 1e-9, 1000)
    safe_mutation_clip: float = setting(0.2, "Largest change of a parameter; 0 is no limit", 0, 1000)
    max_parameters: int = setting(0, "No network grows past this size; 0 is no limit", 0, 1_000_000_000)

    @property
    def elite_size(self) -> int:
        """How many individuals pass on unchanged."""
        return math.ceil(round(self.elite_fraction * self.population_size, 9))


SETTING_NAMES = tuple(dict.fromkeys(spec.name for spec in (*fields(ACNSettings), *fields(TD3Settings))))


def _parse(spec: Field[Any], value: Any) -> Any:
    """A setting's value in its own type, from any way of typing it."""
    low, high = spec.metadata["range"]
    if spec.default is None and parsing.is_blank(value):
        return None
    if spec.type is bool:
        return parsing.boolean(spec.name, value)
    if spec.type in (int, int | None):
        return parsing.whole_number(spec.name, value, low, high)
    if spec.type is float:
        return parsing.number(spec.name, value, low, high)
    if spec.type is str:
        return parsing.choice(spec.name, value, spec.metadata["choices"])
    if spec.name.endswith("hidden") and re.search(r"(?<!\d)\d,\d{3}|[])].*[([]", str(value)):
        raise UsageError(f"{spec.name}={value} is ambiguous. Give one list of widths, as in [1024] or [400, 300].")
    if isinstance(value, str):
        value = re.sub(r"(?<=\d)\s*[xX×-]\s*(?=\d)", ",", value)
    return tuple(parsing.whole_number(spec.name, item, low, high) for item in parsing.items(spec.name, value))
