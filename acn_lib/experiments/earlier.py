"""Stored runs that have a run's name and settings, but not its fingerprint."""

import json
import math
from pathlib import Path

import numpy as np

from acn_lib.algorithm.context import Context
from acn_lib.algorithm.rollout import noiseless_returns, random_policy_return
from acn_lib.backends import make_backend
from acn_lib.errors import Diverged
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy import normalisers
from acn_lib.policy.actor import load_policy
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.checkpoint import Checkpoints
from acn_lib.results.folder import ACTOR, RunFolder
from acn_lib.results.record import Record

PARTS = {
    "contents.code": "the task's code or values",
    "contents.files": "a file that the task reads",
    "contents.model": "the task's MuJoCo model",
    "contents.trial": "what the task does in a trial",
    "contents.algorithm": "acn_lib's algorithm",
    "mutate": "the operator",
    "fitness": "the fitness",
}


def find_folder(spec: RunSpec, task: CheckedTask, results_dir: Path) -> tuple[RunFolder, str]:
    """The run's folder. If it is new only because something was edited, also a sentence that says what."""
    own, edits = spec.folder(results_dir), []
    if own.latest() or not (spec.contents or spec.functions):
        return own, ""
    for path in sorted(own.path.parents[1].glob(f"{spec.variant}-????????/{own.path.name}")):
        record = RunFolder(path).latest()
        if record is None or record.env != spec.env:  # Long names may share a folder.
            continue
        changed = differences(record, spec.record())
        is_unsigned = record.format_version < 3 and all(name.startswith("contents.") for name in changed)
        if not changed or (is_unsigned and "algorithm" not in spec.contents and _repeats(path, record, spec, task)):
            return RunFolder(path), ""
        if is_unsigned or set(changed) <= PARTS.keys():
            edits.append("the task" if is_unsigned else in_words(changed))
    if not edits:
        return own, ""
    return own, f"A stored run of {spec} differs in {min(edits, key=len)}, so this is a new run."


def differences(one: Record, other: Record) -> list[str]:
    first, second = (json.loads(json.dumps(record.changes)) for record in (one, other))
    return [name for name in first | second if first.get(name) != second.get(name)]


def in_words(changed: list[str]) -> str:
    return " and ".join(PARTS.get(name, name) for name in changed)


def _repeats(path: Path, record: Record, spec: RunSpec, task: CheckedTask) -> bool:
    """Formats 1 and 2 have no fingerprint. Such a run is this one if its last test gives the same on today's task."""
    if spec.functions or record.test_return is None:
        return False
    if loaded := Checkpoints(RunFolder(path).checkpoint).load(None):
        history = loaded[1]
        actor, steps, wanted = history.tested_actor, history.tested_steps, history.latest.get("test_return")
    else:
        actor = load_policy(path).network if (path / ACTOR).exists() else None
        steps, wanted = record.env_steps, record.test_return
    if actor is None or steps is None or wanted is None or (actor.sizes[0], actor.sizes[-1]) != task.sizes:
        return False
    context = Context(task, spec.settings, make_backend(), spec.seed)
    try:
        with normalisers.frozen(task.env):
            tested, at_random = np.mean(noiseless_returns(actor, context, steps)), random_policy_return(context)
    except Diverged:
        return False
    is_same_at_random = record.random_return is None or math.isclose(at_random, record.random_return, abs_tol=1e-4)
    return is_same_at_random and math.isclose(tested, wanted, rel_tol=1e-4)
