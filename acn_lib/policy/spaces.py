"""Gymnasium spaces for policies that outlive their task: as JSON, and what fits them."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray


def describe(space: gym.Space[Any], bounds: bool = False) -> dict[str, Any]:
    """What flattening needs to know of a space, and a Box's bounds if asked. An unknown kind counts as flat."""
    match space:
        case spaces.Box():
            limits = {"low": space.low.ravel().tolist(), "high": space.high.ravel().tolist()} if bounds else {}
            return {"kind": "Box", "shape": space.shape, "dtype": str(space.dtype), **limits}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "shape": space.shape}
        case spaces.Text():
            return {"kind": "Text", "length": space.max_length, "characters": "".join(space.character_list)}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [[key, describe(part)] for key, part in space.items()]}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"kind": kind, "parts": [describe(part) for part in space.spaces]}
    return describe(spaces.flatten_space(space))


def rebuild(description: Mapping[str, Any]) -> gym.Space[Any]:
    """The inverse of `describe`."""
    match description:
        case {"kind": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high}:
            return spaces.Box(np.array(low, dtype).reshape(shape), np.array(high, dtype).reshape(shape), dtype=dtype)
        case {"kind": "Box", "shape": shape, "dtype": dtype}:  # An observation's bounds are not needed.
            return spaces.Box(0, 1, tuple(shape), dtype)
        case {"kind": "Discrete" | "MultiDiscrete" as kind, **arguments}:
            return getattr(spaces, kind)(**arguments)
        case {"kind": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape)
        case {"kind": "Text", "length": length, "characters": characters}:
            return spaces.Text(length, min_length=0, charset=characters)
        case {"kind": "Dict", "parts": parts}:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
        case {"kind": "Tuple" | "OneOf" as kind, "parts": parts}:
            return getattr(spaces, kind)(map(rebuild, parts))
    raise ValueError(f"unknown kind of space {description}")


def is_single(space: gym.Space[Any], value: Any) -> bool:
    """Whether ``value`` has the structure and shape of one element of ``space``."""
    match space:
        case spaces.Dict():
            return isinstance(value, Mapping) and all(k in value and is_single(s, value[k]) for k, s in space.items())
        case spaces.Tuple():
            fits = isinstance(value, tuple | list) and len(value) == len(space)
            return fits and all(map(is_single, space.spaces, value))
    if space.shape is None:
        return not isinstance(value, list)
    return not isinstance(value, Mapping) and np.shape(value) == space.shape


def flatten_batch(space: gym.Space[Any], batch: Any) -> NDArray[np.float32]:
    """A list of elements of ``space``, or a stack as vector environments give one, as a new array with a row each."""
    if isinstance(space, spaces.Box):
        rows = np.array(batch, np.float32, order="C")
        if rows.ndim == 0 or (rows.shape[1:] != space.shape and len(rows)):
            raise ValueError("the shapes differ")
        return rows.reshape(len(rows), math.prod(space.shape))
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping):
        return np.hstack([flatten_batch(part, batch[key]) for key, part in space.items()])
    elements = batch if isinstance(batch, list) else list(iterate(batch_space(space), batch))
    if not all(is_single(space, element) for element in elements):
        raise ValueError("the structures differ")
    flat = np.array([spaces.flatten(space, element) for element in elements], np.float32)
    return flat.reshape(len(elements), spaces.flatdim(space))
