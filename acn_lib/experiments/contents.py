"""What decides a task besides its name and arguments: the files that those name, and its registration."""

import hashlib
import os
import re
import runpy
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from acn_lib.config.variants import PAPER_TASKS


def named_files(arguments: Mapping[str, Any]) -> dict[str, Path]:
    paths = {name: Path(value).expanduser() for name, value in arguments.items() if isinstance(value, str | Path)}
    return {name: path for name, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113  (Any text may come.)


@cache
def stock_registry() -> dict[str, EnvSpec]:
    """The tasks as Gymnasium itself registers them."""
    with mock.patch.dict(gym.registry, clear=True):
        runpy.run_path(gym.envs.__file__)
        stock = dict(gym.registry)
    return stock | {name: gym.spec(name) for name in PAPER_TASKS if name not in stock}


def own_registration(env_id: str) -> EnvSpec | None:
    """The registration of an id, if a new process would not have the same."""
    spec, stock = gym.registry.get(env_id), stock_registry().get(env_id)
    return spec if spec and _text(spec) != (stock and _text(stock)) else None


def digests(arguments: Mapping[str, Any], registration: EnvSpec | None) -> dict[str, str]:
    parts = {name: path.read_bytes() for name, path in named_files(arguments).items()}
    parts |= {"registration": _text(registration).encode()} if registration else {}
    return {name: hashlib.sha256(data).hexdigest()[:8] for name, data in parts.items()}


def _text(spec: EnvSpec) -> str:
    decisive = spec.entry_point, spec.max_episode_steps, spec.kwargs, spec.additional_wrappers
    return re.sub(r" at 0x\w+", "", repr(decisive))
