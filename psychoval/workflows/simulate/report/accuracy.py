"""How well each model estimates and fits, and which fits failed."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from psychoval.report.document import Block, Column, Figure, Paragraph, Table
from psychoval.report.numbers import count
from psychoval.trials import figures
from psychoval.trials.study import SimulationStudy
from psychoval.workflows.simulate.report.parts import (
    NAMES,
    Measure,
    comparisons,
    measures_table,
    paged_figures,
    scope,
)

BOXES = (
    "Boxes: quartiles over the trials that were fitted. Dashed: {}. Every value is shown: where some lie "
    "far out, that end of the axis is compressed and shaded."
)
PLOTTED_PARAMETERS = {
    "Intercept": "Baseline",
    "time": "Slope",
    "offset": "Symptomatic effect (offset)",
    "slope_reduction": "Disease-modifying effect (slope reduction)",
    "slowing": "Disease-modifying effect (slowing)",
}

PRINTED_FAILURES = 30


def _boxes(
    study: SimulationStudy, name: str, title: str, fits: pd.DataFrame, value: str, label: str, line: str
) -> Iterator[Figure]:
    draw = partial(figures.distributions, value=value, label=label)
    return paged_figures(study, name, title, fits.dropna(subset=value), draw, [BOXES.format(line)])


def _accuracy(decimals: int) -> list[Column | Measure]:
    measures = {"bias": "Bias", "sd": "SD", "mean_se": "Mean SE", "rmse": "RMSE"}
    return [
        Column("true", "True", decimals),
        *((key, label, decimals) for key, label in measures.items()),
        ("coverage", "Coverage", "percent"),
    ]


def difference_blocks(study: SimulationStudy) -> list[Block]:
    planned, pairs = study.fits[study.fits["trial"] == "planned"], set(comparisons(study))
    compared = pairs.pop() if len(pairs) == 1 else "the difference between arms"
    title = f"Estimates of {compared} at the last visit"
    columns = [*NAMES, Column("fitted", "Fitted", "count"), *_accuracy(2)]
    footnote = (
        "In score points. Fitted: the trials that gave an estimate. SD: of the estimates over those trials. "
        "Coverage: of the 95% interval."
    )
    return [
        *_boxes(
            study, "difference", title, planned, "estimate", "Difference in score points", "the true value"
        ),
        measures_table(
            study,
            "difference",
            f"Bias and precision of {compared}",
            study.performance,
            columns,
            [footnote],
        ),
    ]


def parameter_blocks(study: SimulationStudy) -> list[Block]:
    known = study.estimates.dropna(subset="true")
    if known.empty:
        return []
    blocks: list[Block] = []
    for name, label in PLOTTED_PARAMETERS.items():
        own = known[known["parameter"] == name]
        blocks += _boxes(
            study, name.lower(), f"Estimates: {label.lower()}", own, "estimate", label, "the true value"
        )
    columns = [*NAMES, Column("parameter", "Parameter", "text"), *_accuracy(3)]
    footnote = (
        "Models on the scale of \u03c8 only. Intercept is the baseline and time the slope. "
        "The true value of a log-normal effect is its median. "
        "In the contrast form slowing is the slope reduction as a share of the mean slope. A parameter with "
        "no counterpart in the design is left out. Coverage is over the fits that give an interval: a "
        "variance at zero has none, nor has a CV model of scores that pile up at an end of the scale."
    )
    table = measures_table(
        study, "parameters", "Parameters", study.parameters.dropna(subset="true"), columns, [footnote]
    )
    return [*blocks, table]


def fit_blocks(study: SimulationStudy) -> list[Block]:
    if study.residuals.empty:
        return []
    reference = study.plan.likelihood_reference
    others = study.fits[study.fits["model"] != reference].assign(true=0.0)
    columns: list[Column | Measure] = [
        *NAMES,
        Column("n_params", "Parameters", "count"),
        ("relative_aic", "Relative AIC", 1),
        ("relative_ofv", "Relative validation OFV", 0),
        ("beyond_2_sd", "Residuals beyond 2 SD", "percent"),
    ]
    residuals = "CWRES for CV models and MMRM, PIWRES for the others. Of a normal, 4.6% lie beyond 2 SD."
    scale = (
        f"AIC and OFV are against {reference} on the same trial; lower is better. A model of other data than "
        f"all the totals, or one fitted by REML, has none. The validation set has "
        f"{count(study.plan.validation_patients)} new patients; the brackets omit its sampling error."
    )
    line = str(reference)
    return [
        *_boxes(
            study,
            "relative_aic",
            "Relative AIC",
            others,
            "relative_aic",
            f"AIC less that of {reference}",
            line,
        ),
        *_boxes(
            study,
            "relative_ofv",
            "Relative OFV on the validation set",
            others,
            "relative_ofv",
            f"OFV less that of {reference}",
            line,
        ),
        *paged_figures(
            study,
            "residuals",
            "Residuals beyond 2 SD",
            study.residuals,
            figures.residuals_beyond,
            [residuals],
        ),
        measures_table(
            study, "fit", "Fit", study.performance, columns, [scale, residuals] if reference else [residuals]
        ),
    ]


def failure_blocks(study: SimulationStudy) -> list[Block]:
    failures = study.failures
    if failures.empty:
        return [Paragraph("No fit failed.")]
    names = ["model", "trial", "failure"]
    counted = failures.groupby(names).size().rename("fits").reset_index().nlargest(PRINTED_FAILURES, "fits")
    columns = [
        NAMES[1],
        Column("trial", "Trials", "text"),
        Column("failure", "Reason", "text"),
        Column("fits", "Fits", "count"),
    ]
    footnote = (
        "Failed fits have no part in bias, precision, coverage or fit. The table's file lists every one."
    )
    printed = counted.sort_values(names)
    return [
        Table("failures", "Failed fits", failures, columns, "", scope(study), [footnote], printed=printed)
    ]
