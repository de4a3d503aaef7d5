"""The stop button, where it must not simply raise `KeyboardInterrupt`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def handling(number: signal.Signals, handler: Any) -> Iterator[None]:
    """Within the block, a signal goes to ``handler``. Only the main thread gets signals."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A stop takes effect after the block. One in the middle of importing Numba or torch would spoil the kernel."""
    pressed = threading.Event()
    with handling(signal.SIGINT, lambda *_: pressed.set()):
        yield
    if pressed.is_set():
        signal.raise_signal(signal.SIGINT)
