"""Internal consistency at each visit."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from psychoval.errors import listing
from psychoval.evidence.consistency import internal_consistency
from psychoval.evidence.inputs import count_blanks
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.workflows.validate.analysis import LIMITS, STATUS, VISIT, Analysis, N, Scope, grouped, rows_of
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import CONSISTENCY
from psychoval.workflows.validate.verdicts import (
    MAIN,
    MINOR,
    Criterion,
    Row,
    fields_of,
    not_evaluable,
    over_visits,
    span,
    table,
    tally,
    within,
)


@dataclass(frozen=True, eq=False)
class Consistency(Analysis):
    name, section, kept = "consistency", "Reliability", "coefficients"
    topic = "Alpha, omega"
    body = "internal_consistency"
    cites = "Cronbach 1951, Feldt 1987, McDonald 1999"
    bears_on = CONSISTENCY

    coefficients: pd.DataFrame  # by unit-weighted score, visit and coefficient
    estimates: list[tuple[Score, Row]]  # by score and visit, with the items' own statistics

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        units, found = dict.fromkeys(score.unit for score in scope.scores if score.is_sum), {}
        if not units:
            return None
        for visit in scope.visits:
            for score in units:
                own = scope.addends_at(score, visit)
                n = int(np.count_nonzero(count_blanks(own.to_numpy()) < own.shape[1]))
                found[score, visit] = scope.attempt(score, n, _coefficients, own, scope.fewest) | {
                    "visit": visit
                }
        estimates = [(score, found[score, visit]) for score, visit in product(units, scope.visits)]
        least, rows = scope.plan.criteria.reliability, []
        for score, row in estimates:
            doubt = next(iter(copied_items(scope, score).values()), "")
            sd = pd.Series(scope.at(score.values, row["visit"])).std()
            names = ("alpha", "omega") if len(score.scale.addends) > 2 else ("alpha",)  # omega takes three
            rows += [_coefficient(row, name, sd, least, doubt) for name in names]
        columns = "score visit coefficient n pairwise estimate ci_low ci_high sem status reason"
        return cls(table(rows, columns), estimates)

    def alpha(self, score: Score, visit: str) -> float:
        """NaN for a weighted score."""
        own = rows_of(self.coefficients, score)
        return next(iter(own.loc[own["visit"] == visit, "estimate"]), np.nan)

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        of, least = " of the sum" if score.summed else "", number(scope.plan.criteria.reliability)
        for name, rows in grouped(self.coefficients, score.unit, "coefficient"):
            found = over_visits(f"Internal consistency{of}: {name}", f"{name.capitalize()} ≥ {least}", rows)
            yield found.worded(f"{name}{of} is {span(rows['estimate'])}", MAIN if name == "alpha" else MINOR)

    def headline(self, scope: Scope, score: Score) -> dict[str, str]:
        alphas = rows_of(self.coefficients, score).query("coefficient == 'alpha'")["estimate"].dropna()
        return {"Alpha": span(alphas) if len(alphas) else ""}

    def blocks(self, scope: Scope) -> Iterator[Block]:
        frame = self.coefficients
        columns = [
            VISIT,
            Column("coefficient", "Coefficient", "text"),
            N,
            Column("estimate", "Estimate (95% CI)", 2, LIMITS),
            Column("sem", "SEM"),
            STATUS,
        ]
        rows, lead = scope.lead_in(frame)
        found = [
            f"{name} is {span(own)}"
            for name, own in rows.groupby("coefficient")["estimate"]
            if own.notna().any()
        ]
        finding = (f"{' and '.join(found).capitalize()}. " if found else "") + tally(
            rows, lambda row: f"{row.coefficient} at {row.visit}"
        )
        footnotes = [
            "Cronbach's alpha, with Feldt's interval. McDonald's omega, from a one-factor model of the item "
            "covariances, with a robust interval. Both describe the observed sum. SEM = SD × √(1 − "
            "coefficient).",
            "Patients who answered every item. Where those are under half, each pair of items uses all who "
            "answered both, and n is the pairs' harmonic mean. Where blanks depend on other "
            "answers, the covariances are by maximum likelihood from every patient.",
            f"Criterion: ≥ {number(scope.plan.criteria.reliability)}.",
        ]
        scales = dict.fromkeys(score.scale for score, _ in self.estimates)
        if made := [scale.label for scale in scales if not (scale.of_items or scale.plain_sum)]:
            footnotes.append(f"For {listing(made)}, the scores that it is made of take the place of items.")
        yield scope.table(
            "internal_consistency", "Internal consistency", frame, columns, lead + finding, footnotes
        )


def copied_items(scope: Scope, score: Score) -> dict[str, str]:
    """By item, the doubt that its copy in the same score casts."""
    pairs = (pair for pair in scope.copies if set(pair) <= set(score.items))
    return {
        item: f"{' and '.join(pair)} have the same answers, which inflates it"
        for pair in pairs
        for item in pair
    }


def _coefficients(items: pd.DataFrame, fewest: int) -> Row:
    found = internal_consistency(items)
    return {"n": found.n} | not_evaluable(f"n = {found.n}") if found.n < fewest else fields_of(found)


def _coefficient(row: Row, name: str, sd: float, least: float, doubt: str) -> Row:
    row = row | {"coefficient": name}
    if "status" in row:
        return row
    if np.isnan(estimate := row[name]):
        return row | not_evaluable(row["omega_problem"])
    sem = sd * np.sqrt(1 - np.clip(estimate, 0, 1))
    values = {"estimate": estimate, "ci_low": row[f"{name}_low"], "ci_high": row[f"{name}_high"], "sem": sem}
    return row | values | within(estimate, least, doubt=doubt)
