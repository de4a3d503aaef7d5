"""The look that all figures share: one colour for each variant, a grid of tasks, and files that never vary."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

# From the colour-blind-safe palettes of Okabe and Ito and of Paul Tol.
COLOURS = {
    "td3": "#222222",
    "acn": "#D55E00",
    "acn-fixed": "#0072B2",
    "td3-64": "#332288",
    "td3-400": "#009E73",
    "td3-200-150": "#E69F00",
    "td3-600-450": "#CC79A7",
    "td3-reinit-optimizer": "#56B4E9",
    "td3-reinit-target": "#882255",
    "td3-reinit-both": "#999933",
}
SPARE = ("#44AA99", "#AA4499", "#117733", "#CC6677", "#88CCEE", "#DDCC77", "#661100")
MUTATION_COLOURS = {"initial": "#222222", "safe_mutation": "#999999", "add_nodes": "#0072B2", "add_layer": "#D55E00"}

RC: dict[Any, Any] = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    "font.family": "DejaVu Sans",  # It comes with Matplotlib, so every machine draws the same.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}


def plain(text: object) -> str:
    """A name with dollar signs stays a name."""
    return str(text).replace("$", r"\$")


def colours(labels: Iterable[str], fixed: dict[str, str] = COLOURS) -> dict[str, str]:
    spare = cycle(SPARE)
    return {label: fixed.get(label) or next(spare) for label in dict.fromkeys(labels)}


@contextmanager
def styled(width: float, height: float) -> Iterator[Figure]:
    """A figure to draw on. A notebook shows it once, as a cell's value; a script may call ``plt.show()``."""
    # The first figure starts the backend, whose own settings must outlast ours.
    figure = plt.figure(figsize=(width, height), layout="constrained")
    with mpl.rc_context(RC):
        yield figure
    if "inline" in mpl.get_backend():
        plt.close(figure)


@contextmanager
def task_panels(titles: Sequence[str], legend: list[Artist], caption: str) -> Iterator[tuple[Figure, list[Axes]]]:
    """A panel for each title, three to a row. ``legend`` may be filled meanwhile; it gets a place of its own."""
    columns = min(len(titles) + 1, 3)
    rows = max(-(-len(titles) // columns), 1)
    text = textwrap.fill(caption, 52 * columns)
    with styled(3.4 * columns, 2.7 * rows + 0.16 * (text.count("\n") + 2)) as figure:
        cells = list(figure.subplots(rows, columns, squeeze=False).flat)
        axes, spare = cells[: len(titles)], cells[len(titles) :]
        for ax, title in zip(axes, titles, strict=True):
            ax.set_title(plain(title), loc="left", fontweight="bold")
        yield figure, axes
        for ax in spare:
            ax.set_axis_off()
        if legend and spare:
            spare[0].legend(handles=legend, loc="center")
        elif legend:
            figure.legend(handles=legend, loc="outside upper center", ncols=3)
        figure.supxlabel(text, fontsize=8, x=0.01, ha="left", color="0.25")


def count_axis(ax: Axes, label: str = "Environment steps") -> None:
    """An x-axis that starts at 0 and reads 100k, 200k."""
    ax.set_xlabel(label)
    ax.set_xlim(left=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def to_bytes(figure: Figure, kind: str) -> bytes:
    """The figure as ``png`` or ``pdf``, with no date in it and with fonts that publishers accept."""
    file = io.BytesIO()
    with mpl.rc_context(RC | {"pdf.fonttype": 42}):
        figure.savefig(file, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else None)
    return file.getvalue()
