"""The tables of thresholds."""

import pandas as pd

from psychoval.evidence.change.thresholds import BALANCED
from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import number, percent
from psychoval.workflows.validate.analyses.change.estimates import ChangeEvidence
from psychoval.workflows.validate.analyses.change.figures import METHODS
from psychoval.workflows.validate.analysis import LIMITS, VISIT, N, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.verdicts import span, unevaluable

ANCHOR, LEVEL = Column("anchor", "Anchor", "text"), Column("group", "Level", "text")
SIDE = Column("side", "Direction", "text")
SIGNS = "Changes are follow-up minus baseline, in the score's own units."


def imbalance(change: ChangeEvidence, score: Score) -> str:
    """A sentence on the share who improved, if it is far from one half."""
    sides = change.sides
    own = sides[(sides["score"] == score.name) & (sides["side"] == "improvement") & sides["auc"].notna()]
    far = own[~own["share"].between(*BALANCED)]
    if far.empty:
        return ""
    row = far.loc[(far["share"] - 0.5).abs().idxmax()]
    return (
        f"{percent(row['share'], 0)} of the patients improved ({row['anchor']}, {row['visit']}). With a "
        "share so far from one half, thresholds from the anchor's groups (median, mean, ROC, predictive) "
        f"{'overstate' if row['share'] > 0.5 else 'can understate'} the least meaningful improvement."
    )


def threshold_table(scope: Scope, change: ChangeEvidence, side: str) -> Table:
    frame = change.thresholds[change.thresholds["side"] == side].merge(
        change.sides[["score", "anchor", "visit", "side", "share", "auc"]]
    )
    rows, footnotes = scope.brief(frame)
    missing = rows["estimate"].isna()
    printed = rows.assign(
        method=rows["method"].map(METHODS),
        estimate=rows["estimate"].astype(object).where(~missing, "not evaluable (" + rows["reason"] + ")"),
        caution=rows["reason"]
        .where(rows["in_range"].astype(bool), "no candidate; " + rows["reason"])
        .where(~missing, ""),
    )
    columns = [
        ANCHOR,
        VISIT,
        Column("method", "Method", "text"),
        N,
        Column("estimate", "Estimate (95% CI)", 2, LIMITS),
        Column("caution", "Caution", "result"),
    ]
    finding = unevaluable(rows)
    if not missing.all():
        finding = f"The candidates for {side} are {span(rows['estimate'])} points."
        finding += f" The share of patients with {side} is {span(rows['share'], percent)}"
        finding += (
            f", and the area under the ROC curve {span(rows['auc'])}." if rows["auc"].notna().any() else "."
        )
    groups = rows.fillna({"group": "none"}).groupby(["anchor", "method"], sort=False)["group"].first()
    footnotes = [
        *(
            f"{anchor}: the median and the mean are those of “{groups[anchor, 'median']}”. The other methods "
            f"set “{groups[anchor, 'roc'] or 'none'}” against all other patients."
            for anchor in rows["anchor"].unique()
        ),
        "ROC: the cut with the largest Youden index. Predictive: the change at which the likelihood ratio "
        "from a logistic model is 1. Adjusted: partly corrected for the share who changed and, in 2022, for "
        "the anchor's reliability, where that is known. Intervals are bootstrap percentiles.",
        "Each of these grows with the share who changed, so a better treatment gets a higher one.",
        *footnotes,
    ]
    title = f"Candidate thresholds for {side}, from the anchor's groups"
    return scope.table(f"thresholds_{side}", title, frame, columns, finding, footnotes, printed)


def share_tables(scope: Scope, change: ChangeEvidence) -> list[Block]:
    frame = change.shares[change.shares["n"] > 0]
    tables: list[Block] = []
    for side, own in frame.groupby("side"):
        rows, footnotes = scope.brief(own)
        columns = [
            ANCHOR,
            VISIT,
            LEVEL,
            Column("threshold", "Median"),
            N,
            Column("share", "Reach it (95% CI)", "percent", LIMITS),
            Column(
                "difference", "Minus no change (95% CI)", "percent", ("difference_low", "difference_high")
            ),
        ]
        first = next(part for _, part in rows.groupby(["anchor", "visit"], sort=False))
        keys = first[["score", "anchor", "visit"]].iloc[0]
        thresholds = change.analyses[tuple(keys)].thresholds
        target = first[first["group"] == thresholds.loc[thresholds["side"] == side, "group"].iloc[0]].iloc[0]
        finding = (
            f"For {keys['anchor']} at {keys['visit']}, {percent(target['share'])} of “{target['group']}” "
            f"reach their own median of {number(target['threshold'])}"
        )
        if pd.notna(target["difference"]):
            finding += f", against {percent(target['share'] - target['difference'])} of those with no change"
        footnote = (
            "The median is that of the mildest level that counts. A change equal to it reaches it, compared "
            "unrounded. Intervals: Clopper-Pearson for a share, Newcombe for a difference."
        )
        title = f"Patients who reach the median of the mildest {side}"
        tables.append(
            scope.table(
                f"meeting_{side}",
                title,
                own,
                columns,
                f"{finding}.",
                [footnote, scope.small_groups, *footnotes],
                rows,
            )
        )
    return tables


def support_table(scope: Scope, change: ChangeEvidence) -> Table:
    frame = change.distribution_based
    columns = [
        N,
        Column("sd", "SD at baseline"),
        Column("half_sd", "Half an SD"),
        Column("sem", "SEM from alpha"),
        Column("retest_sem", "SEM from retest"),
    ]
    rows, lead = scope.lead_in(frame)
    row = rows.iloc[0]
    finding = (
        f"{lead}Half of the SD at baseline is {number(row['half_sd'])} points."
        if pd.notna(row["sd"])
        else "Not evaluable (too few baseline scores)."
    )
    if pd.notna(row["sem"]):
        finding += f" The SEM from alpha is {number(row['sem'])}."
    footnotes = [
        "These values only support the anchor-based ones: they say nothing of what patients find meaningful.",
        "The SEM from alpha, which a weighted score lacks, leaves out day-to-day variation. The SEM from "
        "retest is the median over the definitions of stable and the visits.",
    ]
    return scope.table(
        "distribution_based",
        "Distribution-based values",
        frame,
        columns,
        finding,
        footnotes,
        visits=[scope.baseline],
    )
