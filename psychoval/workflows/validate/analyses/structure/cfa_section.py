"""The tables and the path diagram of the confirmatory factor models."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from psychoval.factor.cfa import FactorFit
from psychoval.report.document import Block, Column, Paragraph
from psychoval.report.numbers import number
from psychoval.report.prose import counted, joined
from psychoval.workflows.validate.analyses.structure.cfa_plan import CfaLimits
from psychoval.workflows.validate.analyses.structure.sample import Sample, Scale
from psychoval.workflows.validate.analysis import ITEM, LIMITS, STATUS, N
from psychoval.workflows.validate.verdicts import MET, NOT_EVALUABLE, Row, span, tally

MOST_ITEMS_DRAWN, MOST_FACTORS_DRAWN, MOST_PRINTED = 50, 7, 10
MODEL, FACTOR = Column("model", "Model", "text"), Column("factor", "Factor", "text")
FIT = [
    Column("statistic", "Chi-square", 1),
    Column("df", "df", "count"),
    Column("p_value", "p", "p"),
    Column("cfi", "CFI", 3),
    Column("tli", "TLI", 3),
    Column("rmsea", "RMSEA (90% CI)", 3, ("rmsea_low", "rmsea_high")),
    Column("srmr", "SRMR", 3),
]
ESTIMATORS = {
    "WLSMV": "WLSMV on polychoric correlations, with the scaled and shifted test.",
    "MLR": (
        "Robust maximum likelihood, which takes the items as continuous, with Yuan and Bentler's scaled test."
    ),
}
PAIR = Column("first", "Item", "result"), Column("second", "With", "result")


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    scale: Scale
    fit: FactorFit | str
    row: Row  # of the table of fit, with the verdict

    @property
    def met(self) -> bool:
        return bool(self.row["status"] == MET)

    @property
    def proper(self) -> bool:
        return isinstance(self.fit, FactorFit) and self.fit.proper


@dataclass(frozen=True, eq=False)
class CfaTables:
    """What the analysis found, as its section shows it."""

    sample: Sample
    judged: Mapping[str, Model]  # by score
    fit: pd.DataFrame  # each table is by model
    loadings: pd.DataFrame
    correlations: pd.DataFrame  # of factors, and of residuals
    reliability: pd.DataFrame
    residuals: pd.DataFrame
    modifications: pd.DataFrame


def cfa_blocks(cfa: CfaTables, limits: CfaLimits) -> Iterator[Block]:
    sample, fit = cfa.sample, cfa.fit
    judged = list(dict.fromkeys(model.name for model in cfa.judged.values()))
    footnotes = [
        " ".join(ESTIMATORS[name] for name in fit["estimator"].unique())
        + " CFI, TLI and RMSEA come from the scaled statistics.",
        f"Criterion: {limits.fit_rule}, in a proper solution. The test is not judged: in a large sample it "
        "rejects trivial misfit.",
    ]
    finding = tally(fit[fit["model"].isin(judged)].assign(reason="see below"), lambda row: row.model)
    if len(judged) == 1 and (row := fit[fit["model"] == judged[0]].iloc[0])["status"] != NOT_EVALUABLE:
        verb = "meets" if row["status"] == MET else "does not meet"
        partly = row["status"] == MET and not all(limits.within(row.to_dict()).values())
        finding = (
            f"The model “{judged[0]}” {verb} the criterion of fit{', though not by every index' * partly}."
        )
    if len(judged) < len(fit):
        finding += f" Models other than {joined(f'“{name}”' for name in judged)} are only for comparison."
    printed = fit.assign(reason="")
    yield sample.table(
        "cfa_fit", "Fit of the factor models", fit, [MODEL, N, *FIT, STATUS], finding, footnotes, printed
    )
    for row in fit[fit["status"] == NOT_EVALUABLE].itertuples():
        yield Paragraph(f"{row.model}: not evaluable. {row.reason}", alert=row.model in judged)
    if (cfa.loadings["model"].isin(judged)).any():
        yield from _estimates(cfa, judged)
        yield from _misfit(cfa, judged)
    for score in sample.featured(cfa.judged)[:1]:
        own = cfa.judged[score].fit
        if isinstance(own, FactorFit) and own.converged and _readable(own):
            footnote = "Standardized estimates. Arrows are loadings, and curves correlations."
            yield sample.figure(
                "cfa_paths",
                "Path diagram",
                cfa.judged[score].scale.name,
                own.plot,
                f"The diagram shows the model “{cfa.judged[score].name}”.",
                footnote,
            )


def _readable(fit: FactorFit) -> bool:
    return len(fit.loadings) <= MOST_ITEMS_DRAWN and len(fit.factor_correlations) <= MOST_FACTORS_DRAWN


def _printed(frame: pd.DataFrame, judged: list[str]) -> tuple[pd.DataFrame, list[Column], list[str]]:
    """The rows of the judged models, a column for the model if there are several, and a footnote."""
    rows = frame[frame["model"].isin(judged)]
    several = rows["model"].nunique() > 1
    said = [] if several or rows.empty else [f"Model: {rows['model'].iloc[0]}."]
    said += ["The table's CSV file has the other models too."] * (len(rows) < len(frame))
    return rows, [MODEL] * several, [" ".join(said)] if said else []


def _estimates(cfa: CfaTables, judged: list[str]) -> Iterator[Block]:
    sample = cfa.sample
    rows, lead, said = _printed(cfa.loadings, judged)
    columns = [
        *lead,
        FACTOR,
        ITEM,
        Column("estimate", "Loading (95% CI)", 2, LIMITS),
        Column("r_squared", "R²"),
    ]
    finding = f"The items' loadings are {span(rows.dropna(subset='r_squared')['estimate'])}."
    footnote = "Robust intervals. R² is the share of the item's variance that all factors explain."
    yield sample.table(
        "cfa_loadings", "Standardized loadings", cfa.loadings, columns, finding, [footnote, *said], rows
    )

    rows, lead, said = _printed(cfa.reliability, judged)
    columns = [
        *lead,
        FACTOR,
        Column("items", "Items", "count"),
        Column("composite_reliability", "Composite reliability"),
        Column("model_implied_total", "On the model's variance"),
        Column("ave", "AVE"),
    ]
    values = rows[["composite_reliability", "model_implied_total"]].min(axis=1).dropna()
    finding = f"Composite reliability is {span(values)}." if len(values) else "The solution is not proper."
    footnote = (
        "Composite reliability is the factor's share of the variance of its items' sum (for ordinal items, "
        "Green and Yang's omega); of a general factor beside domains, it is omega hierarchical. The next "
        "column takes that variance from the model; the lower of the two is judged, in a model that fits. "
        "In one that doesn't, the first can exceed 1. "
        "AVE, the average variance extracted, is not judged."
    )
    yield sample.table(
        "cfa_reliability", "Composite reliability", cfa.reliability, columns, finding, [footnote, *said], rows
    )

    if len(frame := cfa.correlations):
        between = frame[frame["kind"] == "factor correlation"]
        rows, lead, said = _printed(frame, [*judged, *between["model"]])
        columns = [
            *lead,
            Column("first", "Factor or item", "text"),
            Column("second", "With", "text"),
            Column("estimate", "Correlation (95% CI)", 2, LIMITS),
            Column("htmt", "HTMT"),
        ]
        finding = (
            f"The factors correlate at {span(between['estimate'])}."
            if len(between)
            else "These are the residuals that the plan lets correlate."
        )
        footnote = (
            "HTMT, the heterotrait-monotrait ratio, estimates the size of two factors' correlation without "
            "the model. A pair of items has the correlation of their residuals."
        )
        yield sample.table(
            "cfa_correlations",
            "Correlations of factors and of residuals"
            if len(between) < len(frame)
            else "Factor correlations",
            frame,
            columns,
            finding,
            [footnote, *said],
            rows,
        )


def _misfit(cfa: CfaTables, judged: list[str]) -> Iterator[Block]:
    sample = cfa.sample
    rows, lead, said = _printed(cfa.residuals, judged)
    if len(rows):
        sizes = rows["residual"].abs()
        finding = f"The largest absolute residual correlation is {number(sizes.max())}."
        if large := (sizes > 0.2).sum():
            finding += f" The residual exceeds 0.2 for {counted(large, 'pair')} of items."
        footnote = (
            f"The sample's correlation less the model's. Up to {MOST_PRINTED} pairs of a model are printed."
        )
        columns = [*lead, *PAIR, Column("residual", "Residual correlation")]
        rows = rows.groupby("model").head(MOST_PRINTED)
        yield sample.table(
            "cfa_residuals",
            "Largest residual correlations",
            cfa.residuals,
            columns,
            finding,
            [footnote, *said],
            rows,
        )
    rows, lead, said = _printed(cfa.modifications, judged)
    if len(rows):
        columns = [
            *lead,
            Column("kind", "Parameter", "result"),
            Column("first", "Of", "result"),
            Column("second", "And", "result"),
            Column("statistic", "Index", 1),
            Column("expected_change", "Expected change"),
        ]
        top = rows.iloc[0]
        finding = f"The fit would gain most from a path between {top['first']} and {top['second']}."
        footnote = (
            "The indices are unscaled: they rank changes, and are no tests. A model that is changed by them "
            "needs new data to confirm it."
        )
        yield sample.table(
            "cfa_modifications",
            "Largest modification indices",
            cfa.modifications,
            columns,
            finding,
            [footnote, *said],
            rows,
        )
