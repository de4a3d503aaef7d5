"""curve.csv and generations.csv, also after a spreadsheet saved them. What is ambiguous is refused."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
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

BLANK = ["", "nan", "NaN", "NA", "n/a", "N/A", "#N/A", "null", "None"]
TOPOLOGY = re.compile(r"\d+(x\d+)* *")
ABOVE_HEADER = re.compile(r"[,;\s]*|#.*|sep=.")  # A blank row, a comment, or Excel's note of the separator.
MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3} *$")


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


def read_table(path: Path, columns: Columns, key: Sequence[str]) -> pd.DataFrame:
    """The table in the order of the columns ``key``, which no two rows may share."""
    with explained(display_path(path)):
        cells = read_cells(read_bytes(path).decode("utf-8-sig"))
        cells.columns = cells.columns.str.lower()
        table = pd.DataFrame({name: read_column(cells, name, kind) for name, kind in columns.items()}, copy=False)
        if (repeated := table.duplicated(list(key))).any():
            raise ValueError(f"line {cells.index[repeated][0]} repeats the {' and '.join(key)} of another")
    return table if table[key[0]].is_monotonic_increasing else table.sort_values(list(key), ignore_index=True)


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Whatever goes wrong in reading becomes an error that names the source."""
    try:
        yield
    except FileNotFoundError:
        raise UsageError(f"The file {source} is missing.") from None
    except UnicodeError:
        raise UsageError(f"{source} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"{source} cannot be read: {str(error).strip()}.") from None


def read_cells(text: str) -> pd.DataFrame:
    """A table as text, indexed by line number."""
    lines = text.replace("−", "-").splitlines()
    top = next((number for number, line in enumerate(lines) if not ABOVE_HEADER.fullmatch(line)), None)
    if top is None:
        raise ValueError("it is empty")
    separator = max(",;\t", key=lines[top].count)
    if separator not in lines[top].strip(separator):
        raise ValueError(f"line {top + 1} must name the columns, but is {lines[top]!r:.80}. Delete any title")
    as_text: Row = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    rows = np.asarray(pd.read_csv(io.StringIO("\n".join(lines)), sep=separator, skiprows=top, header=None, **as_text))
    if separator == ";" or re.search(r"\d,\d", " ".join(rows.flat)):
        _refuse_thousands([text.strip() for text in rows.flat if re.fullmatch(r"-?\d+[.,]\d+ *", text)])
    used = np.flatnonzero((rows != "").any(axis=1))[1:]
    return pd.DataFrame(rows[used], top + used + 1, [name.strip() for name in rows[0]], dtype=object)


def _refuse_thousands(numbers: list[str]) -> None:
    """A point and a comma both count as a decimal mark, so neither may separate thousands."""
    points, commas = ([number for number in numbers if mark in number] for mark in ".,")
    if points and commas:
        raise ValueError(f"it mixes decimal marks ({points[0]} and {commas[0]}). Remove thousands separators")
    if numbers and all(map(MAY_BE_THOUSANDS.match, numbers)):
        raise ValueError(f"the mark in {numbers[0]} may separate thousands. Save it without, or with full decimals")


def read_column(cells: pd.DataFrame, name: str, kind: str) -> Any:
    """A column's text as an array of this type. The error for a bad cell gives its line."""
    if name in CRITIC_COLUMNS and name not in cells:
        return np.full(len(cells), np.nan)
    if cells.columns.tolist().count(name) != 1:
        raise ValueError(f"its header must name {name} once")
    texts = cells[name].tolist()
    values: Any
    if kind == "bool":
        values, what = [{"true": True, "false": False}.get(text.strip().lower()) for text in texts], "True or False"
    elif name.endswith("topology"):
        values, what = [text.strip() if TOPOLOGY.fullmatch(text) else None for text in texts], "like 400x300"
    elif kind == "str":
        values, what = [text.strip().removeprefix("'") or None for text in texts], "a name"
    elif kind == "float":
        values, what = pd.to_numeric([text.replace(",", ".") for text in texts], errors="coerce"), "a finite number"
        values = values if name in OPTIONAL else np.where(np.isinf(values), np.nan, values)
    else:
        values, what = [_whole_number(text) for text in texts], "a whole number with no thousands separator"
    for row in np.flatnonzero(pd.isna(values)).tolist():
        if not (name in OPTIONAL and texts[row] in BLANK):
            raise ValueError(f"on line {cells.index[row]}, {name} is {texts[row]!r}, which is not {what}")
    return pd.array(values, kind)


def _whole_number(text: str) -> int | None:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    is_whole = value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole and not MAY_BE_THOUSANDS.match(text) else None
