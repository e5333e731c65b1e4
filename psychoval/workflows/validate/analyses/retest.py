"""Test-retest reliability, under each definition of stable."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from psychoval.data.levels import label
from psychoval.data.plans.base import Level, Many, PlanModel
from psychoval.data.study.selection import Selection, selected
from psychoval.errors import PlanError, listing
from psychoval.evidence.figures import bland_altman
from psychoval.evidence.inputs import tied
from psychoval.evidence.retest import Agreement, icc
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.results import Bools, Floats
from psychoval.workflows.validate.analyses.change.anchors import AnchorKeys
from psychoval.workflows.validate.analysis import LIMITS, STATUS, VISIT, Analysis, N, Scope, grouped, rows_of
from psychoval.workflows.validate.cohort import Cohort, Score, present
from psychoval.workflows.validate.properties import RELIABILITY
from psychoval.workflows.validate.study_plan import Need, StudyPlan
from psychoval.workflows.validate.verdicts import (
    NOT_MET,
    Criterion,
    Row,
    fields_of,
    over_visits,
    ranged,
    span,
    table,
    unevaluable,
    within,
)


class Stable(PlanModel):
    """A definition of the patients who have not changed. With no column, it is everyone."""

    label: str | None = None
    column: str | None = None
    levels: Many[Level] = ()
    """Stable patients have one of these values at the second visit."""
    change_within: float | None = Field(None, ge=0)
    """In place of levels: their value moved by no more than this, either way."""
    visits: Many[str] = ()
    """The second visits; by default every later one."""
    since: str | None = None
    """The first visit; by default the baseline."""
    scores: Many[str] = ()
    """The scores that it is for. By default those of its column, if that is an anchor, or else all."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.levels) + (self.change_within is not None) != (self.column is not None):
            raise ValueError("give a 'column' with either 'levels' or 'change_within', or none of the three")
        return self


class RetestKeys(StudyPlan):
    retest: Many[Stable] = ()
    """By default, each anchor's patients with no change."""

    @model_validator(mode="after")
    def _check_retest_scores(self) -> Self:
        self.require_scores("retest: scores", [name for rule in self.retest for name in rule.scores])
        return self


@dataclass(frozen=True, eq=False)
class Retest(Analysis):
    name, section, keys, kept = "retest", "Reliability", RetestKeys, "agreement"
    topic = "Retest"
    body = "retest measurement_error"
    cites = "Shrout 1979, Bland 1986"
    bears_on = RELIABILITY

    agreement: pd.DataFrame  # by score, definition of stable and visit
    plotted: dict[int, Agreement]  # of the featured scores, by row of `agreement`

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        anchors = AnchorKeys.of(plan).anchors
        for rule in RetestKeys.of(plan).retest:
            if rule.column:
                named = anchors[rule.column].levels if rule.column in anchors else {}
                doubtful = [level for level in rule.levels if level not in named]
                selection = Selection("retest", rule.column, doubtful, unless_empty=rule.column in anchors)
                yield Need(rule.column, numeric=not rule.levels, selections=[selection])

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return (visit for rule in RetestKeys.of(plan).retest for visit in (rule.since, *rule.visits))

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        groups = stable_groups(scope)
        least, rows = scope.plan.criteria.reliability, []
        for score, (keys, stable) in product(scope.scores, groups):
            if score.among(keys["scores"]):
                pair = [scope.at(score.values, keys[visit])[stable] for visit in ("since", "visit")]
                rows.append(keys | scope.attempt(score, present(*pair), _retest, score, pair, least))
        columns = (
            "score stable since visit n estimate ci_low ci_high consistency sem detectable_change "
            "shift shift_low shift_high limit_low limit_high shifted status reason"
        )
        featured = {score.name for score in scope.featured}
        plotted = {
            k: row["agreement"]
            for k, row in enumerate(rows)
            if "agreement" in row and row["score"] in featured
        }
        return cls(table(rows, columns), plotted) if rows else None

    def sem(self, score: Score) -> float:
        """The median over the definitions of stable and the visits; NaN if none is evaluable."""
        return rows_of(self.agreement, score)["sem"].dropna().median()

    def steady(self, score: Score) -> bool:
        """Whether the stable patients stayed so, by any definition and at any visit."""
        return bool(rows_of(self.agreement, score)["shifted"].eq(False).any())

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        rule = f"ICC(2,1) ≥ {number(scope.plan.criteria.reliability)}"
        for name, rows in grouped(self.agreement, score, "stable"):
            whose = "over all patients" if name == "Everyone" else f"in stable patients ({name})"
            found = over_visits(f"Test-retest reliability: {name}", rule, rows).worded(
                f"the test-retest ICC is {span(rows['estimate'])} {whose}"
            )
            moved = rows.loc[rows["status"] == NOT_MET, "shifted"].eq(True).all()
            yield found.excusing("these patients changed, so it is no fair test") if moved else found

    def headline(self, scope: Scope, score: Score) -> dict[str, str]:
        iccs = rows_of(self.agreement, score)["estimate"].dropna()
        return {"Retest ICC": span(iccs) if len(iccs) else ""}

    def alerts(self, scope: Scope) -> list[str]:
        moved = self.agreement.loc[self.agreement["shifted"].eq(True), "score"].unique()
        first, *others = [score for score in scope.scores if score.name in moved] or [scope.score]
        drift = _drift(self.agreement, first)
        if drift and len(scope.scores) > 1:
            drift = f"{first.label}: {drift}"
        return [drift + f" So too for {listing((score.label for score in others), 15)}." * bool(others)]

    def blocks(self, scope: Scope) -> list[Block]:
        frame = self.agreement
        from_baseline = frame["since"] == scope.baseline
        printed = frame.assign(
            visit=frame["visit"].where(from_baseline, frame["since"] + " to " + frame["visit"])
        )
        visits = [*frame["since"], *frame["visit"]]
        keys = [Column("stable", "Stable by", "text"), VISIT, N]
        rows, lead = scope.lead_in(frame)
        finding = (
            f"{lead}{ranged(rows, 'The ICC is', lambda row: f'{row.stable} at {row.visit}')} "
            f"{_drift(frame, scope.score)}"
        )
        if (frame["estimate"] < 0).any():
            finding += " A negative ICC means that scores differ more within patients than between them."
        iccs = scope.table(
            "retest",
            "Test-retest reliability",
            frame,
            [
                *keys,
                Column("estimate", "ICC(2,1) (95% CI)", 2, LIMITS),
                Column("shift", "Mean change (95% CI)", 2, ("shift_low", "shift_high")),
                STATUS,
            ],
            finding.strip(),
            [
                "Two-way random effects, absolute agreement, single measurement; against the baseline unless "
                "two "
                "visits are named. Over a long interval, or across treatment, this is long-term stability.",
                f"Criterion: ICC ≥ {number(scope.plan.criteria.reliability)}.",
            ],
            printed,
            visits,
        )
        errors = [
            Column("sem", "SEM"),
            Column("detectable_change", "Smallest detectable change"),
            Column("limit_low", "Lower limit"),
            Column("limit_high", "Upper limit"),
            Column("consistency", "ICC(3,1)"),
        ]
        finding = unevaluable(rows)
        if rows["sem"].notna().any():
            finding = (
                f"The SEM is {span(rows['sem'])}, and the smallest detectable change "
                f"{span(rows['detectable_change'])} points."
            )
        footnote = (
            "The SEM is for agreement, so it includes any shift. The smallest detectable change is 1.96 "
            "× √2 × "
            "SEM. The limits of agreement are the mean change ± 1.96 SD. ICC(3,1) ignores a shift."
        )
        title = "Measurement error and limits of agreement"
        error = scope.table(
            "measurement_error", title, frame, keys + errors, lead + finding, [footnote], printed, visits
        )
        plots = (self._plots(scope, score, rows_of(printed, score), visits) for score in scope.featured)
        return [iccs, error, *(figure for own in plots for figure in own)]

    def _plots(self, scope: Scope, score: Score, rows: pd.DataFrame, visits: list[str]) -> list[Block]:
        panels = {
            f"{rows['stable'][k]}, {rows['visit'][k]} (n = {agreement.n:,})": agreement
            for k, agreement in self.plotted.items()
            if k in rows.index
        }
        width = span(rows["limit_high"] - rows["shift"])
        return scope.figure(
            "bland_altman",
            "Bland-Altman plots of stable patients",
            bland_altman,
            panels,
            visits,
            f"About 95% of the differences lie within {width} points of the mean change.",
            [
                "Solid line: the mean change. Dashed lines: the limits of agreement. Larger or darker marks "
                "hold more patients."
            ],
            score,
        )


def _drift(retest: pd.DataFrame, score: Score) -> str:
    """A sentence on the group that moved most, if "stable" patients were not."""
    moved = retest[(retest["score"] == score.name) & retest["shifted"].eq(True)]
    if moved.empty:
        return ""
    row = moved.loc[moved["shift"].abs().idxmax()]
    way = f", for the {'better' if score.sign * row['shift'] > 0 else 'worse'}" if score.higher_is else ""
    return (
        f"The “stable” patients ({row['stable']}) were not stable: by {row['visit']} their mean score "
        f"{'rose' if row['shift'] > 0 else 'fell'} by "
        f"{number(abs(row['shift']), 1 if abs(row['shift']) > 2 else 2)} points{way}. The ICC "
        "counts that shift as disagreement, so it understates the score's reliability."
    )


def _retest(score: Score, pair: list[Floats], least: float) -> Row:
    found = icc(np.transpose(pair))
    return fields_of(found) | {"agreement": found} | within(found.estimate, least, doubt=score.doubt)


def stable_groups(cohort: Cohort) -> list[tuple[Row, Bools]]:
    """For each definition of stable and each visit: `stable`, `since`, `visit` and `scores`; and who is."""
    return [group for rule in _stable_rules(cohort.plan) for group in _stable_groups(cohort, rule)]


def _stable_rules(plan: StudyPlan) -> list[Stable]:
    return list(RetestKeys.of(plan).retest) or [
        Stable(column=column, levels=anchor.no_change)
        if anchor.type == "change"
        else Stable(column=column, change_within=0)
        for column, anchor in AnchorKeys.of(plan).anchors.items()
    ]


def _stable_groups(cohort: Cohort, rule: Stable) -> list[tuple[Row, Bools]]:
    since = cohort.data.visit(rule.since) if rule.since else cohort.baseline
    visits = [cohort.data.visit(visit) for visit in rule.visits]
    if since in visits:
        raise PlanError(
            f"A retest compares {since} with itself. Name another visit under 'visits' or 'since'."
        )
    if not visits:
        visits = cohort.collected(rule.column, cohort.after(since)) if rule.column else cohort.after(since)
    name = rule.label or _describe(rule, cohort)
    anchor = AnchorKeys.of(cohort.plan).anchors.get(rule.column or "")
    scores = rule.scores or (anchor.scores if anchor else ())
    return [
        (
            {"stable": name, "since": since, "visit": visit, "scores": scores},
            _stable(cohort, rule, since, visit),
        )
        for visit in visits
    ]


def _stable(cohort: Cohort, rule: Stable, since: str, visit: str) -> Bools:
    if rule.column is None:
        return np.ones(cohort.size, bool)
    if rule.levels:
        return selected(cohort.column_at(rule.column, visit), rule.levels).to_numpy()
    return np.abs(tied(cohort.change(rule.column, visit, since))) <= rule.change_within


def _describe(rule: Stable, cohort: Cohort) -> str:
    if rule.column is None:
        return "Everyone"
    plan = AnchorKeys.of(cohort.plan)
    measure = plan.label_of(rule.column)
    if rule.levels and rule.column not in plan.anchors and cohort.data.singles_out(rule.column):
        return f"{measure}: as the plan lists"
    if rule.levels:
        names: dict = plan.anchors[rule.column].levels if rule.column in plan.anchors else {}
        return f"{measure}: {' or '.join(names.get(level, label(level)) for level in rule.levels)}"
    return f"{measure} within ±{rule.change_within:g}" if rule.change_within else f"{measure} unchanged"
