"""The maximum of the marginal likelihood, on as many nodes as it takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from psychoval.errors import ModelError
from psychoval.longitudinal.marginal import Block, Conditional, Density, find_peak, integrate, symmetric_rule
from psychoval.longitudinal.population import Population
from psychoval.longitudinal.trajectories import Trajectory
from psychoval.numerics.optimiser import Objective, Point, ascend, invert, line_search
from psychoval.numerics.quadrature import Rule, hermite
from psychoval.results import Floats

ORDERS = {1: (7, 15, 31, 61), 2: (5, 9, 15, 25), 3: (5, 7, 11), 4: (4, 6, 8), 5: (4, 5)}
MOST_NODES = 20_000
GAIN_LEFT = 1e-4  # in log-likelihood: the estimates are within 0.015 SE of the maximum
NO_LOSS = 1e-3  # a variance whose removal costs less is zero


class Likelihood:
    """One model on one data set. It remembers the patients' modes, from which the next search starts."""

    def __init__(
        self,
        trajectory: Trajectory,
        density: Density,
        population: Population,
        blocks: Sequence[Block],
        linear_normal: bool,
    ) -> None:
        self.trajectory, self.density, self.population, self.blocks = trajectory, density, population, blocks
        self.linear_normal = linear_normal
        self.modes = [np.zeros((len(population.effects), len(block.patients))) for block in blocks]
        self.subjects = sum(len(block.patients) for block in blocks)
        self.cross_product = np.eye(len(population.names))
        self._best = -np.inf

    def of(self, population: Population) -> "Likelihood":
        return Likelihood(self.trajectory, self.density, population, self.blocks, self.linear_normal)

    def conditional(self, x: Floats) -> Conditional:
        return Conditional(self.trajectory, self.density, self.population, *self.population.unpack(x))

    def rules(self, nodes: int | None) -> list[Rule | None]:
        """From coarse to fine."""
        count = len(self.population.effects)
        if not count or (self.linear_normal and not any(e.lognormal for e in self.population.effects)):
            return [None]
        if nodes:
            return [hermite(count, nodes)]
        return [symmetric_rule(count, 5), *(hermite(count, order) for order in ORDERS[count])]

    def __call__(self, rule: Rule | None, x: Floats) -> Point:
        with np.errstate(all="ignore"):
            model = self.conditional(x)
            try:
                parts = [integrate(model, b, rule, m) for b, m in zip(self.blocks, self.modes, strict=True)]
            except np.linalg.LinAlgError:
                return Point(x, -np.inf, np.zeros_like(x))
            value = float(sum(part.value.sum() for part in parts))
            scores = self.population.jacobian(x) @ np.hstack([part.scores for part in parts])
            cross_product = scores @ scores.T
        if not np.isfinite(value + cross_product.sum()):
            return Point(x, -np.inf, np.zeros_like(x))
        if value > self._best - 2:  # a wild trial step must not spoil the next start
            self.modes, self.cross_product, self._best = [part.mode for part in parts], cross_product, value
        return Point(x, value, scores.sum(axis=1))

    def modes_at(self, x: Floats) -> Floats:
        """(effects, patients)."""
        model, modes = self.conditional(x), np.empty((len(self.population.effects), self.subjects))
        for block, start in zip(self.blocks, self.modes, strict=True):
            with np.errstate(all="ignore"):
                modes[:, block.patients] = find_peak(model, block, start, 1e-6).mode if len(modes) else start
        return modes

    def tolerance(self) -> float:
        """How closely two rules must agree. The error grows with the patients, and so may this."""
        return max(0.025, 2.5e-5 * self.subjects)

    def accurate_value(self, x: Floats, nodes: int | None) -> float:
        value = np.inf
        for rule in self.rules(nodes):
            coarser, value = value, self(rule, x).value
            if abs(value - coarser) < 4 * self.tolerance():
                break
        return value


@dataclass(frozen=True, eq=False)
class Maximum:
    """`likelihood` is that of the model without the variances that ended at zero."""

    likelihood: Likelihood
    point: Point
    inverse: Floats  # of the information
    problem: str | None = None  # why it is no maximum
    nodes: int = 1
    quadrature_error: float = 0.0  # in log-likelihood: the change from the rule before


def maximise(likelihood: Likelihood, nodes: int | None) -> Maximum:
    point = likelihood(likelihood.rules(nodes)[0], likelihood.population.start)
    if point.value == -np.inf:
        raise ModelError(
            "The scores are impossible under this model at its starting values. Check that the link belongs "
            "to this scale."
        )
    found = _settle(Maximum(likelihood, point, _first_inverse(likelihood)), nodes, 0)
    level = 1
    while level < len(rules := found.likelihood.rules(nodes)):
        rule, coarse = rules[level], found.point
        objective = partial(found.likelihood, rule)
        point = objective(coarse.x)
        error, moved = abs(point.value - coarse.value), point.gain(found.inverse)
        if found.problem or moved > 0.05:
            found = _settle(replace(found, point=point), nodes, level)
        else:  # too close for the information to change
            point = ascend(objective, point, found.inverse, 5 * GAIN_LEFT, 10)[0]
            found = replace(found, point=point)
            if point.gain(found.inverse) > 10 * GAIN_LEFT:
                found = _settle(found, nodes, level)
        found = replace(found, nodes=len(rule.weights) if rule else 1, quadrature_error=error)
        # Each rule is several times as accurate as the one before it.
        if error < 4 * found.likelihood.tolerance() and moved < 0.01:
            return replace(found, quadrature_error=0.0)
        if found.problem and level > 1:
            break
        level += 1
    return found


def _first_inverse(likelihood: Likelihood) -> Floats:
    """From the patients' scores. The ridge keeps the first steps short where they say little."""
    return invert(likelihood.cross_product + np.eye(len(likelihood.cross_product)))[0]


def _settle(found: Maximum, nodes: int | None, level: int) -> Maximum:
    """Climb on one rule to a point with a small gradient and a positive definite information."""
    likelihood, point, inverse = found.likelihood, found.point, found.inverse
    problem = "the likelihood is still rising"
    for _ in range(5):
        rules = likelihood.rules(nodes)
        rule = rules[min(level, len(rules) - 1)]
        objective = partial(likelihood, rule)
        tolerance = GAIN_LEFT if rule else 1e-8
        point, inverse = ascend(objective, point, inverse, tolerance, 60)
        if smaller := _without_a_zero(Maximum(likelihood, point, inverse), objective):
            rules = smaller[0].rules(nodes)
            point = smaller[0](rules[min(level, len(rules) - 1)], smaller[1])
            return _settle(Maximum(smaller[0], point, _first_inverse(smaller[0])), nodes, level)
        inverse, upward = invert(_information(objective, point, inverse))
        if upward is None and point.gain(inverse) < 10 * GAIN_LEFT:
            point = ascend(objective, point, inverse, tolerance, 3)[0]
            return Maximum(likelihood, point, inverse, None, len(rule.weights) if rule else 1)
        if upward is None:
            problem, higher = (
                "the likelihood is still rising",
                line_search(objective, point, inverse @ point.gradient),
            )
        else:
            steepest = likelihood.population.names[int(np.abs(upward).argmax())]
            problem = f"the information matrix is not positive definite, mostly along '{steepest}'"
            step = upward * np.copysign(0.5 / np.abs(upward).max(), upward @ point.gradient)
            higher = line_search(objective, point, step)
        if higher is None:
            break
        point = higher
    return Maximum(likelihood, point, inverse, problem)


def _without_a_zero(found: Maximum, objective: Objective) -> tuple[Likelihood, Floats] | None:
    """The smaller model, if a variance or an added SD has ended at zero."""
    population, x = found.likelihood.population, found.point.x
    for place in population.vanishing():
        if x[place] ** 2 < 0.1 * found.inverse[place, place] and len(x) > 1:
            at_zero = np.where(np.arange(len(x)) == place, 0, x)
            if objective(at_zero).value > found.point.value - NO_LOSS:
                smaller, same_point = population.without(place, x)
                return found.likelihood.of(smaller), same_point
    return None


def _information(objective: Objective, point: Point, inverse: Floats) -> Floats:
    """Differences of the exact gradient, along directions that the estimates' correlation leaves apart."""
    values, axes = np.linalg.eigh(inverse)
    lengths = np.clip(0.005 * np.sqrt(np.abs(values)), 1e-7, 0.005)
    steps = axes * lengths
    changes = np.array([point.gradient - objective(point.x + step).gradient for step in steps.T]) @ steps
    return (axes / lengths) @ ((changes + changes.T) / 2) @ (axes / lengths).T
