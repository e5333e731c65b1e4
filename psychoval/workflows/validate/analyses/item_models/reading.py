"""The verdicts on an item response model, as the conclusion on a score weighs and words them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from psychoval.data.instrument import TOTAL
from psychoval.diagnostics.dif.detect import Dif
from psychoval.report.numbers import number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_models.candidates import LEAST_CFI, MOST_SRMSR
from psychoval.workflows.validate.analyses.item_models.plan import IrtCriteria
from psychoval.workflows.validate.analyses.item_models.run import Analyses
from psychoval.workflows.validate.analyses.item_models.scoring_section import MODELS
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import INVARIANCE
from psychoval.workflows.validate.verdicts import DECISIVE, MAIN, MET, MINOR, NOT_MET, Criterion, on_fit

FOR_A_TOTAL = "A total score is supported"
EXPLORED = "the domains were found in these same data, which can't also confirm them"
MOST_MISFITTING = 1 / 3  # of a score's items; with more, the fault is the scale's


def read(
    criteria: Sequence[Criterion], found: Analyses | None, limits: IrtCriteria, score: Score, whole: bool
) -> Iterator[Criterion]:
    """`whole`: the model is of just this score's items. If not, only faults in its own items count."""
    for row in criteria:
        if row.property == FOR_A_TOTAL and not whole:
            continue
        if row.property.startswith("DIF by "):
            row = replace(row, bears_on=INVARIANCE)
        if found and not whole and found.domain_source == "efa":
            row = replace(row, reserve=EXPLORED)
        if found is None or row.status not in (MET, NOT_MET):
            yield row
        elif row.property == "IRT model fit":
            yield _fit(row, found, whole, limits)
        elif own := _read(row, found, score, whole, criteria):
            yield own


def _read(
    row: Criterion, found: Analyses, score: Score, whole: bool, criteria: Sequence[Criterion]
) -> Criterion | None:
    """None if all that is wrong lies in other scores' items."""
    met, defects, items = row.status == MET, found.defects, set(score.items)
    if isinstance(dif := found.dif.get(label := row.property.removeprefix("DIF by ")), Dif):
        if met:
            return row.worded(f"no item shows important DIF by {label}")
        biased = [item for item in dif.table.index[dif.table["biased"]] if item in items]
        return row.worded(_bias(dif, label, biased)) if biased else None
    if row.property == FOR_A_TOTAL:
        return _for_a_total(row, found)
    if (
        row.property == "Dimensionality"
        and not met
        and not isinstance(defects.splits, str)
        and defects.divided
    ):
        dominated = any(each.property == FOR_A_TOTAL and each.status == MET for each in criteria)
        return _divided(row, found, score, whole, dominated)
    if row.property == "Local independence" and not met and len(defects.dependent):
        pairs = [" with ".join(pair) for pair in defects.dependent if items.issuperset(pair)]
        words = f"some items are locally dependent ({joined(pairs, 4)})"
        return row.worded(words, MINOR) if pairs else None
    if row.property == "Item fit" and not met:
        poor = [item for item in defects.misfitting if item in items]
        named = joined((f"{item} ({defects.items['misfit'][item]})" for item in poor), 4)
        weight = DECISIVE if len(poor) > MOST_MISFITTING * len(items) else MINOR
        return row.worded(f"the item response model does not fit {named}", weight) if poor else None
    return replace(row, weight=MINOR)


def _bias(dif: Dif, label: str, biased: Sequence[str]) -> str:
    words = f"answers to {joined(biased, 6)} differ by {label} at equal severity (DIF)"
    shift = dif.groups["total_shift"].abs().max()
    if shift > 0 and len(biased) == dif.table["significant"].sum():
        words += f", which moves a group's mean sum by up to {number(shift)} points"
    return words


def _fit(row: Criterion, found: Analyses, whole: bool, limits: IrtCriteria) -> Criterion:
    overall = found.chosen.overall
    assert overall
    model = f"the {MODELS.get(found.structure, 'chosen')} item response model{' of all items' * (not whole)}"
    indices = {
        f"CFI {number(overall.cfi, 3)}": max(overall.cfi, overall.tli if overall.tli <= 1 else 0) > LEAST_CFI,
        found.chosen.rmsea_text(limits): found.chosen.close(limits),
        f"SRMSR {number(overall.srmsr, 3)}": overall.srmsr < MOST_SRMSR,
    }
    # Where the RMSEA alone is the criterion, the others are not judged.
    judged = indices if "SRMSR" in row.criterion else dict([*indices.items()][1:2])
    return on_fit(replace(row, weight=MAIN if whole else MINOR), model, judged)


def _for_a_total(row: Criterion, found: Analyses) -> Criterion:
    indices, favoured = found.scoring.indices, found.scoring.supported or ""
    if favoured == f"weighted_{TOTAL}":
        return row.worded(f"the model's omega is only {number(indices.omega)}", MINOR, caveat="")
    if indices.domains.empty:
        return row.worded("one factor does not account for the items" * (row.status != MET), MINOR, caveat="")
    figures = f"omegaH / omega {number(indices.ratio)}, ECV {number(indices.ecv)}"
    if row.status == MET:
        return row.worded(
            f"a general factor is strong enough for a total score ({figures})", MINOR, caveat=""
        )
    words = f"no general factor is strong enough for a total score ({figures}), so domain scores are favoured"
    return row.worded(words, DECISIVE, caveat="")


def _divided(row: Criterion, found: Analyses, score: Score, whole: bool, dominated: bool) -> Criterion | None:
    """A second dimension condemns its own scale, unless a general factor dominates both."""
    splits = found.defects.splits
    assert not isinstance(splits, str)
    own = {
        name: split
        for name in found.defects.divided
        if (whole or name == score.unit.name) and (split := splits[name])
    }
    said = [
        f"the items {joined(split.smaller, 6)} form a second dimension{f' of {name}' * bool(name)} "
        f"(r = {number(split.correlation)} with the first)"
        for name, split in own.items()
    ]
    itself = not whole or ("" in own and not dominated)
    return row.worded(joined(said, clauses=True), DECISIVE if itself else MINOR) if own else None
