"""The errors that the library raises on purpose."""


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
