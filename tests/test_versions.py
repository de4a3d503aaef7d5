"""The two promises to stored results: equal versions mean equal numbers, and old files always open.

To record a new algorithm version's numbers, or a new format's files, run this file as a program.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import Point, context_of, flat, small

from acn_lib import compare, evolve, load_policy, load_runs
from acn_lib.algorithm import baseline, evolution
from acn_lib.algorithm.rollout import noiseless_returns
from acn_lib.config import ALGORITHM_VERSION, ACNSettings, TD3Settings
from acn_lib.experiments import fingerprint
from acn_lib.results.checkpoint import Checkpoints
from acn_lib.results.reading import SavedRun
from acn_lib.results.record import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
NUMBERS = STORED / f"algorithm-{ALGORITHM_VERSION}.json"
AS_RELEASED = {"random_steps": 0, "distill_schedule": "constant"}  # ACN in formats 1 and 2.
FORMATS = sorted(STORED.glob("format-*"))


def numbers(backend):
    """A few updates of every kind, after which rounding on another CPU has had no time to grow."""
    changes = {"growth_probability": 0.6, "add_layer_probability": 0.5, "training_fraction": 0.04, "distill_updates": 3}
    acn = context_of(backend=backend, population_size=8, **changes | AS_RELEASED)
    state = evolution.step(evolution.start(acn), acn)
    assert {one.mutation for one in state.population} == {"initial", "safe_mutation", "add_nodes", "add_layer"}
    td3 = context_of("td3-reinit-both", backend=backend, updates_per_step=0.2, random_steps=25, reinit_interval=5)
    single = baseline.step(baseline.step(baseline.start(td3), td3), td3)
    probe, agents = np.array([0.3, -0.6, 0.2, 0.9], np.float32), [one.agent for one in state.population]
    agents += [single.learner.agent, single.learner.target]
    return {
        "fitness": [one.fitness for one in state.population],
        "tests": noiseless_returns(state.actor, acn, 1) + noiseless_returns(single.actor, td3, 1),
        "outputs": [float(net(probe[: net.sizes[0]])[0]) for agent in agents for net in agent.networks],
        "sizes": [flat(agent).size for agent in agents],
    }


def defaults():
    return json.loads(json.dumps([vars(ACNSettings()), vars(TD3Settings())]))


@pytest.mark.parametrize("backend", ["compiled", "reference"])
def test_the_numbers_change_only_with_the_algorithm_version(backend):
    recorded, advice = json.loads(NUMBERS.read_text()), "Raise ALGORITHM_VERSION, then run tests/test_versions.py."
    for name, values in numbers(backend).items():
        np.testing.assert_allclose(values, recorded[name], rtol=1e-3, atol=2e-4, err_msg=advice)
    for now, then in zip(defaults(), recorded["defaults"], strict=True):
        del then["episode_cap"]  # It matters only to a task with no time limit, and such a task has a fingerprint.
        assert {name: now[name] for name in then} == then, advice


def test_the_algorithm_is_the_released_one():
    """After an edit of yours, this fails and your runs get names of their own, as they should."""
    advice = f"To release an edit that leaves the numbers alone, set RELEASED_ALGORITHM to {fingerprint.ALGORITHM}."
    assert not fingerprint.of_algorithm(), advice


def test_the_current_format_is_among_the_stored():
    assert STORED / f"format-{FORMAT_VERSION}" in FORMATS


@pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)
def test_stored_results_policies_and_checkpoints_open_whole(folder):
    assert compare(folder).effects[["steps", "seeds"]].iloc[0].tolist() == [400, 1]
    runs = sorted(folder.glob("runs/*/*/seed-0"))
    assert len(runs) == 2
    for run in runs:
        record = json.loads((run / "run.json").read_text())
        context = context_of(record["algorithm"])
        state, history = Checkpoints(run / "work" / "checkpoint").load(context.new_replay())
        assert state.env_steps == len(state.replay) == history.tested_steps == 400
        assert np.array_equal(state.actor.params, load_policy(run).network.params)
        returns = noiseless_returns(state.actor, context, 400)
        assert np.mean(returns) == pytest.approx(record["test_return"], rel=1e-3)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)
@pytest.mark.parametrize("variant", ["acn", "td3"])
def test_a_stored_run_is_found_by_its_name_and_goes_on(variant, folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "results")
    result = toy_run(variant, 480, root)
    assert len(list(root.glob("runs/*/*"))) == 2 and result.curve.env_steps.tolist()[-2:] == [400, 480]
    assert result.curve.wall_seconds[0] == SavedRun.at(folder / result.path.relative_to(root)).curve.wall_seconds[0]
    assert result.curve.test_return.tolist() == pytest.approx(toy_run(variant, 480, None).curve.test_return, rel=0.05)


@pytest.mark.parametrize("variant", ["acn", "td3"])
def test_a_run_from_before_fingerprints_is_not_taken_up_once_its_task_has_changed(variant, tmp_path, monkeypatch):
    root, step = shutil.copytree(STORED / "format-2", tmp_path / "results"), Point.step
    monkeypatch.setattr(Point, "step", lambda self, action: step(self, -action))
    toy_run(variant, 400, root)
    assert len(list(root.glob("runs/*/*"))) == 3


@pytest.mark.parametrize("folder", FORMATS[:2], ids=lambda path: path.name)
def test_a_stored_acn_run_is_labelled_with_its_two_old_values_and_pools_with_no_new_one(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "results")
    evolve("toys:Point-v0", 400, 1, results_dir=root, progress=False, **small("acn"))
    (old,) = set(load_runs(root).query("seed == 0 and variant.str.startswith('acn')").variant)
    assert "random_steps=0" in old and "distill_schedule=constant" in old
    assert old not in set(load_runs(root).query("seed == 1").variant)


def toy_run(variant, steps, root):
    options = {"results_dir": root, "keep_checkpoint": True, "progress": False, "device": "cpu"}
    return evolve(
        "toys:Point-v0", steps, variant=variant, **options, **small(variant) | (AS_RELEASED if variant == "acn" else {})
    )


if __name__ == "__main__":
    if not NUMBERS.exists():
        NUMBERS.write_text(json.dumps(numbers("reference") | {"defaults": defaults()}) + "\n")
    for name in ("acn", "td3"):
        toy_run(name, 400, STORED / f"format-{FORMAT_VERSION}")
