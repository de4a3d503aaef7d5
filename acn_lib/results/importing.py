"""Another program's learning curve as a run."""

import zipfile
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from acn_lib.config import parsing
from acn_lib.errors import UsageError
from acn_lib.results.files import results_path
from acn_lib.results.folder import CURVE, RunFolder
from acn_lib.results.record import Record, Row
from acn_lib.results.tables import IMPORTED, read_table

HEADINGS = {
    "env_steps": r"((env|total|global|time)[ _/]?)*steps?",
    "test_return": r"((test|eval|mean|avg|average|episode|episodic)[ _/]?)*(return|reward)s?([ _]mean)?|value",
}


def import_run(
    path: str | PathLike[str], results_dir: str | PathLike[str], *, env: str, variant: str, seed: int = 0
) -> Path:
    """Store Stable-Baselines3's ``evaluations.npz``, or a CSV file of steps and returns, and give the run's folder."""
    file, env, variant = Path(path).expanduser(), str(env).strip(), str(variant).strip()
    curve = _evaluations(file) if file.suffix.lower() == ".npz" else read_table(file, IMPORTED, ["env_steps"], HEADINGS)
    if not (env and variant) or parsing.is_blank(results_dir):
        raise UsageError("env, variant and results_dir must not be empty.")
    has_steps = curve.env_steps.min() >= 0 and curve.env_steps.max() >= 1
    if not (has_steps and np.isfinite(curve.test_return).all()):
        raise UsageError(f"{file} must hold at least one test, with positive steps and finite returns.")
    steps, seed = int(curve.env_steps.max()), parsing.whole_number("seed", seed, 0, 2**32 - 1)
    folder = RunFolder.of(results_path(results_dir), env, variant, {"env": env, "imported": variant}, seed)
    stored = read_table(folder.path / CURVE, IMPORTED, ["env_steps"]) if folder.result() else curve
    if not (len(stored) == len(curve) and np.allclose(stored, curve[list(IMPORTED)])):
        raise UsageError(f"Another curve is stored as {env} {variant} seed {seed}. Give another seed, or delete it.")
    unknown: Row = {"algorithm": "imported", "algorithm_version": None, "overrides": {}, "settings": {}}
    record = Record(status="complete", env=env, variant=variant, seed=seed, steps=steps, env_steps=steps, **unknown)
    with folder.lock():
        folder.publish(record, curve.to_dict("records"), [], None)  # type: ignore[arg-type]
    return folder.path


def _evaluations(file: Path) -> pd.DataFrame:
    try:
        with np.load(file, allow_pickle=False) as stored:
            steps, returns = stored["timesteps"], stored["results"]
        return pd.DataFrame({"env_steps": steps, "test_return": returns.mean(axis=1)})
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{file} cannot be read as Stable-Baselines3's evaluations.npz: {error}") from None
