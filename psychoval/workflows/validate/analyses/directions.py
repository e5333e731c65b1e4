"""The declared directions against the data. A contradiction stops the run, unless the plan confirms it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.data.levels import fold
from psychoval.data.plans.base import Many
from psychoval.errors import DataError, PlanError, listing, suggestion
from psychoval.evidence.change.anchors import sign_of
from psychoval.evidence.direction import Relation, clear_sign, relation
from psychoval.report.numbers import number
from psychoval.results import Floats
from psychoval.workflows.validate.analyses.change.anchors import AnchorKeys, ratings_of
from psychoval.workflows.validate.analyses.comparators import ComparatorKeys
from psychoval.workflows.validate.analyses.known_groups import GroupKeys, groups_at
from psychoval.workflows.validate.analysis import Analysis, Scope, rows_of
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.properties import CONSTRUCT
from psychoval.workflows.validate.study_plan import StudyPlan
from psychoval.workflows.validate.verdicts import MINOR, Criterion, Row, table, verdict

OTHER_SCALES = "the other scales"
# No hypothesis of the plan says that its scales are related, so they must disagree more to be heard.
LEAST_WITH_A_MEASURE, LEAST_WITH_SCALES = 0.2, 0.4


class DirectionKeys(StudyPlan):
    confirmed_directions: Many[str] = ()
    """Scores and columns whose direction is right, whatever the data say. A contradiction is then not met."""


@dataclass(frozen=True, eq=False)
class Directions(Analysis):
    name, keys, once, kept, topic = "directions", DirectionKeys, True, "contradicted", "Direction"
    bears_on = CONSTRUCT

    contradicted: pd.DataFrame  # by score and measure; `estimate` is below 0

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        plan = DirectionKeys.of(everyone.plan)
        known = [*plan.instrument.score_names, *(column for group in plan.measures for column in group)]
        for name in plan.confirmed_directions:
            if fold(name) not in map(fold, known):
                raise PlanError(
                    f"'confirmed_directions' names '{name}', which is no score, anchor, comparator or known "
                    f"group. {suggestion(name, known)}"
                )

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if not DirectionKeys.of(scope.plan).confirmed_directions:
            return None
        found = relations(scope.everyone, scope.scores)
        found = found[found["sign"] < 0]
        return cls(found[["score", "measure", "n", "estimate"]]) if len(found) else None

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        if len(rows := rows_of(self.contradicted, score.unit)):
            result = f"Turned so that higher is better, it runs against {_measures(rows)}"
            reason = "The plan confirms the directions."
            yield Criterion(
                "Declared direction", "The data don't contradict it", result, **verdict(False, reason=reason)
            ).worded(f"in the directions that the plan confirms, it runs against {_measures(rows)}", MINOR)

    def alerts(self, scope: Scope) -> list[str]:
        names = listing(dict.fromkeys(self.contradicted["score"].map(scope.score_labels)), 15)
        return [f"The data contradict directions that the plan declares and confirms, for {names}."]


def refuse_contradictions(everyone: Cohort, scores: Sequence[Score]) -> None:
    found = relations(everyone, scores)
    confirmed = set(map(fold, DirectionKeys.of(everyone.plan).confirmed_directions))
    excused = found["score"].map(fold).isin(confirmed) | found["column"].map(fold).isin(confirmed)
    against = found[(found["sign"] < 0) & ~excused]
    if against.empty:
        return
    declared = {score.unit.name: score.higher_is for score in scores}
    said = [
        f"'{name}' (higher is {declared[name]}) runs against {_measures(rows)}."
        for name, rows in against.groupby("score", sort=False)
    ]
    raise DataError(
        f"The data contradict a declared direction. {' '.join(said[:15])} Each r is with both turned so "
        f"that higher is better. {_suspect(against, found)} Correct its 'higher_is'; a "
        "scale's own goes under 'instrument: domain_scoring'. If the plan is right, list the score or the "
        "column under 'confirmed_directions', and the finding will be \"not met\". Nothing was flipped."
    )


def _measures(rows: pd.DataFrame) -> str:
    return listing((f"{row.measure} (r = {number(row.estimate)})" for row in rows.itertuples()), 6)


def _suspect(against: pd.DataFrame, found: pd.DataFrame) -> str:
    """Of two that disagree, the one that the rest of the data bear out less."""
    score, column = (against[key].map(found.groupby(key)["sign"].sum()) for key in ("score", "column"))
    if ((score == column) | (against["column"] == "")).any():
        return "Either of two that disagree may be the one that is declared wrongly."
    suspects = dict.fromkeys(against["score"].where(score < column, against["column"]))
    return f"The rest of the data point to {listing((f'{name!r}' for name in suspects), 15)}."


def relations(everyone: Cohort, scores: Sequence[Score]) -> pd.DataFrame:
    """Each score with each of its measures, both turned so that higher is better.

    `sign` is -1 where they clearly disagree, and 1 where they clearly agree. A scale that no measure bears
    out is also held against the scales that are or, if none is, against all the others.
    """
    units = [score for score in dict.fromkeys(score.unit for score in scores) if score.higher_is]
    rows = [row for score in units for row in _with_measures(everyone, score)]
    most = len(rows) + len(units) * (len(units) > 1)
    found = _signed(rows, most, LEAST_WITH_A_MEASURE)
    borne_out = {row["score"] for row in found if row["sign"] > 0}
    trusted = [score for score in units if score.name in borne_out] or units
    doubtful = [score for score in units if score.name not in {row["score"] for row in found if row["sign"]}]
    found += _signed(_with_scales(everyone, doubtful, trusted), most, LEAST_WITH_SCALES)
    return table(found, "score column measure n estimate sign")


def _signed(rows: Iterable[Row], tests: int, least: float) -> list[Row]:
    return [
        row | {"n": found.n, "estimate": found.estimate, "sign": clear_sign(found, least, tests)}
        for row in rows
        if (found := row["relation"])
    ]


def _with_measures(cohort: Cohort, score: Score) -> Iterator[Row]:
    plan, health = cohort.plan, score.sign * score.values

    def row(column: str, found: Relation | None) -> Row:
        return {"score": score.name, "column": column, "measure": plan.label_of(column), "relation": found}

    def across_patients(column: str, sign: int) -> Relation | None:
        return relation((cohort.at(health, at), sign * cohort.at(column, at)) for at in cohort.visits)

    rows: dict[str, Row] = {}
    for column, grouping in GroupKeys.of(plan).known_groups.items():
        if score.among(grouping.scores):
            places = {at: groups_at(cohort, column, grouping, at).codes for at in cohort.visits}
            pairs = ((cohort.at(health, at), np.where(own < 0, np.nan, -own)) for at, own in places.items())
            rows[f"group {column}"] = row(column, relation(pairs))
    for column, comparator in ComparatorKeys.of(plan).comparators.items():
        if comparator.expected_of(score) == "related":
            rows[f"comparator {column}"] = row(column, across_patients(column, sign_of(comparator.higher_is)))
    for column, anchor in AnchorKeys.of(plan).anchors.items():
        if score.among(anchor.scores):
            sign = sign_of(anchor.higher_is)
            changes = (
                (cohort.change(health, at), sign * ratings_of(cohort, column, at)) for at in cohort.follow_ups
            )
            found = relation(changes) if anchor.type == "change" else across_patients(column, sign)
            rows[f"anchor {column}"] = row(column, found)
    yield from rows.values()


def _with_scales(cohort: Cohort, doubtful: Sequence[Score], trusted: Sequence[Score]) -> Iterator[Row]:
    if not doubtful or len({*doubtful, *trusted}) < 2:
        return
    standard = pd.DataFrame({score.name: score.sign * score.values for score in trusted})
    standard = (standard - standard.mean()) / standard.std()
    sums, counts = standard.sum(axis=1), standard.count(axis=1)
    for score in doubtful:
        sharing = [each.name for each in trusted if each is score or set(each.items) & set(score.items)]
        others = (sums - standard[sharing].sum(axis=1)) / (counts - standard[sharing].count(axis=1))
        rest: Floats = others.where(np.isfinite(others)).to_numpy()
        pairs = ((score.sign * cohort.at(score.values, at), cohort.at(rest, at)) for at in cohort.visits)
        yield {"score": score.name, "column": "", "measure": OTHER_SCALES, "relation": relation(pairs)}
