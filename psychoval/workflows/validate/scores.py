"""The scores that a plan names: the instrument's scales, with unit or empirical weights."""

from dataclasses import replace

import numpy as np

from psychoval.data.instrument import TOTAL
from psychoval.data.levels import fold
from psychoval.data.scoring.scales import Scale
from psychoval.errors import listing
from psychoval.irt.scoring.eap import score as eap_scores
from psychoval.results import Floats
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration
from psychoval.workflows.validate.analyses.item_models.each_scale import ScaleModels
from psychoval.workflows.validate.analyses.item_models.plan import IrtKeys, bears_a_model
from psychoval.workflows.validate.analysis import Scope
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.study_plan import DOMAINS, WEIGHTED, StudyPlan


def unit_scores(cohort: Cohort) -> list[Score]:
    """Those in use that are known before any model."""
    plan, values = cohort.plan, cohort.data.scores
    names = IrtKeys.of(plan).declared_scores
    return [_unit(plan, plan.instrument.scale(name), values[name].to_numpy()) for name in names]


def make_scores(scope: Scope) -> tuple[list[Score], list[str]]:
    """The plan's scores, and notes. Where the instrument has no domains, the calibration's stand in."""
    plan, instrument, values = scope.plan, scope.plan.instrument, scope.data.scores
    # The models take long, so they are awaited only for scores that the instrument does not declare.
    declared = {fold(name) for name in instrument.scales}
    explored = not instrument.domains and any(fold(name) not in declared for name in plan.scores)
    calibration, notes = scope.result(Calibration) if explored else None, []
    analyses = calibration.analyses if calibration else None
    found = {name: list(items) for name, items in analyses.domains.items()} if analyses else {}
    wanted = plan.requested(list(instrument.domains or found))
    if any(name in found for name, _ in wanted):
        instrument = instrument.model_copy(update={"domains": found})
        values = instrument.score(scope.data.frame).assign(**values)
    if not instrument.domains and any(fold(name).endswith(DOMAINS) for name in plan.scores):
        notes.append("The plan asks for domain scores, but no domains are declared or found.")
    if TOTAL not in instrument.scales and instrument.total is None and instrument.domains:
        notes.append("The instrument has no total score, since its domains run opposite ways.")
    wanted = wanted or [(instrument.score_names[0], False)]
    # A weighted score's twin is the very score that the plan may also name, so that it is analysed once.
    units = {name: _unit(plan, instrument.scale(name), values[name].to_numpy()) for name, _ in wanted}
    scores = [_weighted(units[name], scope) if weights else units[name] for name, weights in wanted]
    meant = scores if plan.scales_apart else [score for score in scores if score.unit.name == TOTAL]
    unfit = dict.fromkeys(
        score.unit.label for score in meant if score.items and not bears_a_model(score.scale)
    )
    if unfit and IrtKeys.of(plan).irt:
        notes.append(
            f"No item response model applies to {listing(unfit, 40)}. One takes three or more items that are "
            "added up, all the same way."
        )
    return scores, notes


def _unit(plan: StudyPlan, scale: Scale, values: Floats) -> Score:
    return Score(
        scale.name,
        scale.label,
        scale.words,
        scale.items,
        scale.higher_is,
        scale.range,
        values,
        scale,
        plan.threshold_of(scale.name),
        plan.is_domain(scale.name),
    )


def _weighted(unit: Score, scope: Scope) -> Score:
    """It follows its twin in direction and in the rule for missing items."""
    score = replace(
        unit,
        name=WEIGHTED + unit.name,
        label=f"{unit.label}, weighted",
        rule="the EAP estimate from the chosen item response model, in SDs of the calibration sample",
        range=None,
        summed=unit,
        threshold=None,
    )
    each = scope.result(ScaleModels)
    own = each.models.get(unit.name) if each else None
    model = own or scope.result(Calibration)
    banks = model.analyses.scoring.banks if model and model.analyses else {}
    bank = banks.get(TOTAL if own else unit.name)
    if model is None or bank is None or not unit.scale.item_sign:
        absent = (model and model.reason) or "the chosen item response model has no such score"
        return replace(score, values=np.full_like(unit.values, np.nan), absent=absent)
    if model.published:
        score = replace(score, rule="the EAP estimate from the published bank, on that bank's scale")
    values = unit.scale.item_sign * eap_scores(bank, scope.data.frame)["theta"].to_numpy()
    doubt = "the score rests on a fit that can't be trusted" if model.problems else ""
    return replace(score, values=np.where(np.isnan(unit.values), np.nan, values), doubt=doubt)
