"""The scores at each visit, with their floor and ceiling."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from psychoval.evidence.descriptives import STATISTICS, describe, floor_and_ceiling
from psychoval.evidence.figures import histograms
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number, percent
from psychoval.report.prose import joined, sentence, share
from psychoval.results import Floats
from psychoval.workflows.validate.analysis import (
    MOMENTS,
    QUARTILES,
    STATUS,
    VISIT,
    Analysis,
    N,
    Scope,
    rows_of,
)
from psychoval.workflows.validate.cohort import Score, present
from psychoval.workflows.validate.properties import RANGE
from psychoval.workflows.validate.study_plan import Criteria, Share
from psychoval.workflows.validate.verdicts import (
    Criterion,
    Row,
    over_visits,
    span,
    table,
    tally,
    unevaluable,
    verdict,
)


class DistributionLimits(Criteria):
    floor_ceiling: Share = 0.15
    """The largest share at the lowest, or at the highest, possible score."""


@dataclass(frozen=True, eq=False)
class Distributions(Analysis):
    name, section, limits, kept = "distributions", "Score distributions", DistributionLimits, "scores"
    topic = "Floor, ceiling"
    body = "scores histograms*.png"
    cites = "Terwee 2007"
    bears_on = RANGE

    scores: pd.DataFrame  # by score and visit

    @classmethod
    def run(cls, scope: Scope) -> Self:
        most, rows = DistributionLimits.of(scope.plan).floor_ceiling, []
        for score, visit in product(scope.scores, scope.visits):
            values, summed = scope.at(score.values, visit), scope.at(score.unit.values, visit)
            row = scope.attempt(score, present(values), _distribution, score, values, summed, most)
            unjudged = {"status": ""} if "floor" in row and _only_ends(scope, score) else {}
            rows.append(row | unjudged | {"visit": visit})
        return cls(table(rows, ["score", "visit", *STATISTICS, "floor", "ceiling", "status", "reason"]))

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        most = percent(DistributionLimits.of(scope.plan).floor_ceiling, 0)
        if not _only_ends(scope, score):
            rows = rows_of(self.scores, score)
            yield over_visits("Floor and ceiling", f"Each ≤ {most}", rows, _ends, "floor").worded(
                _at_the_ends(rows)
            )

    def blocks(self, scope: Scope) -> Iterator[Block]:
        frame, most = self.scores, DistributionLimits.of(scope.plan).floor_ceiling
        columns = [
            VISIT,
            N,
            *MOMENTS,
            QUARTILES,
            Column("floor", "Floor", "percent"),
            Column("ceiling", "Ceiling", "percent"),
            STATUS,
        ]
        rows, lead = scope.lead_in(frame)
        finding = unevaluable(rows)
        if rows["floor"].notna().any():
            finding = sentence(_at_the_ends(rows))
            finding += f" {tally(rows, lambda row: row.visit)}" * bool(rows["status"].any())
        alike: dict[str, list[str]] = {}
        for score in scope.scores:
            alike.setdefault(_rule(score), []).append(score.label)
        footnotes = [
            f"Criterion: at most {percent(most, 0)} at the floor (the lowest possible "
            "score) and at the ceiling (the highest).",
            *(f"{', '.join(labels)}: {rule}." for rule, labels in alike.items()),
        ]
        yield scope.table(
            "scores", "Scores by visit, with floor and ceiling", frame, columns, lead + finding, footnotes
        )
        for score in scope.featured:
            yield from _histograms(scope, score)


def _at_the_ends(rows: pd.DataFrame) -> str:
    floor, ceiling = rows["floor"].max(), rows["ceiling"].max()
    if not (floor or ceiling):
        return "no patient has the lowest or the highest possible score"
    lowest, highest = (
        "up to " * bool(len(rows) > 1 and end >= 0.0005) + share(end) for end in (floor, ceiling)
    )
    if not floor:
        return f"no patient has the lowest possible score, and {highest} have the highest"
    highest = highest if ceiling else "none"
    return f"{lowest} of patients have the lowest possible score and {highest} the highest"


def _histograms(scope: Scope, score: Score) -> list[Block]:
    values = {visit: pd.Series(scope.at(score.values, visit)).dropna().to_numpy() for visit in scope.visits}
    values = {visit: own for visit, own in values.items() if len(own) >= scope.fewest}
    medians = [
        number(np.median(own), 1) + f" at {visit}" * bool(scope.follow_ups) for visit, own in values.items()
    ]
    return scope.figure(
        "histograms",
        "Distribution of the score" + " at each visit" * (len(values) > 1),
        partial(histograms, score=f"Score: {score.label}", ends=score.range),
        {f"{visit} (n = {len(own):,})": own for visit, own in values.items()},
        values,
        f"The median is {joined(dict.fromkeys(medians[:1] + medians[-1:]))}.",
        score=score,
    )


def _rule(score: Score) -> str:
    ends = (
        "from {:g} to {:g}".format(*score.range)
        if score.range
        else "its floor and ceiling are those of the sum"
    )
    return f"{score.rule}; {ends}" + f"; higher is {score.higher_is}" * bool(score.higher_is)


def _only_ends(scope: Scope, score: Score) -> bool:
    """Every answer to one binary item is the floor or the ceiling."""
    return len(score.items) == 1 and len(scope.plan.instrument.codes_of(score.items[0])) == 2


def _distribution(score: Score, values: Floats, summed: Floats, most: float) -> Row:
    assert score.unit.range
    ends = floor_and_ceiling(summed, *score.unit.range)
    return describe(values) | ends | verdict(max(ends.values()) <= most, score.doubt)


def _ends(rows: pd.DataFrame) -> str:
    return f"floor {span(rows['floor'], percent)}, ceiling {span(rows['ceiling'], percent)}"
