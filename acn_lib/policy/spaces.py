"""Gymnasium spaces as JSON, for policies that outlive their task."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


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
        case {"kind": "Box", "shape": shape}:
            return spaces.Box(-np.inf, np.inf, tuple(shape), np.float64)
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
