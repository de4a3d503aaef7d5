"""Draws evolved.gif: for each task, the shipped actor with the best last test. Run it as ``python docs/film.py``."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
from PIL import Image

import acn_lib
from acn_lib.analysis import load_study

SIDE, SECONDS, RATE = 160, 3, 15


def frames(task: str, run: Path, scratch: str) -> np.ndarray:
    stage = partial(gym.make, task, width=SIDE, height=SIDE, render_mode="rgb_array")
    steps = SECONDS * stage().metadata["render_fps"]
    film = imageio.imread(acn_lib.load_policy(run).record(Path(scratch, "film.mp4"), stage, steps=steps))
    return film[np.linspace(0, len(film) - 1, SECONDS * RATE).astype(int)]


with TemporaryDirectory() as folder:
    acn = load_study().compare(["acn"], baseline="acn")
    by_return = sorted(acn.names, key=lambda run: run.test_return)
    best = {task: [run for run in by_return if run.env == task][-1] for task in acn.runs.task.unique()}
    row = np.concatenate([frames(task, run.path, folder) for task, run in best.items()], axis=2)
first, *others = (Image.fromarray(frame).quantize(64, dither=Image.Dither.NONE) for frame in row)
first.save(Path(__file__).with_name("evolved.gif"), append_images=others, save_all=True, duration=1000 / RATE, loop=0)
