import re
from pathlib import Path

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector.utils import concatenate, create_empty_array
from onnx.reference import ReferenceEvaluator
from toys import Point, small

from acn_lib import Policy, UsageError, evolve, load_policy
from acn_lib.algorithm.network import new_agent
from acn_lib.algorithm.task import Interface
from acn_lib.config import TD3Settings
from acn_lib.notebook import shipped_run
from acn_lib.policy import actor as policy
from acn_lib.policy import playing, video

ACTIONS = spaces.Box(np.array([[0, -3, 1]] * 2), np.array([[1, 5, 1.5]] * 2), dtype=np.float64)
OBSERVATIONS = [
    spaces.Box(-1, 1, (3,)),
    spaces.Box(0, 255, (2, 2), np.uint8),
    spaces.Discrete(4, start=-1),
    spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[1, 1]), spaces.MultiBinary(2)]),
    spaces.Dict([("z", spaces.Box(-1, 1, (2,))), ("a", spaces.Dict(inner=spaces.Discrete(2)))]),
    spaces.Text(3, charset="abc"),
]


def policy_for(observations, actions=ACTIONS, env=None, layer_norm=True):
    interface, settings = Interface(observations, actions), TD3Settings((9, 5), layer_norm, output_init_scale=1)
    actor = new_agent(interface.state_size, interface.action_size, settings, np.random.default_rng(0)).actor
    return Policy(actor, interface, env)


@pytest.mark.parametrize("layer_norm", [True, False])
@pytest.mark.parametrize("space", OBSERVATIONS, ids=lambda space: type(space).__name__)
def test_one_a_batch_the_file_and_the_module_all_agree(space, layer_norm, tmp_path):
    space.seed(0)
    original, samples = policy_for(space, layer_norm=layer_norm), [space.sample() for _ in range(2)]
    wanted = np.array([original(sample) for sample in samples])
    assert all(action in ACTIONS for action in wanted)

    loaded = load_policy(original.save(tmp_path / "new" / "policy.safetensors"))
    stacked = concatenate(space, samples, create_empty_array(space, 2))
    for batch in (samples, list(stacked) if isinstance(space, spaces.Text) else stacked):
        np.testing.assert_allclose(loaded(batch), wanted, atol=1e-5)
    flat = torch.tensor(np.array([spaces.flatten(space, sample) for sample in samples], np.float32))
    np.testing.assert_allclose(loaded.to_torch()(flat).detach(), wanted, atol=1e-5)
    np.testing.assert_allclose(original.interface.action(original.network(flat.numpy())), wanted, atol=1e-5)
    assert loaded([]).shape == (0, *ACTIONS.shape)
    assert all(type(module).__module__.startswith("torch.nn") for module in loaded.to_torch().modules())


@pytest.mark.parametrize("observation", [np.zeros(4), np.zeros((3, 2)), (np.zeros(3), {}), {"x": 1}, None])
def test_a_wrong_observation_is_refused(observation):
    with pytest.raises(UsageError, match="takes one observation"):
        policy_for(OBSERVATIONS[0])(observation)


def test_the_docs_export_to_onnx_gives_the_same_actions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/api.md").read_text(), re.DOTALL)
    original = policy_for(OBSERVATIONS[0])
    exec(next(example for example in examples if "onnx" in example), {"policy": original})
    exported = ReferenceEvaluator("policy.onnx")
    for size in (1, 7):
        batch = np.random.default_rng(size).normal(size=(size, 3)).astype(np.float32)
        np.testing.assert_allclose(exported.run(None, {"input": batch})[0], original(batch), atol=1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]


def by_hand(act, seed, steps=20):
    point, total = Point(), 0
    observation, _ = point.reset(seed=seed)
    for _ in range(steps):
        observation, reward, *_ = point.step(act(observation))
        total += reward
    return total


def normalised():
    """CleanRL's usual stack."""
    env = wrappers.NormalizeObservation(wrappers.ClipAction(gym.make("Point-v0")))
    env = wrappers.TransformObservation(env, lambda observation: np.clip(observation, -0.5, 0.5), env.observation_space)
    return wrappers.ClipReward(wrappers.NormalizeReward(env), -0.1, 0.1)


@pytest.mark.parametrize("env", [None, "point", lambda: wrappers.TimeLimit(Point(), 20), normalised])
def test_evaluate_gives_the_returns_of_a_plain_loop(env):
    mover = policy_for(Point.observation_space, Point.action_space, "toys:Point-v0")
    assert mover.evaluate(3, env, seed=5) == pytest.approx([by_hand(mover, seed) for seed in (5, 6, 7)], rel=1e-5)


def test_an_instance_that_is_handed_in_is_left_as_it_was(monkeypatch):
    mover, env = policy_for(Point.observation_space, Point.action_space), normalised()
    before = str(env), env.get_wrapper_attr("obs_rms").count
    monkeypatch.delattr(gym.Env, "close")
    assert mover.evaluate(1, env) == pytest.approx(by_hand(mover, 0), rel=1e-5)
    assert (str(env), env.get_wrapper_attr("obs_rms").count) == before


class EndsItself(Point):
    def step(self, action):
        position, *_ = super().step(action)
        return position, np.ones(1, np.float16) * 100, False, self.steps % 1500 == 0, {}


def test_with_no_time_limit_an_episode_ends_itself_or_as_in_training_or_is_refused(tmp_path, monkeypatch):
    mover = policy_for(Point.observation_space, Point.action_space)
    assert mover.evaluate(2, EndsItself).tolist() == [150_000] * 2
    monkeypatch.setattr(playing, "ENDLESS", 50)
    with pytest.raises(UsageError, match=r"not ended after 50 steps.*TimeLimit"):
        mover.evaluate(env=Point)
    trained = evolve("toys:Endless-v0", 60, variant="td3", progress=False, **small("td3", episode_cap=30)).policy
    assert load_policy(trained.save(tmp_path / "file")).evaluate(1) == pytest.approx(by_hand(trained, 0, 30))
    with pytest.warns(UserWarning, match="cut after 30 steps"):
        trained.evaluate(1, Point)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "Pass env"),
        ({"episodes": 0}, "episodes must be from 1"),
        ({"episodes": 2.5}, "whole number"),
        ({"seed": -1}, "seed must be from 0"),
        ({"env": "Pendulum-v1"}, "takes 2 numbers and gives 2, but this task has 3 and 1"),
        ({"env": gym.make_vec("Point-v0", 2)}, "not a SyncVectorEnv"),
        ({"env": dict}, "must return a gymnasium.Env"),
    ],
)
def test_what_cannot_be_evaluated_says_why(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        policy_for(Point.observation_space, Point.action_space).evaluate(**arguments)


def test_files_that_are_no_policy_are_refused(tmp_path, monkeypatch):
    good = policy_for(OBSERVATIONS[0])
    files = {
        "cut": good.to_bytes()[:-5],
        "zeroed": good.to_bytes()[:-8] + bytes(8),
        "text": b"hello",
        "other": safetensors.numpy.save({"x": np.zeros(1)}),
    }
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
        with pytest.raises(UsageError, match=f"{name} is damaged, or is not a policy"):
            load_policy(tmp_path / name)
    with pytest.raises(UsageError, match="There is no policy"):
        load_policy(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(policy, "POLICY_FORMAT_VERSION", 99)
        good.save(tmp_path / "future")
    with pytest.raises(UsageError, match=r"format_version 99.*Upgrade"):
        load_policy(tmp_path / "future")


@pytest.mark.parametrize(("name", "env"), [("a.mp4", "toys:Point-v0"), ("a.GIF", Point), ("a.webm", lambda: Point())])
def test_a_video_shows_the_episode(name, env, tmp_path):
    frames = imageio.imread(
        policy_for(Point.observation_space, Point.action_space, env).record(tmp_path / name, steps=9)
    )
    assert frames.shape[1:3] == (32, 32) and 1 < len(frames) <= 10 and (frames[0] != frames[-1]).any()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_what_cannot_be_filmed_says_why(tmp_path, monkeypatch):
    hopper = policy_for(spaces.Box(-1, 1, (11,)), spaces.Box(-1, 1, (3,)), "Hopper-v5")
    with pytest.raises(UsageError, match=r"must end in one of \.mp4"):
        hopper.record(tmp_path / "film.avi")
    with pytest.raises(UsageError, match="takes 11 numbers"):
        hopper.record(tmp_path / "film.mp4", Point)
    monkeypatch.setenv("MUJOCO_GL", "nothing")
    monkeypatch.setattr(video, "_PROBE", "raise SystemExit(1)")
    with pytest.raises(UsageError, match="apt install libosmesa6"):
        hopper.record(tmp_path / "film.mp4")
    assert not list(tmp_path.iterdir())


def test_the_camera_keeps_the_robot_in_the_last_frame(tmp_path):
    def stage(render_mode):
        return gym.make("HalfCheetah-v5", render_mode=render_mode, width=64, height=64)

    try:
        film = load_policy(shipped_run("HalfCheetah-v5")).record(tmp_path / "film.gif", stage, steps=80)
    except UsageError as error:
        pytest.skip(str(error))
    red, _, blue = imageio.imread(film)[-1, 16:48, 16:48, :3].astype(int).transpose(2, 0, 1)
    assert (red - blue > 25).mean() > 0.02  # The robot is brown, and the floor and the sky are not.
