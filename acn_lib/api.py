"""`evolve`: one run on any task, from Python."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from acn_lib.algorithm.evolution import Evolution, Individual
from acn_lib.algorithm.threads import Threads
from acn_lib.analysis.evolution_figures import run_figure
from acn_lib.backends import parse_choice
from acn_lib.config import SETTING_NAMES, parsing
from acn_lib.errors import UsageError
from acn_lib.experiments import costs, placement, resources
from acn_lib.experiments.progress import StatusBoard, standing
from acn_lib.experiments.run import Options, Run, execute
from acn_lib.experiments.spec import RunSpec, configure_all
from acn_lib.policy.actor import Policy, load_policy
from acn_lib.policy.checked import CheckedTask
from acn_lib.policy.environments import task_arguments, task_id
from acn_lib.results.checkpoint import Checkpoints
from acn_lib.results.files import display_path, results_path
from acn_lib.results.folder import ACTOR, RunFolder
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
        if self.path and (loaded := Checkpoints(RunFolder(self.path).checkpoint).load(None)):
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
    task_name, factory = _task_name(env, name, saved=results_dir is not None), None if isinstance(env, str) else env
    spec = RunSpec(task_name, seed=seed, steps=steps, env_kwargs=task_arguments(env_kwargs), factory=factory, **fields)
    pool = Threads(resources.cores() if threads is None else parsing.whole_number("threads", threads, 1, 1024))
    if callback is not None and not callable(callback):
        raise UsageError(f"callback must be a function that takes the result so far, not {callback!r}.")
    if results_dir is not None and parsing.is_blank(results_dir):
        raise UsageError("results_dir is empty. Give a folder, or None to save nothing.")
    choice = parse_choice(backend, device)
    folder = None if results_dir is None else spec.folder(results_path(results_dir))
    if folder and folder.is_done(spec.steps):
        return _saved_result(spec, folder)
    place, board = _prepare(spec, folder, choice, pool.count), StatusBoard()
    if progress:
        print(f"{spec}: {place}", flush=True)

    def on_test(run: Run) -> object:
        if progress and board.is_due():
            board.show(standing(run.record()))
        answer = callback and callback(_result(run, folder))
        return isinstance(answer, bool | np.bool_) and answer  # A logger's own return value stops nothing.

    run = execute(spec, folder, Options(place.backend, place.device, pool, keep_checkpoint, on_test=on_test))
    if run is None:  # Another process has finished it.
        assert folder
        return _saved_result(spec, folder)
    if progress:
        board.show(standing(run.record()))
    if run.status == "interrupted":
        kept = "They are saved, and the same call goes on." if folder else "With a results_dir, a call can go on."
        warnings.warn(f"Interrupted after {run.env_steps:,} steps. This is the result so far. {kept}", stacklevel=2)
    if run.status == "diverged":
        warnings.warn(f"The run diverged. {run.reason}", stacklevel=2)
    return _result(run, folder)


def _prepare(spec: RunSpec, folder: RunFolder | None, choice: tuple[str, str], cores: int) -> placement.Place:
    """Refuse or warn as a sweep's plan would, and choose the backend."""
    cards, why = placement.survey(*choice)
    with closing(spec.task()) as task:
        costs.check_memory(spec, task, resources.memory() + costs.PROCESS_BYTES)
        if folder:
            costs.check_disk(spec, task, folder)
        for message in _warnings(spec, task, folder):
            warnings.warn(message, stacklevel=3)
        place = placement.place({spec: task}, *choice, cards, why, cores)[spec]
    return placement.on_resume(place, folder, cards) if folder and choice == ("auto", "auto") else place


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
    yield from spec.caveats(task)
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
    saved, policy = SavedRun.at(folder.path), load_policy(folder.path) if (folder.path / ACTOR).exists() else None
    if policy and spec.factory:  # A file can only name its task. With the function, the policy can film itself.
        policy.env = spec.factory
    return Result(saved.curve, saved.generations, folder.path, saved, policy, None)


def _population(state: State | None) -> list[Individual]:
    return list(state.population) if isinstance(state, Evolution) else []
