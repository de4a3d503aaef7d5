"""Settings, variants and profiles, with their defaults and ranges, and values as people type them."""

from acn_lib.config.settings import ALGORITHM_VERSION, FIRST_DEFAULTS, SETTING_NAMES, ACNSettings, Settings, TD3Settings

__all__ = ["ALGORITHM_VERSION", "FIRST_DEFAULTS", "SETTING_NAMES", "ACNSettings", "Settings", "TD3Settings"]
