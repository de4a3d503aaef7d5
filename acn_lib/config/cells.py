"""A notebook's parameters, from its own cells and from the one that papermill injects."""

import ast
from collections.abc import Collection, Mapping
from typing import Any

from acn_lib.config import SETTING_NAMES, parsing
from acn_lib.errors import UsageError


def parameters(namespace: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The values of a notebook's parameters, given its ``globals()``. papermill only warns of a misspelt one."""
    values = {name: namespace[name] for name in names if name in namespace}
    injected = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    for node in ast.walk(ast.parse(injected[-1] if injected else "")):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            if "overrides" in names and node.id.lower() in (*SETTING_NAMES, "env_kwargs", "mutate"):
                raise UsageError(f"{node.id} is a setting, not a parameter. Pass it as -p overrides {node.id}=VALUE.")
            values[parsing.choice("parameter", node.id, names)] = namespace[node.id]
    return values
