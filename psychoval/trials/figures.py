"""The figures of a simulation study: a panel for each scenario, and one colour for each model."""

from collections.abc import Iterator, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from psychoval.plotting import COLOURS, panels, series, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FAR_OUT = 5  # interquartile ranges beyond a box, from where the axis is compressed
MARGIN = 0.2  # the width of a compressed end, against that of the rest


def _by_scenario(
    frame: pd.DataFrame, height: float, **sharing: Any
) -> tuple["Figure", list[tuple["Axes", pd.DataFrame]]]:
    parts = dict(iter(frame.groupby("scenario", sort=False)))
    columns = 3 if len(parts) in (3, 5, 6, 9) else 4 if len(parts) > 4 else 2
    figure, axes = panels(len(parts), columns, height + 0.8 * (len(parts) <= columns), **sharing)
    for panel, name in zip(axes, parts, strict=True):
        lines = (
            fill(line, 96 // min(columns, len(parts)))
            for line in str(name).replace(": ", ":\n", 1).splitlines()
        )
        panel.set_title("\n".join(lines), fontsize=8)
        panel.locator_params(axis="x", nbins=3 if len(parts) > 2 else 7)
    return figure, list(zip(axes, parts.values(), strict=True))


def _by_model(frame: pd.DataFrame, models: Sequence[str]) -> Iterator[tuple[int, pd.DataFrame]]:
    return ((index, own) for index, model in enumerate(models) if len(own := frame[frame["model"] == model]))


def _legend(figure: "Figure", frame: pd.DataFrame, models: Sequence[str], **look: Any) -> None:
    from matplotlib.lines import Line2D

    shown = [index for index, _ in _by_model(frame, models)]
    lines = [Line2D([], [], **series(index, marker=True) | look) for index in shown]
    figure.legend(lines, [models[index] for index in shown], loc="outside upper center", ncols=4)


@styled
def distributions(frame: pd.DataFrame, value: str, label: str, models: Sequence[str]) -> "Figure":
    """Box plots of `value`, with a dashed line at `true`."""
    shown = [index for index, _ in _by_model(frame, models)]
    figure, parts = _by_scenario(frame, 0.85 + 0.17 * len(shown), sharey=True)
    for panel, part in parts:
        truths, fences = part["true"].dropna(), []
        for index, own in _by_model(part, models):
            colour, place, values = COLOURS[index % len(COLOURS)], shown.index(index), own[value].to_numpy()
            first, median, third = np.percentile(values, [25, 50, 75])
            near = values[np.abs(values - (first + third) / 2) <= 2 * (third - first)]
            near = np.append(near, [first, third])
            panel.hlines(place, near.min(), near.max(), colour, linewidth=0.8)
            panel.barh(place, third - first, 0.6, first, color="white", edgecolor=colour, zorder=2)
            panel.vlines(median, place - 0.3, place + 0.3, colour, zorder=3)
            far = values[(values < near.min()) | (values > near.max())]
            panel.plot(far, np.full(len(far), place), ".", color=colour, markersize=3)
            fences += values[np.abs(values - median) <= (FAR_OUT + 0.5) * (third - first)].tolist() + [
                first,
                third,
            ]
            if own["true"].notna().any():
                panel.vlines(
                    own["true"].iloc[0], place - 0.5, place + 0.5, "black", "dashed", linewidth=0.9, zorder=4
                )
        _show_all(panel, part[value], min([*fences, *truths]), max([*fences, *truths]))
        panel.set_ylim(len(shown) - 0.5, -0.5)
        panel.set_yticks(range(len(shown)), [models[index] for index in shown])
        panel.grid(axis="y", visible=False)
    figure.supxlabel(label)
    return figure


def _show_all(panel: "Axes", values: pd.Series, low: float, high: float) -> None:
    """The axis reaches every value. An end that would flatten the boxes is compressed, and shaded."""
    from matplotlib.ticker import MaxNLocator

    width = (high - low) or 1.0
    least, most = min(values.min(), low), max(values.max(), high)
    far = np.array([low - least, most - high]) > width
    ends = np.where(far, [low, high], [least, most]) + 0.06 * width * np.array([-1, 1])
    if not far.any():
        panel.set_xlim(*ends)
        return
    squeeze = np.where(far, MARGIN * np.ptp(ends) / np.abs([least, most] - ends), 1)

    def stretched(x: np.ndarray, factors: np.ndarray) -> np.ndarray:
        inner = np.clip(x, *ends)
        return np.asarray(inner + (x - inner) * np.where(x < inner, *factors))

    panel.set_xscale(
        "function", functions=(lambda x: stretched(x, squeeze), lambda x: stretched(x, 1 / squeeze))
    )
    limits = np.where(far, ends + 1.2 * ([least, most] - ends), ends)
    for end, limit in zip(ends[far], limits[far], strict=True):
        panel.axvspan(end, limit, color="#e6e6e6", zorder=0)
    ticks = [tick for tick in np.asarray(MaxNLocator(3).tick_values(*ends)) if ends[0] < tick < ends[1]]
    ticks += np.array([least, most])[far].tolist()
    panel.set_xticks(ticks, [f"{tick:.3g}".replace("-", "\u2212") for tick in ticks])
    panel.set_xlim(*limits)


@styled
def power_curves(curves: pd.DataFrame, models: Sequence[str], target: float) -> "Figure":
    figure, parts = _by_scenario(curves, 2.0, sharey=True)
    for panel, part in parts:
        for index, own in _by_model(part, models):
            panel.plot(own["n"], 100 * own["power"], linewidth=1, **series(index))
            points: dict[str, Any] = series(index, marker=True) | {"linestyle": "none"}
            power = 100 * own["simulated"]
            bars = np.minimum(196 * own["simulated_mcse"].to_numpy(), [power, 100 - power])
            panel.errorbar(own["n"], power, bars, elinewidth=0.6, clip_on=False, **points)
        panel.axhline(100 * target, color="grey", linewidth=0.8)
        panel.set(xlim=(0, None), ylim=(0, 103))
    _legend(figure, curves, models)
    figure.supxlabel("Patients randomised to the first arm")
    figure.supylabel("Power (%)")
    return figure


@styled
def residuals_beyond(residuals: pd.DataFrame, models: Sequence[str]) -> "Figure":
    figure, parts = _by_scenario(residuals, 2.0, sharey=True)
    for panel, part in parts:
        for index, own in _by_model(part.sort_values("time"), models):
            look = series(index, marker=True)
            panel.plot(own["time"], 100 * own["beyond_2_sd"], linewidth=0.9, markersize=2.5, **look)
        panel.axhline(4.55, color="grey", linewidth=0.8)
    parts[0][0].set_ylim(bottom=0)
    _legend(figure, residuals, models)
    figure.supxlabel("Time")
    figure.supylabel("Residuals beyond 2 SD (%)")
    return figure


@styled
def example_trials(example: pd.DataFrame, models: Sequence[str]) -> "Figure":
    """A row for each scenario and a column for each arm. Visits are evenly spaced, to make room."""
    cells = dict(iter(example.groupby(["scenario", "arm"], sort=False)))
    figure, axes = panels(len(cells), 2, height=1.75 if len(cells) > 2 else 2.8, sharey="row")
    shown = [index for index, _ in _by_model(example, models)]
    for panel, (names, part) in zip(axes, cells.items(), strict=True):
        observed, times = part[part["model"] == ""], np.unique(part["time"])
        places = np.searchsorted(times, observed["time"])
        panel.fill_between(places, observed["low"], observed["high"], color="#dddddd", linewidth=0)
        panel.plot(places, observed["mean"], color="#555555", linewidth=1)
        for index, own in _by_model(part, models):
            x = np.searchsorted(times, own["time"]) + 0.7 * ((shown.index(index) + 0.5) / len(shown) - 0.5)
            look: dict[str, Any] = series(index, marker=True) | {"linestyle": "none"}
            panel.vlines(x, own["low"], own["high"], look["color"], linewidth=0.6)
            panel.plot(x, own["mean"], markersize=2, **look)
        step = len(times) // 11 + 1
        panel.set_xticks(range(0, len(times), step), [f"{time:.3g}" for time in times[::step]], fontsize=7)
        panel.set_title(fill("; ".join(map(str, names)), 52), fontsize=8)
        panel.grid(axis="x", visible=False)
    _legend(figure, example, models, linestyle="none")
    figure.supxlabel("Time of the visit")
    figure.supylabel("Total score")
    return figure
