"""Tables for a notebook and as Markdown and LaTeX, in which every name stays plain text."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from acn_lib import display

LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def readable(value: Any) -> str:
    """Three or four digits, and a dash where there is no number."""
    if pd.isna(value):
        return "–"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return f"{value:z,.0f}" if abs(float(value)) >= 100 or float(value).is_integer() else f"{value:.3g}"


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    if "steps" in table:
        table = table.assign(steps=table.steps.map(lambda count: display.steps(int(count)), na_action="ignore"))
    spaced = {name: name.replace("_", " ") for name in table if isinstance(name, str) and name.isidentifier()}
    return table.map(readable).rename(columns=spaced).rename_axis(columns=None)


@dataclass(frozen=True, repr=False)
class Rounded:
    """A table as a notebook should show it: whole, and readable."""

    table: pd.DataFrame
    if_empty: str = "This folder has no runs for this table."

    def __repr__(self) -> str:
        return _as_text(self.table).to_string(index=False) if len(self.table) else self.if_empty

    def _repr_html_(self) -> str | None:
        return (
            _as_text(self.table).to_html(index=False, border=0, classes="mathjax_ignore") if len(self.table) else None
        )


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_<>|$&~]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))


def to_markdown(table: pd.DataFrame, caption: str) -> str:
    body = _as_text(table).map(escape_markdown).to_markdown(index=False, disable_numparse=True)
    return f"{escape_markdown(caption)}\n\n{body}\n"


def to_latex(table: pd.DataFrame, caption: str, label: str) -> str:
    """One float, which needs no package."""
    escapes, text = str.maketrans(LATEX), _as_text(table)
    cells = [list(map(str, text)), *text.to_numpy().tolist()]
    rows = [" & ".join(f"{{{cell.translate(escapes)}}}" for cell in row) + r" \\" for row in cells]
    start = [r"\begin{table}", r"\centering\footnotesize", rf"\caption{{{caption.translate(escapes)}}}"]
    start += [rf"\label{{{label}}}", r"\medskip", rf"\begin{{tabular}}{{{'l' * text.shape[1]}}}"]
    return "\n".join([*start, r"\hline", rows[0], r"\hline", *rows[1:], r"\hline", r"\end{tabular}", "\\end{table}\n"])
