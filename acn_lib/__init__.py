"""Actor-Critic Neuroevolution (Franke, Köhler, Awad and Hutter, 2019): an independent implementation.

The names in ``__all__`` are public. They are imported on first use, so that analysing results never loads
torch, Numba or MuJoCo.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acn_lib.analysis import compare
    from acn_lib.api import Result, evolve
    from acn_lib.errors import UsageError
    from acn_lib.policy import Policy, load_policy

__all__ = ["Policy", "Result", "UsageError", "compare", "evolve", "load_policy"]

_MODULES = {
    "Policy": "policy",
    "Result": "api",
    "UsageError": "errors",
    "compare": "analysis",
    "evolve": "api",
    "load_policy": "policy",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'acn_lib' has no attribute {name!r}")
    return getattr(import_module(f"acn_lib.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
