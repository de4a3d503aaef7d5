"""A trained actor in its task's own units, and the one file that stores it."""

import json
import warnings
import zlib
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from torch.nn import functional

from acn_lib.algorithm.network import Floats, Network
from acn_lib.algorithm.task import Interface
from acn_lib.config import parsing
from acn_lib.config.topology import parameter_count
from acn_lib.errors import UsageError
from acn_lib.policy import spaces
from acn_lib.policy.playing import GIVE_A_LIMIT, Source, episode_return, opened
from acn_lib.policy.video import write_video
from acn_lib.results.files import to_json, write_atomically
from acn_lib.results.folder import ACTOR
from acn_lib.results.privacy import portable
from acn_lib.results.record import check_version

POLICY_FORMAT_VERSION = 3


class _Clip(torch.nn.Module):
    """Clips each input to limits of its own, which no standard layer does."""

    def __init__(self, limits: list[list[float]]) -> None:
        super().__init__()
        self.limits = torch.nn.Buffer(torch.tensor(limits, dtype=torch.float32))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.clamp(self.limits[0], self.limits[1])


class Policy:
    """``policy(observation)`` is the noiseless action, for one observation or a batch of them."""

    def __init__(
        self,
        network: Network,
        interface: Interface,
        env: Source = None,
        env_kwargs: Mapping[str, Any] | None = None,
        limits: list[list[float]] | None = None,
    ) -> None:
        self.limits = limits  # The lowest and the highest observation, if the task clipped them in training.
        self.network, self.env, self.env_kwargs = network, env, dict(env_kwargs or {})
        self.interface = Interface(interface.observation_space, interface.action_space)
        self.episode_cap: int | None = getattr(interface, "episode_cap", None)  # Where training cut endless episodes.
        self._clip = _Clip(limits) if limits else None
        self._layers = network.layers(torch.from_numpy(network.params))

    @property
    def topology(self) -> tuple[int, ...]:
        """The widths of the hidden layers."""
        return self.network.hidden

    @property
    def observation_size(self) -> int:
        """How many numbers a flattened observation has."""
        return self.interface.state_size

    def __repr__(self) -> str:
        task = f" for {self.env}" if isinstance(self.env, str) else ""
        return f"<Policy{task}: hidden layers {list(self.topology)}, {self.network.params.size:,} parameters>"

    def __call__(self, observation: Any) -> NDArray[Any]:
        """`Network.forward`, with the layers sliced once and no copy kept for gradients."""
        x = torch.from_numpy(self._states(observation))
        x = self._clip.forward(x) if self._clip else x
        for weight, bias, gain, shift in self._layers[:-1]:
            x = functional.linear(x, weight, bias)
            x = (x if gain is None else torch.layer_norm(x, gain.shape, gain, shift)).relu_()
        return self.interface.action(functional.linear(x, *self._layers[-1][:2]).tanh_().numpy())

    def _states(self, observation: Any) -> Floats:
        space = self.interface.observation_space
        with suppress(KeyError, IndexError, TypeError, ValueError):
            if spaces.is_single(space, observation):
                return self.interface.state(observation)
            return spaces.flatten_batch(space, observation)
        given = f"an array of shape {observation.shape}" if hasattr(observation, "shape") else f"{observation!r:.80}"
        raise UsageError(
            f"The policy takes one observation from {space} or a batch of them, not {given}. "
            "Note that env.reset() returns the observation together with an info dictionary."
        )

    def to_torch(self) -> torch.nn.Sequential:
        """A torch module, from flat observations (``gymnasium.spaces.flatten``) to actions.

        Its last linear layer is fixed: it maps tanh's range to the task's bounds.
        """
        modules: list[torch.nn.Module] = [_Clip(self.limits)] if self.limits else []
        for layer in self.network.layers():
            modules.append(_filled(torch.nn.Linear, layer.weight.shape[::-1], layer.weight, layer.bias))
            if layer.gain is not None:
                modules.append(_filled(torch.nn.LayerNorm, layer.gain.shape, layer.gain, layer.shift))
            modules.append(torch.nn.ReLU())
        box, size = self.interface.action_space, self.interface.action_size
        low, high = box.low.astype(np.float64).ravel(), box.high.astype(np.float64).ravel()
        to_bounds = _filled(torch.nn.Linear, (size, size), np.diag((high - low) / 2), (high + low) / 2)
        modules[-1:] = [torch.nn.Tanh(), to_bounds.requires_grad_(False)]
        if len(box.shape) > 1:
            modules.append(torch.nn.Unflatten(-1, box.shape))
        return torch.nn.Sequential(*modules)

    def evaluate(self, episodes: int = 10, env: Source = None, seed: int = 0) -> NDArray[np.float64]:
        """The returns of fresh noiseless episodes, which start from the seeds ``seed``, ``seed + 1`` and so on."""
        count = parsing.whole_number("episodes", episodes, 1, 1_000_000)
        first = parsing.whole_number("seed", seed, 0, 2**32)
        with opened(*self._task(env), self.interface) as task:
            outcomes = [episode_return(task, self, first + number, self.episode_cap) for number in range(count)]
        if env is not None and any(was_cut for _, was_cut in outcomes):
            message = f"An episode was cut after {self.episode_cap:,} steps, as in training. {GIVE_A_LIMIT}"
            warnings.warn(message, stacklevel=2)
        return np.array([total for total, _ in outcomes])

    def record(self, path: str | PathLike[str], env: Source = None, seed: int = 0, steps: int = 300) -> Path:
        """Film up to ``steps`` steps of an episode as .mp4, .webm or .gif. No display is needed."""
        return write_video(Path(path).expanduser(), self, self.interface, *self._task(env), seed, steps)

    def _task(self, env: Source) -> tuple[Source, dict[str, Any]]:
        """The task to play and its arguments, which belong only to the policy's own."""
        return (self.env, self.env_kwargs) if env is None else (env, {})

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the policy as one safetensors file, which `load_policy` reads."""
        file = Path(path).expanduser()
        if file.is_dir():
            raise UsageError(f"{file} is a folder. Give the name of a file, such as policy.safetensors.")
        write_atomically(file, self.to_bytes())
        return file

    def to_bytes(self) -> bytes:
        """The file's contents. Equal policies give equal bytes."""
        env_kwargs = None  # Without them, the task cannot be made again from the file alone.
        with suppress(TypeError):
            env_kwargs = json.loads(json.dumps(portable(self.env_kwargs))) if isinstance(self.env, str) else None
        description = {
            "format_version": POLICY_FORMAT_VERSION,
            "sizes": self.network.sizes,
            "crc32": zlib.crc32(self.network.params.tobytes()),
            "layer_norm": self.network.layer_norm,
            "observation_space": spaces.describe(self.interface.observation_space),
            "action_space": spaces.describe(self.interface.action_space, bounds=True),
            "env": None if env_kwargs is None else self.env,
            "env_kwargs": env_kwargs,
            "episode_cap": self.episode_cap,
            "limits": self.limits,
        }
        return safetensors.numpy.save(_tensors(self.network), {"acn_policy": to_json(description)})


def load_policy(path: str | PathLike[str]) -> Policy:
    """Read a policy's file, or the one in a run's folder."""
    file = Path(path).expanduser()
    file = file / ACTOR if file.is_dir() else file
    if not file.is_file():
        raise UsageError(f"There is no policy at {file}.")
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            description = json.loads((stored.metadata() or {})["acn_policy"])
            check_version(description["format_version"], POLICY_FORMAT_VERSION, file)
            sizes, layer_norm = tuple(description["sizes"]), description["layer_norm"]
            network = Network(sizes, np.zeros(parameter_count(sizes, layer_norm), np.float32), layer_norm, True)
            for name, view in _tensors(network).items():
                view[:] = stored.get_tensor(name).reshape(view.shape)
        if description["format_version"] > 1 and zlib.crc32(network.params.tobytes()) != description["crc32"]:
            raise ValueError("its weights fail their checksum")
        interface = Interface(*(spaces.rebuild(description[f"{kind}_space"]) for kind in ("observation", "action")))
        policy = Policy(network, interface, description["env"], description["env_kwargs"], description.get("limits"))
        policy.episode_cap = description.get("episode_cap")
        return policy
    except UsageError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{file} is damaged, or is not a policy that acn_lib saved ({error!r}).") from None


def _tensors(network: Network) -> dict[str, Floats]:
    return {
        f"layers.{depth}.{name}": view
        for depth, layer in enumerate(network.layers())
        for name, view in layer._asdict().items()
        if view is not None
    }


def _filled(
    kind: type[torch.nn.Module], sizes: tuple[int, ...], weight: NDArray[Any], bias: NDArray[Any]
) -> torch.nn.Module:
    """A layer with these parameters, made without drawing on torch's global random numbers."""
    module = torch.nn.utils.skip_init(kind, *sizes)
    module.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return module
