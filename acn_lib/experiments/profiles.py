"""The four scales at which an experiment can run. They change steps and seeds; only ``smoke`` changes settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from acn_lib.variants import EXPERIMENTS, PAPER_TASKS

PROFILES = ("smoke", "quick", "desk", "paper")

TINY = {
    "population_size": 4,
    "fitness_steps": 100,
    "distill_updates": 50,
    "safe_mutation_batch_size": 100,
    "batch_size": 16,
    "random_steps": 300,
    "reinit_interval": 300,
    "test_interval": 300,
    "test_episodes": 2,
}


@dataclass(frozen=True)
class Budget:
    seeds: tuple[int, ...]
    steps: int


@dataclass(frozen=True)
class Profile:
    envs: tuple[str, ...]
    variants: tuple[str, ...]
    budget: Budget
    exceptions: Mapping[str, Budget] = field(default_factory=dict)  # By variant.
    overrides: Mapping[str, Any] = field(default_factory=dict)


def profile_of(experiment: str, name: str) -> Profile:
    variants, is_main = EXPERIMENTS[experiment], experiment == "main_comparison"
    if name == "smoke":
        return Profile(("Hopper-v5",), variants, Budget((0,), 900), overrides=TINY)
    if name == "quick":  # Minutes on two cores. Of the main comparison, only ACN is cheap enough to learn in them.
        quick = Profile(("HalfCheetah-v5",), variants, Budget((0,), 25_000))
        return replace(quick, variants=("acn",), budget=Budget((0,), 200_000)) if is_main else quick
    if name == "desk":
        longer = dict.fromkeys(("td3", "acn"), Budget((0, 1, 2), 300_000)) if is_main else {}
        return Profile(PAPER_TASKS, variants, Budget((0,), 100_000), longer)
    return Profile(PAPER_TASKS, variants, Budget((0, 1, 2, 3, 4), 2_000_000))
