"""Reading curve.csv and generations.csv, also after a spreadsheet saved them. What is ambiguous is refused."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from acn_lib.errors import UsageError
from acn_lib.results.folder import GENERATION_COLUMNS, Row, display_path

WHOLE = ("env_steps", "updates", "generation", "id", "actor_parent", "critic_parent")
OPTIONAL = ("actor_parent", "critic_parent", *GENERATION_COLUMNS[-4:])

# For each kind of cell: its pattern, how it is described, and its type in a data frame.
_KINDS: dict[str, tuple[str, str, Any]] = {
    "whole": (r"\d+([.,]00?)?", "a whole number with no thousands separator", "int64"),
    "number": (r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|inf|nan", "a number with no thousands separator", float),
    "topology": (r"\d+(x\d+)*", "a topology such as 400x300", str),
    "flag": (r"(?i)true|false", "True or False", bool),
    "text": (r".+", "a name", str),
}


def _kind(column: str) -> str:
    if column.endswith("topology"):
        return "topology"
    return "whole" if column in WHOLE else {"elite": "flag", "mutation": "text"}.get(column, "number")


def to_frame(rows: Sequence[Row], columns: Sequence[str]) -> pd.DataFrame:
    """Rows as a data frame whose columns have their proper types, even if it is empty."""
    types = {name: "Int64" if name.endswith("_parent") else _KINDS[_kind(name)][2] for name in columns}
    return pd.DataFrame(rows, columns=list(columns)).astype(types)


def read_table(path: Path, columns: Sequence[str], key: Sequence[str]) -> pd.DataFrame:
    """The table in the order of the columns ``key``, which no two rows may share."""
    try:
        cells = _cells(path.read_text("utf-8-sig").splitlines(), columns)
        table = to_frame([_parse(row, line) for line, row in cells.items()], columns)
        _check_decimal_marks(cells)
        if (repeated := table.duplicated(list(key))).any():
            raise ValueError(f"line {list(cells)[repeated.argmax()]} repeats the {' and '.join(key)} of another")
    except FileNotFoundError:
        raise UsageError(f"{display_path(path)} is missing, though its run has finished.") from None
    except UnicodeError:
        raise UsageError(f"{display_path(path)} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (ValueError, csv.Error) as error:
        raise UsageError(f"{display_path(path)} cannot be read: {error}.") from None
    return table.sort_values(key[0], kind="stable", ignore_index=True)


def _cells(lines: list[str], columns: Sequence[str]) -> dict[int, dict[str, str]]:
    """The text of the wanted columns for each line under the header that is not blank."""
    top = next((i for i, line in enumerate(lines) if "env_steps" in line.lower()), None)
    if top is None:
        raise ValueError(f"it has no header with the columns {', '.join(columns)}")
    rows = list(csv.reader(lines[top:], delimiter=max(",;\t", key=lines[top].count), skipinitialspace=True))
    header = [name.strip().lower() for name in rows[0]]
    if faulty := [name for name in columns if header.count(name) != 1]:
        raise ValueError(f"its header must name {faulty[0]} once")
    found = {}
    for line, row in enumerate(rows[1:], top + 2):
        if not "".join(row).strip():
            continue
        if "".join(row[len(header) :]).strip():
            raise ValueError(f"line {line} has more cells than the header, as when commas also serve as decimal marks")
        named = dict(zip(header, row, strict=False))
        found[line] = {name: named.get(name, "").strip().replace("−", "-") for name in columns}
    return found


def _parse(row: dict[str, str], line: int) -> Row:
    parsed: Row = {}
    for name, text in row.items():
        kind = _kind(name)
        pattern, description, _ = _KINDS[kind]
        if not text and name in OPTIONAL:
            parsed[name] = None
        elif not re.fullmatch(pattern, text) or (text in ("inf", "nan") and kind == "number" and name not in OPTIONAL):
            raise ValueError(f"on line {line}, {name} is {text!r}, which is not {description}")
        elif kind in ("whole", "number"):
            parsed[name] = float(text.replace(",", "."))
        else:
            parsed[name] = text.lower() == "true" if kind == "flag" else text
    return parsed


def _check_decimal_marks(cells: dict[int, dict[str, str]]) -> None:
    """In a file with both 1.5 and 1,234, one of the marks separates thousands. With only 1,234 it may."""
    marked = {
        f"{text} on line {line}": text
        for line, row in cells.items()
        for name, text in row.items()
        if _kind(name) == "number" and re.search("[.,]", text)
    }
    examples = [next((where for where, text in marked.items() if mark in text), None) for mark in ".,"]
    if all(examples):
        raise ValueError(f"it mixes decimal marks ({examples[0]} and {examples[1]}). Remove thousands separators")
    if marked and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text) for text in marked.values()):
        raise ValueError(f"the mark in {next(iter(marked))} may separate thousands. Save it with full decimals")
