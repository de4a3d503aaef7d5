"""The four scales at which an experiment can run. They change steps and seeds; only ``smoke`` changes settings."""

from collections.abc import Sequence
from typing import NamedTuple

from acn_lib.config.variants import EXPERIMENTS, PAPER_TASKS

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


class Block(NamedTuple):
    """A run for each of these tasks, variants and seeds."""

    envs: Sequence[str]
    variants: Sequence[str]
    seeds: Sequence[int]
    steps: int


# The `desk` profile. A later block lengthens the runs of an earlier one.
SHIPPED = {
    "main_comparison": [
        Block(PAPER_TASKS, EXPERIMENTS["main_comparison"], [0], 100_000),
        Block(PAPER_TASKS, ["td3", "acn"], [0, 1, 2], 300_000),
        Block(["HalfCheetah-v5", "Ant-v5", "Hopper-v5", "Walker2d-v5"], ["td3", "acn"], [3, 4, 5], 1_000_000),
    ],
    "architecture_grid": [Block(PAPER_TASKS, EXPERIMENTS["architecture_grid"], [0, 1, 2], 300_000)],
    "optimizer_reinit": [Block(PAPER_TASKS, EXPERIMENTS["optimizer_reinit"], [0, 1, 2], 300_000)],
    "controls": [Block(["HalfCheetah-v5", "Ant-v5", "Walker2d-v5"], EXPERIMENTS["controls"], [0, 1, 2], 300_000)],
}


def blocks_of(experiment: str, profile: str) -> list[Block]:
    variants, is_main = EXPERIMENTS[experiment], experiment == "main_comparison"
    if profile == "smoke":
        return [Block(["Hopper-v5"], variants, [0], 900)]
    if profile == "quick":  # Minutes on two cores. Of the main comparison, only ACN is cheap enough to learn in them.
        steps = {"main_comparison": 200_000, "controls": 60_000}.get(experiment, 25_000)
        return [Block(["HalfCheetah-v5"], ["acn"] if is_main else variants, [0], steps)]
    if profile == "desk":
        return SHIPPED[experiment]
    return [Block(PAPER_TASKS, variants, [0, 1, 2, 3, 4], 2_000_000)]
