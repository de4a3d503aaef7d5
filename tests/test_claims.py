"""Each verdict must be reachable, and only by the data that earn it."""

from itertools import product

import pytest
from synthetic import write_run, write_study

from acn_lib.analysis import claims, load_study
from acn_lib.analysis.published import PAPER_GRID
from acn_lib.analysis.statistics import CONTRADICTED, SUPPORTED, UNDECIDED
from acn_lib.config.variants import EXPERIMENTS

TD3_VARIANTS = [*PAPER_GRID, *EXPERIMENTS["optimizer_reinit"][1:]]


def verdicts(root):
    judged = claims.judge(load_study(root))
    return {claim.key: claim.verdict for claim in judged}


def as_the_paper_says(task, variant):
    gains = {("Humanoid", "acn"), ("Ant", "acn-fixed"), ("Humanoid", "td3-400"), ("Ant", "td3-600-450")}
    return 2000 if (task[:-3], variant) in gains | {("Hopper", "td3-reinit-target")} else 1000


def the_opposite(task, variant):
    return 1000 if variant == "td3" else 100


@pytest.mark.parametrize(
    ("level", "seeds", "pace", "verdict"),
    [(as_the_paper_says, 3, 1.5, SUPPORTED), (the_opposite, 3, 3, CONTRADICTED), (as_the_paper_says, 2, 1, UNDECIDED)],
)
def test_every_claim_follows_its_data(level, seeds, pace, verdict, tmp_path):
    write_study(tmp_path, TD3_VARIANTS, level, seeds)
    write_study(tmp_path, ["acn", "acn-fixed"], level, seeds, seconds_per_step=pace)
    table = claims.verdict_table(claims.judge(load_study(tmp_path)))
    assert len(table) == 11 and {*table.verdict, *table.strict} == {verdict}


def test_the_pool_says_how_many_tasks_it_has_and_the_strict_reading_needs_all(tmp_path):
    def judged():
        return claims.judge(load_study(tmp_path))[0].verdicts[["tasks", "verdict", "strict"]].iloc[0].tolist()

    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5", "Ant-v5"])
    assert judged() == ["2 of 5", SUPPORTED, UNDECIDED]
    write_study(tmp_path, ["td3", "acn"], lambda _, variant: 800 if variant == "acn" else 1000, tasks=["Walker2d-v5"])
    assert judged() == ["3 of 5", SUPPORTED, CONTRADICTED]


def test_a_claim_is_judged_at_each_budget_and_headed_by_the_one_with_most_tasks(tmp_path):
    write_study(tmp_path, ["td3", "acn"], the_opposite)
    for variant, seed in product(["td3", "acn"], [3, 4, 5]):
        write_run(tmp_path, "Ant-v5", variant, seed, [(0, 0), (100, the_opposite("", variant)), (1000, 5000 + seed)])
    claim = claims.judge(load_study(tmp_path))[0]
    rows = claim.verdicts[["steps", "tasks", "verdict"]].to_numpy().tolist()
    assert rows == [[100, "5 of 5", CONTRADICTED], [1000, "1 of 5", SUPPORTED]] and claim.verdict == CONTRADICTED
    assert "**Contradicted** at 100 steps (5 of 5 tasks, 3 seeds): acn's score over td3's is 10% [" in claims.answer(
        claim
    )


def test_tasks_with_one_seed_do_not_count_towards_a_verdict_that_rests_on_another(tmp_path):
    write_study(tmp_path, ["td3", "td3-reinit-target"], seeds=1)
    for variant, seed in product(["td3", "td3-reinit-target"], [1, 2, 3]):
        write_run(tmp_path, "Ant-v5", variant, seed, [(0, 0), (100, 1000 + seed), (300, 2000 + seed)])
    (claim,) = claims.select(claims.judge(load_study(tmp_path)), "targets")
    assert claim.verdicts[["steps", "tasks", "seeds"]].to_numpy().tolist() == [[300, "1 of 5", 3], [100, "1 of 5", 4]]


def test_a_duel_of_topologies_counts_whichever_side_wins(tmp_path):
    write_study(tmp_path, ["td3", "td3-400"], the_opposite)
    (topology,) = claims.select(claims.judge(load_study(tmp_path)), "topology")
    assert list(topology.verdicts.finding) == ["5 of 30 contrasts decided"]


def test_smaller_needs_fewer_parameters_as_well_as_the_return(tmp_path):
    write_study(tmp_path, ["td3"])
    write_study(tmp_path, ["acn"], actor="672x508")
    assert (verdicts(tmp_path)["acn"], verdicts(tmp_path)["smaller"]) == (SUPPORTED, CONTRADICTED)


def test_times_from_other_hardware_give_no_verdict(tmp_path):
    write_study(tmp_path, ["td3"])
    write_study(tmp_path, ["acn"], hardware="slide rule")
    assert verdicts(tmp_path)["computation"] == UNDECIDED
