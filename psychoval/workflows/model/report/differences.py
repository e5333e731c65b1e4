"""The differences between arms in a model comparison."""

from functools import partial

import pandas as pd

from psychoval.longitudinal.checks import figures
from psychoval.report.document import Block, Column, Figure, Table
from psychoval.report.prose import joined
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.report.columns import (
    ARM,
    DIFFERENCE,
    F_TEST,
    MODEL,
    fitted_by,
    with_named_times,
)
from psychoval.workflows.model.report.methods import what_differences_rest_on
from psychoval.workflows.model.runs import is_biased

UNADJUSTED = "In score points. Intervals and p-values are not adjusted for several arms, visits or models."
THE_END = "Unless the plan gives one, the end is the last visit that every arm supports."


def _compared(table: pd.DataFrame) -> str:
    arms = table["arm"].unique()
    return f"{arms[0] if len(arms) == 1 else 'Each arm'} minus {table['reference'].iloc[0]}"


def at_the_end(results: ModelComparison) -> list[Block]:
    table, score = results.differences, results.data.roles.score
    if not len(table):
        return []
    order = {arm: k for k, arm in enumerate(table["arm"].unique())}
    printed = with_named_times(results, table)
    printed = printed.sort_values("arm", key=lambda arms: arms.map(order), kind="stable")
    columns = [ARM, MODEL, Column("at", "At", "result"), *DIFFERENCE]
    title = f"{_compared(table)} at the end of the study"
    footnotes = [UNADJUSTED, THE_END, *what_differences_rest_on(results)]
    fits, population = results.fits, fitted_by(results, table["model"])
    if biased := [name for name in table["model"].unique() if is_biased(fits[name])]:
        footnotes.append(f"The size of the difference under {joined(biased)} may be biased.")
    return [
        Table("differences", title, table, columns, "", population, footnotes, printed),
        Figure(
            "differences",
            f"{title}, as a forest plot",
            partial(figures.differences, table, score),
            "",
            population,
            ["Bars are 95% intervals."],
        ),
    ]


def over_time(results: ModelComparison) -> list[Block]:
    table, roles = results.differences_by_visit, results.data.roles
    if not len(table):
        return []
    compared, population = _compared(table), fitted_by(results, table["model"])
    footnotes = [UNADJUSTED, "No difference is given beyond an arm's last score, or where none is estimable."]
    draw = partial(figures.differences_over_time, table, roles.time or "Visit", roles.score)
    columns = [MODEL, ARM, Column("at", "At", "text"), *DIFFERENCE]
    title, printed = f"{compared} at each visit", with_named_times(results, table)
    blocks: list[Block] = [
        Figure(
            "differences_by_visit", f"{compared} over time", draw, "", population, ["Bars are 95% intervals."]
        ),
        Table("differences_by_visit", title, table, columns, "", population, footnotes, printed),
    ]
    labels = [MODEL, Column("contrast", "Contrast", "text"), ARM]
    if len(results.contrasts):
        title, population = (
            f"{compared} in the planned contrasts",
            fitted_by(results, results.contrasts["model"]),
        )
        columns = [*labels, Column("weights", "Of the differences at", "text"), *DIFFERENCE]
        blocks.append(Table("contrasts", title, results.contrasts, columns, "", population, [UNADJUSTED]))
    if len(results.joint_tests):
        title, footnotes = "Joint tests of the planned contrasts", ["Each tests that all its rows are zero."]
        blocks.append(
            Table("joint_tests", title, results.joint_tests, [*labels, *F_TEST], "", population, footnotes)
        )
    return blocks
