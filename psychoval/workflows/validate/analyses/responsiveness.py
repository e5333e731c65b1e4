"""Responsiveness: the score's change against the comparators' changes, and its size."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from psychoval.evidence.change.responsiveness import responsiveness
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.results import Floats
from psychoval.workflows.validate.analyses.comparators import (
    CORRELATIONS,
    ComparatorKeys,
    Comparators,
    correlated,
    expected_bounds,
    hypotheses,
    hypothesis,
    hypothesis_table,
)
from psychoval.workflows.validate.analysis import LIMITS, VISIT, Analysis, N, Scope
from psychoval.workflows.validate.cohort import Score, present
from psychoval.workflows.validate.properties import RESPONSIVENESS
from psychoval.workflows.validate.study_plan import Criteria, Share
from psychoval.workflows.validate.verdicts import (
    Criterion,
    Row,
    fields_of,
    not_evaluable,
    over_visits,
    span,
    table,
    unevaluable,
)


class ResponsivenessLimits(Criteria):
    responsiveness: Share = 0.4
    """The least correlation between changes."""


@dataclass(frozen=True, eq=False)
class Responsiveness(Analysis):
    name, section, limits = "responsiveness", "Responsiveness", ResponsivenessLimits
    kept, told = "correlations effect_sizes", Comparators.told
    topic = "Change"
    body = "responsiveness effect_sizes"
    cites = "Kazis 1989"
    bears_on = RESPONSIVENESS

    correlations: pd.DataFrame  # by score, measure and visit
    effect_sizes: pd.DataFrame  # by score and visit

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        rows = []
        for score, visit in product(scope.scores, scope.follow_ups):
            pair = scope.at(score.values, scope.baseline), scope.at(score.values, visit)
            rows.append(scope.attempt(score, present(*pair), _effect_size, *pair) | {"visit": visit})
        columns = (
            "score visit n baseline_mean baseline_sd estimate ci_low ci_high sd effect_size srm status reason"
        )
        return cls(_change_correlations(scope), table(rows, columns)) if rows else None

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        for name, low, high, rows in hypotheses(self.correlations, score):
            yield over_visits(
                f"Responsiveness: {name}", f"Between changes, {hypothesis(low, high)}", rows
            ).worded(f"change in the score correlates {span(rows['estimate'])} with change in {name}")

    def blocks(self, scope: Scope) -> Iterator[Block]:
        if len(self.correlations):
            title = "Correlations between changes from baseline"
            yield hypothesis_table(scope, "responsiveness", title, self.correlations, [])
        columns = [
            VISIT,
            N,
            Column("estimate", "Mean change (95% CI)", 2, LIMITS),
            Column("sd", "SD of change"),
            Column("baseline_sd", "SD at baseline"),
            Column("effect_size", "Effect size"),
            Column("srm", "SRM"),
        ]
        rows, lead = scope.lead_in(self.effect_sizes)
        finding = unevaluable(rows)
        if len(found := rows.dropna(subset="estimate")):
            last = found.iloc[-1]
            finding = (
                f"The mean change at {last['visit']} is {number(last['estimate'])} points, with an effect "
                f"size of {number(last['effect_size'])} and an SRM of {number(last['srm'])}."
            )
        footnote = (
            "The effect size is the mean change over the SD at baseline; the standardized response mean "
            "(SRM), "
            "over the SD of change."
        )
        title = "Size of the change from baseline"
        yield scope.table("effect_sizes", title, self.effect_sizes, columns, lead + finding, [footnote])


def _effect_size(before: Floats, after: Floats) -> Row:
    return fields_of(responsiveness(before, after))


def _change_correlations(scope: Scope) -> pd.DataFrame:
    plan, least, rows = ComparatorKeys.of(scope.plan), ResponsivenessLimits.of(scope.plan).responsiveness, []
    for score in scope.scores:
        for column, comparator in plan.comparators.items():
            recorded = scope.collected(column, scope.visits)
            # A measure that should relate only weakly is not expected to do better in change.
            weak = comparator.at_most is not None and comparator.at_most <= least
            if weak or comparator.expected_of(score) != "related" or scope.baseline not in recorded:
                continue
            expected = expected_bounds(score, comparator, least, 1.0)
            for visit in (visit for visit in scope.follow_ups if visit in recorded):
                changes = scope.change(score.values, visit), scope.change(column, visit)
                row = correlated(scope, score, *changes, expected)
                if present(changes[1]) and not np.nanmax(np.abs(changes[1])):
                    row |= not_evaluable("no patient's value of the measure changed")
                rows.append(row | {"measure": plan.label_of(column), "visit": visit})
    return table(rows, CORRELATIONS)
