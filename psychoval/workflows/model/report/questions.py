"""The dose-response, the responder rates and the refitted intervals of a model comparison."""

from functools import partial

import pandas as pd

from psychoval.data.levels import label
from psychoval.longitudinal.checks import model_figures
from psychoval.longitudinal.written import as_numbers
from psychoval.report.document import Block, Column, Figure, Table
from psychoval.report.prose import joined
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.report.columns import (
    ARM,
    DIFFERENCE,
    LIMITS,
    MODEL,
    P_VALUE,
    decimals_for,
    fitted_by,
    time_in_words,
)
from psychoval.workflows.model.runs import Run, is_biased


def dose_response(results: ModelComparison) -> list[Block]:
    roles, blocks = results.data.roles, list[Block]()
    if len(table := results.no_effect_tests):
        columns = [MODEL, Column("statistic", "Largest statistic"), Column("df", "df", "count")]
        columns += [Column("shapes", "Shapes tried", "count"), P_VALUE]
        footnote = (
            "Without an effect, its shape (such as an ED50) and its variability mean nothing. So a score "
            "test with a sandwich variance is taken in the model without the drug, at each of several "
            "shapes. The p-value is that of the largest."
        )
        population = fitted_by(results, table["model"])
        blocks.append(
            Table("no_effect_tests", "Test of no drug effect", table, columns, "", population, [footnote])
        )
    if not len(table := results.dose_response):
        return blocks
    time, title = str(roles.time), "Difference from no drug, by dose"
    population = fitted_by(results, table["model"])
    printed = table.assign(
        dose=table["exposure"] + " " + table["dose"].map(label), time=table["time"].map("{:.4g}".format)
    )
    columns = [MODEL, Column("time", time, "text"), Column("dose", "At", "text"), *DIFFERENCE]
    footnotes = [
        "In score points, if every patient had that dose throughout. The size at a dose rests on the model's "
        "curve. Intervals allow for the uncertainty of its shape, and are not adjusted for several doses."
    ]
    arms = _arms_without_a_curve(results)
    draw = partial(model_figures.dose_response, results.dose_curves, time, roles.score, arms)
    legend = "Bands are 95% intervals at each dose."
    if arms is not None:
        legend += " Points assume no curve: each is an arm's difference, at its mean dose after baseline."
    return [
        Figure("dose_response", "Dose-response curves", draw, "", population, [legend]),
        Table("dose_response", title, table, columns, "", population, footnotes, printed),
        *blocks,
    ]


def _arms_without_a_curve(results: ModelComparison) -> pd.DataFrame | None:
    roles, frame = results.data.roles, results.data.frame
    mmrms = [
        run.model.label for run in results.runs if run.model.kind.is_mmrm and "differences" in run.tables
    ]
    if not mmrms:
        return None
    own, later, parts = results.differences.query("model == @mmrms[0]"), frame[frame[roles.time] > 0], []
    for name in results.dose_response["exposure"].unique():
        doses = (
            pd.Series(as_numbers(later[name]))
            .groupby(later[roles.arm].astype(object).map(label).to_numpy())
            .mean()
        )
        if not doses[own["reference"].iloc[0]]:
            parts.append(own.assign(exposure=name, dose=own["arm"].map(doses)))
    return pd.concat(parts) if parts else None


def responders(results: ModelComparison) -> list[Block]:
    table, threshold = results.responders, results.threshold
    if not (len(table) and threshold):
        return []
    columns = [
        MODEL,
        ARM,
        Column("estimate", "Responders (95% CI)", "percent", LIMITS),
        Column("difference", "Difference (95% CI)", "percent", ("difference_low", "difference_high")),
        P_VALUE,
        Column("n", "Seen", "count"),
        Column("observed", "Observed", "percent"),
    ]
    way = "rises" if threshold.higher_is == "better" else "falls"
    footnotes = [
        f"A responder's score {way} by {threshold.points:.3g} points or more from baseline to "
        f"{time_in_words(results, table['time'].iloc[0])}. The threshold is {threshold.source}, and "
        f"is taken as known. Differences are from {table['arm'].iloc[0]}.",
        "The model's rate is of all patients, those who left included, with the error of both scores. It "
        "rests on the model's spread as well as its mean. The observed rate is of those seen at both visits.",
    ]
    fits, finding = (
        results.fits,
        threshold.caution and f"The validation says of this threshold: {threshold.caution}",
    )
    if biased := [name for name in table["model"].unique() if is_biased(fits[name])]:
        finding = f"The rates under {joined(biased)} may be biased. {finding}".strip()
    return [
        Table(
            "responders",
            "Responder rates",
            table,
            columns,
            finding,
            fitted_by(results, table["model"]),
            footnotes,
        )
    ]


def refitted_intervals(results: ModelComparison, run: Run, population: str) -> list[Block]:
    name, blocks = run.model.label, list[Block]()
    scaled = " The likelihood is scaled to the sandwich standard error." * getattr(run.fit, "sandwich", False)
    footnotes = {
        "profile": f"The others are refitted.{scaled} A blank limit is one that the data don't give.",
        "bootstrap": "Percentiles of the fits to patients who were drawn anew, within any arms.",
    }
    for key, footnote in footnotes.items():
        if not len(table := getattr(results, key).query("model == @name")):
            continue
        decimals = decimals_for((table["ci_high"] - table["ci_low"]) / 4)
        columns = [Column("parameter", "Parameter", "text"), Column("estimate", "Estimate", decimals)]
        columns += [
            Column("ci_low", "Lower 95% limit", decimals),
            Column("ci_high", "Upper 95% limit", decimals),
        ]
        if key == "bootstrap":
            columns += [Column("se", "SE", decimals), Column("replicates", "Fits", "count")]
        title = f"{key.title()} intervals of {name}"
        blocks.append(Table(f"{key}_{name}", title, table, columns, "", population, [footnote]))
    return blocks
