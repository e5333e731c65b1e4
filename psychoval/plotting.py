"""One look for every figure: safe for colour-blind readers, and readable in grey."""

import math
import os
import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

from psychoval.fonts import lend_fonts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

P = ParamSpec("P")

PAGE_WIDTH = 6.5  # inches of text on a portrait page
# Okabe and Ito's palette. Series differ by dash and marker too, which survive grey printing.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 3)))
PANEL_TITLE = "title"  # the gid of a text that heads a part of one pair of axes
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # spares a search for what a title might overlap
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "figure.labelsize": 8.5,
    "text.parse_math": False,  # a dollar sign in a user's label is text
}


def styled(draw: Callable[P, "Figure"]) -> Callable[P, "Figure"]:
    """Run a function that draws a figure under the house style."""

    @wraps(draw)
    def draw_in_style(*args: P.args, **kwargs: P.kwargs) -> "Figure":
        import matplotlib

        with matplotlib.rc_context(STYLE):
            figure = draw(*args, **kwargs)
            lend_fonts(figure)
            return figure

    return draw_in_style


def panels(
    count: int = 1, columns: int = 1, height: float = 3.2, **sharing: Any
) -> tuple["Figure", list["Axes"]]:
    """A page-wide figure with `count` panels; `height` is inches a row."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(PAGE_WIDTH, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    for panel in axes[:count]:
        panel.locator_params(nbins=6 if columns == 1 else 5)  # most of the time to draw goes on ticks
        panel.spines[:].set_in_layout(False)  # they lie within the ticks' labels, and are slow to measure
    return figure, axes[:count]


def series(index: int, marker: bool = False) -> dict[str, Any]:
    """Line properties of the index-th series."""
    look = {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}
    return look | {"marker": MARKERS[index % len(MARKERS)]} if marker else look


def short_names(names: Iterable[object], width: int = 24) -> list[str]:
    """Labels that fit. If some name is too long, all are numbered in order and lose their common start."""
    texts = list(map(str, names))
    if all(len(text) <= width for text in texts):
        return texts
    common = re.sub(r"[^ _.]*$", "", os.path.commonprefix(texts)) if len(texts) > 1 else ""
    numbered = [f"{place}. {text.removeprefix(common)}" for place, text in enumerate(texts, 1)]
    return [text if len(text) <= width else text[: width - 1].rstrip() + "…" for text in numbered]
