"""Integration on nodes placed at each pattern's own posterior, where a shared grid would be too large.

Each pattern has the rule in an orientation of its own, so the errors cancel over the patients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from psychoval.irt.likelihood.grid import exponentiate
from psychoval.irt.likelihood.information import (
    ROUGH,
    Detail,
    Integral,
    complete_information,
    node_scores,
    spread,
)
from psychoval.irt.likelihood.own_curves import Curves, Family, families_of
from psychoval.irt.likelihood.patterns import Patterns
from psychoval.numerics.quadrature import Rule, shells
from psychoval.results import Floats, Ints

LEAST_ROWS = 64


@dataclass(frozen=True, eq=False)
class AdaptiveNodes:
    """A frequent pattern has several copies, each turned its own way, or its error would not cancel."""

    rule: Rule
    information_rule: Rule  # may be coarser, as the information is dearer and needs fewer digits
    copies: Patterns
    families: list[Family]  # of the copies
    first_copy: Ints  # by pattern
    placements: Floats  # (copies, factors + 1, factors + 1): (theta, 1) = (point, 1) @ placement
    log_volumes: Floats  # by copy: the log of its placement's determinant

    def integrate(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, detail: Detail | None, single: bool
    ) -> Integral:
        """The item curves are always in single precision, whose error is far below that of the rule."""
        unit = _expanded(self.rule)[0].astype(np.float32)
        value = float(self.copies.counts @ self.log_volumes)
        by_slope, by_intercept = np.zeros(slopes.shape), np.zeros(len(intercepts))
        for rows, curves, posterior, log_marginals in self._posteriors(slopes, intercepts):
            counts = self.copies.counts[rows]
            value += float(counts @ log_marginals)
            weights = (posterior * counts).astype(np.float32)
            for own in curves:
                by_point, by_intercept_here = own.gradient(unit, weights)
                by_slope[own.family.items] += (by_point @ self._across[..., rows].mT).sum(axis=0)
                by_intercept[own.family.boundaries] += by_intercept_here
        gradient = np.concatenate([by_slope.T.ravel(), by_intercept])
        return Integral(value, gradient, self._information(detail, slopes, intercepts) if detail else None)

    def moments(self, patterns: Patterns, slopes: Floats, intercepts: Floats, axes: Floats) -> Floats:
        second = self.mean_products(slopes, intercepts)
        squares = (axes @ second[:, :-1, :-1] * axes).sum(axis=2)
        moments = np.stack([second[:, -1, :-1], squares], axis=1) * self.copies.counts[:, None, None]
        return np.add.reduceat(moments, self.first_copy) / patterns.counts[:, None, None]

    def mean_products(self, slopes: Floats, intercepts: Floats) -> Floats:
        """By copy, the posterior mean of the products of (theta, 1)."""
        products = _expanded(self.rule)[1]
        means = np.vstack(
            [posterior.T @ products for _, _, posterior, _ in self._posteriors(slopes, intercepts)]
        )
        return self.placements.mT @ means.reshape(self.placements.shape) @ self.placements

    @cached_property
    def _across(self) -> Floats:
        """(factors + 1, factors, copies): the placements, with the long axis last."""
        return np.ascontiguousarray(self.placements[..., :-1].transpose(1, 2, 0), dtype=np.float32)

    @cached_property
    def _prior(self) -> Floats:
        """By copy: the log of the prior as a quadratic form in (point, 1)."""
        placements = self.placements[..., :-1].copy()
        return -0.5 * (placements @ placements.mT.copy()).reshape(len(placements), -1)

    def _posteriors(
        self, slopes: Floats, intercepts: Floats
    ) -> Iterator[tuple[slice, list[Curves], Floats, Floats]]:
        """For each run of copies: their item curves, posteriors (nodes, copies) and log-likelihoods."""
        unit, products, log_weights = _expanded(self.rule)
        unit = unit.astype(np.float32)
        for rows in self.copies.blocks(len(unit) * len(slopes) // 2, least=LEAST_ROWS):
            curves = [
                family.curves(rows, unit, self._across[..., rows], slopes, intercepts)
                for family in self.families
            ]
            posterior = products @ self._prior[rows].T + log_weights[:, None]
            for own in curves:
                posterior += own.log_likelihood
            peak = exponentiate(posterior, axis=0)
            total = posterior.sum(axis=0)
            posterior /= total
            yield rows, curves, posterior, peak + np.log(total)

    def _information(self, detail: Detail, slopes: Floats, intercepts: Floats) -> Floats:
        rule = _rule(slopes.shape[1], -1) if detail == ROUGH else self.information_rule
        copies, boundaries = self.copies, self.copies.boundaries
        unit, products, log_weights = _expanded(rule)
        coefficients = np.vstack([slopes[boundaries.item].T, intercepts]).astype(np.float32)
        size = slopes.size + len(intercepts)
        information = np.zeros((size, size))
        for rows in copies.blocks(len(unit) * size // 6, least=max(1, 8 * size // len(unit))):
            design = (unit @ self.placements[rows]).astype(np.float32)
            flat, active = design.reshape(-1, design.shape[-1]), copies.active[rows].astype(np.float32)
            normalisers, passing = boundaries.curves(
                (flat @ coefficients).reshape(len(design), len(unit), -1)
            )
            posterior = self._prior[rows] @ products.T + log_weights
            posterior += (design[..., :-1] @ (copies.tally[rows] @ slopes)[..., None])[..., 0]
            posterior -= (normalisers @ active[..., None])[..., 0]
            exponentiate(posterior)
            weights = posterior * (copies.counts[rows] / posterior.sum(axis=1))[:, None]
            exposure = (weights.astype(np.float32)[..., None] * active[:, None]).reshape(len(flat), -1)
            information += complete_information(boundaries, flat, passing.reshape(exposure.shape), exposure)
            scores = node_scores(copies, rows, design[..., :-1], passing)
            information -= spread(scores, posterior, copies.counts[rows])[0]
        return information


def _expanded(rule: Rule) -> tuple[Floats, Floats, Floats]:
    """(point, 1), its products with itself, and the log-weights for an integrand with no normal factor."""
    unit = np.column_stack([rule.points, np.ones(len(rule.points))])
    products = (unit[:, :, None] * unit[:, None, :]).reshape(len(unit), -1)
    return unit, products, np.log(rule.weights) + 0.5 * (rule.points**2).sum(axis=1)


def nanoseconds(patterns: Patterns, factors: int, level: int) -> float:
    """About what one evaluation takes."""
    boundaries = patterns.boundaries
    a_node = (
        40
        + np.where(
            boundaries.partial_credit, 12 * boundaries.counts, 4 * np.minimum(boundaries.counts, 2)
        ).sum()
    )
    a_copy = 4000 + 100 * len(patterns.passes) + len(_rule(factors, level).points) * a_node
    return float(_copies_needed(patterns).sum() * a_copy)


def _copies_needed(patterns: Patterns) -> Ints:
    return np.ceil(patterns.counts / (2 * patterns.counts.min())).astype(int)


def _rule(factors: int, level: int) -> Rule:
    if level < 0:
        return shells(factors, 3, 2, 1)
    return shells(factors, 7 if level else 5, 3 + 2 * level, max(level, 1))


def adapt(level: int, patterns: Patterns, slopes: Floats, intercepts: Floats) -> AdaptiveNodes:
    """Nodes with each posterior's mode and curvature or, above the first level, its mean and covariance."""
    found = [_modes(patterns, rows, slopes, intercepts, level) for rows in patterns.blocks(len(intercepts))]
    centres, precisions = (np.concatenate(parts) for parts in zip(*found, strict=True))
    factors, times = slopes.shape[1], _copies_needed(patterns)
    source, first = np.arange(len(times)).repeat(times), times.cumsum() - times
    copies = patterns.taken(source, (patterns.counts / times)[source])
    turns = _turns(copies, np.arange(len(source)) - first[source], factors)
    families = families_of(copies)

    def placed(level: int, centres: Floats, covariances: Floats) -> AdaptiveNodes:
        roots = np.linalg.cholesky(covariances)
        log_volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        placements = np.pad(turns @ roots.mT, [(0, 0), (0, 1), (0, 1)])
        placements[:, -1, :-1], placements[:, -1, -1] = centres, 1
        rules = _rule(factors, level), _rule(factors, level - (level > 1))
        return AdaptiveNodes(*rules, copies, families, first, placements, log_volumes)

    # A posterior's tails are heavier than its curvature at the mode suggests.
    covariances = 1.08 * np.linalg.inv(precisions)[source]
    nodes = placed(min(level, 0), centres[source], covariances)
    if level <= 0:
        return nodes
    second = nodes.mean_products(slopes, intercepts)
    means = second[:, -1, :-1]
    variances = second[:, :-1, :-1] - means[:, :, None] * means[:, None]
    # Halfway between the two serves lopsided posteriors best, and is always positive definite.
    return placed(level, means, 0.5 * variances + 0.46 * covariances)


def _turns(copies: Patterns, number: Ints, factors: int) -> Floats:
    """Rotations as if at random, drawn from the answers alone: no patient's result depends on another's."""
    items, rng = copies.tally.shape[1], np.random.default_rng(0)
    by_answer = rng.random((items + copies.active.shape[1], factors**2))
    uniform = (number[:, None] + 1) * rng.random(factors**2)
    for rows in copies.blocks(len(by_answer)):
        uniform[rows] += np.hstack([copies.tally[rows], copies.active[rows]]) @ by_answer
    return np.linalg.qr(ndtri((uniform % 1).clip(1e-12)).reshape(-1, factors, factors))[0]


def _modes(
    patterns: Patterns, rows: slice, slopes: Floats, intercepts: Floats, level: int
) -> tuple[Floats, Floats]:
    """With the curvatures there. Scores, on the finer levels, must not depend on the rows beside them."""
    boundaries, factors = patterns.boundaries, slopes.shape[1]
    kind, last_step, slack = (float, 1e-3, 1e-9) if level > 1 else (np.float32, 0.05, 1e-3)
    wide, intercepts = slopes[boundaries.item].astype(kind), intercepts.astype(kind)
    products = (wide[:, :, None] * wide[:, None, :]).reshape(len(wide), -1)
    active, pull = patterns.active[rows].astype(kind), patterns.tally[rows] @ slopes
    theta, best, step = np.zeros((3, len(active), factors))
    height = np.full(len(active), -np.inf)
    precision = np.empty((len(active), factors, factors))
    for _ in range(50):
        normalisers, passing = boundaries.curves(theta.astype(kind) @ wide.T + intercepts)
        value = ((pull - theta / 2) * theta).sum(axis=1) - np.vecdot(normalisers, active)
        curvature = passing * (1 - passing)
        for steps in boundaries.coupled:
            curvature[:, steps] += (
                2 * passing[:, steps] * ((1 - passing[:, steps]).cumsum(axis=2) - 1 + passing[:, steps])
            )
        rose = value >= height - slack
        height[rose], best[rose] = value[rose], theta[rose]
        precision[rose] = ((curvature * active) @ products).reshape(precision.shape)[rose] + np.eye(factors)
        gradient = pull - theta - (passing * active) @ wide
        step = np.where(rose[:, None], np.linalg.solve(precision, gradient[..., None])[..., 0], step / 2)
        theta = best + step
        if np.abs(step).max() < last_step:
            break
    return theta, precision
