"""The maximum of the marginal likelihood, on as many nodes as it takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from psychoval.errors import ModelError
from psychoval.longitudinal.likelihood import Likelihood
from psychoval.numerics.optimiser import Objective, Point, ascend, invert, line_search
from psychoval.results import Floats

GAIN_LEFT = 1e-4  # in log-likelihood: the estimates are within 0.015 SE of the maximum
NO_LOSS = 1e-3  # a variance whose removal costs less is zero
NEARBY = 0.1  # in log-likelihood: what a finer level may add before it needs checking in turn
# The log-likelihood that a log-normal SD above each size must gain: chi-square's 5% and 0.1% points, halved.
DEMANDED = {0.7: 1.92, 1.2: 5.41}
DOUBT = 1.0  # in log-likelihood: what a wide spread may still gain after the first refinement
RISING = "the likelihood is still rising"


@dataclass(frozen=True, eq=False)
class Maximum:
    """`likelihood` is that of the model without the variances that ended at zero."""

    likelihood: Likelihood
    point: Point
    inverse: Floats  # of the information
    problem: str | None = None  # why it is no maximum
    quadrature_error: float = 0.0  # in log-likelihood, if the two finest levels still disagree
    given_up: Mapping[str, float] = field(default_factory=dict)  # variances set to zero, and the loss


def maximise(likelihood: Likelihood) -> Maximum:
    """A wide log-normal spread that the data don't demand is set to zero.

    It trades off against the effect itself along a curved ridge, where standard errors mean little: with no
    true effect, one outlying patient can give a sharp, low peak.
    """
    declared = likelihood.population  # other variances that ended at zero get a new chance

    @cache
    def without(place: int) -> Maximum:
        return maximise(likelihood.of(declared.without(place, declared.start)[0]))

    # Asked at each level, since following that ridge on the finest nodes can take minutes.
    for found, doubt in _refinements(likelihood):
        population = found.likelihood.population
        for k, effect in enumerate(population.effects[: population.outer]):
            sd = np.linalg.norm(population.unpack(found.point.x)[1][k]) * effect.lognormal
            if needed := max(
                [gain for size, gain in DEMANDED.items() if sd > size or found.problem], default=0
            ):
                simpler = without(len(declared.estimated) + declared.effects.index(effect))
                loss = found.point.value - simpler.point.value
                if not simpler.problem and loss + doubt < needed:
                    given_up = {f"var_{effect.name}": loss} if loss > NO_LOSS else {}
                    return replace(simpler, given_up={**simpler.given_up, **given_up})
    return found


def _refinements(likelihood: Likelihood) -> Iterator[tuple[Maximum, float]]:
    """The maximum at each level after the first, until it stands still, and how much more it may gain."""
    point = likelihood(0, likelihood.population.start)
    if point.value == -np.inf:
        raise ModelError(
            "The scores are impossible under this model at its starting values. Check that the link belongs "
            "to this scale."
        )
    found = _settle(Maximum(likelihood, point, _first_inverse(likelihood)), 0)
    level = 1
    while level < found.likelihood.levels:
        objective, before = partial(found.likelihood, level), found.point
        point = objective(before.x)
        error, moved = abs(point.value - before.value), point.gain(found.inverse)
        if not found.problem:
            found = replace(found, point=ascend(objective, point, found.inverse, 10 * GAIN_LEFT, 15)[0])
        if found.problem:
            found = _settle(replace(found, point=point), level)
        elif _stale(found, error, moved):
            found = _settle(found, level)
        if error < found.likelihood.tolerance and moved < NEARBY:
            found = replace(found, quadrature_error=0.0)
            break
        found = replace(found, quadrature_error=error)
        if found.problem and level > 1:
            break
        yield found, DOUBT / level**2
        level += 1
    yield found, 0.0


def _stale(found: Maximum, error: float, moved: float) -> bool:
    """Whether the information and the zeros of the level before no longer hold."""
    population, x = found.likelihood.population, found.point.x
    if any(x[k] ** 2 < 2 * NO_LOSS * found.inverse[k, k] for k in population.vanishing()):
        return True
    rough = not population.outer and (moved > NEARBY / 20 or error > 1e-3 * found.likelihood.subjects)
    return rough or moved > NEARBY or found.point.gain(found.inverse) > 50 * GAIN_LEFT


def _first_inverse(likelihood: Likelihood) -> Floats:
    """From the patients' scores. The ridge keeps the first steps short where they say little."""
    return invert(likelihood.cross_product + np.eye(len(likelihood.cross_product)))[0]


def _settle(found: Maximum, level: int) -> Maximum:
    """Climb at one level to a point with a small gradient and a positive definite information."""
    likelihood, point, inverse = found.likelihood, found.point, found.inverse
    objective, problem = partial(likelihood, level), RISING
    tolerance = 1e-8 if likelihood.closed_form else GAIN_LEFT
    for attempt in range(6):
        point, inverse = ascend(objective, point, inverse, tolerance, 60)
        # Among correlated effects a zero variance is mostly a saddle, next to a correlation of 1 or -1.
        smaller = _without_a_zero(Maximum(likelihood, point, inverse), level)
        if smaller and not (likelihood.population.pairs and attempt < 2):
            return _settle(smaller, level)
        inverse, upward = invert(_information(objective, point, inverse))
        if smaller and upward is None:
            return _settle(smaller, level)
        if upward is None and point.gain(inverse) < 10 * GAIN_LEFT:
            return Maximum(likelihood, ascend(objective, point, inverse, tolerance, 3)[0], inverse)
        if upward is None:
            problem, step = RISING, inverse @ point.gradient
        else:
            steepest = likelihood.population.names[int(np.abs(upward).argmax())]
            problem = f"the information matrix is not positive definite, mostly along '{steepest}'"
            step = upward * np.copysign(0.5 / np.abs(upward).max(), upward @ point.gradient)
        if (higher := line_search(objective, point, step)) is None and not smaller:
            break
        point = higher or point
    return Maximum(likelihood, point, inverse, problem)


def _without_a_zero(found: Maximum, level: int) -> Maximum | None:
    """The smaller model, if a variance or an added SD has ended at zero."""
    population, x = found.likelihood.population, found.point.x
    for place in population.vanishing():
        if x[place] ** 2 < 0.1 * found.inverse[place, place]:
            at_zero = np.where(np.arange(len(x)) == place, 0, x)
            if found.likelihood(level, at_zero).value > found.point.value - NO_LOSS:
                smaller, same_point = population.without(place, x)
                likelihood = found.likelihood.of(smaller)
                kept = [population.names.index(name) for name in smaller.names]
                return Maximum(likelihood, likelihood(level, same_point), found.inverse[np.ix_(kept, kept)])
    return None


def _information(objective: Objective, point: Point, inverse: Floats) -> Floats:
    """Differences of the exact gradient, along directions that the estimates' correlation leaves apart."""
    values, axes = np.linalg.eigh(inverse)
    lengths = np.clip(0.005 * np.sqrt(np.abs(values)), 1e-7, 0.005)
    steps = axes * lengths
    changes = np.array([point.gradient - objective(point.x + step).gradient for step in steps.T]) @ steps
    return (axes / lengths) @ ((changes + changes.T) / 2) @ (axes / lengths).T
