"""Meaningful change as an analysis: its criteria, its section and its methods."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from psychoval.evidence.change.tally import MOST_VALUES
from psychoval.report.document import Block, Paragraph
from psychoval.report.numbers import count, number
from psychoval.workflows.validate.analyses.change.anchor_tables import (
    anchor_table,
    baseline_table,
    level_table,
    region_tables,
)
from psychoval.workflows.validate.analyses.change.anchors import (
    AnchorKeys,
    AnchorLimits,
    anchor_levels,
    anchor_need,
    check_pooled_visits,
)
from psychoval.workflows.validate.analyses.change.estimates import ChangeEvidence
from psychoval.workflows.validate.analyses.change.figures import change_figures, threshold_figure
from psychoval.workflows.validate.analyses.change.recommendation_tables import (
    as_a_clause,
    in_words,
    model_table,
    recommended_table,
    without_a_model,
)
from psychoval.workflows.validate.analyses.change.threshold_tables import (
    imbalance,
    share_tables,
    support_table,
    threshold_table,
)
from psychoval.workflows.validate.analyses.comparators import hypothesis
from psychoval.workflows.validate.analysis import Analysis, Scope, grouped, rows_of
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.properties import MEANINGFUL_CHANGE, RESPONSIVENESS
from psychoval.workflows.validate.study_plan import Need, StudyPlan
from psychoval.workflows.validate.verdicts import MET, Criterion, over_visits, span

SECTION = "Meaningful within-patient change"


class Change(ChangeEvidence, Analysis):
    name, section, keys, limits = "change", SECTION, AnchorKeys, AnchorLimits
    kept = (
        "recommended model_based anchors levels by_baseline thresholds sides shares distribution_based "
        "regions ecdf"
    )
    topic = "Threshold"
    # A small level's own share is withheld as it is estimated. That of a side only counts its patients.
    told = "expected_sign level threshold share baseline_low baseline_high alpha retest_sem"
    body = "recommended_range anchors change_by_anchor ecdf_*.png"
    extra = "meeting_* thresholds*.png"
    bears_on = MEANINGFUL_CHANGE

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterable[Need]:
        return (anchor_need(column, anchor) for column, anchor in AnchorKeys.of(plan).anchors.items())

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        anchor_levels(everyone)
        check_pooled_visits(everyone)

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return AnchorKeys.of(plan).meaningful_change.visits

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        least = AnchorLimits.of(scope.plan).anchor
        for name, rows in grouped(self.anchors, score, "anchor"):
            rule = hypothesis(*sorted(rows["expected_sign"].iloc[0] * bound for bound in (least, 1)))
            yield over_visits(f"Adequate anchor: {name}", f"With the change, {rule}", rows).worded(
                f"change in the score correlates {span(rows['estimate'])} with the anchor {name}",
                bears_on=RESPONSIVENESS,
            )
        rule = "The anchors settle one threshold, whose interval excludes zero"
        for row in rows_of(self.recommended, score).itertuples():
            yield Criterion(
                f"Meaningful {row.side}", rule, in_words(row), status=row.status, reason=row.reason
            ).worded(as_a_clause(row), caveat=row.reason * (row.status == MET))

    def headline(self, scope: Scope, score: Score) -> dict[str, str]:
        found = rows_of(self.recommended, score).query("side == 'improvement'")["estimate"]
        return {"Improvement": "".join("withheld" if pd.isna(each) else number(each) for each in found)}

    def alerts(self, scope: Scope) -> list[str]:
        return [imbalance(self, scope.score)]

    def blocks(self, scope: Scope) -> list[Block]:
        blocks: list[Block] = [recommended_table(scope, self), *without_a_model(scope, self)]
        if len(self.anchors):
            blocks += [anchor_table(scope, self), *model_table(scope, self)]
        if self.analyses:
            notes = [
                f"{anchor}, {visit}: {note}"
                for (score, anchor, visit), analysis in self.analyses.items()
                for note in analysis.notes
                if score == self.levels["score"].iloc[0]
            ]
            blocks += [
                level_table(scope, self),
                *(Paragraph(note, alert=True) for note in notes[:6]),
                baseline_table(scope, self),
                *(figure for score in scope.featured for figure in change_figures(scope, self, score)),
                threshold_table(scope, self, "improvement"),
                threshold_table(scope, self, "worsening"),
                *(figure for score in scope.featured for figure in threshold_figure(scope, self, score)),
                *share_tables(scope, self),
            ]
        return [*blocks, support_table(scope, self), *region_tables(scope, self)]

    def sources(self, scope: Scope) -> Iterator[str]:
        if self.model_based["estimate"].notna().any():
            yield from ("Bjorner 2023", "Fieller 1954", "DerSimonian 1986")
        if self.analyses:
            yield from ("Youden 1950", "Terluin 2015", "Terluin 2017", "Clopper 1934")
        if self.thresholds.loc[self.thresholds["method"] == "adjusted_2022", "estimate"].notna().any():
            yield "Terluin 2022"

    def methods(self, scope: Scope) -> list[str]:
        return [
            "The model-based threshold fits the items at baseline and one follow-up, equal over time, with "
            "the anchor as one more item. The latent threshold is put in points as the expected change in "
            "the sum of the items, averaged over baseline, times the slope of the score on that sum. Its "
            "interval is Fieller's. Pooling follows DerSimonian and Laird, with sampling errors that add up "
            "in full, since the estimates share patients.",
            f"The other thresholds' intervals are percentiles of {count(scope.plan.bootstrap)} bootstrap "
            f"resamples (seed {scope.plan.seed}): within the anchor's level for the median and the mean, and "
            f"of all patients for the other methods. Where a change has over {MOST_VALUES} distinct values, "
            "the resamples (but not the estimates, nor the median's resamples) use that many classes of "
            "equal size. An interval is left out if over a tenth of the resamples have no estimate.",
            "With logit P(changed) = C + B × change and L the log odds of having changed, the predictive "
            "threshold is (L − C) / B. The 2017 adjustment subtracts (0.090 + 0.103 r) × SD(change) × L, "
            "where r is the point-biserial correlation. That of 2022 subtracts (0.8 / R − 0.5) × r × "
            "SD(change) × L, where R is the anchor's reliability, which its interval takes as known.",
        ]
