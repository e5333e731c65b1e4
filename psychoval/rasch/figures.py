"""The person-item map and the category curves."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from psychoval.numerics.pooling import pooled
from psychoval.plotting import COLOURS, panels, series, short_names, styled
from psychoval.rasch.likelihood import curves, span
from psychoval.results import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@styled
def person_item_map(
    measures: pd.Series, thresholds: pd.DataFrame, locations: pd.DataFrame, fewest: int
) -> "Figure":
    """Patients above and items below, on one scale. Each threshold is drawn as its number."""
    locations = locations.assign(label=short_names(locations.index)).dropna().sort_values("estimate")
    lower = float(np.clip(0.5 + 0.2 * len(locations), 1.5, 6.5))
    figure, (top, bottom) = panels(2, height=(2 + lower) / 2, sharex=True, height_ratios=[1.5, lower])
    counts, edges = np.histogram(measures.dropna(), 40)
    bars = pooled(counts, fewest) if fewest > 1 else np.arange(len(counts))
    top.stairs((np.bincount(bars, counts) / np.bincount(bars))[bars], edges, fill=True, color=COLOURS[0])
    top.axvline(measures.mean(), color="black", linestyle=":", label="Patients' mean")
    top.set(ylabel="Patients")
    size = min(8, 55 * lower / len(locations))
    for place, name in enumerate(locations.index):
        own, disordered = thresholds.loc[name].dropna(), bool(locations.loc[name, "disordered"])
        label = "Disordered thresholds" if disordered else "Thresholds, by number"
        bottom.plot(
            [own.min(), own.max()], [place] * 2, label=label, linewidth=0.9, **series(int(disordered))
        )
        for step, value in own.items():
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}
            bottom.text(value, place, str(step), size=size, ha="center", va="center_baseline", bbox=box)
    places = np.arange(len(locations))
    bottom.plot(
        locations["estimate"], places - 0.35, "^", color="black", markersize=size / 3, label="Location"
    )
    bottom.set_yticks(places, locations["label"], size=size)
    bottom.set(xlabel="Measure (logits)", ylim=(-0.8, len(locations) - 0.3))
    bottom.grid(False, axis="y")
    entries = {line.get_label(): line for line in (*top.lines, *bottom.lines)}
    figure.legend(entries.values(), map(str, entries), loc="outside upper center", ncols=4)
    return figure


@styled
def category_curves(weights: Floats, names: pd.Index, lowest: Ints) -> "Figure":
    theta = np.linspace(*span(weights), 200)
    figure, axes = panels(
        len(names), columns=4, height=1.5 if len(names) > 4 else 2.4, sharex=True, sharey=True
    )
    lines = {}
    for k, (panel, own) in enumerate(zip(axes, curves(weights, theta)[0], strict=True)):
        for score in np.flatnonzero(np.isfinite(weights[k])) + lowest[k]:
            (lines[score],) = panel.plot(theta, own[score - lowest[k]], **series(score - lowest.min()))
        panel.set_title(short_names(names, 20)[k])
    labels = [f"Score {score}" for score in sorted(lines)]
    figure.legend([lines[score] for score in sorted(lines)], labels, loc="outside upper center", ncols=6)
    figure.supxlabel("Measure (logits)")
    figure.supylabel("Probability")
    return figure
