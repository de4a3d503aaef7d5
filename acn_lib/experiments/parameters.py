"""The parameters of notebooks 10 to 12, from what was typed to a list of runs."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acn_lib import parsing
from acn_lib.backends.selection import parse_choice
from acn_lib.config import SETTING_NAMES, Settings
from acn_lib.environments import task_arguments, task_id
from acn_lib.errors import UsageError
from acn_lib.experiments.operators import Operator, load_operator
from acn_lib.experiments.profiles import PROFILES, profile_of
from acn_lib.experiments.runner import CHECKPOINT_SECONDS
from acn_lib.experiments.spec import MAX_SEED, MAX_STEPS, RunSpec
from acn_lib.results.folder import results_path
from acn_lib.variants import configure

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
    backend: str
    device: str
    scheduler: str | None
    keep_checkpoints: bool
    checkpoint_seconds: float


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
        *parse_choice(given["backend"], given["device"]),
        given["scheduler"] and str(given["scheduler"]).strip(),
        parsing.boolean("keep_checkpoints", given["keep_checkpoints"]),
        parsing.number("checkpoint_seconds", given["checkpoint_seconds"], 0, 86_400),
    )


def _specs(experiment: str, profile_name: str, given: Mapping[str, Any]) -> list[RunSpec]:
    profile = profile_of(experiment, profile_name)
    envs = profile.envs if given["envs"] is None else [task_id(env) for env in parsing.items("envs", given["envs"])]
    names = profile.variants if given["variants"] is None else parsing.items("variants", given["variants"])
    seeds = None if given["seeds"] is None else parse_seeds(given["seeds"])
    steps = None if given["steps"] is None else parsing.whole_number("steps", given["steps"], 1, MAX_STEPS)
    changes, env_kwargs, operator = _split_overrides(given["overrides"])
    variants = dict(configure(name, changes, profile.overrides) for name in names)
    check_all_are_read([*changes, *(["mutate"] if operator else [])], variants)

    specs = []
    for env in dict.fromkeys(envs):
        for name, settings in variants.items():
            budget, own = (
                profile.exceptions.get(name, profile.budget),
                operator if settings.algorithm == "acn" else None,
            )
            for seed in seeds or budget.seeds:
                specs.append(RunSpec(env, name, settings, seed, steps or budget.steps, env_kwargs, own))
    if len(specs) > MAX_RUNS:
        raise UsageError(f"That is {len(specs):,} runs, and one call takes up to {MAX_RUNS:,}. Split it by seeds.")
    return specs


def parse_seeds(value: object) -> list[int]:
    """``0``, ``[0, 1]``, ``0,1,2`` or ``0-4``, which includes both ends."""
    seeds: list[int] = []
    for item in parsing.items("seeds", re.sub(r"\s*(?:-|–|\.\.)\s*", "-", value) if isinstance(value, str) else value):
        ends = re.fullmatch(r"(\d+)-(\d+)", str(item))
        first, last = (
            parsing.whole_number("A seed", end, 0, MAX_SEED) for end in (ends.groups() if ends else [item] * 2)
        )
        if first > last:
            raise UsageError(f"The seeds {item} run backwards. Did you mean {last}-{first}?")
        if last - first >= MAX_RUNS:
            raise UsageError(f"The seeds {item} are too many: one call takes up to {MAX_RUNS:,} runs.")
        seeds += range(first, last + 1)
    return sorted(set(seeds))


def check_all_are_read(names: Iterable[str], variants: Mapping[str, Settings]) -> None:
    """A setting that no variant reads would be ignored in silence."""
    for name in names:
        probe = "population_size" if name == "mutate" else name
        if not any(hasattr(settings, probe) for settings in variants.values()):
            other = "td3" if next(iter(variants.values())).algorithm == "acn" else "acn"
            raise UsageError(f"{name} applies to {other} and its variants, and has no effect on {', '.join(variants)}.")


def _split_overrides(value: object) -> tuple[dict[str, Any], dict[str, Any], Operator | None]:
    """The settings, the task's arguments and the mutation operator."""
    changes: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    for key, item in parsing.mapping("overrides", value).items():
        head, dot, argument = key.partition(".")
        name = parsing.choice("setting", head, (*SETTING_NAMES, "env_kwargs", "mutate"))
        if name == "env_kwargs":
            env_kwargs |= {argument: parsing.literal(item)} if dot else task_arguments(item)
        else:
            changes[name] = item
    try:
        env_kwargs = parsing.exponents_as_numbers(json.loads(json.dumps(env_kwargs)))
    except TypeError as error:
        raise UsageError(f"env_kwargs may hold only numbers, text, lists and mappings: {error}.") from None
    mutate = changes.pop("mutate", None)
    operator = None if parsing.is_blank(mutate) else load_operator(mutate)
    if operator and not operator.reference:
        raise UsageError(
            f"Each run is a process of its own, which cannot import {operator.name} from a notebook. "
            "Put it in a file and pass mutate=module:function."
        )
    return changes, env_kwargs, operator
