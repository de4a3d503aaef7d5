"""The source of the user's own code, without what cannot change a result: comments, docstrings and layout."""

import ast
import hashlib
import linecache
import sys
from collections.abc import Set
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

import cloudpickle

LIBRARIES = {*sys.stdlib_module_names, "acn_lib", "gymnasium", "numpy", "torch"}


class Source(NamedTuple):
    """A function's text, and the names in it. An attribute's name starts with a dot."""

    text: str | CodeType
    globals: Set[str]
    imports: list[str]
    read: Set[str]
    written: Set[str] = frozenset()  # Assigned, appended to or counted up.


SOURCES: dict[CodeType, Source] = {}
"""Each function's source as it was first found. Its file may be edited later, while the old code goes on running."""


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:8]


def is_own(module: str | None) -> bool:
    """Whether a module is the user's, and not a library or an installed package."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return module is not None and module.partition(".")[0] not in LIBRARIES and "-packages" not in file


def plain(tree: Any) -> Any:
    """Parsed source in a form that every version of Python shares."""
    if isinstance(tree, list):
        return [plain(part) for part in tree if not (isinstance(part, ast.Expr) and type(part.value) is ast.Constant)]
    if isinstance(tree, ast.AST):
        fields = [(name, plain(part)) for name, part in ast.iter_fields(tree) if part not in (None, [])]
        return type(tree).__name__, fields
    return tree


def of_package(spec: Any) -> str:
    """The digest of a module's file, or of all the files of a package."""
    files = [file for folder in spec.submodule_search_locations or () for file in sorted(Path(folder).rglob("*.py"))]
    return digest(b"".join(file.read_bytes() for file in files or [Path(spec.origin)]))


def of_import(name: str, package: str | None) -> str | None:
    """The digest of one of the user's modules that a function imports only when it is called."""
    with suppress(ImportError, ValueError, AttributeError, TypeError, OSError):
        name = resolve_name(name, package)
        top: Any = find_spec(name.partition(".")[0])
        if top.name not in LIBRARIES and "-packages" not in (top.origin or ""):
            return of_package(find_spec(name))
    return None


def of_function(code: CodeType) -> Source:
    """With no source, the compiled code stands for it, and any name in that may be an attribute or an import."""
    if code not in SOURCES:
        names = {name for part in _nested(code) for name in part.co_names}
        texts = {text for part in _nested(code) for text in part.co_consts if isinstance(text, str)}
        sent = _sent_globals(code, names)
        if tree := _tree(code):
            SOURCES[code] = _read(tree, sent)
        else:
            SOURCES[code] = Source(code, sent, sorted(names - sent), {f".{name}" for name in names | texts})
    return SOURCES[code]


def _sent_globals(code: CodeType, names: set[str]) -> set[str]:
    """The names whose values cloudpickle sends to a worker with this code, so that the worker finds the same digest."""
    cells = tuple(CellType() for _ in code.co_freevars)
    probe = FunctionType(code, dict.fromkeys(names) | {"__name__": "__main__"}, closure=cells)
    return names.intersection(cloudpickle.loads(cloudpickle.dumps(probe)).__globals__)


def _tree(code: CodeType) -> ast.AST | None:
    """None if the source is gone, is no longer that of the code, or shares its line with another function."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    with suppress(SyntaxError):
        is_cell = not Path(code.co_filename).is_file()
        if is_cell or code in _nested(compile(text, "", "exec", dont_inherit=True)):
            functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.Lambda)]
            found = [node for node in functions if _first_line(node) == code.co_firstlineno]
            return found[0] if len(found) == 1 else None
    return None


def _read(function: ast.AST, global_names: set[str]) -> Source:
    imports, outputs, names = [], set[ast.AST](), dict[ast.AST, str]()
    for node in ast.walk(function):
        match node:
            case ast.Import(modules):
                imports += [module.name for module in modules]
            case ast.ImportFrom(module, _, level):
                imports.append("." * level + (module or ""))
            case ast.AugAssign(ast.Attribute(ast.Name("self"))):  # This reads the class's value.
                pass
            case ast.AugAssign(target) | ast.Expr(ast.Call(ast.Attribute(target, "append" | "extend" | "add"))):
                outputs.add(target.value if isinstance(target, ast.Subscript) else target)
            case ast.Name(name, ast.Load()):
                names[node] = name
            case ast.Name(name):
                names[node] = name
                outputs.add(node)
            case ast.Attribute(attr=name) | ast.Constant(str(name)):  # A text may go to getattr.
                names[node] = f".{name}"
    read = {name for node, name in names.items() if node not in outputs}
    written = {name for node, name in names.items() if node in outputs}
    return Source(repr(plain(function)), global_names, imports, read, written)


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for part in code.co_consts if isinstance(part, CodeType) for inner in _nested(part))]


def _first_line(function: Any) -> int:
    return [*getattr(function, "decorator_list", ()), function][0].lineno
