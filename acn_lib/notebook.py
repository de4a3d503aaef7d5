"""What the notebooks need from Jupyter and papermill."""

import ast
import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from acn_lib import parsing
from acn_lib.config import SETTING_NAMES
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


def source(*objects: Any) -> Any:
    """The library's own source of some functions, for display."""
    from IPython.display import Markdown

    return Markdown("```python\n" + "\n\n".join(map(inspect.getsource, objects)) + "```")


def shipped_run(env: str, variant: str = "acn", seed: int = 0) -> Path:
    """The folder of one of the runs in ``results/desk``."""
    from acn_lib.analysis import load_study

    for run in load_study().finished(env, variant):
        if run.seed == seed:
            return run.path
    raise UsageError(f"results/desk has no finished run of {variant} on {env} with seed {seed}.")
