"""A daily diary: how well it was kept, and how few days give a reliable week."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from psychoval.data.study.source import Diary
from psychoval.evidence.agreement.intraclass import ESTIMATE
from psychoval.evidence.diary import diary_week, reliability_by_days
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number, percent
from psychoval.results import Floats
from psychoval.workflows.validate.analyses.completion import Completion, groups_of
from psychoval.workflows.validate.analyses.treatment import ARM
from psychoval.workflows.validate.analysis import LIMITS, STATUS, VISIT, Analysis, N, Scope, rows_of
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import RELIABILITY
from psychoval.workflows.validate.verdicts import Criterion, Row, over_visits, ranged, span, table, within

MOST_CARRY_OVER = 0.15  # beyond it, the report says that days are not independent


@dataclass(frozen=True, eq=False)
class DiaryCompliance(Analysis):
    name, section, kept = "diary_compliance", "Sample", "weeks"
    body = "diary_compliance"

    weeks: pd.DataFrame  # by group and visit, of the primary score

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if not (diary := _diary(scope)):
            return None
        completion, rows = scope.result(Completion), []
        assert completion
        kept = {visit: ~np.isnan(_daily(scope, scope.score.unit, visit)) for visit in scope.data.visits}
        for group, members in groups_of(scope).items():
            for k, (visit, daily) in enumerate(kept.items()):
                days, length = daily.sum(axis=1), daily.shape[1]
                days = days[members & (completion.expected[:, k] | (days > 0))]
                row: Row = {"group": group, "visit": visit, "n": len(days)}
                if len(days):
                    row |= {
                        "days": length,
                        "days_kept": days.sum(),
                        "compliance": days.sum() / (len(days) * length),
                    }
                    shares = {
                        "every_day": days == length,
                        "enough": days >= diary.min_days,
                        "none": days == 0,
                    }
                    row |= {name: patients.mean() for name, patients in shares.items()}
                rows.append(row)
        return cls(table(rows, "group visit n days days_kept compliance every_day enough none"))

    def alerts(self, scope: Scope) -> list[str]:
        rows = self.weeks[self.weeks["group"] == self.weeks["group"][0]].dropna(subset="compliance")
        if rows.empty:
            return []
        overall = rows["days_kept"].sum() / (rows["n"] * rows["days"]).sum()
        worst = rows.loc[rows["compliance"].idxmin()]
        return [
            f"Diary compliance is {percent(overall)}: {percent(1 - overall)} of the expected days have no "
            f"score. It is lowest at {worst['visit']} ({percent(worst['compliance'])})."
        ]

    def blocks(self, scope: Scope) -> Iterator[Block]:
        diary = _diary(scope)
        assert diary
        columns = [
            *([ARM] if self.weeks["group"].nunique() > 1 else []),
            *(VISIT, N),
            Column("compliance", "Days kept", "percent"),
            Column("every_day", "Patients with every day", "percent"),
            Column("enough", f"With {diary.min_days} days or more", "percent"),
            Column("none", "With no day", "percent"),
        ]
        footnote = (
            f"A day is kept if it has a score ({scope.score.unit.label}). n counts the patients who were "
            f"expected to answer, whether or not the file has a row for them that week. {scope.small_groups}"
        )
        finding = " ".join(self.alerts(scope)) or scope.small_groups
        yield scope.table(
            "diary_compliance", "Compliance with the diary", self.weeks, columns, finding, [footnote]
        )


@dataclass(frozen=True, eq=False)
class DiaryReliability(Analysis):
    name, section, kept = "diary_reliability", "Reliability", "weeks days"
    topic = "Diary"
    body = "diary_reliability"
    cites = "Shrout 1979, Spearman 1910"
    bears_on = RELIABILITY

    weeks: pd.DataFrame  # by score and visit; `estimate` is of the mean of `min_days`
    days: pd.DataFrame  # by score, visit and number of days

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if not (diary := _diary(scope)):
            return None
        rows, days = [], []
        for score in scope.scores:
            for visit in scope.visits:
                if score.name in getattr(scope.data.repeated, "scores", ()):
                    daily = _daily(scope, score, visit)
                    n = int(np.count_nonzero(np.count_nonzero(~np.isnan(daily), axis=1) > 1))
                    row: Row = {"visit": visit} | scope.attempt(
                        score, n, _week, scope, score, daily, diary.min_days
                    )
                    rows.append(row)
                    days += [row | entry for entry in row.get("by_days", ())]
        one_day = "one_day one_day_low one_day_high"
        columns = f"score visit n {one_day} estimate ci_low ci_high fewest_days carry_over status reason"
        by_days = table(days, ["score", "visit", "days", "n", *ESTIMATE])
        return cls(table(rows, columns), by_days) if rows else None

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        if len(rows := rows_of(self.weeks, score)) and (diary := _diary(scope)):
            rule = f"ICC of the mean of {_days(diary.min_days)} ≥ {number(scope.plan.criteria.reliability)}"
            yield over_visits("Reliability of a diary week", rule, rows).worded(
                f"the mean of {_days(diary.min_days)} has a reliability of {span(rows['estimate'])}"
            )

    def blocks(self, scope: Scope) -> Iterator[Block]:
        diary, least = _diary(scope), scope.plan.criteria.reliability
        assert diary
        columns = [
            *(VISIT, N),
            Column("one_day", "One day (95% CI)", 2, ("one_day_low", "one_day_high")),
            Column("estimate", f"Mean of {_days(diary.min_days)} (95% CI)", 2, LIMITS),
            Column("fewest_days", "Fewest days needed", "count"),
            Column("carry_over", "Carry-over"),
            STATUS,
        ]
        rows, lead = scope.lead_in(self.weeks)
        found, needed = rows.dropna(subset="estimate"), ""
        if found["fewest_days"].isna().any():
            needed = f"In some week, no number of days reaches {number(least)}."
        elif len(found):
            needed = (
                f"A mean of {_days(int(found['fewest_days'].max()))} reaches {number(least)} in every week."
            )
        finding = ranged(
            rows, f"The mean of {_days(diary.min_days)} has a reliability of", lambda row: row.visit
        )
        finding = f"{lead}{finding} {needed}".strip()
        if (found["carry_over"] > MOST_CARRY_OVER).any():
            finding += (
                " Neighbouring days are more alike than distant ones, so these figures overstate how well a "
                "week's mean would repeat in another week: see the test-retest ICC."
            )
        footnotes = [
            "One day: ICC(1,1) from every day kept, by REML. The mean of several: Spearman and Brown's "
            "formula, which takes the days to vary independently about the patient's level. Carry-over is "
            "then near 0: it is 1 less the ratio of the mean squared differences of neighbouring days and "
            "of all days.",
            f"Criterion: ICC ≥ {number(least)} for the fewest days that the plan accepts for a weekly score.",
        ]
        title = "Day-to-day reliability, and the days that a week needs"
        yield scope.table("diary_reliability", title, self.weeks, columns, finding, footnotes)
        for score in scope.featured:
            curves = dict(iter(rows_of(self.days, score).groupby("visit", sort=False)))
            yield from scope.figure(
                "diary_days",
                "Reliability of a weekly mean, by the number of days",
                partial(reliability_by_days, least=least, min_days=diary.min_days),
                curves,
                curves,
                f"One day has a reliability of {span(rows_of(self.weeks, score)['one_day'])}.",
                ["Bands: 95% limits. Horizontal line: the criterion. Vertical line: the plan's fewest days."],
                score,
            )


def _days(number: int) -> str:
    return f"{number} day{'s' * (number != 1)}"


def _diary(scope: Scope) -> Diary | None:
    """None unless the items themselves are daily."""
    return scope.plan.data.diary if scope.data.repeated else None


def _daily(scope: Scope, score: Score, visit: str) -> Floats:
    """(patients, the days of the visit's week)."""
    repeated, diary = scope.data.repeated, _diary(scope)
    assert repeated and diary
    first, last = diary.days_of(scope.data.file_visits[scope.data.visits.index(visit)])
    # Day 0 does not exist in CDISC's study days, and would count as missed.
    days = np.arange(first, last + 1)
    days = days if (repeated.keys["day"] == 0).any() or not first < 0 < last else days[days != 0]
    rows, daily = scope.rows_at(visit), np.full((scope.size, len(days)), np.nan)
    patient = np.full(len(scope.data.frame), -1)
    patient[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    whose = patient[repeated.keys["row"]]
    place = days.searchsorted(np.floor(repeated.keys["day"].to_numpy(float)[whose >= 0]))
    # A score that was found in the data, not declared, has no daily values; the first declared one stands in.
    values = repeated.scores.get(score.name, repeated.scores.iloc[:, 0])
    daily[whose[whose >= 0], place] = values.to_numpy()[whose >= 0]
    return daily


def _week(scope: Scope, score: Score, daily: Floats, min_days: int) -> Row:
    least = scope.plan.criteria.reliability
    week = diary_week(daily, least)
    planned = week.days.loc[min(min_days, len(week.days)), ESTIMATE].to_dict()
    return planned | {
        "one_day": week.estimate,
        "one_day_low": week.ci_low,
        "one_day_high": week.ci_high,
        "fewest_days": week.fewest_days or np.nan,
        "carry_over": week.carry_over,
        "by_days": week.days.reset_index().to_dict("records"),
        **within(planned["estimate"], least, doubt=score.doubt),
    }
