"""The named variants: each is an algorithm and the settings in which it departs from the defaults."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from acn_lib.config import parsing
from acn_lib.config.settings import SETTING_NAMES, ACNSettings, Settings, TD3Settings
from acn_lib.errors import UsageError

VARIANTS: dict[str, Settings] = {
    "td3": TD3Settings(),
    "acn": ACNSettings(),
    "acn-fixed": ACNSettings(hidden=(400, 300), growth_probability=0),
    "td3-reinit-optimizer": TD3Settings(reinit_optimizer=True),
    "td3-reinit-target": TD3Settings(reinit_target=True),
    "td3-reinit-both": TD3Settings(reinit_optimizer=True, reinit_target=True),
    # Controls, which the paper lacks.
    "acn-no-growth": ACNSettings(growth_probability=0),
    "acn-no-distill": ACNSettings(distill_updates=0),
    "acn-no-safe-mutation": ACNSettings(safe_mutation_sd=0),
    "acn-no-selection": ACNSettings(tournament_size=1, elite_fraction=0),
    "td3-no-layernorm": TD3Settings(layer_norm=False),
    "td3-small-actor": TD3Settings(hidden=(64,), critic_hidden=(400, 300)),
    # Other readings of what the paper leaves open.
    "acn-no-random-steps": ACNSettings(random_steps=0),
    "acn-no-elite": ACNSettings(elite_fraction=0),
    "acn-full-training": ACNSettings(training_fraction=1),
}

# The variants of each experiment. The controls are ours, and so are td3-64 and td3-small-actor.
EXPERIMENTS = {
    "main_comparison": ("td3", "acn-fixed", "acn"),
    "architecture_grid": ("td3-64", "td3-400", "td3-200-150", "td3", "td3-600-450", "td3-small-actor"),
    "optimizer_reinit": ("td3", "td3-reinit-optimizer", "td3-reinit-target", "td3-reinit-both"),
    "controls": (
        "acn",
        "acn-no-selection",
        "acn-no-growth",
        "acn-no-distill",
        "acn-no-safe-mutation",
        "acn-no-random-steps",
        "acn-no-elite",
        "acn-full-training",
    ),
}

PAPER_TASKS = ("Hopper-v5", "AntNoContact-v5", "HalfCheetah-v5", "HumanoidNoContact-v5", "Walker2d-v5")


def family(env: str) -> str:
    """``Hopper-v5`` without its version."""
    return re.sub(r"-v\d+$", "", env)


def variant(name: object) -> tuple[str, Settings]:
    """A variant's one spelling and its settings. Any ``td3-<width>-<width>…`` is a variant."""
    text = parsing.plain(name)
    if re.fullmatch(r"td3(-\d+)+", text):
        settings = TD3Settings(hidden=tuple(map(int, text.split("-")[1:])))
        return "td3" if settings == TD3Settings() else "-".join(map(str, ("td3", *settings.hidden))), settings
    if text not in VARIANTS:
        raise parsing.unknown("variant", name, [*VARIANTS, *EXPERIMENTS["architecture_grid"]])
    return text, VARIANTS[text]


def configure(
    name: object, overrides: Mapping[str, Any], profile: Mapping[str, Any] | None = None
) -> tuple[str, Settings]:
    """A variant with settings changed by name. Those that only the other algorithm reads are passed over.

    A ``profile``'s changes give way to the overrides, and to the settings that define the variant.
    """
    name, own = variant(name)
    defining = own.differences(type(own)())
    if name == "acn-fixed":  # It stays fixed at any topology.
        del defining["hidden"]
    changes = {key: value for key, value in (profile or {}).items() if key not in defining}
    changes |= {parsing.choice("setting", key, SETTING_NAMES): value for key, value in overrides.items()}
    for kind in (ACNSettings, TD3Settings):  # A bad value is refused even where it is not read.
        kind(**{key: value for key, value in changes.items() if hasattr(kind, key)})
    settings = replace(own, **{key: value for key, value in changes.items() if hasattr(own, key)})
    if clash := sorted(defining.keys() & settings.differences(own).keys()):
        raise UsageError(
            f"The variant {name} is defined by {clash[0]}={defining[clash[0]]}, so that setting cannot be "
            f"changed. Use the variant {own.algorithm} with it."
        )
    return name, settings
