"""A digest of any value, which is the same in every process. The user's code counts with the values that it names."""

import copyreg
import inspect
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from types import CodeType
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from acn_lib.experiments import source
from acn_lib.experiments.source import digest, is_own

ENV_PARTS = ("env", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs")  # What Gymnasium notes of its making.
SPACE_PARTS = ("shape", "low", "high", "n", "nvec", "start", "spaces")


def digest_of(value: Any, seen: dict[int, tuple[Any, str]] | None = None) -> str:
    """Other people's functions and classes count by their names."""
    if isinstance(value, str | os.PathLike):
        return repr(_without_place(os.fspath(value)))
    if value is None or type(value) in (bool, int, float, complex, bytes):
        return repr(value)
    seen = {} if seen is None else seen
    if id(value) not in seen:
        seen[id(value)] = value, "itself"  # For a value that is among its own parts.
        parts: list[Any]
        if isinstance(value, Mapping):
            parts = [type(value), *sorted(digest_of(item, seen) for item in value.items())]
        elif isinstance(value, set | frozenset):
            parts = sorted(digest_of(item, seen) for item in value)
        else:
            parts = _parts(value)
        seen[id(value)] = value, digest(" ".join(digest_of(part, seen) for part in parts))
    return seen[id(value)][1]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
        return [array.shape, array.tolist() if array.dtype.hasobject else digest(array.tobytes())]
    if isinstance(value, list | tuple):
        return [type(value), *value]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if inspect.isfunction(value):
        return _function(value)
    if inspect.isclass(value) and is_own(value.__module__):
        return [value.__bases__, _class_members(value)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isclass(value) or inspect.ismodule(value):
        return [value.__name__]
    if isinstance(value, np.random.Generator | np.random.RandomState):  # It may have no seed.
        return [type(value)]
    if isinstance(value, gym.Env) and not is_own(type(value).__module__):  # Its attributes hold clocks and handles.
        return [type(value), [vars(value).get(name) for name in ENV_PARTS]]
    if isinstance(value, gym.Space):  # Its other attributes change when it is sampled or printed.
        return [type(value), [getattr(value, name, None) for name in SPACE_PARTS]]
    with suppress(AttributeError):  # A decorator's result.
        return [inspect.getattr_static(value, "__wrapped__") and value.__wrapped__]
    with suppress(Exception):  # Any other object counts by what pickle would store.
        reduce: Any = copyreg.dispatch_table.get(type(value))
        stored = reduce(value) if reduce else value.__reduce_ex__(2)
        return [type(value), [list(part) if isinstance(part, Iterator) else part for part in stored[1:]]]
    return [type(value), getattr(value, "__dict__", None)]


def _function(function: Any) -> list[Any]:
    """What it only writes to, such as a log or a counter, is its output and does not count."""
    code, namespace, named = function.__code__, function.__globals__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            named[name] = cell.cell_contents
    if not is_own(namespace.get("__name__", "")) or code.co_qualname.startswith("__create_fn__"):
        return [function.__name__, {name: part for name, part in named.items() if not name.startswith("_")}]
    own = source.of_function(code)
    named = {name: namespace[name] for name in own.globals & namespace.keys()} | named
    inputs = {name: _members(part, own.read) for name, part in named.items() if name not in own.written - own.read}
    imported = [source.of_import(name, namespace.get("__package__")) for name in own.imports]
    return [own.text, function.__defaults__, function.__kwdefaults__, inputs, imported]


def _members(value: Any, read: Set[str]) -> Any:
    """One of the user's modules stands for those of its members that a function reads."""
    if not (inspect.ismodule(value) and is_own(value.__name__)):
        return value
    return {name: _members(part, read - {f".{name}"}) for name, part in vars(value).items() if f".{name}" in read}


def _class_members(kind: type) -> dict[str, Any]:
    methods = {name: part for name, part in vars(kind).items() if inspect.isfunction(part)}
    sources = [source.of_function(method.__code__) for method in methods.values()]
    outputs = {name for one in sources for name in one.written} - {name for one in sources for name in one.read}
    others = [name for name in vars(kind) if not name.startswith(("__", "_abc_")) and f".{name}" not in outputs]
    return methods | {name: vars(kind)[name] for name in others}


def _without_place(text: str) -> str:
    """Where a project lies differs from machine to machine, so a path on this one counts by its file's name alone."""
    folder, _, name = text.rpartition("/")
    if not (text.startswith("/") and os.path.isdir(folder)):  # noqa: PTH112  (Path's methods raise on odd text.)
        return text
    return "/" if os.path.isdir(text) else f"/{name}"  # noqa: PTH112
