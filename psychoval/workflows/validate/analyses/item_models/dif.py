"""Differential item functioning, within the chosen model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.instrument import Instrument
from psychoval.diagnostics.dif.detect import Dif, detect_dif
from psychoval.errors import listing
from psychoval.irt.fitting.estimation import WIDEST_PRIOR
from psychoval.progress import announce
from psychoval.report.document import Block, Bullets, Column, Figure, Paragraph, Section, Table
from psychoval.report.numbers import count, number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_models.candidates import for_every_item, or_reason
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan, IrtCriteria
from psychoval.workflows.validate.analysis import ITEM
from psychoval.workflows.validate.verdicts import Criterion, distrusted, not_evaluable, on_power, verdict

METHODS = {
    "anchored": (
        "Anchored Wald tests, with the joint covariance. Anchors are those that the plan gives, or else are "
        "found by purification; each anchor is tested against the others."
    ),
    "wald2": (
        "The Wald-2 sweep: the groups' distributions are estimated with all items equal, then held while "
        "every item is freed. It can flag sound items when others have DIF."
    ),
}
COLUMNS = [
    ITEM,
    Column("statistic", "Chi-square", 1),
    Column("df", "df", "count"),
    Column("p_value", "p", "p"),
    Column("p_adjusted", "Adjusted p", "p"),
    Column("slope_p", "Slope p", "p"),
    Column("intercept_p", "Intercept p", "p"),
    Column("wabc", "wABC", 3),
    Column("verdict", "Verdict", "result"),
]


def _freed(structure: str, plan: CalibrationPlan) -> bool:
    """Slopes that are wrongly held equal pass for DIF wherever the groups differ in severity."""
    return structure == "rasch" and plan.structure is None


def dif_tests(
    plan: CalibrationPlan, instrument: Instrument, sample: pd.DataFrame, settings: dict[str, Any]
) -> dict[str, Dif | str]:
    limits = {"alpha": plan.criteria.false_discovery_rate, "severe": plan.criteria.wabc / 4}
    if _freed(settings["structure"], plan):
        settings = settings | {"structure": "unidimensional"}
    results = {}
    for test in plan.dif:
        label = test.column + (
            " (Wald-2)" if test.method == "wald2" else " (given anchors)" if test.anchors else ""
        )
        announce(f"Testing DIF by {label}")
        options: dict[str, Any] = settings | limits | test.model_dump(exclude={"column"})
        results[label] = _restrained(partial(detect_dif, sample, sample[test.column], instrument, **options))
    return results


def _restrained(detect: partial[Dif]) -> Dif | str:
    """A steep item with a rare answer often has no finite slope in one group, though it has in all."""
    found = or_reason(detect)
    if isinstance(found, str) or found.converged or detect.keywords["prior"]:
        return found
    again = or_reason(partial(detect, prior=WIDEST_PRIOR))
    if isinstance(again, str) or not again.converged:
        return found
    note = (
        f"The groups' slopes did not settle without a prior, so these tests use a weak one "
        f"(SD {WIDEST_PRIOR:g})."
    )
    return replace(again, notes=(note, *again.notes))


def bias(label: str, dif: Dif | str, modelled: Sequence[str]) -> list[Criterion]:
    name, criterion = f"DIF by {label}", "No item is both significant and severe"
    if isinstance(dif, str):
        return [Criterion(name, criterion, **not_evaluable(dif))]
    table = dif.table
    biased = list(table.index[table["biased"]])
    result = f"{table['significant'].sum()} of {table['p_value'].count()} significant; {len(biased)} biased"
    reason = f"Biased: {listing(biased)}." if biased else on_power(dif.groups["n"])
    if dif.small_groups:
        reason += f" Too small to be tested: group {listing(dif.small_groups, 12)}."
    reason = " ".join([reason, *dif.problems]).strip()
    judged = Criterion(name, criterion, result, **verdict(not biased, reason=reason))
    judged = for_every_item(judged, table["p_value"][list(modelled)])
    if dif.omissions:
        reason = " ".join([judged.reason, *dif.omissions]).strip()
        judged = replace(judged, reason=reason).doubted(reason)
    return distrusted([judged], dif.problems)


def dif_section(
    tests: Mapping[str, Dif | str], structure: str, model: str, plan: CalibrationPlan, where: str
) -> Section:
    held = " Specific slopes and factors are the same in all groups." * (structure == "bifactor")
    held += " Each item has a slope of its own for this." * _freed(structure, plan)
    opening = Paragraph(
        f"Items are tested within the chosen model ({model}).{held} An item is biased "
        "when its DIF "
        "is both significant and severe."
    )
    parts = [
        Section(
            f"By {label}",
            [Paragraph(f"Not evaluable. {dif}")]
            if isinstance(dif, str)
            else dif_blocks(label, dif, plan.criteria, where),
        )
        for label, dif in tests.items()
    ]
    return Section("Differential item functioning", [opening, *parts])


def dif_blocks(label: str, dif: Dif, limits: IrtCriteria, where: str) -> list[Block]:
    table, sample = dif.table, f"{where}; N = {count(dif.groups['n'].sum())}"
    states = [table["biased"], table["significant"], table["statistic"].isna(), table["anchor"]]
    outcome = np.select(states, ["biased", "not severe", "not tested", "anchor"], "")
    significant, biased = (joined(table.index[table[column]], 12) for column in ("significant", "biased"))
    finding = "No item has significant DIF."
    if significant == biased != "":
        finding = f"DIF is both significant and severe in {biased}."
    elif significant:
        where_found = "every item" if table["significant"].all() else significant
        severe = f"only in {biased}" if biased else "in none"
        finding = f"DIF is significant in {where_found}, but severe {severe}."
    notes = list(dif.notes[len(dif.problems) :])
    if by_ratio := listing(table.index[table["test"] == "likelihood ratio"]):
        notes.append(
            f"{by_ratio}: a slope is not determined in one group, so the test is by likelihood ratio."
        )
    severity = (
        f"Benjamini-Hochberg adjustment at {limits.false_discovery_rate:g}. The intercept test is "
        "given equal slopes. "
        "wABC is the gap between the groups' expected item scores, averaged over the patients; it is "
        "severe from "
        f"{limits.wabc:g} in an item scored 0-4, scaled to each item's range ({limits.wabc / 4:g} a point)."
    )
    return [
        *(Paragraph(f"These tests can't be trusted. {problem}", alert=True) for problem in dif.problems),
        Table(
            f"dif_{label}",
            f"DIF by {label}",
            table.assign(verdict=outcome).reset_index(),
            COLUMNS,
            finding,
            sample,
            [METHODS[dif.method], severity],
        ),
        *([Bullets(notes)] if notes else []),
        _groups(label, dif, sample),
        Figure(
            f"dif_{label}_curves",
            f"Expected scores by {label}",
            dif.plot,
            population=sample,
            footnotes=[
                "The significant items or, with fewer than two, those with the largest wABC. wABC "
                "averages the shaded gap. In the sum, only significant items differ."
            ],
        ),
    ]


def _groups(label: str, dif: Dif, sample: str) -> Table:
    groups = dif.groups
    latent = [
        Column(
            name,
            name.replace("mean", "Theta mean", 1).replace("_", ", ", 1) if name.startswith("mean") else "SD",
        )
        for name in groups.columns
        if name.startswith(("mean", "sd"))
    ]
    finding = "With no significant item, no effect on the total is estimated."
    if groups["total_shift"][1:].isna().all():
        finding = "A significant item was not asked of both groups, so its effect on the total is not known."
    elif dif.table["significant"].any():
        most = groups["total_shift"].abs().idxmax()
        shift = groups["total_shift"][most]
        finding = (
            f"At equal severity, the items with significant DIF make the sum score {number(abs(shift))} "
            f"points {'higher' if shift > 0 else 'lower'} on average in the group “{most}” than in "
            f"“{groups.index[0]}”."
        )
    return Table(
        f"dif_{label}_groups",
        f"Groups, and the effect of DIF on the sum score, by {label}",
        groups.reset_index(),
        [
            Column("group", "Group", "text"),
            Column("n", "N", "count"),
            *latent,
            Column("total_shift", "Mean effect"),
            Column("largest_total_gap", "Largest effect"),
        ],
        finding,
        sample,
        [
            "The first group is the reference. The mean effect is over the group's own patients; the "
            "largest, over theta from -3 to 3."
        ],
    )
