"""Whether one patient's change is more than the error of the items."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.irt.banks.bank import Bank
from psychoval.over_time.fit import FitOverTime
from psychoval.over_time.reliable_change import reliable_change, reliable_sums
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number, percent
from psychoval.workflows.validate.analyses.item_models.each_scale import model_of
from psychoval.workflows.validate.analyses.over_time.calibration import SECTION
from psychoval.workflows.validate.analyses.over_time.invariance import Invariance
from psychoval.workflows.validate.analysis import VISIT, Analysis, N, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.verdicts import span, table

PRINTED_SUMS = 7


@dataclass(frozen=True, eq=False)
class ReliableChange(Analysis):
    name, section, once, kept = "reliable_change", SECTION, True, "sums shares"

    sums: pd.DataFrame  # by score and baseline sum
    shares: pd.DataFrame  # by score and follow-up

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if not ((over_time := scope.result(Invariance)) and over_time.banks):
            return None
        sums, shares = [], []
        units = {score.unit.name: score.unit for score in scope.scores}
        for name, fitted in over_time.banks.items():
            bank = _chosen_bank(scope, units[name]) or fitted
            sums += reliable_sums(bank).assign(score=name).to_dict("records")
            answers, first = scope.data.frame[bank.names], scope.rows_at(scope.baseline)
            for visit in scope.follow_ups:
                both = (first >= 0) & (scope.rows_at(visit) >= 0)
                pair = (
                    answers.take(rows[both]).reset_index(drop=True) for rows in (first, scope.rows_at(visit))
                )
                found = reliable_change(bank, *pair)["reliable"].dropna() if both.any() else pd.Series()
                ways = {"fell": (found < 0).mean(), "rose": (found > 0).mean()}
                shares.append({"score": name, "visit": visit, "n": len(found)} | ways)
        return cls(table(sums, "score baseline fall rise"), table(shares, "score visit n fell rose"))

    def blocks(self, scope: Scope) -> Iterator[Block]:
        rows, footnotes = scope.brief(self.sums)
        least = rows[["fall", "rise"]].abs().stack().dropna()
        finding = "No change in one patient's sum exceeds the error of these items."
        if len(least):
            points = span(least, lambda x: number(x, 0))
            finding = (
                f"Depending on the baseline score, it takes {points} points for a change to be reliable."
            )
        printed = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, PRINTED_SUMS).round().astype(int))]
        footnotes += [
            "In the sum of the items: the least change at which the item response model rejects an unchanged "
            "latent value, by the likelihood ratio at 5%. A dash: no change that way is large enough. The "
            "CSV file has every baseline sum.",
            "This is the error of the items alone. Day-to-day variation counts as change here, and only a "
            "retest measures it. A reliable change need not be a meaningful one.",
        ]
        yield scope.table(
            "reliable_change",
            "Reliable change in one patient, by baseline",
            self.sums,
            [Column("baseline", "Sum at baseline", 0), Column("fall", "Fall", 0), Column("rise", "Rise", 0)],
            finding,
            footnotes,
            printed,
            [scope.baseline, *scope.follow_ups],
        )
        rows, lead = scope.lead_in(self.shares)
        finding = "Too few patients have both visits."
        for row in rows.dropna(subset="fell").tail(1).itertuples():
            finding = (
                f"By {row.visit}, the sum had fallen reliably in {percent(row.fell)} of patients and risen "
                f"reliably in {percent(row.rose)}."
            )
        yield scope.table(
            "reliably_changed",
            "Patients with a reliable change",
            self.shares,
            [VISIT, N, Column("fell", "Fell", "percent"), Column("rose", "Rose", "percent")],
            lead + finding,
            ["By the same test on each patient's own answers, whatever their blanks.", scope.small_groups],
        )


def _chosen_bank(scope: Scope, score: Score) -> Bank | None:
    """The published one, or that from all visits, if the plan asks for either."""
    model = model_of(scope, score)
    whole = model and (model.published or model.all_visits)
    bank = whole.bank if isinstance(whole, FitOverTime) and whole.converged else whole
    return bank if isinstance(bank, Bank) else None
