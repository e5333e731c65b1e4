"""Known-groups validity: the score must tell apart groups that are known to differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from psychoval.data.levels import by_level, code_key, label, level_key
from psychoval.data.plans.base import Code, Many
from psychoval.data.privacy import WITHHELD
from psychoval.data.study.declared import Declaration
from psychoval.errors import DataError
from psychoval.evidence.change.anchors import sign_of
from psychoval.evidence.descriptives import STATISTICS
from psychoval.evidence.figures import boxes
from psychoval.evidence.groups import MOST_GROUPS, known_groups, split_at
from psychoval.evidence.inputs import tied
from psychoval.report.document import Block, Column
from psychoval.report.numbers import count, number, p_value
from psychoval.results import Floats
from psychoval.workflows.validate.analysis import (
    LIMITS,
    MOMENTS,
    QUARTILES,
    STATUS,
    VISIT,
    Analysis,
    N,
    Scope,
    grouped,
    rows_of,
)
from psychoval.workflows.validate.cohort import Cohort, Score, present
from psychoval.workflows.validate.properties import CONSTRUCT
from psychoval.workflows.validate.study_plan import Criteria, LevelNames, Measure, Need, StudyPlan
from psychoval.workflows.validate.verdicts import (
    Criterion,
    Row,
    fields_of,
    over_visits,
    ranged,
    span,
    table,
    verdict,
)

GROUPS_BY = Column("measure", "Groups by", "text")


class Grouping(Measure):
    """Groups that are known to differ."""

    cut: Literal["median"] | Many[float] = ()
    """Where to split a number. A value at a cut joins the group above; one at the median, the worse group."""
    order: Many[Code] = ()
    """In place of `higher_is`: the levels, from the best health to the worst."""
    levels: LevelNames = {}
    """The name of each numeric level."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.order) == bool(self.higher_is):
            raise ValueError(
                "give one of two: 'higher_is' for numbers, or 'order' with the levels from best to worst"
            )
        if self.order and (self.cut or len(set(map(code_key, self.order))) < max(len(self.order), 2)):
            raise ValueError("'order' takes two or more different levels, and no 'cut'")
        return self


class GroupKeys(StudyPlan):
    known_groups: dict[str, Grouping] = {}
    """By column."""


class GroupLimits(Criteria):
    significance: float = Field(0.05, gt=0, lt=1)
    """For known groups."""


@dataclass(frozen=True, eq=False)
class KnownGroups(Analysis):
    name, section, keys, limits = "known_groups", "Validity", GroupKeys, GroupLimits
    kept, told = "tests groups", "split_at"
    topic = "Known groups"
    body = "known_groups"
    extra = "known_groups*.png"
    cites = "Cohen 1988"
    bears_on = CONSTRUCT

    tests: pd.DataFrame  # `estimate` is Cohen's d, the worst group minus the best
    groups: pd.DataFrame

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        for column, grouping in GroupKeys.of(plan).known_groups.items():
            need, levels = partial(Need, column, not grouping.order, directed=True), tuple(grouping.levels)
            if grouping.order:
                yield need(
                    declared=Declaration(levels=grouping.order, origin="its 'order'", complete=True),
                    groups=True,
                )
            elif grouping.cut == "median":
                yield need()
            elif grouping.cut:
                yield need(otherwise=[min(grouping.cut) - 1, *grouping.cut])
            else:
                yield need(
                    declared=Declaration(real=levels, kind="rating"), examples=levels, otherwise=[0, 1]
                )

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        _groupings(everyone)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        significance, tests, described = GroupLimits.of(scope.plan).significance, [], []
        for score, (grouping, keys, groups) in product(scope.scores, _groupings(scope)):
            if not score.among(grouping.scores):
                continue
            values = scope.at(score.values, keys["visit"])
            n = present(values[groups.codes >= 0])
            row = keys | scope.attempt(score, n, _compare, score, values, groups, scope.fewest, significance)
            tests.append(row)
            if "table" in row:
                described += [row | group for group in row["table"].to_dict("records")]
        if not tests:
            return None
        statistics = "statistic df df_within p_value eta_squared difference estimate ci_low ci_high"
        return cls(
            tests=table(tests, f"score measure visit n {statistics} ordered status reason"),
            groups=table(described, ["score", "measure", "visit", "group", "split_at", *STATISTICS]),
        )

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        rule = f"p < {GroupLimits.of(scope.plan).significance:g}, in the expected order"
        for name, rows in grouped(self.tests, score, "measure"):
            yield over_visits(f"Known groups: {name}", rule, rows, _separation).worded(
                f"the best and the worst group by {name} differ by {span(rows['estimate'].abs())} SD"
            )

    def blocks(self, scope: Scope) -> list[Block]:
        tests, groups, limits = self.tests, self.groups, GroupLimits.of(scope.plan)
        columns = [
            GROUPS_BY,
            VISIT,
            N,
            Column("statistic", "F", 1),
            Column("p_value", "p", "p"),
            Column("eta_squared", "η²"),
            Column("estimate", "d (95% CI)", 2, LIMITS),
            STATUS,
        ]
        rows, lead = scope.lead_in(tests)
        finding = ranged(
            rows.assign(size=rows["estimate"].abs()),
            "Between the best and the worst group, Cohen's d is",
            lambda row: f"{row.measure} at {row.visit}",
            "size",
        )
        footnotes = [
            "One-way ANOVA. d is the mean of the tested group in the worst health minus that in the "
            "best, over "
            f"the SD within groups. Groups under {scope.fewest} are only counted.",
            f"Criterion: p < {limits.significance:g}, with the means in the expected order.",
        ]
        blocks: list[Block] = [
            scope.table("known_groups", "Known-groups validity", tests, columns, lead + finding, footnotes)
        ]
        if groups.empty:
            return blocks
        columns = [
            GROUPS_BY,
            VISIT,
            Column("group", "Group", "text"),
            *([Column("split_at", "Split at")] if groups["split_at"].notna().any() else []),
            N,
            *MOMENTS,
            QUARTILES,
        ]
        rows, lead = scope.lead_in(groups)
        parts = _comparisons(rows)
        title, own = max(
            parts.items(), key=lambda part: abs(part[1]["mean"].iloc[-1] - part[1]["mean"].iloc[0])
        )
        best, worst = own.iloc[0], own.iloc[-1]
        finding = (
            f"The groups differ most for {title}, where the mean is {number(worst['mean'])} in "
            f"“{worst['group']}” (n = {count(worst['n'])}) and {number(best['mean'])} in “{best['group']}” "
            f"(n = {count(best['n'])})."
        )
        footnote = f"Groups stand from the best health to the worst. {scope.small_groups}"
        if groups["split_at"].notna().any():
            footnote += (
                " A median split is made within each visit and population; patients at the median join the "
                "worse half, unless that leaves no better one."
            )
        blocks.append(
            scope.table(
                "known_group_scores",
                "Scores of the known groups",
                groups,
                columns,
                lead + finding,
                [footnote],
            )
        )
        return blocks + [figure for score in scope.featured for figure in _boxes(scope, score, groups)]


def _comparisons(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    described = rows.dropna(subset="mean").groupby(["measure", "visit"], sort=False)
    return {f"{measure}, {visit}": own for (measure, visit), own in described}


def _boxes(scope: Scope, score: Score, groups: pd.DataFrame) -> list[Block]:
    parts = _comparisons(rows := rows_of(groups, score))
    legend = "Boxes: the quartiles and the median. Lines: the range. Diamonds: the mean."
    gaps = pd.Series([abs(own["median"].iloc[-1] - own["median"].iloc[0]) for own in parts.values()])
    finding = f"The medians of the best and the worst group differ by {span(gaps)} points."
    draw = partial(boxes, score=f"Score: {score.label}")
    title = "Box plots of the known groups"
    return scope.figure("known_groups", title, draw, parts, rows["visit"], finding, [legend], score)


def _separation(rows: pd.DataFrame) -> str:
    return f"d {span(rows['estimate'])}, p {span(rows['p_value'], p_value)}"


def _groupings(cohort: Cohort) -> list[tuple[Grouping, Row, pd.Categorical]]:
    """By measure and visit."""
    plan, found = GroupKeys.of(cohort.plan), []
    for column, grouping in plan.known_groups.items():
        for visit in cohort.collected(column, cohort.visits):
            split = pd.Series(cohort.at(column, visit)).median() if grouping.cut == "median" else np.nan
            keys = {"measure": plan.label_of(column), "visit": visit, "split_at": split}
            found.append((grouping, keys, groups_at(cohort, column, grouping, visit)))
    return found


def _compare(score: Score, values: Floats, groups: pd.Categorical, fewest: int, significance: float) -> Row:
    found = known_groups(values, groups, fewest)
    means = found.table.loc[found.table["n"] >= fewest, "mean"]
    ordered = bool((score.sign * np.diff(means) < 0).all())
    reason = "" if ordered else "the means are not in the expected order"
    met = ordered and found.p_value < significance
    return fields_of(found) | {"ordered": ordered} | verdict(met, score.doubt, reason)


def groups_at(cohort: Cohort, column: str, grouping: Grouping, visit: str) -> pd.Categorical:
    """From the best health to the worst."""
    if grouping.order:
        return _in_declared_order(cohort, column, grouping, visit)
    values = cohort.at(column, visit)
    if grouping.cut and present(values):
        worse = -sign_of(grouping.higher_is)
        groups = _median_split(values, worse) if grouping.cut == "median" else split_at(values, grouping.cut)
    else:
        groups = pd.Categorical(values)
        if len(groups.categories) > MOST_GROUPS:
            raise DataError(
                f"'{column}' has {len(groups.categories):,} values, too many for known groups. "
                "Split it with 'cut': a number, a list of them, or median."
            )
        names = [grouping.levels.get(level, label(level)) for level in groups.categories]
        groups = groups.rename_categories(names if len(set(names)) == len(names) else label)
        groups = _unnamed(groups, cohort, column)
    return groups.reorder_categories(groups.categories[:: -sign_of(grouping.higher_is)])


def _median_split(values: Floats, worse: int) -> pd.Categorical:
    """Patients at the median join the worse half, whose sign is `worse`, unless that leaves no other."""
    gaps = tied(values - np.nanmedian(values))
    upwards = (worse > 0) == bool((worse * gaps < 0).any())
    codes = np.where(np.isnan(values), -1, gaps >= 0 if upwards else gaps > 0)
    return pd.Categorical.from_codes(codes, ["< median", "≥ median"] if upwards else ["≤ median", "> median"])


def _in_declared_order(cohort: Cohort, column: str, grouping: Grouping, visit: str) -> pd.Categorical:
    places = {
        key(level): place for key in (level_key, code_key) for place, level in enumerate(grouping.order)
    }
    values = cohort.column_at(column, visit)
    codes = by_level(
        values, lambda value: places.get(code_key(value), places.get(level_key(value), -2)), -1, int
    )
    if (codes == -2).any():
        raise DataError(
            f"'{column}' has the value '{label(values[codes == -2].iloc[0])}', which is not in its 'order'. "
            "Add it there, or declare it under 'data: missing'."
        )
    names: dict = grouping.levels
    groups = pd.Categorical.from_codes(codes, [names.get(level, label(level)) for level in grouping.order])
    return _unnamed(groups, cohort, column)


def _unnamed(groups: pd.Categorical, cohort: Cohort, column: str) -> pd.Categorical:
    """Small groups go by their place, if their values would single out patients."""
    small = groups.value_counts() < cohort.fewest
    if not (small.any() and cohort.data.singles_out(column)):
        return groups
    return groups.rename_categories(
        [f"{place} {WITHHELD}" if small[name] else name for place, name in enumerate(groups.categories, 1)]
    )
