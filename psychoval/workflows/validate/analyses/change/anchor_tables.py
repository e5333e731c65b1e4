"""The tables of the anchors, and of change at each of their levels."""

import pandas as pd

from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.change.anchors import AnchorLimits
from psychoval.workflows.validate.analyses.change.estimates import ChangeEvidence
from psychoval.workflows.validate.analyses.change.threshold_tables import ANCHOR, LEVEL, SIGNS
from psychoval.workflows.validate.analysis import LIMITS, MOMENTS, QUARTILES, STATUS, VISIT, N, Scope
from psychoval.workflows.validate.verdicts import ranged, unevaluable


def anchor_table(scope: Scope, change: ChangeEvidence) -> Table:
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
        "The absolute correlation between anchor and change in the score is",
        lambda row: f"{row.anchor} at {row.visit}",
        "size",
    )
    if (present_state := rows[rows["with_follow_up"].abs() > rows["estimate"].abs()]).size:
        finding += (
            f" {present_state['anchor'].iloc[0]} follows the score at follow-up more closely than its "
            "change, so it partly rates the present state."
        )
    least = AnchorLimits.of(scope.plan).anchor
    footnotes = [
        "Spearman's correlation. For a rating of severity, the anchor is its change from baseline.",
        f"Criterion: |r| with the change ≥ {number(least)}, in the declared direction.",
    ]
    return scope.table(
        "anchors", "Adequacy of the anchors", change.anchors, columns, lead + finding, footnotes
    )


def level_table(scope: Scope, change: ChangeEvidence) -> Table:
    rows, footnotes = scope.brief(change.levels)
    median = (
        rows["median"].astype(object).where(rows["reason"] == "", "not evaluable (" + rows["reason"] + ")")
    )
    columns = [
        ANCHOR,
        VISIT,
        LEVEL,
        N,
        *MOMENTS,
        Column("p10", "P10", 1),
        Column("q1", "P25", 1),
        Column("median", "Median (95% CI)", 1, ("median_low", "median_high")),
        Column("q3", "P75", 1),
        Column("p90", "P90", 1),
    ]
    first = next(own for _, own in rows.groupby(["anchor", "visit"], sort=False))
    finding = unevaluable(first)
    if len(large := first[first["reason"] == ""]):
        ends = (
            f"{number(row.median)} for “{row.group}”"
            for row in large.iloc[sorted({0, len(large) - 1})].itertuples()
        )
        finding = (
            f"On {first['anchor'].iloc[0]} at {first['visit'].iloc[0]}, the median change is "
            f"{' and '.join(ends)}."
        )
    footnotes = [
        f"{SIGNS} Levels stand from the most improved on. P is a percentile. These describe each "
        "group's change, and are no thresholds. Intervals are from the bootstrap.",
        scope.small_groups,
        *footnotes,
    ]
    title = "Change by level of the anchor"
    return scope.table(
        "change_by_anchor", title, change.levels, columns, finding, footnotes, rows.assign(median=median)
    )


def baseline_table(scope: Scope, change: ChangeEvidence) -> Table:
    rows, footnotes = scope.brief(change.by_baseline)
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
    said = joined(
        f"{number(row.median)} in the {row.baseline.lower()} third"
        for row in level.dropna(subset="median").itertuples()
    )
    finding = (
        f"For “{level['group'].iloc[0]}” on {first['anchor'].iloc[0]} at {first['visit'].iloc[0]}, "
        f"the median change is {said or 'not evaluable in any third'}."
    )
    footnote = (
        "Median change (n), by thirds of the baseline score; ties stay together, with the milder third. "
        "Part of any gradient is regression to the mean, and the room that the scale leaves. "
        f"{scope.small_groups}"
    )
    columns = [ANCHOR, VISIT, LEVEL, *(Column(third, f"{third} third") for third in thirds)]
    title = "Change by level of the anchor and baseline severity"
    return scope.table(
        "change_by_baseline", title, change.by_baseline, columns, finding, [footnote, *footnotes], printed
    )


def region_tables(scope: Scope, change: ChangeEvidence) -> list[Block]:
    if change.regions.empty:
        return []
    rows, footnotes = scope.brief(change.regions)
    columns = [ANCHOR, VISIT, LEVEL, N, QUARTILES, Column("boundary", "Boundary with the next")]
    finding = unevaluable(rows)
    if len(found := rows.dropna(subset="boundary")):
        (anchor, visit), own = max(
            found.groupby(["anchor", "visit"], sort=False), key=lambda part: len(part[1])
        )
        finding = (
            f"At {visit}, the levels of {anchor} divide the score at {joined(map(number, own['boundary']))}."
        )
    footnote = (
        "A boundary lies midway between two neighbouring levels' medians. There is none where a level has "
        f"under {scope.fewest}, or where the medians are out of order."
    )
    title = "Score regions by level of severity"
    return [
        scope.table("score_regions", title, change.regions, columns, finding, [footnote, *footnotes], rows)
    ]
