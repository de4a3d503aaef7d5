"""Other people's figures, which are shown beside ours and never mixed with them."""

from collections.abc import Iterable

# Table 1 of Franke, Köhler, Awad and Hutter (arXiv:1910.12824): ACN's best actor, and the best of the TD3 grid.
TABLE_1 = {
    "Hopper": ((136, 72), (200, 150)),
    "Ant": ((276,), (600, 450)),
    "HalfCheetah": ((80, 80, 88), (600, 450)),
    "Humanoid": ((672, 508), (400,)),
    "Walker2d": ((200, 144), (600, 450)),
}

PAPER_GRID = ("td3-400", "td3-200-150", "td3", "td3-600-450")

# Test return by environment steps, as mean and standard deviation of 10 seeds, computed from the learning curves
# that Fujimoto, van Hoof and Meger (2018) published in github.com/sfujim/TD3. The -v1 tasks, with no LayerNorm.
TD3_RETURNS = {
    "HalfCheetah": {50_000: (3352, 897), 100_000: (5514, 584), 300_000: (7697, 767), 1_000_000: (9567, 878)},
    "Hopper": {50_000: (285, 73), 100_000: (660, 793), 300_000: (2410, 949), 1_000_000: (3391, 398)},
    "Walker2d": {50_000: (368, 153), 100_000: (770, 618), 300_000: (3336, 1009), 1_000_000: (4413, 1086)},
    "Ant": {50_000: (330, 112), 100_000: (586, 195), 300_000: (1954, 1069), 1_000_000: (4243, 1158)},
}


def family(env: str) -> str:
    """``Hopper-v5`` without its version."""
    name, _, version = env.rpartition("-v")
    return name if version.isdigit() else env


def in_paper_order(tasks: Iterable[str]) -> list[str]:
    order = {name: place for place, name in enumerate(TABLE_1)}
    return sorted(set(tasks), key=lambda task: (order.get(family(task), len(order)), task))
