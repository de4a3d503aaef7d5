"""Durations, sizes and counts as people write them."""


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def size(count: float) -> str:
    """A number of bytes."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"


def steps(count: int) -> str:
    """``300k`` or ``2M`` where that is exact."""
    for unit, suffix in ((1_000_000, "M"), (1_000, "k")):
        if count and count % unit == 0:
            return f"{count // unit}{suffix}"
    return f"{count:,}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(heading: str, lines: list[str], most: int) -> str:
    more = [f"and {len(lines) - most} more"] if len(lines) > most else []
    return "\n  ".join([heading, *lines[:most], *more])


def number(value: float) -> str:
    """A return, in whole numbers unless that would leave under two digits."""
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.3g}"


def span(low: float, high: float) -> str:
    """A duration, or a range of them."""
    return " to ".join(dict.fromkeys(map(duration, (low, high))))
