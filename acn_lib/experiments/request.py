"""The parameters of notebooks 10 to 12, from what was typed to a list of runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from acn_lib.backends.selection import parse_choice
from acn_lib.config import SETTING_NAMES, parsing
from acn_lib.config.profiles import PROFILES, TINY, blocks_of
from acn_lib.errors import UsageError
from acn_lib.experiments.run import CHECKPOINT_SECONDS, Options
from acn_lib.experiments.spec import MAX_SEED, RunSpec, configure_all
from acn_lib.policy.environments import task_arguments, task_id
from acn_lib.results.files import results_path

MAX_RUNS = 2000

DEFAULTS: dict[str, Any] = {
    "profile": "smoke",
    "envs": None,
    "variants": None,
    "seeds": None,
    "steps": None,
    "overrides": None,
    "dry_run": False,
    "results_dir": None,
    "workers": None,
    "device": "auto",
    "backend": "auto",
    "scheduler": None,
    "keep_checkpoints": False,
    "checkpoint_seconds": CHECKPOINT_SECONDS,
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
    given = DEFAULTS | {
        parsing.choice("parameter", name, DEFAULTS): value
        for name, value in parameters.items()
        if not parsing.is_blank(value)
    }
    profile = parsing.choice("profile", given["profile"], PROFILES)
    automatic = str(given["workers"]).strip().lower() in ("none", "auto")
    return Request(
        experiment,
        profile,
        _specs(experiment, profile, given),
        parsing.boolean("dry_run", given["dry_run"]),
        results_path(given["results_dir"], profile),
        None if automatic else parsing.whole_number("workers", given["workers"], 1, MAX_RUNS),
        given["scheduler"] and str(given["scheduler"]).strip(),
        Options(
            *parse_choice(given["backend"], given["device"]),
            keep_checkpoint=parsing.boolean("keep_checkpoints", given["keep_checkpoints"]),
            checkpoint_seconds=parsing.number("checkpoint_seconds", given["checkpoint_seconds"], 0, 86_400),
        ),
    )


def _specs(experiment: str, profile: str, given: Mapping[str, Any]) -> list[RunSpec]:
    """The profile's runs, with the tasks, variants, seeds and steps that were given in place of its own."""
    blocks, (changes, env_kwargs) = blocks_of(experiment, profile), _split_overrides(given["overrides"])
    envs = blocks[0].envs if given["envs"] is None else [task_id(env) for env in parsing.items("envs", given["envs"])]
    names = blocks[0].variants if given["variants"] is None else parsing.items("variants", given["variants"])
    variants = configure_all(names, changes, changes.pop("mutate", None), TINY if profile == "smoke" else {})
    specs = []
    for env, (name, settings, operator) in product(dict.fromkeys(envs), variants):
        everywhere = blocks[0].envs  # Another task gets what all of these get.
        own = [one for one in blocks if name in one.variants and (env in one.envs or one.envs == everywhere)]
        budgets = {seed: block.steps for block in own or blocks[:1] for seed in block.seeds}
        for seed in budgets if given["seeds"] is None else parse_seeds(given["seeds"]):
            steps = budgets.get(seed, max(budgets.values())) if given["steps"] is None else given["steps"]
            specs.append(RunSpec(env, name, settings, seed, steps, env_kwargs, operator))
    if len(specs) > MAX_RUNS:
        raise UsageError(f"That is {len(specs):,} runs, and one call takes up to {MAX_RUNS:,}. Split it by seeds.")
    return specs


def parse_seeds(value: object) -> list[int]:
    """``0``, ``[0, 1]``, ``0,1,2`` or ``0-4``, which includes both ends."""
    seeds: list[int] = []
    for item in parsing.items("seeds", re.sub(r"\s*(?:-|–|\.\.)\s*", "-", value) if isinstance(value, str) else value):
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
        head, dot, argument = key.partition(".")
        name = parsing.choice("setting", head, (*SETTING_NAMES, "env_kwargs", "mutate"))
        if name == "env_kwargs":
            env_kwargs |= {argument: parsing.literal(item)} if dot else task_arguments(item)
        else:
            changes[name] = item
    return changes, parsing.exponents_as_numbers(env_kwargs)
