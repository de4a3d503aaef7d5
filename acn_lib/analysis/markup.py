"""Tables for a notebook and as Markdown and LaTeX, in which every name stays plain text."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from acn_lib import display


def readable(value: Any) -> str:
    """Three or four digits, and a dash where there is no number."""
    if pd.isna(value):
        return "–"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return f"{value:z,.0f}" if abs(float(value)) >= 100 or float(value).is_integer() else f"{value:.3g}"


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    budgets = table.filter(regex="(?<!env_)steps$|^budget$")
    budgets = budgets.map(lambda count: count if pd.isna(count) else display.steps(int(count)))
    return table.assign(**budgets).map(readable).rename(columns=lambda name: str(name).replace("_", " "))


@dataclass(frozen=True, repr=False)
class Rounded:
    """A table as a notebook should show it: whole, and readable."""

    table: pd.DataFrame

    def __repr__(self) -> str:
        return _as_text(self.table).to_string(index=False) if len(self.table) else "No runs for this table."

    def _repr_html_(self) -> str:
        return _as_text(self.table).to_html(index=False, border=0, classes="mathjax_ignore")


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_<>|$&~]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))


def to_markdown(table: pd.DataFrame, caption: str) -> str:
    body = _as_text(table).map(escape_markdown).to_markdown(index=False, disable_numparse=True)
    return f"{escape_markdown(caption)}\n\n{body}\n"


def to_latex(table: pd.DataFrame, caption: str) -> str:
    """A float as wide as the text. It needs the packages booktabs and graphicx."""
    tabular = _as_text(table).style.hide().format("{{}}{}", escape="latex").to_latex(hrules=True)
    title = pd.DataFrame([caption]).style.hide().hide(axis=1).format(escape="latex").to_string().strip()
    return f"\\begin{{table}}\n\\caption{{{title}}}\n\\resizebox{{\\linewidth}}{{!}}{{%\n{tabular}}}\n\\end{{table}}\n"
