"""The look that all figures share: one colour for each variant, a grid of tasks, and files that never vary."""

import io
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
    "td3-reinit-optimizer": "#56B4E9",
    "td3-reinit-target": "#882255",
    "td3-reinit-both": "#999933",
    "acn-no-selection": "#44AA99",
    "acn-no-growth": "#AA4499",
    "acn-no-distill": "#117733",
    "acn-no-safe-mutation": "#CC6677",
}
SPARE = ("#33BBEE", "#EE3377", "#009988", "#DDAA33", "#661100", "#6699CC", "#997700")
MUTATION_COLOURS = {"initial": "#222222", "safe_mutation": "#999999", "add_nodes": "#0072B2", "add_layer": "#D55E00"}

RC: dict[Any, Any] = {
    "figure.dpi": 115,
    "font.size": 8,
    "lines.linewidth": 1.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}


def plain(text: object) -> str:
    """A name with dollar signs stays a name."""
    return str(text).replace("$", r"\$")


def colours(labels: Iterable[str], fixed: Mapping[str, str] = COLOURS, chosen: Any = None) -> dict[str, Any]:
    """A colour for each label. ``chosen`` holds the user's own, by label or in order."""
    names, spare = list(dict.fromkeys(labels)), cycle(SPARE)
    chosen = chosen if isinstance(chosen, Mapping) else dict(zip(names, chosen or (), strict=False))
    own = {parsing.choice("label in colors", name, names): colour for name, colour in chosen.items()}
    return {name: own.get(name) or fixed.get(name) or next(spare) for name in names}


def _our_style() -> Any:
    """Our settings, wherever the user's Matplotlib style has none of its own."""
    return mpl.rc_context({key: value for key, value in RC.items() if mpl.rcParams[key] == mpl.rcParamsDefault[key]})


@contextmanager
def styled(width: float, height: float) -> Iterator[Figure]:
    """A figure to draw on. A notebook shows it once, as a cell's value; a script may call ``plt.show()``."""
    is_inline = "inline" in mpl.get_backend()
    plt.close(plt.figure())  # The first figure starts the backend, whose own settings must outlast ours.
    with _our_style():
        yield (figure := plt.figure(figsize=(width, height), layout="constrained"))
    if is_inline:
        plt.close(figure)


@contextmanager
def panels(
    titles: Sequence[str], caption: str, columns: int = 3, given: Any = None, ylabel: str = ""
) -> Iterator[tuple[Any, list[Axes]]]:
    """A panel for each title, and one legend for all that gets a label. Axes that are ``given`` get just that."""
    if given is not None:
        if len(axes := list(np.ravel(given))) < len(titles):
            raise UsageError(
                f"axes has {len(axes)} panels, and there are {len(titles)} tasks. Choose some with tasks=."
            )
        for ax, title in zip(axes, titles, strict=False):
            ax.set(title=plain(title), ylabel=ylabel)
        yield axes[0].figure, axes[: len(titles)]
        axes[0].legend(*_legend(axes), fontsize="small")
        return
    columns = min(parsing.whole_number("columns", columns, 1, 100), max(len(titles), 1))
    rows, width = max(-(-len(titles) // columns), 1), COLUMN_INCHES if columns == 1 else PAGE_INCHES
    with styled(width, 1) as figure:
        cells = list(figure.subplots(rows, columns, squeeze=False).flat)
        axes, spare = cells[: len(titles)], cells[len(titles) :]
        for place, (ax, title) in enumerate(zip(axes, titles, strict=True)):
            ax.set_title(plain(title), loc="left", fontweight="bold", fontsize="medium")
            ax.set_ylabel("" if place % columns else ylabel)
        yield figure, axes
        for ax in spare:
            ax.set_axis_off()
        (handles, labels), line = _legend(axes), mpl.rcParams["font.size"] / 60  # In inches.
        across, text = 1 if columns == 1 else 3, textwrap.fill(plain(caption), int(2.6 * width / line))
        if labels and spare and columns <= 3:
            spare[0].legend(handles, labels, loc="center", fontsize="small").set_in_layout(False)
            labels = []
        elif labels:
            figure.legend(handles, labels, loc="outside upper center", ncols=across, fontsize="small")
        if text:
            figure.supxlabel(text, fontsize="small", x=0.01, ha="left")
        lines = len(text.splitlines()) + -(-len("\n".join(labels).splitlines()) // across)
        figure.set_figheight(rows * (np.clip(0.6 * width / columns, 1.1, 1.7) + 6.5 * line) + lines * line)


def _legend(axes: Sequence[Axes]) -> tuple[list[Any], list[str]]:
    found = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    return list(found.values()), list(found)


def _inches(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def annotate(ax: Axes, text: str) -> None:
    """Put a few small lines between a panel's title and its data."""
    size = 0.8 * ax.xaxis.label.get_fontsize()  # type: ignore[operator]
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, int(135 * _inches(ax) / size) + 2)]
    ax.annotate(plain("\n".join(lines)), (0, 1), (0, 2), "axes fraction", "offset points", fontsize=size, va="bottom")
    ax.set_title(ax.get_title(), pad=5 + 1.2 * size * len(lines))


def count_axis(ax: Axes, label: str = "Environment steps") -> None:
    """An x-axis that starts at 0 and reads 100k, 200k."""
    ax.set(xlabel=label, xlim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(4 if _inches(ax) > 1.5 else 2, steps=[1, 1.5, 2, 2.5, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def to_bytes(figure: Figure, kind: str, dpi: float = 200) -> bytes:
    """The figure as ``png`` or ``pdf``, with no date in it and with fonts that publishers accept."""
    file = io.BytesIO()
    with _our_style(), mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None)
    return file.getvalue()
