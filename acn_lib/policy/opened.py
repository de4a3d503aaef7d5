"""Which files a task opens, as Python's audit events tell it. Those that it reads help to decide what it is."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

PYTHONS_OWN = {"_find_and_load", "updatecache"}  # These read source, for an import and for a warning's line.

_opened: ContextVar[dict[Path, bool] | None] = ContextVar("opened", default=None)


@contextmanager
def opened_files() -> Iterator[dict[Path, bool]]:
    """The files that this thread opens in this block, each with whether it was for writing."""
    _listen()
    files: dict[Path, bool] = {}
    before = _opened.set(files)
    try:
        yield files
    finally:
        _opened.reset(before)


@cache
def _listen() -> None:
    def note(event: str, arguments: Any) -> None:
        files = _opened.get() if event == "open" else None
        if files is None or isinstance(arguments[0], int):
            return
        if not any(frame.f_code.co_name in PYTHONS_OWN for frame, _ in walk_stack(sys._getframe())):
            path, writes = Path(os.fsdecode(arguments[0])).resolve(), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            files[path] = files.get(path, False) or writes

    sys.addaudithook(note)
