"""What a run's name cannot fix: its task, its operator and fitness, and the algorithm. Each part gets a digest.

Source misses a file that a model includes, and a short trial misses a rare reward, so both go in. A stock task with
the released algorithm has no fingerprint, which is why the shipped runs are found on every machine.
"""

import ast
import inspect
import re
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from acn_lib import algorithm, tasks
from acn_lib.algorithm.context import Context
from acn_lib.algorithm.network import new_agent
from acn_lib.algorithm.task import layers
from acn_lib.backends import make_backend
from acn_lib.backends.trial import random_replay
from acn_lib.config import ACNSettings, TD3Settings
from acn_lib.experiments.source import LIBRARIES, digest, is_own, of_package, plain
from acn_lib.experiments.values import digest_of
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.privacy import as_file, leaves

RELEASED_ALGORITHM = "1182163f"
"""What `ALGORITHM` is when nobody has edited it. tests/test_versions.py says when to change this."""

_SOURCES = [plain(ast.parse(file.read_bytes())) for file in sorted(Path(algorithm.__file__).parent.glob("*.py"))]
ALGORITHM = digest(repr((_SOURCES, ACNSettings(), TD3Settings())))

SYSTEM_FILE = re.compile(r"^/(proc|sys|dev|etc|usr/share)/|/lib/python|-packages/|/\.(cache|config)/")


def of_algorithm() -> dict[str, str]:
    """Edits to its files or defaults, and functions that a notebook has put in place of its own."""
    patches = _patches(module for name, module in list(sys.modules.items()) if name.startswith("acn_lib.algorithm."))
    return {} if ALGORITHM == RELEASED_ALGORITHM and not patches else {"algorithm": digest_of([ALGORITHM, patches])}


def own_registration(env_id: str) -> EnvSpec | None:
    """The registration of an id, unless it is the one that Gymnasium or acn_lib makes."""
    spec = gym.registry.get(env_id.rpartition(":")[2])
    stock = spec and _stock().get(spec.id)
    return None if spec and stock and digest_of(_decisive(spec)) == digest_of(_decisive(stock)) else spec


@cache
def _stock() -> dict[str, EnvSpec]:
    """Gymnasium keeps no trace of who registered an id, and a user may have registered a stock one anew."""
    with mock.patch.dict(gym.registry, clear=True):
        runpy.run_path(gym.envs.__file__, run_name="gymnasium.stock")
        tasks.register(gym)
        return dict(gym.registry)


def _decisive(spec: EnvSpec) -> list[Any]:
    return [spec.entry_point, spec.max_episode_steps, spec.kwargs, spec.additional_wrappers]


def of_new_task(env: gym.Env[Any, Any], factory: Any, registration: EnvSpec | None) -> dict[str, str]:
    """A task's code, if it has any of the user's, and its model. It must not have played yet, which may change both."""
    kinds = [type(layer) for layer in layers(env)]
    inherited = [kind for own in kinds for kind in own.__mro__]
    patches = _patches(kind for kind in inherited if not is_own(kind.__module__))
    if factory and env.unwrapped.spec:  # It calls gymnasium.make.
        registration = own_registration(env.unwrapped.spec.id)
    parts = {"model": model} if (model := _model(env)) else {}
    if factory or registration or patches:
        entry = registration and registration.entry_point
        maker = load_env_creator(entry) if isinstance(entry, str) else entry
        limits = [vars(layer).get("_max_episode_steps") for layer in layers(env)]
        code = [factory, registration and _decisive(registration), maker, kinds, limits, patches, _packages(inherited)]
        parts["code"] = digest_of(code)
    return parts


def of_task(task: CheckedTask, arguments: Mapping[str, Any], when_new: dict[str, str]) -> dict[str, str]:
    """The whole fingerprint of a task that has had its trial."""
    named = [file.resolve() for _, value in leaves(arguments) if (file := as_file(value))]
    opened = [file for file in task.files if not SYSTEM_FILE.search(str(file)) and file.is_file()]
    inputs = [file for file in dict.fromkeys(named + opened) if not task.files.get(file)]
    if not inputs and "code" not in when_new:
        return {}
    parts = when_new | ({"files": digest_of([digest(file.read_bytes()) for file in inputs])} if inputs else {})
    if task.trace is not None:
        parts["trial"] = digest(_rounded(task.trace[:, :-1]) + _rounded(task.trace[:, -1]))
    return parts


def of_function(function: Callable[..., Any], role: str) -> str:
    """An operator or a fitness: its code, and what it makes of a toy agent if that is the same twice."""
    code, answers = digest_of([function, _packages([function])]), set()
    with suppress(Exception):  # It may work only on its own task.
        answers = {_answer(_copy(function), role) for _ in range(2)}
    return digest(code + (answers.pop() if len(answers) == 1 else ""))


def _copy(function: Callable[..., Any]) -> Callable[..., Any]:
    """With its own globals, so that a trial leaves no mark in the user's logs and counters."""
    module = inspect.getmodule(getattr(function, "func", function))
    with ExitStack() as stack:
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.loads(cloudpickle.dumps(function))


def _answer(function: Callable[..., Any], role: str) -> str:
    settings, rng = ACNSettings(hidden=(8,), distill_updates=1, safe_mutation_batch_size=8), np.random.default_rng(0)
    agent = new_agent(3, 2, settings, rng)
    no_task: Any = None
    if role == "fitness":
        return _rounded(function(agent, 10.0))
    child = function(agent, random_replay((3, 2), 50), Context(no_task, settings, make_backend("reference")), rng)
    return "".join(_rounded(network.params) for network in child.networks)


def _rounded(values: Any) -> str:
    """Two weighted sums to five digits. Rounding every number would show the last bits of the CPU in some."""
    flat = np.nan_to_num(np.ravel(values).astype(float), posinf=0, neginf=0)
    weights = 2 + np.sin(np.arange(flat.size))
    return f"{flat.size} {weights @ np.maximum(flat, 0):.4e} {weights @ np.minimum(flat, 0):.4e}"


def _model(env: gym.Env[Any, Any]) -> str:
    """MuJoCo's compiled model, which holds whatever its file includes."""
    models = [part for part in vars(env.unwrapped).values() if isinstance(part, mujoco.MjModel)]
    parts = [getattr(one, name) for model in models for one in (model, model.opt) for name in dir(one)]
    numbers = [part for part in parts if isinstance(part, float) or getattr(part, "dtype", None) == np.float64]
    return digest("".join(_rounded(np.round(part, 9)) for part in numbers)) if models else ""


def _patches(owners: Iterable[Any]) -> dict[str, Any]:
    """The user's functions among the members of some modules or classes, and of those modules' classes."""
    found: dict[str, Any] = {}
    for owner in owners:
        members = vars(owner).items()
        found |= {name: part for name, part in members if inspect.isfunction(part) and is_own(part.__module__)}
        found |= _patches(part for _, part in members if inspect.isclass(part) and part.__module__ == owner.__name__)
    return found


def _packages(things: Iterable[Any]) -> list[str]:
    """The source of the installed packages that these come from, which `digest_of` does not enter."""
    modules = {getattr(thing, "__module__", None) for thing in things}
    names = {module.partition(".")[0] for module in modules if module and not is_own(module)} - LIBRARIES
    return [of_package(sys.modules[name].__spec__) for name in sorted(names)]
