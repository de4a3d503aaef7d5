"""`evolve`: one run on any task, from Python."""

import json
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import pandas as pd

from acn_lib import display, parsing
from acn_lib.algorithm.context import Context
from acn_lib.algorithm.task import Task
from acn_lib.backends.selection import parse_choice, select_backend
from acn_lib.config import SETTING_NAMES, ACNSettings
from acn_lib.environments import make_env, task_arguments, task_id
from acn_lib.errors import UsageError
from acn_lib.experiments import costs, resources
from acn_lib.experiments.operators import load_operator
from acn_lib.experiments.parameters import check_all_are_read
from acn_lib.experiments.runner import Run, as_before
from acn_lib.experiments.spec import MAX_SEED, MAX_STEPS, RunSpec
from acn_lib.policy import Policy, load_policy
from acn_lib.results.folder import ACTOR, CURVE_COLUMNS, GENERATION_COLUMNS, Row, RunFolder, display_path, results_path
from acn_lib.results.reading import SavedRun
from acn_lib.results.tables import to_frame
from acn_lib.threads import Threads
from acn_lib.variants import configure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEW_GENERATIONS = 4
ARGUMENTS = ("steps", "seed", "variant", "env_kwargs", "mutate", "backend", "device", "threads", "results_dir", "name")


@dataclass(frozen=True, eq=False)
class Result:
    """What `evolve` returns. ``curve`` and ``generations`` have the columns of the result files."""

    curve: pd.DataFrame
    generations: pd.DataFrame  # Empty for the baseline.
    record: Row  # As run.json.
    path: Path | None  # The run's folder, if it has one.
    _policy: Policy | None

    @property
    def status(self) -> str:
        """``complete``, ``diverged`` or ``interrupted``."""
        return "interrupted" if self.record["status"] == "running" else self.record["status"]

    @property
    def policy(self) -> Policy:
        """The actor behind the curve's last point."""
        if self._policy is None:
            why = "its actor.safetensors is missing" if len(self.curve) else "it ended before its first test"
            raise UsageError(f"This run has no policy, since {why}.")
        return self._policy

    def __repr__(self) -> str:
        return (
            f"<Result: {self.record['variant']} on {self.record['env']}, {self.status}, {display.latest(self.record)}>"
        )

    def plot(self) -> "Figure":
        """The test returns, and for ACN the population's fitness and sizes."""
        from acn_lib.analysis.evolution_figures import run_figure

        return run_figure(self.curve, self.generations, *(self.record[key] for key in ("env", "variant", "seed")))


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

    Args:
        env: A Gymnasium id (also ``module:Id``), or a function or class that makes an environment.
        steps: The budget. The run stops at the first episode or generation end at or past it.
        env_kwargs: Arguments for the environment.
        mutate: Your own operator in place of Algorithm 2, as a function or ``module:function``.
        threads: By default, all cores. Results do not depend on it.
        results_dir: Where to save the run, so that the same call resumes it, or loads it once it is finished.
        name: What to call a task that is given as a function. With ``results_dir`` it is required, and it stands
            for the task: a changed task needs a new name.
        keep_checkpoint: Keep it when the run is finished, so that a call with more steps goes on from there.
        settings: Any setting by name, such as ``population_size=10``. docs/settings.md lists them.
    """
    arguments = task_arguments(env_kwargs)
    task_name, make = _task_source(env, name, arguments, saved=results_dir is not None)
    spec = replace(
        _spec(task_name, variant, settings, seed, steps, arguments, mutate), is_registered=isinstance(env, str)
    )
    pool = Threads(resources.cores() if threads is None else parsing.whole_number("threads", threads, 1, 1024))
    choice = parse_choice(backend, device)
    folder = None if results_dir is None else _folder(spec, results_dir)
    task = Task(make, spec.settings.episode_cap)
    try:
        if folder and folder.covers(spec.steps):
            return _saved_result(folder, env)
        costs.check_memory(spec, task, resources.memory() + costs.PROCESS_BYTES)
        _warn_of_limits(spec, task)
        chosen, why = select_backend(*(as_before(*choice, folder) if folder else choice), task, spec.settings, pool)
        context = Context(task, spec.settings, chosen, spec.seed, pool, spec.mutate)
        reporter = _Reporter(f"{spec}: {why}") if progress else None
        run = Run(spec, context, reporter)
        try:
            if not _finish(run, folder, keep_checkpoint) and folder:
                return _saved_result(folder, env)
        except KeyboardInterrupt:
            warnings.warn(f"Interrupted after {run.env_steps:,} steps. This is the result so far.", stacklevel=2)
        if reporter:
            reporter(run, final=True)
        if run.status == "diverged":
            warnings.warn(f"The run diverged. {run.reason}", stacklevel=2)
        tables = to_frame(run.history.curve, CURVE_COLUMNS), to_frame(run.history.generations, GENERATION_COLUMNS)
        return Result(*tables, run.record(), folder.path if folder else None, _for_task(run.policy(), env))
    finally:
        task.close()


def _task_source(
    env: Any, name: str | None, arguments: dict[str, Any], saved: bool
) -> tuple[str, Callable[[], gym.Env[Any, Any]]]:
    if isinstance(env, str):
        if name is not None:
            raise UsageError(f"name is for a task given as a function. This one already has the name {env}.")
        return task_id(env), partial(make_env, task_id(env), arguments)
    if isinstance(env, gym.Env) or not callable(env):
        raise UsageError(
            f"env must be a Gymnasium id or a function that makes an environment, not a {type(env).__name__}. "
            "For instance: evolve(lambda: gymnasium.make('Pendulum-v1'))."
        )
    name = "" if name is None else str(name).strip()
    if saved and not name:
        raise UsageError("To save the run in results_dir, give its task a name, as in name='my-task'.")
    return name or getattr(env, "__name__", "task").strip("<>"), partial(env, **arguments)


def _spec(
    env: str, variant: str, settings: dict[str, Any], seed: object, steps: object, arguments: Row, mutate: object
) -> RunSpec:
    changes = {parsing.choice("setting", key, (*SETTING_NAMES, *ARGUMENTS)): value for key, value in settings.items()}
    variant, configured = configure(variant, changes)
    operator = None if mutate is None else load_operator(mutate)
    check_all_are_read([*changes, *(["mutate"] if operator else [])], {variant: configured})
    budget = parsing.whole_number("seed", seed, 0, MAX_SEED), parsing.whole_number("steps", steps, 1, MAX_STEPS)
    return RunSpec(env, variant, configured, *budget, arguments, operator)


def _folder(spec: RunSpec, results_dir: object) -> RunFolder:
    if parsing.is_blank(results_dir):
        raise UsageError("results_dir is empty. Give a folder, or None to save nothing.")
    try:
        json.dumps(spec.env_kwargs)
    except TypeError as error:
        raise UsageError(f"To be saved, env_kwargs may hold only numbers, text, lists and mappings: {error}.") from None
    folder = spec.folder(results_path(results_dir))
    if not folder.covers(spec.steps):
        resources.check_writable(folder.work)
    return folder


def _warn_of_limits(spec: RunSpec, task: Task) -> None:
    if task.episode_cap:
        message = f"{spec.env} has no time limit, so its episodes end after {task.episode_cap:,} steps"
        if "episode_cap" not in spec.describe()["overrides"]:
            warnings.warn(f"{message}. Pass episode_cap to change that.", stacklevel=3)
    if isinstance(spec.settings, ACNSettings) and spec.steps <= FEW_GENERATIONS * (stride := costs.stride(spec, task)):
        warnings.warn(
            f"A generation takes {stride:,} steps once episodes reach the time limit, so {spec.steps:,} steps may "
            f"allow only {display.plural(-(-spec.steps // stride), 'generation')}. Give more steps or a smaller "
            "population_size.",
            stacklevel=3,
        )


def _finish(run: Run, folder: RunFolder | None, keep_checkpoint: bool) -> bool:
    """Whether this process made the result. If another holds the run, wait for it."""
    if folder is None:
        run.advance()
        return True
    if folder.is_locked():
        print(f"Waiting for another process that is working in {display_path(folder.path)}.", flush=True)
    with folder.lock():
        if folder.covers(run.spec.steps):
            return False
        run.finish_in(folder, keep_checkpoint=keep_checkpoint)
        return True


def _saved_result(folder: RunFolder, env: object) -> Result:
    record = folder.result()
    assert record is not None
    saved, policy = SavedRun(folder.path, record), load_policy(folder.path) if (folder.path / ACTOR).exists() else None
    return Result(saved.curve, saved.generations, record, folder.path, _for_task(policy, env))


def _for_task(policy: Policy | None, env: object) -> Policy | None:
    """A file can only name its task. The policy in hand can keep the function, and so film itself."""
    if policy and callable(env):
        policy.env = env
    return policy


class _Reporter:
    """Progress after each test."""

    def __init__(self, heading: str) -> None:
        print(heading, flush=True)
        self._board, self._start = display.StatusBoard(), time.monotonic()
        self._first: tuple[float, int] | None = None  # The time and the steps of the first test.

    def __call__(self, run: Run, final: bool = False) -> None:
        now, is_first = time.monotonic(), self._first is None
        then, steps = self._first = self._first or (now, run.env_steps)
        if final or ((is_first or self._board.is_due()) and run.env_steps < run.spec.steps):
            text = f"[{display.duration(now - self._start)}] {display.latest(run.record())}"
            if not final and run.env_steps > steps:
                left = (now - then) * (run.spec.steps - run.env_steps) / (run.env_steps - steps)
                text += f", about {display.duration(left)} left"
            self._board.show(text)
