"""Values as people type them. papermill hands over ``[0,1]`` and ``false`` as text, and ``1e6`` as either."""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal, DecimalException
from difflib import get_close_matches
from itertools import islice
from typing import Any

from acn_lib.errors import UsageError

MOST_ITEMS = 2000
_SUFFIXES = {"k": 1_000, "m": 1_000_000}
_YES_OR_NO = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)


def is_blank(value: object) -> bool:
    """Whether a parameter was left unset."""
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "none", "null"))


def unknown(what: str, value: object, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among the known ones, with the nearest that is."""
    names = {name.lower(): name for name in known}
    nearest = get_close_matches(str(value).strip().lower(), names, n=1, cutoff=0)
    choices = f" The choices are {', '.join(names.values())}." if len(names) <= 16 else ""
    return UsageError(f"Unknown {what} {value!r}. Did you mean {names[nearest[0]]!r}?{choices}")


def plain(name: object) -> str:
    """A name as it is compared: in lower case, and with ``-`` and ``_`` alike."""
    return str(name).strip().lower().replace("_", "-")


def choice(what: str, value: object, known: Iterable[str]) -> str:
    """The known name that the value spells."""
    names = {plain(name): name for name in known}
    if plain(value) not in names:
        raise unknown(what, value, names.values())
    return names[plain(value)]


def boolean(what: str, value: object) -> bool:
    """``True``, ``false``, ``yes``, ``0`` and the like."""
    text = str(value).strip().lower()
    if text not in _YES_OR_NO:
        raise UsageError(f"{what} must be True or False, not {value!r}.")
    return _YES_OR_NO[text]


def number(what: str, value: object, low: float, high: float) -> float:
    """A number from ``low`` to ``high``: ``300000``, ``3e5``, ``300_000``, ``300,000``, ``300k``, ``0.3M``."""
    text = str(value).strip().lower()
    if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", text):
        text = re.sub("[, ]", "", text)
    scale = _SUFFIXES.get(text[-1:], 1)
    try:
        exact = Decimal(text if scale == 1 else text[:-1]) * scale
    except DecimalException:
        exact = Decimal("nan")
    if not exact.is_finite():
        raise UsageError(f"{what} must be a number such as 300000, 3e5, 300k or 0.5, not {value!r}.")
    result = float(exact)
    if not low <= result <= high:
        raise UsageError(
            f"{what} must be from {low:,} to {high:,}, not {value!r}. "
            f"The nearest valid value is {min(max(result, low), high):,}."
        )
    return result


def whole_number(what: str, value: object, low: float, high: float) -> int:
    """As `number`, without a fraction."""
    if isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,2}\.\d{3}\s*", value):
        raise UsageError(f"{what}={value} is ambiguous: the point may separate thousands. Write it without.")
    result = number(what, value, low, high)
    if not result.is_integer():
        raise UsageError(f"{what} must be a whole number, not {value!r}. The nearest valid value is {round(result)}.")
    return int(result)


def items(what: str, value: object) -> list[Any]:
    """One value, a list, or text such as ``a,b``, ``a b`` and ``['a', 'b']``, as a list that is not empty."""
    if isinstance(value, str):
        found = re.findall(r"""[^\s,;'"\[\]()]+""", value)
    elif isinstance(value, Iterable):
        found = [item for part in islice(value, MOST_ITEMS + 1) for item in items(what, part)]
    else:
        return [value]
    if not found:
        raise UsageError(f"{what} is empty: give at least one value.")
    if len(found) > MOST_ITEMS:
        raise UsageError(f"{what} has too many values: one call takes up to {MOST_ITEMS:,} runs.")
    return found


def mapping(what: str, value: object) -> dict[str, Any]:
    """A mapping, or text such as ``a=1,b=[2,3]`` or ``{"a": 1}``. Values in ``a=1`` form stay text."""
    if is_blank(value):
        return {}
    if isinstance(value, Mapping):
        return {str(name).strip(): item for name, item in value.items()}
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()
    # A name starts a pair only outside braces, so that a nested mapping stays whole.
    before, *pairs = re.split(r"(?:^|[,;\s])\s*([A-Za-z][\w.-]*)\s*=(?![^{]*})", text)
    if pairs and not before:
        names = pairs[::2]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"{what} gives {repeated[0]} twice.")
        return {name: item.strip(" ,;'\"") for name, item in zip(names, pairs[1::2], strict=True)}
    if isinstance(parsed := literal(text), Mapping):
        return mapping(what, parsed)
    raise UsageError(f"{what} must be a mapping or text such as population_size=10,batch_size=256, not {value!r}.")


def literal(value: Any) -> Any:
    """What a text spells in YAML or Python (``false``, ``1e-3``, ``[1, 2]``, ``None``), or else the text."""
    if not isinstance(value, str):
        return value
    import yaml  # Only here, so that the backends import where it is missing.

    with suppress(SyntaxError, ValueError):
        return ast.literal_eval(value.strip())
    with suppress(yaml.YAMLError):
        return exponents_as_numbers(yaml.safe_load(value))
    return value


def exponents_as_numbers(value: Any) -> Any:
    """YAML reads ``1e-3`` as text. Make it a number, at any depth."""
    if isinstance(value, Mapping):
        return {key: exponents_as_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [exponents_as_numbers(item) for item in value]
    is_exponent = isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", value)
    return float(value) if is_exponent else value
