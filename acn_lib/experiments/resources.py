"""The cores, memory and disk that this process may really use: Slurm and containers set limits that psutil misses."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from acn_lib.errors import UsageError, is_disk_full

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def memory() -> int:
    """Bytes that new processes can take."""
    limits, own = [psutil.virtual_memory().available], psutil.Process().memory_info().rss
    for folder in _cgroups("memory"):
        limits += [
            limit - own for limit in _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes")
        ]
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "0")).isdigit() and int(megabytes):
        limits.append(int(megabytes) * 2**20 - own)
    return min(limits)


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(_nearest_existing(folder)).free


def check_writable(folder: Path) -> None:
    """Refuse a folder that could not be made or written, leaving nothing behind."""
    existing = _nearest_existing(folder)
    try:
        with tempfile.TemporaryFile(dir=existing) as file:
            file.write(b".")
    except OSError as error:
        remedy = "Free some space" if is_disk_full(error) else "Choose another results_dir"
        raise UsageError(f"Cannot write results to {folder}: {existing}: {error.strerror}. {remedy}.") from None


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.lexists(path))


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's control groups and all above them, in the layouts of versions 1 and 2."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / part for part in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in some files, or none if one is missing or says that there is no limit."""
    try:
        words = [word for file in files for word in file.read_text().split()]
    except OSError:
        return []
    return list(map(int, words)) if all(word.isdigit() for word in words) else []
