"""The section on meaningful within-patient change: its tables."""

import pandas as pd

from psychoval.evidence.change import BALANCED
from psychoval.report.document import Block, Column, Paragraph, Section, Table
from psychoval.report.numbers import number, percent
from psychoval.report.validation.change_figures import METHODS, change_figures, threshold_figure
from psychoval.report.validation.scope import (
    LIMITS,
    STATUS,
    VISIT,
    N,
    Scope,
    by_population,
    ranged,
    span,
    unevaluable,
)
from psychoval.study.validation import Validation
from psychoval.study.validation.change import ChangeEvidence
from psychoval.study.validation.scores import Score
from psychoval.study.validation.verdicts import NOT_EVALUABLE

ANCHOR, LEVEL = Column("anchor", "Anchor", "text"), Column("group", "Level", "text")
SIDE = Column("side", "Direction", "text")
SIGNS = "Changes are follow-up minus baseline, in the score's own units."


def change_sections(validation: Validation) -> list[Section]:
    return by_population(validation, "Meaningful within-patient change", _blocks)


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
        "share so far from one half, the ROC and predictive thresholds for improvement are unreliable, and "
        "stay out of the recommended range."
    )


def _blocks(scope: Scope) -> list[Block]:
    change = scope.evidence.change
    if change is None:
        return []
    blocks: list[Block] = [_ranges(scope, change)]
    if len(change.anchors):
        blocks.append(_anchors(scope, change))
    if change.analyses:
        notes = [
            f"{anchor}, {visit}: {note}"
            for (score, anchor, visit), analysis in change.analyses.items()
            for note in analysis.notes
            if score == scope.score.name
        ]
        blocks += [
            _levels(scope, change),
            *(Paragraph(note, alert=True) for note in notes[:6]),
            _by_baseline(scope, change),
            *change_figures(scope, change),
            _thresholds(scope, change, "improvement"),
            _thresholds(scope, change, "worsening"),
            *threshold_figure(scope, change),
            *_shares(scope, change),
        ]
    return [*blocks, _support(scope, change), *_regions(scope, change)]


def _brief(scope: Scope, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A long table prints its first score only."""
    rows, lead = scope.lead_in(frame)
    return rows, ["The table's CSV file has the other scores too."] if lead else []


def _ranges(scope: Scope, change: ChangeEvidence) -> Table:
    frame = change.ranges
    rows, lead = scope.lead_in(frame)
    said = [
        f"for {row.side} it is not evaluable ({row.reason})"
        if row.status == NOT_EVALUABLE
        else f"for {row.side} it is {span(pd.Series([row.range_low, row.range_high]))} points"
        for row in rows.itertuples()
    ]
    finding = f"{lead}The recommended range of thresholds: {'; '.join(said)}."
    sem = change.distribution_based["sem"].iloc[0]
    if (rows[["range_low", "range_high"]].abs() <= sem).any(axis=None):
        finding += f" Values within ±{number(sem)}, the SEM, can't be told from measurement error."
    medians = [span(pd.Series(ends)) for ends in zip(frame["median_low"], frame["median_high"], strict=True)]
    columns = [
        SIDE,
        Column("estimates", "Estimates in it", "count"),
        Column("range_low", "From"),
        Column("range_high", "To"),
        Column("medians", "The anchors' medians"),
    ]
    footnotes = [
        "The range spans the anchor-based estimates, over anchors and visits, that pass every check: an "
        f"adequate anchor, groups of {scope.criteria.fewest_patients} or more, a change in the right "
        f"direction and, for the ROC and predictive methods, {percent(BALANCED[0], 0)} to "
        f"{percent(BALANCED[1], 0)} of patients changed. It is not a confidence interval.",
        SIGNS,
    ]
    visits = change.anchors["visit"]
    return scope.table(
        "recommended_range",
        "Recommended range of thresholds",
        frame,
        columns,
        finding,
        footnotes,
        frame.assign(medians=medians),
        visits,
    )


def _anchors(scope: Scope, change: ChangeEvidence) -> Table:
    columns = [
        ANCHOR,
        VISIT,
        N,
        Column("estimate", "r with change (95% CI)", 2, LIMITS),
        Column("with_baseline", "r with baseline"),
        Column("with_follow_up", "r with follow-up"),
        STATUS,
    ]
    rows, lead = scope.lead_in(change.anchors)
    finding = ranged(
        rows.assign(size=rows["estimate"].abs()),
        "With the change in the score, |r| is",
        lambda row: f"{row.anchor} at {row.visit}",
        "size",
    )
    if (present_state := rows[rows["with_follow_up"].abs() > rows["estimate"].abs()]).size:
        finding += (
            f" {present_state['anchor'].iloc[0]} follows the score at follow-up more closely than its "
            "change, so it partly rates the present state."
        )
    footnotes = [
        "Spearman's correlation. For a rating of severity, the anchor is its change from baseline.",
        f"Criterion: |r| with the change ≥ {number(scope.criteria.anchor)}, in the declared direction.",
    ]
    return scope.table(
        "anchors", "Adequacy of the anchors", change.anchors, columns, lead + finding, footnotes
    )


def _levels(scope: Scope, change: ChangeEvidence) -> Table:
    rows, footnotes = _brief(scope, change.levels)
    median = (
        rows["median"].astype(object).where(rows["reason"] == "", "not evaluable (" + rows["reason"] + ")")
    )
    columns = [
        ANCHOR,
        VISIT,
        LEVEL,
        N,
        Column("mean", "Mean"),
        Column("sd", "SD"),
        Column("median", "Median, as a threshold (95% CI)", 2, ("median_low", "median_high")),
    ]
    first = next(own for _, own in rows.groupby(["anchor", "visit"], sort=False))
    finding = unevaluable(first)
    if len(large := first[first["reason"] == ""]):
        ends = (
            f"{number(row.median)} at “{row.group}”"
            for row in large.iloc[sorted({0, len(large) - 1})].itertuples()
        )
        finding = (
            f"For {first['anchor'].iloc[0]} at {first['visit'].iloc[0]}, the median change is "
            f"{' and '.join(ends)}."
        )
    footnotes = [
        f"{SIGNS} Levels stand from the most improved on. Intervals are bootstrap percentiles.",
        *footnotes,
    ]
    title = "Change by level of the anchor"
    return scope.table(
        "change_by_anchor", title, change.levels, columns, finding, footnotes, rows.assign(median=median)
    )


def _by_baseline(scope: Scope, change: ChangeEvidence) -> Table:
    rows, footnotes = _brief(scope, change.by_baseline)
    lines: dict[tuple[str, ...], dict[str, str]] = {
        (row.anchor, row.visit, row.group): {}
        for row in scope.lead_in(change.levels)[0].itertuples()
        if row.n
    }
    for row in rows.itertuples():
        lines[row.anchor, row.visit, row.group][row.baseline] = f"{number(row.median)} ({row.n:,})"
    thirds = ["Mildest", "Middle", "Most severe"]
    printed = pd.DataFrame(
        [dict(zip(("anchor", "visit", "group"), keys, strict=True)) | line for keys, line in lines.items()],
        columns=["anchor", "visit", "group", *thirds],
    ).assign(score=rows["score"].iloc[0])
    first = next(own for _, own in rows.groupby(["anchor", "visit"], sort=False))
    sizes = first.groupby("group", sort=False)["n"].sum()
    target = change.analyses[tuple(first[["score", "anchor", "visit"]].iloc[0])].thresholds["group"].iloc[0]
    level = first[first["group"] == (target if target in sizes else sizes.idxmax())]
    said = ", ".join(
        f"{number(row.median)} in the {row.baseline.lower()} third" for row in level.itertuples()
    )
    finding = (
        f"For “{level['group'].iloc[0]}” on {first['anchor'].iloc[0]} at {first['visit'].iloc[0]}, "
        f"the median change is {said}."
    )
    footnote = (
        "Median change (n), by thirds of the baseline score; ties stay together, with the milder third. "
        "Part of any gradient is regression to the mean, and the room that the scale leaves."
    )
    columns = [ANCHOR, VISIT, LEVEL, *(Column(third, f"{third} third") for third in thirds)]
    title = "Change by level of the anchor and baseline severity"
    return scope.table(
        "change_by_baseline", title, change.by_baseline, columns, finding, [footnote, *footnotes], printed
    )


def _thresholds(scope: Scope, change: ChangeEvidence, side: str) -> Table:
    frame = change.thresholds[change.thresholds["side"] == side].merge(
        change.sides[["score", "anchor", "visit", "side", "share", "auc"]]
    )
    rows, footnotes = _brief(scope, frame)
    missing = rows["estimate"].isna()
    printed = rows.assign(
        method=rows["method"].map(METHODS),
        estimate=rows["estimate"].astype(object).where(~missing, "not evaluable (" + rows["reason"] + ")"),
        in_range=("no: " + rows["reason"]).where(~missing, "no").where(rows["reason"] != "", "yes"),
    )
    columns = [
        ANCHOR,
        VISIT,
        Column("method", "Method", "text"),
        N,
        Column("estimate", "Threshold (95% CI)", 2, LIMITS),
        Column("in_range", "In the range", "result"),
    ]
    finding = unevaluable(rows)
    if not missing.all():
        finding = (
            f"The estimates are {span(rows['estimate'])}; {rows['in_range'].sum()} of {(~missing).sum()} "
            "enter the recommended range."
        )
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
        "from a logistic model is 1. Adjusted: corrected for the share who changed. Intervals are "
        "bootstrap percentiles.",
        *footnotes,
    ]
    return scope.table(
        f"thresholds_{side}", f"Thresholds for {side}, by method", frame, columns, finding, footnotes, printed
    )


def _shares(scope: Scope, change: ChangeEvidence) -> list[Block]:
    frame = change.shares[change.shares["n"] > 0]
    tables: list[Block] = []
    for side, own in frame.groupby("side"):
        rows, footnotes = _brief(scope, own)
        columns = [
            ANCHOR,
            VISIT,
            LEVEL,
            Column("threshold", "Threshold"),
            N,
            Column("share", "Meet it (95% CI)", "percent", LIMITS),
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
            f"meet the threshold of {number(target['threshold'])}"
        )
        if pd.notna(target["difference"]):
            finding += f", against {percent(target['share'] - target['difference'])} of those with no change"
        footnote = (
            "The threshold is the anchor's median. A change equal to it meets it; values are compared "
            "unrounded. Intervals: Clopper-Pearson for a share, Newcombe for a difference."
        )
        title = f"Patients who meet the threshold for {side}"
        tables.append(
            scope.table(f"meeting_{side}", title, own, columns, f"{finding}.", [footnote, *footnotes], rows)
        )
    return tables


def _support(scope: Scope, change: ChangeEvidence) -> Table:
    frame = change.distribution_based
    columns = [
        N,
        Column("sd", "SD at baseline"),
        Column("half_sd", "Half an SD"),
        Column("sem", "SEM from alpha"),
        Column("detectable_change", "Smallest detectable change"),
        Column("retest_sem", "SEM from retest"),
    ]
    rows, lead = scope.lead_in(frame)
    row, least = rows.iloc[0], change.ranges[["range_low", "range_high"]].iloc[0].abs().min()
    finding = (
        f"{lead}Half an SD is {number(row['half_sd'])}."
        if pd.notna(row["sd"])
        else "Not evaluable (too few baseline scores)."
    )
    if pd.notna(row["sem"]):
        finding += f" The SEM is {number(row['sem'])}"
        if pd.notna(least):
            finding += (
                "; the smallest recommended threshold for improvement is "
                f"{'larger' if least > row['sem'] else 'no larger'}"
            )
            finding += ", and beyond" if least > row["detectable_change"] else ", and below"
            finding += " the smallest detectable change"
        finding += "."
    footnotes = [
        "These values only support the anchor-based ones: they say nothing of what patients find meaningful.",
        "The smallest detectable change is 1.96 × √2 × the SEM from alpha, which a weighted score lacks. The "
        "SEM from retest is the median over the definitions of stable and the visits.",
    ]
    return scope.table(
        "distribution_based",
        "Distribution-based values",
        frame,
        columns,
        finding,
        footnotes,
        visits=[scope.validation.baseline],
    )


def _regions(scope: Scope, change: ChangeEvidence) -> list[Block]:
    if change.regions.empty:
        return []
    rows, footnotes = _brief(scope, change.regions)
    columns = [
        ANCHOR,
        VISIT,
        LEVEL,
        N,
        Column("median", "Median (Q1, Q3)", 2, ("q1", "q3")),
        Column("boundary", "Boundary with the next"),
    ]
    finding = unevaluable(rows)
    if len(found := rows.dropna(subset="boundary")):
        (anchor, visit), own = max(
            found.groupby(["anchor", "visit"], sort=False), key=lambda part: len(part[1])
        )
        finding = (
            f"At {visit}, the levels of {anchor} divide the score at "
            f"{', '.join(map(number, own['boundary']))}."
        )
    footnote = (
        "A boundary lies midway between two neighbouring levels' medians. There is none where a level has "
        f"under {scope.criteria.fewest_patients}, or where the medians are out of order."
    )
    title = "Score regions by level of severity"
    return [
        scope.table("score_regions", title, change.regions, columns, finding, [footnote, *footnotes], rows)
    ]
