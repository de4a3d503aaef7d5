"""Parameters as people type them, and as papermill hands them over."""

from collections import Counter
from itertools import product
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import shrink

from acn_lib import notebook
from acn_lib.config import parsing
from acn_lib.config.variants import EXPERIMENTS, PAPER_TASKS, VARIANTS
from acn_lib.errors import UsageError
from acn_lib.experiments import resources
from acn_lib.experiments.execution import execute
from acn_lib.experiments.plan import make_plan
from acn_lib.experiments.request import DEFAULTS, read_request
from acn_lib.experiments.run import Options


def specs(experiment="main_comparison", **parameters):
    return read_request(experiment, **{"profile": "paper", "envs": "hopper", "seeds": 0} | parameters).specs


SPELLINGS = {
    "steps": [300000, 3e5, "300000", "3e5", "300_000", "300k", " 300K ", "0.3M", "300,000", "300 000"],
    "seeds": [[0, 1, 2], "0,1,2", "[0, 1, 2]", "0-2", " 0 - 2 ", "0 1 2", (2, 1, 0, 0), ["0-1", 2.0], range(3)],
    "envs": [["Hopper-v5", "Ant-v5"], "hopper, ANT", "['hopper-v5', 'Ant']", " Hopper-V5 ant ant "],
    "variants": [["td3", "acn-fixed"], "TD3, ACN_Fixed", "td3-400-300,acn-fixed,td3"],
    "profile": ["desk", " Desk "],
    "overrides": [
        {"population_size": 10, "node_counts": [2, 4], "layer_norm": False, "learning_rate": 3e-4},
        "population_size=10,node_counts=[2,4],layer_norm=false,learning_rate=3e-4",
        " Population-Size = 10 , node_counts=2,4; layer_norm=No learning_rate=0.0003",
        '{"population_size": 1e1, "node_counts": [2, 4], "layer_norm": false, "learning_rate": "3e-4"}',
    ],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_runs(name):
    first, *others = (specs(**{name: value}) for value in SPELLINGS[name])
    assert first != specs() and all(other == first for other in others)


def test_env_kwargs_by_any_spelling_name_one_folder():
    texts = [
        {"env_kwargs": {"healthy_reward": 2, "terminate_when_unhealthy": False}},
        "env_kwargs={healthy_reward: 2.0, terminate_when_unhealthy: false}",
        "env_kwargs.terminate_when_unhealthy=False,env_kwargs.healthy_reward=2",
    ]
    folders = {specs(overrides=text)[0].folder(Path()) for text in texts}
    assert len(folders) == 1 and specs()[0].folder(Path()) not in folders


def test_exponents_and_pairs_in_env_kwargs_are_numbers():
    wanted = {"ctrl_cost_weight": 0.001, "healthy_angle_range": [-0.2, 0.2]}
    from_yaml = {"env_kwargs": {"ctrl_cost_weight": "1e-3", "healthy_angle_range": ["-2e-1", 0.2]}}
    for overrides in (from_yaml, "env_kwargs.ctrl_cost_weight=1e-3,env_kwargs.healthy_angle_range=(-0.2,0.2)"):
        assert specs(overrides=overrides)[0].env_kwargs == wanted


def test_every_variant_runs_and_trains_under_the_smoke_profile():
    smoke = {}
    for spec in specs(profile="smoke", variants=[*VARIANTS, *EXPERIMENTS["architecture_grid"]]):
        run, smoke[spec.variant] = execute(spec, None, Options()), spec.settings
        assert run.status == "complete" and run.state.updates > 0, spec
    assert (smoke["acn"].distill_updates, smoke["acn-no-distill"].distill_updates) == (50, 0)


@given(st.integers(1, 10**9))
def test_whole_numbers_survive_every_format(number):
    texts = [number, float(number), f"{number:,}", f"{number:_}", f"{number:.9e}", f"{number / 1000:.3f}k"]
    assert {parsing.whole_number("steps", text, 1, 10**9) for text in texts} == {number}


def test_a_runs_name_is_pinned_and_shared_by_experiments_and_budgets():
    (td3,) = specs(variants="td3")
    assert td3.folder(Path()).path == Path("runs/Hopper-v5/td3-dafe3caa/seed-0")
    others = [specs("architecture_grid", variants="td3", steps=7), specs(overrides="population_size=3")]
    assert all(other[0].folder(Path()) == td3.folder(Path()) for other in others)
    assert specs(variants="td3", overrides="tau=0.01")[0].folder(Path()) != td3.folder(Path())


def planned(profile, *others):
    experiments = ("main_comparison", "architecture_grid", "optimizer_reinit", *others)
    every = [spec for name in reversed(experiments) for spec in read_request(name, profile=profile).specs]
    return {(spec.env, spec.variant, spec.seed): spec.steps for spec in every}


def test_the_profiles_have_the_papers_and_the_studys_scale():
    assert list(planned("paper").values()) == [2_000_000] * 5 * 5 * 11
    desk = planned("desk", "controls")
    assert Counter(desk.values()) == {1_000_000: 30 + 5 + 75, 300_000: 9 + 45 + 63}
    assert {env for env, *_ in desk} == set(PAPER_TASKS)


def test_a_task_or_a_control_that_is_named_runs_in_full_whatever_ships():
    def runs(**given):
        found = read_request("controls", profile="desk", **given).specs
        return {(spec.env, spec.variant, spec.seed, spec.steps) for spec in found}

    controls, tasks = EXPERIMENTS["controls"], ["HalfCheetah-v5", "AntNoContact-v5", "Walker2d-v5"]
    for task in ("Walker2d-v5", "Hopper-v5"):
        assert runs(envs=task) == set(product([task], controls, [3, 4, 5], [300_000]))
    for name in controls:
        assert runs(variants=name) == set(product(tasks, [name], [3, 4, 5], [300_000]))


@pytest.mark.parametrize(
    "given",
    [
        {"grid": {"batch_size": list(range(1, 1001))}, "seeds": "0-999"},
        {"grid": {"batch_size": range(1, 10**12)}},
        {"seeds": range(10**12)},
    ],
)
def test_too_many_runs_are_refused_before_any_is_built(given, monkeypatch):
    monkeypatch.setattr("acn_lib.experiments.request.configure_all", pytest.fail)
    with pytest.raises(UsageError, match="up to 2,000"):
        specs(**given)


def test_a_grid_runs_every_combination_and_the_baseline_once():
    wanted = [(fraction, size) for fraction in (0.25, 1) for size in (4, 8)]
    for grid in (
        "training_fraction=[0.25,1], population_size=4,8",
        {"training_fraction": [0.25, 1], "population_size": "4 8"},
    ):
        td3, *others = specs(variants="td3,acn", grid=grid)
        assert td3.variant == "td3"
        assert [(one.settings.training_fraction, one.settings.population_size) for one in others] == wanted
    assert [one.settings.hidden for one in specs(variants="td3", grid="hidden=[64,[32,32],8x8]")] == [
        (64,),
        (32, 32),
        (8, 8),
    ]


def test_a_name_typed_into_the_parameters_cell_is_checked_too():
    cell = "# Parameters: edit them here\n" + "\n".join(f"{name} = {value!r}" for name, value in DEFAULTS.items())

    def typed(line):
        exec(f"{cell}\n{line}", namespace := {"In": ["", cell, "other = 1", f"{cell}\n{line}"]})
        return notebook.parameters(namespace, DEFAULTS)

    assert typed("count = 3\nseeds = range(count)")["seeds"] == range(3)
    with pytest.raises(UsageError, match="Did you mean 'steps'"):
        typed("stepz = 5")
    with pytest.raises(UsageError, match='overrides = "population_size='):
        typed("population_size = 5")


def test_slurms_limits_are_respected(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "3000")
    assert resources.cores() == 1 and resources.memory() < 3000 * 2**20


def test_an_operator_goes_to_acn_only():
    td3, acn = specs(variants="td3,acn", overrides="mutate=toys:shrink")
    assert not td3.functions and acn.functions == specs(variants="acn", overrides={"mutate": shrink})[0].functions


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"profile": "papr"}, "Did you mean 'paper'"),
        ({"envs": "hoper"}, "Did you mean 'Hopper-v5'"),
        ({"envs": "Hopper-v2"}, "Hopper-v2.*Use Hopper-v5"),
        ({"envs": "Hopper-v9"}, "Use Hopper-v5"),
        ({"envs": "nowhere:Task-v0"}, "needs the module nowhere"),
        ({"envs": "cartpole"}, "CartPole-v1.*not continuous"),
        ({"envs": "toys:Unbounded-v0"}, "unbounded"),
        ({"variants": "acn-fxed"}, "Did you mean 'acn-fixed'"),
        ({"variants": "td3-0"}, "nearest valid value is 1"),
        ({"variants": "td3", "overrides": "population_size=3"}, "no effect on td3"),
        ({"variants": "td3-400", "overrides": "hidden=8"}, "defined by hidden"),
        ({"seeds": -1}, "nearest valid value is 0"),
        ({"seeds": "4-0"}, "Did you mean 0-4"),
        ({"seeds": "0-99999999"}, "too many"),
        ({"seeds": []}, "empty"),
        ({"steps": "lots"}, "must be a number"),
        ({"steps": 1.5}, "whole number"),
        ({"steps": 300.0}, "ambiguous"),
        ({"steps": "300.000"}, "ambiguous"),
        ({"seeds": "1:5"}, "such as 0-4"),
        ({"overrides": "hidden=1,024"}, "ambiguous"),
        ({"overrides": {"hidden": ([96], [104, 64])}}, "Give one list"),
        ({"overrides": "tau=0.1", "grid": "tau=[0.2]"}, "both overrides and grid"),
        ({"overrides": "env_kwargs.xml_file=nowhere.xml"}, "nowhere.xml does not exist"),
        ({"envs": "PointMaze_UMaze-v3"}, "module:PointMaze_UMaze-v3"),
        ({"steps": True}, "must be a number"),
        ({"overrides": "popsize=3"}, "Did you mean 'population_size'"),
        ({"overrides": "hidden.1=32"}, "Unknown setting 'hidden.1'"),
        ({"overrides": "discount=99"}, "nearest valid value is 1"),
        ({"overrides": "tau=1,tau=0"}, "twice"),
        ({"overrides": "env_kwargs.gravty=1"}, "does not accept env_kwargs"),
        ({"overrides": "env_kwargs.healthy_z_range=high"}, "cannot play an episode.*env_kwargs"),
        ({"overrides": "mutate=toys:shrnk"}, "has no attribute 'shrnk'"),
        ({"envs": "humanoid", "steps": "1000M", "overrides": "replay_capacity=1e9"}, "GB of memory.*replay_capacity="),
        ({"dry_run": "maybe"}, "True or False"),
        ({"workers": 0}, "nearest valid value is 1"),
        ({"backend": "compield"}, "Did you mean 'compiled'"),
        ({"backend": "compiled", "device": "cuda"}, "runs on the CPU"),
        ({"device": "cuda"}, "device=cuda, but .* Use device=cpu"),
        ({"results_dir": __file__}, "Cannot write results"),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_bad_input_is_refused_by_cause_and_leaves_nothing(parameters, message, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(UsageError, match=message):
        make_plan(read_request("main_comparison", **{"results_dir": tmp_path / "new"} | parameters))
    assert not list(tmp_path.iterdir())


def test_injected_parameters_are_checked_by_name():
    def injected(name):
        return notebook.parameters({"In": ["", f"# Parameters\n{name} = 1\n"], "seeds": None, name: 1}, DEFAULTS)

    assert injected("Seeds") == {"seeds": 1}
    with pytest.raises(UsageError, match="Did you mean 'seeds'"):
        injected("seed")
    with pytest.raises(UsageError, match="-p overrides batch_size="):
        injected("batch_size")


def test_a_containers_limit_on_memory_is_respected(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CONTAINER_LIMITS", [tmp_path / "unlimited", tmp_path / "limited"])
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limited").write_text("3000000000\n")
    assert resources.memory() < 3e9


@pytest.mark.parametrize("overrides", [None, "episode_cap=50"])
def test_a_plan_warns_of_a_missing_time_limit_unless_one_was_chosen(overrides, tmp_path):
    asked = {"envs": "toys:Endless-v0", "variants": "td3", "overrides": overrides, "results_dir": tmp_path}
    plan = make_plan(read_request("main_comparison", backend="reference", **asked))
    assert ("no time limit, so its episodes end after 1,000 steps" in str(plan)) == (overrides is None)
