"""Wald tests of each item's difference between groups, and the search for anchors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from psychoval.irt.fitting.estimation import MANY_PATIENTS, Estimate
from psychoval.irt.fitting.groups import GroupedModel
from psychoval.irt.fitting.problems import flat_items
from psychoval.progress import announce
from psychoval.results import Bools, Ints

FOLDS = 4
MOST_ROUNDS = 5
SUSPECT = 0.05  # an item with a smaller unadjusted p-value is no anchor


@dataclass(frozen=True, eq=False)
class ItemTest:
    """`estimate` is the fit in which the item was free. The intercepts' share is what the slopes leave."""

    estimate: Estimate
    statistic: float
    df: int
    slope_statistic: float
    slope_df: int
    kind: str = "Wald"

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.df, self.statistic))


Tests = dict[int, ItemTest]


def _compared(found: Estimate, positions: Ints, asked: Bools) -> tuple[Ints, Ints]:
    """Where in x the later groups' parameters are, and the first group's that each is compared with."""
    reference, *focal = (found.model.groups[k].index[positions] for k in np.flatnonzero(asked))
    return np.concatenate(focal), np.tile(reference, len(focal))


def _wald(found: Estimate, first: Ints, second: Ints) -> tuple[float, int]:
    gaps, rows = found.x[first] - found.x[second], found.covariance[first] - found.covariance[second]
    return float(gaps @ np.linalg.solve(rows[:, first] - rows[:, second], gaps)), len(gaps)


def _determined(found: Estimate, first: Ints, second: Ints) -> bool:
    flat = found.model.flat
    return flat is None or not flat.moves(lambda x: x[first] - x[second]).any()


def _test(
    model: GroupedModel,
    free: Bools,
    tested: Bools,
    earlier: Tests,
    hold_distributions: bool = False,
    drafted: bool = False,
) -> Tests:
    if not tested.any():
        return {}
    starts = {item: test.estimate for item, test in earlier.items() if test.kind == "Wald"}
    found = model.freed(free, starts, hold_distributions, drafted)
    unstable = np.nonzero(found.runaway | flat_items(found))[1]
    tests = {}
    for item in np.flatnonzero(tested).tolist():
        own, asked = model.positions(item), model.asked[:, item]
        whole, slopes = (_compared(found, part, asked) for part in (own, own[own < model.base.slope_count]))
        if not _determined(found, *whole):
            continue
        tests[item] = ItemTest(found, *_wald(found, *whole), *_wald(found, *slopes))
        if item in unstable:
            # The Wald statistic shrinks to nothing as a slope runs away; the likelihood ratio does not.
            held = model.freed(free & (np.arange(len(free)) != item), hold_distributions=hold_distributions)
            ratio = max(2 * (found.llf - held.llf), 0)
            tests[item] = replace(
                tests[item], statistic=ratio, slope_statistic=np.nan, kind="likelihood ratio"
            )
    return tests


def wald2(model: GroupedModel) -> Tests:
    return _test(model, model.shared, model.dispensable(model.shared), {}, hold_distributions=True)


def anchored(
    model: GroupedModel, anchors: Bools, earlier: Tests | None = None, drafted: bool = False
) -> Tests:
    """Other items against all anchors; then the anchors, a fold at a time, against the remaining ones."""
    earlier = earlier or {}
    tests = _test(model, ~anchors, model.shared & ~anchors, earlier, drafted=drafted)
    factors = model.factor_of
    strength = np.abs(model.base.parameters(model.pooled.x)[0][np.arange(len(factors)), factors])
    location = model.base.parameters(model.pooled.x)[1][model.base.patterns.boundaries.first]
    # Dealt out by their estimates, so that the folds are alike and don't depend on the order of the items.
    order = np.lexsort((location, strength, factors))
    order = order[model.dispensable(anchors)[order]]
    for fold in range(min(FOLDS, len(order))):
        singly = np.arange(len(anchors)) == order[fold::FOLDS, None]
        together = singly.any(axis=0)
        for held_out in singly if model.unlinked(anchors & ~together).any() else [together]:
            tests |= _test(model, ~anchors | held_out, held_out, earlier | tests, drafted=drafted)
    return tests


def purified(model: GroupedModel) -> tuple[Tests, Bools]:
    """Start with every shared item as an anchor, and drop the most suspect until none is left to drop.

    In a large study, drafts of the fits choose the anchors, and only the tests on those are made in full.
    """
    factors = model.factor_of
    anchors = model.shared
    fewest = np.maximum(np.bincount(factors, anchors) // 3, 2)
    drafted = model.pooled.model.nobs > MANY_PATIENTS
    tests: Tests = {}
    for _ in range(MOST_ROUNDS):
        tests = anchored(model, anchors, tests, drafted)
        # With several factors a runaway fit is slow, and freeing more items only makes it worse.
        if model.base.factors > 1 and any(test.estimate.runaway.any() for test in tests.values()):
            break
        kept = anchors.copy()
        suspects = [item for item, test in tests.items() if anchors[item] and test.p_value < SUSPECT]
        suspects.sort(key=lambda item: (tests[item].p_value, -tests[item].statistic))
        # Biased anchors make sound items look suspect, so only the worst go in one round.
        for item in suspects[: max(1, anchors.sum() // 4)]:
            without = kept & (np.arange(len(kept)) != item)
            plenty = without[factors == factors[item]].sum() >= fewest[factors[item]]
            if plenty and not model.unlinked(without).any():
                kept = without
        if (kept == anchors).all():
            break
        announce(f"Testing again on {kept.sum()} of {len(kept)} items as anchors")
        anchors = kept
    else:
        return anchored(model, anchors, tests), anchors
    return anchored(model, anchors, tests) if drafted else tests, anchors
