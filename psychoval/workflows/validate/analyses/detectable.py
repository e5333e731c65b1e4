"""The thresholds against the measurement error that a retest shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.evidence.inputs import tied
from psychoval.numerics.normal import Z
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.workflows.validate.analyses.change.analysis import SECTION, Change
from psychoval.workflows.validate.analyses.retest import Retest
from psychoval.workflows.validate.analyses.treatment import planned_threshold
from psychoval.workflows.validate.analysis import STATUS, Analysis, Scope, rows_of
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import ERROR
from psychoval.workflows.validate.verdicts import (
    MET,
    Criterion,
    Row,
    not_evaluable,
    span,
    table,
    tally,
    verdict,
)

PROPERTY = "Beyond measurement error"


@dataclass(frozen=True, eq=False)
class Detectable(Analysis):
    name, section, topic, kept = "detectable", SECTION, "Error", "thresholds"
    body = "threshold_error"
    bears_on = ERROR

    thresholds: pd.DataFrame  # `low` and `high` differ where the candidates stand in for a threshold

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        change, retest, rows = scope.result(Change), scope.result(Retest), []
        for score in scope.scores:
            judged = []
            if planned := planned_threshold(scope, score):
                judged.append(("prespecified improvement", planned, planned, True))
            for row in rows_of(change.recommended, score).itertuples() if change else ():
                if pd.notna(row.estimate):
                    judged.append((row.side, row.estimate, row.estimate, True))
                elif pd.notna(row.candidate_low):
                    judged.append((row.side, row.candidate_low, row.candidate_high, False))
            rows += [_judged(score, retest, *each) for each in judged]
        columns = "score threshold low high settled sem detectable_change status reason"
        return cls(table(rows, columns)) if rows else None

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        for row in rows_of(self.thresholds, score).itertuples():
            result = f"{'Threshold' if row.settled else 'Candidates'} {span(pd.Series([row.low, row.high]))}"
            if pd.notna(row.sem):
                result += f"; detectable {number(row.detectable_change)}"
            rule = "Above the smallest detectable change, from retest"
            found = Criterion(
                f"{PROPERTY}: {row.threshold}", rule, result, status=row.status, reason=row.reason
            )
            size = span(pd.Series([row.low, row.high]).abs())
            verb = "exceeds" if row.status == MET else "does not exceed"
            words = f"the threshold for {row.threshold} ({size} points) {verb}"
            if not row.settled:
                words = f"the candidate thresholds for {row.threshold} ({size} points) do not all exceed"
            found = found.worded(
                f"{words} the smallest detectable change ({number(row.detectable_change)})", caveat=""
            )
            if not row.settled:
                found = found.excusing("no threshold is settled")
            elif (retest := scope.result(Retest)) and not retest.steady(score):
                found = found.excusing("the retested patients changed, which overstates the error")
            yield found

    def blocks(self, scope: Scope) -> Iterator[Block]:
        frame = self.thresholds
        sizes = [
            "candidates " * (not row.settled) + span(pd.Series([row.low, row.high]))
            for row in frame.itertuples()
        ]
        columns = [
            Column("threshold", "Threshold", "text"),
            Column("size", "Points", "result"),
            Column("sem", "SEM"),
            Column("detectable_change", "Smallest detectable change"),
            STATUS,
        ]
        rows, lead = scope.lead_in(frame.assign(reason=frame["reason"].str.rstrip(".")))
        footnotes = [
            "Criterion: the threshold exceeds 1.96 × √2 × the SEM from retest, which is the median over the "
            "definitions of stable and the visits. The SEM from alpha leaves out day-to-day variation, and "
            "is never used here.",
            "Where it is not met, a change of just that size in one patient may be measurement error. Means "
            "and shares of responders can still be compared between arms.",
        ]
        finding = tally(rows, lambda row: row.threshold)
        if pd.notna(detectable := rows["detectable_change"].iloc[0]):
            finding = (
                f"A change in one patient must reach {number(detectable)} points to exceed measurement "
                f"error. {finding}"
            )
        printed = frame.assign(size=sizes).drop(columns="reason")
        title = "Thresholds against measurement error"
        yield scope.table("threshold_error", title, frame, columns, lead + finding, footnotes, printed)


def _judged(score: Score, retest: Retest | None, name: str, low: float, high: float, settled: bool) -> Row:
    sem = retest.sem(score) if retest else np.nan
    row = {"score": score.name, "threshold": name, "low": low, "high": high, "settled": settled}
    if retest is None or np.isnan(sem):
        return row | not_evaluable("No retest gives the measurement error, and alpha can't stand in for one.")
    detectable = Z * 2**0.5 * sem
    row |= {"sem": sem, "detectable_change": detectable}
    beyond = tied(np.abs([low, high]) - detectable) > 0
    if beyond.all():
        return row | verdict(True, score.doubt or ("" if settled else "No candidate is recommended."))
    said = ["Only some of the candidates exceed it."] if beyond.any() else []
    if rows_of(retest.agreement, score)["shifted"].eq(True).any():
        said.append("The “stable” patients moved, so the error may be overstated.")
    return row | verdict(False, reason=" ".join(said))
