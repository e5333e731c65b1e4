"""The maximum of the marginal likelihood, on as many nodes as it takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import attrgetter

import numpy as np

from psychoval.errors import ModelError
from psychoval.longitudinal.mixed.likelihood.levels import Likelihood
from psychoval.longitudinal.mixed.likelihood.population import Effect
from psychoval.numerics.optimiser import Objective, Point, ascend, invert, line_search
from psychoval.results import Bools, Floats

# Tolerances are in log-likelihood unless they say otherwise. A gain g that is left puts the estimates
# within sqrt(2 g) standard errors of the maximum, whatever their units.

# When a climb stops.
GAIN_LEFT = 1e-4  # 0.015 SE
GAIN_LEFT_ON_FINE_NODES = 10 * GAIN_LEFT  # 0.045 SE, where each evaluation is costly
GAIN_LEFT_IN_A_PROBE = 0.01  # a probe only has to show that another peak is higher
GAIN_LEFT_IN_A_START = 0.05  # 0.3 SE: a finer climb follows
# A closed form has no quadrature error, so it climbs as far as rounding lets a rise be seen.
EXACT_GAIN_LEFT, RELATIVE_ROUNDING = 1e-8, 1e-12

# When a point counts as the maximum. A climb judges its gain by an approximate information, and this check
# by the observed one, so it allows more than the climb aimed at.
CONVERGED_GAIN = 10 * GAIN_LEFT  # 0.045 SE
CONVERGED_GAIN_ON_FINE_NODES = 50 * GAIN_LEFT  # 0.1 SE

# When the quadrature is fine enough.
FINE = 2  # the first level whose nodes don't miss a narrow peak
NEARBY = 0.1  # 0.45 SE: what a finer level may add before it needs checking in turn
SAME_POINT = NEARBY / 20  # 0.1 SE: after so short a move the information still holds
SAME_SURFACE_A_PATIENT = 1e-3  # levels that differ by more may differ in their curvature too
# The two finest levels can't be trusted if they differ by more than both: an OFV of 5, which is beyond what
# a likelihood-ratio test of one parameter needs, and a share for each patient, since their errors add up.
UNSETTLED, UNSETTLED_A_PATIENT = 2.5, 0.01

# When a variance is zero, or weakly determined.
NO_LOSS = 1e-3  # a variance whose removal costs less is zero; no finer than the climbs themselves
NEAR_ZERO = 0.1  # (SD / its SE) squared: above it a removal would cost 50 times NO_LOSS, so it isn't tried
# A variance that gains less is weakly determined: half of chi-square's 5% point. That of a drug effect needs
# the 0.1% point, since with no true effect one outlying patient can give it a sharp, low peak.
WELL_DETERMINED, WELL_DETERMINED_OF_A_DRUG = 1.92, 5.41

# Where else a peak is sought.
HOPELESS = 25.0  # 7 SE: a start so far below the best is not climbed from
SMALL_SD, NARROW_SD, WIDE_SD = 0.05, 0.3, 0.6  # where a variance that ended at zero is tried again
SIGN_IN_DOUBT = 2  # in SEs: the 95% interval of a log-normal effect reaches zero
STRONG_ANGLE = 1.2  # a correlation of 0.93
LEAST_CURVATURE = 0.02  # of an angle: a quarter turn along a flatter one gains under 0.03
ESCAPE_STEP = 0.5  # away from a saddle, in the parameters' own units, which are of the order of 1

# The information comes from differences of the gradient over this share of an SE, where the likelihood is
# still quadratic. The bounds, in the parameters' units, keep clear of rounding and of a huge SE.
DIFFERENCE_STEP, STEP_BOUNDS = 0.005, (1e-7, 0.005)

# Limits on work, not on accuracy: a fit that reaches one must still pass the check of convergence.
CLIMB_STEPS, ROUGH_STEPS, STEPS_AT_A_NEW_LEVEL, POLISHING_STEPS = 60, 30, 15, 3
ATTEMPTS, FIRST_ATTEMPTS = 6, 2  # the first ones use the cheaper information, and keep a zero variance
RISING = "the likelihood is still rising"


@dataclass(frozen=True, eq=False)
class Maximum:
    """`likelihood` is that of the model without the variances that ended at zero."""

    likelihood: Likelihood
    point: Point
    inverse: Floats  # of the information
    problem: str | None = None  # why it is no maximum
    quadrature_error: float = 0.0  # in log-likelihood, if the two finest levels still disagree
    without_weak: Mapping[str, "Maximum"] = field(default_factory=dict)  # by weakly determined variance
    at_limits: tuple[str, ...] = ()  # the bounded parameters that ended on a limit


def maximise(likelihood: Likelihood, start: Mapping[str, float] | None = None) -> Maximum:
    """The highest maximum found, which is never below that of a model without a drug effect or its spread.

    A spread that enters nonlinearly trades off against the effect itself along a curved ridge, where
    standard errors mean little. If the data hardly prefer it to none, the fit without it is kept as well.
    A `start` is in the numbers of the search, by name.
    """

    @cache
    def best(zeros: frozenset[Effect]) -> Maximum:
        declared = likelihood.population  # other variances that ended at zero get a new chance
        for effect in zeros:
            place = len(declared.estimated) + declared.effects.index(effect)
            declared = declared.without(place, declared.start)[0]
        whole = likelihood.of(declared)
        first = _point_in(whole, start) if start else _best_start(whole)
        found = _refined(whole, 0, first)
        if _is_stranded(found):
            found = _higher(found, _refined(whole.of(declared), FINE, first))
        for level, second in _second_starts(whole, found):
            found = _higher(found, _refined(whole, level, second))
        weak = {}
        for effect, needed in _ridged_spreads(found.likelihood):
            simpler = best(zeros | {effect})
            gain = found.point.value - simpler.point.value
            if not simpler.problem and gain < (needed if found.problem else NO_LOSS):
                # The search went astray or stuck on the ridge, so it starts again from the ridge's foot.
                foot = _reached(simpler) | {f"var_{effect.name}": NARROW_SD}
                found = _higher(found, _refined(whole, 1, _point_in(whole, foot)))
                if (gain := found.point.value - simpler.point.value) < NO_LOSS:
                    return simpler
            if not simpler.problem and gain < needed and f"var_{effect.name}" in _reached(found):
                weak[f"var_{effect.name}"] = simpler
        return replace(found, without_weak=weak)

    return best(frozenset())


def _is_stranded(found: Maximum) -> bool:
    """Whether the search failed on a slope, and finer nodes might have passed the place.

    Where the SD falls steeply towards an end of the scale, a patient's posterior can have two peaks. Few
    nodes see only one, so the likelihood jumps where they change over, and a climb can end against the jump.
    """
    rising = found.point.gain(first_inverse(found.point)) > CONVERGED_GAIN_ON_FINE_NODES
    return bool(found.problem and rising and found.likelihood.levels > FINE)


def _higher(found: Maximum, other: Maximum) -> Maximum:
    if other.problem:
        return found
    least = -NEARBY if found.problem else NO_LOSS
    return other if other.point.value - found.point.value > least else found


def _reached(found: Maximum) -> dict[str, float]:
    return dict(zip(found.likelihood.population.names, found.point.x, strict=True))


def _ridged_spreads(likelihood: Likelihood) -> Iterator[tuple[Effect, float]]:
    """Each with the log-likelihood that it must gain to be well determined."""
    population = likelihood.population
    for effect in population.effects[: population.outer]:
        if population.parameters[effect.parameter].drug_effect:
            yield effect, WELL_DETERMINED_OF_A_DRUG
        elif effect.lognormal:
            yield effect, WELL_DETERMINED


def _best_start(likelihood: Likelihood) -> Floats:
    """On the coarsest nodes: the model without drug effects, then each model from the best that it contains.

    A slowing also acts on the spread of slopes, which is the same if the slope is reversed. So it has
    a second peak beyond the value that stops the progression.
    """
    parameters, objective = likelihood.population.parameters, partial(likelihood, 0)
    start = likelihood.population.start
    owners = [parameter.drug_effect for parameter in parameters if parameter.kind != "fixed"]
    owners += [None] * (len(start) - len(owners))
    drug_effects = frozenset(filter(None, owners))

    def climbed(point: Point, present: frozenset[str]) -> Point:
        free = np.array([owner is None or owner in present for owner in owners])
        return ascend(objective, point, first_inverse(point, free), GAIN_LEFT_IN_A_START, ROUGH_STEPS)[0]

    @cache
    def best(present: frozenset[str]) -> Point:
        contained = [best(present - {effect}) for effect in sorted(present)]
        without_drug = [] if present else [objective(start * [owner is None for owner in owners])]
        return climbed(max(contained + without_drug, key=attrgetter("value")), present)

    if not drug_effects or (found := best(drug_effects)).value == -np.inf:
        return start
    stops = {k: p.full_slowing / p.unit for k, p in enumerate(parameters) if p.full_slowing}
    if stops:
        found = max(found, climbed(objective(start), drug_effects), key=attrgetter("value"))
    for k, stop in stops.items():
        mirrored = objective(np.where(np.arange(len(start)) == k, 2 * stop - found.x, found.x))
        if mirrored.value > found.value - HOPELESS:
            found = max(found, climbed(mirrored, drug_effects), key=attrgetter("value"))
    return found.x


def _second_starts(whole: Likelihood, found: Maximum) -> Iterator[tuple[int, Floats]]:
    """Levels and starts from which a variance that ended at zero may reach a higher peak."""
    reached = _reached(found)
    lost = [effect for effect in whole.population.effects if f"var_{effect.name}" not in reached]
    if found.problem or not lost:
        return
    if whole.population.pairs:
        yield from _strongly_correlated(whole, found)
    for effect in lost if whole.levels > FINE else ():
        effects = tuple(other for other in whole.population.effects if other == effect or other not in lost)
        probe = whole.of(replace(whole.population, effects=effects))
        k = probe.population.names.index(f"var_{effect.name}")
        # Laplace's method can hide a small variance. And one patient far from the rest can give an outer
        # effect a second peak, which only fine nodes see.
        level, sd = (FINE, WIDE_SD) if effect.outer else (1, SMALL_SD)
        start = reached | {f"var_{effect.name}": sd}
        point = probe(level, _point_in(probe, start))
        if (_profile(point, k) - found.point.value if effect.outer else point.gradient[k]) > 0:
            yield level, _point_in(whole, start)
        # A log-normal effect keeps its sign, so one that may be zero has a peak on either side.
        se = found.inverse[effect.parameter, effect.parameter] ** 0.5 if effect.outer else 0
        if effect.lognormal and abs(reached.get(effect.name, np.inf)) < SIGN_IN_DOUBT * se:
            other_side = {effect.name: -np.copysign(se, reached[effect.name])}
            point = _rough_climb(probe, 1, start | other_side)
            if point.value > found.point.value + NEARBY:
                yield 1, _point_in(whole, dict(zip(probe.population.names, point.x, strict=True)))


def _strongly_correlated(whole: Likelihood, found: Maximum) -> Iterator[tuple[int, Floats]]:
    """A variance of zero can be a saddle that only a correlation near 1 or -1 leads away from."""
    population, reached = whole.population, _reached(found)
    fresh = dict(zip(population.names, population.start, strict=True))
    for angle in (-STRONG_ANGLE, STRONG_ANGLE):
        angles = dict.fromkeys(population.correlations, angle)
        point = _rough_climb(whole, 0, fresh | angles | reached)
        if point.value > whole(0, _point_in(whole, reached)).value + NO_LOSS:
            yield 0, point.x


def _rough_climb(likelihood: Likelihood, level: int, start: Mapping[str, float]) -> Point:
    point = likelihood(level, _point_in(likelihood, start))
    return ascend(partial(likelihood, level), point, first_inverse(point), GAIN_LEFT_IN_A_PROBE, ROUGH_STEPS)[
        0
    ]


def _profile(point: Point, held: int) -> float:
    """About the highest log-likelihood near the point, with one parameter held."""
    return point.value + point.gain(first_inverse(point, np.arange(len(point.x)) != held))


def _point_in(likelihood: Likelihood, values: Mapping[str, float]) -> Floats:
    return np.array([values.get(name, 0.0) for name in likelihood.population.names])


def _refined(likelihood: Likelihood, level: int, start: Floats) -> Maximum:
    """The maximum near the start, on ever more nodes until two levels agree."""
    point = likelihood(level, start)
    if point.value == -np.inf:
        raise ModelError(
            "The scores are impossible under this model at its starting values. Check that the link belongs "
            "to this scale."
        )
    found = _settle(Maximum(likelihood, point, first_inverse(point)), level, level)
    stale = None  # the level at which the information must be taken again
    while level + 1 < found.likelihood.levels:
        level, before = level + 1, found.point
        objective = partial(found.likelihood, level)
        if (point := objective(before.x)).value == -np.inf:
            found = replace(found, problem="the likelihood can't be worked out on finer nodes")
            break
        error, moved = abs(point.value - before.value), point.gain(found.inverse)
        found = replace(found, point=point)
        if not found.problem:
            point, inverse = ascend(
                objective, point, found.inverse, GAIN_LEFT_ON_FINE_NODES, STEPS_AT_A_NEW_LEVEL
            )
            moved, found = point.value - found.point.value, replace(found, point=point)
            if _has_moved(found, level, error, moved):
                found, stale = replace(found, inverse=inverse), level
        agreed = error < found.likelihood.tolerance and moved < max(NEARBY, found.likelihood.tolerance)
        if found.problem or _near_zero(found):
            found, stale = _settle(found, level, level), None
        found = replace(found, quadrature_error=0.0 if agreed else error)
        if agreed or (found.problem and level >= FINE):
            break
    if stale and not found.problem:
        settled = _settle(found, level, stale)
        found = replace(settled, quadrature_error=found.quadrature_error)
    if not found.problem and found.quadrature_error > max(
        UNSETTLED, UNSETTLED_A_PATIENT * likelihood.subjects
    ):
        moved_by = f"{2 * found.quadrature_error:.0f}"
        found = replace(found, problem=f"the OFV still moved by {moved_by} at the last rise in nodes")
    return found


def _near_zero(found: Maximum) -> bool:
    x = found.point.x
    return any(x[k] ** 2 < 2 * NO_LOSS * found.inverse[k, k] for k in found.likelihood.population.vanishing())


def _has_moved(found: Maximum, level: int, error: float, moved: float) -> bool:
    """Whether the information of the level before no longer holds."""
    likelihood = found.likelihood
    rough = not likelihood.population.outer and (
        moved > SAME_POINT or error > SAME_SURFACE_A_PATIENT * likelihood.subjects
    )
    return (
        rough
        or moved > (SAME_POINT if level >= FINE else NEARBY)
        or found.point.gain(found.inverse) > CONVERGED_GAIN_ON_FINE_NODES
    )


def first_inverse(point: Point, free: Bools | None = None) -> Floats:
    """From the patients' scores. Adding the identity keeps the first steps short where they say little.

    Its steps move only the `free` parameters.
    """
    places = np.arange(len(point.x)) if free is None else np.flatnonzero(free)
    inverse = np.zeros((len(point.x), len(point.x)))
    if point.scores is not None:
        scores = point.scores[:, places]
        inverse[np.ix_(places, places)] = invert(scores.T @ scores + np.eye(len(places)))[0]
    return inverse


def _settle(found: Maximum, level: int, coarser: int) -> Maximum:
    """Climb at one level to a point with a small gradient and a positive definite information.

    The information is first sought at the `coarser` level, beyond which the maximum stood still.
    """
    likelihood, point, inverse = found.likelihood, found.point, found.inverse
    objective, problem = partial(likelihood, level), RISING
    tolerance = GAIN_LEFT_ON_FINE_NODES if level >= FINE else GAIN_LEFT
    converged_gain = CONVERGED_GAIN_ON_FINE_NODES if level >= FINE else CONVERGED_GAIN
    if likelihood.closed_form:
        tolerance = max(EXACT_GAIN_LEFT, RELATIVE_ROUNDING * abs(point.value))
    for attempt in range(ATTEMPTS):
        before = point.value
        point, inverse = ascend(objective, point, inverse, tolerance, CLIMB_STEPS)
        # Among correlated effects a zero variance is mostly a saddle, next to a correlation of 1 or -1.
        smaller = _without_a_zero(Maximum(likelihood, point, inverse), level)
        if smaller and not (likelihood.population.pairs and attempt < FIRST_ATTEMPTS):
            return _settle(smaller, level, coarser)
        if rough := coarser < level and attempt < FIRST_ATTEMPTS:
            cheaper = partial(likelihood, coarser)
            information = _information(cheaper, cheaper(point.x), inverse)
        else:
            information = _information(objective, point, inverse)
        inverse, upward = invert(information)
        if upward is not None and (pairs := len(likelihood.population.pairs)):
            # At a correlation of 1 or -1 the later angles turn nothing, which is no fault of the fit.
            angles = np.arange(len(inverse)) >= len(inverse) - pairs
            inverse, upward = invert(information + LEAST_CURVATURE * np.diag(angles))
        if smaller and upward is None:
            return _settle(smaller, level, coarser)
        if upward is None and point.gain(inverse) < converged_gain:
            return Maximum(
                likelihood, ascend(objective, point, inverse, tolerance, POLISHING_STEPS)[0], inverse
            )
        if upward is None:
            problem, step = RISING, inverse @ point.gradient
        else:
            steepest = likelihood.population.names[int(np.abs(upward).argmax())]
            problem = (
                f"the information matrix is not positive definite, so the data may not determine '{steepest}'"
            )
            step = upward * np.copysign(ESCAPE_STEP / np.abs(upward).max(), upward @ point.gradient)
        higher = line_search(objective, point, step)
        point = higher or point
        if not (smaller or rough) and (higher is None or (attempt and point.value < before + NO_LOSS)):
            break
    return Maximum(likelihood, point, inverse, problem)


def _without_a_zero(found: Maximum, level: int) -> Maximum | None:
    """The smaller model, if a variance or an added SD has ended at zero."""
    population, x = found.likelihood.population, found.point.x
    for place in population.vanishing():
        if x[place] ** 2 < NEAR_ZERO * found.inverse[place, place]:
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
    lengths = np.clip(DIFFERENCE_STEP * np.sqrt(np.abs(values)), *STEP_BOUNDS)
    steps = axes * lengths
    changes = np.array([point.gradient - objective(point.x + step).gradient for step in steps.T]) @ steps
    return (axes / lengths) @ ((changes + changes.T) / 2) @ (axes / lengths).T
