"""The polychoric correlations between items, at each visit."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from psychoval.errors import NotEvaluableError, listing
from psychoval.evidence.figures import correlation_map
from psychoval.evidence.inputs import require_patients
from psychoval.evidence.polychoric import polychoric
from psychoval.report.document import Block, Column, Figure
from psychoval.report.numbers import number
from psychoval.workflows.validate.analysis import VISIT, Analysis, N, Scope
from psychoval.workflows.validate.verdicts import Row, not_evaluable, span, table, unevaluable

STRONGEST_PAIRS = 5


@dataclass(frozen=True, eq=False)
class Polychorics(Analysis):
    name, section, kept = "polychorics", "Items", "matrices summary"
    # `n` is that of the pair with the fewest, and these describe all pairs.
    told = "minimum median maximum smallest_eigenvalue smoothing"
    extra = "polychorics polychorics.png"
    cites = "Olsson 1979"

    matrices: dict[str, pd.DataFrame]  # by visit
    summary: pd.DataFrame

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if len(scope.plan.instrument.items) < 2:
            return None
        matrices, rows = {}, []
        for visit in scope.visits:
            items = scope.items_at(visit)
            try:
                require_patients(len(items), scope.fewest)
                matrices[visit], row = _correlations(items)
            except NotEvaluableError as error:
                row = {"n": len(items)} | not_evaluable(error)
            rows.append({"visit": visit} | row)
        return cls(matrices, table(rows, f"visit n {cls.told} notes status reason"))

    def blocks(self, scope: Scope) -> list[Block]:
        summary, baseline = self.summary, scope.baseline
        columns = [
            VISIT,
            N,
            Column("minimum", "Lowest"),
            Column("median", "Median"),
            Column("maximum", "Highest"),
            Column("smallest_eigenvalue", "Smallest eigenvalue", 3),
            Column("smoothing", "Largest move if smoothed", 3),
        ]
        finding = unevaluable(summary)
        if self.matrices:
            noted = summary[summary["notes"].fillna("") != ""]
            notes = [f"{row.visit}: {row.notes}" for row in noted.head(1).itertuples()]
            if len(noted) > 1:
                notes.append(f"The table's CSV file has the notes for {listing(noted['visit'][1:])}.")
            whole = pd.concat([summary["minimum"], summary["maximum"]])
            finding = " ".join([f"Correlations between items run from {span(whole)}.", *notes])
        method = (
            "Two-step maximum likelihood; tetrachoric between binary items. n is that of the pair with the "
            "fewest. A matrix with a negative eigenvalue is not positive definite, and is reported "
            "unsmoothed."
        )
        blocks: list[Block] = [
            scope.table(
                "polychoric_summary", "Polychoric correlations by visit", summary, columns, finding, [method]
            )
        ]
        if baseline not in self.matrices:
            return blocks
        pairs = pd.concat(
            [_pairs(matrix, visit) for visit, matrix in self.matrices.items()], ignore_index=True
        )
        strongest = pairs[pairs["visit"] == baseline].nlargest(STRONGEST_PAIRS, "estimate")
        top = strongest.iloc[0]
        finding = f"The closest pair is {top['item']} and {top['other']} ({number(top['estimate'])})."
        if scope.primary:
            draw = partial(correlation_map, self.matrices[baseline])
            own = pairs.loc[pairs["visit"] == baseline, "estimate"]
            positive = "all" if (own > 0).all() else f"{(own > 0).sum():,}"
            signs = f"Of the {len(own):,} correlations at baseline, {positive} are positive."
            blocks.append(
                Figure("polychorics", "Polychoric correlations", draw, signs, scope.heading([baseline]))
            )
        columns = [
            Column("item", "Item", "result"),
            Column("other", "With", "result"),
            Column("estimate", "Correlation"),
        ]
        footnote = "The table's CSV file has every pair at every visit."
        title = "The most strongly correlated items"
        return [
            *blocks,
            scope.table("polychorics", title, pairs, columns, finding, [footnote], strongest, [baseline]),
        ]


def _correlations(items: pd.DataFrame) -> tuple[pd.DataFrame, Row]:
    found = polychoric(items)
    pairs = _pairs(found.matrix, "")["estimate"]
    if pairs.empty:
        raise NotEvaluableError("no two items have enough answers in common")
    row: Row = {"n": found.n, "minimum": pairs.min(), "median": pairs.median(), "maximum": pairs.max()}
    row |= {"smallest_eigenvalue": found.eigenvalues[-1], "notes": " ".join(found.notes)}
    if np.isnan(found.eigenvalues[-1]):
        return found.matrix, row | {"reason": "some pairs have too few answers in common"}
    return found.matrix, row | {"smoothing": (found.smoothed - found.matrix).abs().max(axis=None)}


def _pairs(matrix: pd.DataFrame, visit: str) -> pd.DataFrame:
    first, second = np.triu_indices(len(matrix), 1)
    pairs = {
        "item": matrix.index[first],
        "other": matrix.index[second],
        "estimate": matrix.to_numpy()[first, second],
    }
    return pd.DataFrame({"visit": visit} | pairs).dropna()
