"""The section on which score to use, and how precisely it measures."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from psychoval.irt.banks.figures import score_curves
from psychoval.irt.fitting.structures import Domains
from psychoval.report.document import Block, Column, Figure, Paragraph, Section, Table
from psychoval.report.numbers import number, percent
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_models.candidates import Candidate
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan, IrtCriteria
from psychoval.workflows.validate.analyses.item_models.run import Analyses
from psychoval.workflows.validate.analyses.item_models.scoring import SCORE_LABELS, Scoring
from psychoval.workflows.validate.analysis import ITEM
from psychoval.workflows.validate.verdicts import span

INDICES = {
    "omega": "Omega",
    "omega_h": "OmegaH",
    "ratio": "OmegaH / omega",
    "ecv": "Explained common variance (ECV)",
    "puc": "Share of uncontaminated correlations (PUC)",
    "h": "H, the reliability with optimal weights",
    "determinacy": "Factor determinacy",
    "sum_reliability": "Reliability of the observed sum",
    "sum_reliability_h": "Share of its variance due to the general factor",
}
MODELS = {
    "rasch": "equal-slope",
    "unidimensional": "one-factor",
    "correlated": "correlated-factor",
    "bifactor": "bifactor",
}
ONE_FACTOR = ["omega", "h", "determinacy", "sum_reliability"]
PRECISE = 5.0  # the information at which reliability is 0.8
SUMS_PRINTED, MOST_DESCRIBED = 61, 2


def scoring_section(found: Analyses, plan: CalibrationPlan, sample: str) -> Section:
    scoring = found.scoring
    blocks: list[Block] = [
        _indices(scoring, found.models[scoring.basis], plan.criteria, sample),
        *_domains(scoring, plan.criteria, sample),
        *_loadings(scoring, found.domains, sample),
        *_curves(scoring.curves, found.structure, sample),
        *(sum_score_table(name, table, sample) for name, table in scoring.sum_scores.items()),
    ]
    return Section("Scoring", blocks)


def _indices(scoring: Scoring, basis: Candidate, limits: IrtCriteria, sample: str) -> Block:
    if scoring.supported is None:
        return Paragraph(f"No score can be favoured. {' '.join(scoring.indices.notes)}", alert=True)
    values = vars(scoring.indices)
    names = (
        ONE_FACTOR if scoring.indices.domains.empty else [name for name in INDICES if pd.notna(values[name])]
    )
    rows = [
        (INDICES[name], values[name], values.get(f"{name}_low", np.nan), values.get(f"{name}_high", np.nan))
        for name in names
    ]
    frame = pd.DataFrame(rows, columns=["index", "estimate", "ci_low", "ci_high"])
    limits_text = [f"{number(low)}, {number(high)}" if pd.notna(low) else "" for _, _, low, high in rows]
    share = f"The general factor holds {percent(values['ratio'], 0)} of the total's reliable variance." * (
        "ratio" in names
    )
    source = f"These statistics come from the {MODELS[scoring.basis]} model."
    advice = f"They favour the {SCORE_LABELS[scoring.supported]}."
    if not basis.fits(limits):
        advice += f" They are only a guide: the model is not shown to fit ({basis.rmsea_text(limits)})."
    return Table(
        "scoring_indices",
        "Scoring statistics",
        frame,
        [
            Column("index", "Index", "text"),
            Column("estimate", "Estimate"),
            Column("interval", "95% CI", "result"),
        ],
        " ".join(filter(None, [source, advice, share, *scoring.indices.notes])),
        sample,
        [
            f"A total is favoured if omegaH / omega is at least {limits.omega_ratio:g} and the ECV at least "
            f"{limits.ecv:g}; otherwise domain scores are. Empirical weights (EAP scores) are "
            f"favoured if omega is below {limits.omega:g}.",
            "Omega describes the sum of continuous latent responses, and so flatters a sum of coarse "
            "items. The "
            "reliability of the observed sum is the model's figure for the score that patients are given.",
        ],
        frame.assign(interval=limits_text),
    )


def _domains(scoring: Scoring, limits: IrtCriteria, sample: str) -> list[Block]:
    domains = scoring.indices.domains
    if domains.empty or domains["omega"].isna().all():
        return []
    adding = "Whether they add reliable variance beyond a total is not determined."
    if scoring.supported:
        adding = (
            f"OmegaHS reaches {limits.omega_hs:g}, the mark of reliable variance beyond the total, in "
            f"{joined(scoring.distinct_domains) or 'none of them'}."
        )
    return [
        Table(
            "scoring_domains",
            "Scoring statistics of the domains",
            domains.reset_index(),
            [
                Column("domain", "Domain", "text"),
                Column("n_items", "Items", "count"),
                Column("omega", "Omega"),
                Column("omega_hs", "OmegaHS"),
                Column("ecv", "ECV"),
                Column("h", "H"),
                Column("determinacy", "Determinacy"),
                Column("sum_reliability", "Reliability of the sum"),
            ],
            f"The domains' omegas run from {number(domains['omega'].min())} to "
            f"{number(domains['omega'].max())}. {adding}",
            sample,
            ["ECV, H and determinacy are those of the domain's specific factor."],
        )
    ]


def _loadings(scoring: Scoring, members: Domains, sample: str) -> list[Block]:
    if scoring.indices.domains.empty or scoring.supported is None:
        return []
    items, domain_of = scoring.indices.items, {item: name for name, own in members.items() for item in own}
    return [
        Table(
            "bifactor_loadings",
            "General and specific loadings, and item ECV",
            items.assign(domain=[domain_of.get(item, "") for item in items.index]).reset_index(),
            [
                ITEM,
                Column("domain", "Domain", "result"),
                Column("general", "General"),
                Column("specific", "Specific"),
                Column("item_ecv", "Item ECV"),
            ],
            f"The general factor holds most of the common variance in {(items['item_ecv'] > 0.5).sum()} of "
            f"{len(items)} items.",
            sample,
        )
    ]


def _curves(curves: Mapping[str, pd.DataFrame], structure: str, sample: str) -> list[Block]:
    if not curves:
        return []
    findings = []
    for name, table in curves.items():
        peak, precise = (
            table.loc[table["information"].idxmax()],
            table["theta"][table["information"] >= PRECISE],
        )
        reach = (
            f"is at least {PRECISE:g} between {number(precise.min(), 1)} and {number(precise.max(), 1)}"
            if len(precise)
            else f"never reaches {PRECISE:g}"
        )
        findings.append(
            f"For the {name} score, information peaks at {number(peak['information'], 1)} (theta "
            f"{number(peak['theta'], 1)}) and {reach}."
        )
    if len(curves) > MOST_DESCRIBED:
        peaks = pd.Series({name: table["information"].max() for name, table in curves.items()})
        findings = [on_peaks(peaks)]
    footnote = f"Information of {PRECISE:g} corresponds to a reliability of 0.8."
    if structure == "bifactor":
        footnote += " Theta is the general factor; the specific factors are integrated out."
    title = "Test characteristic curve, information and standard error"
    return [
        Figure("test_curves", title, partial(score_curves, curves), " ".join(findings), sample, [footnote])
    ]


def on_peaks(peaks: pd.Series) -> str:
    """From the greatest information of each score."""
    weak = joined(peaks.index[peaks < PRECISE], 15)
    return f"Information peaks at {span(peaks)}." + f" It never reaches {PRECISE:g} for {weak}." * bool(weak)


def sum_score_table(name: str, table: pd.DataFrame, sample: str) -> Table:
    stride = -(-len(table) // SUMS_PRINTED)
    finding = (
        f"The sum scores span theta from {number(table['theta'].min())} to {number(table['theta'].max())}."
    )
    if (table["share"] == 0).any():
        finding += " A sum that needs a category which nobody chose takes the values of its neighbour."
    footnote = (
        "EAP estimates for complete answers, from the sum of the item scores after any reversal. T = 50 "
        "+ 10 × theta."
    )
    return Table(
        f"sum_scores_{name}",
        f"From the sum score to theta: {name}",
        table,
        [
            Column("score", "Sum score", "count"),
            Column("theta", "Theta"),
            Column("se", "SE"),
            Column("t_score", "T-score", 1),
            Column("t_se", "SE of T", 1),
            Column("share", "Expected share", "percent"),
        ],
        finding,
        sample,
        [footnote + f" One sum in {stride} is printed; the table's file has all." * (stride > 1)],
        table.iloc[::stride],
    )
