"""A network's shape as numbers and as text, with no need for torch."""

from collections.abc import Sequence
from itertools import pairwise


def parameter_count(sizes: Sequence[int], layer_norm: bool = True) -> int:
    """Parameters of a network whose ``sizes`` are its inputs, hidden widths and outputs."""
    linear = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    return linear + 2 * layer_norm * sum(sizes[1:-1])


def format_topology(hidden: Sequence[int]) -> str:
    """``(400, 300)`` as ``400x300``, which a spreadsheet takes for neither a date nor a number."""
    return "x".join(map(str, hidden))


def parse_topology(text: object) -> tuple[int, ...]:
    """The inverse of `format_topology`."""
    return tuple(int(width) for width in str(text).split("x"))
