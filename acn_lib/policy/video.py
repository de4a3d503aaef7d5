"""Filming a policy, also on a machine with no display. Training never comes here."""

import inspect
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from numpy.typing import NDArray

from acn_lib.algorithm.task import Interface
from acn_lib.config import parsing
from acn_lib.errors import UsageError, describe_error
from acn_lib.policy import normalisers
from acn_lib.policy.environments import make_env, task_id
from acn_lib.results.files import write_atomically

Act = Callable[[Any], Any]

FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2},
    ".webm": {"macro_block_size": 2, "codec": "libvpx-vp9"},
    ".gif": {},
}
MOST_FRAMES_PER_SECOND = 30

NO_RENDERER = (
    "With no display, MuJoCo needs Mesa (on Debian or Ubuntu, `sudo apt install libosmesa6`), and some tasks need "
    "MUJOCO_GL=osmesa set before Python starts. Training needs neither."
)

_PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).render()"


def write_video(path: Path, act: Act, fits: Interface, env: Any, arguments: Any, seed: int, steps: int) -> Path:
    """Film an episode in real time. An existing file is replaced only by a whole video."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise UsageError(f"A video's name must end in one of {', '.join(FORMATS)}, unlike {path.name!r}.")
    seed, steps = parsing.whole_number("seed", seed, 0, 2**32), parsing.whole_number("steps", steps, 1, 1_000_000)
    with closing(_rendering_env(env, arguments, fits)) as stage, TemporaryDirectory() as folder:
        rate = stage.metadata.get("render_fps") or MOST_FRAMES_PER_SECOND
        every = int(np.ceil(rate / MOST_FRAMES_PER_SECOND))
        timing: Any = {"duration": 1000 * every / rate, "loop": 0} if suffix == ".gif" else {"fps": rate / every}
        with imageio.get_writer(film := Path(folder, f"film{suffix}"), **FORMATS[suffix] | timing) as writer:
            for frame in islice(_frames(act, stage, seed, every), 1 + steps // every):
                writer.append_data(frame)
        write_atomically(path, film.read_bytes())
    return path


def _frames(act: Act, env: gym.Env[Any, Any], seed: int, every: int) -> Iterator[NDArray[np.uint8]]:
    try:
        (observation, _), ended = env.reset(seed=seed), False
        while True:
            frame = _render(env)
            if not isinstance(frame, np.ndarray):
                raise NotImplementedError
            yield frame
            if ended:
                return
            for _ in range(every):
                if not ended:
                    observation, _, terminated, truncated, _ = env.step(act(observation))
                    ended = terminated or truncated
    except NotImplementedError:
        raise UsageError("To be filmed, the task's render() must return an image (render_mode='rgb_array').") from None


def _render(env: gym.Env[Any, Any]) -> Any:
    try:
        return env.render()
    except NotImplementedError:
        raise
    except Exception as error:
        hint = "" if isinstance(error, gym.error.DependencyNotInstalled) else f" {NO_RENDERER}"
        raise UsageError(f"This task cannot be drawn ({describe_error(error)}).{hint}") from None


def _rendering_env(source: Any, arguments: Any, ours: Interface) -> gym.Env[Any, Any]:
    if isinstance(source, gym.Env):
        raise UsageError("env must be a Gymnasium id or a function that makes an environment, not one that is made.")
    if source is None:
        raise UsageError("This policy does not know how to make its task. Pass env, as an id or a function.")
    if works := _mujoco_gl(os.environ.get("MUJOCO_GL")):  # Any task may have MuJoCo inside, whatever its class.
        os.environ["MUJOCO_GL"] = works
    if isinstance(source, str):
        made = make_env(task_id(source), arguments | {"render_mode": "rgb_array"})
    elif "render_mode" in inspect.signature(source).parameters:
        made = source(**arguments | {"render_mode": "rgb_array"})
    else:
        made = source(**arguments)
        made.unwrapped.render_mode = "rgb_array"
    theirs = Interface(made.observation_space, made.action_space)
    if (theirs.state_size, theirs.action_size) != (ours.state_size, ours.action_size):
        raise UsageError(
            f"The policy takes {ours.state_size} numbers and gives {ours.action_size}, but this task has "
            f"{theirs.state_size} and {theirs.action_size}."
        )
    if isinstance(made.unwrapped, MujocoEnv):
        if not works:
            raise UsageError(f"MuJoCo finds no way to draw here. {NO_RENDERER}")
        renderer, model = made.unwrapped.mujoco_renderer, made.unwrapped.model
        if renderer.camera_id in (None, -1) and "track" in [model.camera(i).name for i in range(model.ncam)]:
            renderer.camera_id = model.camera("track").id  # It follows the robot.
    for one in normalisers.find(made, gym.wrappers.NormalizeObservation):  # The policy takes raw observations.
        one.observation = np.asarray
    return made


@cache
def _mujoco_gl(asked: str | None) -> str | None:
    """A way of drawing that works here. Each is tried in a process of its own, since a failure is for good."""
    has_display = sys.platform != "linux" or "DISPLAY" in os.environ
    usual = ["glfw", "egl", "osmesa"] if has_display else ["egl", "osmesa"]
    for candidate in [asked] if asked else usual:
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE], env=os.environ | {"MUJOCO_GL": candidate}, capture_output=True
        )
        if probe.returncode == 0:
            return candidate
    return None
