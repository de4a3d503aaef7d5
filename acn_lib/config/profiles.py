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


FIRST_SEEDS, LATER_SEEDS = [0, 1, 2], [3, 4, 5]
SHORT_BASELINES = Block(["Hopper-v5", "HalfCheetah-v5", "Walker2d-v5"], ["td3"], FIRST_SEEDS, 300_000)

# The study that results/desk is for.
DESK = {
    "main_comparison": [
        Block(PAPER_TASKS, ["td3", "acn"], LATER_SEEDS, 1_000_000),
        Block(PAPER_TASKS, ["acn-fixed"], [3], 1_000_000),
        SHORT_BASELINES,
    ],
    "architecture_grid": [Block(PAPER_TASKS, EXPERIMENTS["architecture_grid"], LATER_SEEDS, 1_000_000)],
    "optimizer_reinit": [
        Block(PAPER_TASKS, EXPERIMENTS["optimizer_reinit"][1:], FIRST_SEEDS, 300_000),
        Block(PAPER_TASKS, ["td3"], LATER_SEEDS, 300_000),
        SHORT_BASELINES,
    ],
    "controls": [
        Block(["HalfCheetah-v5", "AntNoContact-v5", "Walker2d-v5"], EXPERIMENTS["controls"], LATER_SEEDS, 300_000)
    ],
}


def blocks_of(experiment: str, profile: str) -> list[Block]:
    variants, is_main = EXPERIMENTS[experiment], experiment == "main_comparison"
    if profile == "smoke":
        return [Block(["Hopper-v5"], variants, [0], 900)]
    if profile == "quick":  # Minutes on two cores. Of the main comparison, only ACN is cheap enough to learn in them.
        steps = {"main_comparison": 200_000, "controls": 60_000}.get(experiment, 25_000)
        return [Block(["HalfCheetah-v5"], ["acn"] if is_main else variants, [0], steps)]
    if profile == "desk":
        return DESK[experiment]
    return [Block(PAPER_TASKS, variants, [0, 1, 2, 3, 4], 2_000_000)]


def budgets_of(blocks: Sequence[Block], env: str, variant: str, seeds: Sequence[int] | None) -> dict[int, int]:
    """The steps for each seed. A task, a variant or a seed that the profile lacks gets those of its first block."""
    of_variant = [block for block in blocks if variant in block.variants] or blocks[:1]
    own = [block for block in of_variant if env in block.envs] or of_variant[:1]
    budgets = {seed: block.steps for block in own for seed in block.seeds}
    return {seed: budgets.get(seed, own[0].steps) for seed in seeds or sorted(budgets)}
