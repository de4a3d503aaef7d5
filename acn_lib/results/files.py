"""Where results lie, and how a file is written so that no interruption leaves half of it."""

import errno
import json
import os
import re
import time
from pathlib import Path

from acn_lib.config import parsing


def project_root() -> Path:
    """The checkout: the one that holds this library, or else the working directory's, or else that folder."""
    candidates = (Path(__file__).resolve().parents[2], Path.cwd(), *Path.cwd().parents)
    return next((path for path in candidates if (path / "notebooks/10_run_main_comparison.ipynb").exists()), Path.cwd())


def results_path(results_dir: object, profile: str = "desk") -> Path:
    """``results_dir`` as an absolute path. None means ``results/<profile>`` in the checkout.

    A relative path starts at the working directory, except that ``results/…`` from the checkout's
    ``notebooks/`` means the checkout's results, as it does from the root.
    """
    if parsing.is_blank(results_dir):
        return project_root() / "results" / profile
    path = Path(str(results_dir).strip()).expanduser()
    if path.parts[:1] == ("results",) and Path.cwd() == project_root() / "notebooks":
        return project_root() / path
    return path.resolve()


def display_path(path: Path) -> str:
    """A path that `results_path` reads back: a short one within the checkout's results, and otherwise in full."""
    return str(path.relative_to(project_root()) if path.is_relative_to(project_root() / "results") else path)


def to_json(value: object, indent: int | None = None) -> str:
    """JSON has no word for infinity, but 1e999 is a valid number that is read as that."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return re.sub(r'("(?:[^"\\]|\\.)*")|Infinity', lambda found: found[1] or "1e999", text)


def read_bytes(path: Path) -> bytes:
    """On NFS, a file that another host has just replaced is stale for a moment."""
    for pause in (0.1, 0.5, 2):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            time.sleep(pause)
    return path.read_bytes()


def write_atomically(path: Path, contents: bytes | memoryview, shared: bool = False) -> None:
    """Replace a file, durably and in one step. It is ``shared`` if no lock keeps other writers away."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial" if shared else f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
