"""The figures of change and of thresholds."""

from functools import partial

import pandas as pd

from psychoval.evidence.figures import cumulative_curves, density_curves, threshold_forest
from psychoval.report.document import Block
from psychoval.report.numbers import number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.change.anchors import MODEL, AnchorKeys
from psychoval.workflows.validate.analyses.change.estimates import ChangeEvidence
from psychoval.workflows.validate.analysis import Scope, rows_of
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.verdicts import span

METHODS = {
    "model": "Model-based",
    "median": "Median",
    "mean": "Mean",
    "roc": "ROC",
    "predictive": "Predictive",
    "adjusted": "Adjusted, 2017",
    "adjusted_2022": "Adjusted, 2022",
}
ECDF_BANDS = "Bands: pointwise 95% Clopper-Pearson limits. The legend gives n for each panel in turn."


def change_axis(scope: Scope, score: Score | None = None) -> str:
    return f"Change from baseline ({'higher' if (score or scope.score).sign > 0 else 'lower'} is better)"


def change_figures(scope: Scope, change: ChangeEvidence, score: Score) -> list[Block]:
    blocks: list[Block] = []
    fewest, axis = scope.fewest, change_axis(scope, score)
    lines = rows_of(change.recommended, score)["estimate"].dropna()
    for anchor in change.anchors["anchor"].unique():
        steps, smooth, ordered, peaks = {}, {}, {}, ""
        for (scored, name, visit), analysis in change.analyses.items():
            drawn = analysis.levels[analysis.levels["n"] >= fewest]
            if (scored, name) == (score.name, anchor) and len(drawn):
                steps[visit] = analysis.ecdf[analysis.ecdf["group"].isin(drawn["group"])], lines
                smooth[visit] = analysis.densities[drawn["group"]], lines
                ordered[visit] = (score.sign * drawn["median"]).is_monotonic_decreasing
                modes = smooth[visit][0].idxmax().iloc[sorted({0, len(drawn) - 1})]
                said = " and ".join(f"near {number(mode, 1)} for “{level}”" for level, mode in modes.items())
                peaks = f"At {visit} the density peaks {said}."
        finding = " ".join(
            f"At {joined(visits)}, the median changes {words} the order of the anchor's levels."
            for kept, words in ((True, "follow"), (False, "do not all follow"))
            if (visits := [visit for visit, own in ordered.items() if own == kept])
        )
        marks = "Vertical lines: the recommended thresholds. " * bool(len(lines))
        marks += f"Levels with under {fewest} patients are not drawn."
        order = list(change.levels.loc[change.levels["anchor"] == anchor, "group"].unique())
        blocks += scope.figure(
            f"ecdf_{anchor}",
            f"Cumulative distribution of change, by {anchor}",
            partial(cumulative_curves, change=axis, order=order),
            steps,
            steps,
            finding,
            [ECDF_BANDS, marks],
            score,
        )
        blocks += scope.figure(
            f"epdf_{anchor}",
            f"Density of change, by {anchor}",
            partial(density_curves, change=axis, order=order),
            smooth,
            smooth,
            peaks,
            ["Gaussian kernel estimates.", marks],
            score,
        )
    return blocks


def threshold_figure(scope: Scope, change: ChangeEvidence, score: Score) -> list[Block]:
    method = AnchorKeys.of(scope.plan).meaningful_change.method
    methods = (rows_of(change.model_based, score).assign(method=MODEL), rows_of(change.thresholds, score))
    parts = [own.dropna(subset="estimate") for own in methods if own["estimate"].notna().any()]
    if not parts:
        return []
    rows = pd.concat(parts)
    rows = rows.assign(
        label=rows["anchor"] + ", " + rows["visit"],
        filled=rows["method"] == method,
        method=pd.Categorical(rows["method"].map(METHODS), list(METHODS.values())),
    )
    labels = rows_of(change.anchors, score).pipe(lambda own: own["anchor"] + ", " + own["visit"])
    bands = rows_of(change.recommended, score).dropna(subset="ci_low")
    said = [f"{span(own['estimate'])} for {side}" for side, own in rows.groupby("side")]
    return scope.figure(
        "thresholds",
        "Thresholds by method, with 95% intervals",
        partial(threshold_forest, change=change_axis(scope, score), bands=bands),
        {label: own for label in labels if len(own := rows[rows["label"] == label])},
        rows["visit"],
        f"Over all methods, anchors and visits, the estimates are {' and '.join(said)}.",
        [
            "Circles: improvement. Squares: worsening. Filled marks are by the plan's method."
            + " A shaded band is the interval of a recommended threshold." * bool(len(bands))
        ],
        score,
    )
