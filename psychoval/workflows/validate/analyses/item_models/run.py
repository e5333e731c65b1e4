"""Fitting the models, choosing one, and testing it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.instrument import Instrument
from psychoval.diagnostics.dependence import LocalDependence
from psychoval.diagnostics.dif.detect import Dif
from psychoval.diagnostics.s_x2 import ItemFit
from psychoval.errors import NotEvaluableError
from psychoval.irt.banks.bank import Bank
from psychoval.irt.fitting.confirmatory import fit_irt, fit_responses
from psychoval.irt.fitting.exploratory import ExploratoryFit
from psychoval.irt.fitting.fit import Fit
from psychoval.irt.fitting.problems import unlinked_problem
from psychoval.irt.fitting.responses import Responses, prepare
from psychoval.irt.fitting.structures import Domains
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analyses.item_models.candidates import Candidate, comparison
from psychoval.workflows.validate.analyses.item_models.defects import Defects, find_defects
from psychoval.workflows.validate.analyses.item_models.dif import dif_tests
from psychoval.workflows.validate.analyses.item_models.dimensions import Dimensions, find_dimensions
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan
from psychoval.workflows.validate.analyses.item_models.scoring import Scoring, decide_scoring
from psychoval.workflows.validate.analyses.item_models.structures import (
    STRUCTURE_LABELS,
    choose_structure,
    fit_structures,
)


@dataclass(frozen=True, eq=False)
class Analyses:
    """An analysis that was not evaluable is held as its reason."""

    dimensions: Dimensions | str | None  # None for a scale that is modelled alone
    domains: Domains
    domain_source: str  # instrument or efa
    models: Mapping[str, Candidate]
    model_table: pd.DataFrame
    structure: str
    rule: str
    fit: Fit
    parameters: pd.DataFrame
    dependence: LocalDependence
    item_fit: ItemFit | str
    defects: Defects
    dif: Mapping[str, Dif | str]
    scoring: Scoring
    refits: tuple[Candidate, ...]
    sensitivity: pd.DataFrame

    @property
    def chosen(self) -> Candidate:
        return self.models[self.structure]

    def stored(self) -> Stored:
        def or_its_reason(result: Any, names: str) -> Stored | str:
            return result if isinstance(result, str) else picked(result, names)

        dif = "method table groups anchors problems notes"
        return picked(self, "domains domain_source model_table structure rule parameters sensitivity") | {
            "dimensions": self.dimensions.stored()
            if isinstance(self.dimensions, Dimensions)
            else self.dimensions,
            "models": {structure: model.stored() for structure, model in self.models.items()},
            "dependence": picked(self.dependence, "items table notes"),
            "item_fit": or_its_reason(self.item_fit, "table n notes"),
            "defects": self.defects.stored(),
            "dif": {label: or_its_reason(test, dif) for label, test in self.dif.items()},
            "scoring": self.scoring.stored(),
        }


def analyse(
    plan: CalibrationPlan,
    instrument: Instrument,
    samples: Mapping[str, pd.DataFrame],
    seed: int,
    fewest: int,
    alone: bool = False,
    published: Bank | None = None,
) -> Analyses:
    """A scale `alone` has one factor, and a `published` bank takes the place of its item parameters."""
    (visit, sample), *later = samples.items()
    families = {item: plan.family_of(item, len(instrument.codes_of(item))) for item in instrument.items}
    if published:
        families = {item.name: item.model for item in published.items}
    responses = prepare(sample, instrument, families, published)
    if (n := int(responses.distinct[1].sum())) < fewest:
        raise NotEvaluableError(f"An item response model needs at least {fewest} patients (n = {n}).")
    source = plan.domains or ("instrument" if instrument.domains else "efa")
    domains: Domains = instrument.domains if source == "instrument" else {}
    dimensions: Dimensions | str | None
    if alone:
        dimensions = None
    elif responses.design.sets.any():
        dimensions = unlinked_problem(responses.design.sets, responses.names, instrument.domains)
    else:
        dimensions = find_dimensions(responses, plan, len(instrument.domains), seed)
        if not isinstance(solution := dimensions.chosen.fit, ExploratoryFit):
            raise NotEvaluableError(dimensions.chosen.reason)
        if source == "efa" and dimensions.factors > 1:
            domains = solution.domains(0)
    if published:
        structure, rule = "unidimensional", "the plan names the bank"
        models = {structure: Candidate.tried("Published", partial(_held_fixed, responses, published))}
    else:
        models = fit_structures(responses, domains, plan)
        structure, rule = choose_structure(models, plan)
    if (fit := models[structure].fit) is None:
        raise NotEvaluableError(models[structure].reason)
    settings: dict[str, Any] = {
        "structure": structure,
        "domains": domains,
        "model": families,
        "prior": plan.prior,
    }
    refits = tuple(
        Candidate.tried(
            f"{models[structure].name} at {name}",
            partial(fit_irt, frame, instrument, fixed=published, **settings),
        )
        for name, frame in later
    )
    by_visit = {visit: models[structure]} | {
        name: refit for (name, _), refit in zip(later, refits, strict=True)
    }
    fitted = models
    if published:
        refit = partial(fit_irt, sample, instrument, model=families, prior=plan.prior)
        fitted = {structure: Candidate.tried(STRUCTURE_LABELS[structure], refit)}
    return Analyses(
        dimensions=dimensions,
        domains=domains,
        domain_source=source,
        models=models,
        model_table=comparison(list(models.values()), plan.criteria),
        structure=structure,
        rule=rule,
        fit=fit,
        parameters=fit.summary(),
        dependence=models[structure].dependence,
        item_fit=models[structure].item_fit,
        defects=find_defects(fitted, models[structure], domains if source == "instrument" else {}, plan),
        dif=dif_tests(plan, instrument, sample, settings | {"smallest_group": fewest}),
        scoring=decide_scoring(models, structure, instrument.domains or domains, plan.criteria),
        refits=refits,
        sensitivity=_sensitivity(fit, by_visit, plan) if later else pd.DataFrame(),
    )


def _held_fixed(responses: Responses, bank: Bank) -> Fit:
    """Only the sample's mean and SD are estimated. The bank keeps its name and its scale."""
    return replace(fit_responses(responses, "unidimensional", {}, fixed=bank), bank=bank)


def _sensitivity(fit: Fit, by_visit: Mapping[str, Candidate], plan: CalibrationPlan) -> pd.DataFrame:
    """The chosen model at each visit, with Tucker's congruence between its loadings and the calibration's."""
    table = comparison(list(by_visit.values()), plan.criteria)
    fits = {visit: model.fit for visit, model in by_visit.items() if model.fit}
    indices = [by_visit[visit].indices for visit in fits]
    congruence = []
    for refit in fits.values():
        first, second = (part.to_numpy().ravel() for part in fit.loadings.align(refit.loadings, join="inner"))
        congruence.append(first @ second / np.linalg.norm(first) / np.linalg.norm(second))
    table.insert(0, "visit", list(fits))
    return table.assign(
        omega=[own.omega for own in indices], omega_h=[own.omega_h for own in indices], congruence=congruence
    )
