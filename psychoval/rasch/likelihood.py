"""The likelihood of the answers given each patient's total.

An item's categories have the probabilities exp(k theta + w_k), rescaled; w is minus infinity for a category
that it lacks. The chance of a total is read from the product of the items' characteristic functions. Its
logarithm is one matrix product for all patients, so a thousand patterns of missing answers cost no more than
a thousand totals, where the sum-score recursion would run once for each pattern.
"""

from dataclasses import dataclass

import numpy as np

from psychoval.irt.likelihood.patterns import collapse
from psychoval.numerics.optimiser import Point
from psychoval.results import Floats, Ints

ROUNDING = 1e-14
REACH = 7.0  # standard errors between the thetas at which totals are evaluated
BLOCK = 2_000_000  # numbers in a temporary array


@dataclass(frozen=True, eq=False)
class Totals:
    """The distinct pairs of a set of answered items and a total, and how often each category was chosen."""

    answered: Floats  # (pairs, items), 0 or 1
    totals: Ints
    counts: Floats
    of_row: Ints
    chosen: Ints  # (items, categories)

    @classmethod
    def of(cls, scores: Ints, width: int) -> "Totals":
        """`scores` are (rows, items), from 0; -1 is missing."""
        given, totals = scores >= 0, scores.clip(0).sum(axis=1, dtype=int)
        sets = 0 if given.all() else collapse(given)[2]
        _, first, of_row, counts = np.unique(
            sets * width * scores.shape[1] + totals,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        return cls(
            given[first].astype(float), totals[first], counts.astype(float), of_row, tally(scores, width)
        )


def tally(scores: Ints, width: int) -> Ints:
    """(items, categories)."""
    return np.array([np.bincount(column + 1, minlength=width + 1)[1:] for column in scores.T])


def curves(weights: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """Probabilities (items, categories, points) and the logarithms of their normalisers (items, points)."""
    logs = weights[:, :, None] + np.arange(weights.shape[1])[:, None] * theta
    peak = logs.max(axis=1)
    probabilities = np.exp(logs - peak[:, None])
    sums = probabilities.sum(axis=1)
    return probabilities / sums[:, None], peak + np.log(sums)


def moments(probabilities: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each item's score, (items, points)."""
    scores = np.arange(probabilities.shape[1], dtype=float)
    mean = scores @ probabilities
    return mean, (scores**2 @ probabilities - mean**2).clip(1e-300)


def span(weights: Floats) -> tuple[float, float]:
    """A range of theta that holds the measure of every total."""
    scores = np.arange(weights.shape[1])
    first, second = np.nonzero(scores[:, None] < scores)
    with np.errstate(invalid="ignore"):
        crossings = (weights[:, first] - weights[:, second]) / (second - first)
    crossings, margin = crossings[np.isfinite(crossings)], np.log(len(weights)) + 2
    return crossings.min() - margin, crossings.max() + margin


def log_likelihood(weights: Floats, data: Totals) -> Point:
    """With its gradient and information in the flattened `weights`, which are (items, categories)."""
    items, width = weights.shape
    # Any theta gives the same likelihood, but only one that makes the total likely keeps its precision.
    grid = np.linspace(*span(weights), 60 + items)
    probabilities, normalisers = curves(weights, grid)
    sd = np.sqrt(moments(probabilities)[1].sum(axis=0))
    distance = np.cumsum(sd) * (grid[1] - grid[0])
    count = int(distance[-1] / REACH) + 1
    points = distance.searchsorted((np.arange(count) + 0.5) * distance[-1] / count)
    kernel = data.totals[:, None] * grid[points] - data.answered @ normalisers[:, points]
    nearest = kernel.argmax(axis=1)
    value = weights[data.chosen > 0] @ data.chosen[data.chosen > 0] + data.counts @ kernel.max(axis=1)
    expected, information = np.zeros(weights.size), np.zeros((weights.size, weights.size))
    for place in np.unique(nearest):
        rows, point = np.flatnonzero(nearest == place), points[place]
        part = _given_totals(
            probabilities[:, :, point], sd[point], data.answered[rows], data.totals[rows], data.counts[rows]
        )
        if part is None:
            return Point(weights.ravel(), -np.inf, expected)
        value, expected, information = value - part[0], expected + part[1], information + part[2]
    return Point(weights.ravel(), float(value), data.chosen.ravel() - expected, information)


def _given_totals(
    probabilities: Floats, sd: float, answered: Floats, totals: Ints, counts: Floats
) -> tuple[float, Floats, Floats] | None:
    """Summed over patients: the log-probability of the total, and given it the categories' two moments."""
    items, width = probabilities.shape
    # Totals a period apart are confused. By Bernstein's inequality, the farther has a chance below exp(-30).
    tail = 10 * width + np.sqrt(100 * width**2 + 60 * sd**2) + REACH * sd
    half = int(min(items * (width - 1) + 1, tail)) // 2
    angles = np.arange(half + 1) * (2 * np.pi / (2 * half + 1))
    waves = probabilities[:, :, None] * np.exp(1j * np.arange(width)[:, None] * angles)
    characteristic = waves.sum(axis=1)
    characteristic[characteristic == 0] = ROUNDING**2
    terms = np.exp(
        (answered @ np.log(characteristic).view(float)).view(complex) - 1j * totals[:, None] * angles
    )
    terms[:, 1:] *= 2  # for the negative angles
    sums = terms.real.sum(axis=1)
    if sums.min() < 1e3 * ROUNDING:
        return None
    felt = np.abs(terms).max(axis=0) > ROUNDING
    terms = np.ascontiguousarray(terms[:, felt] / sums[:, None])
    shares = np.ascontiguousarray((waves / characteristic[:, None])[:, :, felt])
    flat = shares.reshape(items * width, -1)
    means = (terms.view(float) @ flat.conj().view(float).T) * answered.repeat(width, axis=1)

    item = np.arange(items).repeat(width)
    upper = _products(shares, terms * counts[:, None], answered) * (item[:, None] < item)
    expected = counts @ means
    covariance = upper + upper.T + np.diag(expected) - (means.T * counts) @ means
    return float(counts @ np.log(sums / (2 * half + 1))), expected, covariance


def _products(shares: np.ndarray, terms: np.ndarray, answered: Floats) -> Floats:
    """How often two categories are expected together; right only where the first's item is the earlier."""
    items, width, angles = shares.shape
    if answered.all():
        flat = shares.reshape(-1, angles)
        return flat.conj().view(float) @ (flat * terms.sum(axis=0)).view(float).T
    products = np.zeros((items, width, items * width))
    step = max(1, BLOCK // (items * max(len(terms), width * angles)))
    for first in range(0, items, step):
        own, later = slice(first, first + step), slice(first, None)
        both = (answered[:, own, None] * answered[:, None, later]).reshape(len(terms), -1)
        pairs = (both.T @ terms.view(float)).view(complex).reshape(-1, items - first, 1, angles)
        others = (pairs * shares[later]).reshape(len(pairs), -1, angles)
        products[own, :, first * width :] = shares[own].conj().view(float) @ others.view(float).swapaxes(1, 2)
    return products.reshape(items * width, -1)
