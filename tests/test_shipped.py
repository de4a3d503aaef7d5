"""The results in results/desk are what they say they are."""

import re

import numpy as np
import pytest

from acn_lib import load_policy
from acn_lib.analysis import effects, load_study, markup, published
from acn_lib.analysis.labels import first_readings
from acn_lib.analysis.study import WITH_CONTACT
from acn_lib.config import ALGORITHM_VERSION
from acn_lib.config.topology import parse_topology
from acn_lib.config.variants import EXPERIMENTS
from acn_lib.experiments.request import read_request
from acn_lib.policy.environments import make_env

STUDY = load_study()
EVOLVED = [run for run in STUDY.runs if run.variant == "acn" and run.finished]


@pytest.mark.parametrize("run", EVOLVED, ids=str)
def test_a_shipped_actor_earns_its_recorded_return(run):
    policy, last = load_policy(run.path), run.curve.iloc[-1]
    assert policy.topology == parse_topology(last.actor_topology)
    gain = last.test_return - run.random_return
    episodes = int(np.clip((7 * last.test_return_sd / gain) ** 2, 4, 40))  # An erratic actor needs more.
    returns = policy.evaluate(episodes)
    # Four standard errors of the difference between the two means.
    spread = max(np.std(returns, ddof=1), last.test_return_sd)
    assert abs(np.mean(returns) - last.test_return) <= 4 * spread * (1 / episodes + 1 / 10) ** 0.5
    # That is wide where episodes differ much, and a random policy must never pass.
    assert np.mean(returns) - run.random_return > gain / 3


@pytest.mark.parametrize("task", ["Ant-v5", "AntNoContact-v5"])
def test_standing_still_earns_what_the_figures_mark(task):
    with make_env(task, {}) as env:
        env.reset(seed=0)
        earned = sum(env.step(np.zeros(8, np.float32))[1] for _ in range(1000))
    assert earned == pytest.approx(published.STANDING_STILL["Ant"], rel=0.02)


def test_every_shipped_run_is_finished_and_at_the_defaults_of_its_day():
    assert EVOLVED and all(run.finished for run in STUDY.runs)
    assert all(run.changes == first_readings(run) | {"algorithm_version": ALGORITHM_VERSION} for run in STUDY.runs)


def test_the_desk_profile_has_every_run_that_is_not_due_to_be_replaced():
    specs = [spec for name in EXPERIMENTS for spec in read_request(name, profile="desk").specs]
    planned = {spec.folder(STUDY.root).path for spec in specs}
    older = [run for run in STUDY.runs if first_readings(run) or run.env in WITH_CONTACT]
    older += [run for run in STUDY.runs if run.variant in EXPERIMENTS["architecture_grid"] and run.steps < 1_000_000]
    assert [str(run) for run in STUDY.runs if run not in older and run.path not in planned] == []


def cells(markdown):
    return [[cell.strip() for cell in line.split("|")] for line in markdown.splitlines() if re.match(r"\|[^:-]", line)]


def test_the_readmes_table_is_that_of_the_shipped_runs():
    shares = effects.score_table(STUDY.compare(["td3", "acn"]).effects).drop(columns=["variant", "verdict"])
    table = markup.to_markdown(shares.rename(columns={"baseline_score": "TD3", "score": "ACN"}), "")
    found = cells((STUDY.root.parents[1] / "README.md").read_text())
    assert all(row in found for row in cells(table)), f"Put this table into README.md:{table}"
