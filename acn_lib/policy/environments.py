"""From a task's name as people type it to a Gymnasium environment."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
from gymnasium.envs.registration import EnvSpec

from acn_lib.config import parsing
from acn_lib.config.variants import family
from acn_lib.errors import UsageError


def task_id(name: object) -> str:
    """The registered id that ``name`` means: ``hopper`` is ``Hopper-v5``. ``module:Id`` imports the module first."""
    module, colon, wanted = (part.strip() for part in str(name).rpartition(":"))
    if module:
        try:
            import_module(module)
        except ImportError as error:
            raise UsageError(f"The task {name!r} needs the module {module}, which does not import: {error}.") from None
    specs = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    newest = {family(spec.id.lower()): spec.id for spec in specs}
    known = newest | {spec.id.lower(): spec.id for spec in specs}
    found, stem = known.get(wanted.lower()), family(wanted.lower())
    if found is None and stem in newest:
        raise UsageError(f"There is no task {wanted}. Use {newest[stem]}.")
    if found is None:
        hint = f"If a package registers it, name the package too: module:{wanted}."
        nearest = get_close_matches(stem, newest, n=1, cutoff=0)[0]
        raise UsageError(f"Unknown task {name!r}. Did you mean {newest[nearest]!r}? {hint}")
    return f"{module}{colon}{found}"


def task_arguments(value: object) -> dict[str, Any]:
    """``env_kwargs`` from a mapping, whose values stand as they are, or from text."""
    arguments = parsing.mapping("env_kwargs", value)
    return arguments if isinstance(value, Mapping) else {key: parsing.literal(v) for key, v in arguments.items()}


def make_env(env_id: str, arguments: Mapping[str, Any], registration: EnvSpec | None = None) -> gym.Env[Any, Any]:
    """``gymnasium.make``, with errors that say what to do."""
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_on_mujoco_warning)
    model = str(arguments.get("xml_file", ""))
    if model.endswith(".xml") and model[0] not in "./~" and Path(model).exists():
        raise UsageError(f"Gymnasium looks for xml_file={model} among its own models. Write ./{model} for yours.")
    try:
        return gym.make(registration or env_id, disable_env_checker=True, **arguments)
    except (ImportError, gym.error.Error) as error:
        newest = env_id if registration else task_id(family(env_id.rpartition(":")[2]))
        if not env_id.endswith(newest):
            raise UsageError(f"The task {env_id} is retired and no longer loads. Use {newest}.") from None
        raise UsageError(f"The task {env_id} cannot be made: {error}") from None
    except (TypeError, ValueError, OSError) as error:
        if not arguments:
            raise
        raise UsageError(f"The task {env_id} does not accept env_kwargs={dict(arguments)}: {error}") from None


def _on_mujoco_warning(message: str) -> None:
    """MuJoCo would write MUJOCO_LOG.TXT, and on every HalfCheetah about an attribute of Gymnasium's own model."""
    if "settotalmass" not in message:
        warnings.warn(f"MuJoCo: {message}", RuntimeWarning, stacklevel=2)
