"""Observed information by Louis's identity: complete information less the posterior variance of the score."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from psychoval.irt.likelihood.patterns import Boundaries, Patterns
from psychoval.results import Floats, Ints


class Detail(NamedTuple):
    """How carefully to take the posterior variance of the score."""

    cutoff: float  # nodes below this share of a pattern's most probable node are passed over
    patterns: int  # about how many patterns are used


ROUGH = Detail(1e-2, 1000)  # enough to steer by
SAMPLED = Detail(1e-3, 2000)  # enough to choose by
EXACT = Detail(1e-6, 10**9)


@dataclass
class Integral:
    """The part of the log-likelihood that depends on theta."""

    value: float
    gradient: Floats
    information: Floats | None


def slope_and_intercept_gradient(boundaries: Boundaries, tallied: Floats, passing: Floats) -> Floats:
    """From the posterior sums of theta x tally (factors, items) and (theta, 1) x passing x active."""
    slopes = tallied - np.add.reduceat(passing[:-1], boundaries.first, axis=1)
    return np.concatenate([slopes.ravel(), -passing[-1]])


def complete_information(boundaries: Boundaries, design: Floats, passing: Floats, exposure: Floats) -> Floats:
    """What the information would be if theta were seen.

    By node: `design` is (theta, 1), and `exposure` the posterior count of answers that each boundary is
    active in.
    """
    width, count = design.shape[1], len(boundaries.item)
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1).T
    lower = upper = np.arange(count)
    covariance = passing * (1 - passing) * exposure
    for steps in boundaries.coupled:
        low, high = (steps[:, side].ravel() for side in np.triu_indices(steps.shape[1], 1))
        # Counted twice, as the matrix is made symmetric by averaging.
        covariance = np.hstack([covariance, 2 * passing[:, high] * (1 - passing[:, low]) * exposure[:, low]])
        lower, upper = np.r_[lower, low], np.r_[upper, high]
    items = len(boundaries.counts)
    position = np.arange(width)[:, None] * items + boundaries.item
    position[-1] = (width - 1) * items + np.arange(count)
    size = (width - 1) * items + count
    cells = position[:, None, lower] * size + position[None, :, upper]
    half = np.bincount(cells.ravel(), (products @ covariance).ravel(), size * size).reshape(size, size)
    return (half + half.T) / 2


def node_scores(patterns: Patterns, rows: Ints | slice, theta: Floats, passing: Floats) -> Floats:
    """(rows, nodes, parameters): minus the score at each row's own nodes, less terms free of theta.

    Single precision is ample, as the scores are centred before they are multiplied.
    """
    items, factors = patterns.tally.shape[1], theta.shape[-1]
    scores = np.empty((*passing.shape[:2], factors * items + passing.shape[2]), dtype=np.float32)
    expected = passing * patterns.active[rows, None, :].astype(np.float32)
    scores[..., factors * items :] = expected
    if expected.shape[-1] > items:
        expected = expected.reshape(-1, expected.shape[-1]) @ patterns.boundaries.membership
        expected = expected.reshape(len(scores), -1, items)
    expected -= patterns.tally[rows, None, :].astype(np.float32)
    for factor in range(factors):
        np.multiply(
            expected, theta[..., factor, None], out=scores[..., factor * items : (factor + 1) * items]
        )
    return scores


def spread(scores: Floats, posterior: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The summed posterior covariance of the scores, which are overwritten, and each row's mean score."""
    weights = (posterior / posterior.sum(axis=1, keepdims=True)).astype(np.float32)
    means = weights[:, None, :] @ scores
    scores -= means
    scores *= np.sqrt(weights * counts[:, None].astype(np.float32))[..., None]
    flat = scores.reshape(-1, scores.shape[-1])
    return flat.T @ flat, means[:, 0]


def alike_spread(patterns: Patterns, rows: Ints, theta: Floats, passing: Floats, posterior: Floats) -> Floats:
    """The summed covariance for rows with every boundary active, from the `posterior` (nodes, rows).

    Their scores are the same curves of theta less theta x tally, so the mean products are sums over nodes.
    """

    def by_factor(theta: Floats, by_item: Floats) -> Floats:
        return (theta[:, :, None] * by_item[:, None]).reshape(len(theta), -1)

    theta, tally, counts = theta.astype(float), patterns.tally[rows].astype(float), patterns.counts[rows]
    curves = np.hstack([by_factor(theta, passing @ patterns.boundaries.membership), passing])
    shares = posterior / posterior.sum(axis=0, dtype=float)
    (factors, items), counted = (theta.shape[1], tally.shape[1]), tally * counts[:, None]
    slopes = slice(factors * items)
    total = curves.T @ (curves * (shares @ counts)[:, None])
    across = by_factor(theta, shares @ counted).T @ curves
    total[slopes] -= across
    total[:, slopes] -= across.T
    squares = by_factor(shares.T @ by_factor(theta, theta), counted).T @ tally
    total[slopes, slopes] += (
        squares.reshape(factors, factors, items, items).swapaxes(1, 2).reshape(slopes.stop, -1)
    )
    means = shares.T @ curves
    means[:, slopes] -= by_factor(shares.T @ theta, tally)
    means *= np.sqrt(counts)[:, None]
    return total - means.T @ means


def likely_nodes(posterior: Floats, cutoff: float) -> tuple[Ints, Floats, Ints]:
    """Each row's nodes above the cutoff and their weights, padded with zero weights, and how many it has."""
    likely = posterior > cutoff
    sizes = np.count_nonzero(likely, axis=1)
    used = np.arange(sizes.max(initial=0)) < sizes[:, None]
    nodes, weights = np.zeros(used.shape, dtype=int), np.zeros(used.shape)
    cells = np.flatnonzero(likely)
    nodes[used], weights[used] = cells % posterior.shape[1], posterior.ravel()[cells]
    return nodes, weights, sizes


def similar_rows(sizes: Ints, width: int) -> list[tuple[Ints, int]]:
    """Batches of rows with about as many nodes each, small enough for the cache, and their width."""
    if len(sizes) * sizes.max() * width < 100_000:
        return [(np.arange(len(sizes)), sizes.max())]
    order = np.argsort(sizes, kind="stable")
    batch = sizes[order].cumsum() // max(150_000 // width, 2 * width)
    return [
        (rows, sizes[rows[-1]]) for rows in np.split(order, np.flatnonzero(np.diff(batch)) + 1) if len(rows)
    ]
