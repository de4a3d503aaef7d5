"""Other people's tasks: with state, with files, registered by hand, or malformed."""

import json
import shutil
import subprocess
import sys
import warnings
from itertools import cycle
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
    own = small(variant, episode_cap=20, progress=False) | name | options
    return acn_lib.evolve(env, steps, variant=variant, results_dir=folder, device="cpu", **own)


class Far(Point):
    """Its observations are far from 0 and of unlike scales. Every episode starts at one place."""

    def reset(self, **arguments):
        super().reset(seed=0)
        return self.seen(), {}

    def step(self, action):
        return self.seen(), *super().step(action)[1:]

    def seen(self):
        return self.position * [100, 0.01] + [500, 3]


def return_of(policy):
    env, total = Far(), 0
    observation, _ = env.reset()
    for _ in range(20):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    return total


def normalised():
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(Far()))


@pytest.mark.parametrize("variant", ["td3", "acn"])
def test_the_policy_of_a_normalised_task_earns_the_reported_return_on_the_raw_one(variant, tmp_path):
    result = evolve(normalised, 800, tmp_path, variant)
    policy, observation = acn_lib.load_policy(result.path), Far().reset()[0]
    np.testing.assert_allclose(
        policy.to_torch()(torch.tensor(observation).float()).detach(), policy(observation), atol=1e-3
    )
    assert return_of(policy) == pytest.approx(result.curve.test_return.iloc[-1], rel=1e-3)


@pytest.mark.parametrize("variant", ["td3", "acn"])
def test_neither_tests_nor_a_resume_change_a_normalised_run(variant, tmp_path):
    evolve(normalised, 400, tmp_path, variant, keep_checkpoint=True)
    ends = [evolve(normalised, 800, tmp_path, variant), evolve(normalised, 800, None, variant, test_episodes=5)]
    assert ends[0].policy.to_bytes() == ends[1].policy.to_bytes()


def test_a_film_gives_the_policy_raw_observations(tmp_path):
    policy = evolve(normalised).policy
    own, raw = (imageio.imread(policy.record(tmp_path / "a.gif", env, steps=15)) for env in (None, Far))
    assert np.array_equal(own, raw) and len(own) > 1


def cleanrl(limit=10):
    """CleanRL's usual stack, as in its ppo_continuous_action.py."""
    env = wrappers.ClipAction(wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(Far())))
    env = wrappers.NormalizeObservation(env)
    env = wrappers.TransformObservation(env, lambda seen: np.clip(seen, -limit, limit), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -limit, limit))


@pytest.mark.parametrize("limit", [10, 0.3])
def test_a_policy_clips_as_its_task_did(limit, tmp_path):
    result = evolve(cleanrl, 400, tmp_path, env_kwargs={"limit": limit})
    policy, wanted = acn_lib.load_policy(result.path), result.curve.test_return.iloc[-1]
    assert return_of(policy) == pytest.approx(wanted, rel=1e-3)
    assert policy.evaluate(1, lambda: wrappers.TimeLimit(cleanrl(limit), 20)) == pytest.approx([wanted], rel=1e-3)
    far_out = np.array([[5000.0, -7], [500, 3]])
    np.testing.assert_allclose(policy.to_torch()(torch.tensor(far_out).float()).detach(), policy(far_out), atol=2e-3)


class Repeat(gym.Wrapper):
    def step(self, action):
        steps = [self.env.step(action) for _ in range(4)]
        return steps[-1][0], sum(step[1] for step in steps), *steps[-1][2:]


def test_an_action_repeat_around_the_normalisers_counts_every_reward():
    plain, wrapped = (evolve(make, 20) for make in (lambda: Repeat(Far()), lambda: Repeat(normalised())))
    assert wrapped.record["random_return"] == plain.record["random_return"]


class LateBonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + (self.unwrapped.steps == 250), *rest


@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (lambda env: wrappers.TransformObservation(env, np.tanh, None), "TransformObservation changes the observation"),
        (lambda env: wrappers.DelayObservation(env, 1), "DelayObservation changes the observation"),
        (lambda env: wrappers.FrameStackObservation(env, 2), "changes the observation's size"),
        (lambda env: wrappers.TransformReward(env, lambda reward: -reward), "TransformReward changes the reward"),
        (LateBonus, "LateBonus changes the reward outside NormalizeReward"),
    ],
)
def test_a_wrapper_that_the_results_would_omit_is_refused(wrap, cause):
    with pytest.raises(UsageError, match=cause):
        evolve(lambda: wrap(normalised()))


@pytest.mark.parametrize("variant", ["td3", "acn"])
def test_a_task_has_one_instance_that_is_closed_at_the_end(variant, tmp_path):
    events = []

    class Told(Point):
        def __init__(self):
            super().__init__()
            events.append("made")

        def reset(self, **arguments):
            events.append("reset")
            return super().reset(**arguments)

        def close(self):
            events.append("closed")

    evolve(Told, 200, tmp_path, variant, threads=2)
    assert events[0] == "made" and set(events[1:-1]) == {"reset"} and events[-1] == "closed"


def test_the_trial_cuts_no_episode_short():
    env = wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1"))
    evolve(lambda: env, 1, test_episodes=1)
    assert list(env.length_queue) == [200] * (3 + 4)  # Then two tests, one episode, and one at random.


class Worn(Point):
    def step(self, action):
        position, reward, *rest = super().step(action)
        return position, reward - self.steps / 1000, *rest


class Patient(Point):
    """A curriculum that no short trial sees."""

    episodes = 0

    def reset(self, **arguments):
        self.episodes += 1
        self.speed = 0.2 if self.episodes < 12 else 0.1
        return super().reset(**arguments)


@pytest.mark.parametrize("kind", [Worn, Patient])
def test_a_task_that_keeps_state_resumes_and_says_that_the_state_starts_afresh(kind, tmp_path):
    first = evolve(kind, 200, tmp_path, keep_checkpoint=True)
    with pytest.warns(UserWarning, match="state starts afresh"):
        assert evolve(kind, 400, tmp_path).path == first.path


@pytest.mark.parametrize("ending", [(True, False), (False, True)])
def test_a_task_that_ends_itself_late_is_played_to_its_end(ending):
    class Long(Point):
        def step(self, action):
            self.steps = self.steps + 1
            return self.position, 1, *(end and self.steps == 1500 for end in ending), {}

        def reset(self, **arguments):
            self.steps = 0
            return super().reset(**arguments)

    with warnings.catch_warnings(record=True) as said:
        result = evolve(Long, 1, episode_cap=None, updates_per_step=0, test_episodes=1)
    assert set(result.curve.test_return) == {1500} and len(said) == ending[0]
    assert set(evolve(Long, 1, episode_cap=1000, updates_per_step=0, test_episodes=1).curve.test_return) == {1000}


def test_a_reward_counts_as_the_number_that_it_was():
    cell = np.zeros(1)
    kinds = cycle([float, lambda reward: [[reward]], lambda r: torch.tensor(r, dtype=float, requires_grad=True)])

    def in_the_same_array(position, reward, *rest):
        cell[0] = reward
        return position, cell, *rest

    wanted = evolve(Point).curve.test_return.tolist()
    assert evolve(changed(in_the_same_array)).curve.test_return.tolist() == wanted
    assert (
        evolve(changed(lambda seen, reward, *rest: (seen, next(kinds)(reward), *rest))).curve.test_return.tolist()
        == wanted
    )
    tiny = evolve(changed(lambda seen, reward, *rest: (seen, 1e-9 * reward, *rest)), 20)
    assert tiny.record["random_return"] == pytest.approx(
        1e-9 * evolve(Point, 20).record["random_return"], abs=0, rel=1e-5
    )
    assert "e-08," in repr(tiny)


@pytest.mark.parametrize(("name", "inputs"), [("AntNoContact-v5", 27), ("HumanoidNoContact-v5", 270)])
def test_the_papers_ant_and_humanoid_have_no_contact_forces_and_are_stock_tasks(name, inputs):
    task, contents = read_request("main_comparison", envs=name.lower()).specs[0].fingerprinted()
    assert task.state_size == inputs and task.threadable and task.longest_episode == 1000 and not contents
    task.env.reset(seed=0)
    assert {task.env.step(np.zeros(task.action_size))[4]["reward_contact"] for _ in range(30)} == {0}
    assert read_request("main_comparison", envs="ant").specs[0].env == "Ant-v5"


def test_importing_acn_lib_registers_them():
    program = "import acn_lib, gymnasium; gymnasium.spec('AntNoContact-v5')"
    subprocess.run([sys.executable, "-c", program], check=True)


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
        (lambda: gym.make_vec("Pendulum-v1", 2), r"SyncVectorEnv is a vector environment"),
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
