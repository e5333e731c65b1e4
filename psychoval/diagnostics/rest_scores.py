"""Whether each item's answers rise with the other items of its factor.

The model only says which those are. Its curves bend to fit an item with no slope or with swapped codes, so
tests of fit can miss both.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from psychoval.diagnostics.multiplicity import bonferroni
from psychoval.diagnostics.skips import with_skips_filled
from psychoval.irt.fitting.fit import Fit
from psychoval.results import Floats, Ints

FEWEST_IN_A_CATEGORY = 5
LEAST_SHARE = 0.02  # a rarer category may hold mostly slips of the pen, and moves few scores
LEAST_FALL = 0.2  # in SDs of the rest score: a small effect
CLEAR = 1e-4  # of the falls with a p-value below this, the largest is named


def rest_scores(fit: Fit, least_correlation: float) -> pd.DataFrame:
    """By item, against the mean of the other standardized answers; with Bonferroni p-values.

    `p_weak` tests that `item_rest`, the correlation, is below `least_correlation`. `p_order` tests the order
    of the categories, where the patients in a `higher` one lie below those in a `lower`, by `fall` SDs.
    """
    responses = with_skips_filled(fit)[0].responses
    answered = responses.categories >= 0
    values = np.where(answered, responses.categories, np.nan)
    values = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0).clip(1e-9))
    slopes = np.array([item.slopes for item in fit.bank.modelled])
    factor = np.abs(slopes).argmax(axis=1) * (fit.bank.structure == "correlated")
    signs = np.where(slopes[np.arange(len(factor)), factor] < 0, -1, 1)
    values *= signs
    membership = np.eye(slopes.shape[1])[factor]
    sums, counts = values @ membership, answered @ membership
    rows, comparisons = {}, 0
    for k, item in enumerate(responses.modelled):
        own = np.flatnonzero(answered[:, k] & (counts[:, factor[k]] > 1))
        rest = (sums[own, factor[k]] - values[own, k]) / (counts[own, factor[k]] - 1)
        given = fit.responses.categories[own, k] >= 0
        if given.sum() <= FEWEST_IN_A_CATEGORY or min(rest.std(), values[own, k].std()) < 1e-9:
            continue
        # A factor of several has no direction of its own, so there an item may run against it.
        rest = (rest - rest.mean()) / rest.std() * (signs[k] if slopes.shape[1] > 1 else 1)
        categories = responses.categories[own, k]
        correlation = np.corrcoef(categories, rest)[0, 1].clip(-0.999, 0.999)
        z = (np.arctanh(correlation) - np.arctanh(least_correlation)) * np.sqrt(given.sum() - 3)
        lower, higher, fall, p_values = _falls(categories[given], rest[given])
        rows[item.name] = {"item_rest": correlation, "p_weak": ndtr(z)}
        comparisons += len(fall)
        if (large := fall >= LEAST_FALL).any():
            least = p_values[large].min()
            clearest = np.argmax(np.where(large & (p_values <= max(least, CLEAR)), fall, 0))
            rows[item.name] |= {
                "lower": item.levels[lower[clearest]],
                "higher": item.levels[higher[clearest]],
                "fall": fall[clearest],
                "p_order": least,
            }
    columns = ["item_rest", "p_weak", "lower", "higher", "fall", "p_order"]
    table = pd.DataFrame(list(rows.values()), list(rows), columns, float)
    table = table.reindex(pd.Index(responses.names, name="item"))
    return table.assign(
        p_weak=bonferroni(table["p_weak"].to_numpy(), len(rows)),
        p_order=bonferroni(table["p_order"].to_numpy(), comparisons),
    )


def _falls(categories: Ints, rest: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """For each two categories: the lower, the higher, the fall in mean rest score, and Welch's p for it.

    Sound categories don't merely tie, so the test is against half the item's usual rise for each step.
    """
    rise = max(np.cov(categories, rest, bias=True)[0, 1], 0) / max(categories.var(), 1e-9)
    n = np.bincount(categories)
    used = np.flatnonzero(n >= max(FEWEST_IN_A_CATEGORY, LEAST_SHARE * len(rest)))
    n = n[used]
    means, squares = (np.bincount(categories, rest**power)[used] / n for power in (1, 2))
    variances = (squares - means**2).clip(1e-3) / (n - 1)
    lower, higher = np.triu_indices(len(used), 1)
    fall, variance = means[lower] - means[higher], variances[lower] + variances[higher]
    df = variance**2 / (variances[lower] ** 2 / (n[lower] - 1) + variances[higher] ** 2 / (n[higher] - 1))
    shortfall = fall + rise / 2 * (used[higher] - used[lower])
    return used[lower], used[higher], fall, stdtr(df, -shortfall / np.sqrt(variance))
