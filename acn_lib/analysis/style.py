"""What all figures share: one colour for each variant, a grid of panels, and files that never vary.

Fonts, lines and frames are left to Matplotlib's settings, so that a user's own style decides them.
"""

import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from acn_lib.config import parsing
from acn_lib.errors import UsageError

COLUMN_INCHES, PAGE_INCHES = 3.3, 7

# From the colour-blind-safe palettes of Okabe and Ito and of Paul Tol.
COLOURS = {
    "td3": "#222222",
    "acn": "#D55E00",
    "acn-fixed": "#0072B2",
    "td3-64": "#332288",
    "td3-400": "#009E73",
    "td3-200-150": "#E69F00",
    "td3-600-450": "#CC79A7",
    "td3-small-actor": "#88CCEE",
    "td3-reinit-optimizer": "#56B4E9",
    "td3-reinit-target": "#882255",
    "td3-reinit-both": "#999933",
    "acn-no-selection": "#44AA99",
    "acn-no-growth": "#AA4499",
    "acn-no-distill": "#117733",
    "acn-no-safe-mutation": "#CC6677",
    "acn-no-random-steps": "#6699CC",
    "acn-no-elite": "#997700",
    "acn-full-training": "#661100",
}
SPARE = ("#33BBEE", "#EE3377", "#009988", "#DDAA33", "#004488", "#994455", "#777777")
MUTATION_COLOURS = {"initial": "#222222", "safe_mutation": "#999999", "add_nodes": "#0072B2", "add_layer": "#D55E00"}


def plain(text: object) -> str:
    """A name that stays text: Matplotlib would read dollar signs as maths, and hide one that starts with ``_``."""
    name = str(text).replace("$", r"\$")
    return f" {name}" if name.startswith("_") else name


def colours(labels: Iterable[str], fixed: Mapping[str, str] = COLOURS, chosen: Any = None) -> dict[str, Any]:
    """A colour for each label: the ``chosen`` one, or for the first label of a variant its own, or a spare one."""
    names, spare = list(dict.fromkeys(labels)), cycle(SPARE)
    label_of = {name.partition(" (")[0]: name for name in reversed(names)} | {name: name for name in names}
    chosen = chosen if isinstance(chosen, Mapping) else dict(zip(names, chosen or (), strict=False))
    found = {label_of[name]: colour for name, colour in fixed.items() if name in label_of}
    for name, colour in chosen.items():
        found[label_of.get(name) or label_of[parsing.choice("label in colors", name, label_of)]] = colour
    return {name: found[name] if name in found else next(spare) for name in names}


def is_restyled() -> bool:
    """Whether the user has changed how Matplotlib draws."""
    drawing = [key for key in mpl.rcParams if "." in key]  # The others choose a backend.
    return any(mpl.rcParams[key] != mpl.rcParamsDefault[key] for key in drawing)


@contextmanager
def styled(width: float, height: float) -> Iterator[Figure]:
    """A figure to draw on. A notebook shows it once, as a cell's value; a script may call ``plt.show()``."""
    figure = plt.figure(figsize=(width, height), layout="constrained")
    yield figure
    if "inline" in mpl.get_backend():
        plt.close(figure)


@contextmanager
def panels(
    titles: Sequence[str], caption: str, ylabel: str = "", columns: int = 3, given: Any = None
) -> Iterator[tuple[Any, dict[str, Axes]]]:
    """A panel for each title, and one legend for all that gets a label. Axes that are ``given`` get just that."""
    if given is not None:
        if len(cells := list(np.ravel(given))) < len(titles):
            raise UsageError(
                f"axes has {len(cells)} panels, and there are {len(titles)} tasks. Choose some with tasks=."
            )
        for ax, title in zip(cells, titles, strict=False):
            ax.set(title=plain(title), ylabel=ylabel)
        yield cells[0].figure, dict(zip(titles, cells, strict=False))
        cells[0].legend(*_legend(cells), fontsize="small")
        return
    columns = min(parsing.whole_number("columns", columns, 1, 100), len(titles) or 1)
    rows, width = math.ceil(len(titles) / columns) or 1, COLUMN_INCHES if columns == 1 else PAGE_INCHES
    points = mpl.rcParams["font.size"]
    with styled(width, 1) as figure:
        cells = list(figure.subplots(rows, columns, squeeze=False).flat)
        for place, (ax, title) in enumerate(zip(cells, titles, strict=False)):
            heading = textwrap.fill(plain(title), int(125 * width / columns / points) + 3)
            ax.set_title(heading, loc="left", fontweight="bold", fontsize="small" if columns <= 3 else "xx-small")
            ax.set_ylabel("" if place % columns else ylabel)
            ax.tick_params(labelsize="small" if columns <= 3 else "xx-small")
        yield figure, dict(zip(titles, cells, strict=False))
        for ax in cells[len(titles) :]:
            ax.set_axis_off()
        if columns > 3:  # One label for a whole row.
            for ax in cells[: columns // 2] + cells[columns // 2 + 1 :]:
                ax.set_xlabel("")
        text = textwrap.fill(plain(caption), int(185 * width / points), break_on_hyphens=False)
        if text:
            figure.supxlabel(text, fontsize="x-small", x=0.01, ha="left")
        lines = len(text.splitlines()) + _place_legend(figure, columns, len(titles) < len(cells))
        figure.set_figheight(rows * (np.clip(0.6 * width / columns, 1.1, 1.7) + points / 12) + lines * points / 85)


def _place_legend(figure: Figure, columns: int, has_spare_panel: bool) -> int:
    """In the spare panel if it fits there, and otherwise on top. Gives the lines of text that the figure needs more."""
    handles, labels = _legend(figure.axes)
    lines, points = "\n".join(labels).splitlines(), mpl.rcParams["font.size"]
    if not labels:
        return 0
    if has_spare_panel and columns <= 3 and len(lines) * points <= 120 and max(map(len, lines)) * points <= 330:
        figure.axes[-1].legend(handles, labels, loc="center", fontsize="x-small", frameon=False).set_in_layout(False)
        return 0
    across = 1 if columns == 1 else 3
    figure.legend(handles, labels, loc="outside upper center", ncols=across, fontsize="x-small", frameon=False)
    return 2 * math.ceil(len(lines) / across)


def _legend(axes: Sequence[Axes]) -> tuple[list[Any], list[str]]:
    found = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    return list(found.values()), [label.strip() for label in found]


def annotate(ax: Axes, lines: Sequence[str]) -> None:
    """Put a few small lines between a panel's title and its data."""
    size = min(0.7 * mpl.rcParams["font.size"], float(ax.get_xticklabels()[0].get_fontsize()))
    width = int(120 * ax.bbox.width / ax.figure.dpi / size)
    lines = [part for line in lines for part in textwrap.wrap(plain(line), width + 2, break_long_words=False)]
    ax.annotate("\n".join(lines), (0, 1), (0, 2), "axes fraction", "offset points", fontsize=size, va="bottom")
    ax.set_title(ax.get_title(), pad=5 + 1.33 * size * len(lines))


def count_axis(ax: Axes, label: str = "Environment steps") -> None:
    """An x-axis of whole numbers that starts at 0 and reads 100k, 200k."""
    ax.set(xlabel=label, xlim=(0, max(ax.get_xlim()[1], 1)))
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def to_bytes(figure: Figure, kind: str, dpi: float = 200) -> bytes:
    """The figure as ``png`` or ``pdf``, with no date in it and with fonts that publishers accept."""
    file = io.BytesIO()
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None)
    return file.getvalue()
