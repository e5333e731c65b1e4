"""Each model's own tables in a comparison."""

import numpy as np
import pandas as pd

from psychoval.longitudinal.mmrm.fit import MmrmFit
from psychoval.report.document import Block, Column, Table
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.report.columns import ARM, F_TEST, LIMITS, P_VALUE, decimals_for, fitted_by
from psychoval.workflows.model.report.methods import describe
from psychoval.workflows.model.report.questions import refitted_intervals
from psychoval.workflows.model.runs import Run, is_biased

ALWAYS_SHOWN = ("estimate", "se", "p_value", *LIMITS)  # even if every one is withheld
VISITS_ACROSS = 8  # in one table of a covariance matrix
MARGINS = {"equal": "weigh equally", "observed": "weigh by their shares of the observations"}


def estimates(results: ModelComparison) -> list[Block]:
    blocks: list[Block] = []
    for run in (run for run in results.runs if run.fit.usable):
        population = fitted_by(results, [run.model.label])
        blocks.append(_parameters(results, run, population))
        blocks += refitted_intervals(results, run, population)
        if isinstance(run.fit, MmrmFit):
            blocks += _type_3_tests(results, run, population) + _means(results, run, population)
            blocks += _covariance(results, run, population)
    return blocks


def _own(table: pd.DataFrame, run: Run) -> pd.DataFrame:
    return table[table["model"] == run.model.label]


def _parameters(results: ModelComparison, run: Run, population: str) -> Table:
    name, table = run.model.label, _own(results.parameters, run)
    table = table.drop(columns=table.columns[table.isna().all()].difference(ALWAYS_SHOWN))
    decimals = decimals_for(table["se"])
    columns = [
        Column("parameter", "Parameter", "text"),
        Column("estimate", "Estimate (95% CI)", decimals, LIMITS),
        Column("se", "SE", decimals),
        P_VALUE,
        *([Column("shrinkage", "Shrinkage", "percent")] if "shrinkage" in table else []),
    ]
    printed = table.astype({"estimate": object})
    printed.loc[table["parameter"].isin(run.fit.undetermined), "estimate"] = "not determined"
    footnotes, finding = [describe(run, results.data)], ""
    if is_biased(run.fit):
        printed["se"] = np.nan
        finding = (
            f"The estimates of {name} are biased by the scores at an end of the scale, so they have no "
            "intervals or standard errors."
        )
    return Table(
        f"parameters_{name}", f"Parameters of {name}", table, columns, finding, population, footnotes, printed
    )


def _type_3_tests(results: ModelComparison, run: Run, population: str) -> list[Block]:
    name, table = run.model.label, _own(results.type_3_tests, run)
    if not len(table):
        return []
    footnotes = [
        "Each term is averaged equally over the levels of the factors that it is crossed with. One that is "
        "crossed with a number, such as the baseline score, is tested where that number is 0."
    ]
    partial = table.loc[~table["complete"].astype(bool), "term"]
    finding = f"Of {', '.join(partial)}, only the estimable part is tested, if any." if len(partial) else ""
    columns, title = [Column("term", "Term", "text"), *F_TEST], f"Type III tests of {name}"
    return [Table(f"type_3_tests_{name}", title, table, columns, finding, population, footnotes)]


def _means(results: ModelComparison, run: Run, population: str) -> list[Block]:
    name, table = run.model.label, _own(results.ls_means, run)
    if not len(table):
        return []
    columns = [
        ARM,
        Column("visit", "Visit", "text"),
        Column("estimate", "Mean (95% CI)", 2, LIMITS),
        Column("se", "SE"),
        Column("df", "df", 1),
    ]
    footnote = (
        f"Numeric covariates are at their means; the levels of other factors {MARGINS[run.model.margins]}."
    )
    return [
        Table(
            f"ls_means_{name}", f"Least-squares means of {name}", table, columns, "", population, [footnote]
        )
    ]


def _covariance(results: ModelComparison, run: Run, population: str) -> list[Block]:
    name, table = run.model.label, _own(results.visit_covariances, run)
    visits = list(table["visit"].unique())
    above = np.tile(np.triu(np.ones((len(visits),) * 2, bool), 1).ravel(), table["group"].nunique())
    cells = np.where(above, table["correlation"], table["covariance"]).reshape(-1, len(visits))
    printed = pd.DataFrame(cells).add_prefix("visit_")
    printed[["group", "visit"]] = table[["group", "visit"]].to_numpy()[:: len(visits)]
    by = run.model.variance_by
    labels = [*([Column("group", str(by), "text")] if by else []), Column("visit", "Visit", "text")]
    decimals = decimals_for(table.loc[table["visit"] == table["other_visit"], "covariance"])
    footnotes = ["Variances are on the diagonal, covariances below it and correlations above it."]
    blocks: list[Block] = []
    for start in range(0, len(visits), VISITS_ACROSS):
        across = list(enumerate(visits))[start : start + VISITS_ACROSS]
        columns = [*labels, *(Column(f"visit_{k}", visit, decimals) for k, visit in across)]
        key = f"covariance_{name}" + (f"_{start + 1}" if start else "")
        title = f"Covariance of a patient's scores in {name}" + (", continued" if start else "")
        blocks.append(Table(key, title, table, columns, "", population, footnotes, printed))
    return blocks
