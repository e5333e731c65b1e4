"""The tables of the recommended thresholds, and of the model-based ones behind them."""

from typing import Any

import pandas as pd

from psychoval.errors import listing
from psychoval.report.document import Block, Column, Paragraph, Table
from psychoval.report.numbers import interval, number, p_value
from psychoval.report.prose import in_a_sentence, joined
from psychoval.workflows.validate.analyses.change.anchors import MODEL, AnchorKeys
from psychoval.workflows.validate.analyses.change.estimates import ChangeEvidence
from psychoval.workflows.validate.analyses.change.figures import METHODS
from psychoval.workflows.validate.analyses.change.threshold_tables import ANCHOR, SIDE, SIGNS
from psychoval.workflows.validate.analyses.item_sums import why_no_model
from psychoval.workflows.validate.analysis import LIMITS, VISIT, N, Scope
from psychoval.workflows.validate.verdicts import NOT_MET, span


def candidates(row: Any) -> str:
    return "" if pd.isna(row.candidate_low) else span(pd.Series([row.candidate_low, row.candidate_high]))


def in_words(row: Any) -> str:
    """A row of the recommended thresholds, less its reason."""
    if pd.isna(row.estimate):
        return f"Withheld; candidates {candidates(row)}" if candidates(row) else "Withheld"
    shown = number(row.estimate) if pd.isna(row.ci_low) else interval(row.estimate, row.ci_low, row.ci_high)
    return f"{METHODS[row.method]}: {shown} points"


def as_a_clause(row: Any) -> str:
    """The same row, for the conclusion."""
    if row.status == NOT_MET:
        return f"no threshold for {row.side} is settled: {in_a_sentence(row.reason.rstrip('.'))}"
    limits = f"95% CI {number(row.ci_low)} to {number(row.ci_high)}"
    return f"the threshold for a meaningful {row.side} is {number(row.estimate)} points ({limits})"


def _disagreement(row: Any) -> str:
    if not row.estimates:
        return ""
    words = f"{row.estimates}: {span(pd.Series([row.lowest, row.highest]))}"
    return words if pd.isna(row.p_value) else f"{words}; p {p_value(row.p_value)}"


def recommended_table(scope: Scope, change: ChangeEvidence) -> Table:
    frame, method = change.recommended, AnchorKeys.of(scope.plan).meaningful_change.method
    rows, lead = scope.lead_in(frame)
    said = [
        f"For {row.side}, no threshold is recommended. {row.reason}"
        if pd.isna(row.estimate)
        else f"The threshold for {row.side} is {number(row.estimate)} points. {row.reason}".strip()
        for row in rows.itertuples()
    ]
    if rows["estimate"].isna().all() and rows["reason"].nunique() == 1:
        said = [f"No threshold is recommended. {rows['reason'].iloc[0]}"]
    printed = frame.assign(
        estimate=frame["estimate"].astype(object).fillna("withheld")
        if frame["estimate"].isna().any()
        else frame["estimate"],
        pooled=[_disagreement(row) for row in frame.itertuples()],
        candidates=[candidates(row) for row in frame.itertuples()],
    ).drop(columns="status")
    columns = [
        SIDE,
        Column("estimate", "Threshold (95% CI)", 2, LIMITS),
        Column("source", "From", "result"),
        Column("pooled", "Estimates pooled", "result"),
        Column("candidates", "Candidates, by every method", "result"),
    ]
    how = (
        "The threshold is the random-effects mean of the model-based ones, over adequate anchors and visits; "
        "p is Cochran's test that they agree, which understates disagreement in the same patients."
        if method == MODEL
        else f"The plan prespecifies the method: {METHODS[method]}. The threshold and its limits are means "
        "over adequate anchors and visits, weighted by patients."
    )
    footnotes = [
        f"{how} Unless the plan names the anchors, ratings of severity enter only where no rating of change "
        "is adequate.",
        "The candidates are every method's estimates in the right direction, from those anchors and visits. "
        "Most move with the share who changed, so their range is no confidence interval, and can miss the "
        "threshold altogether.",
        SIGNS,
    ]
    visits, title = change.anchors["visit"], "Recommended thresholds"
    return scope.table(
        "recommended_range", title, frame, columns, lead + " ".join(said), footnotes, printed, visits
    )


def without_a_model(scope: Scope, change: ChangeEvidence) -> list[Block]:
    anchored = set(change.recommended["score"])
    labels = [score.label for score in scope.scores if score.name in anchored and why_no_model(scope, score)]
    if not labels:
        return []
    text = (
        f"No item response model stands behind {listing(labels, 15)}. The methods that remain show how much "
        "the score changed in each of the anchor's groups, and how well it tells them apart. They can't show "
        "the least change that a patient finds meaningful, since each grows with the share who changed. The "
        "ROC and predictive thresholds come near it only when about half did. A threshold for such a score "
        "needs other evidence, or a prespecified method."
    )
    return [Paragraph(text, alert=True)]


def model_table(scope: Scope, change: ChangeEvidence) -> list[Block]:
    frame = change.model_based
    modelled = [score.name for score in scope.scores if not why_no_model(scope, score)]
    if not (shown := frame["score"].isin(modelled)).any():
        return []
    rows, footnotes = scope.brief(frame[shown])
    reasons = list(dict.fromkeys(filter(None, rows["reason"])))
    marks = {reason: f"withheld ({k})" for k, reason in enumerate(reasons, 1)}
    printed = rows.assign(
        estimate=rows["estimate"].astype(object).where(rows["reason"] == "", rows["reason"].map(marks))
    )
    columns = [
        *(SIDE, ANCHOR, VISIT, N),
        Column("share", "Changed", "percent"),
        Column("estimate", "Threshold (95% CI)", 2, LIMITS),
        Column("weight", "Weight", "percent"),
        Column("anchor_reliability", "Anchor's reliability"),
        Column("present_state", "Present state"),
    ]
    first, lead = scope.lead_in(rows)
    given = first.dropna(subset="estimate")
    said = [
        f"{span(own['estimate'])} for {side} by {anchor}"
        for (side, anchor), own in given.groupby(["side", "anchor"], sort=False)
    ]
    finding = (
        f"The thresholds are {joined(said, clauses=len(said) > 1)}."
        if said
        else "Every threshold is withheld."
    )
    if given["weight"].notna().any() and (
        apart := set(given["anchor"]) - set(given.dropna(subset="weight")["anchor"])
    ):
        finding += f" Those by {listing(sorted(apart))} are not pooled into the recommendation."
    footnotes = [
        "For a rating of change: the change at which a patient is as likely as not to report it. For a "
        "rating of severity, another quantity: the change that spans its meaningful number of categories.",
        "Weight: in the recommended threshold. Present state: 0 if patients rate their change, and 1 if they "
        "rate how they are now; the model can't tell this from a threshold that depends on baseline. The CSV "
        "file notes where a fit allows for dependent items or a latent distribution that is not normal.",
        *([" ".join(f"({k}) {reason}" for k, reason in enumerate(reasons, 1))] if reasons else []),
        *footnotes,
    ]
    title = "Model-based thresholds, by anchor and visit"
    return [scope.table("model_thresholds", title, frame, columns, lead + finding, footnotes, printed)]
