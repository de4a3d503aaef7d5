"""A name for each group of seeds. Runs whose settings differ never share one, and so are never pooled."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TypeVar

from acn_lib.config import ALGORITHM_VERSION, FIRST_DEFAULTS, parsing
from acn_lib.config.variants import VARIANTS
from acn_lib.errors import UsageError
from acn_lib.results.record import Record, Row

Run = TypeVar("Run", bound=Record)

OF_THE_METHOD = ("contents.mutate", "contents.fitness", "contents.algorithm")


def first_readings(run: Record) -> Row:
    """The values that ACN had before its defaults were revised, if this run has them all."""
    first = FIRST_DEFAULTS.get(run.algorithm, {})
    return first if first.items() <= run.overrides.items() else {}


def written(changes: Row) -> str:
    return ", ".join(f"{k}={v!r}" if k.startswith("env_kwargs.") else f"{k}={v}" for k, v in sorted(changes.items()))


def labels(runs: Sequence[Run], with_readings: bool = True) -> dict[Run, str]:
    """Each run's variant, with the settings that tell it from the others, as in ``td3 (batch_size=100)``."""
    names = {}
    for run, telling in _telling(runs).items():
        details = written(telling | first_readings(run) if with_readings else telling)
        details = ", ".join(filter(None, ["imported" if run.is_imported else "", details]))
        names[run] = f"{run.variant} ({details})" if details else run.variant
    return names


def unlabelled(runs: Sequence[Record]) -> Row:
    """The changes that no label shows, since all runs that could have them do."""
    shared = {k: v for run, telling in _telling(runs).items() for k, v in _changes(run).items() if k not in telling}
    if shared.get("algorithm_version") == ALGORITHM_VERSION:
        del shared["algorithm_version"]
    return {name: value for name, value in shared.items() if not name.startswith("contents.") or name in OF_THE_METHOD}


def _changes(run: Record) -> Row:
    apart = ("imported", *first_readings(run))
    return {name: value for name, value in run.changes.items() if name not in apart}


def _implied(run: Record) -> set[str]:
    """The settings that a run's name states already: its first readings, and those that define its variant."""
    own = VARIANTS.get(run.variant)
    defining = [name for name, value in vars(own).items() if value != getattr(type(own), name)] if own else []
    return {*first_readings(run), *(name for name in defining if name not in run.overrides)}


def _telling(runs: Sequence[Run]) -> dict[Run, Row]:
    """For each run, the changes that some other run lacks, and the defaults that others of its variant change."""
    changes = {run: _changes(run) for run in runs}
    changed = {(run.variant, name) for run in runs for name in changes[run]}
    telling: dict[Run, Row] = {run: {} for run in runs}
    for name in {name for _, name in changed}:
        mixed = [peers for peers in _peers(runs, name) if len({repr(changes[run].get(name)) for run in peers}) > 1]
        for run in chain.from_iterable(mixed):
            values = run.settings | changes[run]
            if (run.variant, name) in changed and name in values:
                telling[run][name] = values[name]
    return telling


def _peers(runs: Sequence[Run], name: str) -> list[list[Run]]:
    """The groups of runs that could share a change: those that read the setting, or that have the same task."""
    is_setting = any(name in run.settings for run in runs)
    is_of_a_task = name.startswith(("env_kwargs.", "contents.")) and name not in OF_THE_METHOD
    groups = defaultdict(list)
    for run in runs:
        if not is_setting or (name in run.settings and name not in _implied(run)):
            groups[run.is_imported, run.env if is_of_a_task else None].append(run)
    return list(groups.values())


def variant_of(text: str, variants: Sequence[str]) -> str:
    """The variant that a name or a label means."""
    for name in (text, text.rpartition("(")[0].strip(), text.partition("(")[0].strip()):
        if name in variants:
            return name
    name = text.partition("(")[0]
    return parsing.choice("variant", "td3" if parsing.plain(name) == "td3-400-300" else name, variants)


def plainest(variant: str, names: Mapping[Run, str]) -> str | None:
    """The label under which a variant is nearest to its defaults."""
    own = [run for run in names if run.variant == variant]
    return names[min(own, key=lambda run: (run.is_imported, len(run.changes)))] if own else None


def find_label(text: str, names: Mapping[Run, str]) -> str:
    """The label that a user means: as it is shown, or a variant with enough of its settings to tell."""
    if text in names.values():
        return text
    variant = variant_of(text, [run.variant for run in names])
    details = "" if text == variant else text.partition("(")[2].removesuffix(")")
    asked = {name: parsing.literal(value) for name, value in parsing.mapping("baseline", details).items()}
    own = [run for run in names if run.variant == variant and asked.items() <= (run.settings | run.changes).items()]
    fewest = min((len(run.changes) for run in own), default=0)
    fitting = {names[run] for run in own if len(run.changes) == fewest}
    if len(fitting) != 1:
        raise UsageError(f"The baseline {text!r} must be one of the labels: {'; '.join(sorted({*names.values()}))}.")
    return fitting.pop()
