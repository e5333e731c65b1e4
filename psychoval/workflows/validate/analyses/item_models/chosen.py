"""The chosen model: its criteria, and the section that compares it with the others and examines it."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from psychoval.diagnostics.dependence import LocalDependence
from psychoval.diagnostics.figures import residual_map
from psychoval.diagnostics.modification import LATENT_OVER_BINARY
from psychoval.diagnostics.rest_scores import LEAST_FALL
from psychoval.errors import listing
from psychoval.irt.banks.figures import trace_lines
from psychoval.irt.fitting.fit import Fit
from psychoval.report.document import Block, Bullets, Column, Figure, Paragraph, Section, Table
from psychoval.report.numbers import number
from psychoval.report.prose import counted, joined
from psychoval.workflows.validate.analyses.item_models.candidates import (
    C2_FOOTNOTE,
    FIT_COLUMNS,
    LIKELIHOOD_COLUMNS,
    RMSEA,
    STATE,
    correlation_table,
    lowest_criteria,
    steepest_slopes,
    warnings_about,
    with_state,
)
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan, IrtCriteria
from psychoval.workflows.validate.analyses.item_models.run import Analyses
from psychoval.workflows.validate.analyses.item_models.structures import RULES, family_words
from psychoval.workflows.validate.analysis import ITEM
from psychoval.workflows.validate.verdicts import span

ITEMS_A_FIGURE = 25
PAIRS_PRINTED = 10
FARTHEST_THRESHOLD = 20


def steep_items(fit: Fit, limits: IrtCriteria) -> list[str]:
    steepest = steepest_slopes(fit)
    return list(steepest.index[steepest > limits.most_slope])


def pairs_by_chance(dependence: LocalDependence, limit: float) -> float:
    """At most about how many pairs pass the limit if the model is true."""
    df = dependence.table["df"].to_numpy()
    return float(chdtrc(df, df + limit * (2 * df) ** 0.5).sum())


def models_section(found: Analyses, plan: CalibrationPlan, sample: str, population: str) -> Section:
    fit, table = found.fit, found.model_table
    blocks: list[Block] = [
        *_domains(found),
        Table(
            "irt_models",
            "Fit of the confirmatory models",
            table,
            FIT_COLUMNS,
            f"The model “{found.chosen.name}” ({found.chosen.rmsea_text(plan.criteria)}) is chosen, because "
            f"{found.rule}. The item family is {family_words(fit.bank)}.",
            sample,
            [RULES, C2_FOOTNOTE],
        ),
        Table(
            "irt_likelihood",
            "Likelihood and stability of the confirmatory models",
            with_state(table),
            LIKELIHOOD_COLUMNS,
            lowest_criteria(table),
            sample,
            [f"LD pairs: pairs of items with a standardized LD above {plan.criteria.most_ld:g}."],
        ),
        *warnings_about(found.models.values(), found.chosen),
        parameter_table(fit, plan.criteria, sample),
        *([Bullets(fit.notes[len(fit.problems) :])] if len(fit.notes) > len(fit.problems) else []),
        *_factor_correlations(found, sample),
        *trace_figures(fit, sample),
        item_fit_table(found, plan.criteria, sample),
        *dependence_blocks(found, plan.criteria, sample),
        *sensitivity_blocks(found, population),
    ]
    return Section("Item response models", blocks)


def _domains(found: Analyses) -> list[Block]:
    if not found.domains and isinstance(found.dimensions, str):
        return [Paragraph("No domains are declared or can be found, so only one-factor models are compared.")]
    if not found.domains:
        return [
            Paragraph(
                "The instrument declares no domains and the exploratory solution has one factor, so "
                "only one-factor models are compared."
            )
        ]
    source = "The domains are those that the plan declares."
    if found.domain_source == "efa":
        source = (
            "The domains come from the exploratory solution, each item going to its main factor. They are "
            "tested on the data that suggested them, which flatters their fit."
        )
    return [
        Paragraph(source),
        Bullets([f"{name}: {', '.join(items)}" for name, items in found.domains.items()]),
    ]


def parameter_table(fit: Fit, limits: IrtCriteria, sample: str) -> Table:
    """The file has a row for each parameter; the report, a row for each item."""
    summary, bank = fit.summary().reset_index(), fit.bank
    is_slope = summary["parameter"].str.startswith("a")
    heading = summary["parameter"].mask(is_slope, "a")
    if bank.structure == "bifactor":
        heading = heading.mask(is_slope, np.where(summary["parameter"] == "a1", "a general", "a specific"))
    errors = [f" ({number(se)})" if fit.bse.notna().any() else "" for se in summary["se"]]
    cells = summary.assign(heading=heading, cell=summary["estimate"].map(number) + errors)
    printed = cells.pivot(index="item", columns="heading", values="cell").reindex(summary["item"].unique())
    summary = summary.join(_thresholds(fit), on=["item", "parameter"])
    on_the_scale = summary["threshold"].where(summary["threshold"].abs() <= FARTHEST_THRESHOLD)
    thresholds = summary.assign(b=on_the_scale)[~is_slope].pivot(
        index="item", columns="parameter", values="b"
    )
    far = on_the_scale.count() < summary["threshold"].count()
    printed = printed.join(thresholds.map(number, na_action="ignore").rename(columns=lambda d: f"b{d[1:]}"))
    headings = sorted(
        printed, key=lambda name: ("adb".index(name[0]), 0 if name[0] == "a" else int(name[1:]))
    )
    columns = [ITEM]
    if len(bank.factors) > 1:
        domain_of = {item: name for name, items in bank.domains.items() for item in items}
        printed["domain"] = printed.index.map(domain_of)
        columns.append(Column("domain", "Domain", "text"))
    steepest, steep = steepest_slopes(fit), steep_items(fit, limits)
    on_the_general = ", on the general factor with the specific one at zero" * (bank.structure == "bifactor")
    return Table(
        "irt_parameters",
        "Item parameters of the chosen model (SE)",
        summary,
        columns + [Column(name, name, "result") for name in headings],
        f"The items' {'steepest ' * (bank.structure == 'bifactor')}slopes are {span(steepest)}. "
        f"{on_steep_slopes(steep, limits)}",
        sample,
        [
            "The logit at boundary k is a × theta + dk: of an answer above the boundary in a graded item, "
            "and of the category above against the one below in a partial credit item. The threshold "
            f"bk = -dk / a is the theta at which that logit is zero{on_the_general}. SEs come from the "
            "observed information; the table's CSV file has those of the thresholds.",
            *[f"A threshold beyond ±{FARTHEST_THRESHOLD} is not printed: its slope is near zero."]
            * bool(far),
        ],
        printed.fillna("").reset_index(),
    )


def _thresholds(fit: Fit) -> pd.DataFrame:
    """By item and intercept, with SEs by the delta method. An item's first slope that is not zero serves."""
    values, covariance, errors = fit.params.to_numpy(), fit.covariance.to_numpy(), fit.bse.to_numpy()
    rows = fit.params.index.to_frame(index=False).rename_axis("place").reset_index()
    is_slope = rows["parameter"].str.startswith("a")
    first_slopes = rows[is_slope & (values != 0)].groupby("item")["place"].first()
    intercepts = rows[~is_slope & rows["item"].isin(first_slopes.index)]
    d, a = intercepts["place"].to_numpy(), first_slopes[intercepts["item"]].to_numpy()
    b = -values[d] / values[a]
    variances = (covariance[d, d] + 2 * b * covariance[a, d] + b**2 * covariance[a, a]) / values[a] ** 2
    se = np.sqrt(np.where(np.isnan(errors[d]), np.nan, variances))
    return pd.DataFrame({"threshold": b, "threshold_se": se}, fit.params.index[d])


def on_steep_slopes(steep: Sequence[str], limits: IrtCriteria) -> str:
    if not steep:
        return f"No slope is above {limits.most_slope:g}."
    return f"Slopes above {limits.most_slope:g} may be unstable, and are found in {joined(steep)}."


def on_misfit(poor: Sequence[str]) -> str:
    return f"The model does not fit {joined(poor, 12)}." if poor else "No item misfits."


def on_dependence(pairs: Iterable[tuple[str, str]]) -> str:
    if not (named := [" with ".join(pair) for pair in pairs]):
        return "No pair of items is dependent."
    return f"Dependence is found in {counted(len(named), 'pair')} of items: {joined(named, 6)}."


def _factor_correlations(found: Analyses, sample: str) -> list[Block]:
    fit = found.models["correlated"].fit if "correlated" in found.models else None
    if fit is None:
        return []
    values, errors = fit.factor_correlations, fit.factor_correlation_se
    first, second = np.triu_indices(len(values), 1)
    between = values.to_numpy()[first, second]
    pairs = {
        "factor": values.index[first],
        "other": values.index[second],
        "r": between,
        "se": errors.to_numpy()[first, second],
    }
    printed, columns = correlation_table(values)
    named = [f"{one} and {other}" for one, other in zip(pairs["factor"], pairs["other"], strict=True)]
    findings = []
    if not (unknown := np.isnan(between)).all():
        strongest = np.nanargmax(np.abs(between))
        findings.append(
            f"The strongest correlation of factors is {number(between[strongest])}, "
            f"between {named[strongest]}."
        )
    if unknown.any():
        findings.append(
            f"The data don't determine the correlation between {listing(np.array(named)[unknown])}."
        )
    elif not fit.converged:
        findings.append("This model did not converge.")
    finding = " ".join(findings)
    title = "Factor correlations in the correlated-factor model"
    return [
        Table(
            "irt_factor_correlations", title, pd.DataFrame(pairs), columns, finding, sample, printed=printed
        )
    ]


def trace_figures(fit: Fit, sample: str) -> list[Figure]:
    names = [name for name in fit.responses.names if fit.determines([name])]
    parts = np.array_split(names, -(-len(names) // ITEMS_A_FIGURE))
    along = {
        "bifactor": "Along the general factor, with the specific factors integrated out.",
        "correlated": "Each item along its own factor.",
    }.get(fit.bank.structure, "Theta has mean 0 and SD 1 in the sample on which the items were calibrated.")
    return [
        Figure(
            f"trace_lines_{position}" if len(parts) > 1 else "trace_lines",
            "Trace lines of the chosen model" + f" ({position} of {len(parts)})" * (len(parts) > 1),
            partial(trace_lines, fit.bank, part.tolist()),
            population=sample,
            footnotes=[along],
        )
        for position, part in enumerate(parts, 1)
    ]


def item_fit_table(found: Analyses, limits: IrtCriteria, sample: str) -> Table:
    items, table = found.item_fit, found.defects.items
    significant = (table["p_adjusted"] < limits.false_discovery_rate).sum()
    tests = (
        f"S-X2 is not evaluable. {items}"
        if isinstance(items, str)
        else f"S-X2 is significant for {significant or 'none'} of the {table['p_value'].count()} items. "
        + " ".join(items.notes)
    )
    return Table(
        "item_fit",
        "Item fit of the chosen model",
        table.reset_index(),
        [
            ITEM,
            Column("statistic", "S-X2", 1),
            Column("df", "df", "count"),
            Column("p_adjusted", "Adjusted p", "p"),
            Column("rmsea", "RMSEA", 3) if limits.rmsea else Column("w", "Size (w)"),
            Column("item_rest", "Item-rest r"),
            Column("misfit", "Misfit", "result"),
        ],
        f"{on_misfit(found.defects.misfitting)} {tests}".strip(),
        sample,
        [
            "S-X2 groups the patients who answered every item by sum score, with cells pooled to an expected "
            "count of 1 and Benjamini-Hochberg adjustment; w is the root of (S-X2 - df) / N. An item "
            f"misfits if w is significantly above {limits.item_misfit:g}; if it correlates "
            f"significantly less than {limits.item_rest:g} with the rest of its factor; or if the "
            f"patients in one category lie {LEAST_FALL:g} SD or more below those in a lower one on that "
            "rest, beyond chance."
        ],
    )


def dependence_blocks(found: Analyses, limits: IrtCriteria, sample: str) -> list[Block]:
    pairs, defects = found.dependence.summary(), found.defects
    if pairs.empty:
        return []
    limit, tested = limits.most_ld, defects.pairs
    columns = [Column("item", "Item", "result"), Column("other", "With", "result")]
    footnotes = [
        "Standardized LD is Chen and Thissen's (X2 - df) / sqrt(2 df). It grows with the sample size, and "
        "with the number of thin cells."
    ]
    if isinstance(tested, str) or limits.local_dependence:
        worst = " with ".join(pairs.index[0])
        finding = (
            f"{(pairs['standardized'] > limit).sum()} of {len(pairs)} pairs are above {limit:g}, where "
            f"chance would put about {number(pairs_by_chance(found.dependence, limit), 1)}. The largest is "
            f"{worst}. No correlation differs from the model's by more than "
            f"{number(pairs['residual_correlation'].abs().max())}."
        )
        columns += [
            Column("statistic", "X2", 1),
            Column("df", "df", "count"),
            Column("standardized", "Standardized LD", 1),
            Column("direction", "Direction", "result"),
            Column("residual_correlation", "Seen less expected correlation"),
        ]
        printed, draw = pairs, partial(found.dependence.plot, limit)
        marked = f"a pair above {limit:g}"
    else:
        pairs = pairs.join(tested.drop(columns="n"))
        finding = (
            f"The test covers {counted(tested['z'].count(), 'pair')}. {on_dependence(defects.dependent)}"
        )
        columns += [
            Column("correlation", "Residual correlation"),
            Column("latent", "Of latent responses"),
            Column("p_adjusted", "Adjusted p", "p"),
            Column("standardized", "Standardized LD", 1),
        ]
        footnotes.insert(
            0,
            f"The residual correlation is that of two items given theta (model: {defects.pair_model.name}), "
            "from a score test with Bonferroni's adjustment. A pair is dependent if it is significant and at "
            f"least {limits.residual_correlation:g} in size, or "
            f"{LATENT_OVER_BINARY * limits.residual_correlation:g} between the latent responses. Each "
            "dependent pair is allowed for in testing the rest.",
        )
        printed = pairs.sort_values(["dependent", "correlation"], ascending=False, key=abs)
        draw = partial(residual_map, tested, found.fit.responses.names, limits.residual_correlation)
        marked = "a dependent pair"
    marks = f"A plus or a minus marks {marked} whose items correlate more, or less, than expected."
    finding = " ".join([finding, *found.dependence.notes[len(found.fit.problems) :]])
    title = "Local dependence in the chosen model"
    return [
        Table(
            "local_dependence",
            f"{title}: the largest pairs",
            pairs.reset_index(),
            columns,
            finding,
            sample,
            footnotes,
            printed.reset_index().head(PAIRS_PRINTED),
        ),
        Figure("local_dependence_map", title, draw, "", sample, [marks]),
    ]


def sensitivity_blocks(found: Analyses, population: str) -> list[Block]:
    table, warnings = found.sensitivity, warnings_about(found.refits)
    if len(table) < 2:
        return [*warnings]
    later = table.iloc[1:]
    worst = (
        f"the RMSEA is at most {number(later['rmsea'].max(), 3)}, and "
        if later["rmsea"].notna().any()
        else ""
    )
    columns = [
        Column("visit", "Visit", "text"),
        Column("nobs", "N", "count"),
        STATE,
        RMSEA,
        Column("omega", "Omega"),
    ]
    if found.structure == "bifactor":
        columns.append(Column("omega_h", "OmegaH"))
    return [
        Table(
            "irt_sensitivity",
            "The chosen model at other visits",
            with_state(table),
            [*columns, Column("congruence", "Congruence", 3)],
            f"At the other visits {worst}the congruence of the loadings is at least "
            f"{number(later['congruence'].min(), 3)}.",
            population,
            [
                "Each visit is fitted on its own. Tucker's congruence compares its loadings with the "
                "calibration's; above 0.95 the pattern is taken as equal."
            ],
        ),
        *warnings,
    ]
