"""Other people's tasks: with state, with files, registered by hand, or malformed."""

import json
import os
import shutil
from pathlib import Path

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.spaces import Box
from toys import Point, small

import acn_lib
from acn_lib import UsageError
from acn_lib.experiments.plan import make_plan
from acn_lib.experiments.request import read_request
from acn_lib.experiments.sweep import run_plan

HOPPER = (Path(gym.__file__).parent / "envs/mujoco/assets/hopper.xml").read_text()


def evolve(env, steps=400, folder=None, variant="td3", **options):
    name = {"name": "mine"} if folder and callable(env) else {}
    own = small(variant, episode_cap=20) | name | options
    return acn_lib.evolve(env, steps, variant=variant, results_dir=folder, progress=False, device="cpu", **own)


class Far(Point):
    """Its observations are far from 0 and of unlike scales. Every episode starts at one place."""

    def reset(self, **arguments):
        super().reset(seed=0)
        return self.seen(), {}

    def step(self, action):
        return self.seen(), *super().step(action)[1:]

    def seen(self):
        return self.position * [100, 0.01] + [500, 3]


def normalised():
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(Far()))


@pytest.mark.parametrize("variant", ["td3", "acn"])
def test_the_policy_of_a_normalised_task_earns_the_reported_return_on_the_raw_one(variant, tmp_path):
    result = evolve(normalised, 800, tmp_path, variant)
    policy, env, total = acn_lib.load_policy(result.path), Far(), 0
    observation, _ = env.reset()
    for _ in range(20):
        action = policy(observation)
        np.testing.assert_allclose(policy.to_torch()(torch.tensor(observation).float()).detach(), action, atol=1e-3)
        observation, reward, *_ = env.step(action)
        total += reward
    assert total == pytest.approx(result.curve.test_return.iloc[-1], rel=1e-3)


@pytest.mark.parametrize("variant", ["td3", "acn"])
def test_neither_tests_nor_a_resume_change_a_normalised_run(variant, tmp_path):
    evolve(normalised, 400, tmp_path, variant, keep_checkpoint=True)
    ends = [evolve(normalised, 800, tmp_path, variant), evolve(normalised, 800, None, variant, test_episodes=5)]
    assert ends[0].policy.to_bytes() == ends[1].policy.to_bytes()


def test_a_film_gives_the_policy_raw_observations(tmp_path):
    policy = evolve(normalised).policy
    own, raw = (imageio.imread(policy.record(tmp_path / "a.gif", env, steps=15)) for env in (None, Far))
    assert np.array_equal(own, raw) and len(own) > 1


def test_wrappers_around_the_normaliser_are_named():
    with pytest.warns(UserWarning, match="which its policy omits"):
        evolve(lambda: wrappers.TransformObservation(normalised(), np.tanh, None), 20)
    with pytest.raises(UsageError, match="changes the observation's size"):
        evolve(lambda: wrappers.FrameStackObservation(normalised(), 2))


class Worn(Point):
    def step(self, action):
        position, reward, *rest = super().step(action)
        return position, reward - self.steps / 1000, *rest


def test_state_that_outlives_a_reset_gets_fresh_instances_or_a_warning(tmp_path, monkeypatch):
    with pytest.warns(UserWarning, match="after reset.*a resumed run may differ"):
        evolve(Worn, 20)
    monkeypatch.setitem(gym.registry, "Worn-v0", gym.envs.registration.EnvSpec("Worn-v0", Worn, max_episode_steps=20))
    with pytest.warns(UserWarning, match="each episode gets a fresh instance"):
        evolve("Worn-v0", 200, tmp_path, keep_checkpoint=True)
        assert evolve("Worn-v0", 400, tmp_path).policy.to_bytes() == evolve("Worn-v0", 400).policy.to_bytes()


def test_an_edited_model_file_is_another_task(tmp_path):
    model = tmp_path / "robot.xml"
    paths = []
    for text in (HOPPER, HOPPER.replace('gear="200.0"', 'gear="20.0"'), HOPPER):
        model.write_text(text)
        paths.append(evolve("Hopper-v5", 30, tmp_path, env_kwargs={"xml_file": str(model)}).path)
    assert paths[0] == paths[2] != paths[1] and acn_lib.load_runs(tmp_path).variant.nunique() == 2


def test_a_run_of_format_1_with_a_model_file_is_found_until_the_file_changes(tmp_path, monkeypatch):
    model = tmp_path / "robot.xml"
    model.write_text(HOPPER)
    with monkeypatch.context() as patch:
        patch.setattr("acn_lib.experiments.contents.digests", lambda *_: {})
        old = evolve("Hopper-v5", 30, tmp_path, env_kwargs={"xml_file": str(model)}).path
    (old / "run.json").write_text(json.dumps(json.loads((old / "run.json").read_text()) | {"format_version": 1}))
    assert evolve("Hopper-v5", 30, tmp_path, env_kwargs={"xml_file": str(model)}).path == old
    os.utime(model, (0, (old / "run.json").stat().st_mtime + 1))
    assert evolve("Hopper-v5", 30, tmp_path, env_kwargs={"xml_file": str(model)}).path != old


def test_a_bare_file_name_is_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hopper.xml").write_text(HOPPER)
    with pytest.raises(UsageError, match=r"Write \./hopper\.xml"):
        evolve("Hopper-v5", env_kwargs={"xml_file": "hopper.xml"})


def test_ids_registered_here_reach_the_workers_and_name_their_own_runs(tmp_path, monkeypatch):
    class Local(Point):
        pass

    def plan():
        return make_plan(read_request("main_comparison", envs="Pendulum-v1,New-v0", **given))

    given = {"variants": "td3", "steps": 5, "results_dir": tmp_path, "device": "cpu"}
    monkeypatch.setitem(gym.registry, "New-v0", gym.envs.registration.EnvSpec("New-v0", Local, max_episode_steps=7))
    stock = plan().runs[0].folder
    monkeypatch.setattr(gym.registry["Pendulum-v1"], "max_episode_steps", 50)
    outcome = run_plan(plan())
    assert [run.folder.result().env_steps for run in outcome.plan.runs] == [50, 7]
    assert outcome.plan.runs[0].folder != stock


def changed(change, **attributes):
    return type("Odd", (Point,), {"step": lambda self, action: change(*Point.step(self, action))} | attributes)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (changed(lambda position, reward, *_: (position, reward, False, {})), "old gym's four"),
        (changed(lambda position, reward, *rest: (position, np.full(2, reward), *rest)), "single number"),
        (changed(lambda position, *rest: (np.zeros(3), *rest)), "3 numbers does not fit"),
        (changed(lambda *same: same, action_space=Box(-3.4e38, 3.4e38, (2,))), "as good as unbounded"),
        (type("Env", (), {"__module__": "gym.core"}), "old gym package"),
    ],
)
def test_a_malformed_task_is_refused_by_its_cause(env, cause):
    with pytest.raises(UsageError, match=cause):
        evolve(env)


def test_no_nan_action_reaches_the_task():
    class Broken(Point):
        def step(self, action):
            assert np.isfinite(action).all()
            position, *rest = super().step(action)
            return position * (np.nan if self.steps == 310 else 1), *rest

    with pytest.warns(UserWarning, match="diverged"):
        assert evolve(Broken, 800).status == "diverged"


def test_any_name_and_any_number_is_stored_and_found(tmp_path):
    names = [".hidden", "日本語" * 10, "日本語" * 11]
    for name in names:
        result = evolve(lambda limit: Point(), 20, tmp_path, name=name, env_kwargs={"limit": np.inf})
    stored = json.loads((result.path / "run.json").read_text(), parse_constant=pytest.fail)
    assert stored["env_kwargs"] == {"limit": np.inf} and set(acn_lib.load_runs(tmp_path).task) == set(names)


def test_a_checkpoint_of_another_seed_is_refused(tmp_path):
    first = evolve(Point, 200, tmp_path, keep_checkpoint=True).path
    shutil.copytree(first / "work", first.with_name("seed-1") / "work")
    with pytest.raises(UsageError, match=r"belongs to td3-.*/seed-0"):
        evolve(Point, 400, tmp_path, seed=1)
