"""Item curves at nodes that differ by pattern, in single precision. Arrays are (nodes, items, patterns).

`unit` holds (point, 1) for each node, and `across` (factors + 1, factors, patterns) turns it into theta.
"""

from dataclasses import dataclass

import numpy as np

from psychoval.irt.likelihood.patterns import Patterns
from psychoval.results import Bools, Floats

LARGEST_LOGIT = 80


@dataclass(frozen=True, eq=False)
class Family:
    """The items, and their boundaries, whose curves are found in one way."""

    items: Bools
    boundaries: Bools
    patterns: Patterns  # on these items
    graded: bool

    def curves(
        self, rows: slice, unit: Floats, across: Floats, slopes: Floats, intercepts: Floats
    ) -> "Curves":
        linear = slopes[self.items].astype(np.float32) @ across
        kind = AdjacentCurves if self.graded else AllCurves
        return kind(self, rows, unit, linear, intercepts[self.boundaries])


def families_of(patterns: Patterns) -> list[Family]:
    boundaries = patterns.boundaries
    graded = (boundaries.counts > 1) & ~boundaries.partial_credit
    return [
        Family(items, items[boundaries.item], patterns.on(items), items is graded)
        for items in (graded, ~graded)
        if items.any()
    ]


def _at_nodes(unit: Floats, coefficients: Floats) -> Floats:
    return (unit @ coefficients.reshape(len(coefficients), -1)).reshape(len(unit), *coefficients.shape[1:])


class AllCurves:
    """For binary and partial credit items, where an answer involves every boundary."""

    def __init__(self, family: Family, rows: slice, unit: Floats, linear: Floats, intercepts: Floats) -> None:
        self.family, patterns = family, family.patterns
        self.tally = patterns.tally[rows].T.astype(np.float32, order="C")
        self.active = patterns.active[rows].T.astype(np.float32, order="C")
        coefficients = linear.take(patterns.boundaries.item, axis=1)
        coefficients[-1] += intercepts[:, None]
        normalisers, passing = patterns.boundaries.curves(_at_nodes(unit, coefficients).mT)
        self.passing = passing.mT
        self.log_likelihood = unit @ (linear * self.tally).sum(axis=1)
        self.log_likelihood -= np.einsum("qnb,bn->qn", normalisers, self.active)

    def gradient(self, unit: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """By the coefficients of `linear`, and by the intercepts."""
        self.passing *= weights[:, None]
        passed = _at_nodes(unit.T, self.passing) * self.active
        expected = self.family.patterns.boundaries.membership.T @ passed
        return (unit.T @ weights)[:, None] * self.tally - expected, -passed[-1].sum(axis=1, dtype=float)


class AdjacentCurves:
    """For graded items, where an answer involves only the boundaries on either side of it.

    The near boundary is the one below, or for the lowest category the one above. With `odds` against the
    answer's side of it, the likelihood is in proportion to 1 / ((1 + odds) (1 + exp(-gap) / odds)).
    """

    def __init__(self, family: Family, rows: slice, unit: Floats, linear: Floats, intercepts: Floats) -> None:
        self.family, boundaries = family, family.patterns.boundaries
        categories = family.patterns.categories[rows].T.copy()
        self.lowest, passed = categories == 0, categories > 0
        self.signs = self.lowest.astype(np.float32) - passed
        self.near = boundaries.first[:, None] + np.maximum(categories - 1, 0)
        near = intercepts[self.near]
        linear[-1] += near
        linear *= self.signs
        linear[-1][categories < 0] = -LARGEST_LOGIT
        odds = _at_nodes(unit, linear)
        np.exp(odds.clip(-LARGEST_LOGIT, LARGEST_LOGIT, out=odds), out=odds)
        ratios = np.zeros(len(intercepts), np.float32)
        ratios[boundaries.ordered] = np.exp(np.diff(intercepts)[boundaries.ordered])
        self.far_factor = ratios[self.near] * passed / odds
        self.far_factor += 1
        odds += 1
        self.near_factor = odds
        logs = self.near_factor * self.far_factor
        # The passed intercepts are taken out, as `log_likelihood` adds them for every kind of node.
        self.log_likelihood = -np.log(logs, out=logs).sum(axis=1) - (near * passed).sum(axis=0)

    def gradient(self, unit: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """By the coefficients of `linear`, and by the intercepts."""
        near = np.divide(weights[:, None], self.near_factor, out=self.near_factor)
        far = np.divide(weights[:, None], self.far_factor, out=self.far_factor)
        near -= far
        counts, by_far, by_point = weights.sum(axis=0), far.sum(axis=0), _at_nodes(unit.T, near)
        size, places = len(self.family.patterns.passes), self.near.ravel()
        by_near = self.signs * (by_point[-1] + by_far) - counts * self.lowest
        by_intercept = np.bincount(places, by_near.ravel(), size).astype(float, copy=False)
        by_intercept[1:] += np.bincount(places, (by_far - counts).ravel(), size)[:-1]
        return by_point * self.signs, by_intercept


Curves = AllCurves | AdjacentCurves
