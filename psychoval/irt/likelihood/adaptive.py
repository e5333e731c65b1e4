"""Integration on nodes placed at each pattern's own posterior, where a shared grid would be too large."""

from dataclasses import dataclass

import numpy as np

from psychoval.irt.likelihood.grid import exponentiate
from psychoval.irt.likelihood.information import (
    Detail,
    Integral,
    complete_information,
    node_scores,
    slope_and_intercept_gradient,
    spread,
)
from psychoval.irt.likelihood.patterns import Boundaries, Patterns
from psychoval.numerics.quadrature import Rule
from psychoval.results import Floats, Ints


@dataclass(frozen=True, eq=False)
class AdaptiveNodes:
    rule: Rule
    axes: Floats
    placements: Floats  # (patterns, factors + 1, factors + 1): (theta, 1) = (point, 1) @ placement

    def integrate(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, detail: Detail | None
    ) -> Integral:
        """The item curves are in single precision, whose error is far below that of the rule."""
        points, factors = self.rule.points, slopes.shape[1]
        slots = _slots(patterns.boundaries)
        unit = np.column_stack([points, np.ones(len(points))])
        products = (unit[:, :, None] * unit[:, None, :]).reshape(len(unit), -1)
        single = unit.astype(np.float32)
        single_across = np.ascontiguousarray(single.T)
        log_weights = np.log(self.rule.weights) + 0.5 * (points**2).sum(axis=1)
        value = float(patterns.counts @ np.log(np.einsum("nff->nf", self.placements)).sum(axis=1))
        moments = np.empty((len(patterns.counts), 2, factors))
        sums = np.zeros((factors + 1, len(intercepts)))
        information = np.zeros(())
        for rows in patterns.blocks(len(points) * len(slots.item) // 3, least=1):
            counts, placement = patterns.counts[rows], self.placements[rows]
            # Only the active boundaries are evaluated: two for a graded item, however many it has.
            own = _first_active(patterns, rows)[:, slots.item] + slots.category_above - 1
            active = np.take_along_axis(patterns.active[rows], own, axis=1).astype(np.float32)
            coefficients = placement[..., :-1] @ slopes[slots.item].T
            coefficients[:, -1] += intercepts[own]
            normalisers, passing = slots.curves(single @ coefficients.astype(np.float32))
            # The prior and the tally together are a quadratic form in (point, 1).
            form = -0.5 * placement[..., :-1] @ placement[..., :-1].mT
            form[:, -1] += (placement[..., :-1] @ (patterns.tally[rows] @ slopes)[..., None])[..., 0]
            posterior = form.reshape(len(form), -1) @ products.T + log_weights
            posterior -= (normalisers @ active[..., None])[..., 0]
            peak = exponentiate(posterior)
            total = posterior.sum(axis=1)
            value += float(counts @ (peak + np.log(total)))
            posterior /= total[:, None]
            second = placement.mT @ (posterior @ products).reshape(form.shape) @ placement
            moments[rows, 0] = second[:, -1, :-1]
            moments[rows, 1] = (self.axes @ second[:, :-1, :-1] * self.axes).sum(axis=2)
            passed = placement.mT @ (single_across * posterior[:, None].astype(np.float32) @ passing)
            np.add.at(sums.T, own, passed.mT * (active * counts[:, None])[..., None])
            if detail:
                information = information + _information(
                    patterns, slopes, intercepts, rows, unit @ placement, posterior
                )
        tallied = (moments[:, 0].T * patterns.counts) @ patterns.tally
        gradient = slope_and_intercept_gradient(patterns.boundaries, tallied, sums)
        return Integral(value, gradient, information if detail else None, moments)


def _slots(boundaries: Boundaries) -> Boundaries:
    steps = boundaries.partial_credit
    return Boundaries(np.where(steps, boundaries.counts, np.minimum(boundaries.counts, 2)), steps)


def _first_active(patterns: Patterns, rows: slice) -> Ints:
    """(rows, items): where each item's slots start, so that they cover its active boundaries."""
    boundaries = patterns.boundaries
    last_start = boundaries.first + boundaries.counts - _slots(boundaries).counts
    positions = np.where(patterns.active[rows], np.arange(len(boundaries.item)), len(boundaries.item))
    return np.minimum(np.minimum.reduceat(positions, boundaries.first, axis=1), last_start)


def _information(
    patterns: Patterns,
    slopes: Floats,
    intercepts: Floats,
    rows: slice,
    design: Floats,
    posterior: Floats,
) -> Floats:
    boundaries, counts = patterns.boundaries, patterns.counts
    design = design.astype(np.float32)
    flat = design.reshape(-1, design.shape[-1])
    coefficients = np.vstack([slopes[boundaries.item].T, intercepts]).astype(np.float32)
    passing = boundaries.curves(flat @ coefficients)[1]
    weights = (posterior * counts[rows, None]).astype(np.float32)
    exposure = weights[..., None] * patterns.active[rows, None].astype(np.float32)
    complete = complete_information(boundaries, flat, passing, exposure.reshape(passing.shape))
    scores = node_scores(patterns, rows, design[..., :-1], passing.reshape(exposure.shape))
    return complete - spread(scores, posterior, counts[rows])[0]


def adapt(rule: Rule, axes: Floats, patterns: Patterns, slopes: Floats, intercepts: Floats) -> AdaptiveNodes:
    """Nodes at each pattern's posterior mode, scaled by the curvature there."""
    found = [_modes(patterns, rows, slopes, intercepts) for rows in patterns.blocks(len(intercepts))]
    centres, precisions = (np.concatenate(parts) for parts in zip(*found, strict=True))
    placements = np.pad(np.linalg.inv(np.linalg.cholesky(precisions)), [(0, 0), (0, 1), (0, 1)])
    placements[:, -1, :-1], placements[:, -1, -1] = centres, 1
    return AdaptiveNodes(rule, axes, placements)


def _modes(patterns: Patterns, rows: slice, slopes: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
    boundaries, factors = patterns.boundaries, slopes.shape[1]
    wide = slopes[boundaries.item]
    products = (wide[:, :, None] * wide[:, None, :]).reshape(len(wide), -1)
    active, pull = patterns.active[rows].astype(float), patterns.tally[rows] @ slopes
    theta, best, step = np.zeros((3, len(active), factors))
    height = np.full(len(active), -np.inf)
    precision = np.empty((len(active), factors, factors))
    for _ in range(50):
        normalisers, passing = boundaries.curves(theta @ wide.T + intercepts)
        value = ((pull - theta / 2) * theta).sum(axis=1) - (normalisers * active).sum(axis=1)
        curvature = passing * (1 - passing)
        for steps in boundaries.coupled:
            curvature[:, steps] += (
                2 * passing[:, steps] * ((1 - passing[:, steps]).cumsum(axis=2) - 1 + passing[:, steps])
            )
        rose = value >= height - 1e-9
        height[rose], best[rose] = value[rose], theta[rose]
        precision[rose] = ((curvature * active) @ products).reshape(precision.shape)[rose] + np.eye(factors)
        gradient = pull - theta - (passing * active) @ wide
        step = np.where(rose[:, None], np.linalg.solve(precision, gradient[..., None])[..., 0], step / 2)
        theta = best + step
        if np.abs(step).max() < 1e-3:
            break
    return theta, precision
