"""The glue and the pictures of the notebooks."""

import inspect
from pathlib import Path
from typing import Any

from IPython.display import Markdown

from acn_lib.analysis import load_study
from acn_lib.config.cells import parameters
from acn_lib.errors import UsageError

__all__ = ["parameters", "shipped_run", "source"]


def source(*objects: Any) -> Markdown:
    """The library's own source of some functions, for display."""
    return Markdown("```python\n" + "\n\n".join(map(inspect.getsource, objects)) + "```")


def shipped_run(env: str, variant: str = "acn", seed: int = 0) -> Path:
    """The folder of one of the runs in ``results/desk``."""
    for run in load_study().runs:
        if run.finished and (run.env, run.variant, run.seed) == (env, variant, seed):
            return run.path
    raise UsageError(f"results/desk has no finished run of {variant} on {env} with seed {seed}.")
