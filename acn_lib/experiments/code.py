"""Digests of the user's own code: a function or a class, with the values and the helpers that it reaches."""

import ast
import copyreg
import dis
import hashlib
import inspect
import linecache
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import CodeType
from typing import Any

import gymnasium as gym
import numpy as np
import torch

LIBRARIES = {*sys.stdlib_module_names, "acn_lib", "gymnasium", "numpy", "torch"}
ENV_PARTS = ("env", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs")  # What Gymnasium notes of its making.
SPACE_PARTS = ("shape", "low", "high", "n", "nvec", "start", "spaces")

SOURCES: dict[CodeType, ast.AST | None] = {}
"""Each function's source as it was first found. Its file may be edited later, while the old code goes on running."""


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:8]


def is_own(module: str | None) -> bool:
    """Whether a module is the user's, and not a library or an installed package."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return module is not None and module.partition(".")[0] not in LIBRARIES and "-packages" not in file


def plain(tree: Any) -> Any:
    """Parsed source without comments, docstrings or layout, in a form that every version of Python shares."""
    if isinstance(tree, list):
        return [plain(part) for part in tree if not (isinstance(part, ast.Expr) and type(part.value) is ast.Constant)]
    if isinstance(tree, ast.AST):
        return type(tree).__name__, [
            (name, plain(part)) for name, part in ast.iter_fields(tree) if part not in (None, [])
        ]
    return tree


class Walk:
    """Calling it gives a value's digest. Other people's functions and classes count by their names."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, str]] = {}

    def __call__(self, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return repr(_without_place(os.fspath(value)))
        if value is None or type(value) in (bool, int, float, complex, bytes):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # For a value that is among its own parts.
            self._seen[id(value)] = value, digest(" ".join(map(self, self._parts(value))))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | torch.Tensor):
            array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
            return [array.shape, array.tolist() if array.dtype.hasobject else digest(array.tobytes())]
        if isinstance(value, Mapping):
            return [type(value), *sorted(map(self, value.items()))]
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if isinstance(value, list | tuple):
            return [type(value), *value]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if inspect.isfunction(value):
            return self._function(value)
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

    def _function(self, function: Any) -> list[Any]:
        code, used = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                used[name] = cell.cell_contents
        if not is_own(function.__globals__.get("__name__", "")) or code.co_qualname.startswith("__create_fn__"):
            return [function.__name__, {name: part for name, part in used.items() if not name.startswith("_")}]
        steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
        loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used |= {name: function.__globals__[name] for name in loaded & function.__globals__.keys()}
        named = {step.argval for step in steps if isinstance(step.argval, str)}
        source = _source(code)
        used = {name: _members(part, named) for name, part in used.items() if not _is_only_written(name, [source])}
        imported = [_module_text(step.argval, function) for step in steps if step.opname == "IMPORT_NAME"]
        return [repr(plain(source)) if source else code, function.__defaults__, function.__kwdefaults__, used, imported]


def _without_place(text: str) -> str:
    """Where a project lies differs from machine to machine, so a path on this one counts by its file's name alone."""
    folder, _, name = text.rpartition("/")
    if not (text.startswith("/") and os.path.isdir(folder)):  # noqa: PTH112  (Path's methods raise on odd text.)
        return text
    return "/" if os.path.isdir(text) else f"/{name}"  # noqa: PTH112


def _members(value: Any, names: set[str]) -> Any:
    """One of the user's modules stands for those of its members that a function names."""
    if not (inspect.ismodule(value) and is_own(value.__name__)):
        return value
    return {name: _members(vars(value)[name], names - {name}) for name in names & vars(value).keys()}


def _module_text(name: str, function: Any) -> str | None:
    """A module that a function imports only when it is called."""
    for candidate in (name, f"{function.__globals__.get('__package__')}.{name}".rstrip(".")):
        with suppress(ImportError, ValueError, AttributeError, OSError):
            spec: Any = find_spec(candidate.partition(".")[0])
            if spec.name not in LIBRARIES and "-packages" not in (spec.origin or ""):
                return package_text(find_spec(candidate))
    return None


def package_text(spec: Any) -> str:
    """The digest of a module's file, or of all the files of a package."""
    files = [file for folder in spec.submodule_search_locations or () for file in sorted(Path(folder).rglob("*.py"))]
    return digest(b"".join(file.read_bytes() for file in files or [Path(spec.origin)]))


def _class_members(kind: type) -> dict[str, Any]:
    methods = {name: part for name, part in vars(kind).items() if inspect.isfunction(part)}
    sources = [_source(method.__code__) for method in methods.values()]
    others = [name for name in vars(kind) if not name.startswith(("__", "_abc_"))]
    return methods | {name: vars(kind)[name] for name in others if not _is_only_written(name, sources)}


def _is_only_written(name: str, sources: list[ast.AST | None]) -> bool:
    """A list that some code only appends to, or a counter that it only raises, is its output."""
    text = re.sub(r"(global|nonlocal) .*", "", "\n".join(ast.unparse(source) for source in sources if source))
    owner = r"(?!self\.\w+ \+=)(?:[\w()]+\.)?"  # Raising self's attribute reads the class's value.
    written = re.findall(rf"(?m)^\s*{owner}{name}(?:\[[^]]*\])?(?:\.(?:append|extend|add)\(| \+=)", text)
    return 0 < len(written) == len(re.findall(rf"\b{name}\b", text))


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for part in code.co_consts if isinstance(part, CodeType) for inner in _nested(part))]


def _source(code: CodeType) -> ast.AST | None:
    """None if the source is gone, is no longer that of the code, or shares its line with another function."""
    if code not in SOURCES:
        linecache.checkcache(code.co_filename)
        text, found = "".join(linecache.getlines(code.co_filename)), []
        with suppress(SyntaxError):
            is_cell = not Path(code.co_filename).is_file()
            if is_cell or code in _nested(compile(text, "", "exec", dont_inherit=True)):
                functions = [
                    node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.Lambda)
                ]
                found = [node for node in functions if _first_line(node) == code.co_firstlineno]
        SOURCES[code] = found[0] if len(found) == 1 else None
    return SOURCES[code]


def _first_line(function: Any) -> int:
    return [*getattr(function, "decorator_list", ()), function][0].lineno
