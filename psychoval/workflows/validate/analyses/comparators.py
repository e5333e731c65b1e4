"""Convergent and discriminant validity: hypotheses with a sign and bounds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal, Self

import pandas as pd
from pydantic import model_validator

from psychoval.data.plans.base import Many
from psychoval.evidence.change.anchors import sign_of
from psychoval.evidence.correlation import spearman
from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import number
from psychoval.results import Floats
from psychoval.workflows.validate.analysis import LIMITS, STATUS, VISIT, Analysis, N, Scope, grouped
from psychoval.workflows.validate.cohort import Score, present
from psychoval.workflows.validate.properties import CONSTRUCT
from psychoval.workflows.validate.study_plan import Criteria, Measure, Need, Share, StudyPlan
from psychoval.workflows.validate.verdicts import (
    MINOR,
    NOT_MET,
    Criterion,
    Row,
    fields_of,
    over_visits,
    ranged,
    span,
    table,
    within,
)

SPEARMAN = (
    "Spearman's correlation, with Bonett and Wright's interval. The sign to expect follows from the "
    "declared directions."
)


class Comparator(Measure):
    """A measure that the score should, or should not, correlate with."""

    expect: Literal["related", "unrelated"] = "related"
    """The sign of a related measure's correlation follows from the two directions."""
    unrelated_to: Many[str] = ()
    """Scores that a related measure should not correlate with."""
    at_least: Share | None = None
    """This comparator's own lower bound on the size of the correlation."""
    at_most: Share | None = None
    """Its own upper bound."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.expect == "related" and self.higher_is is None:
            raise ValueError("give 'higher_is' (better or worse), which sets the sign to expect")
        if self.expect == "unrelated" and self.at_least is not None:
            raise ValueError("an unrelated measure takes 'at_most' only")
        if self.at_least is not None and self.at_most is not None and self.at_least >= self.at_most:
            raise ValueError("'at_least' must be below 'at_most'")
        if self.unrelated_to and self.expect == "unrelated":
            raise ValueError("'unrelated_to' is for a related measure; an unrelated one takes 'scores'")
        return self

    def expected_of(self, score: Score) -> str | None:
        """ "related" or "unrelated"; None if it is not meant for the score."""
        if self.unrelated_to and score.among(self.unrelated_to):
            return "unrelated"
        return self.expect if score.among(self.scores) else None


class ComparatorKeys(StudyPlan):
    comparators: dict[str, Comparator] = {}
    """By column."""

    @model_validator(mode="after")
    def _check_unrelated(self) -> Self:
        for column, comparator in self.comparators.items():
            self.require_scores(f"{column}: unrelated_to", comparator.unrelated_to)
        return self


class ComparatorLimits(Criteria):
    validity: Share = 0.4
    """The least correlation with a related measure."""
    unrelated: Share = 0.3
    """The largest correlation with an unrelated measure."""


@dataclass(frozen=True, eq=False)
class Comparators(Analysis):
    name, section, keys, limits = "comparators", "Validity", ComparatorKeys, ComparatorLimits
    kept, told = "correlations", "expected_low expected_high"
    topic = "Related measures"
    body = "validity"
    cites = "Bonett 2000"
    bears_on = CONSTRUCT

    correlations: pd.DataFrame  # by score, measure and visit

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterable[Need]:
        return (Need(column, numeric=True, directed=True) for column in ComparatorKeys.of(plan).comparators)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        plan, limits, rows = ComparatorKeys.of(scope.plan), ComparatorLimits.of(scope.plan), []
        for score, (column, comparator) in product(scope.scores, plan.comparators.items()):
            if (expect := comparator.expected_of(score)) is None:
                continue
            most = limits.unrelated if expect == "unrelated" else 1.0
            most = most if comparator.at_most is None or expect != comparator.expect else comparator.at_most
            # A ceiling at or below the general criterion states a weaker relation, of the same sign.
            least = limits.validity if most > limits.validity else 0.0
            least = least if comparator.at_least is None else comparator.at_least
            expected = expected_bounds(score, comparator, least, most)
            for visit in scope.collected(column, scope.visits):
                row = correlated(
                    scope, score, scope.at(score.values, visit), scope.at(column, visit), expected
                )
                rows.append(row | {"measure": plan.label_of(column), "visit": visit})
        return cls(table(rows, CORRELATIONS)) if rows else None

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        for name, low, high, rows in hypotheses(self.correlations, score):
            kind = "Unrelated" if low == -high else "Convergent"
            found = over_visits(f"{kind}: {name}", hypothesis(low, high), rows)
            words = f"the score correlates {span(rows['estimate'])} with {name}"
            # Noise is unrelated to everything, so that alone shows nothing.
            yield (
                found.worded(words * (found.status == NOT_MET), MINOR)
                if low == -high
                else found.worded(words)
            )

    def blocks(self, scope: Scope) -> Iterator[Block]:
        footnote = (
            "A related measure gives convergent evidence, whichever way it runs. An unrelated one gives "
            "discriminant evidence."
        )
        yield hypothesis_table(
            scope, "validity", "Convergent and discriminant validity", self.correlations, [footnote]
        )


CORRELATIONS = (
    "score measure visit n expected_low expected_high estimate ci_low ci_high p_value status reason"
)


def expected_bounds(score: Score, comparator: Comparator, least: float, most: float) -> tuple[float, float]:
    """The bounds within which the correlation must lie."""
    if comparator.expected_of(score) == "unrelated":
        return -most, most
    return (least, most) if score.sign == sign_of(comparator.higher_is) else (-most, -least)


def correlated(scope: Scope, score: Score, x: Floats, y: Floats, expected: tuple[float, float]) -> Row:
    def test() -> Row:
        found = spearman(x, y)
        return fields_of(found) | within(found.estimate, *expected, score.doubt)

    return scope.attempt(score, present(x, y), test) | {
        "expected_low": expected[0],
        "expected_high": expected[1],
    }


def hypotheses(correlations: pd.DataFrame, score: Score) -> Iterator[tuple[str, float, float, pd.DataFrame]]:
    """Each measure, with its bounds and its rows."""
    for name, rows in grouped(correlations, score, "measure"):
        yield name, rows["expected_low"].iloc[0], rows["expected_high"].iloc[0], rows


def hypothesis(low: float, high: float) -> str:
    if low == -high:
        return f"|r| ≤ {number(high)}"
    if high == 1:
        return f"r ≥ {number(low)}"
    return f"r ≤ {number(high)}" if low == -1 else f"{number(low)} ≤ r ≤ {number(high)}"


def hypothesis_table(scope: Scope, name: str, title: str, frame: pd.DataFrame, footnotes: list[str]) -> Table:
    printed = frame.assign(expected=list(map(hypothesis, frame["expected_low"], frame["expected_high"])))
    columns = [
        Column("measure", "Measure", "text"),
        Column("expected", "Hypothesis", "text"),
        VISIT,
        N,
        Column("estimate", "r (95% CI)", 2, LIMITS),
        STATUS,
    ]
    rows, lead = scope.lead_in(frame)
    related = rows["estimate"].abs().where(rows["expected_low"] != -rows["expected_high"])
    finding = ranged(
        rows.assign(size=related),
        "The absolute correlation with related measures is",
        lambda row: f"{row.measure} at {row.visit}",
        "size",
    )
    return scope.table(name, title, frame, columns, lead + finding, [SPEARMAN, *footnotes], printed)
