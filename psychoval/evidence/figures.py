"""Figures of the classical evidence. Each takes its panels by title."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from psychoval.evidence.change.anchors import SIDES
from psychoval.plotting import COLOURS, MARKERS, panels, series, short_names, styled
from psychoval.results import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Curves = Mapping[str, tuple[pd.DataFrame, Iterable[float]]]
MOST_PRINTED_ITEMS = 20
_MOST_POINTS, _MOST_BINS = 1500, 30
_GUIDE: dict[str, Any] = {"color": "#555555", "linewidth": 0.9}


class Differences(Protocol):
    """Scores (patients, occasions), and the mean and limits of the last occasion's minus the first's."""

    @property
    def scores(self) -> Floats: ...
    @property
    def shift(self) -> float: ...
    @property
    def limit_low(self) -> float: ...
    @property
    def limit_high(self) -> float: ...


def _titled(
    titles: Iterable[str], height: float, columns: int = 2, **sharing: Any
) -> tuple["Figure", list["Axes"]]:
    titles = list(titles)
    figure, axes = panels(len(titles), columns, height, **sharing)
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(fill(title, 90 // min(columns, len(titles))))
    return figure, axes


@styled
def correlation_map(matrix: pd.DataFrame) -> "Figure":
    """The lower triangle. Darker is stronger; negative correlations are orange, and carry their sign."""
    k = len(matrix)
    values = np.where(np.tri(k, k=-1, dtype=bool), matrix.to_numpy(), np.nan)[1:, :-1]
    figure, (panel,) = panels(height=min(1.6 + 0.2 * k, 6.0))
    image = panel.pcolormesh(values, cmap="PuOr", vmin=-1, vmax=1)
    shown = np.arange(0, k - 1, -(-k // 45))
    names = np.array(short_names(matrix.index))
    panel.set_xticks(shown + 0.5, names[shown], rotation=90, fontsize=7)
    panel.set_yticks(shown + 0.5, names[shown + 1], fontsize=7)
    panel.invert_yaxis()
    panel.grid(False)
    printed = np.isfinite(values) if k <= MOST_PRINTED_ITEMS else values < 0
    for row, column in np.argwhere(printed) if k <= 45 else ():
        r = values[row, column]
        text = f"{r:.2f}".replace("0.", ".") if k <= MOST_PRINTED_ITEMS else "\u2212"
        colour = "white" if abs(r) > 0.6 else "black"
        panel.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", size=6.5, c=colour, in_layout=False
        )
    figure.colorbar(image, shrink=0.6, label="Correlation")
    return figure


@styled
def histograms(scores: Mapping[str, Floats], score: str, ends: tuple[float, float] | None) -> "Figure":
    """Each panel's scores, in the same bins. `ends` are the lowest and the highest possible."""
    figure, axes = _titled(scores, 1.9, 3, sharex=True, sharey=True)
    edges = _bins(np.concatenate(list(scores.values())), ends)
    for panel, values in zip(axes, scores.values(), strict=True):
        shares = 100 * np.histogram(values, edges)[0] / len(values)
        panel.stairs(shares, edges, fill=True, facecolor="#bcd9ec", edgecolor=COLOURS[0], linewidth=0.9)
        panel.grid(False, axis="x")
        panel.locator_params(nbins=5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=2)
    for panel in axes[::3]:
        panel.set_ylabel("% of patients")
    figure.supxlabel(score)
    return figure


def _bins(values: Floats, ends: tuple[float, float] | None) -> Floats:
    """Each holds as many possible scores as the next, or else the histogram would look like a comb."""
    low, high = min([values.min(), *(ends or ())]), max([values.max(), *(ends or ())])
    distinct, counts = np.unique(values.round(6), return_counts=True)
    # The commonest scores lie on the scale's own steps, which prorated ones don't.
    common = np.sort(distinct[np.argsort(-counts, kind="stable")[: max(2, len(distinct) // 2)]])
    step = np.diff(common).min() if len(common) > 1 else 1.0
    if len(distinct) <= _MOST_BINS // 2 and len(distinct) > 1:
        step = min(step, np.median(np.diff(distinct)))
    width = step * np.ceil((high - low + step) / step / _MOST_BINS - 1e-6)
    return low - step / 2 + width * np.arange(np.ceil((high - low + step) / width - 1e-6) + 1)


@styled
def bland_altman(agreements: Mapping[str, Differences]) -> "Figure":
    figure, axes = _titled(agreements, 2.4 if len(agreements) > 1 else 3.0, sharey=True)
    for panel, agreement in zip(axes, agreements.values(), strict=True):
        first, last = agreement.scores[:, 0], agreement.scores[:, -1]
        points, counts = np.unique((first + last) / 2 + 1j * (last - first), return_counts=True)
        if len(points) > _MOST_POINTS:
            panel.hexbin((first + last) / 2, last - first, gridsize=35, cmap="Blues", mincnt=1, vmin=0)
        else:
            area = counts * min(12, 90 / counts.max())
            panel.scatter(points.real, points.imag, area, COLOURS[0], alpha=0.6, linewidths=0)
        panel.axhline(0, color="#999999", linewidth=0.6)
        panel.axhline(agreement.shift, **_GUIDE)
        for limit in (agreement.limit_low, agreement.limit_high):
            panel.axhline(limit, linestyle="--", **_GUIDE)
    figure.supxlabel("Mean of the two scores")
    figure.supylabel("Second score minus first")
    return figure


@styled
def boxes(tables: Mapping[str, pd.DataFrame], score: str) -> "Figure":
    """Each group's range, quartiles, median and mean, from tables of the rows of `describe_groups`."""
    tallest = max(len(table) for table in tables.values())
    figure, axes = _titled(tables, min(0.8 + 0.36 * tallest, 8.0 / -(-len(tables) // 2)), sharex=True)
    for panel, table in zip(axes, tables.values(), strict=True):
        places = np.arange(len(table))
        panel.hlines(places, table["minimum"], table["maximum"], zorder=1, **_GUIDE)
        panel.barh(places, table["q3"] - table["q1"], 0.6, table["q1"], color="#bcd9ec", edgecolor=COLOURS[0])
        panel.vlines(table["median"], places - 0.3, places + 0.3, color="black")
        panel.plot(table["mean"], places, "D", color=COLOURS[1], markeredgecolor="white", markersize=5)
        panel.set_yticks(
            places, [f"{fill(row.group, 22)}\nn = {row.n:,}" for row in table.itertuples()], size=7.5
        )
        panel.invert_yaxis()
        panel.use_sticky_edges = False
        panel.grid(False, axis="y")
    figure.supxlabel(score)
    return figure


@styled
def cumulative_curves(curves: Curves, change: str, order: Sequence[str]) -> "Figure":
    """Each panel has a table from `ecdf`, and thresholds to mark. The legend has each panel's n in turn."""
    figure, axes = _titled(curves, _curve_height(curves), sharex=True, sharey=True)
    groups = [group for group in order if any(group in set(table["group"]) for table, _ in curves.values())]
    changes = np.concatenate([table["change"] for table, _ in curves.values()])
    margin = np.ptp(changes) / 40 or 1.0
    for panel, (table, thresholds) in zip(axes, curves.values(), strict=True):
        for group, steps in table.groupby("group", sort=False):
            look = series(groups.index(group))
            x = np.r_[changes.min() - margin, steps["change"], changes.max() + margin]
            share, low, high = (
                100 * np.r_[0, steps[key], steps[key].iloc[-1]] for key in ("share", "ci_low", "ci_high")
            )
            high[0] = 100 - low[-1]
            panel.fill_between(x, low, high, step="post", color=look["color"], alpha=0.08, linewidth=0)
            panel.step(x, share, where="post", **look)
        _mark(panel, thresholds)
        panel.margins(x=0)
    sizes = [table.groupby("group")["n"].first() for table, _ in curves.values()]
    counts = ["; ".join(f"{own[group]:,}" if group in own else "\u2013" for own in sizes) for group in groups]
    labels = [f"{fill(group, 24)}\n{fill(f'(n = {n})', 24)}" for group, n in zip(groups, counts, strict=True)]
    return _finished(figure, axes, labels, change, "Cumulative % of patients")


@styled
def density_curves(curves: Curves, change: str, order: Sequence[str]) -> "Figure":
    """Each panel has a table from `densities`, and thresholds to mark."""
    figure, axes = _titled(curves, _curve_height(curves), sharex=True, sharey=True)
    groups = [group for group in order if any(group in table for table, _ in curves.values())]
    for panel, (table, thresholds) in zip(axes, curves.values(), strict=True):
        for group, density in table.items():
            panel.plot(density.index, density, **series(groups.index(group)))
        _mark(panel, thresholds)
    return _finished(figure, axes, [fill(group, 24) for group in groups], change, "Density")


def _curve_height(curves: Curves) -> float:
    return 2.9 if len(curves) <= 2 else 2.3


def _mark(panel: "Axes", thresholds: Iterable[float]) -> None:
    for threshold in thresholds:
        panel.axvline(threshold, **_GUIDE)


def _finished(figure: "Figure", axes: list["Axes"], labels: list[str], x: str, y: str) -> "Figure":
    from matplotlib.lines import Line2D

    for panel in axes[-2:]:
        panel.set_xlabel(fill(x, 100 // min(len(axes), 2)))
    for panel in axes[::2]:
        panel.set_ylabel(y)
    lines = [Line2D([], [], **series(k)) for k in range(len(labels))]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    rows = -(-len(labels) // (4 if longest <= 16 else 3))
    columns = -(-len(labels) // rows)
    across = sorted(range(len(labels)), key=lambda k: k % columns)  # a legend is filled column by column
    lines, labels = [lines[k] for k in across], [labels[k] for k in across]
    figure.legend(lines, labels, loc="outside lower center", ncols=columns, handlelength=3, columnspacing=1)
    return figure


@styled
def threshold_forest(tables: Mapping[str, pd.DataFrame], change: str, bands: pd.DataFrame) -> "Figure":
    """Thresholds with their intervals, by `method` and `side`, some `filled`. `bands` are shaded."""
    methods = list(pd.concat(tables.values())["method"].sort_values().unique())
    figure, axes = _titled(tables, 1.9 if len(tables) > 2 else 2.3, sharex=True, sharey=True)
    for panel, table in zip(axes, tables.values(), strict=True):
        for k, side in enumerate(SIDES):
            own = table[table["side"] == side]
            places = np.array([methods.index(method) for method in own["method"]]) + 0.24 * k - 0.12
            inside = [COLOURS[k] if used else "white" for used in own["filled"]]
            for band in bands[bands["side"] == side].itertuples():
                panel.axvspan(band.ci_low, band.ci_high, color=COLOURS[k], alpha=0.15, linewidth=0)
            panel.hlines(places, own["ci_low"], own["ci_high"], color=COLOURS[k], linewidth=1)
            panel.scatter(
                own["estimate"], places, 20, inside or None, marker=MARKERS[k], ec=COLOURS[k], zorder=3
            )
        panel.axvline(0, **_GUIDE)
    axes[0].set_yticks(range(len(methods)), methods)
    axes[0].set_ylim(len(methods) - 0.4, -0.6)
    figure.supxlabel(change)
    return figure
