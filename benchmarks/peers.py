"""Other libraries' TD3, at our settings but without LayerNorm."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np

from acn_lib.algorithm.replay import Replay
from acn_lib.backends.compiled.simd import LANES
from acn_lib.policy.environments import make_env
from benchmarks import common

BATCH = 100

Trainer = Callable[[int], float]
"""Makes so many updates, and returns their CPU seconds."""


def fill_buffer(model: Any, replay: Replay) -> None:
    """Give a model of SB3 or SBX our transitions, in their order."""
    fields = np.split(replay.rows, np.cumsum(replay.field_sizes)[:-1], axis=1)
    for state, action, reward, alive, next_state in zip(*fields, strict=True):
        model.replay_buffer.add(state, next_state, action, reward, 1 - alive, [{}])


def stable_baselines(name: str, env: str, replay: Replay, hidden: tuple[int, ...]) -> Trainer:
    """SB3 or SBX, which share an interface."""
    # Unless told, JAX uses only half of AVX-512's width.
    os.environ.setdefault("XLA_FLAGS", f"--xla_cpu_prefer_vector_width={32 * LANES}")
    import sbx
    import stable_baselines3
    from stable_baselines3.common.logger import Logger

    kind = sbx.TD3 if name == "SBX" else stable_baselines3.TD3
    options = {"learning_rate": 1e-3, "buffer_size": len(replay), "policy_kwargs": {"net_arch": list(hidden)}}
    model = kind("MlpPolicy", make_env(env, {}), seed=0, device="cpu", **options)
    model.set_logger(Logger(None, []))
    fill_buffer(model, replay)
    return lambda updates: common.cpu_seconds(lambda: model.train(updates, BATCH))


@contextmanager
def rltools(replay: Replay, hidden: tuple[int, ...], library: str) -> Iterator[Trainer]:
    """RLtools, whose hidden layers have one width, on MKL or the system's OpenBLAS. Its first use compiles C++."""
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    variables["RL_TOOLS_FORCE_MKL" if library == "MKL" else "RL_TOOLS_DISABLE_MKL"] = "1"
    if LANES == 16:  # An OpenBLAS that is older than the CPU would not use its AVX-512.
        variables["OPENBLAS_CORETYPE"] = "SkylakeX"
    with tempfile.TemporaryDirectory() as folder:
        np.save(rows := Path(folder) / "rows.npy", replay.rows)
        arguments = map(str, (rows, *replay.field_sizes[:2], hidden[0], len(hidden), library))
        command = [sys.executable, "-m", "benchmarks.rltools_worker", *arguments]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=variables) as worker:

            def train(updates: int) -> float:
                assert worker.stdin and worker.stdout
                print(updates, file=worker.stdin, flush=True)
                said = ""
                for line in worker.stdout:  # RLtools prints there too.
                    if line.startswith("seconds "):
                        return float(line.split()[1])
                    said += line
                raise RuntimeError(f"RLtools has stopped. It needs a C++ compiler and Python's headers.\n{said}")

            yield train
