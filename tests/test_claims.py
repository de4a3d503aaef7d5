"""Each verdict must be reachable, and only by the data that earn it."""

import pytest
from synthetic import write_study

from acn_lib.analysis import claims, load_study
from acn_lib.analysis.published import PAPER_GRID
from acn_lib.analysis.statistics import CONTRADICTED, SUPPORTED, UNDECIDED
from acn_lib.config.variants import EXPERIMENTS

TD3_VARIANTS = [*PAPER_GRID, *EXPERIMENTS["optimizer_reinit"][1:]]


def verdicts(root):
    judged = claims.judge(load_study(root))
    assert claims.verdict_table(judged).verdict.tolist() == [claim.verdict for claim in judged]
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
    found = verdicts(tmp_path)
    assert len(found) == 11 and set(found.values()) == {verdict}


def test_a_missing_task_leaves_a_claim_open_but_one_bad_task_decides_it(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5", "Ant-v5"])
    assert verdicts(tmp_path)["acn"] == UNDECIDED
    write_study(tmp_path, ["td3", "acn"], the_opposite, tasks=["Walker2d-v5"])
    table = claims.verdict_table(claims.select(claims.judge(load_study(tmp_path)), "acn"))
    assert table[["task", "estimate", "verdict"]].iloc[0].tolist() == ["Walker2d-v5", -900, CONTRADICTED]


def test_smaller_needs_fewer_parameters_as_well_as_the_return(tmp_path):
    write_study(tmp_path, ["td3"])
    write_study(tmp_path, ["acn"], actor="672x508")
    assert (verdicts(tmp_path)["acn"], verdicts(tmp_path)["smaller"]) == (SUPPORTED, CONTRADICTED)


def test_times_from_other_hardware_give_no_verdict(tmp_path):
    write_study(tmp_path, ["td3"])
    write_study(tmp_path, ["acn"], hardware="slide rule")
    assert verdicts(tmp_path)["computation"] == UNDECIDED


def test_seeds_are_counted_in_the_order_of_their_quantity(tmp_path):
    write_study(tmp_path, ["td3"], seeds=1)
    write_study(tmp_path, ["acn"], seeds=2)
    seeds = claims.evidence_table(claims.judge(load_study(tmp_path))).groupby("quantity").seeds.first()
    assert seeds["return, acn − td3"] == seeds["CPU time, acn / td3"] == "2 and 1"
    assert seeds["actor parameters, td3 − acn"] == "1 and 2"
