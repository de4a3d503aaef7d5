"""A user's mutation operator or fitness: finding it, and the fingerprint by which its runs are told from all others."""

import dis
import hashlib
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from types import CodeType
from typing import Any

import numpy as np
import torch

from acn_lib.errors import UsageError

ARGUMENTS = {"mutate": ("parent", "replay", "context", "rng"), "fitness": ("agent", "mean_return")}


@dataclass(frozen=True)
class Operator:
    """A function of the user's own, with the arguments that `ARGUMENTS` gives its role."""

    role: str
    name: str
    digest: str
    weights: str | None  # A second digest, of the torch modules that it uses.
    reference: str | None = field(compare=False)  # ``module:function``, if it was given so.
    function: Callable[..., Any] = field(compare=False)

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "digest": self.digest, "import": self.reference}

    def is_edited(self) -> bool:
        """Whether its module, as this process imports it, has another operator by now."""
        return self.reference is not None and load_operator(self.reference, self.role) != self


def load_operator(value: object, role: str = "mutate") -> Operator:
    """The operator that a function or ``module:function`` stands for."""
    function = value if callable(value) else _import(str(value).strip(), role)
    try:
        inspect.signature(function).bind(*ARGUMENTS[role])
    except TypeError as error:
        raise UsageError(f"{role} must take the arguments ({', '.join(ARGUMENTS[role])}): {error}.") from None
    inner = function.func if isinstance(function, partial) else function
    name, reference = getattr(inner, "__name__", type(inner).__name__), None if callable(value) else str(value).strip()
    modules: list[torch.nn.Module] = []
    digest = _digest(_fingerprint(function, inner.__module__, set(), modules))
    weights = _digest(_fingerprint([module.state_dict() for module in modules], "", set(), [])) if modules else None
    return Operator(role, name, digest, weights, reference, function)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _import(reference: str, role: str) -> Callable[..., Any]:
    try:
        return resolve_name(reference.replace(" ", "").replace(".py:", ":").replace("/", "."))
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"{role}={reference} does not import: {error}. It must be a function, or module:function with the "
            "module in the working directory or on PYTHONPATH."
        ) from None


def _fingerprint(value: Any, home: str, seen: set[int], modules: list[Any]) -> str:
    """The source of a function, with the values and the helpers of its own module ``home`` that it uses."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return repr(value)
    if id(value) in seen:
        return "…"
    seen = seen | {id(value)}
    modules += [value] if isinstance(value, torch.nn.Module) else []
    parts: Any
    if isinstance(value, torch.Tensor):
        parts = [value.numpy(force=True)]
    elif isinstance(value, np.ndarray):
        parts = [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    elif isinstance(value, Mapping):
        parts = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=str)
    elif isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_consts, value.co_names]
    elif hasattr(value, "__name__") and getattr(value, "__module__", None) != home:
        return str(value.__name__)  # Another module, or one of its functions or classes.
    elif inspect.isfunction(value):
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        cells = dict(zip(value.__code__.co_freevars, enclosed, strict=True))
        parts = [_source(value), value.__defaults__, value.__kwdefaults__]
        parts += [[*_without_logs(cells, value).values()], _without_logs(used, value)]
    elif inspect.isclass(value):
        parts = [item for name, item in vars(value).items() if inspect.isfunction(item) or not name.startswith("_")]
    elif type(value).__module__ == home or type(value).__repr__ is object.__repr__:
        parts = [type(value), getattr(value, "__dict__", None)]
    else:
        return re.sub(r" at 0x\w+", "", repr(value))
    return f"({','.join(_fingerprint(part, home, seen, modules) for part in parts)})"


def _without_logs(values: dict[str, Any], function: Any) -> dict[str, Any]:
    """A list that the function appends to, or a counter that it raises, is its output. So it counts as empty."""
    source = ""
    with suppress(OSError):
        source = inspect.getsource(function)
    written = re.findall(r"\b(\w+)(?:\[[^]]*\])?(?:\.(?:append|extend|add)\(|\s*\+=)", source)
    logs = [name for name in written if type(values.get(name)) in (list, set, dict, Counter, int)]
    return values | {name: type(values[name])() for name in logs}


def _names(code: CodeType) -> set[str]:
    """The globals that some code loads."""
    own = {one.argval for one in dis.get_instructions(code) if one.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(_names(item) for item in code.co_consts if isinstance(item, CodeType)))


def _source(function: Any) -> str | CodeType:
    """A lambda shares its source line with others, and a function typed at a prompt has none."""
    try:
        return function.__code__ if function.__name__ == "<lambda>" else textwrap.dedent(inspect.getsource(function))
    except OSError:
        return function.__code__
