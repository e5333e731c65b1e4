"""The moments behind C2: their covariance and their derivatives under the model.

The moments are the share of answers above each boundary, then for each pair of items the mean product of
their categories, centred on the model's means.
"""

import numpy as np
from scipy.linalg import blas

from psychoval.diagnostics.population import population_rule
from psychoval.irt.likelihood.patterns import Boundaries, collapse
from psychoval.results import Floats, Ints


class Moments:
    """Conditional moments at the nodes. Slopes are on independent standard normal factors."""

    def __init__(self, boundaries: Boundaries, slopes: Floats, intercepts: Floats, pairs: Ints) -> None:
        self.boundaries, self.pairs = boundaries, pairs
        weighted = slopes * np.sqrt(boundaries.peak_information(intercepts))[:, None]
        total = weighted.T @ weighted
        # No more than four items enter any one product.
        sharpest = 4 * (weighted**2).sum(axis=1).max() / max(np.linalg.eigvalsh(total)[-1], 1e-9)
        self.points, self.weights = population_rule(np.eye(len(total)) + total * min(1, sharpest))
        logits = self.points @ slopes[boundaries.item].T + intercepts
        self.passing = np.ascontiguousarray(boundaries.curves(logits)[1].T)
        means = np.add.reduceat(self.passing, boundaries.first)
        self.centred = means - (means @ self.weights)[:, None]
        self.size = len(intercepts) + pairs.shape[1]

    def _item(self, item: int) -> tuple[Ints, Ints, Ints, Floats, Floats]:
        """Its boundaries, the rows of its pairs and their other items; then, given theta, the covariance of
        each of its indicators with its category, and that of its indicators averaged over theta."""
        own = self.boundaries.first[item] + np.arange(self.boundaries.counts[item])
        side, rows = np.nonzero(self.pairs == item)
        passing = self.passing[own]
        steps = np.arange(len(own))
        higher = np.maximum.outer(steps, steps)
        with_category = passing[higher].sum(axis=1) - passing * passing.sum(axis=0)
        within = (passing @ self.weights)[higher] - (passing * self.weights) @ passing.T
        return own, len(self.passing) + rows, self.pairs[1 - side, rows], with_category, within

    def covariance(self) -> Floats:
        """For one patient. Only the lower triangle is filled."""
        result = np.zeros((self.size, self.size), order="F")
        first, second = self.pairs
        mean = np.concatenate(
            [self.passing @ self.weights, (self.centred * self.weights @ self.centred.T)[first, second]]
        )
        for start in range(0, len(self.weights), 512):
            nodes = slice(start, start + 512)
            centred = self.centred[:, nodes]
            given = np.vstack([self.passing[:, nodes], centred[first] * centred[second]]) - mean[:, None]
            given *= np.sqrt(self.weights[nodes])
            result = blas.dsyrk(1, given.T, 1, result, trans=1, lower=1, overwrite_c=1)
        # Given theta, two moments covary only through an item that they share.
        variances = np.empty(self.centred.shape)
        for item in range(len(variances)):
            own, rows, others, with_category, within = self._item(item)
            variances[item] = with_category.sum(axis=0)
            partners = self.centred[others] * self.weights
            result[np.ix_(own, own)] += within
            result[np.ix_(rows, own)] += partners @ with_category.T
            result[np.ix_(rows, rows)] += (partners * variances[item]) @ self.centred[others].T
        rows = np.arange(len(self.passing), self.size)
        result[rows, rows] += (variances * self.weights @ variances.T)[first, second]
        return result

    def jacobian(self) -> Floats:
        """(slopes factor by factor, then intercepts; moments)."""
        items, factors = len(self.centred), self.points.shape[1]
        by_slope = np.zeros((factors, items, self.size))
        by_intercept = np.zeros((len(self.passing), self.size))
        for item in range(items):
            own, rows, others, rate, within = self._item(item)
            if not self.boundaries.partial_credit[item]:
                rate = self.passing[own] * (1 - self.passing[own])
                within = np.diag(rate @ self.weights)
            rate = rate * self.weights
            by_intercept[np.ix_(own, own)] = within
            by_intercept[np.ix_(own, rows)] = rate @ self.centred[others].T
            by_slope[:, item, own] = (rate @ self.points).T
            by_slope[:, item, rows] = (self.points.T * rate.sum(axis=0)) @ self.centred[others].T
        return np.vstack([by_slope.reshape(-1, self.size), by_intercept])

    def joint_counts(self, patterns: Ints, counts: Floats) -> Floats:
        """For each two moments, how many patients have both."""
        answered, _, kind = collapse(patterns >= 0)
        roots = np.sqrt(np.bincount(kind, counts)).astype(np.float32)
        first, second = (np.r_[self.boundaries.item, side] for side in self.pairs)
        result = np.zeros((self.size, self.size), order="F")
        for start in range(0, len(roots), 2048):
            seen = answered[start : start + 2048]
            block = (seen[:, first] & seen[:, second]) * roots[start : start + 2048, None]
            result += (block.T @ block).T
        return result
