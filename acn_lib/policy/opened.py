"""Which files a task opens, as Python's audit events tell it. Those that it reads help to decide what it is."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Any

_listeners: list[dict[Path, bool]] = []


@contextmanager
def opened_files() -> Iterator[dict[Path, bool]]:
    """The files that are opened in this block, each with whether it was for writing."""
    _listen()
    _listeners.append({})
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def is_importing(frame: FrameType | None) -> bool:
    return any(caller.f_code.co_name == "_find_and_load" for caller, _ in walk_stack(frame))


@cache
def _listen() -> None:
    def note(event: str, arguments: Any) -> None:
        if event != "open" or not _listeners or isinstance(arguments[0], int) or is_importing(sys._getframe()):
            return
        path, writes = Path(os.fsdecode(arguments[0])).resolve(), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        _listeners[-1][path] = _listeners[-1].get(path, False) or writes

    sys.addaudithook(note)
