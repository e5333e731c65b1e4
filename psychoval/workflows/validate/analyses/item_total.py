"""Each item against the rest of its score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from psychoval.errors import listing
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.report.prose import joined
from psychoval.results import Floats
from psychoval.workflows.validate.analyses.consistency import Consistency, copied_items
from psychoval.workflows.validate.analysis import ITEM, STATUS, Analysis, Scope, rows_of
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import STRUCTURE
from psychoval.workflows.validate.study_plan import Criteria, Share
from psychoval.workflows.validate.verdicts import (
    MINOR,
    NOT_MET,
    Criterion,
    Row,
    combined,
    not_evaluable,
    ranged,
    span,
    table,
    verdict,
    within,
)

USUAL, ALPHA = 0.3, 0.05


class ItemTotalLimits(Criteria):
    item_total: Share | None = None
    """The least corrected item-total correlation. By default, none may be significantly below 0.3."""


@dataclass(frozen=True, eq=False)
class ItemTotal(Analysis):
    name, section, limits, kept = "item_total", "Items", ItemTotalLimits, "items copies"
    bears_on = STRUCTURE

    items: pd.DataFrame  # by unit-weighted score, visit and item
    copies: list[tuple[str, str]]

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        consistency, least, rows = scope.result(Consistency), ItemTotalLimits.of(scope.plan).item_total, []
        if consistency is None:
            return None
        for score, row in consistency.estimates:
            doubts = copied_items(scope, score)
            entries = (
                row["items"].to_dict("records")
                if "items" in row
                else [{"item": item} for item in score.scale.addends]
            )
            given = scope.addends_at(score, row["visit"])
            rows += [_item(row | entry, least, given, doubts) for entry in entries]
        return cls(table(rows, "score visit item n item_total alpha_without status reason"), scope.copies)

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        if copies := [" and ".join(pair) for pair in self.copies if set(pair) <= set(score.items)]:
            found = Criterion(
                "Distinct items", "No two with the same answers", listing(copies), **verdict(False)
            )
            yield found.worded(f"some items have the same answers ({listing(copies)})", MINOR)
        if not score.is_sum:
            return
        rows = rows_of(self.items[self.items["visit"] == scope.baseline], score.unit)
        result = f"r: {span(rows['item_total'])}" if rows["item_total"].notna().any() else ""
        found = combined("Item-total correlation", _bound(scope), rows, result, "item")
        weak = rows[rows["status"] == NOT_MET]
        words = (
            f"the correlation with the rest of the score is too weak for {joined(weak['item'], 4)} "
            f"(r = {span(weak['item_total'])})"
        )
        yield found.worded(words * (len(weak) > 0), MINOR, shortfall="")

    def blocks(self, scope: Scope) -> Iterator[Block]:
        frame, baseline = self.items, scope.baseline
        at_baseline = frame[frame["visit"] == baseline]
        by_visit = {
            f"at {visit}": rows["item_total"].to_numpy() for visit, rows in frame.groupby("visit", sort=False)
        }
        columns = [
            ITEM,
            *(Column(key, f"r {key}") for key in by_visit),
            Column("alpha_without", "Alpha without it"),
            STATUS,
        ]
        rows, lead = scope.lead_in(at_baseline)
        finding = lead + ranged(
            rows, "At baseline, items correlate with the rest at", lambda row: row.item, "item_total"
        )
        footnotes = [
            "r is Pearson's correlation of the item with the sum of the score's other items, after reversal.",
            f"Criterion: {_bound(scope)}. Alpha is at baseline too.",
        ]
        title = "Corrected item-total correlations"
        yield scope.table(
            "item_total", title, frame, columns, finding, footnotes, at_baseline.assign(**by_visit)
        )


def _bound(scope: Scope) -> str:
    if (least := ItemTotalLimits.of(scope.plan).item_total) is None:
        return f"No r significantly below {number(USUAL)} at baseline, allowing for few categories"
    return f"r ≥ {number(least)} at baseline"


def _item(row: Row, least: float | None, given: pd.DataFrame, doubts: dict[str, str]) -> Row:
    if "status" in row:
        return row
    if np.isnan(row["item_total"]):
        return row | not_evaluable("the item, or the rest of the score, does not vary")
    r, doubt = row["item_total"], doubts.get(row["item"], "")
    if least is not None or r >= USUAL:
        return row | within(r, USUAL if least is None else least, doubt=doubt)
    z, se = np.arctanh(max(r, -0.999)), max(row["n"] - 3, 1) ** -0.5
    if z + ndtri(ALPHA) * se <= 0:
        doubt = doubt or f"with so few patients, r could be 0 or {number(USUAL)}"
    limit = USUAL * _share_kept(given[row["item"]].dropna().to_numpy())
    return row | verdict(z - ndtri(ALPHA / given.shape[1]) * se >= np.arctanh(limit), doubt)


def _share_kept(answers: Floats) -> float:
    """Of a normal response's correlations, once cut into these answers: 0.8 by halves, 0.6 at a tenth."""
    levels, counts = np.unique(answers, return_counts=True)
    cuts = ndtri(counts.cumsum()[:-1] / len(answers))
    return float(np.diff(levels) @ np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi) / answers.std())
