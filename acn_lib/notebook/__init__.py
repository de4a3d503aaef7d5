"""The glue and the pictures of the notebooks."""

import inspect
from pathlib import Path
from typing import Any

from IPython.display import Markdown

from acn_lib.config.cells import parameters
from acn_lib.errors import UsageError
from acn_lib.results.files import results_path
from acn_lib.results.reading import read_runs

__all__ = ["parameters", "shipped_run", "source"]


def source(*objects: Any) -> Markdown:
    """The library's own source of some functions, for display."""
    return Markdown("```python\n" + "\n\n".join(map(inspect.getsource, objects)) + "```")


def shipped_run(env: str) -> Path:
    """The folder of the longest run of ``acn`` on a task in ``results/desk``: of several, the first at the defaults."""
    runs, _ = read_runs([results_path(None)])
    if found := [run for run in runs if (run.env, run.variant, run.status) == (env, "acn", "complete")]:
        return min(found, key=lambda run: (-run.steps, len(run.changes), run.seed)).path
    raise UsageError(f"results/desk has no complete run of acn on {env}.")
