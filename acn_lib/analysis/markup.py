"""Tables for a notebook and as CSV, Markdown and LaTeX, in which every name stays plain text."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "×": r"$\times$"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After a line break, these would be read as its arguments.
}


def readable(value: Any) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and np.isnan(value)):
        return "–"
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer):
        return str(value)
    return f"{value:,.0f}" if abs(float(value)) >= 100 or float(value).is_integer() else f"{value:.3g}"


@dataclass(frozen=True, repr=False)
class Rounded:
    """A table as a notebook should show it: whole, with three or four digits, and a dash where there is no number."""

    table: pd.DataFrame

    def __repr__(self) -> str:
        return (
            self.table.map(readable).to_string(index=False) if len(self.table) else "There are no runs for this table."
        )

    def _repr_html_(self) -> str | None:
        return (
            self.table.map(readable).to_html(index=False, border=0, classes="mathjax_ignore")
            if len(self.table)
            else None
        )


def to_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run a text that starts like a formula, so such a one gets a leading apostrophe."""
    safe = table.map(lambda cell: f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell)
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_<>|$&~]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))


def escape_latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))


def _rows(table: pd.DataFrame) -> list[list[str]]:
    header = [str(name).replace("_", " ") for name in table.columns]
    return [header, *([readable(cell) for cell in row] for row in table.astype(object).to_numpy())]


def _is_number(table: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]


def to_markdown(table: pd.DataFrame, caption: str) -> str:
    header, *body = (f"| {' | '.join(map(escape_markdown, row))} |" for row in _rows(table))
    rule = "|" + "".join("---:|" if number else "---|" for number in _is_number(table))
    return "\n".join([escape_markdown(caption), "", header, rule, *body, ""])


def to_latex(table: pd.DataFrame, caption: str) -> str:
    """A float as wide as the text. It needs the packages booktabs and graphicx."""
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in _rows(table))
    columns = "".join("r" if number else "l" for number in _is_number(table))
    opening = [r"\begin{table}", rf"\caption{{{escape_latex(caption)}}}", r"\resizebox{\linewidth}{!}{%"]
    tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*opening, *tabular, r"\end{tabular}}", r"\end{table}", ""])
