"""A task's arguments as they may be written down and shown: with no secret, and no folder of this machine."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

SECRET = r"token|passw|passphrase|secret|credential|auth|cookie|bearer|licen[cs]e|signature|(key|pass|pwd?)(?![a-z])"
SECRET_NUMBER = re.compile(r"(password|pwd|pin|secret|key|token)$", re.IGNORECASE)
PRIVATE_TEXT = re.compile(
    rf"({SECRET})\w*[\"']?\s*[=: ]"  # As in "Bearer abc", or "?token=abc".
    r"|\w@\w|://.*\?"  # An address with a login or a query.
    r"|(?=[a-z]*\d)[a-z\d]{20}"  # It looks like a key.
    r"|(^|[\s=,;\"']|file:|:(?!//)|://(?=/))(/|~|[a-z]:\\)|\b(home|Users)[/\\]",  # A place on this machine.
    re.IGNORECASE,
)


def public(value: Any, name: str = "") -> Any:
    """A file becomes its name, and whatever may be private becomes a digest, so that two values stay apart."""
    if isinstance(value, Mapping):
        return {key: public(part, f"{name}.{key}") for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [public(part, name) for part in value]
    if isinstance(value, os.PathLike):
        return public(os.fspath(value), name)
    if isinstance(value, int) and value > 999 and SECRET_NUMBER.search(name):
        return _hidden(str(value))
    if not isinstance(value, str) or not value or value.startswith("<hidden "):
        return value
    if file := as_file(value):
        return file.name
    if re.search(SECRET, name, re.IGNORECASE) or PRIVATE_TEXT.search(value):
        return _hidden(_from_home(value))
    return value


def portable(arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """Arguments with which a policy's file can make its task again, or None if they would give something away."""
    kept = {name: _from_home(str(value)) if as_file(value) else value for name, value in arguments.items()}
    for name, value in leaves(kept):
        is_nearby = as_file(value) and not re.search(r"^/|\b(home|Users)\b", str(value))
        if not is_nearby and public(value, name) is not value:
            return None
    return kept


def scrubbed(message: str, arguments: Mapping[str, Any]) -> str:
    """An error's message, which may quote the arguments."""
    for name, value in leaves(arguments):
        if (shown := public(value, name)) is not value:
            message = message.replace(str(value), str(shown))
    return _from_home(message)


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every single value at any depth, with the keys that lead to it."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from leaves(part, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part, name)
    else:
        yield name, value


def as_file(value: Any) -> Path | None:
    """The file that a value names, if there is one."""
    path = os.path.expanduser(value) if isinstance(value, str | os.PathLike) else ""  # noqa: PTH111
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113  (Path's methods raise on odd text.)


def _from_home(text: str) -> str:
    return re.sub(rf"(?<![\w/]){re.escape(str(Path.home()))}\b", "~", text)


@cache
def _hidden(text: str) -> str:
    """The digest is slow and short, so that it is no help in guessing a password."""
    return f"<hidden {hashlib.scrypt(text.encode(), salt=b'acn', n=2**14, r=8, p=1).hex()[:6]}>"
