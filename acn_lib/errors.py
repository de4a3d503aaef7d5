"""The errors that the library raises on purpose."""

import errno


class ExplainedError(Exception):
    """An error whose message says it all, so that a notebook shows it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class UsageError(ExplainedError, ValueError):
    """A value or a file cannot be used. The message names the cause and the remedy."""


class SweepError(ExplainedError, RuntimeError):
    """A sweep ended with runs that are not finished."""


class Diverged(ArithmeticError):
    """A run met a reward, an observation or a weight that is not finite."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe_error(error: BaseException) -> str:
    """An error in one line, as the reason of a failed run."""
    text = " ".join(str(error).split())[:1000]
    return text if isinstance(error, ExplainedError) else f"{type(error).__name__}: {text}"
