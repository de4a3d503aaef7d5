"""Which code and which hardware made a run. Nothing here names a person, a host or a path."""

import platform
import re
import subprocess
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import torch
from llvmlite.binding import get_host_cpu_name

from acn_lib.algorithm.context import Backend
from acn_lib.results.record import Row

LIBRARY = Path(__file__).resolve().parents[1]
PACKAGES = ("acn-companion", "torch", "numba", "numpy", "gymnasium", "mujoco")


def machine(backend: Backend) -> Row:
    """What a record says of the process that wrote it."""
    revision, edited = commit()
    tf32 = None if backend.device == "cpu" else torch.backends.cuda.matmul.fp32_precision == "tf32"
    code = {"commit": revision, "uncommitted_edits": edited, "versions": versions()}
    return {"backend": backend.name, "hardware": hardware(backend.device), "tf32": tf32, **code}


@cache
def commit() -> tuple[str | None, bool]:
    """The library's commit if it lies in a checkout, and whether it has uncommitted edits."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=LIBRARY, capture_output=True, text=True, check=True).stdout.strip()

    try:
        git("ls-files", "--error-unmatch", "__init__.py")  # An installed copy may lie inside another project.
        return git("rev-parse", "HEAD"), bool(git("status", "--porcelain", "."))
    except (OSError, subprocess.CalledProcessError):
        return None, False


def versions() -> dict[str, str]:
    installed = [one for name in PACKAGES for one in distributions(name=name)]
    return {"python": platform.python_version()} | {one.name.lower(): one.version for one in installed}


def hardware(device: str = "cpu") -> str:
    """The processor with its microarchitecture, and the GPU if ``device`` is one."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*:\s*(.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = f"{model[1].strip() if model else platform.machine()} ({get_host_cpu_name()})"
    return cpu if device == "cpu" else f"{cpu} with {torch.cuda.get_device_name(device)}"
