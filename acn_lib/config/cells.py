"""A notebook's parameters, from its own cells and from the one that papermill injects."""

import ast
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from acn_lib.config import SETTING_NAMES, parsing
from acn_lib.errors import UsageError

HEADING = "# Parameters"


def parameters(namespace: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The values of a notebook's parameters, given its ``globals()``. A misspelt one is refused, not ignored.

    The cells that are checked start with `HEADING`, as papermill's does. Of each, the latest version counts.
    """
    values = {name: namespace[name] for name in names if name in namespace}
    cells = {cell.partition("\n")[0]: cell for cell in namespace.get("In", ()) if cell.startswith(HEADING)}
    for name in [name for cell in cells.values() for name in _assigned(cell)]:
        if "overrides" in names and name.lower() in (*SETTING_NAMES, "env_kwargs", "mutate"):
            raise UsageError(
                f'{name} is a setting, not a parameter. Write overrides = "{name}=VALUE", '
                f"or for papermill -p overrides {name}=VALUE."
            )
        values[parsing.choice("parameter", name, names)] = namespace.get(name)
    return values


def _assigned(cell: str) -> list[str]:
    """The names that a cell assigns at its top level, and does not itself use."""
    with suppress(SyntaxError):
        tree = ast.parse(cell)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        targets = [target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets]
        return [target.id for target in targets if isinstance(target, ast.Name) and target.id not in used]
    return []
