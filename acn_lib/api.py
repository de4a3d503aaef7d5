"""`evolve`: one run on any task, from Python."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from acn_lib.algorithm.evolution import Evolution, Individual
from acn_lib.algorithm.threads import Threads
from acn_lib.analysis.figures import run_figure
from acn_lib.backends import parse_choice
from acn_lib.config import SETTING_NAMES, parsing
from acn_lib.errors import UsageError
from acn_lib.experiments import costs, placement, resources
from acn_lib.experiments.earlier import find_folder
from acn_lib.experiments.execution import execute
from acn_lib.experiments.progress import StatusBoard, standing
from acn_lib.experiments.run import Options, Run
from acn_lib.experiments.spec import RunSpec, configure_all
from acn_lib.policy.actor import Policy, load_policy
from acn_lib.policy.checked import CheckedTask
from acn_lib.policy.environments import task_arguments, task_id
from acn_lib.results.checkpoint import Checkpoints
from acn_lib.results.files import display_path, results_path
from acn_lib.results.folder import ACTOR, RECORD, RunFolder
from acn_lib.results.history import State
from acn_lib.results.reading import SavedRun
from acn_lib.results.record import Record, Row
from acn_lib.results.tables import CURVE_COLUMNS, GENERATION_COLUMNS, to_frame

FEW_GENERATIONS = 4


@dataclass(frozen=True, eq=False)
class Result:
    """What `evolve` returns. ``curve`` and ``generations`` have the columns of the result files."""

    curve: pd.DataFrame
    generations: pd.DataFrame  # Empty for the baseline.
    path: Path | None  # The run's folder, if it has one.
    _record: Record
    _policy: Policy | None
    _population: list[Individual] | None  # None if it was not in memory.

    @property
    def record(self) -> Row:
        """The contents of run.json."""
        return self._record.to_dict()

    @property
    def status(self) -> str:
        """``complete``, ``diverged``, ``interrupted`` or ``stopped``; for a callback, ``running``."""
        return self._record.status

    @property
    def policy(self) -> Policy:
        """The actor behind the curve's last point."""
        if self._policy is None:
            why = "its actor.safetensors is missing" if len(self.curve) else "it ended before its first test"
            raise UsageError(f"This run has no policy, since {why}.")
        return self._policy

    @property
    def population(self) -> list[Individual]:
        """The last generation, with each one's ``agent`` and ``fitness``. It is empty for the baseline."""
        if self._population is not None or self.generations.empty:
            return self._population or []
        loaded = Checkpoints(RunFolder(self.path).checkpoint).load(None) if self.path else None
        if loaded and loaded[0].env_steps == self._record.env_steps:  # A longer attempt may have moved it on.
            return _population(loaded[0])
        raise UsageError("A loaded run has its population only if it was made with keep_checkpoint=True.")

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
    fitness: str | Callable[..., float] | None = None,
    callback: Callable[[Result], object] | None = None,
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
    known = *SETTING_NAMES, *inspect.signature(evolve).parameters
    changes = {parsing.choice("setting", key, known): value for key, value in settings.items()}
    (fields,) = configure_all([variant], changes | {"mutate": mutate, "fitness": fitness})
    task_name = _task_name(env, name, saved=results_dir is not None)
    factory = None if isinstance(env, str) else env
    spec = RunSpec(task_name, seed=seed, steps=steps, env_kwargs=task_arguments(env_kwargs), factory=factory, **fields)
    pool = Threads(resources.cores() if threads is None else parsing.whole_number("threads", threads, 1, 1024))
    if callback is not None and not callable(callback):
        raise UsageError(f"callback must be a function that takes the result so far, not {callback!r}.")
    if results_dir is not None and parsing.is_blank(results_dir):
        raise UsageError("results_dir is empty. Give a folder, or None to save nothing.")
    choice = parse_choice(backend, device)
    task, contents = (spec.task(), {}) if results_dir is None else spec.fingerprinted()
    spec = replace(spec, contents=contents)
    say: Any = partial(print, flush=True) if progress else lambda _: None
    with closing(task):
        folder, edits = (None, "") if results_dir is None else find_folder(spec, task, results_path(results_dir))
        if edits:
            say(edits)
        if folder and (longer := _longer_run(spec, folder)):
            say(f"{spec}: the stored run has {longer:,} steps. It stays, and this shorter one is made but not saved.")
            folder = None
        run = None
        if not (folder and folder.is_done(spec.steps)):
            place = _prepare(spec, task, folder, choice)
            say(f"{spec}: {place}")
            options = Options(place.backend, place.device, pool, keep_checkpoint)
            run = _train(spec, task, folder, options, callback, progress)
    if run:
        return _result(run, folder)
    assert folder
    say(f"{spec}: loaded from {display_path(folder.path)}, and not trained again.")
    return _saved_result(spec, folder)


def _longer_run(spec: RunSpec, folder: RunFolder) -> int:
    """The steps of a stored run that has gone past this budget, or 0. Its policy is no answer to this call."""
    if outcome := folder.outcome(spec.steps):
        stored = Record.read(outcome / RECORD)
        budget, taken = stored.steps, stored.env_steps
    else:
        budget, taken = (folder.latest() or spec).steps, folder.checkpoint_steps() or 0
    return taken if budget > spec.steps and taken >= spec.steps else 0


def _prepare(spec: RunSpec, task: CheckedTask, folder: RunFolder | None, choice: tuple[str, str]) -> placement.Place:
    """Refuse or warn as a sweep's plan would, and choose the backend."""
    place = placement.place(spec, folder, choice, placement.survey)
    costs.check_memory(spec, task, resources.memory() + costs.PROCESS_BYTES)
    if folder:
        costs.check_disk(spec, task, folder)
    for message in _warnings(spec, task, folder):
        warnings.warn(message, stacklevel=3)
    return place


def _train(
    spec: RunSpec, task: CheckedTask, folder: RunFolder | None, options: Options, callback: Any, progress: bool
) -> Run | None:
    """None means that another process has finished the run meanwhile."""
    board = StatusBoard()

    def on_test(run: Run) -> object:
        if progress and board.is_due():
            board.show(standing(run.record()))
        answer = callback and callback(_result(run, folder))
        return isinstance(answer, bool | np.bool_) and answer  # A logger's own return value stops nothing.

    run = execute(spec, folder, replace(options, on_test=on_test), task)
    if run is None:
        return execute(spec, None, options, task) if folder and _longer_run(spec, folder) else None
    if progress:
        board.show(standing(run.record()))
    if run.status == "interrupted":
        kept = "They are saved, and the same call goes on." if folder else "With a results_dir, a call can go on."
        warnings.warn(f"Interrupted after {run.env_steps:,} steps. This is the result so far. {kept}", stacklevel=3)
    if run.status == "diverged":
        warnings.warn(f"The run diverged. {run.reason}", stacklevel=3)
    return run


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


def _warnings(spec: RunSpec, task: CheckedTask, folder: RunFolder | None) -> Iterator[str]:
    if task.caveat:
        yield f"{spec.env} {task.caveat}."
    if spec.settings.algorithm == "acn":
        at_random, stride = spec.settings.random_steps, costs.stride(spec, task)
        generations = math.ceil((spec.steps - at_random) / stride)
        if generations <= FEW_GENERATIONS:
            outcome = f"allow only {generations} generations" if generations > 1 else "end before any training"
            yield (
                f"A generation takes {stride:,} steps once episodes reach the time limit, and {at_random:,} random "
                f"steps come first. So {spec.steps:,} steps may {outcome}. Give more steps, fewer random_steps or a "
                "smaller population_size."
            )
    if folder and folder.is_locked():
        yield f"Waiting for another process that is working in {display_path(folder.path)}."
    elif folder and (shorter := folder.result()) and folder.checkpoint_steps() is None:
        yield f"The run of {shorter.steps:,} steps kept no checkpoint (keep_checkpoint=True), so this one starts again."


def _result(run: Run, folder: RunFolder | None) -> Result:
    tables = to_frame(run.history.curve, CURVE_COLUMNS), to_frame(run.history.generations, GENERATION_COLUMNS)
    return Result(*tables, folder.path if folder else None, run.record(), run.policy(), _population(run.state))


def _saved_result(spec: RunSpec, folder: RunFolder) -> Result:
    path = folder.outcome(spec.steps) or folder.path
    saved, policy = SavedRun.at(path), load_policy(path) if (path / ACTOR).exists() else None
    if policy:  # A file holds neither a function nor a private argument. With them, the policy can make its task.
        policy.env, policy.env_kwargs = spec.factory or spec.env, spec.env_kwargs
    return Result(saved.curve, saved.generations, folder.path, saved, policy, None)


def _population(state: State | None) -> list[Individual]:
    return list(state.population) if isinstance(state, Evolution) else []
