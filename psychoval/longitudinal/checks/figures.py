"""Figures of longitudinal models, each drawn from one table."""

from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from psychoval.data.levels import label
from psychoval.plotting import COLOURS, panels, series, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GREY = "#555555"


@styled
def predictive_check(table: pd.DataFrame, time: str, score: str = "Score") -> "Figure":
    groups = table.groupby("group", sort=False)
    figure, axes = panels(len(groups), 3 if len(groups) != 4 else 2, 2.7, sharex=True, sharey=True)
    for axis, (group, rows) in zip(axes, groups, strict=True):
        for percentile, line in rows.groupby("percentile"):
            x, middle = _positions(axis, line["time"], table["time"]), percentile == 50
            name = "median" if middle else "5th and 95th percentiles"
            axis.fill_between(
                x,
                line["ci_low"],
                line["ci_high"],
                color=COLOURS[int(middle)],
                alpha=0.3,
                lw=0,
                label=f"Simulated {name}",
            )
            style = "o-" if middle else "o--"
            axis.plot(x, line["observed"], style, color="black", lw=1, ms=3, label=f"Observed {name}")
        axis.set(title=label(group), xlabel=time)
    figure.supylabel(score)
    legend_below(figure, axes[0], 2)
    return figure


@styled
def observed_means(table: pd.DataFrame, time: str, score: str) -> "Figure":
    figure, (axis,) = panels(height=3)
    arms = table.groupby("arm", sort=False)
    for k, (arm, rows) in enumerate(arms):
        x = _positions(axis, rows["time"], table["time"])
        dodge = (k - (len(arms) - 1) / 2) * 0.008 * np.ptp(x)
        errors = rows["mean"] - rows["ci_low"]
        axis.errorbar(
            x + dodge, rows["mean"], errors, capsize=2, elinewidth=0.8, label=label(arm), **series(k, True)
        )
    axis.set(xlabel=time, ylabel=score)
    legend_below(figure, axis, 3)
    return figure


@styled
def differences(table: pd.DataFrame, score: str) -> "Figure":
    models, arms = list(table["model"].unique()), table.groupby(["arm", "reference"], sort=False)
    figure, axes = panels(len(arms), 2, 0.9 + 0.24 * len(models), sharex=True, sharey=True)
    for axis, ((arm, reference), rows) in zip(axes, arms, strict=True):
        y = [models.index(model) for model in rows["model"]]
        axis.axvline(0, color=GREY, lw=0.8)
        axis.errorbar(rows["estimate"], y, xerr=error_bars(rows), fmt="o", color=COLOURS[0], capsize=2)
        axis.set_yticks(range(len(models)), models)
        title = fill(f"{label(arm)} minus {label(reference)}", 28 if len(arms) > 1 else 56)
        axis.set(title=title, ylim=(len(models) - 0.5, -0.5))
    figure.supxlabel(f"Difference in {score}")
    return figure


@styled
def differences_over_time(table: pd.DataFrame, time: str, score: str) -> "Figure":
    """A panel for each model, and a line for each arm."""
    models, arms = table.groupby("model", sort=False), list(table["arm"].unique())
    when = "time" if table["time"].notna().all() else "visit"
    across = 3 if len(models) <= 12 else 5
    figure, axes = panels(len(models), across, 2.6 if len(models) <= 3 else 1.8, sharex=True, sharey=True)
    for axis, (model, own) in zip(axes, models, strict=True):
        axis.axhline(0, color=GREY, lw=0.8)
        for arm, rows in own.groupby("arm", sort=False):
            x, k = _positions(axis, rows[when], table[when]), arms.index(arm)
            x = x + (k - (len(arms) - 1) / 2) * 0.02 * np.ptp(x)
            errors, name = error_bars(rows), f"{arm} minus {rows['reference'].iloc[0]}"
            axis.errorbar(
                x, rows["estimate"], errors, capsize=2, elinewidth=0.8, label=name, **series(k + 1, True)
            )
        axis.set(title=fill(model, 24 if len(models) <= 12 else 14))
    for axis in axes[-across:]:
        axis.set_xlabel(time)
    figure.supylabel(f"Difference in {score}")
    legend_below(figure, axes[0], 2)
    return figure


@styled
def residual_spread(table: pd.DataFrame, time: str) -> "Figure":
    """The 5th, 50th and 95th percentiles of the NPDE in bins of time, a panel for each model."""
    return _by_model(table, "time", ["low", "median", "high"], [-1.645, 0, 1.645], time, "NPDE")


@styled
def residual_sd(table: pd.DataFrame) -> "Figure":
    labels = "The patient's own prediction", "SD of PIWRES"
    return _by_model(table, "individual_prediction", ["sd"], [1], *labels)


def _by_model(
    table: pd.DataFrame, x: str, lines: list[str], expected: list[float], x_label: str, y_label: str
) -> "Figure":
    models = table.groupby("model", sort=False)
    figure, axes = panels(len(models), 3 if len(models) <= 12 else 5, 1.7, sharex=True, sharey=True)
    for axis, (model, rows) in zip(axes, models, strict=True):
        for line, level in zip(lines, expected, strict=True):
            axis.axhline(level, color=GREY, lw=0.8, ls="--")
            axis.plot(_positions(axis, rows[x], table[x]), rows[line], "o-", color=COLOURS[0], lw=1, ms=2.5)
        axis.set_title(fill(model, 24 if len(models) <= 12 else 14))
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    return figure


def error_bars(rows: pd.DataFrame) -> Any:
    """Below and above the estimate: an interval that was widened is not symmetric."""
    return np.abs([rows["estimate"] - rows["ci_low"], rows["ci_high"] - rows["estimate"]])


def _positions(axis: "Axes", values: pd.Series, everything: pd.Series) -> Any:
    """Numbers stand at their value, and named visits at equal steps."""
    if pd.to_numeric(everything, errors="coerce").notna().all():
        return pd.to_numeric(values).to_numpy(dtype=float)
    names = list(everything.unique())
    axis.set_xticks(range(len(names)), names, rotation=30, ha="right")
    return np.array([names.index(value) for value in values])


def legend_below(figure: "Figure", axis: "Axes", columns: int) -> None:
    handles, labels = axis.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
