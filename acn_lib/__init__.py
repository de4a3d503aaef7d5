"""Actor-Critic Neuroevolution (Franke, Köhler, Awad and Hutter, 2019): an independent implementation.

The names in ``__all__`` are public. They are imported on first use, so that analysing results never loads
torch, Numba or MuJoCo.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acn_lib.errors import UsageError
from acn_lib.signals import uninterrupted
from acn_lib.tasks import register_when_imported

if TYPE_CHECKING:
    from acn_lib.analysis import compare, load_runs
    from acn_lib.api import Result, evolve
    from acn_lib.policy.actor import Policy, load_policy
    from acn_lib.results.importing import import_run

__all__ = ["Policy", "Result", "UsageError", "compare", "evolve", "import_run", "load_policy", "load_runs"]

_HOMES = {
    "analysis": ("compare", "load_runs"),
    "api": ("Result", "evolve"),
    "policy.actor": ("Policy", "load_policy"),
    "results.importing": ("import_run",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            with uninterrupted():
                return getattr(import_module(f"acn_lib.{home}"), name)
    raise AttributeError(f"module 'acn_lib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


register_when_imported()
