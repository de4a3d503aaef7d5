"""`evolve`: one run on any task, from Python."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import pandas as pd
from matplotlib.figure import Figure

from acn_lib import display
from acn_lib.algorithm.task import Task
from acn_lib.algorithm.threads import Threads
from acn_lib.analysis.evolution_figures import run_figure
from acn_lib.backends.selection import parse_choice
from acn_lib.config import SETTING_NAMES, parsing
from acn_lib.errors import UsageError
from acn_lib.experiments import costs, resources
from acn_lib.experiments.progress import StatusBoard, seconds_left, standing
from acn_lib.experiments.run import Options, Run, execute
from acn_lib.experiments.spec import RunSpec, configure_all
from acn_lib.policy.actor import Policy, load_policy
from acn_lib.policy.environments import task_arguments, task_id
from acn_lib.results.files import display_path, results_path
from acn_lib.results.folder import ACTOR, RunFolder
from acn_lib.results.reading import SavedRun
from acn_lib.results.record import Record, Row
from acn_lib.results.tables import CURVE_COLUMNS, GENERATION_COLUMNS, to_frame

FEW_GENERATIONS = 4
ARGUMENTS = ("steps", "seed", "variant", "env_kwargs", "mutate", "backend", "device", "threads", "results_dir", "name")


@dataclass(frozen=True, eq=False)
class Result:
    """What `evolve` returns. ``curve`` and ``generations`` have the columns of the result files."""

    curve: pd.DataFrame
    generations: pd.DataFrame  # Empty for the baseline.
    path: Path | None  # The run's folder, if it has one.
    _record: Record
    _policy: Policy | None

    @property
    def record(self) -> Row:
        """The contents of run.json."""
        return self._record.to_dict()

    @property
    def status(self) -> str:
        """``complete``, ``diverged`` or ``interrupted``."""
        return self._record.status

    @property
    def policy(self) -> Policy:
        """The actor behind the curve's last point."""
        if self._policy is None:
            why = "its actor.safetensors is missing" if len(self.curve) else "it ended before its first test"
            raise UsageError(f"This run has no policy, since {why}.")
        return self._policy

    def __repr__(self) -> str:
        return f"<Result: {self._record.variant} on {self._record.env}, {self.status}, {standing(self._record)}>"

    def plot(self) -> Figure:
        """The test returns, and for ACN the population's fitness and sizes."""
        return run_figure(self.curve, self.generations, self._record)


def evolve(
    env: str | Callable[..., gym.Env[Any, Any]],
    steps: int | str = 100_000,
    seed: int = 0,
    *,
    variant: str = "acn",
    env_kwargs: Mapping[str, Any] | None = None,
    mutate: str | Callable[..., Any] | None = None,
    backend: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    results_dir: str | PathLike[str] | None = None,
    name: str | None = None,
    keep_checkpoint: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Run ACN, or another variant such as ``td3``, on a task. An interrupt returns what there is so far.

    ``env`` is a Gymnasium id, or a function or class that makes an environment. With ``results_dir``, the same call
    resumes the run, or loads it once it is finished. Any setting may be given by name, such as ``population_size=10``.
    docs/api.md describes the other arguments, and docs/settings.md the settings.
    """
    changes = {parsing.choice("setting", key, (*SETTING_NAMES, *ARGUMENTS)): value for key, value in settings.items()}
    ((variant, configured, operator),) = configure_all([variant], changes, mutate)
    task_name, factory = _task_name(env, name, saved=results_dir is not None), None if isinstance(env, str) else env
    spec = RunSpec(task_name, variant, configured, seed, steps, task_arguments(env_kwargs), operator, factory)
    pool = Threads(resources.cores() if threads is None else parsing.whole_number("threads", threads, 1, 1024))
    options = Options(*parse_choice(backend, device), threads=pool, keep_checkpoint=keep_checkpoint, announce=len)
    if results_dir is not None and parsing.is_blank(results_dir):
        raise UsageError("results_dir is empty. Give a folder, or None to save nothing.")
    folder = None if results_dir is None else spec.folder(results_path(results_dir))
    if folder and folder.is_done(spec.steps):
        return _saved_result(spec, folder)
    with closing(spec.task()) as task:
        costs.check_memory(spec, task, resources.memory() + costs.PROCESS_BYTES)
        if folder:
            costs.check_disk(spec, task, folder)
        _warn_of_limits(spec, task)
    if folder and folder.is_locked():
        print(f"Waiting for another process that is working in {display_path(folder.path)}.", flush=True)
    board = StatusBoard()

    def report(run: Run) -> None:
        if board.is_due():
            share = run.env_steps / spec.steps
            left = seconds_left(run.history.wall_seconds, share, run.history.wall_seconds / share)
            board.show(f"{standing(run.record())}, about {display.duration(max(left, 0))} left")

    run = execute(spec, folder, replace(options, announce=print, on_test=report) if progress else options)
    if run is None:  # The other process has finished it.
        assert folder
        return _saved_result(spec, folder)
    if progress:
        board.show(standing(run.record()))
    if run.status == "interrupted":
        warnings.warn(f"Interrupted after {run.env_steps:,} steps. This is the result so far.", stacklevel=2)
    if run.status == "diverged":
        warnings.warn(f"The run diverged. {run.reason}", stacklevel=2)
    tables = to_frame(run.history.curve, CURVE_COLUMNS), to_frame(run.history.generations, GENERATION_COLUMNS)
    return Result(*tables, folder.path if folder else None, run.record(), run.policy())


def _task_name(env: Any, name: str | None, saved: bool) -> str:
    if isinstance(env, str):
        if name is not None:
            raise UsageError(f"name is for a task given as a function. This one already has the name {env}.")
        return task_id(env)
    if isinstance(env, gym.Env) or not callable(env):
        raise UsageError(
            f"env must be a Gymnasium id or a function that makes an environment, not a {type(env).__name__}. "
            "For instance: evolve(lambda: gymnasium.make('Pendulum-v1'))."
        )
    name = "" if name is None else str(name).strip()
    if saved and not name:
        raise UsageError("To save the run in results_dir, give its task a name, as in name='my-task'.")
    return name or getattr(env, "__name__", "task").strip("<>")


def _warn_of_limits(spec: RunSpec, task: Task) -> None:
    if task.episode_cap and "episode_cap" not in spec.record().overrides:
        message = f"{spec.env} has no time limit, so its episodes end after {task.episode_cap:,} steps"
        warnings.warn(f"{message}. Pass episode_cap to change that.", stacklevel=3)
    if spec.settings.algorithm == "acn" and spec.steps <= FEW_GENERATIONS * (stride := costs.stride(spec, task)):
        warnings.warn(
            f"A generation takes {stride:,} steps once episodes reach the time limit, so {spec.steps:,} steps may "
            f"allow only {display.plural(-(-spec.steps // stride), 'generation')}. Give more steps or a smaller "
            "population_size.",
            stacklevel=3,
        )


def _saved_result(spec: RunSpec, folder: RunFolder) -> Result:
    saved, policy = SavedRun.at(folder.path), load_policy(folder.path) if (folder.path / ACTOR).exists() else None
    if policy and spec.factory:  # A file can only name its task. With the function, the policy can film itself.
        policy.env = spec.factory
    return Result(saved.curve, saved.generations, folder.path, saved, policy)
