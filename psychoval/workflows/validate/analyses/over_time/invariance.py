"""Whether the items keep their meaning over the visits (response shift)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.errors import NotEvaluableError, listing
from psychoval.irt.banks.bank import Bank
from psychoval.over_time.invariance import invariance_over_time
from psychoval.over_time.sampling import SAMPLE, spread_sample
from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import count, number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_models.all_visits import answering, fit_rows, linked_visits
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan, IrtKeys
from psychoval.workflows.validate.analyses.item_sums import ItemSums, why_no_model
from psychoval.workflows.validate.analyses.over_time.calibration import LATENT, LATENT_COLUMNS, SECTION
from psychoval.workflows.validate.analysis import ITEM, SCORE, STATUS, VISIT, Analysis, N, Scope, rows_of
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.properties import INVARIANCE, OVER_TIME
from psychoval.workflows.validate.study_plan import EVERYONE
from psychoval.workflows.validate.verdicts import (
    MET,
    Criterion,
    Row,
    not_evaluable,
    table,
    unevaluable,
    within,
)

MOST_VISITS = 4
FEW_PATIENTS = 200


@dataclass(frozen=True, eq=False)
class Invariance(Analysis):
    name, section, topic, once, kept = "over_time", SECTION, "Over time", True, "visits items freed"
    body = "over_time"
    bears_on = INVARIANCE

    heading: str
    visits: pd.DataFrame  # by score and follow-up
    items: pd.DataFrame
    freed: pd.DataFrame
    banks: Mapping[str, Bank]  # of the fits that can be trusted, by score

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        plan = IrtKeys.of(scope.plan)
        units = {score.unit.name: score.unit for score in scope.scores if not why_no_model(scope, score)}
        scores = [score for name, score in units.items() if name in plan.modelled_scales]
        if not (plan.irt and plan.irt.over_time and scores and scope.follow_ups):
            return None
        cohort = scope.everyone.population(plan.irt.population or EVERYONE)
        found = {score.name: _tested(scope, cohort, plan.irt, score) for score in scores}

        def stacked(part: str, columns: str) -> pd.DataFrame:
            rows = (row | {"score": name} for name, own in found.items() for row in own.get(part, ()))
            return table(rows, f"score {columns}")

        return cls(
            f"{cohort.name}; N = {count(cohort.size)}",
            stacked("visits", f"visit n {LATENT} change effect effect_in_sds status reason"),
            stacked("items", "item statistic df p_value p_adjusted flagged effect"),
            stacked("freed", "item parameter visit estimate se"),
            {name: own["bank"] for name, own in found.items() if "bank" in own},
        )

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        rows, items, irt = rows_of(self.visits, score.unit), rows_of(self.items, score.unit), _irt(scope)
        if rows.empty:
            return
        rule = f"Shifts in the items move the mean change by ≤ {irt.criteria.response_shift:g} SD"
        result, worst = "", rows.iloc[0]
        if len(items):
            worst, flagged = rows.loc[rows["effect_in_sds"].abs().idxmax()], items[items["flagged"].eq(True)]
            result = f"{len(flagged)} of {len(items)} items shift"
            if len(flagged):
                result += f" ({listing(flagged['item'], 4)}); effect {number(worst['effect_in_sds'])} SD"
        found = Criterion(OVER_TIME, rule, result, status=worst["status"], reason=worst["reason"])
        words = "the items work alike over time"
        if len(items) and len(flagged):
            words = (
                f"shifts over time in {joined(flagged['item'], 4)} move the mean change by "
                f"{'only ' * (found.status == MET)}{number(abs(worst['effect_in_sds']))} SD"
            )
        elif found.status != MET:
            words = ""
        yield found.worded(words)

    def alerts(self, scope: Scope) -> Iterator[str]:
        large = self.visits["effect_in_sds"].astype(float).abs() > _irt(scope).criteria.response_shift
        if len(failed := self.visits[large]):
            yield (
                f"Part of the change in {listing(failed['score'].map(scope.score_labels).unique())} may come "
                "from items whose meaning shifts over time. Thresholds, reliable change and the link take "
                "the items as equal, so read them with that in mind."
            )

    def blocks(self, scope: Scope) -> Iterator[Block]:
        def exhibit(
            name: str, title: str, frame: pd.DataFrame, columns: list[Column], finding: str, notes: list[str]
        ) -> Table:
            labels = frame["score"].map(scope.score_labels)
            several = self.visits["score"].nunique() > 1
            heading = self.heading if several else f"{self.heading}; score: {labels.iloc[0]}"
            printed = frame.assign(score=labels)
            return Table(name, title, frame, [SCORE] * several + columns, finding, heading, notes, printed)

        rows, lead = scope.lead_in(self.visits)
        finding = unevaluable(rows.assign(reason=rows["reason"].str.rstrip(".")))
        if rows["effect"].notna().any():
            last = rows.iloc[-1]
            finding = (
                f"At {last['visit']} the sum of the items has changed by {number(last['change'])} points on "
                f"average. Shifts in how the items work account for {number(last['effect'])} of that."
            )
        columns = [
            VISIT,
            N,
            *LATENT_COLUMNS,
            Column("change", "Mean change"),
            Column("effect", "From shifts"),
            STATUS,
        ]
        footnotes = [
            "One factor, N(0, 1) at baseline, with the items equal over time but for those that the plan "
            "frees. Changes are in the sum of the items. A shift that all items share can't be told from "
            "change, and a domain that changes apart from the rest counts as a shift.",
            f"The model takes the baseline and up to {MOST_VISITS - 1} follow-ups, and of a larger study "
            f"{count(SAMPLE)} patients, evenly spread over the patterns of answers. Criterion: the shifts' "
            f"effect is at most {_irt(scope).criteria.response_shift:g} SD of the sum at baseline.",
        ]
        yield exhibit(
            "over_time",
            "Change, and the part of it that is response shift",
            self.visits,
            columns,
            lead + finding,
            footnotes,
        )
        if len(self.items):
            rows, lead = scope.lead_in(self.items)
            flagged = rows.loc[rows["flagged"].eq(True), "item"]
            named = "every item" if len(flagged) == len(rows) else joined(flagged)
            finding = lead + (
                f"There is a significant shift in {named}" if named else "No item shifts significantly"
            )
            columns = [
                *(ITEM, Column("statistic", "Chi-square", 1), Column("df", "df", "count")),
                *(Column("p_adjusted", "Adjusted p", "p"), Column("effect", "Largest effect, in points")),
            ]
            footnote = (
                "Score tests of a shift in level or slope at any follow-up, with sandwich variances and the "
                "Benjamini-Hochberg adjustment. The effect is what the shift adds to the mean change."
            )
            title = "Invariance of each item over time"
            yield exhibit("over_time_items", title, self.items, columns, f"{finding}.", [footnote])
        if len(self.freed):
            columns = [
                ITEM,
                Column("parameter", "Parameter", "text"),
                VISIT,
                Column("estimate", "Estimate"),
                Column("se", "SE"),
            ]
            finding = f"The plan frees {listing(self.freed['item'].unique())}."
            yield exhibit(
                "freed_items", "The freed items at each follow-up", self.freed, columns, finding, []
            )


def _irt(scope: Scope) -> CalibrationPlan:
    return IrtKeys.of(scope.plan).irt or CalibrationPlan()


def _tested(scope: Scope, cohort: Cohort, irt: CalibrationPlan, score: Score) -> Row:
    """The rows of each table, and the bank."""
    visits = linked_visits(cohort, score.items, [cohort.baseline, *cohort.follow_ups], MOST_VISITS)
    if len(visits) < 2:
        reason = "Too few patients answered both at baseline and at a follow-up."
        return {"visits": [{"visit": cohort.follow_ups[-1], "n": 0} | not_evaluable(reason)]}
    scores = ItemSums.of(cohort, score.items).at(*visits)
    rows = answering(cohort, score.items, visits)[spread_sample(np.hstack(list(scores)), SAMPLE)]
    counted = [{"visit": visit, "n": n} for visit, n in zip(visits, (rows >= 0).sum(axis=0), strict=True)][1:]
    fit = fit_rows(cohort, irt, cohort.plan.instrument.only(score.name), rows, visits)
    try:
        if isinstance(fit, str) or fit.problems:
            raise NotEvaluableError(fit if isinstance(fit, str) else " ".join(fit.problems))
        shift = invariance_over_time(fit, irt.criteria.false_discovery_rate)
    except NotEvaluableError as error:
        return {"visits": [row | not_evaluable(error) for row in counted]}
    # The sum over the items of their own means and covariances needs no complete rows.
    sd = float(np.sqrt(np.nansum(pd.DataFrame(scores[0]).cov().to_numpy())))
    changes = [pd.DataFrame(later - scores[0]).mean().sum() for later in scores[1:]]
    for row, change, effect in zip(counted, changes, shift.total_effect, strict=True):
        row |= fit.latent.loc[row["visit"]].to_dict()
        row |= {"change": change, "effect": effect, "effect_in_sds": effect / sd}
        row |= within(abs(effect) / sd, 0, irt.criteria.response_shift)
        if 2 * len(shift.flagged) > len(shift.table):
            row |= not_evaluable(
                "Over half of the items shift, so the effect depends on which are held equal."
            )
        elif row["status"] == MET and fit.nobs < FEW_PATIENTS:
            row["reason"] = f"With {fit.nobs} patients, only a large shift would be found."
    return {
        "visits": counted,
        "items": shift.table.reset_index().to_dict("records"),
        "freed": fit.freed.to_dict("records"),
        "bank": fit.bank,
    }
