"""Which code and which hardware made a run. Nothing here names a person, a host or a path."""

import platform
import re
import subprocess
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[1]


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
    found = {"python": platform.python_version()}
    for package in ("acn-companion", "torch", "numba", "numpy", "gymnasium", "mujoco"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "unknown"
    return found


def hardware(device: str = "cpu") -> str:
    """The processor with its microarchitecture, and the GPU if ``device`` is one."""
    from llvmlite.binding import get_host_cpu_name

    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*:\s*(.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = f"{model[1].strip() if model else platform.machine()} ({get_host_cpu_name()})"
    if device == "cpu":
        return cpu
    import torch

    return f"{cpu} with {torch.cuda.get_device_name(device)}"
