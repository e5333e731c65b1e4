"""The item response models as an analysis: their sample, their criteria and their sections."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from psychoval.data.instrument import TOTAL, Instrument
from psychoval.data.study.selection import Selection
from psychoval.diagnostics.dif.detect import Dif
from psychoval.errors import PlanError
from psychoval.irt.banks.bank import Bank
from psychoval.irt.banks.files import bank_json
from psychoval.irt.fitting.fit import Fit
from psychoval.over_time.fit import FitOverTime
from psychoval.report.document import Paragraph, Section
from psychoval.report.numbers import count
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analyses.item_models.all_visits import fit_all_visits
from psychoval.workflows.validate.analyses.item_models.candidates import or_reason
from psychoval.workflows.validate.analyses.item_models.chosen import models_section
from psychoval.workflows.validate.analyses.item_models.criteria import fit_rule, structural_criteria
from psychoval.workflows.validate.analyses.item_models.dif import dif_section
from psychoval.workflows.validate.analyses.item_models.dimensions import Dimensions, dimensions_section
from psychoval.workflows.validate.analyses.item_models.plan import SEVERAL_FACTORS, CalibrationPlan, IrtKeys
from psychoval.workflows.validate.analyses.item_models.published import published_banks
from psychoval.workflows.validate.analyses.item_models.reading import read
from psychoval.workflows.validate.analyses.item_models.run import Analyses, analyse
from psychoval.workflows.validate.analyses.item_models.scoring_section import scoring_section
from psychoval.workflows.validate.analyses.item_models.structures import family_words
from psychoval.workflows.validate.analysis import ON_THE_FITTING, Analysis, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import STRUCTURE
from psychoval.workflows.validate.study_plan import EVERYONE, Need, StudyPlan
from psychoval.workflows.validate.verdicts import Criterion, distrusted, not_evaluable

FEWEST_FOR_A_MODEL = 20


@dataclass(frozen=True, eq=False)
class Calibration(Analysis):
    name, keys, once = "item_models", IrtKeys, True
    topic = "Model of all items"
    kept = "population visit reason problems convergence"
    body = "irt_models irt_parameters dif_* scoring_indices test_curves.png"
    extra = "efa_likelihood irt_factor_correlations bifactor_loadings local_dependence_map.png"
    bears_on = STRUCTURE

    population: str
    visit: str
    plan: CalibrationPlan
    criteria: Sequence[Criterion]
    analyses: Analyses | None = None
    reason: str = ""  # why there are none
    problems: tuple[str, ...] = ()  # why the chosen model can't be trusted
    notes: Sequence[str] = ()
    convergence: Sequence[Mapping[str, Any]] = ()
    published: Bank | None = None  # the bank that was tested, and not refitted
    all_visits: FitOverTime | str | None = None  # with `visit: all`: that fit, or why there is none

    @property
    def fit(self) -> Fit | None:
        return self.analyses.fit if self.analyses else None

    @property
    def source(self) -> Fit | FitOverTime | Bank | None:
        """What links and bank files are made from. Published parameters have no covariance here."""
        if self.all_visits is None:
            return self.published or self.fit
        return self.all_visits if isinstance(self.all_visits, FitOverTime) else None

    @property
    def source_problems(self) -> tuple[str, ...]:
        return self.all_visits.problems if isinstance(self.all_visits, FitOverTime) else self.problems

    @property
    def has_bank(self) -> bool:
        if self.all_visits is None:
            return bool(self.fit and self.fit.identified)
        return self.source is not None and not self.source_problems

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        for test in irt.dif if (irt := IrtKeys.of(plan).irt) else ():
            named = (
                [] if test.reference is None else [Selection("dif: reference", test.column, [test.reference])]
            )
            yield Need(test.column, selections=named, groups=True)

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return (irt.one_visit, *irt.sensitivity_visits) if (irt := IrtKeys.of(plan).irt) else ()

    @classmethod
    def run(cls, scope: Scope) -> "Calibration | None":
        plan = IrtKeys.of(scope.plan)
        instrument, modelled = plan.instrument, plan.modelled_scales
        if plan.irt is None or TOTAL in published_banks(plan.irt, instrument, modelled):
            return None
        if TOTAL in modelled and instrument.scale(TOTAL).items != instrument.items:
            instrument = instrument.only(TOTAL)
        if TOTAL in modelled or (plan.irt.structure in SEVERAL_FACTORS and instrument.items):
            return calibrate_on(scope, plan.irt, instrument)
        return None

    def judge(self, scope: Scope, score: Score) -> Sequence[Criterion]:
        """They are the total's or, where that is only the sum of its domains, the primary score's."""
        totals = (each for each in scope.scores if each.unit.name == TOTAL and scope.plan.scales_apart)
        return self.criteria if score is next(totals, scope.score) else ()

    def evidence(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        """A domain with no model of its own takes what this one shows of its items."""
        whole, own = score.unit.name == TOTAL, score.unit.name in IrtKeys.of(scope.plan).modelled_scales
        if whole or (score.is_domain and score.is_sum and not own):
            yield from read(self.criteria, self.analyses, self.plan.criteria, score, whole)

    def alerts(self, scope: Scope) -> Iterator[str]:
        if self.problems:
            yield (
                f"{ON_THE_FITTING} the item response model can't be trusted, so nothing that rests on it is "
                "taken as met. Its section says why."
            )

    def sources(self, scope: Scope) -> Iterator[str]:
        if (found := self.analyses) is None:
            return
        yield from ("Bock 1981", "Cai 2014", "Orlando 2000", "Chen 1997", "Benjamini 1995", "Thissen 1995")
        family = family_words(found.fit.bank)
        yield from ["Samejima 1969"] * ("graded" in family) + ["Muraki 1992"] * ("credit" in family)
        if isinstance(found.dimensions, Dimensions):
            yield from ("Horn 1965", "Bock 1988")
        if "bifactor" in found.models:
            yield from ("Gibbons 1992", "Rodriguez 2016")
        if any(isinstance(dif, Dif) for dif in found.dif.values()):
            yield from ("Woods 2013", "Edelen 2015")

    def blocks(self, scope: Scope) -> list[Section]:
        found, plan = self.analyses, self.plan
        if found is None:
            return [Section("Item response models", [Paragraph(f"Not evaluable. {self.reason}", alert=True)])]
        assert found.dimensions is not None
        where = f"{self.population}; {self.visit}"
        sample = f"{where}; N = {count(found.fit.nobs)}"
        return [
            dimensions_section(found.dimensions, found.fit, plan, sample),
            models_section(found, plan, sample, self.population),
            *([dif_section(found.dif, found.structure, found.chosen.name, plan, where)] if found.dif else []),
            scoring_section(found, plan, sample),
        ]

    def stored(self) -> Stored:
        return picked(self, self.kept) | (self.analyses.stored() if self.analyses else {})

    def files(self) -> dict[str, str]:
        return {"bank.json": bank_json(self.source)} if self.has_bank else {}


def calibrate_on(
    scope: Scope,
    plan: CalibrationPlan,
    instrument: Instrument,
    alone: bool = False,
    published: Bank | None = None,
) -> Calibration:
    """On the plan's population and visits."""
    data, cohort = scope.data, scope.everyone.population(plan.population or EVERYONE)
    first, samples = data.visit(plan.one_visit) if plan.one_visit else cohort.baseline, {}
    for visit in dict.fromkeys([first, *map(data.visit, plan.sensitivity_visits)]):
        rows = cohort.rows_at(visit)
        groups = {
            column: cohort.column_at(column, visit).fillna(cohort.trait(column))
            for column in plan.dif_columns
        }
        answers = data.frame[list(instrument.items)].take(rows).reset_index(drop=True)
        samples[visit] = answers.assign(**groups)[(rows >= 0) & answers.notna().any(axis=1)]
    # A prior keeps the slopes of copies finite, so that the fit itself may show no problem.
    copies = [pair for pair in scope.copies if set(pair) <= set(instrument.items)]
    doubts = [f"{item} and {other} have the same answers." for item, other in copies[:3]]
    seed, fewest = scope.plan.seed, scope.fewest
    found = calibrate(plan, instrument, samples, cohort.name, seed, doubts, fewest, alone, published)
    if plan.all_visits and published is None:
        return replace(found, all_visits=" ".join(doubts) or fit_all_visits(cohort, plan, instrument))
    return found


def calibrate(
    plan: CalibrationPlan,
    instrument: Instrument,
    samples: Mapping[str, pd.DataFrame],
    population: str,
    seed: int,
    doubts: Sequence[str] = (),
    fewest_patients: int = FEWEST_FOR_A_MODEL,
    alone: bool = False,
    published: Bank | None = None,
) -> Calibration:
    """The first sample is the calibration visit; the others are for sensitivity analyses.

    `doubts` are known faults of the data, with which no criterion may read "met". `fewest_patients` can
    raise the size that the sample, and each DIF group, must have.
    """
    if plan.domains == "instrument" and not instrument.domains:
        raise PlanError(
            "irt.domains is 'instrument', but the instrument has no domains. Declare them, or use 'efa'."
        )
    visit = next(iter(samples))
    found = or_reason(
        partial(
            analyse,
            plan,
            instrument,
            samples,
            seed,
            max(fewest_patients, FEWEST_FOR_A_MODEL),
            alone,
            published,
        )
    )
    if isinstance(found, str):
        criterion = Criterion("IRT model fit", fit_rule(plan.criteria), **not_evaluable(found))
        return Calibration(population, visit, plan, [criterion], reason=found)
    records, problems = _convergence(found), (*found.fit.problems, *doubts)
    criteria = distrusted(
        structural_criteria(found, plan.criteria, bool(published), TOTAL in instrument.scales), doubts
    )
    return Calibration(
        population,
        visit,
        plan,
        criteria,
        found,
        problems=problems,
        notes=found.fit.notes,
        convergence=records,
        published=published,
    )


def _convergence(found: Analyses) -> list[dict[str, Any]]:
    solutions = found.dimensions.solutions if isinstance(found.dimensions, Dimensions) else ()
    models = [*solutions, *found.models.values(), *found.refits]
    problems = {model.name: model.fit.problems for model in models if model.fit}
    problems |= {f"DIF by {label}": dif.problems for label, dif in found.dif.items() if isinstance(dif, Dif)}
    return [{"fit": name, "converged": not own, "detail": " ".join(own)} for name, own in problems.items()]
