"""Change and responders by arm. This describes the threshold at work; it is no test of efficacy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from psychoval.data.levels import code_key, fold, label, level_key
from psychoval.data.plans.base import Code, Many, PlanModel
from psychoval.data.privacy import singles_out
from psychoval.data.study.selection import Selection
from psychoval.errors import DataError, PlanError, suggestion
from psychoval.evidence.change.cumulative import ECDF_COLUMNS, SHARE_COLUMNS, ecdf
from psychoval.evidence.change.responders import COMPARISONS, responders
from psychoval.evidence.change.tally import Tally
from psychoval.evidence.figures import cumulative_curves
from psychoval.evidence.inputs import tied
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number, percent
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.change.analysis import Change
from psychoval.workflows.validate.analyses.change.anchors import AnchorKeys
from psychoval.workflows.validate.analyses.change.estimates import CANDIDATES
from psychoval.workflows.validate.analyses.change.figures import ECDF_BANDS, change_axis
from psychoval.workflows.validate.analysis import LIMITS, VISIT, Analysis, N, Scope, rows_of
from psychoval.workflows.validate.cohort import Cohort, Score, present
from psychoval.workflows.validate.study_plan import Need, StudyPlan
from psychoval.workflows.validate.verdicts import Row, not_evaluable, table, unevaluable

MOST_ARMS = 12
Size = Annotated[float, Field(gt=0)]
ARM, DIFFERENCE = Column("group", "Arm", "text"), ("difference_low", "difference_high")


class Definition(PlanModel):
    """Thresholds of change from baseline."""

    points: Many[Size] = ()
    percent: Many[Size] = ()
    """Of the baseline score: 30 is 30%."""
    side: Literal["improvement", "worsening"] = "improvement"
    scores: Many[str] = ()
    """By default the primary score."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.points or self.percent):
            raise ValueError("give 'points' or 'percent'")
        if any(size < 1 for size in self.percent):
            raise ValueError("'percent' is out of 100: write 30 for 30%")
        return self


class Treatment(PlanModel):
    """The arms of a trial."""

    column: str
    reference: Code
    """The arm that the others are compared with."""
    threshold: float | None = Field(None, gt=0)
    """A prespecified improvement in the primary score, in points. By default the recommended threshold."""
    responders: Many[Definition] = ()
    """More definitions of a responder, or of worsening."""
    strata: Many[str] = ()
    """Columns within whose levels the arms are compared, such as those of the randomisation."""
    missing: Literal["excluded", "failure"] = "excluded"
    """A patient without a change is left out, or has the bad outcome: not improved, or worsened."""


class TreatmentKeys(StudyPlan):
    treatment: Treatment | None = None


@dataclass(frozen=True, eq=False)
class Responders(Analysis):
    name, section, keys = "treatment", "Treatment", TreatmentKeys
    kept, told = "responders ecdf definitions", "missing"
    body = "responders responder_definitions ecdf_by_arm*.png"
    cites = "Clopper 1934, Newcombe 1998"

    responders: pd.DataFrame  # by score, visit and arm
    ecdf: pd.DataFrame
    definitions: pd.DataFrame  # by score, visit, definition and arm

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        if treatment := TreatmentKeys.of(plan).treatment:
            reference = Selection("treatment: reference", treatment.column, [treatment.reference])
            yield Need(treatment.column, directed=True, arm=True, selections=[reference])
            yield from map(Need, treatment.strata)

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        if treatment := TreatmentKeys.of(everyone.plan).treatment:
            arms = arms_in(everyone, treatment.column, "treatment")
            if level_key(treatment.reference) not in map(level_key, arms):
                raise PlanError(
                    f"The reference arm '{treatment.reference}' is not in '{treatment.column}', "
                    f"which has {everyone.levels_seen(treatment.column)}."
                )
            for column in treatment.strata:
                too_fine = everyone.size >= everyone.fewest and singles_out(everyone.trait(column))
                if too_fine or column == treatment.column:
                    raise PlanError(
                        f"Few levels of '{column}' can hold patients of two arms, so it gives no strata. "
                        "Group its values, or leave it out of 'strata'."
                    )

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (treatment := TreatmentKeys.of(scope.plan).treatment) is None:
            return None
        arm, change = arm_of_each(scope, treatment.column, treatment.reference), scope.result(Change)
        strata = (
            pd.DataFrame({name: scope.trait(name) for name in treatment.strata}) if treatment.strata else None
        )
        compare = partial(_compared, scope, treatment, arm, strata)
        anchors, rows, curves, further = AnchorKeys.of(scope.plan).anchors, [], [], []
        for score, visit in product(scope.scores, scope.follow_ups):
            keys = {"score": score.name, "visit": visit}
            changes = tied(scope.change(score.values, visit))
            seen = ~np.isnan(changes) & (arm.codes >= 0)
            counts = Tally.of(changes[seen], arm.codes[seen].astype(int), len(arm.categories))
            curves += [keys | step for step in ecdf(counts, list(arm.categories)).to_dict("records")]
            thresholds = change.improvements(score) if change else []
            if planned := planned_threshold(scope, score):
                thresholds = [(planned, "The plan")]
            if planned or any(score.among(anchor.scores) for anchor in anchors.values()):
                for threshold, source in thresholds or [(np.nan, "")]:
                    own = compare(score, visit, "improvement", "points", abs(threshold))
                    rows += [row | {"source": source} if "share" in row else row for row in own]
        for definition in treatment.responders:
            sizes = [("points", size) for size in definition.points] + [
                ("percent", size) for size in definition.percent
            ]
            for score, visit, (unit, size) in product(_scores(scope, definition), scope.follow_ups, sizes):
                points = " point" if size == 1 else " points"
                name = f"{definition.side.capitalize()} ≥ {size:g}{'%' if unit == 'percent' else points}"
                keys = {"definition": name, "side": definition.side, "unit": unit}
                further += [row | keys for row in compare(score, visit, definition.side, unit, size)]
        shares, verdicts = [*SHARE_COLUMNS, "missing"], ["status", "reason"]
        tested = ["odds_ratio", "odds_ratio_low", "odds_ratio_high", "statistic", "p_value"]
        return cls(
            table(rows, ["score", "visit", *shares, "source", *verdicts]),
            table((step for step in curves if step["n"] >= scope.fewest), ["score", "visit", *ECDF_COLUMNS]),
            table(further, ["score", "visit", "definition", "side", "unit", *shares, *tested, *verdicts]),
        )

    def blocks(self, scope: Scope) -> Iterator[Block]:
        if len(self.responders):
            yield self._responder_table(scope)
        if len(self.definitions):
            yield self._definition_table(scope)
        for score in scope.featured:
            yield from self._curves(scope, score)

    def sources(self, scope: Scope) -> Iterator[str]:
        if (treatment := TreatmentKeys.of(scope.plan).treatment) and treatment.strata:
            yield from ("Mantel 1959", "Sato 1989")

    def methods(self, scope: Scope) -> Iterator[str]:
        treatment = TreatmentKeys.of(scope.plan).treatment
        if treatment and treatment.missing == "failure":
            yield (
                "The tables of responders are the exception to observed cases: in them, a patient without a "
                "change has the bad outcome."
            )

    def _responder_table(self, scope: Scope) -> Block:
        columns = [
            *(VISIT, ARM, N),
            Column("missing", "No score", "count"),
            Column("threshold", "Threshold"),
            Column("share", "Responders (95% CI)", "percent", LIMITS),
            Column("difference", "Minus the reference (95% CI)", "percent", DIFFERENCE),
        ]
        rows, lead = scope.lead_in(self.responders)
        finding = unevaluable(rows)
        if len(found := rows.dropna(subset="share")):
            last = found[found["visit"] == found["visit"].iloc[-1]]
            row = last.iloc[0]
            finding = (
                f"At {row['visit']}, the threshold of {number(row['threshold'])} points (source: "
                f"{row['source']}) is reached by {_shares(last)}."
            )
            if row["source"] == CANDIDATES:
                said = (
                    f"a change of {number(size)} is reached by {_shares(own)}"
                    for size, own in last.groupby("threshold", sort=False)
                )
                finding = f"No threshold is recommended. At {row['visit']}, {'; '.join(said)}."
        footnotes = _footnotes(
            scope,
            "The threshold is the plan's, or else the recommended one. Where that is withheld, the ends and "
            "the middle of the range of candidates stand in.",
        )
        return scope.table(
            "responders", "Responders by arm", self.responders, columns, lead + finding, footnotes
        )

    def _definition_table(self, scope: Scope) -> Block:
        columns = [
            *(VISIT, Column("definition", "Change", "text"), ARM, N),
            Column("share", "Patients (95% CI)", "percent", LIMITS),
            Column("difference", "Minus the reference (95% CI)", "percent", DIFFERENCE),
            Column("p_value", "p", "p"),
        ]
        rows, lead = scope.lead_in(self.definitions)
        finding = unevaluable(rows)
        if len(found := rows.dropna(subset="share")):
            visit = [visit for visit in scope.follow_ups if visit in set(found["visit"])][-1]
            said = (
                f"{name.lower()} in {_shares(own)}"
                for name, own in list(found[found["visit"] == visit].groupby("definition", sort=False))[:3]
            )
            finding = f"At {visit}: {'; '.join(said)}."
        first = "p is from the Cochran-Mantel-Haenszel test, uncorrected; the CSV file has the odds ratios."
        if (self.definitions["unit"] == "percent").any():
            first += (
                " A percent is of the baseline score, and a patient whose baseline is 0 is left out of it."
            )
        footnotes = _footnotes(scope, first, worsening=(self.definitions["side"] == "worsening").any())
        order = self.definitions.assign(
            first=pd.factorize(self.definitions["score"])[0],
            then=self.definitions["visit"].map(scope.data.visits.index),
        )
        printed = order.sort_values(["first", "then"], kind="stable")
        title = "Improvement and worsening by each of the plan's thresholds"
        return scope.table(
            "responder_definitions", title, self.definitions, columns, lead + finding, footnotes, printed
        )

    def _curves(self, scope: Scope, score: Score) -> list[Block]:
        rows, own = rows_of(self.responders, score), rows_of(self.ecdf, score)
        panels = {
            visit: (steps, rows.loc[rows["visit"] == visit, "threshold"].dropna().unique())
            for visit, steps in own.groupby("visit", sort=False)
        }
        last_visit = next(reversed(panels), None)
        halfway = (
            f"{number(steps.loc[steps['share'] >= 0.5, 'change'].iloc[0])} on {arm}"
            for arm, steps in own[own["visit"] == last_visit].groupby("group", sort=False)
        )
        crossing = f"At {last_visit}, the curves reach 50% at a change of {joined(halfway)}."
        footnotes = [ECDF_BANDS]
        if rows["threshold"].notna().any():
            footnotes.append("Vertical lines: the thresholds of the table.")
        return scope.figure(
            "ecdf_by_arm",
            "Cumulative distribution of change, by arm",
            partial(cumulative_curves, change=change_axis(scope, score), order=list(own["group"].unique())),
            panels,
            panels,
            crossing,
            footnotes,
            score,
        )


def _shares(rows: pd.DataFrame) -> str:
    return joined(f"{percent(row.share)} on {row.group}" for row in rows.itertuples())


def planned_threshold(scope: Scope, score: Score) -> float | None:
    """The prespecified improvement, with its sign."""
    treatment = TreatmentKeys.of(scope.plan).treatment
    if treatment and treatment.threshold and score is scope.score:
        return score.sign * treatment.threshold
    return score.threshold and score.sign * score.threshold


def _scores(scope: Scope, definition: Definition) -> list[Score]:
    known = {fold(score.name): score for score in scope.scores}
    for name in definition.scores:
        if fold(name) not in known:
            raise PlanError(
                f"'responders' names the score '{name}', which is not analysed. {suggestion(name, known)}"
            )
    return [known[fold(name)] for name in definition.scores] or [scope.score]


def _compared(
    scope: Scope,
    treatment: Treatment,
    arm: pd.Categorical,
    strata: pd.DataFrame | None,
    score: Score,
    visit: str,
    side: Literal["improvement", "worsening"],
    unit: str,
    size: float,
) -> list[Row]:
    """A row for each arm. The reference comes first."""
    change, before = scope.change(score.values, visit), scope.at(score.values, scope.baseline)
    reason = score.absent or score.doubt or ("no adequate anchor gives a threshold" if np.isnan(size) else "")
    if unit == "percent" and (score.range is None or score.range[0] < 0):
        reason = reason or "the score can be negative, so it has no percent change"
    rows = []
    for k, name in enumerate(arm.categories):
        own = change[(arm.codes == k) & ((before != 0) | (unit != "percent"))]
        n = present(own)
        rows.append({"score": score.name, "visit": visit, "group": name, "n": n, "missing": len(own) - n})
    if reason or all(row["n"] < scope.fewest for row in rows):
        return [row | not_evaluable(reason or f"n = {row['n']}") for row in rows]
    found = responders(
        change,
        arm,
        higher_is="better" if score.sign > 0 else "worse",
        reference=next(row["group"] for row in rows if row["n"]),  # a population may lack the plan's
        threshold=size if unit == "points" else (),
        percent=size if unit == "percent" else (),
        baseline=before,
        side=side,
        strata=strata,
        missing=treatment.missing,
    ).table.set_index("group")
    if rows[0]["n"] < scope.fewest:  # a difference would give a small reference arm away
        found = found.drop(columns=COMPARISONS)
    return [
        row
        | (
            found.loc[row["group"]].to_dict()
            if row["n"] >= scope.fewest
            else not_evaluable(f"n = {row['n']}")
        )
        for row in rows
    ]


def _footnotes(scope: Scope, first: str, worsening: bool = False) -> list[str]:
    treatment = TreatmentKeys.of(scope.plan).treatment
    assert treatment
    interval = "Intervals: Clopper-Pearson for a share, Newcombe for a difference."
    if treatment.strata:
        interval = (
            "A share has Clopper-Pearson limits. A difference is taken within the strata of "
            f"{' and '.join(map(scope.plan.label_of, treatment.strata))}, with Mantel-Haenszel weights and "
            "Sato's standard error; a stratum that lacks either arm does not enter it."
        )
    cases = "Observed cases, with no imputation and no adjustment for multiplicity."
    if treatment.missing == "failure":
        outcome = "not improved, and as worsened" if worsening else "not improved"
        cases = f"A patient without a change counts as {outcome}. There is no adjustment for multiplicity."
    return [
        f"{first} A change equal to a threshold meets it. {interval}",
        f"{cases} This describes the threshold at work, and is no test of efficacy.",
    ]


def arms_in(everyone: Cohort, column: str, key: str) -> list:
    """The levels of the column that the plan names under `key`."""
    arms = sorted(everyone.trait(column).dropna().unique())
    if everyone.size >= everyone.fewest and singles_out(everyone.trait(column)):
        raise DataError(
            f"Most values of '{column}' belong to one or two patients, whom a table of arms would "
            f"single out. Name the column of arms under '{key}', or leave that section out."
        )
    if len(arms) > MOST_ARMS:
        raise DataError(f"'{column}' has {len(arms):,} arms, and at most {MOST_ARMS} are compared.")
    return arms


def arm_of_each(scope: Scope, column: str, reference: object = "") -> pd.Categorical:
    """Its categories are the study's arms, by name, the reference first."""
    arms = sorted(scope.everyone.trait(column).dropna().unique())
    arms.sort(key=lambda arm: [key(arm) != key(reference) for key in (level_key, code_key)])
    return pd.Categorical.from_codes(pd.Index(arms).get_indexer(scope.trait(column)), list(map(label, arms)))
