"""The figures by which a modeller judges a mixed model, and its dose-response. No point has a label."""

from collections.abc import Mapping
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from psychoval.longitudinal.checks.figures import GREY, error_bars, legend_below
from psychoval.plotting import COLOURS, panels, series, short_names, styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 2000
CELLS = 100  # along an axis, each about as wide as a point
TREND_BINS = 10
PREDICTIONS = {"prediction": "Population prediction", "individual_prediction": "Individual prediction"}


@styled
def dose_response(curves: pd.DataFrame, time: str, score: str, arms: pd.DataFrame | None = None) -> "Figure":
    """A panel for each model and a band for each time. `arms` are estimates that assume no curve."""
    models = curves.groupby("model", sort=False)
    figure, axes = panels(len(models), 2, 3, sharey=True)
    for axis, (model, own) in zip(axes, models, strict=True):
        axis.axhline(0, color=GREY, lw=0.8)
        for k, (at, rows) in enumerate(own.groupby("time")):
            axis.fill_between(
                rows["dose"], rows["ci_low"], rows["ci_high"], color=series(k)["color"], alpha=0.2, lw=0
            )
            axis.plot(rows["dose"], rows["estimate"], label=f"{time} = {at:.4g}", **series(k))
        if arms is not None and len(points := arms[arms["exposure"] == own["exposure"].iloc[0]]):
            errors = error_bars(points)
            name = f"{points['model'].iloc[0]}, {points['at'].iloc[0]}"
            axis.errorbar(
                points["dose"],
                points["estimate"],
                errors,
                fmt="o",
                color="black",
                capsize=2,
                lw=0.8,
                label=name,
            )
        axis.set(title=fill(model, 36), xlabel=own["exposure"].iloc[0])
    figure.supylabel(f"Difference in {score}")
    legend_below(figure, axes[0], 4)
    return figure


@styled
def observed_against_predicted(residuals: pd.DataFrame, score: str = "Score") -> "Figure":
    """From a fit's `residuals()`. The line joins the means of equal groups."""
    figure, axes = panels(2, 2, 3.1, sharex=True, sharey=True)
    rows = residuals.dropna(subset="observed")
    for axis, (column, name) in zip(axes, PREDICTIONS.items(), strict=True):
        shown = _thinned(rows[[column, "observed"]])
        axis.plot(shown[column], shown["observed"], ".", color=COLOURS[0], alpha=0.5, ms=3.5, mew=0)
        axis.axline((rows["observed"].mean(),) * 2, slope=1, color="black", lw=0.8, label="Equal")
        bins = np.ceil(rows[column].rank(pct=True) * TREND_BINS)
        trend = rows.groupby(bins)[[column, "observed"]].mean()
        axis.plot(trend[column], trend["observed"], label="Mean observed", **series(1))
        axis.set(xlabel=name)
    axes[0].set(ylabel=f"Observed {score}")
    legend_below(figure, axes[0], 2)
    return figure


def _thinned(points: pd.DataFrame) -> pd.DataFrame:
    """A random sample, which shows the density, and a point in every place that it leaves empty."""
    points = points.sample(frac=1, random_state=0)
    cells = ((points - points.min()) / (points.max() - points.min()) * CELLS).round()
    return points[(np.arange(len(points)) < MOST_POINTS) | ~cells.duplicated().to_numpy()]


@styled
def individual_fits(
    residuals: pd.DataFrame, count: int = 12, time: str = "Time", score: str = "Score"
) -> "Figure":
    """From a fit's `residuals()`: patients with many visits, from the best fitted to the worst of all."""
    patients = residuals.dropna(subset="observed").sort_values("time").groupby("subject", observed=True)
    sizes, misfit = patients.size(), patients["piwres"].agg(lambda values: (values**2).mean())
    ranked = misfit[(sizes >= sizes.median()) | (misfit == misfit.max())].sort_values().index
    count = min(count, len(ranked))
    chosen = ranked[np.linspace(len(ranked) - 1, 0, count).round().astype(int)[::-1]]
    figure, axes = panels(count, 4, 1.6, sharex=True, sharey=True)
    for axis, rows in zip(axes, map(patients.get_group, chosen), strict=True):
        for k, (column, name) in enumerate(reversed(PREDICTIONS.items())):
            axis.plot(rows["time"], rows[column], label=name, **series(k))
        axis.plot(rows["time"], rows["observed"], "o", color="black", ms=3, label="Observed")
    for axis in axes[-4:]:
        axis.set(xlabel=time)
    figure.supylabel(score)
    legend_below(figure, axes[0], 3)
    return figure


@styled
def effects_by_covariate(table: pd.DataFrame, shrinkage: Mapping[str, float]) -> "Figure":
    """A row of panels for each random effect, and a column for each covariate."""
    effects, covariates = table["effect"].nunique(), table["covariate"].nunique()
    figure, axes = panels(effects * covariates, covariates, 1.9, sharex="col", sharey="row")
    cells = dict(list(table.groupby(["effect", "covariate"])))
    places = [
        (effect, covariate)
        for effect in table["effect"].unique()
        for covariate in table["covariate"].unique()
    ]
    for k, (axis, (effect, covariate)) in enumerate(zip(axes, places, strict=True)):
        rows = cells[effect, covariate]
        x = np.arange(len(rows))
        axis.axhline(0, color=GREY, lw=0.8)
        axis.errorbar(x, rows["mean"], rows["mean"] - rows["ci_low"], fmt="o", color=COLOURS[0], capsize=2)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if covariates * len(rows) > 8 else {}
        axis.set_xticks(x, [fill(name, 14) for name in short_names(rows["group"], 40)], **slant)
        axis.set(xlim=(-0.5, len(rows) - 0.5), xlabel=covariate if k >= len(axes) - covariates else None)
        if k % covariates == 0:
            axis.set(ylabel=f"{fill(effect, 20)}\n(shrinkage {shrinkage[effect]:.0%})")
    return figure
