"""Another program's learning curve as a run."""

import re
import zipfile
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from acn_lib import display
from acn_lib.config import parsing
from acn_lib.errors import UsageError
from acn_lib.results import tables
from acn_lib.results.files import display_path, results_path
from acn_lib.results.folder import CURVE, RunFolder
from acn_lib.results.record import Record, Row

# A column need not be named if it has a usual name, and no other column could be meant.
USUAL_STEPS = r"((env|total|global|time)[ _/]?)*steps?"
USUAL_RETURNS = r"((test|eval|mean|avg|average|episode|episodic)[ _/]?)*(return|reward)s?([ _]mean)?|value|results"
COULD_BE_STEPS = r"(step|frame|interact)s?$"
COULD_BE_RETURNS = r"^(?!.*(std|sd|length))(.*(rew|ret|score|eval|test)|value$|results$)"


def import_run(
    path: str | PathLike[str] | pd.DataFrame,
    results_dir: str | PathLike[str],
    *,
    env: str,
    variant: str,
    seed: int = 0,
    step_column: str | None = None,
    return_column: str | None = None,
) -> Path:
    """Store the tests in a CSV file, a data frame or Stable-Baselines3's ``evaluations.npz``, and give the folder."""
    env, variant = (str(name or "").strip() for name in (env, variant))
    if not (env and variant) or parsing.is_blank(results_dir):
        raise UsageError("env, variant and results_dir must not be empty.")
    seed = parsing.whole_number("seed", seed, 0, 2**32 - 1)
    with tables.explained("The data frame" if isinstance(path, pd.DataFrame) else str(path)):
        cells = tables.read_cells(_as_csv(path))
        step_column = _column(cells, "steps", step_column, USUAL_STEPS, COULD_BE_STEPS)
        return_column = _column(cells, "test returns", return_column, USUAL_RETURNS, COULD_BE_RETURNS)
        curve = _curve(cells, step_column, return_column)

    folder = RunFolder.of(results_path(results_dir), env, variant, {"env": env, "imported": variant}, seed)
    stored = tables.read_table(folder.path / CURVE, tables.IMPORTED, ["env_steps"]) if folder.result() else curve
    if stored.shape != curve.shape or not np.allclose(stored, curve, rtol=1e-9, atol=0):
        raise UsageError(f"Another curve is stored as {env} {variant} seed {seed}. Give another seed, or delete it.")
    steps = int(curve.env_steps.max())
    unknown: Row = {"algorithm": "imported", "algorithm_version": None, "overrides": {}, "settings": {}}
    record = Record(status="complete", env=env, variant=variant, seed=seed, steps=steps, env_steps=steps, **unknown)
    try:
        with folder.lock():
            folder.publish(record, curve.to_dict("records"), [], None)  # type: ignore[arg-type]
    except OSError as error:
        raise UsageError(f"Cannot write {display_path(folder.path)}: {error.strerror}.") from None
    print(
        f"{record}: took the steps from {step_column!r} and the returns from {return_column!r}. "
        f"{len(curve):,} of {display.plural(len(cells), 'row')} held a test, the last at {steps:,} steps."
    )
    return folder.path


def _as_csv(source: str | PathLike[str] | pd.DataFrame) -> str:
    """Every source becomes CSV text, so that all pass the same checks."""
    if isinstance(source, pd.DataFrame):
        return source.to_csv(index=any(name not in (None, *source.columns) for name in source.index.names))
    file = Path(source).expanduser()
    if file.suffix.lower() in (".json", ".jsonl", ".xlsx", ".parquet") or ".tfevents." in file.name:
        raise ValueError("it is not a CSV file. Export one, or read it into a data frame and pass that")
    if file.suffix.lower() != ".npz":
        return file.read_text("utf-8-sig")
    try:
        with np.load(file, allow_pickle=False) as stored:
            return _as_csv(pd.DataFrame({"timesteps": stored["timesteps"], "results": stored["results"].mean(axis=1)}))
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not Stable-Baselines3's evaluations.npz ({error})") from None


def _column(cells: pd.DataFrame, what: str, given: object, usual: str, could_be: str) -> str:
    """The column that the user named, or else the only one that can be meant."""
    if given is not None:
        usual = could_be = f"^{re.escape(str(given).strip())}$"
    found = [name for name in cells.columns if re.search(could_be, name, re.IGNORECASE)]
    if len(found) == 1 and re.fullmatch(usual, found[0], re.IGNORECASE):
        return found[0]
    problem = f"it is not clear which column holds the {what}" if given is None else f"no single column is {given!r}"
    listed = ", ".join(map(repr, cells.columns))
    raise ValueError(f"{problem}. Choose step_column and return_column from {listed:.2000}")


def _curve(cells: pd.DataFrame, step_column: str, return_column: str) -> pd.DataFrame:
    """The rows that hold a test, in the order of their steps."""
    if step_column == return_column:
        raise ValueError("step_column and return_column must differ")
    tests = cells[~cells[[return_column]].isin(tables.BLANK).all(axis=1)]
    steps, returns = tables.read_column(tests, step_column, "int64"), tables.read_column(tests, return_column, "float")
    curve = pd.DataFrame({"env_steps": steps, "test_return": returns}, tests.index)
    if not (curve.env_steps.min() >= 0 and curve.env_steps.max() > 0):
        raise ValueError(f"it needs a test in {return_column!r} after step 0, and no negative steps")
    rises = curve.env_steps.diff().iloc[1:]
    if not ((rises > 0).all() or (rises < 0).all()):  # A table may list the newest test first.
        line = rises.index[rises <= 0][0]
        raise ValueError(
            f"on line {line}, {step_column!r} goes back or stands still, at {curve.env_steps[line]:,}. "
            "It must count the steps of one run from its start, so import each run or seed on its own"
        )
    return curve.sort_values("env_steps")
