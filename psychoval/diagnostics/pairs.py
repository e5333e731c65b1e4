"""Two-way tables of all pairs, seen and expected: (items, categories, items, categories)."""

from collections.abc import Sequence

import numpy as np

from psychoval.irt.bank import Item
from psychoval.irt.families import FAMILIES
from psychoval.irt.fit import Fit
from psychoval.irt.responses import Responses
from psychoval.numerics.quadrature import line
from psychoval.results import Floats


def observed_tables(responses: Responses) -> Floats:
    patterns, counts = responses.distinct
    width = responses.boundaries.counts.max() + 1
    size = patterns.shape[1] * width
    tables = np.zeros((size, size))
    for start in range(0, len(counts), 4096):
        rows = slice(start, start + 4096)
        chosen = (
            (patterns[rows, :, None] == np.arange(width, dtype=np.int8)).reshape(-1, size).astype(np.float32)
        )
        tables += (chosen * counts[rows, None].astype(np.float32)).T @ chosen
    return tables.reshape(-1, width, size // width, width)


def standard_items(fit: Fit) -> tuple[Floats, Floats]:
    """The fit's slopes on independent standard normal factors, and its intercepts."""
    return fit.estimate.model.groups[0].standardised(fit.estimate.x)


def expected_tables(
    items: Sequence[Item], slopes: Floats, intercepts: Floats, shared: slice = slice(None)
) -> Floats:
    """Probabilities on independent standard normal factors, of which the two answers have `shared` in common.

    An item's table with itself is that of two independent answers by one patient. An item depends on one
    normal variable only, so Mehler's expansion gives every table exactly, however many factors there are.
    """
    lengths = np.maximum(np.linalg.norm(slopes, axis=1), 1e-12)
    steepest = min(max(lengths * [len(item.intercepts) ** 0.5 for item in items]), 20)
    terms = int(12 + 5 * steepest**2)
    points, weights = line(6 / (terms**0.5 + 6 + 6 * steepest), 9)
    curves = np.zeros((len(items), max(len(item.levels) for item in items), len(points)))
    own_intercepts = np.split(intercepts, np.cumsum([len(item.intercepts) for item in items])[:-1])
    for item, curve, length, own in zip(items, curves, lengths, own_intercepts, strict=True):
        probabilities = FAMILIES[item.model].probabilities(own[:, None] + length * points.T)
        curve[: len(item.levels)] = probabilities * (1 - item.lower_asymptote)
        curve[1] += item.lower_asymptote
    coefficients = curves @ _weighted_hermite(points[:, 0], weights, terms).T
    directions = slopes[:, shared] / lengths[:, None]
    correlations = directions @ directions.T
    tables = np.empty((*curves.shape[:2], *curves.shape[:2]))
    for table, own, row in zip(tables, coefficients, correlations, strict=True):
        damped = coefficients * np.vander(row, terms, increasing=True)[:, None]
        table[:] = (own @ damped.reshape(-1, terms).T).reshape(table.shape)
    return np.maximum(tables, 0)


def _weighted_hermite(points: Floats, weights: Floats, terms: int) -> Floats:
    """(terms, points): the orthonormal Hermite polynomials times the weights."""
    values = np.empty((terms, len(points)))
    values[0], values[1] = weights, weights * points
    for degree in range(2, terms):
        values[degree] = (
            points * values[degree - 1] - (degree - 1) ** 0.5 * values[degree - 2]
        ) / degree**0.5
    return values


def correlations_of(tables: Floats) -> Floats:
    """The Pearson correlation in each table; 0 where an item does not vary."""
    powers = np.arange(tables.shape[1])[:, None] ** np.arange(3.0)
    sums = np.einsum("jakb,ap,bq->pqjk", tables, powers, powers, optimize=True)
    moments = sums / np.maximum(sums[0, 0], 1e-300)
    variances = moments[2, 0] - moments[1, 0] ** 2
    scale = np.sqrt(np.maximum(variances * variances.T, 0))
    covariances = moments[1, 1] - moments[1, 0] * moments[0, 1]
    return np.divide(covariances, scale, np.zeros(scale.shape), where=scale > 1e-10)
