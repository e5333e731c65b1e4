"""The tables of the criteria, and of several scores side by side."""

from collections import Counter
from typing import Any

import pandas as pd

from psychoval.errors import listing
from psychoval.report.document import Block, Column, Section, Table
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses import ANALYSES
from psychoval.workflows.validate.analysis import SCORE, STATUS, Scope, topic_of
from psychoval.workflows.validate.study import Validation
from psychoval.workflows.validate.verdicts import MET, NOT_EVALUABLE, NOT_MET

EVERY_VISIT = (
    "A criterion is met only if it is met at every visit where it is evaluable. Estimates are judged "
    "unrounded."
)


def criteria_section(validation: Validation, criteria: pd.DataFrame) -> Section:
    scope = validation.populations[0]
    groups = criteria.groupby(["population", "score"], sort=False)
    others = [(key, rows) for key, rows in groups if key != (scope.name, scope.score.name)]
    # Of scales that stand apart in one population, it would only say again what the other tables say.
    repeats = scope.plan.scales_apart and len(scope.populations) == 1
    blocks: list[Block] = [_side_by_side(scope, criteria)] if len(scope.scores) > 1 else []
    blocks.append(_criteria(scope, criteria))
    blocks += [_overview(scope, others)] if others and not repeats else []
    return Section("Every criterion", blocks)


def _criteria(scope: Scope, criteria: pd.DataFrame) -> Table:
    """Every criterion of the featured scores, and those that the other scores don't meet."""
    own = criteria[criteria["population"] == scope.name]
    featured = own["score"].isin([score.name for score in scope.featured])
    rows = own[featured | (own["status"] != MET)]
    stops = (
        ". " if result and reason and result[-1] != "." else " "
        for result, reason in zip(rows["result"], rows["reason"], strict=True)
    )
    printed = rows.assign(
        score=rows["score"].map(scope.score_labels),
        result=(rows["result"] + list(stops) + rows["reason"]).str.strip(),
    )
    several = len(scope.scores) > 1
    columns = [
        *[SCORE] * several,
        Column("property", "Property", "text"),
        Column("criterion", "Criterion", "text"),
        Column("result", "Result", "result"),
        STATUS,
    ]
    footnotes = [EVERY_VISIT]
    if not featured.all():
        footnotes.append(
            f"Every criterion is printed for {listing(score.label for score in scope.featured)}. Those that "
            "another score meets are in the table's CSV file."
        )
    heading = scope.heading(scope.data.visits, None if several else scope.score)
    title = "Criteria, by score" if several else "Criteria and their results"
    return Table("criteria", title, criteria, columns, _counted(own), heading, footnotes, printed)


def _side_by_side(scope: Scope, criteria: pd.DataFrame) -> Table:
    own = criteria[criteria["population"] == scope.name]
    cells = own.groupby(["score", "topic"], sort=False)["status"].agg(_cell).unstack("topic")
    topics = [topic for topic in dict.fromkeys(map(topic_of, ANALYSES)) if topic in cells]
    frame = cells.reindex([score.name for score in scope.scores])[topics].fillna("")
    frame = frame.rename_axis(index="score", columns=None).reset_index()
    short = own.loc[own["status"] == NOT_MET, "score"].map(scope.score_labels).unique()
    finding = (
        f"Some criteria are missed for {joined(short, 15)}." if len(short) else "No criterion is missed."
    )
    footnote = (
        "A fraction counts the criteria met, where the verdicts on a property differ. A blank: none applies "
        "to the score, or the plan gives it no measure. The criteria of a model of all items stand under one "
        "score, though the conclusion weighs them for each. The next table has the criteria."
    )
    return Table(
        "criteria_by_scale",
        "The scores side by side, by property",
        frame,
        [SCORE, *(Column(topic, topic, "status") for topic in topics)],
        finding,
        scope.heading(scope.data.visits),
        [footnote],
        frame.assign(score=frame["score"].map(scope.score_labels)),
    )


def _cell(statuses: pd.Series) -> str:
    return statuses.iloc[0] if statuses.nunique() == 1 else f"{(statuses == MET).sum()} of {len(statuses)}"


def main_estimates(validation: Validation) -> Table:
    scope, rows = validation.populations[0], []
    for score in scope.scores:
        row = {
            "score": score.name,
            "items": str(len(score.items) or ""),
            "range": f"{score.range[0]:g} to {score.range[1]:g}" if score.range else "",
            "higher_is": score.higher_is or "",
        }
        for result in validation.results():
            row |= result.headline(scope, score)
        rows.append(row)
    frame = pd.DataFrame(rows).fillna("")
    declared = [
        Column("items", "Items", "text"),
        Column("range", "Range", "text"),
        Column("higher_is", "Higher is", "text"),
    ]
    found = [Column(name, name, "result") for name in frame.columns[4:] if frame[name].any()]
    directed = frame[frame["higher_is"] != ""]
    ways = directed["score"].map(scope.score_labels).groupby(directed["higher_is"], sort=False)
    finding = f"The report covers {len(frame)} scores."
    if len(ways):
        said = (
            f"{way} for {joined(labels, 3) if len(labels) < len(frame) else 'all of them'}"
            for way, labels in ways
        )
        finding += f" A higher value is {joined(said, clauses=True)}."
    return Table(
        "scales",
        "The scores, and their main estimates",
        frame,
        [SCORE, *(column for column in declared if frame[column.key].any()), *found],
        finding,
        scope.heading(scope.data.visits),
        ["A range of estimates runs over the visits and the plan's measures."],
        frame.assign(score=frame["score"].map(scope.score_labels)),
    )


def _counted(criteria: pd.DataFrame) -> str:
    counts = Counter(criteria["status"])
    *first, last = (
        f"{counts[status] or 'none'} {'are' if counts[status] > 1 else 'is'} {status}"
        for status in (MET, NOT_MET, NOT_EVALUABLE)
        if counts[status] or status == MET
    )
    return f"Of {len(criteria)} criteria, {', '.join(first)}{' and ' * bool(first)}{last}."


def _overview(scope: Scope, groups: list[tuple[Any, pd.DataFrame]]) -> Table:
    frame = pd.DataFrame(
        {"population": population, "score": scope.score_labels[score]}
        | {
            status.replace(" ", "_"): (rows["status"] == status).sum()
            for status in (MET, NOT_MET, NOT_EVALUABLE)
        }
        | {"which": "; ".join(rows.loc[rows["status"] == NOT_MET, "property"])}
        for (population, score), rows in groups
    )
    columns = [
        Column("population", "Population", "text"),
        SCORE,
        Column("met", "Met", "count"),
        Column("not_met", "Not met", "count"),
        Column("not_evaluable", "Not evaluable", "count"),
        Column("which", "Criteria not met", "result"),
    ]
    finding = _counted(pd.concat([rows for _, rows in groups]))
    title = "Criteria for the other scores and populations"
    heading = "; ".join(f"{each.name}, N = {each.size:,}" for each in scope.populations)
    return Table("criteria_overview", title, frame, columns, finding, heading)
