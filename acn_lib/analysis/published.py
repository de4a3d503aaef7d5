"""Other people's figures, which are shown beside ours and never mixed with them."""

from collections.abc import Iterable

from acn_lib.config.variants import family

# Table 1 of Franke, Köhler, Awad and Hutter (arXiv:1910.12824): ACN's best actor, and the best of the TD3 grid.
TABLE_1 = {
    "Hopper": ((136, 72), (200, 150)),
    "Ant": ((276,), (600, 450)),
    "HalfCheetah": ((80, 80, 88), (600, 450)),
    "Humanoid": ((672, 508), (400,)),
    "Walker2d": ((200, 144), (600, 450)),
}

PAPER_GRID = ("td3-400", "td3-200-150", "td3-600-450", "td3")

STANDING_STILL = {"Ant": 1000}  # About what zero actions earn: a point for each step without falling over.

# Test return by environment steps, as the mean and standard deviation of 10 seeds. Neither source uses LayerNorm.
TD3_RETURNS = {
    # From the learning curves that Fujimoto, van Hoof and Meger published in github.com/sfujim/TD3.
    "TD3 by Fujimoto et al. 2018\n(-v1 tasks, ± SD of 10 seeds)": {
        "HalfCheetah": {100_000: (5514, 584), 300_000: (7697, 767), 1_000_000: (9567, 878)},
        "Hopper": {100_000: (660, 793), 300_000: (2410, 949), 1_000_000: (3391, 398)},
        "Walker2d": {100_000: (770, 618), 300_000: (3336, 1009), 1_000_000: (4413, 1086)},
        "Ant": {100_000: (586, 195), 300_000: (1954, 1069), 1_000_000: (4243, 1158)},
    },
    # From the MuJoCo benchmark of github.com/thu-ml/tianshou at c302433f, with batch 256 and step size 3e-4.
    "TD3 by Tianshou\n(-v3 tasks, ± SD of 10 seeds)": {
        "HalfCheetah": {300_000: (7546, 717), 500_000: (8805, 732), 1_000_000: (10127, 692)},
        "Hopper": {300_000: (1583, 639), 500_000: (2961, 655), 1_000_000: (3133, 772)},
        "Walker2d": {300_000: (1663, 445), 500_000: (2854, 661), 1_000_000: (3842, 543)},
        "Ant": {300_000: (2836, 523), 500_000: (3912, 969), 1_000_000: (4911, 918)},
        "Humanoid": {300_000: (2311, 776), 500_000: (4623, 495), 1_000_000: (5043, 286)},
    },
}


def paper_name(task: str) -> str:
    """``Ant`` for ``AntNoContact-v5``, and for any version of Ant that stands in for it."""
    return family(task).removesuffix("NoContact")


def in_paper_order(tasks: Iterable[str]) -> list[str]:
    order = {name: place for place, name in enumerate(TABLE_1)}
    return sorted(set(tasks), key=lambda task: (order.get(paper_name(task), len(order)), task))
