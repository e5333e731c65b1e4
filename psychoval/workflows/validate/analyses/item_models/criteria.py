"""The verdicts on structure, as the summary states them."""

from collections.abc import Iterator
from dataclasses import replace

from psychoval.diagnostics.modification import NEGLIGIBLE
from psychoval.errors import listing
from psychoval.irt.fitting.fit import Fit
from psychoval.irt.fitting.problems import NOT_IDENTIFIED
from psychoval.workflows.validate.analyses.item_models.candidates import (
    LEAST_CFI,
    MOST_SRMSR,
    Candidate,
    for_every_item,
    steepest_slopes,
)
from psychoval.workflows.validate.analyses.item_models.chosen import pairs_by_chance, steep_items
from psychoval.workflows.validate.analyses.item_models.defects import Defects
from psychoval.workflows.validate.analyses.item_models.dif import bias
from psychoval.workflows.validate.analyses.item_models.plan import IrtCriteria
from psychoval.workflows.validate.analyses.item_models.run import Analyses
from psychoval.workflows.validate.analyses.item_models.scoring import total_score
from psychoval.workflows.validate.verdicts import NOT_MET, Criterion, distrusted, not_evaluable, verdict

SATURATED = "Three items leave dimensions, overall fit and local independence untested."
BY_CHANCE = "But the domains were found in these data, and the evidence against one factor is weak."


def structural_criteria(
    found: Analyses, limits: IrtCriteria, published: bool, has_total: bool
) -> list[Criterion]:
    fit, dimensions = found.fit, found.dimensions
    explored = (
        Candidate("EFA", reason=dimensions)
        if isinstance(dimensions, str)
        else dimensions and dimensions.chosen
    )
    if explored and (limits.rmsea or explored.fit is None):
        dimensionality = _model_fit("Dimensionality", explored, limits)
    else:
        dimensionality = _dimensionality(found.defects, limits)
    on_the_model = [
        *([_stable_slopes(fit, limits)] if limits.slope and not published else []),
        *([_standardized_ld(found, limits)] if limits.local_dependence else _independence(found, limits)),
        _item_fit(found),
        *(row for label, dif in found.dif.items() for row in bias(label, dif, fit.responses.names)),
    ]
    basis = found.models[found.scoring.basis]
    if explored and has_total and not basis.saturated:
        divided = bool(found.defects.divided) and not limits.rmsea
        total = total_score(found.scoring, basis, limits, divided)
        if total.status == NOT_MET and not divided and _domains_by_chance(found, limits):
            total = replace(total, **not_evaluable(f"{total.reason} {BY_CHANCE}"))
        on_the_model.append(total)
    return [
        *dimensionality,
        *_model_fit("IRT model fit", found.chosen, limits, published),
        # The rows above say in full what is not identified.
        *distrusted(on_the_model, fit.problems if fit.identified else [f"{NOT_IDENTIFIED}."]),
    ]


def _domains_by_chance(found: Analyses, limits: IrtCriteria) -> bool:
    """Chance rejects a true factor in one study of twenty, and the search then finds domains."""
    overall = found.models["unidimensional"].overall if "unidimensional" in found.models else None
    explored = found.domain_source == "efa" and not found.scoring.indices.domains.empty and not limits.rmsea
    return bool(explored and overall and overall.p_value >= limits.false_discovery_rate / 5)


def fit_rule(limits: IrtCriteria, published: bool = False) -> str:
    """Of the indices, only the RMSEA shows well that published thresholds are wrong for these patients."""
    rule = f"RMSEA < {limits.most_rmsea:g}"
    return (
        rule if limits.rmsea or published else f"CFI or TLI > {LEAST_CFI:g}, {rule} or SRMSR < {MOST_SRMSR:g}"
    )


def _model_fit(name: str, model: Candidate, limits: IrtCriteria, published: bool = False) -> list[Criterion]:
    if model.saturated:
        return []
    rule = fit_rule(limits, published)
    if model.fit is None or model.overall is None:
        return [Criterion(name, rule, **not_evaluable(model.reason))]
    if not model.fit.identified:
        return [Criterion(name, rule, **not_evaluable(" ".join(model.fit.problems)))]
    overall, met = model.overall, model.close(limits) if published else model.sufficient(limits)
    result = f"{model.name}: {model.rmsea_text(limits)} ({overall.rmsea_low:.3f}, {overall.rmsea_high:.3f})"
    if not limits.rmsea:
        result += f"; CFI {overall.cfi:.3f}; SRMSR {overall.srmsr:.3f}"
        if not met and not model.rejected(limits):
            reason = "No index is met, but with so few patients the misfit is within chance."
            return [Criterion(name, rule, result, **not_evaluable(reason))]
    return distrusted([Criterion(name, rule, result, **verdict(met))], model.fit.problems)


def _dimensionality(defects: Defects, limits: IrtCriteria) -> list[Criterion]:
    splits, fit = defects.splits, defects.split_model.fit
    if not splits:
        return []
    whose = "The items don't" if isinstance(splits, str) or "" in splits else "No domain's items"
    name = "Dimensionality"
    rule = f"{whose} divide significantly into two sets that correlate < {limits.dimension_correlation:g}"
    if isinstance(splits, str) or fit is None:
        return [Criterion(name, rule, **not_evaluable(splits))]
    if not fit.identified:
        return [Criterion(name, rule, **not_evaluable(" ".join(fit.problems)))]
    tested = {domain: split for domain, split in splits.items() if split}
    if not tested:
        return [Criterion(name, rule, **not_evaluable("Too few pairs of items were answered together."))]
    significant = [
        each.correlation for each in tested.values() if each.p_adjusted < limits.false_discovery_rate
    ]
    result = (
        f"The clearest division correlates {min(significant):.2f}"
        if significant
        else f"No division correlates significantly below {1 - NEGLIGIBLE:g}"
    )
    reasons = [
        f"{listing(tested[domain].smaller, 20)} form a second dimension{f' of {domain}' * bool(domain)}."
        for domain in defects.divided
    ]
    if untested := [domain for domain in fit.bank.domains if domain not in tested and "" not in splits]:
        reasons.append(f"Too short to be divided, and so untested: {listing(untested, 12)}.")
    judged = Criterion(name, rule, result, **verdict(not defects.divided, reason=" ".join(reasons)))
    return distrusted([judged], fit.problems)


def _stable_slopes(fit: Fit, limits: IrtCriteria) -> Criterion:
    steep = steep_items(fit, limits)
    return Criterion(
        "Stable slopes",
        f"Every slope ≤ {limits.most_slope:g}",
        f"Largest {steepest_slopes(fit).max():.2f}",
        **verdict(not steep, reason=f"Above the limit: {listing(steep)}." if steep else ""),
    )


def _independence(found: Analyses, limits: IrtCriteria) -> Iterator[Criterion]:
    name = "Local independence"
    rule = f"No residual correlation is significant and ≥ {limits.residual_correlation:g}"
    pairs, dependent = found.defects.pairs, found.defects.dependent
    if found.defects.pair_model.saturated:
        return
    if isinstance(pairs, str) or not pairs["z"].count():
        reason = pairs if isinstance(pairs, str) else "The model leaves no pair to test."
        yield Criterion(name, rule, **not_evaluable(reason))
        return
    named = (f"{item} with {other} ({pairs['correlation'][item, other]:.2f})" for item, other in dependent)
    reasons = [f"Dependent: {listing(named, 6)}."] * (len(dependent) > 0)
    reason = " ".join([*reasons, *found.dependence.notes[len(found.fit.problems) :]])
    result = f"{len(dependent)} of {pairs['z'].count()} pairs dependent"
    result += f"; largest {pairs['correlation'].abs().max():.2f}" * dependent.empty
    yield Criterion(name, rule, result, **verdict(dependent.empty, reason=reason))


def _standardized_ld(found: Analyses, limits: IrtCriteria) -> Criterion:
    name, rule = "Local independence", f"Every standardized LD ≤ {limits.most_ld:g}"
    dependence, above = found.dependence, len(found.defects.dependent)
    if (values := dependence.table["standardized"]).empty:
        return Criterion(name, rule, **not_evaluable("No two items have enough answers in common."))
    chance = pairs_by_chance(dependence, limits.most_ld)
    reason = f"Chance alone would put about {chance:.1f} above it." if above else ""
    reason = " ".join([reason, *dependence.notes[len(found.fit.problems) :]]).strip()
    result = f"{above} of {len(values)} pairs above; largest {values.max():.1f}"
    return Criterion(name, rule, result, **verdict(not above, reason=reason))


def _item_fit(found: Analyses) -> Criterion:
    name, rule = "Item fit", "Each item rises with the others, in order, and S-X2 shows no large misfit"
    table, poor = found.defects.items, found.defects.misfitting
    named = listing((f"{item} ({table['misfit'][item]})" for item in poor), 8)
    result = f"{len(poor)} of {len(table)} items misfit"
    judged = Criterion(name, rule, result, **verdict(not poor, reason=f"Misfitting: {named}." * bool(poor)))
    if isinstance(found.item_fit, str):
        judged = judged.doubted(found.item_fit)
    judged = for_every_item(judged, table["p_value"])
    notes = [SATURATED] * found.defects.pair_model.saturated
    if constant := [item.name for item in found.fit.bank.items if item.name not in table.index]:
        notes.append(f"Untested, with one answer from everyone: {listing(constant)}.")
    return replace(judged, reason=" ".join([judged.reason, *notes]).strip())
