"""Confirmatory factor analysis of the declared scales."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from psychoval.errors import PlanError
from psychoval.factor.cfa import FactorFit, fit_cfa
from psychoval.factor.structures import GENERAL
from psychoval.progress import announce
from psychoval.report.document import Block
from psychoval.report.numbers import number
from psychoval.runs.stored import picked
from psychoval.workflows.validate.analyses.structure.cfa_plan import CfaKeys, CfaLimits, CfaPlan, indices
from psychoval.workflows.validate.analyses.structure.cfa_section import CfaTables, Model, cfa_blocks
from psychoval.workflows.validate.analyses.structure.sample import (
    ALPHA,
    Sample,
    Scale,
    Verdicts,
    stacked,
    verdicts_on,
    visits_named,
)
from psychoval.workflows.validate.analysis import Analysis, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import CONSISTENCY, STRUCTURE
from psychoval.workflows.validate.study_plan import StudyPlan
from psychoval.workflows.validate.verdicts import (
    DECISIVE,
    MAIN,
    MINOR,
    NOT_MET,
    Criterion,
    not_evaluable,
    on_fit,
    table,
)

LABELS = {
    "unidimensional": "One factor",
    "correlated": "Correlated factors",
    "second_order": "Second-order",
    "bifactor": "Bifactor",
}
INDICES = "statistic df p_value cfi tli rmsea rmsea_low rmsea_high srmr"
FEWEST_TO_TEST = 4  # one factor fits three items exactly
MOST_LISTED = 5
LARGE_RESIDUAL = 0.2
SCALED_UP = "Drawn answers can't misfit, so the indices' misfit is scaled up by the share of real ones."


@dataclass(frozen=True, eq=False)
class Cfa(CfaTables, Analysis):
    name, section, topic, keys, limits, once = (
        "cfa",
        "Factor structure",
        "Structure",
        CfaKeys,
        CfaLimits,
        True,
    )
    kept = "fit loadings correlations reliability residuals modifications notes"
    body = "cfa_fit"
    extra = "cfa_paths*.png"
    cites = "Hu 1999"
    bears_on = STRUCTURE

    verdicts: Verdicts
    notes: Sequence[str] = ()
    convergence: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(CfaKeys.of(plan).cfa)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (plan := CfaKeys.of(scope.plan).cfa) is None:
            return None
        sample = Sample.of(scope, plan)
        models, judged = _models(sample, plan)
        if not models and (plan.structure or plan.residuals or plan.cross_loadings):
            raise PlanError(
                f"'cfa' needs a declared score of at least {FEWEST_TO_TEST} items, or two domains of "
                "several, among the plan's 'scores'."
            )
        if not models:
            return None
        fits = {model.name: model.fit for model in models if isinstance(model.fit, FactorFit)}
        scales = {model.name: model.scale for model in models}

        def of_each(part: Any, columns: str) -> pd.DataFrame:
            parts = (
                scales[name].with_sound_errors(part(fit)).assign(model=name) for name, fit in fits.items()
            )
            return stacked(parts, f"model {columns}")

        # The table of fit gives the problems, and the missing answers have a table of their own.
        notes = [note for fit in fits.values() for note in fit.notes[len(fit.problems) :]]
        notes += [f"{note} {SCALED_UP}" for name in fits for note in scales[name].notes]
        return cls(
            sample=sample,
            judged=judged,
            verdicts=[(name, row) for name, model in judged.items() for row in _criteria(scope, name, model)],
            fit=table((model.row for model in models), f"model estimator n {INDICES} status reason"),
            loadings=of_each(_loadings, "factor item estimate se ci_low ci_high r_squared"),
            correlations=of_each(_correlations, "kind first second estimate se ci_low ci_high htmt"),
            reliability=of_each(
                lambda fit: fit.reliability.reset_index(),
                "factor items composite_reliability model_implied_total ave",
            ),
            residuals=of_each(_residuals, "first second residual"),
            modifications=of_each(
                lambda fit: fit.modification_indices.head(MOST_LISTED),
                "kind first second statistic expected_change",
            ),
            notes=[f"CFA: {note}" for note in dict.fromkeys(notes)],
            convergence=[
                {"fit": f"CFA: {name}", "converged": fit.converged, "detail": " ".join(fit.problems)}
                for name, fit in fits.items()
            ],
        )

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def sources(self, scope: Scope) -> Iterator[str]:
        if "WLSMV" in (estimators := set(self.fit["estimator"])):
            yield from ("Muthén 1984", "Asparouhov 2010", "Green 2009")
        if "MLR" in estimators:
            yield "Yuan 2000"

    def blocks(self, scope: Scope) -> Iterator[Block]:
        return cfa_blocks(self, CfaLimits.of(scope.plan))

    def item_loadings(self, score: str) -> pd.Series:
        """Each item's loading on the score's own factor or, under a second-order one, on its domain."""
        if (model := self.judged.get(score)) is None or not isinstance(fit := model.fit, FactorFit):
            return pd.Series(dtype=float)
        own = next((fit.loadings[name] for name in (score, GENERAL) if name in fit.loadings), None)
        return (fit.loadings.max(axis=1) if own is None else own) * (1 if fit.proper else np.nan)


def _models(sample: Sample, plan: CfaPlan) -> tuple[list[Model], dict[str, Model]]:
    """Every model, and the one that each scale is judged by."""
    scope, models, judged = sample.scope, {}, {}
    scales = sample.scales(2)
    whole = sample.scale("", scope.plan.instrument)

    def model(scale: Scale, structure: str) -> Model:
        if structure == "correlated" and scale.domains == whole.domains:
            scale = whole
        key = (tuple(scale.items), structure)
        if key not in models:
            named = scale.name and len(scales) > 1
            name = (
                f"{scope.score_labels[scale.name]}: {LABELS[structure].lower()}"
                if named
                else LABELS[structure]
            )
            models[key] = _fitted(sample, name, scale, plan.options(scale, structure))
        return models[key]

    for scale in scales:
        if scale.domains:
            covered = {item for own in scale.domains.values() for item in own} == set(scale.items)
            general = "second_order" if covered and len(scale.domains) > 2 else "bifactor"
            own = [model(scale, each) for each in plan.structure or (general, "correlated", "unidimensional")]
            judged[scale.name] = own[0]
            if not plan.structure and not own[0].proper:
                # Two domains often can't tell a bifactor model's loadings apart.
                if covered and (higher := model(scale, "second_order")).proper:
                    judged[scale.name] = higher
                elif own[-1].met:  # domains that are all one trait leave a hierarchy nothing to estimate
                    judged[scale.name] = own[-1]
            continue
        own = [
            model(scale, each) if each == "unidimensional" else model(whole, each)
            for each in plan.structure or ("correlated" if scale.name in whole.domains else "unidimensional",)
            if (
                len(scale.items) >= FEWEST_TO_TEST
                if each == "unidimensional"
                else scale.name in whole.domains
            )
        ]
        if own:
            judged[scale.name] = own[0]
    return list(models.values()), judged


def _fitted(sample: Sample, name: str, scale: Scale, options: dict[str, Any]) -> Model:
    announce(f"Fitting the factor model: {name}")
    scale = scale.completed if options["missing"] == "pairwise" else scale
    fit = sample.tried(scale, lambda: fit_cfa(scale.answers, scale.instrument, **options))
    row = {"model": name, "estimator": options["estimator"].upper(), "n": len(scale.answers)}
    if isinstance(fit, str):
        return Model(name, scale, fit, row | not_evaluable(fit))
    row |= picked(fit, INDICES) | {"n": fit.nobs}
    if scale.drawn:
        row |= {
            key: min(row[key] / scale.real**0.5, 1) for key in ("rmsea", "rmsea_low", "rmsea_high", "srmr")
        }
        row |= {key: max(1 - (1 - row[key]) / scale.real, 0) for key in ("cfi", "tli") if row[key] < 1}
    met, reason = CfaLimits.of(sample.scope.plan).fits(row)
    # An improper solution can't show fit. It can show misfit, since a proper one would fit no better.
    if not fit.df or not (fit.proper or (fit.converged and row["p_value"] < ALPHA and not met)):
        why = " ".join(fit.problems) or "The model has no degrees of freedom to test its fit."
        return Model(name, scale, fit, row | not_evaluable(why))
    return Model(
        name, scale, fit, row | scale.judged(met, " ".join([reason, *fit.problems]).strip(), n=fit.nobs)
    )


def _criteria(scope: Scope, score: str, model: Model) -> Iterator[Criterion]:
    fit, row, limits = model.fit, model.row, CfaLimits.of(scope.plan)
    shown = model.proper or row["status"] == NOT_MET
    result = f"{LABELS[fit.structure]}: {indices(row)}" if isinstance(fit, FactorFit) and shown else ""
    found = Criterion("Factor structure (CFA)", limits.fit_rule, result, **picked(row, "status reason"))
    if isinstance(fit, FactorFit) and shown:
        # The misfit of a model of all domains may lie in any of them.
        shared = model.scale.name != score
        printed = (f"{index.upper()} {number(row[index], 3)}" for index in ("cfi", "rmsea", "srmr"))
        name = f"the {LABELS[fit.structure].lower().replace(' ', '-').removesuffix('s')} confirmatory model"
        found = on_fit(
            replace(found, weight=MINOR if shared and not model.met else MAIN),
            name + " of all domains" * shared,
            dict(zip(printed, limits.within(row).values(), strict=True)),
        )
    yield found
    # The reliability of a model that does not fit is that of no real score.
    if not (isinstance(fit, FactorFit) and model.met):
        return
    factor = score if score in fit.reliability.index else GENERAL
    # A specific factor's share is what the domain adds to the total, which is no reliability.
    if factor in fit.reliability.index and (factor == GENERAL or fit.structure != "bifactor"):
        # Misfit can lift either of the two, even above 1.
        estimate = fit.reliability.loc[factor, ["composite_reliability", "model_implied_total"]].min()
        of = " of the general factor" * (factor == GENERAL and fit.structure != "unidimensional")
        yield Criterion(
            f"Composite reliability{of}",
            f"≥ {number(limits.reliability)}",
            number(estimate),
            **model.scale.judged(estimate >= limits.reliability),
        ).worded(
            f"the composite reliability{of} is only {number(estimate)}" * bool(estimate < limits.reliability),
            # Below one half, most of a total's variance is not what its domains share.
            DECISIVE if of and estimate < 0.5 else MINOR,
            bears_on=CONSISTENCY,
        )


def _loadings(fit: FactorFit) -> pd.DataFrame:
    rows = fit.estimates[fit.estimates["kind"] == "loading"].rename(
        columns={"first": "factor", "second": "item"}
    )
    return rows.assign(r_squared=rows["item"].map(fit.r_squared))


def _correlations(fit: FactorFit) -> pd.DataFrame:
    rows = fit.estimates[fit.estimates["kind"] != "loading"]
    ratios = {frozenset((row.first, row.second)): row.geometric for row in fit.htmt.itertuples()}
    pairs = zip(rows["first"], rows["second"], strict=True)
    return rows.assign(htmt=[ratios.get(frozenset(pair), np.nan) for pair in pairs])


def _residuals(fit: FactorFit) -> pd.DataFrame:
    """All that are large, and at least the largest few."""
    names = fit.residual_correlations.index
    first, second = np.triu_indices(len(names), 1)
    values = fit.residual_correlations.to_numpy()[first, second]
    pairs = pd.DataFrame({"first": names[first], "second": names[second], "residual": values})
    pairs = pairs.sort_values("residual", key=lambda own: -own.abs().round(8), kind="stable")
    return pairs.head(
        max(MOST_LISTED, int((np.abs(values) > LARGE_RESIDUAL).sum())) * fit.converged * bool(fit.df)
    )
