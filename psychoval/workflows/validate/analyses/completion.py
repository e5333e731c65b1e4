"""How many patients answered, visit by visit; of those expected to; and why the others did not."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from psychoval.data.levels import label
from psychoval.data.plans.base import Level, Many, PlanModel
from psychoval.data.privacy import WITHHELD, patients_by_value
from psychoval.data.study.declared import Declaration
from psychoval.data.study.selection import Selection, selected
from psychoval.errors import PlanError, listing
from psychoval.evidence.completion import EVERYONE, NO_REASON, completion
from psychoval.report.document import Block, Column
from psychoval.report.numbers import count, percent
from psychoval.report.prose import joined, share
from psychoval.results import Bools
from psychoval.workflows.validate.analyses.treatment import ARM, TreatmentKeys, arm_of_each, arms_in
from psychoval.workflows.validate.analysis import VISIT, Analysis, Scope
from psychoval.workflows.validate.cohort import Cohort, Score, present
from psychoval.workflows.validate.study_plan import Criteria, Need, Share, StudyPlan
from psychoval.workflows.validate.verdicts import (
    Criterion,
    Row,
    not_evaluable,
    over_visits,
    span,
    table,
    verdict,
)

MOST_PATTERNS = 10


class Expectation(PlanModel):
    """Who was expected to answer at each visit, and why visits were missed."""

    by: str | None = None
    """The column of arms; by default that of `treatment`."""
    reason: str | None = None
    """The column with why a patient left the study, or why each visit was missed."""
    not_expected: Many[Level] = ()
    """The reasons after which no answer is expected, such as death and withdrawal."""
    last_day: str | None = None
    """The column with each patient's last day in the study. A visit due by then was expected."""
    days: dict[str, float] = {}
    """With `last_day`: the day on which each follow-up was due."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.not_expected or self.last_day) and not self.reason:
            raise ValueError("name the column of reasons under 'reason'")
        if bool(self.last_day) != bool(self.days):
            raise ValueError("'last_day' and 'days' go together")
        return self


class CompletionKeys(StudyPlan):
    completion: Expectation = Expectation()


class CompletionLimits(Criteria):
    completion: Share | None = None
    """The least share of those expected who have a score, at each visit. By default it is only described."""


@dataclass(frozen=True, eq=False)
class Completion(Analysis):
    name, section, keys, limits = "completion", "Sample", CompletionKeys, CompletionLimits
    kept = "visits rates reasons patterns"
    body = "completion"
    cites = "Coens 2020"

    visits: pd.DataFrame
    rates: pd.DataFrame  # by group and visit
    reasons: pd.DataFrame  # by group, visit and reason; a small group has no rows, here or in `patterns`
    patterns: pd.DataFrame
    expected: Bools  # (patients, visits)
    caveats: tuple[str, ...]

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        keys = CompletionKeys.of(plan).completion
        if keys.by:
            yield Need(keys.by, arm=True)
        if keys.reason:
            named = Selection("completion: not_expected", keys.reason, keys.not_expected)
            yield Need(keys.reason, declared=Declaration(complete=True), selections=[named])
        if keys.last_day:
            yield Need(keys.last_day, numeric=True, otherwise=[0, *keys.days.values()])

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        days = CompletionKeys.of(plan).completion.days
        return [plan.baseline or "Baseline", *days] if days else ()

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        keys = CompletionKeys.of(everyone.plan).completion
        if keys.by:
            arms_in(everyone, keys.by, "completion: by")
        _on_study(everyone, keys)

    @classmethod
    def run(cls, scope: Scope) -> Self:
        instrument, rows = scope.plan.instrument, []
        answers = {item: scope.data.frame[item].to_numpy(float) for item in instrument.items}
        skipping = (item for item in instrument.scored_items.values() if item.skips)
        settled = scope.answered + sum(item.skipped(answers) for item in skipping)
        for visit in scope.data.visits:
            answered = settled[scope.respondents_at(visit)]
            counts: Row = {
                "recorded": np.count_nonzero(scope.rows_at(visit) >= 0),
                "any_item": len(answered),
                "every_item": np.count_nonzero(answered == len(instrument.columns)),
                "scored": present(scope.at(scope.score.unit.values, visit)),
            }
            rows.append(
                {"visit": visit, "patients": scope.size} | counts | {"share": counts["scored"] / scope.size}
            )
        keys, groups = CompletionKeys.of(scope.plan).completion, groups_of(scope)
        scores = pd.DataFrame(
            {visit: scope.at(scope.score.unit.values, visit) for visit in scope.data.visits}
        )
        reasons = _reasons(scope, keys)
        seen = pd.Series([] if reasons is None else pd.unique(reasons.to_numpy().ravel()), dtype=object)
        ends = seen[selected(seen, keys.not_expected)].tolist()  # a population may lack some
        found = completion(scores, _arm(scope), reasons, ends, _on_study(scope, keys))
        large = [name for name, members in groups.items() if members.sum() >= scope.fewest]
        return cls(
            pd.DataFrame(rows),
            found.table.rename(columns={"patients": "n"}),
            found.reasons[found.reasons["group"].isin(large)].rename(columns={"n": "missed"}),
            found.patterns[found.patterns["group"].isin(large)].rename(columns={"n": "count"}),
            found.expected,
            found.notes,
        )

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        if (least := CompletionLimits.of(scope.plan).completion) is not None and score is scope.score:
            rows = [
                row
                | (
                    not_evaluable("too few patients")
                    if pd.isna(row["share"])
                    else verdict(row["share"] >= least)
                )
                for row in self.rates[self.rates["group"] == EVERYONE].to_dict("records")
            ]
            rule = f"≥ {100 * least:g}% of those expected"
            frame = table(rows, "visit share status reason")
            found = over_visits("Completion", rule, frame, lambda own: span(own["share"], percent), "share")
            yield found.worded(f"completion is {span(frame['share'], percent)}")

    def blocks(self, scope: Scope) -> Iterator[Block]:
        yield self._visit_table(scope)
        keys = CompletionKeys.of(scope.plan).completion
        if keys.reason or self.rates["group"].nunique() > 1:
            yield self._rate_table(scope, keys)
        if keys.reason and len(self.patterns):
            yield self._reason_table(scope, keys)
        if len(scope.data.visits) > 1 and len(self.patterns):
            yield self._pattern_table(scope)

    def _visit_table(self, scope: Scope) -> Block:
        of_items = [
            Column("any_item", "Answered any item", "count"),
            Column("every_item", "Answered every item", "count"),
        ]
        columns = [
            VISIT,
            Column("recorded", "With a record", "count"),
            *(of_items if scope.plan.instrument.items else []),
            Column("scored", "With a score", "count"),
            Column("share", "With a score, of N", "percent"),
        ]
        shares = self.visits.set_index("visit")["share"]
        finding = f"A score is available for {share(shares[scope.baseline])} of patients"
        if (last := shares.index[-1]) != scope.baseline:
            finding += f" at {scope.baseline} and {share(shares[last])} at {last}"
        finding += "."
        footnote = f"The score ({scope.score.unit.label}) is {scope.score.unit.rule}."
        return scope.table(
            "completion", "Disposition and completion by visit", self.visits, columns, finding, [footnote]
        )

    def _rate_table(self, scope: Scope, keys: Expectation) -> Block:
        columns = [
            *([ARM] if self.rates["group"].nunique() > 1 else []),
            VISIT,
            Column("n", "Patients", "count"),
            Column("expected", "Expected", "count"),
            Column("answered", "With a score", "count"),
            Column("share", "Of those expected", "percent"),
            Column("available", "Of all patients", "percent"),
        ]
        visit = scope.data.visits[-1]
        shares = [
            f"{percent(row.share)} {'overall' if row.group == EVERYONE else f'on {row.group}'}"
            for row in self.rates[self.rates["visit"] == visit].dropna(subset="share").itertuples()
        ]
        finding = f"At {visit}, completion is {joined(shares)}." if shares else scope.small_groups
        who = "Every patient counts as expected at every visit: the plan names no reason to the contrary."
        if keys.not_expected:
            who = f"No answer is expected after {' or '.join(map(label, keys.not_expected))}."
        footnotes = [
            f"{who} Patients with no row in the questionnaire's file are not counted.",
            *self.caveats,
        ]
        title = "Completion among the patients expected to answer"
        return scope.table("completion_rates", title, self.rates, columns, finding, footnotes)

    def _reason_table(self, scope: Scope, keys: Expectation) -> Block:
        groups = list(dict.fromkeys(self.patterns["group"]))
        shown = self.reasons
        if shown.empty:  # the rows that there might have been, which table shells need
            reasons = dict.fromkeys(map(label, keys.not_expected), False) | {NO_REASON: True}
            cells = [(EVERYONE, visit, *each, 0) for visit in scope.data.visits for each in reasons.items()]
            shown = pd.DataFrame(cells, columns=shown.columns)
        wide = shown.pivot(index=["visit", "expected", "reason"], columns="group", values="missed")
        wide = wide.reindex(columns=groups).fillna(0).add_prefix("in ").reset_index()
        printed = wide.sort_values(
            "visit", key=lambda visits: visits.map(scope.data.visits.index), kind="stable"
        )
        printed["expected"] = printed["expected"].map({True: "Yes", False: "No"})
        columns = [VISIT, Column("expected", "Expected", "text"), Column("reason", "Reason", "text")]
        columns += [Column(f"in {group}", group, "count") for group in groups]
        missed = shown[shown["group"] == EVERYONE]
        totals, expected = missed.groupby("reason")["missed"].sum(), missed.loc[missed["expected"], "missed"]
        finding = (
            f"Of {count(totals.sum())} visits without a score, {count(expected.sum())} were expected. "
            f"The commonest entry is “{totals.idxmax()}” ({count(totals.max())})."
        )
        finding = finding if totals.any() else "Every patient has a score at every visit."
        footnote = "Numbers of patients. A reason for leaving explains only the visits after the last score."
        title = "Why visits have no score"
        return scope.table("missed_visits", title, self.reasons, columns, finding, [footnote], printed)

    def _pattern_table(self, scope: Scope) -> Block:
        frame, groups = self.patterns, list(dict.fromkeys(self.patterns["group"]))
        everyone = frame[frame["group"] == EVERYONE]
        rare = ~frame["pattern"].isin(everyone["pattern"].head(MOST_PATTERNS))
        shown = frame.assign(pattern=frame["pattern"].map(" ".join).str.replace("-", "O").mask(rare, "Other"))
        sums = shown.groupby(["pattern", "kind", "group"], sort=False)[["count", "share"]].sum()
        cells = sums["count"].map(count) + " (" + sums["share"].map(percent) + ")"
        order = pd.MultiIndex.from_frame(shown[["pattern", "kind"]].drop_duplicates())
        printed = cells.unstack().reindex(order).add_prefix("in ").reset_index()
        columns = [Column("pattern", "Pattern", "text"), Column("kind", "Kind", "text")]
        columns += [Column(f"in {group}", group, 1) for group in groups]
        kinds = everyone.groupby("kind")["share"].sum()
        complete, dropout, later = (
            share(kinds.get(kind, 0)) for kind in ("Complete", "Dropout", "Intermittent")
        )
        finding = (
            f"Of the patients, {complete} have a score at every visit, {dropout} dropped out, and {later} "
            "missed a visit but answered later."
        )
        footnote = "Patients, n (%). One mark a visit, in order: X for a score, and O for none."
        title = "Patterns of missing visits"
        return scope.table(
            "missing_patterns", title, frame, columns, finding, [footnote], printed, scope.data.visits
        )


def _arm(scope: Scope) -> pd.Categorical | None:
    by, treatment = CompletionKeys.of(scope.plan).completion.by, TreatmentKeys.of(scope.plan).treatment
    if treatment and by in (None, treatment.column):
        return arm_of_each(scope, treatment.column, treatment.reference)
    return arm_of_each(scope, by) if by else None


def groups_of(scope: Scope) -> dict[str, Bools]:
    """All patients, then each arm."""
    arm = _arm(scope)
    arms = {} if arm is None else {name: arm == name for name in arm.categories if name in arm}
    return {EVERYONE: np.ones(scope.size, bool)} | arms


def _reasons(scope: Scope, keys: Expectation) -> pd.Series | pd.DataFrame | None:
    """By patient, if each has one value on all their rows, answered ones among them; otherwise by visit."""
    if keys.reason is None:
        return None
    frame = scope.data.frame
    values = frame[keys.reason]
    constant = (values.groupby(frame["subject"], observed=True).nunique(dropna=False) == 1).all()
    reasons = pd.DataFrame({visit: scope.column_at(keys.reason, visit) for visit in scope.data.visits})
    if constant and values[scope.answered > 0].notna().any():
        reasons = scope.trait(keys.reason)
    if scope.data.identifying is not None and scope.data.singles_out(keys.reason):  # free text
        sizes = patients_by_value(values, frame["subject"])
        rare = pd.Series(sizes.index[sizes < scope.fewest])
        hidden = reasons.isin(rare[~selected(rare, keys.not_expected)].tolist())
        reasons = reasons.astype(object).mask(hidden, f"Other {WITHHELD}")
    return reasons


def _on_study(cohort: Cohort, keys: Expectation) -> Bools | None:
    """Without a last day, a patient leaves after their last answer."""
    if keys.last_day is None:
        return None
    due = {cohort.data.visit(visit): day for visit, day in keys.days.items()}
    if undated := [visit for visit in cohort.follow_ups if visit not in due]:
        raise PlanError(f"'completion: days' needs the day of {listing(undated)} too.")
    last = cohort.trait(keys.last_day).to_numpy(float, na_value=np.nan)
    return last[:, None] >= [due.get(visit, -np.inf) for visit in cohort.data.visits]
