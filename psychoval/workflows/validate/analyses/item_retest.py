"""Test-retest agreement of each item, in the patients who are stable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.errors import NotEvaluableError, listing
from psychoval.evidence.agreement.items import ITEM_AGREEMENT, item_agreement
from psychoval.report.document import Block, Column
from psychoval.results import Floats
from psychoval.workflows.validate.analyses.retest import stable_groups
from psychoval.workflows.validate.analysis import ITEM, LIMITS, Analysis, N, Scope
from psychoval.workflows.validate.verdicts import Row, not_evaluable, span, table, unevaluable

ITEM_COLUMNS = [
    Column("exact", "Same answer", "percent"),
    Column("estimate", "Weighted kappa (95% CI)", 2, LIMITS),
    Column("gwet", "Gwet's AC2 (95% CI)", 2, ("gwet_low", "gwet_high")),
]
ITEM_METHOD = (
    "Both coefficients have quadratic weights. Kappa is low wherever most patients give one answer, however "
    "well the answers agree; AC2 is high there. With no disagreement there is no interval."
)


@dataclass(frozen=True, eq=False)
class ItemRetest(Analysis):
    name, section, kept = "item_retest", "Reliability", "items"
    cites = "Cohen 1968, Gwet 2008"

    items: pd.DataFrame  # by definition of stable, visit and item

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        rows, instrument = [], scope.plan.instrument
        for keys, stable in stable_groups(scope):
            pairs = np.column_stack([scope.rows_at(keys[visit]) for visit in ("since", "visit")])[stable]
            pairs = pairs[(pairs >= 0).all(axis=1)]
            own = {item for score in scope.scores if score.among(keys["scores"]) for item in score.items}
            for item in (item for item in instrument.items if item in own or not keys["scores"]):
                answers = scope.data.frame[item].to_numpy(float)[pairs]
                answers = answers[~np.isnan(answers).any(axis=1)]
                rows.append(
                    keys | {"item": item} | item_row(answers, instrument.codes_of(item), scope.fewest)
                )
        columns = ["stable", "since", "visit", "item", "n", *ITEM_AGREEMENT, "status", "reason"]
        return cls(table(rows, columns)) if rows else None

    def blocks(self, scope: Scope) -> Iterator[Block]:
        groups = list(self.items.groupby(["stable", "since", "visit"], sort=False))
        # Each item is printed once, though scales with anchors of their own have other stable patients.
        groups.sort(key=lambda group: group[1]["estimate"].isna().all())
        rows = pd.concat([own for _, own in groups]).drop_duplicates("item").sort_index()
        stable, visits = listing(rows["stable"].unique(), 15), [*rows["since"], *rows["visit"]]
        when = listing((rows["since"] + " to " + rows["visit"]).unique())
        footnotes = [f"Stable by {stable}; {when}. {ITEM_METHOD}"]
        if len(rows) < len(self.items):
            footnotes.append("The table's CSV file has the other visits and definitions of stable.")
        yield scope.table(
            "item_retest",
            "Test-retest agreement of each item",
            self.items,
            [ITEM, N, *ITEM_COLUMNS],
            item_finding(rows),
            footnotes,
            rows,
            visits,
        )


def item_row(answers: Floats, categories: Sequence[float], fewest: int) -> Row:
    """`n` counts the patients with two answers or more."""
    n = int(np.count_nonzero(np.count_nonzero(~np.isnan(answers), axis=1) > 1))
    try:
        return {"n": n} | (item_agreement(answers, categories) if n >= fewest else not_evaluable(f"n = {n}"))
    except NotEvaluableError as error:
        return {"n": n} | not_evaluable(error)


def item_finding(rows: pd.DataFrame) -> str:
    found = rows.dropna(subset="estimate")
    if found.empty:
        return unevaluable(rows)
    lowest = found.loc[found["estimate"].idxmin(), "item"]
    return f"Weighted kappa is {span(found['estimate'])}" + (
        f", and lowest for {lowest}." if len(found) > 1 else "."
    )
