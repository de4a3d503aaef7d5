"""The results in results/desk are what they say they are."""

import re

import numpy as np
import pytest

from acn_lib import load_policy
from acn_lib.analysis import architectures, effects, load_study, markup
from acn_lib.config import ALGORITHM_VERSION
from acn_lib.config.topology import parse_topology
from acn_lib.config.variants import EXPERIMENTS
from acn_lib.experiments.request import read_request
from acn_lib.policy.environments import make_env
from acn_lib.results.tables import to_csv

STUDY = load_study()
EVOLVED = [run for run in STUDY.runs if run.variant == "acn" and run.finished]
EPISODES = 5


def episode_return(env, policy, seed):
    (observation, _), total, ended = env.reset(seed=seed), 0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, ended = total + reward, terminated or truncated
    return total


@pytest.mark.parametrize("run", EVOLVED, ids=str)
def test_a_shipped_actor_earns_its_recorded_return(run):
    policy, last = load_policy(run.path), run.curve.iloc[-1]
    assert policy.topology == parse_topology(last.actor_topology)
    returns = [episode_return(make_env(run.env, {}), policy, seed) for seed in range(EPISODES)]
    # Four standard errors of the difference between the two means.
    spread = max(np.std(returns, ddof=1), last.test_return_sd)
    assert abs(np.mean(returns) - last.test_return) <= 4 * spread * (1 / EPISODES + 1 / 10) ** 0.5


def test_the_shipped_runs_are_the_whole_desk_profile_of_this_algorithm():
    planned = {
        spec.folder(STUDY.root).path for name in EXPERIMENTS for spec in read_request(name, profile="desk").specs
    }
    assert EVOLVED and {run.path for run in STUDY.runs} == planned
    assert STUDY.changes == {"algorithm_version": ALGORITHM_VERSION} and not STUDY.left_out


def test_the_shipped_table_is_that_of_the_shipped_runs():
    assert (STUDY.root / "tables/table1.csv").read_text() == to_csv(architectures.table1(STUDY).round(1))


def cells(markdown):
    return [[cell.strip() for cell in line.split("|")] for line in markdown.splitlines() if re.match(r"\|[^:-]", line)]


@pytest.mark.parametrize("page", ["README.md", "REPRODUCE.md"])
def test_a_pages_table_is_that_of_the_shipped_runs(page):
    shares = effects.score_table(effects.effects(STUDY.groups(["td3", "acn"])))
    shares = shares[shares.task != "pool of 1"].rename(columns={"baseline_score": "TD3", "score": "ACN"})
    coverage = STUDY.coverage(STUDY.variants).T.reset_index()
    table = markup.to_markdown(shares.drop(columns="variant") if page == "README.md" else coverage, "")
    found = cells((STUDY.root.parents[1] / page).read_text())
    assert all(row in found for row in cells(table)), f"Put this table into {page}:{table}"


def test_the_controls_shares_in_the_docs_are_those_of_the_shipped_runs():
    shares = effects.effects(STUDY.groups(EXPERIMENTS["controls"]), baseline="acn")
    header, *found = cells((STUDY.root.parents[1] / "REPRODUCE.md").read_text().partition("**The controls**")[2])
    rows = {row[1].strip("`"): dict(zip(header, row, strict=False)) for row in found}
    assert len(shares)
    for one in shares.itertuples():
        column = "Pooled" if one.task == "all" else one.task
        assert rows[one.variant][column] == effects.in_percent(one.share, one.low, one.high)
