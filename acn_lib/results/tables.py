"""curve.csv and generations.csv, also after a spreadsheet saved them. What is ambiguous is refused."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from acn_lib.errors import UsageError
from acn_lib.results.files import display_path, read_bytes
from acn_lib.results.record import Row

Columns = Mapping[str, str]
"""Each column's type in a data frame."""

DISTILL_COLUMNS = ("actor_distill_before", "actor_distill_after", "critic_distill_before", "critic_distill_after")
CRITIC_COLUMNS = ("critic_value", "td_error")  # Format 1 lacks them.
OPTIONAL = ("actor_parent", "critic_parent", *DISTILL_COLUMNS, *CRITIC_COLUMNS)
CURVE_COLUMNS = {
    **dict.fromkeys(["env_steps", "updates"], "int64"),
    **dict.fromkeys(["cpu_seconds", "wall_seconds", "test_return", "test_return_sd"], "float"),
    "actor_topology": "str",
    **dict.fromkeys(CRITIC_COLUMNS, "float"),
}
IMPORTED = {"env_steps": "int64", "test_return": "float"}
GENERATION_COLUMNS = {
    **dict.fromkeys(["generation", "env_steps", "id"], "int64"),
    **dict.fromkeys(["actor_parent", "critic_parent"], "Int64"),
    **dict.fromkeys(["mutation", "actor_topology", "critic_topology"], "str"),
    "fitness": "float",
    "elite": "bool",
    **dict.fromkeys(DISTILL_COLUMNS, "float"),
}


def to_frame(rows: Sequence[Row] | pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Rows as a data frame whose columns have their proper types, even if it is empty."""
    table = pd.DataFrame(rows, columns=list(columns))  # An imported curve has no count of updates.
    return table.astype(
        {name: "float" if kind == "int64" and table[name].hasnans else kind for name, kind in columns.items()}
    )


def to_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run a text that starts like a formula, so such a one gets a leading apostrophe."""
    safe = table.replace(r"^([=+@-])", r"'\1", regex=True)
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")


def read_table(path: Path, columns: Columns, key: Sequence[str], headings: Mapping[str, str] = {}) -> pd.DataFrame:
    """The table in the order of the columns ``key``, which no two rows may share. ``headings`` has other names."""
    try:
        lines = read_bytes(path).decode("utf-8-sig").replace("−", "-").splitlines()
        cells = _cells(lines, headings.get(key[0], key[0]))
        for name, pattern in headings.items():
            cells.columns = cells.columns.str.replace(f"^(?:{pattern})$", name, regex=True)
        table = pd.DataFrame({name: _values(cells, name, kind) for name, kind in columns.items()})
        if (repeated := table.duplicated(list(key))).any():
            raise ValueError(f"line {repeated.idxmax()} repeats the {' and '.join(key)} of another")
    except (FileNotFoundError, IsADirectoryError):
        raise UsageError(f"The file {display_path(path)} is missing.") from None
    except UnicodeError:
        raise UsageError(f"{display_path(path)} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except ValueError as error:
        raise UsageError(f"{display_path(path)} cannot be read: {str(error).strip()}.") from None
    return table.sort_values(key[0], kind="stable", ignore_index=True)


def _cells(lines: list[str], a_column: str) -> pd.DataFrame:
    """The text under the header, with decimal points, indexed by line number."""
    header = re.compile(rf'(^|[,;\t])[ "]*({a_column})[ "]*([,;\t]|$)', re.IGNORECASE)
    top = next((i for i, line in enumerate(lines) if header.search(line)), None)
    if top is None:
        raise ValueError("it has no header row that names its columns, such as env_steps and test_return")
    separator, text = max(",;\t", key=lines[top].count), "\n".join(lines[top:])
    numbers = re.findall(r'\d+\.\d+|(?<=")-?\d+,\d+' if separator == "," else r"\d+[.,]\d+", text)
    point, comma = (next((number for number in numbers if mark in number), None) for mark in ".,")
    if point and comma:
        raise ValueError(f"it mixes decimal marks ({point} and {comma}). Remove thousands separators")
    if numbers and all(re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", number) for number in numbers):
        raise ValueError(f"the mark in {numbers[0]} may separate thousands. Save it without, or with full decimals")
    as_text: Row = {"dtype": object, "keep_default_na": False, "na_values": [""], "skipinitialspace": True}
    table: Any = pd.read_csv(io.StringIO(text), sep=separator, header=None, skip_blank_lines=False, **as_text)
    table.columns, table.index = pd.Index(table.iloc[0].str.strip().str.lower()), table.index + top + 1
    table = table.iloc[1:].dropna(how="all")
    return table.replace(r"(?<=\d),(?=\d)", ".", regex=True) if comma else table


def _values(cells: pd.DataFrame, name: str, kind: str) -> pd.Series:
    if name in CRITIC_COLUMNS and name not in cells:
        return pd.Series(np.nan, cells.index)
    if list(cells).count(name) != 1:
        raise ValueError(f"its header must name {name} once")
    text: Any = cells[name].fillna("")
    if kind == "bool":
        values, what = text.str.strip().str.lower().map({"true": True, "false": False}), "True or False"
    elif name.endswith("topology"):
        values, what = text.str.extract(r"^(\d+(?:x\d+)*)\s*$")[0], "a topology such as 400x300"
    elif kind == "str":
        values, what = text.str.extract(r"^'?(.*\S)")[0], "a name"
    else:
        values, what = pd.to_numeric(text, errors="coerce"), "a number" if kind == "float" else "a whole number"
        values = values if name in OPTIONAL else values.where(np.isfinite(values))
        values = values if kind == "float" else values.where(values % 1 == 0)
    if (bad := values.isna() & ~text.isin(["", "nan"] if name in OPTIONAL else [])).any():
        raise ValueError(f"on line {bad.idxmax()}, {name} is {text[bad.idxmax()]!r}, which is not {what}")
    return values.astype(kind)
