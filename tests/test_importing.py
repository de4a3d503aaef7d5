"""Other programs' learning curves.

In tests/stored, Stable-Baselines3 wrote evaluations.npz. It wrote progress.csv and monitor.csv in another run,
whose tests TensorBoard then exported as tensorboard.csv.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import write_run

from acn_lib import UsageError, compare, import_run, load_runs

STORED = Path(__file__).parent / "stored"
SB3 = STORED / "evaluations.npz"


def imported(source, folder, **options):
    """The stored pairs of steps and return."""
    if isinstance(source, str):
        (folder / "log.csv").write_bytes(source.encode())
        source = folder / "log.csv"
    import_run(source, folder, **{"env": "Ant-v5", "variant": "SAC/2"} | options)
    return load_runs(folder)[["env_steps", "test_return"]].to_numpy()


def test_a_file_of_stable_baselines3_stands_beside_our_runs(tmp_path):
    write_run(tmp_path, "Pendulum-v1", points=[(0, -1500), (600, -1000)], random_return=-2000)
    path = import_run(SB3, tmp_path, env="Pendulum-v1", variant="td3", seed=4)
    theirs = load_runs(tmp_path).query("variant == 'td3 (imported)'")
    assert theirs.env_steps.tolist() == [200, 400, 600] and set(theirs.seed) == {4}
    assert theirs.test_return.tolist() == pytest.approx(np.load(SB3)["results"].mean(axis=1))
    assert theirs[["updates", "cpu_seconds", "actor_topology", "machine"]].isna().all(axis=None)
    record = json.loads((path / "run.json").read_text())
    assert not any(
        record[key] for key in ("backend", "hardware", "commit", "versions", "settings", "algorithm_version")
    )
    comparison = compare(tmp_path)
    assert comparison.effects.variant[0] == "td3 (imported)" == comparison.plot().legends[0].texts[1].get_text()


def test_a_log_and_its_export_from_tensorboard_give_the_same_tests(tmp_path, capsys):
    with pytest.raises(UsageError, match=r"return_column from .*'rollout/ep_rew_mean'.*'eval/mean_reward'"):
        imported(STORED / "progress.csv", tmp_path / "log")
    logged = imported(STORED / "progress.csv", tmp_path / "log", return_column="eval/mean_reward")
    said = capsys.readouterr().out
    assert "'time/total_timesteps'" in said and "'eval/mean_reward'" in said and "5 of 15 rows" in said
    assert logged[:, 0].tolist() == [400, 800, 1200, 1600, 2000] and logged[0, 1] == -1827.043712
    assert imported(STORED / "tensorboard.csv", tmp_path / "export") == pytest.approx(logged)


def test_a_monitors_lengths_are_no_steps_until_they_are_summed(tmp_path):
    with pytest.raises(UsageError, match="from 'r', 'l', 't'"):
        imported(STORED / "monitor.csv", tmp_path)
    with pytest.raises(UsageError, match="on line 4, 'l' goes back or stands still"):
        imported(STORED / "monitor.csv", tmp_path, step_column="l", return_column="r")
    log = pd.read_csv(STORED / "monitor.csv", skiprows=1)
    curve = imported(log.assign(step=log.l.cumsum()), tmp_path, return_column="r")
    assert curve.T.tolist() == [list(range(200, 2001, 200)), log.r.tolist()]


@pytest.mark.parametrize(
    ("source", "columns"),
    [
        ("steps,return,return_std,value_loss\n1000,-4.5,1,1\n1500,n/a,,\n2000,12,1,1\n", {}),
        ("\ufeff;\r\n\r\nTimesteps;Mean Reward\r\n2000;12\r\n1000;-4,5\r\n", {}),
        ("global_step\teval/mean_reward\n1e3\t-4.5\n2e3\t12.000\n", {}),
        ("step,Frame (env),J\n500,1000,-4.500\n1000,2000,12\n", {"step_column": "frame (env)", "return_column": "J"}),
        (pd.DataFrame({"step": [1000, 1500, 2000], "reward": [-4.5, None, 12]}).set_index("step"), {}),
        (pd.DataFrame([[1000.0, -4.5], [2000.0, 12]]), {"step_column": 0, "return_column": 1}),
    ],
)
def test_a_table_as_people_have_one(source, columns, tmp_path):
    for _ in range(2):
        assert imported(source, tmp_path, **columns).tolist() == [[1000, -4.5], [2000, 12]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("My run\n\nstep,return\n1,2\n", "line 1 must name the columns, but is 'My run'"),
        ("\nMy run;\nstep;return\n1;2\n", "line 2 must name the columns"),
        ("1000,5\n2000,6\n", "which column holds the steps"),
        ("step,frame,return\n1,2,3\n", "which column holds the steps"),
        ("step,return,reward\n1,2,3\n", "which column holds the test returns"),
        ("step,reward,eval_success\n1,2,3\n", "which column holds the test returns"),
        ("step,train_reward\n1,2\n", "which column holds the test returns"),
        ('step,return\n"1,000",5\n', "may separate thousands"),
        ("step\treturn\n5.000\t5\n", "no thousands separator"),
        ("step,return\n1,inf\n", "on line 2, return is 'inf'"),
        ("step,return\n,5\n", "on line 2, step is ''"),
        ("step,return\n", "needs a test"),
        ("step,return\n-1,0\n5,1\n", "no negative steps"),
        ("step,return\n10,1\n20,2\n\n9,3\n19,4\n", "on line 5, 'step' goes back"),
    ],
)
def test_what_is_unclear_is_refused_and_nothing_is_written(text, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        imported(text, tmp_path)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"timesteps": [1], "results": np.array([{}], object)}, "allow_pickle"),
        ({"timesteps": [1, 2, 1, 2], "results": np.ones((4, 3))}, "goes back"),
        ({"steps": [1]}, "not Stable-Baselines3's"),
    ],
)
def test_an_archive_passes_the_same_checks_and_no_pickle_is_loaded(arrays, cause, tmp_path):
    np.savez(tmp_path / "odd.npz", **arrays)
    with pytest.raises(UsageError, match=cause):
        imported(tmp_path / "odd.npz", tmp_path)
    assert not (tmp_path / "runs").exists()


def test_one_name_never_stands_for_two_curves(tmp_path):
    first = pd.DataFrame({"step": [0, 10, 20], "return": [0, 1000, 2000]})
    for folder, curve in {
        "first": first,
        "start": first[:2],
        "later": first * 3,
        "near": first * [1, 1.000001],
    }.items():
        imported(curve, tmp_path / folder)
    assert len(load_runs([tmp_path / "start", tmp_path / "first"])) == 3
    for other in ("later", "near"):
        with pytest.raises(UsageError, match="hold different curves"):
            load_runs([tmp_path / "first", tmp_path / other])
    with pytest.raises(UsageError, match="Another curve is stored"):
        imported(first * [1, 1.000001], tmp_path / "first")
