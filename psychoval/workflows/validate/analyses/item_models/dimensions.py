"""How many dimensions the items have."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from psychoval.diagnostics.figures import scree
from psychoval.diagnostics.parallel_analysis import parallel_analysis
from psychoval.evidence.polychoric import polychoric_matrix
from psychoval.irt.fitting.exploratory import explore
from psychoval.irt.fitting.fit import Fit
from psychoval.irt.fitting.responses import Responses
from psychoval.report.document import Block, Column, Figure, Paragraph, Section, Table
from psychoval.report.numbers import number, percent
from psychoval.report.prose import joined
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analyses.item_models.candidates import (
    C2_FOOTNOTE,
    FIT_COLUMNS,
    LIKELIHOOD_COLUMNS,
    Candidate,
    comparison,
    correlation_table,
    lowest_bic,
    lowest_criteria,
    tried_in_turn,
    warnings_about,
    with_state,
)
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan
from psychoval.workflows.validate.analysis import ITEM

SALIENT = 0.3
ROTATIONS = {
    "quartimin": "Oblique quartimax (direct quartimin)",
    "geomin": "Oblique geomin (epsilon 0.01)",
    "varimax": "Varimax (with Kaiser's normalisation)",
}


@dataclass(frozen=True, eq=False)
class Dimensions:
    eigenvalues: pd.DataFrame
    solutions: tuple[Candidate, ...]  # from one factor up
    table: pd.DataFrame
    factors: int
    rule: str

    @property
    def chosen(self) -> Candidate:
        return self.solutions[self.factors - 1]

    def stored(self) -> Stored:
        solutions = [solution.stored() for solution in self.solutions]
        return picked(self, "eigenvalues table factors rule") | {"solutions": solutions}


def find_dimensions(responses: Responses, plan: CalibrationPlan, domain_count: int, seed: int) -> Dimensions:
    scores = np.where(responses.categories < 0, np.nan, responses.categories)
    eigenvalues = parallel_analysis(np.nan_to_num(polychoric_matrix(scores)), responses, seed)
    asked = plan.max_factors or plan.factors
    most = asked or int(np.clip(max(eigenvalues["retained"].sum(), domain_count), 4, 6))
    solutions: list[Candidate] = []
    fitters = {
        f"EFA, {count} factor{'s' * (count > 1)}": partial(
            explore, responses, count, plan.rotation, plan.prior
        )
        for count in range(1, most + 1)
    }
    for last in tried_in_turn(fitters, responses, ahead=bool(asked)):
        solutions.append(last)
        if last.fit is None or (not asked and (last.overall is None or last.fits(plan.criteria))):
            break
    fitting = [solution for solution in solutions if solution.identified and solution.fits(plan.criteria)]
    if plan.factors and plan.factors <= len(solutions) and solutions[plan.factors - 1].fit:
        chosen, rule = solutions[plan.factors - 1], "the plan names it"
    elif fitting and fitting[0].close(plan.criteria):
        chosen, rule = (
            fitting[0],
            f"it has the fewest factors with an RMSEA below {plan.criteria.most_rmsea:g}",
        )
    elif fitting:
        chosen, rule = fitting[0], "it has the fewest factors whose misfit is within chance"
    else:
        chosen, rule = lowest_bic(solutions)
    table = comparison(solutions, plan.criteria)
    return Dimensions(eigenvalues, tuple(solutions), table, solutions.index(chosen) + 1, rule)


def dimensions_section(dimensions: Dimensions | str, fit: Fit, plan: CalibrationPlan, sample: str) -> Section:
    if isinstance(dimensions, str):
        return Section("Dimensions", [Paragraph(f"Not evaluable. {dimensions}", alert=True)])
    eigenvalues, chosen, table = dimensions.eigenvalues, dimensions.chosen, dimensions.table
    retained = int(eigenvalues["retained"].sum())
    method = "Eigenvalues of the polychoric correlations, against simulated samples of unrelated items."
    if not fit.responses.design.pairs().all():
        method += " Pairs that nobody answered together are filled in from the retained components."
    blocks: list[Block] = [
        Figure(
            "scree",
            "Scree plot with parallel analysis",
            partial(scree, eigenvalues),
            f"Parallel analysis retains {retained} component{'s' * (retained != 1)}. The first component "
            f"holds {percent(eigenvalues['share'].iloc[0], 0)} of the variance.",
            sample,
            [method],
        ),
        Table(
            "efa_fit",
            "Fit of the exploratory factor models",
            table,
            FIT_COLUMNS,
            f"The {dimensions.factors}-factor solution ({chosen.rmsea_text(plan.criteria)}) is chosen, "
            "because "
            f"{dimensions.rule}.",
            sample,
            [C2_FOOTNOTE],
        ),
        Table(
            "efa_likelihood",
            "Likelihood of the exploratory factor models",
            with_state(table),
            LIKELIHOOD_COLUMNS,
            lowest_criteria(table),
            sample,
            [f"LD pairs: pairs of items with a standardized LD above {plan.criteria.most_ld:g}."],
        ),
        *warnings_about(dimensions.solutions, chosen),
    ]
    if chosen.fit:
        blocks += _solution(chosen.fit, plan, sample)
    return Section("Dimensions", blocks)


def _solution(fit: Fit, plan: CalibrationPlan, sample: str) -> list[Block]:
    loadings, correlations = fit.loadings.dropna(), fit.factor_correlations
    sizes, several = loadings.abs(), len(correlations) > 1
    frame = loadings.assign(
        communality=(loadings @ correlations * loadings).sum(axis=1), factor=sizes.idxmax(axis=1)
    )
    salient = (sizes >= SALIENT).sum(axis=1)
    weak, crossed = list(salient.index[salient == 0]), list(salient.index[salient > 1])
    finding = (
        f"No loading reaches {SALIENT} for {joined(weak)}."
        if weak
        else f"Every item has a loading of at least {SALIENT}."
    )
    if several:
        finding += (
            f" More than one loading reaches {SALIENT} for {joined(crossed)}."
            if crossed
            else " None loads on two factors."
        )
    method = f"{ROTATIONS[plan.rotation]} rotation, the best of 30 starts. " * several
    blocks: list[Block] = [
        Table(
            "efa_loadings",
            "Loadings of the exploratory solution",
            frame.sort_values("factor", kind="stable").reset_index(),
            [
                ITEM,
                *(Column(name, name) for name in loadings),
                Column("communality", "Communality"),
                *[Column("factor", "Main factor", "result")] * several,
            ],
            finding,
            sample,
            [f"{method}Loadings are those of the latent responses, from the slopes divided by 1.702."],
        )
    ]
    if fit.bank.correlations:
        between = correlations.to_numpy()[np.triu_indices(len(correlations), 1)]
        extent = f"from {number(between.min())} to " if len(between) > 1 else ""
        finding = f"The factors correlate {extent}{number(between.max())}."
        title = "Correlations of the exploratory factors"
        blocks.append(Table("efa_correlations", title, *correlation_table(correlations), finding, sample))
    return blocks
