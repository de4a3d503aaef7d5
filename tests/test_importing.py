"""Other programs' learning curves. tests/stored/evaluations.npz was written by Stable-Baselines3's EvalCallback."""

import json
from pathlib import Path

import numpy as np
import pytest
from synthetic import write_run

from acn_lib import UsageError, compare, import_run, load_runs
from acn_lib.analysis import load_study

SB3 = Path(__file__).parent / "stored/evaluations.npz"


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
    assert len(load_study(tmp_path).runs) == 1


@pytest.mark.parametrize(
    "text",
    [
        "steps,return\n1000,-4.5\n2000,12\n",
        "Wall time,Step,Value\n1.7e9,1000,-4.5\n1.8e9,2000,12\n",
        "\ufeffMy steps\r\n\r\nTimesteps;Mean Reward\r\n2000;12\r\n1000;-4,5\r\n",
        "global_step\teval/mean_reward\n1e3\t-4.5\n2e3\t12.0\n",
    ],
)
def test_a_csv_file_as_people_save_one(text, tmp_path):
    (tmp_path / "curve.csv").write_bytes(text.encode())
    for _ in range(2):
        import_run(tmp_path / "curve.csv", tmp_path, env="Ant-v5", variant="SAC/2", seed=0)
    assert load_runs(tmp_path)[["env_steps", "test_return"]].to_numpy().tolist() == [[1000, -4.5], [2000, 12]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1000,5\n2000,6\n", "no header"),
        ("step,return,reward\n1,2,3\n", "must name test_return once"),
        ('step,return\n"1,000",5\n', "may separate thousands"),
        ("step,return\n", "at least one test"),
        ("step,return\n7,7\n", "Another curve is stored"),
    ],
)
def test_what_is_unclear_is_refused(text, cause, tmp_path):
    import_run(SB3, tmp_path, env="Ant-v5", variant="sac")
    (tmp_path / "curve.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        import_run(tmp_path / "curve.csv", tmp_path, env="Ant-v5", variant="sac")


def test_no_pickle_is_loaded(tmp_path):
    np.savez(tmp_path / "odd.npz", timesteps=[1], results=np.array([{}], object))
    with pytest.raises(UsageError, match="allow_pickle"):
        import_run(tmp_path / "odd.npz", tmp_path, env="Ant-v5", variant="sac")
