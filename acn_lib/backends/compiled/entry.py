"""The three functions through which Python enters compiled code. They release the GIL and are cached on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name
from numba import njit

from acn_lib.backends.compiled.mlp import forward_one
from acn_lib.backends.compiled.simd import FEATURES, address, flush_denormals, restore_float_mode
from acn_lib.backends.compiled.updates import Array, distill_updates, td3_updates


def _compile(function: Callable[..., Any], nogil: bool = True) -> Any:
    # The cache's files are named after the function and written without a lock, so each kind of CPU gets its own.
    function.__qualname__ += "_" + hashlib.sha256(f"{get_host_cpu_name()} {FEATURES}".encode()).hexdigest()[:8]
    try:
        return njit(cache=True, nogil=nogil)(function)
    except RuntimeError:  # Neither this folder nor the user's cache can be written.
        return njit(nogil=nogil)(function)


def _entry_points(sources: str) -> tuple[Any, Any, Any]:
    """Numba's cache overlooks edits in other files but not a closure's values, so each one holds ``sources``."""

    def train(arguments: tuple[Any, ...]) -> None:
        _ = sources
        mode = flush_denormals()
        td3_updates(*arguments)
        restore_float_mode(mode)

    def distill(arguments: tuple[Any, ...]) -> None:
        _ = sources
        mode = flush_denormals()
        distill_updates(*arguments)
        restore_float_mode(mode)

    def act(sizes: Array, layer_norm: bool, params: Array, state: Array, action: Array, spare: Array) -> None:
        _ = sources
        mode = flush_denormals()
        forward_one(sizes, layer_norm, address(params), address(state), address(action), address(spare))
        restore_float_mode(mode)

    return _compile(train), _compile(distill), _compile(act, nogil=False)  # Acting is quicker than a handover.


_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
train, distill, act = _entry_points(hashlib.sha256(_SOURCES).hexdigest())
