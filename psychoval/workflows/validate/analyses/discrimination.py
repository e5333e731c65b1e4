"""Areas under the ROC curve: of the score against a gold standard, and of its change against an anchor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from psychoval.data.levels import code_key
from psychoval.data.plans.base import Direction, Level, Many
from psychoval.data.study.declared import Declaration
from psychoval.data.study.selection import Selection, selected
from psychoval.errors import NotEvaluableError, PlanError
from psychoval.evidence.change.anchors import SIDES, sign_of
from psychoval.evidence.inputs import tied
from psychoval.evidence.roc import Discrimination, auc, roc_curves
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.results import Floats
from psychoval.workflows.validate.analyses.change.analysis import Change
from psychoval.workflows.validate.analyses.change.anchors import AnchorKeys, anchor_levels, ratings_of
from psychoval.workflows.validate.analysis import LIMITS, STATUS, VISIT, Analysis, N, Scope, grouped, rows_of
from psychoval.workflows.validate.cohort import Cohort, Score, present
from psychoval.workflows.validate.properties import CRITERION, RESPONSIVENESS
from psychoval.workflows.validate.study_plan import Criteria, Measure, Need, Share, StudyPlan
from psychoval.workflows.validate.verdicts import (
    Criterion,
    Row,
    fields_of,
    not_evaluable,
    over_visits,
    ranged,
    span,
    table,
    unevaluable,
    within,
)

AREA = Column("estimate", "AUC (95% CI)", 2, LIMITS)
METHOD = "Ties count half. The interval is DeLong's, on the logit scale."


class GoldStandard(Measure):
    """A diagnosis, or a measure with an accepted cut-off, that the score should agree with."""

    cases: Many[Level] = ()
    """The values that make a patient a case."""
    others: Many[Level] = ()
    """The values of the other patients. They must be listed if there are several."""
    cut: float | None = None
    """In place of `cases`, with `higher_is`: a case has this value, or one further towards `cases_are`."""
    cases_are: Direction = "worse"
    """Whether cases are in worse health than the others, as with a diagnosis, or better, as in remission."""
    visits: Many[str] = ()
    """By default the baseline or, if it was not recorded there, the first visit at which it was."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        by_cut = self.cut is not None
        if bool(self.cases) == by_cut or bool(self.higher_is) != by_cut or (by_cut and self.others):
            raise ValueError("give 'cases' (and 'others'), or else 'cut' and 'higher_is'")
        if set(map(code_key, self.cases)) & set(map(code_key, self.others)):
            raise ValueError("no value can be among both 'cases' and 'others'")
        return self


class GoldStandardKeys(StudyPlan):
    gold_standards: dict[str, GoldStandard] = {}
    """By column."""


class AreaLimits(Criteria):
    auc: Share = 0.7
    """The least area under the ROC curve against a gold standard."""
    responsiveness_auc: Share | None = None
    """The least area for the change against an anchor's improvement. By default it is only described."""


@dataclass(frozen=True, eq=False)
class CriterionValidity(Analysis):
    name, section, keys, limits = "criterion_validity", "Validity", GoldStandardKeys, AreaLimits
    kept, topic = "areas", "Gold standard"
    body = "criterion_validity roc*.png"
    cites = "DeLong 1988, Youden 1950"
    bears_on = CRITERION

    areas: pd.DataFrame  # by score, gold standard and visit
    curves: dict[str, dict[str, Discrimination]]  # by score, and by gold standard and visit

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        for column, standard in GoldStandardKeys.of(plan).gold_standards.items():
            if standard.cut is not None:
                yield Need(column, True, directed=True, otherwise=[standard.cut + k for k in (-1, 0, 1)])
                continue
            levels = (*standard.cases, *standard.others)
            yield Need(
                column,
                directed=True,
                declared=Declaration(levels=levels, origin="its 'cases' and 'others'", complete=True)
                if standard.others
                else None,
                selections=[Selection("cases", column, standard.cases)],
            )

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return (visit for each in GoldStandardKeys.of(plan).gold_standards.values() for visit in each.visits)

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        for column, standard in GoldStandardKeys.of(everyone.plan).gold_standards.items():
            _visits(everyone, column, standard)
            values = everyone.data.frame[column].dropna()
            if (
                standard.cases
                and not standard.others
                and values[~selected(values, standard.cases)].nunique() > 1
            ):
                raise PlanError(
                    f"The gold standard '{column}' is {everyone.levels_seen(column)}. List under 'others' "
                    "the values of those who are no case, and under 'data: missing' any that mean unknown."
                )

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        plan, least, rows = GoldStandardKeys.of(scope.plan), AreaLimits.of(scope.plan).auc, []
        for score, column, standard in scope.pairs(plan.gold_standards):
            for visit in _visits(scope, column, standard):
                values = scope.at(score.values, visit), _cases(scope, column, standard, visit)
                row = _area(scope, score, *values, score.sign * sign_of(standard.cases_are), least)
                rows.append(row | {"measure": plan.label_of(column), "visit": visit})
        rates = [name + end for name in ("sensitivity", "specificity") for end in ("", "_low", "_high")]
        columns = ["score", "measure", "visit", "n", "cases", "estimate", *LIMITS, "se", "cut"]
        curves: dict[str, dict[str, Discrimination]] = {score.name: {} for score in scope.scores}
        for row in (row for row in rows if "found" in row):
            curves[row["score"]][f"{row['measure']}, {row['visit']}"] = row["found"]
        return cls(table(rows, [*columns, *rates, "status", "reason"]), curves) if rows else None

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        for name, rows in grouped(self.areas, score, "measure"):
            yield over_visits(
                f"Criterion validity: {name}", f"AUC ≥ {number(AreaLimits.of(scope.plan).auc)}", rows
            ).worded(f"the area under the ROC curve for {name} is {span(rows['estimate'])}")

    def blocks(self, scope: Scope) -> Iterator[Block]:
        columns = [
            *(Column("measure", "Gold standard", "text"), VISIT, N, Column("cases", "Cases", "count"), AREA),
            Column("cut", "Cut-off"),
            Column("sensitivity", "Sensitivity", "percent"),
            Column("specificity", "Specificity", "percent"),
            STATUS,
        ]
        rows, lead = scope.lead_in(self.areas)
        finding = ranged(rows, "The area under the ROC curve is", lambda row: f"{row.measure} at {row.visit}")
        footnotes = [
            f"{METHOD} The cut-off has the largest Youden index, and lies midway between two scores. It was "
            "chosen in these patients, so its sensitivity and specificity will be lower in others.",
            f"Criterion: AUC ≥ {number(AreaLimits.of(scope.plan).auc)}, in the direction that the plan "
            "declares.",
        ]
        yield scope.table(
            "criterion_validity", "Criterion validity", self.areas, columns, lead + finding, footnotes
        )
        for score in scope.featured:
            own = rows_of(self.areas, score)
            yield from scope.figure(
                "roc",
                "ROC curves against the gold standards",
                roc_curves,
                self.curves[score.name],
                own["visit"],
                f"The area is {span(own['estimate'])}; a score that told nothing would follow the diagonal.",
                ["Marks: the cut-offs."],
                score,
            )


@dataclass(frozen=True, eq=False)
class ResponsivenessAuc(Analysis):
    name, section, limits, kept = "responsiveness_auc", "Responsiveness", AreaLimits, "areas"
    topic = "Change"
    cites = "DeLong 1988"
    bears_on = RESPONSIVENESS

    areas: pd.DataFrame  # by score, anchor, side and visit

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        plan, change, rows = AnchorKeys.of(scope.plan), scope.result(Change), []
        if change is None:
            return None
        least, levels = AreaLimits.of(plan).responsiveness_auc, anchor_levels(scope.everyone)
        analysed = set(change.anchors[["score", "anchor", "visit"]].itertuples(index=False, name=None))
        for score, column, side, visit in product(scope.scores, plan.anchors, SIDES, scope.follow_ups):
            if (score.name, plan.label_of(column), visit) in analysed:
                ratings, improving = tied(ratings_of(scope, column, visit)), side == "improvement"
                changed = np.where(np.isnan(ratings), np.nan, np.isin(ratings, levels[column].of(side)))
                sign, limit = (score.sign, least) if improving else (-score.sign, None)
                row = _area(scope, score, scope.change(score.values, visit), changed, sign, limit)
                rows.append(row | {"anchor": plan.label_of(column), "side": side, "visit": visit})
        columns = "score anchor side visit n cases estimate ci_low ci_high se status reason"
        return cls(table(rows, columns)) if rows else None

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        if (least := AreaLimits.of(scope.plan).responsiveness_auc) is not None:
            for name, rows in grouped(self.areas[self.areas["side"] == "improvement"], score, "anchor"):
                yield over_visits(
                    f"Responsiveness by AUC: {name}", f"For improvement, AUC ≥ {number(least)}", rows
                ).worded(f"change in the score detects improvement on {name} (AUC {span(rows['estimate'])})")

    def blocks(self, scope: Scope) -> Iterator[Block]:
        least = AreaLimits.of(scope.plan).responsiveness_auc
        rows, more = scope.brief(self.areas)
        columns = [
            *(Column("anchor", "Anchor", "text"), Column("side", "Change", "text"), VISIT, N),
            *(Column("cases", "Changed", "count"), AREA),
            *([] if least is None else [STATUS]),
        ]
        improved = rows[rows["side"] == "improvement"]
        finding = unevaluable(improved)
        if improved["estimate"].notna().any():
            areas = span(improved["estimate"])
            finding = (
                f"Change in the score separates those who improved from the rest with an AUC of {areas}."
            )
        footnotes = [
            "The chance that a patient who changed on the anchor has a larger change in the score, in that "
            f"direction, than one who did not. {METHOD}",
            *([] if least is None else [f"Criterion: AUC ≥ {number(least)} for improvement."]),
        ]
        title, printed = (
            "Responsiveness by the area under the ROC curve",
            rows.assign(side=rows["side"].str.capitalize()),
        )
        yield scope.table(
            "responsiveness_auc", title, self.areas, columns, finding, footnotes + more, printed
        )


def _visits(cohort: Cohort, column: str, standard: GoldStandard) -> list[str]:
    named = [cohort.data.visit(visit) for visit in standard.visits]
    return named or cohort.collected(column, [cohort.baseline, *cohort.visits])[:1]


def _cases(cohort: Cohort, column: str, standard: GoldStandard, visit: str) -> Floats:
    """1 for a case, 0 for another patient, and NaN if it is not known."""
    values = cohort.column_at(column, visit)
    if standard.cut is None:
        case = selected(values, standard.cases)
    else:
        towards = sign_of(standard.higher_is) * sign_of(standard.cases_are)
        case = tied(towards * (cohort.at(column, visit) - standard.cut)) >= 0
    return np.where(values.isna(), np.nan, case)


def _area(scope: Scope, score: Score, values: Floats, case: Floats, sign: int, least: float | None) -> Row:
    """Cases are expected to lie in the direction of `sign`."""

    def measured() -> Row:
        cases, others = (present(values[case == group]) for group in (1, 0))
        if min(cases, others) < scope.fewest:
            raise NotEvaluableError(f"groups of n = {cases} and n = {others}")
        way: Literal["higher", "lower"] = "higher" if sign > 0 else "lower"
        found = auc(values, case, way)
        if least is None:
            return not_evaluable(score.doubt) if score.doubt else fields_of(found)
        row = fields_of(found) | {"found": found} | within(found.estimate, least, doubt=score.doubt)
        return row | ({"reason": "the score runs the other way"} if found.ci_high < 0.5 else {})

    return scope.attempt(score, present(values, case), measured)
