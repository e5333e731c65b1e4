"""Who left the trial, and what the hazard depended on."""

from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import count
from psychoval.report.prose import joined
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.report.columns import LIMITS, P_VALUE

METHOD = (
    "Proportional hazards, with a free baseline hazard between each two visits, by maximum likelihood. The "
    "ratio for the last score is that of one point more. Dropout that depends on an unseen score can't be "
    "told from these data."
)


def dropout_blocks(results: ModelComparison) -> list[Block]:
    by_arm, ratios = results.dropout_by_arm, results.dropout
    if by_arm.empty:
        return []
    population = f"N = {count(by_arm['n'].sum())}"
    columns = [
        Column("arm", "Arm", "text"),
        Column("n", "n", "count"),
        Column("left", "Left", "count"),
        Column("share", "Share", "percent"),
    ]
    finding = (
        f"{count(by_arm['left'].sum())} of {count(by_arm['n'].sum())} patients left before the last visit."
    )
    footnote = "A patient who missed a visit and came back has not left."
    table = by_arm.assign(share=by_arm["left"] / by_arm["n"])
    blocks: list[Block] = [
        Table("dropout_by_arm", "Dropout", table, columns, finding, population, [footnote])
    ]
    if ratios.empty:
        return blocks
    columns = [
        Column("term", "Term", "text"),
        Column("hazard_ratio", "Hazard ratio (95% CI)", 3, LIMITS),
        P_VALUE,
    ]
    clear = ratios.loc[ratios["p_value"] < 0.05, "term"].tolist()
    finding = (
        f"The hazard ratio differs from 1 for {joined(clear)}."
        if clear
        else "No hazard ratio is shown to differ from 1."
    )
    return [*blocks, Table("dropout", "Hazard of dropout", ratios, columns, finding, population, [METHOD])]


def who_is_simulated(results: ModelComparison) -> str:
    if results.dropout_by_arm.empty or not results.dropout_by_arm["left"].any():
        return "Simulated patients miss the same visits."
    return "Simulated patients leave by the dropout model."
