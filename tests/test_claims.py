"""Each verdict must be reachable, and only by the data that earn it."""

from itertools import product

import pytest
from synthetic import individual, write_run, write_study

from acn_lib.analysis import claims, load_study
from acn_lib.analysis.claims import CONTRADICTED, SUPPORTED
from acn_lib.analysis.cost import multiply_adds, update_cost
from acn_lib.analysis.effects import OPEN, UNDECIDED
from acn_lib.analysis.published import PAPER_GRID, paper_name
from acn_lib.config.variants import EXPERIMENTS

TD3_VARIANTS = [*PAPER_GRID, *EXPERIMENTS["optimizer_reinit"][1:]]
ALL = claims.RETURNS + claims.SIZES + claims.COSTS + claims.TOPOLOGIES + claims.RESETS


def judged(root, some=ALL):
    return claims.judge(some, load_study(root).compare([*TD3_VARIANTS, "acn", "acn-fixed"]))


def as_the_paper_says(task, variant):
    gains = {("Humanoid", "acn"), ("Ant", "acn-fixed"), ("Humanoid", "td3-400"), ("Ant", "td3-600-450")}
    return 2000 if (paper_name(task), variant) in gains | {("Hopper", "td3-reinit-target")} else 1000


def the_opposite(task, variant):
    return 1000 if variant == "td3" else 100


@pytest.mark.parametrize(
    ("level", "seeds", "actor", "verdict"),
    [
        (as_the_paper_says, 3, "64", SUPPORTED),
        (the_opposite, 3, "900x900", CONTRADICTED),
        (as_the_paper_says, 2, "64", UNDECIDED),
    ],
)
def test_every_claim_has_one_row_and_follows_its_data(level, seeds, actor, verdict, tmp_path):
    write_study(tmp_path, TD3_VARIANTS, level, seeds)
    write_study(tmp_path, ["acn", "acn-fixed"], level, seeds, actor=actor)
    assert list(judged(tmp_path).verdict) == [verdict] * 11


def test_a_finding_gives_its_tasks_its_interval_and_its_direction(tmp_path):
    write_study(tmp_path, ["td3", "acn"], lambda _, name: 900 if name == "acn" else 1000, tasks=["Hopper-v5", "Ant-v5"])
    table = judged(tmp_path, claims.RETURNS[:1])
    assert table.finding[0] == "On 2 tasks, acn has 90% [89, 91] of td3's score: clearly less."
    assert table[["needs", "verdict"]].iloc[0].tolist() == ["score over 90%", OPEN]
    answer = claims.answer(claims.RETURNS[:1], load_study(tmp_path).compare(["td3", "acn"]))
    assert f"**{OPEN}** at 100 steps. On 2 tasks" in answer and "Ant-v5 has contact forces" in answer


def test_a_gap_without_an_interval_is_not_called_no_difference(tmp_path):
    for variant, seed in product(["td3", "acn"], [0, 1]):
        write_run(tmp_path, "Hopper-v5", variant, seed, [(0, 0), (100, the_opposite("", variant) + seed)])
    assert judged(tmp_path, claims.RETURNS[:1]).finding[0].endswith("of td3's score: too few seeds to tell.")


def test_shorter_runs_decide_no_claim(tmp_path):
    write_study(tmp_path, ["td3", "acn"], the_opposite)
    for variant, seed in product(["td3", "acn"], [3, 4, 5]):
        write_run(tmp_path, "Hopper-v5", variant, seed, [(0, 0), (100, the_opposite("", variant)), (1000, 5000 + seed)])
    rows = judged(tmp_path, claims.RETURNS[:2])[["steps", "verdict"]].to_numpy().tolist()
    assert rows == [[1000, SUPPORTED], [1000, UNDECIDED]]


def test_a_task_with_one_seed_does_not_enter_a_pool_that_has_an_interval(tmp_path):
    write_study(tmp_path, ["td3", "acn"], the_opposite, seeds=1)
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5"])
    assert judged(tmp_path, claims.RETURNS[:1]).finding[0].startswith("On Hopper-v5, acn has 100% [")


def test_a_duel_of_topologies_counts_whichever_side_wins(tmp_path):
    def level(task, variant):
        return 500 if PAPER_GRID.index(variant) == claims.TASKS.index(paper_name(task)) else 1000

    assert judged(write_study(tmp_path, PAPER_GRID, level), claims.TOPOLOGIES).verdict[0] == SUPPORTED


def test_smaller_needs_fewer_parameters_as_well_as_the_return(tmp_path):
    write_study(tmp_path, ["td3"])
    write_study(tmp_path, ["acn"], actor="672x508")
    assert list(judged(tmp_path, claims.RETURNS[:1] + claims.SIZES).verdict) == [SUPPORTED, CONTRADICTED]


def test_the_cost_does_not_depend_on_the_machine(tmp_path):
    for folder, hardware, pace in ("a", "abacus", 1), ("b", "slide rule", 50):
        write_study(tmp_path / folder, ["td3"], tasks=["Hopper-v5"])
        write_study(tmp_path / folder, ["acn"], tasks=["Hopper-v5"], hardware=hardware, seconds_per_step=pace)
    assert judged(tmp_path / "a", claims.COSTS).equals(judged(tmp_path / "b", claims.COSTS))


def test_a_worked_example_of_multiply_adds(tmp_path):
    """With 11 states and 3 actions, an actor of [10] has 140 weights, one of [20] 280, and a critic of [72] 1,080."""
    rows = [
        *(individual(0, 0, None, 5, steps=40), individual(0, 1, None, 1, steps=40)),
        *(individual(1, 0, None, 4, elite=True, steps=60), individual(1, 3, 1, 9, steps=60, actor="10")),
        *(individual(2, 3, 1, 8, elite=True, steps=100), individual(2, 5, 0, 6, steps=100, actor="20")),
    ]
    write_run(tmp_path, variant="acn", points=[(100, 1)], generations=rows, overrides={"population_size": 2})
    write_run(tmp_path, overrides={"hidden": [10], "critic_hidden": [72]})
    acn, td3 = load_study(tmp_path).runs
    small, large = (100 * (2.5 * actor + 9 * 1080) for actor in (140, 280))
    assert update_cost(acn, [10], [72]) == small and multiply_adds(td3, 50) == 100 * small
    assert (multiply_adds(acn, 60), multiply_adds(acn, 100)) == (20 * small, 20 * small + 10 * large)
    grid = [update_cost(td3, size, size) for size in ([400, 300], [400], [200, 150], [600, 450])]
    assert 3 < sum(grid) / grid[0] < 4  # As notebook 24 says.
