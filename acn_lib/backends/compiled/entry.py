"""The three functions through which Python enters compiled code. They are cached on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name
from numba import njit

from acn_lib.backends.compiled.mlp import forward_one
from acn_lib.backends.compiled.simd import FEATURES, OPTIONS
from acn_lib.backends.compiled.updates import distill_updates, td3_updates

# Numba's cache overlooks edits in other files, and is written without a lock. Its files are named after the
# function, so each version of these sources gets a name of its own on each kind of CPU.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES + f"{get_host_cpu_name()} {FEATURES}".encode()).hexdigest()[:16]


def _compile(function: Callable[..., None], nogil: bool) -> Any:
    function.__qualname__ += f"_{_VERSION}"
    try:
        return njit(cache=True, nogil=nogil, **OPTIONS)(function)
    except RuntimeError:  # Neither this folder nor the user's cache can be written.
        return njit(nogil=nogil, **OPTIONS)(function)


train = _compile(td3_updates, nogil=True)
distill = _compile(distill_updates, nogil=True)
act = _compile(forward_one, nogil=False)  # Acting is quicker than handing over the GIL.
