"""Figures of a bank."""

from collections.abc import Mapping
from textwrap import fill
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from psychoval.plotting import PANEL_TITLE, panels, series, short_names, styled
from psychoval.results import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

THETA = np.linspace(-4, 4, 81)
MOST_TRACED = 12
TILE_WIDTH, TILE_HEIGHT = 8.8, 1.5  # with the gaps, in units of theta and of probability


class Traced(Protocol):
    """What trace lines need of a bank."""

    @property
    def names(self) -> list[str]: ...
    def category_curves(self, theta: Floats) -> dict[str, pd.DataFrame]: ...


@styled
def trace_lines(bank: Traced, names: list[str] | None = None) -> "Figure":
    """The items are tiles of one pair of axes, which draws in a fraction of the time of a pair each."""
    items = {name: own for name, own in bank.category_curves(THETA).items() if names is None or name in names}
    scores = sorted({level for curves in items.values() for level in curves.columns.tolist()})
    # Each of many scores is unlikely at any theta, so their own curves would lie flat on top of each other.
    if many := len(scores) > MOST_TRACED:
        scores = [scores[round(place)] for place in np.linspace(0, len(scores) - 1, 7)[1:-1]]
        items = {
            name: pd.DataFrame({cut: own.loc[:, own.columns >= cut].sum(axis=1) for cut in scores})
            for name, own in items.items()
        }
    titles = dict(zip(bank.names, short_names(bank.names, 36), strict=True))
    figure, panel, lefts, bottoms = _tiles([fill(titles[name], 20) for name in items])
    for index, score in enumerate(scores):
        tiles = [
            np.c_[left + THETA, bottom + own[score]]
            for left, bottom, own in zip(lefts, bottoms, items.values(), strict=True)
            if score in own
        ]
        points = np.vstack([part for tile in tiles for part in (tile, [np.nan, np.nan])])
        panel.plot(*points.T, linewidth=1.1, label=str(score), **series(index))
    figure.legend(
        loc="outside upper center",
        ncols=min(len(scores), 7),
        title="Item score of at least" if many else "Item score",
    )
    panel.set(xlabel="Theta", ylabel="Probability")
    return figure


def _tiles(titles: list[str]) -> tuple["Figure", "Axes", Floats, Floats]:
    """A tile for each title, with theta across and a probability up; and the origin of each."""
    columns = min(len(titles), 4 if len(titles) <= 16 else 5)
    row, column = np.divmod(np.arange(len(titles)), columns)
    lefts, bottoms = TILE_WIDTH * column, -TILE_HEIGHT * row
    figure, (panel,) = panels(height=0.8 + 1.25 * (row[-1] + 1))
    thetas, shares, ends = np.array([-3, 0, 3]), np.array([0, 0.5, 1]), THETA[[0, -1]]
    for colour, width, at_thetas, at_shares in (
        ("#e6e6e6", 0.6, thetas, shares),
        ("black", 0.8, ends[:1], [0]),
    ):
        look: dict[str, Any] = {"color": colour, "linewidth": width, "zorder": 1}
        for theta in at_thetas:
            panel.vlines(lefts + theta, bottoms, bottoms + 1, **look)
        for share in at_shares:
            panel.hlines(bottoms + share, lefts + ends[0], lefts + ends[1], **look)
    for title, left, bottom in zip(titles, lefts, bottoms, strict=True):
        panel.text(left, bottom + 1.03, title, ha="center", va="bottom", size=8, gid=PANEL_TITLE)
    panel.set_xticks(np.add.outer(lefts[:columns], thetas).ravel(), ["\u22123", "0", "3"] * columns)
    panel.set_yticks(np.add.outer(bottoms[::columns], [0, 1]).ravel(), ["0", "1"] * (row[-1] + 1))
    panel.set(xlim=(ends[0] - 0.05, lefts.max() + ends[1]), ylim=(bottoms[-1] - 0.02, 1.02), frame_on=False)
    panel.tick_params(labelsize=7)
    panel.grid(False)
    return figure, panel, lefts, bottoms


@styled
def score_curves(curves: Mapping[str, pd.DataFrame]) -> "Figure":
    """The test characteristic curve, the test information and the standard error, of each score."""
    figure, axes = panels(3, columns=3, height=2.5)
    labels = {
        "expected": "Expected sum score",
        "information": "Test information",
        "se": "Standard error of theta",
    }
    for panel, (column, label) in zip(axes, labels.items(), strict=True):
        for index, table in enumerate(curves.values()):
            panel.plot(table["theta"], table[column], **series(index))
        panel.set(xlabel="Theta", title=label, xticks=[-4, -2, 0, 2, 4])
    axes[1].set_ylim(0)
    axes[2].set_ylim(0, 1.5)
    if len(curves) > 1:
        figure.legend(axes[0].lines, list(curves), loc="outside upper center", ncols=min(len(curves), 5))
    return figure


@styled
def information_panels(curves: Mapping[str, pd.DataFrame], enough: float) -> "Figure":
    """The test information of many scales, a small panel each, on one axis."""
    few = len(curves) <= 3
    figure, axes = panels(len(curves), 3 if few else 5, 2.2 if few else 1.35, sharex=True, sharey=True)
    for panel, name, table in zip(axes, short_names(curves, 36), curves.values(), strict=True):
        panel.plot(table["theta"], table["information"], **series(0))
        panel.axhline(enough, color="grey", linestyle="--", linewidth=0.8)
        panel.set_title(fill(name, 20), size=8, y=1, pad=2)
    axes[0].set(xticks=[-3, 0, 3], ylim=(0, None))
    figure.supxlabel("Theta")
    figure.supylabel("Information")
    return figure
