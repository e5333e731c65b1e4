"""Which items went unanswered, among the patients who answered any."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.report.document import Block, Column
from psychoval.report.numbers import count, percent
from psychoval.workflows.validate.analysis import ITEM, Analysis, Scope


@dataclass(frozen=True, eq=False)
class MissingAnswers(Analysis):
    name, section, kept = "missing_answers", "Sample", "items"

    items: pd.DataFrame  # by visit and item

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        instrument, parts = scope.plan.instrument, []
        if not instrument.items:
            return None
        answers = {item: scope.data.frame[item].to_numpy(float) for item in instrument.items}
        blank = np.array([np.isnan(own) for own in answers.values()])
        skipped = np.array([item.skipped(answers) for item in instrument.scored_items.values()])
        for visit in scope.visits:
            rows = scope.respondents_at(visit)
            excused = skipped[:, rows].sum(axis=1)
            asked, missing = len(rows) - excused, blank[:, rows].sum(axis=1) - excused
            counts = {"n": asked, "count": missing, "share": missing / np.where(asked, asked, np.nan)}
            parts.append(pd.DataFrame({"visit": visit, "item": list(answers)} | counts))
        return cls(pd.concat(parts, ignore_index=True))

    def blocks(self, scope: Scope) -> Iterator[Block]:
        frame = self.items
        sizes = frame.groupby("visit", sort=False)["n"].max()
        wide = {f"at {visit}": rows["share"].to_numpy() for visit, rows in frame.groupby("visit", sort=False)}
        printed = pd.DataFrame({"item": frame["item"].unique()} | wide)
        columns = [
            Column(f"at {visit}", f"{visit} (n = {count(n)})", "percent") for visit, n in sizes.items()
        ]
        finding = "Every patient who answered any item answered them all."
        told = frame.dropna(subset="count")
        if len(told) < len(frame) and not told["count"].any():
            finding = scope.small_groups
        elif not frame["count"].any():
            printed = printed.head(1).assign(item="Each item")
        else:
            worst = frame.loc[frame["share"].idxmax()]
            finding = (
                f"In all, {percent(told['count'].sum() / told['n'].sum())} of the answers are missing. The "
                f"item most often left blank is {worst['item']} ({percent(worst['share'])} at "
                f"{worst['visit']})."
            )
        footnote = (
            "Among the n patients who answered any item at the visit. Declared missing codes count as "
            "missing."
        )
        if scope.plan.instrument.skips:
            footnote += " A blank by design is not missing: an item's share is of those who were asked."
        if scope.plan.data.diary:
            finding = f"On the one diary day that stands for each week: {finding[0].lower()}{finding[1:]}"
            footnote += " Missed days are not counted here, but under compliance with the diary."
        yield scope.table(
            "item_missingness",
            "Missing answers by item",
            frame,
            [ITEM, *columns],
            finding,
            [footnote],
            printed,
        )
