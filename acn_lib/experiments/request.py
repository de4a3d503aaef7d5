"""The parameters of notebooks 10 to 13, from what was typed to a list of runs."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from acn_lib.backends import parse_choice
from acn_lib.config import SETTING_NAMES, parsing
from acn_lib.config.profiles import PROFILES, TINY, blocks_of, budgets_of
from acn_lib.config.variants import variant
from acn_lib.errors import UsageError
from acn_lib.experiments.run import CHECKPOINT_SECONDS, Options
from acn_lib.experiments.spec import MAX_SEED, RunSpec, configure_all
from acn_lib.policy.environments import task_arguments, task_id
from acn_lib.results.files import results_path

MAX_RUNS = parsing.MOST_ITEMS

DEFAULTS: dict[str, Any] = {
    "profile": "smoke",
    "envs": None,
    "variants": None,
    "seeds": None,
    "steps": None,
    "overrides": None,
    "grid": None,
    "dry_run": False,
    "results_dir": None,
    "workers": None,
    "device": "auto",
    "backend": "auto",
    "scheduler": None,
    "keep_checkpoints": False,
    "checkpoint_seconds": CHECKPOINT_SECONDS,
    "tensorboard": False,
}


@dataclass(frozen=True)
class Request:
    """The parameters, checked and in their own types."""

    experiment: str
    profile: str
    specs: list[RunSpec]
    dry_run: bool
    results_dir: Path
    workers: int | None
    scheduler: str | None
    options: Options


def read_request(experiment: str, **parameters: Any) -> Request:
    named = {parsing.choice("parameter", name, DEFAULTS): value for name, value in parameters.items()}
    given = DEFAULTS | {name: value for name, value in named.items() if not parsing.is_blank(value)}
    profile = parsing.choice("profile", given["profile"], PROFILES)
    backend, device = parse_choice(given["backend"], given["device"])
    options = Options(
        backend=backend,
        device=device,
        keep_checkpoint=parsing.boolean("keep_checkpoints", given["keep_checkpoints"]),
        checkpoint_seconds=parsing.number("checkpoint_seconds", given["checkpoint_seconds"], 0, 86_400),
        tensorboard=parsing.boolean("tensorboard", given["tensorboard"]),
    )
    if options.tensorboard and not find_spec("tensorboard"):
        raise UsageError('tensorboard=True needs its package: pip install ".[tensorboard]" in the checkout.')
    automatic = parsing.plain(given["workers"]) in ("none", "auto")
    return Request(
        experiment=experiment,
        profile=profile,
        specs=_specs(experiment, profile, given),
        dry_run=parsing.boolean("dry_run", given["dry_run"]),
        results_dir=results_path(given["results_dir"], profile),
        workers=None if automatic else parsing.whole_number("workers", given["workers"], 1, MAX_RUNS),
        scheduler=given["scheduler"] and str(given["scheduler"]).strip(),
        options=options,
    )


def _specs(experiment: str, profile: str, given: Mapping[str, Any]) -> list[RunSpec]:
    """The profile's runs, with the tasks, variants, seeds and steps that were given in place of its own."""
    if isinstance(given["steps"], float) and given["steps"] in range(1000):
        raise UsageError(f"steps={given['steps']} is ambiguous, since YAML reads 300.000 so. Write 300 or 300k.")
    blocks = blocks_of(experiment, profile)
    envs, names = blocks[0].envs, [name for block in blocks for name in block.variants]
    if given["envs"] is not None:
        envs = [task_id(env) for env in parsing.items("envs", given["envs"])]
    if given["variants"] is not None:
        names = [variant(name)[0] for name in parsing.items("variants", given["variants"])]
    seeds = None if given["seeds"] is None else parse_seeds(given["seeds"])
    budgets = {(env, name): budgets_of(blocks, env, name, seeds) for env in envs for name in names}

    fixed, axes = parsing.mapping("overrides", given["overrides"]), _axes(given["grid"])
    if both := fixed.keys() & axes.keys():
        raise UsageError(f"{min(both)} is in both overrides and grid. Give it in one.")
    count = sum(map(len, budgets.values())) * math.prod(map(len, axes.values()))
    if count > MAX_RUNS:
        raise UsageError(f"That is {count:,} runs, and one call takes up to {MAX_RUNS:,}. Split it, as by seeds.")

    variants = []
    for values in product(*axes.values()):
        changes, env_kwargs = _split_overrides(fixed | dict(zip(axes, values, strict=True)))
        configured = configure_all(names, changes, TINY if profile == "smoke" else {})
        variants += [fields | {"env_kwargs": env_kwargs} for fields in configured]
    specs = [
        RunSpec(env, seed=seed, steps=steps if given["steps"] is None else given["steps"], **fields)
        for env, fields in product(envs, variants)
        for seed, steps in budgets[env, fields["variant"]].items()
    ]
    return list(dict.fromkeys(specs))  # A variant that does not read the grid's settings runs once.


def _axes(grid: object) -> dict[str, list[Any]]:
    """The values of each name in a grid. One value may itself be a list, such as a topology."""
    axes = {}
    for name, text in parsing.mapping("grid", grid).items():
        values = parsing.literal(text)
        axes[name] = list(values) if isinstance(values, list | tuple) and values else parsing.items(name, values)
    return axes


def parse_seeds(value: object) -> list[int]:
    """``0``, ``[0, 1]``, ``0,1,2`` or ``0-4``, which includes both ends."""
    seeds: list[int] = []
    for item in parsing.items("seeds", re.sub(r"\s*(?:-|–|\.\.)\s*", "-", value) if isinstance(value, str) else value):
        if ":" in str(item):
            raise UsageError(f"Write the seeds {item} as a range with both ends included, such as 0-4.")
        ends = [parsing.whole_number("A seed", end, 0, MAX_SEED) for end in re.split(r"\b-", str(item), maxsplit=1)]
        first, last = ends[0], ends[-1]
        if first > last:
            raise UsageError(f"The seeds {item} run backwards. Did you mean {last}-{first}?")
        if last - first >= MAX_RUNS:
            raise UsageError(f"The seeds {item} are too many: one call takes up to {MAX_RUNS:,} runs.")
        seeds += range(first, last + 1)
    return sorted(set(seeds))


def _split_overrides(value: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings with any operator, and the task's arguments."""
    changes: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    for key, item in parsing.mapping("overrides", value).items():
        head, _, argument = key.partition(".")
        if parsing.plain(head) == "env-kwargs":
            env_kwargs |= {argument: parsing.literal(item)} if argument else task_arguments(item)
        else:
            changes[parsing.choice("setting", key, (*SETTING_NAMES, "env_kwargs", "mutate", "fitness"))] = item
    return changes, parsing.exponents_as_numbers(env_kwargs)
