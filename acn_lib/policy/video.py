"""Filming a policy, also on a machine with no display. Training never comes here."""

import os
import subprocess
import sys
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
from acn_lib.policy.playing import Act, Source, episode, opened
from acn_lib.results.files import write_atomically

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


def write_video(path: Path, act: Act, fits: Interface, source: Source, arguments: Any, seed: int, steps: int) -> Path:
    """Film an episode in real time. An existing file is replaced only by a whole video."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise UsageError(f"A video's name must end in one of {', '.join(FORMATS)}, unlike {path.name!r}.")
    seed, steps = parsing.whole_number("seed", seed, 0, 2**32), parsing.whole_number("steps", steps, 1, 1_000_000)
    if way_to_draw := _mujoco_gl(os.environ.get("MUJOCO_GL")):  # Any task may have MuJoCo inside, whatever its class.
        os.environ["MUJOCO_GL"] = way_to_draw
    with opened(source, arguments, fits, draw=True) as env, TemporaryDirectory() as folder:
        if isinstance(env.unwrapped, MujocoEnv):
            if not way_to_draw:
                raise UsageError(f"MuJoCo finds no way to draw here. {NO_RENDERER}")
            _follow_the_robot(env.unwrapped)
        rate = env.metadata.get("render_fps") or MOST_FRAMES_PER_SECOND
        every = int(np.ceil(rate / MOST_FRAMES_PER_SECOND))
        timing: Any = {"duration": 1000 * every / rate, "loop": 0} if suffix == ".gif" else {"fps": rate / every}
        rewards = islice(episode(env, act, seed), steps // every * every)
        with imageio.get_writer(film := Path(folder, f"film{suffix}"), **FORMATS[suffix] | timing) as writer:
            writer.append_data(_frame(env))
            while list(islice(rewards, every)):  # This plays the steps up to the next frame.
                writer.append_data(_frame(env))
        write_atomically(path, film.read_bytes())
    return path


def _frame(env: gym.Env[Any, Any]) -> NDArray[np.uint8]:
    try:
        frame: Any = env.render()
    except NotImplementedError:
        frame = None
    except Exception as error:
        hint = "" if isinstance(error, gym.error.DependencyNotInstalled) else f" {NO_RENDERER}"
        raise UsageError(f"This task cannot be drawn ({describe_error(error)}).{hint}") from None
    if not isinstance(frame, np.ndarray):
        raise UsageError("To be filmed, the task's render() must return an image (render_mode='rgb_array').")
    return frame


def _follow_the_robot(env: MujocoEnv) -> None:
    renderer, model = env.mujoco_renderer, env.model
    if renderer.camera_id in (None, -1) and "track" in [model.camera(i).name for i in range(model.ncam)]:
        renderer.camera_id = model.camera("track").id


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
