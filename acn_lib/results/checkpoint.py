"""A run's state on disk, from which it goes on bit for bit.

The replay is stored as immutable segments of new rows, so that a checkpoint costs only what was added since the
last. The state file names the segments and is replaced last; whatever it does not name is then deleted.
"""

import json
import shutil
import zlib
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from acn_lib.algorithm.baseline import Baseline
from acn_lib.algorithm.evolution import Evolution, Individual
from acn_lib.algorithm.mutation import DistillErrors
from acn_lib.algorithm.network import Agent, Floats, Network
from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.td3 import Learner
from acn_lib.errors import UsageError
from acn_lib.results.files import display_path, write_atomically
from acn_lib.results.folder import CHECKPOINT_STATE
from acn_lib.results.history import History, State
from acn_lib.results.record import check_version

CHECKPOINT_FORMAT_VERSION = 3
SEGMENT_BYTES = 2**26  # Reading one back needs this much memory besides the replay.

Tensors = dict[str, Floats]


class Checkpoints:
    """The checkpoint in one folder. Only the holder of the run's lock may use it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._segments: list[dict[str, int]] = []  # Each holds the rows numbered from start to before end.

    def save(self, state: State, history: History) -> None:
        self._save_new_rows(state.replay)
        tensors: Tensors = {}
        contents = {"state": _pack(state, tensors), "history": _pack(history, tensors), "segments": self._segments}
        text = json.dumps(contents)
        metadata = {
            "format_version": str(CHECKPOINT_FORMAT_VERSION),
            "env_steps": str(state.env_steps),
            "contents": text,
            "crc32": str(_checksum(text, tensors)),
        }
        write_atomically(self.folder / CHECKPOINT_STATE, safetensors.numpy.save(tensors, metadata))
        named = {self.folder / CHECKPOINT_STATE, *map(self._path, self._segments)}
        for path in set(self.folder.iterdir()) - named:
            path.unlink()

    def load(self, replay: Any) -> tuple[State, History] | None:
        """The saved state and its history. The rows are put into the empty ``replay``, if one is given."""
        if not (self.folder / CHECKPOINT_STATE).exists():
            return None
        try:
            with safetensors.safe_open(self.folder / CHECKPOINT_STATE, "numpy") as file:
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            check_version(int(metadata["format_version"]), CHECKPOINT_FORMAT_VERSION, self.folder)
            if _checksum(metadata["contents"], tensors) != int(metadata["crc32"]):
                raise ValueError(f"{CHECKPOINT_STATE} fails its checksum")
            contents = json.loads(metadata["contents"])
            self._segments = contents["segments"]
            for segment in self._segments if replay is not None else ():
                self._load_rows(segment, replay)
        except UsageError:
            raise
        except (safetensors.SafetensorError, FileNotFoundError, KeyError, ValueError) as error:
            raise UsageError(
                f"The checkpoint {display_path(self.folder)} is damaged: {error}. Restore that folder from a copy, "
                "or delete it to start this run again. No finished result is affected."
            ) from None
        state, history = _unpack(contents["state"], tensors, replay), History(**contents["history"])
        if history.tested_actor:
            history.tested_actor = _network(contents["history"]["tested_actor"], tensors)
        elif history.tested_steps == state.env_steps:  # Format 1 holds the tested actor only right after its test.
            history.tested_actor = state.actor.copy()
        return state, history

    def remove(self) -> None:
        (self.folder / CHECKPOINT_STATE).unlink(missing_ok=True)  # First, so that no kill leaves a damaged one.
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, segment: dict[str, int]) -> Path:
        return self.folder / f"replay-{segment['start']}-{segment['end']}.f32"

    def _save_new_rows(self, replay: Replay) -> None:
        capacity, oldest = len(replay.rows), replay.added - len(replay)
        self._segments = [segment for segment in self._segments if segment["end"] > oldest]
        start = self._segments[-1]["end"] if self._segments else oldest
        while start < replay.added:
            place = start % capacity
            rows = replay.rows[place : place + min(replay.added - start, 1 + SEGMENT_BYTES // replay.rows[0].nbytes)]
            segment = {"start": start, "end": start + len(rows), "crc32": zlib.crc32(rows.data)}
            write_atomically(self._path(segment), rows.data)
            self._segments.append(segment)
            start = segment["end"]

    def _load_rows(self, segment: dict[str, int], replay: Replay) -> None:
        path = self._path(segment)
        data = path.read_bytes()
        if zlib.crc32(data) != segment["crc32"]:
            raise ValueError(f"{path.name} fails its checksum")
        replay.added = segment["start"]
        replay.add(np.frombuffer(data, np.float32).reshape(segment["end"] - segment["start"], replay.rows.shape[1]))


def _checksum(text: str, tensors: Tensors) -> int:
    crc = zlib.crc32(text.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].data, crc)
    return crc


def _pack(value: Any, tensors: Tensors) -> Any:
    """A state as JSON without its replay. Each array becomes the name under which it is added to ``tensors``."""
    if isinstance(value, np.ndarray):
        tensors[name := str(len(tensors))] = np.ascontiguousarray(value)
        return name
    if isinstance(value, Agent):
        return _pack(value.networks, tensors)
    if is_dataclass(value):
        return {name: _pack(part, tensors) for name, part in vars(value).items() if name != "replay"}
    return [_pack(part, tensors) for part in value] if isinstance(value, list | tuple) else value


def _network(saved: dict[str, Any], tensors: Tensors) -> Network:
    return Network(tuple(saved["sizes"]), tensors[saved["params"]].copy(), saved["layer_norm"], saved["squash"])


def _unpack(packed: dict[str, Any], tensors: Tensors, replay: Replay) -> State:
    def agent(networks: list[dict[str, Any]]) -> Agent:
        return Agent(_network(networks[0], tensors), tuple(_network(critic, tensors) for critic in networks[1:]))

    for one in packed.get("population", ()):
        one["agent"] = agent(one["agent"])
        one["distill_errors"] = DistillErrors(*one["distill_errors"]) if one["distill_errors"] else None
    if "population" in packed:
        return Evolution([Individual(**one) for one in packed.pop("population")], replay, **packed)
    saved = packed["learner"]
    moments = tuple(tensors[name].copy() for name in saved.pop("moments"))
    learner = Learner(agent(saved.pop("agent")), agent(saved.pop("target")), moments, **saved)
    return Baseline(learner, replay, packed["env_steps"])
