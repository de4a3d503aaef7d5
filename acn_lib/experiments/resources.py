"""The cores, memory and disk that this process may really use: Slurm and containers set limits that psutil misses."""

import os
import shutil
import tempfile
from pathlib import Path

import joblib
import psutil
from filelock import FileLock

from acn_lib.errors import UsageError, is_disk_full

CONTAINER_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def cores() -> int:
    return min(joblib.cpu_count(), _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or joblib.cpu_count())


def memory() -> int:
    """Bytes that new processes can take."""
    limits = [int(text) for file in CONTAINER_LIMITS if file.exists() and (text := file.read_text().strip()).isdigit()]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * cores():
        limits.append(megabytes * 2**20)
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - own for limit in limits)])


def _slurm(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdigit() else 0


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(_nearest_existing(folder)).free


def check_writable(folder: Path) -> None:
    """Refuse a folder that could not be made, written or locked in, leaving nothing behind."""
    existing = _nearest_existing(folder)
    try:
        with tempfile.TemporaryDirectory(dir=existing) as trial, FileLock(Path(trial, "lock"), timeout=5):
            Path(trial, "file").write_bytes(b".")
    except (OSError, NotImplementedError) as error:
        remedy = "Free some space" if is_disk_full(error) else "Choose a results_dir that takes files and locks (flock)"
        raise UsageError(f"Cannot write results to {folder}: {existing}: {error}. {remedy}.") from None


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.lexists(path))
