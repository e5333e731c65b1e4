"""Marginal maximum likelihood for any model: climb on coarse nodes, then confirm on finer ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from psychoval.irt.fitting.model import Model
from psychoval.irt.fitting.parameters import Group
from psychoval.irt.likelihood.adaptive import AdaptiveNodes
from psychoval.irt.likelihood.information import EXACT, ROUGH, SAMPLED, Detail, Integral
from psychoval.irt.likelihood.marginal import (
    Nodes,
    choose_nodes,
    finest_level,
    general_and_specific,
    log_likelihood,
)
from psychoval.numerics.optimiser import Point, ascend, invert, line_search
from psychoval.numerics.threads import in_threads, own_threads
from psychoval.results import Bools, Floats, Ints

RUNAWAY_SLOPE = 10.0  # a loading of 0.986; past this bound a penalty stops the climb toward infinity
RUNAWAY_PENALTY = 0.5  # its curvature: weak, so that a slope which the data do determine barely moves
WIDEST_PRIOR, NARROWEST_PRIOR = 3.0, 1.0  # SDs of the prior that restrains a runaway slope
PATIENTS_PER_IDLE_PENALTY = 10  # idle directions get a curvature of N / 10, about that of a typical slope

# A gain is the log-likelihood that a Newton step would add. With a gain g left, every estimate is within
# sqrt(2 g) standard errors of the maximum.
GAIN_TOLERANCE = 1e-5  # 0.004 SE
ADAPTIVE_GAIN_TOLERANCE = 5e-4  # 0.03 SE: adaptive nodes are dear, and their noise hides smaller gains
STATIONARY_MARGIN = 10  # tolerances: the exact information may see more gain than the updated one did
REFERENCE_PATIENTS = 500  # errors of integration add up over patients, so beyond these limits grow as sqrt(N)

# The first climb is only a start for the finer nodes.
ROUGH_GAIN = 5e-5  # 0.01 SE, which spares a second climb where the coarse nodes prove enough
ROUGH_GAIN_OF_RIVAL_STARTS = 1e-3  # enough to tell which start climbs highest
DRAFT_GAIN = 0.01  # 0.14 SE over all parameters together
OPENING_GAIN = 0.1  # on the fewest adaptive nodes, whose own errors are larger than this
MANY_PATIENTS = 5000  # the coarsest nodes never suffice for more, so their maximum is only approached...
ROUGH_GAIN_A_PATIENT = 1e-6  # ... to within this
SMALL_PROBLEM_CELLS = 2000  # with fewer, more nodes cost nothing and a second climb would

# A large study takes its early steps in single precision, and its exact information only if that is needed.
MANY_PATTERNS = 2000
SINGLE_NOISE_AN_ANSWER = 1e-6  # in the log-likelihood
CLEAR_VARIANCE = 100  # times the patients: a slope with less is plainly determined

STEPS_A_ROUND = 10  # before the nodes, which suit the round's start, are chosen afresh
MOST_ROUNDS = 40  # ends a fit that wanders, which is then judged by its gradient
SETTLED_MOVE = 0.5  # nodes chosen for parameters this near are still close enough together
CIRCLING_ROUNDS = 3  # this many rounds that together rise by less than...
CIRCLING_RISE = 1e-3  # ... this are only following the errors of their nodes

# Finer nodes confirm a maximum if the log-likelihood and the estimates both stay where they are.
LLF_ERROR_ONE_FACTOR = 0.002  # nodes are cheap on a line, so two decimals can be right
LLF_ERROR_SEVERAL_FACTORS = 0.03  # dearer, and still far below the 1.92 of a significant likelihood ratio
REFIT_GAIN_ON_A_PLANE = 1e-4  # 0.014 SE, where at most two dimensions are integrated at a time
REFIT_GAIN_IN_MORE_DIMENSIONS = 2e-3  # 0.06 SE, where each climb takes much longer

# The last step is taken unseen, so it must be short enough for the log-likelihood to be quadratic.
LAST_STEP_GAIN = 0.05
LAST_STEP_LENGTH = 0.1
MOST_NEWTON_STEPS = 8  # one or two are usual; the rest are for leaving saddles
SADDLE_STEP = 3  # long, since the gradient near a saddle is too flat to lead away; the search shortens it


@dataclass(frozen=True, eq=False)
class Estimate:
    model: Model
    x: Floats
    llf: float
    rough_covariance: Floats  # enough to tell which parameters are determined
    stationary: bool  # the gradient is small
    upward: Floats | None  # where the information is not positive definite, a direction that shows it
    integration_error: float  # how much the log-likelihood moved on finer nodes
    precise: bool
    restrained: tuple[int, ...] = ()  # the items whose runaway slopes brought in the prior
    exact_level: int | None = None  # the nodes that give the covariance, unless the rough one is exact

    @cached_property
    def covariance(self) -> Floats:
        if self.exact_level is None:
            return self.rough_covariance
        with own_threads():
            covariance, upward = _covariance(Surface(self.model, self.x, self.exact_level)(self.x, EXACT))
        return covariance if upward is None else covariance * np.nan

    @property
    def definite(self) -> bool:
        return self.upward is None

    @property
    def runaway(self) -> Bools:
        """(groups, items)."""
        return np.array([_excess(group, self.x) > 0 for group in self.model.groups])

    def latent_moments(self, group: int) -> Floats:
        """(mean and SD, factors) of one group; NaN where the design does not determine them."""

        def moments(x: Floats) -> Floats:
            mean, root = self.model.groups[group].distribution(x)
            return np.array([mean, np.linalg.norm(root, axis=1)])

        flat = self.model.flat
        return np.where(flat.moves(moments), np.nan, moments(self.x)) if flat else moments(self.x)


def _excess(group: Group, x: Floats) -> Floats:
    """How far each item's free slopes reach past the bound."""
    free = group.slope_index >= 0
    return np.sqrt((group.parameters(x)[0] ** 2 * free).sum(axis=1)) - RUNAWAY_SLOPE


def _error_growth(model: Model) -> float:
    return max(1, np.sqrt(model.nobs / REFERENCE_PATIENTS))


def _large(model: Model, patterns: int | None = None) -> bool:
    return any(len(group.patterns.counts) > (patterns or MANY_PATTERNS) for group in model.groups)


def _covariance(point: Point) -> tuple[Floats, Floats | None]:
    assert point.information is not None
    return invert(point.information)


class Surface:
    """The penalised log-likelihood on nodes that were chosen at one point."""

    def __init__(self, model: Model, x: Floats, level: int) -> None:
        self.model, self.centre, self.level = model, x, level
        self.nodes = [
            [choose_nodes(part, *parameters, group.specific, level) for part in group.parts]
            for group in model.groups
            for parameters in [_likelihood_parameters(group, x)]
        ]
        self.held = model.idle_directions(x) * np.sqrt(model.nobs / PATIENTS_PER_IDLE_PENALTY)
        self.adaptive = any(isinstance(nodes, AdaptiveNodes) for own in self.nodes for nodes in own)
        # The gain that is not worth a step.
        self.tolerance = ADAPTIVE_GAIN_TOLERANCE * _error_growth(model) if self.adaptive else GAIN_TOLERANCE

    def llf(self, point: Point) -> float:
        return point.value - self.penalty(point.x)[0]

    def __call__(self, x: Floats, detail: Detail | None = None, single: bool = False) -> Point:
        if detail and _large(self.model, 2 * detail.patterns):
            point = self(x, None, single)
            return replace(point, information=self.information(x, detail)) if point.value > -np.inf else point
        value, gradient, information = self.penalty(x, detail is not None)
        for group, nodes in zip(self.model.groups, self.nodes, strict=True):
            if (result := self._integral(group, nodes, x, detail, single)) is None:
                return Point(x, -np.inf, gradient)
            own_gradient = _widened(group, result.gradient)
            value += result.value
            gradient += group.pull_back(x, own_gradient)
            if result.information is not None:
                half = group.pull_back(x, _widened(group, result.information))
                information += group.pull_back(x, _widened(group, half.T)) - group.bending(x, own_gradient)
        noise = SINGLE_NOISE_AN_ANSWER * self.model.nobs * len(group.slope_index) * single
        return Point(x, value, gradient, information if detail else None, noise=noise)

    def quick(self, x: Floats, detail: Detail | None = None) -> Point:
        """In single precision, if the study is large and finer nodes will check the result."""
        last = 0 if self.model.groups[0].factors == 1 else 1  # one factor's likelihood has more digits
        return self(x, detail, self.level <= last and _large(self.model))

    def information(self, x: Floats, detail: Detail) -> Floats:
        """From a systematic sample of the patterns."""
        level = -1 if detail == ROUGH and self.adaptive else self.level
        found = Surface(self.model.thinned(detail.patterns), x, level)(x, detail, single=True)
        assert found.information is not None
        return found.information

    def _integral(
        self, group: Group, nodes: Sequence[Nodes], x: Floats, detail: Detail | None, single: bool
    ) -> Integral | None:
        parameters = _likelihood_parameters(group, x)
        result, *others = in_threads(
            [
                partial(log_likelihood, own, part, *parameters, detail, single)
                for own, part in zip(nodes, group.parts, strict=True)
            ]
        )
        if result is None:
            return None
        for other in filter(None, others):
            result.value += other.value
            result.gradient += other.gradient
            if result.information is not None and other.information is not None:
                result.information += other.information
        return result

    def penalty(self, x: Floats, curved: bool = False) -> tuple[float, Floats, Floats]:
        """The prior, and quadratic penalties on slopes past their bound and on moves in idle directions."""
        value, gradient = 0.0, np.zeros(len(x))
        if len(self.held):
            turn = self.held @ (x - self.centre)
            value, gradient = float(-0.5 * turn @ turn), -turn @ self.held
        information = self.held.T @ self.held if curved else np.zeros((0, 0))
        if self.model.prior:
            slopes, precision = self.model.free_slopes, self.model.prior**-2
            value -= 0.5 * precision * float(x[slopes] @ x[slopes])
            gradient[slopes] -= precision * x[slopes]
            if curved:
                information[slopes, slopes] += precision
        for own in self._past_bound(x):
            length = float(np.linalg.norm(x[own]))
            excess, direction = max(length - RUNAWAY_SLOPE, 0), x[own] / length
            value -= 0.5 * RUNAWAY_PENALTY * excess**2
            gradient[own] -= RUNAWAY_PENALTY * excess * direction
            if curved:
                across = excess / length
                block = (1 - across) * np.outer(direction, direction) + across * np.eye(len(own))
                information[np.ix_(own, own)] += RUNAWAY_PENALTY * block
        return float(value), gradient, information

    def _past_bound(self, x: Floats) -> list[Ints]:
        slopes = x[self.model.free_slopes]
        if (
            slopes @ slopes < RUNAWAY_SLOPE**2
            or (slopes**2).max() * self.model.groups[0].factors < RUNAWAY_SLOPE**2
        ):
            return []
        return [
            own[own >= 0] for group in self.model.groups for own in group.slope_index[_excess(group, x) > 0]
        ]


def _likelihood_parameters(group: Group, x: Floats) -> tuple[Floats, Floats]:
    slopes, intercepts = group.standardised(x)
    return (slopes if group.specific is None else general_and_specific(slopes)), intercepts


def _widened(group: Group, derivatives: Floats) -> Floats:
    """Bifactor derivatives, from two slopes an item to one on every factor."""
    if group.specific is None:
        return derivatives
    items = len(group.specific)
    specific = derivatives[items : 2 * items]
    return np.concatenate([derivatives[:items], *[specific] * (group.factors - 1), derivatives[2 * items :]])


def climb(
    surface: Surface, start: Point, tolerance: float = 0, inverse: Floats | None = None
) -> tuple[Surface, Point, Floats]:
    """Rounds of quasi-Newton steps, each on nodes chosen afresh, until a round ends near where it began.

    Without an `inverse`, the start brings its information.
    """
    heights: list[float] = []
    while True:
        inverse = _covariance(start)[0] if inverse is None else inverse
        opening = surface.level < 0 and surface.adaptive
        enough = max(tolerance, OPENING_GAIN if opening else surface.tolerance)
        point, inverse = ascend(surface.quick, start, inverse, enough, STEPS_A_ROUND)
        x, finished = point.x, point.gain(inverse) < enough
        settled = np.abs(x - start.x).max() < SETTLED_MOVE and (
            finished or point.value - start.value < enough
        )
        # Each round has its own nodes, whose errors can lead in a circle.
        heights += [] if opening else [point.value]
        earlier, latest = heights[:-CIRCLING_ROUNDS], heights[-CIRCLING_ROUNDS:]
        circling = bool(earlier) and max(latest) < max(earlier) + CIRCLING_RISE
        if (settled and not opening) or circling or len(heights) == MOST_ROUNDS:
            return surface, point, inverse
        surface = Surface(surface.model, x, max(surface.level, 0))
        start, inverse = (surface.quick(x), inverse) if finished else (surface.quick(x, ROUGH), None)


def _first_climb(model: Model, x: Floats, level: int, tolerance: float) -> tuple[Surface, Point, Floats]:
    if model.nobs > MANY_PATIENTS:
        tolerance = ROUGH_GAIN_A_PATIENT * model.nobs
    surface = Surface(model, x, -1 if _large(model) else level)
    return climb(surface, surface.quick(x, ROUGH), tolerance)


@own_threads()
def draft(model: Model, start: Floats) -> Estimate:
    """A fit on the coarsest nodes, with the information of a sample. It is for choices, not for reports."""
    surface = Surface(model, start, 0)
    point = surface.quick(start, SAMPLED)
    covariance, upward = _covariance(point)
    point = ascend(surface.quick, point, covariance, DRAFT_GAIN, STEPS_A_ROUND)[0]
    if upward is not None or np.abs(point.x - start).max() > SETTLED_MOVE:
        surface, point, _ = _first_climb(model, point.x, 0, DRAFT_GAIN)
        covariance, upward = invert(surface.information(point.x, SAMPLED))
    if upward is not None:
        return estimate(model, [start])
    return Estimate(model, point.x, surface.llf(point), covariance, True, None, np.inf, False)


@own_threads()
def estimate(model: Model, starts: list[Floats], restrain: bool = False) -> Estimate:
    """The highest maximum from the starts. With `restrain`, a slope that runs away brings in a weak prior."""
    rough = ROUGH_GAIN if len(starts) == 1 else ROUGH_GAIN_OF_RIVAL_STARTS
    factors, bifactor = model.groups[0].factors, model.groups[0].specific is not None
    cells = sum(group.patterns.active.size for group in model.groups)
    first = 1 if factors == 1 and cells < SMALL_PROBLEM_CELLS else 0
    climbs = [_first_climb(model, start, first, rough) for start in starts]
    heights = (
        [Surface(model, end[1].x, 1).quick(end[1].x).value for end in climbs] if len(climbs) > 1 else [0]
    )
    best = int(np.argmax(heights))
    surface, point, inverse = climbs[best]
    if restrain and (held := _restrained(model, starts[best], point.x)):
        return held
    rough_end = point.x  # a better start for a fit with a prior, should finer nodes call for one
    allowed = (LLF_ERROR_ONE_FACTOR if factors == 1 else LLF_ERROR_SEVERAL_FACTORS) * _error_growth(model)
    refit_gain = REFIT_GAIN_ON_A_PLANE if factors <= 2 or bifactor else REFIT_GAIN_IN_MORE_DIMENSIONS
    llf, finest = surface.llf(point), finest_level(factors, bifactor)
    for level in range(first + 1, finest + 1):
        finer = Surface(model, point.x, level)
        check = finer.quick(point.x) if model.nobs > MANY_PATIENTS else finer(point.x)
        error, llf = abs(finer.llf(check) - llf), finer.llf(check)
        moved = check.gain(inverse) > max(refit_gain, STATIONARY_MARGIN * finer.tolerance)
        # A slope that runs away on two sets of nodes will on all; finer ones would only cost time.
        hopeless = level > first + 1 and any((_excess(group, point.x) > 0).any() for group in model.groups)
        if (error < allowed and not moved and not check.noise) or hopeless:
            break
        if moved and not (finer.adaptive and level == finest > 1):
            surface, point, inverse = climb(finer, check, 0, inverse)
            llf = surface.llf(point)
            if restrain and (held := _restrained(model, rough_end, point.x)):
                return held
    if (rough_covariance := _plain_maximum(surface, point, inverse) if _large(model) else None) is None:
        polished, covariance, upward = _polish(surface, point.x)
        inverse = covariance
    else:
        polished, covariance, upward = point, rough_covariance, None
    if restrain and (held := _restrained(model, rough_end, polished.x)):
        return held
    stationary = polished.gain(covariance) < STATIONARY_MARGIN * surface.tolerance
    if polished.x is not check.x:
        check = finer(polished.x)
    x, llf = check.x, finer.llf(check)
    # The finer nodes' gradient is at hand, so the last short step toward their maximum is free.
    if upward is None and not hopeless and (gain := check.gain(inverse)) < LAST_STEP_GAIN:
        step = inverse @ check.gradient
        if np.abs(step).max() < LAST_STEP_LENGTH:
            x = x + step
            llf = finer.llf(Point(x, check.value + gain, check.gradient))
    return Estimate(
        model=model,
        x=x,
        llf=llf,
        rough_covariance=covariance,
        exact_level=None if rough_covariance is None else max(surface.level, 0),
        stationary=stationary,
        upward=upward,
        integration_error=error,
        precise=error < allowed,
    )


def _restrained(model: Model, start: Floats, x: Floats) -> Estimate | None:
    """If a slope at x has run away, the fit with a prior: narrower in a large study, which pulls harder."""
    if not len(runaway := np.flatnonzero(_excess(model.groups[0], x) > 0)):
        return None
    prior = np.clip(WIDEST_PRIOR * (REFERENCE_PATIENTS / model.nobs) ** 0.25, NARROWEST_PRIOR, WIDEST_PRIOR)
    found = estimate(replace(model, prior=round(float(prior), 1)), [start])
    return replace(found, restrained=tuple(runaway.tolist()))


def _plain_maximum(surface: Surface, point: Point, inverse: Floats) -> Floats | None:
    """A sample's covariance, if it and the climb's show a maximum so plainly that the exact one can wait."""
    model, (covariance, upward) = surface.model, invert(surface.information(point.x, ROUGH))
    intercepts = [group.index[group.slope_count : group.item_parameter_count] for group in model.groups]
    judged = ~np.isin(np.arange(len(point.x)), intercepts)  # a rare category is no doubt about the maximum
    plain = upward is None and all(
        own.diagonal()[judged].max(initial=0) * model.nobs < CLEAR_VARIANCE
        and point.gain(own) < STATIONARY_MARGIN * surface.tolerance
        for own in (covariance, inverse)
    )
    return covariance if plain else None


def _polish(surface: Surface, x: Floats) -> tuple[Point, Floats, Floats | None]:
    """Newton steps on the exact information, which also gives the covariance."""
    for _ in range(MOST_NEWTON_STEPS):
        point = surface(x, EXACT)
        covariance, upward = _covariance(point)
        if upward is None and point.gain(covariance) < STATIONARY_MARGIN * surface.tolerance:
            break
        start = point
        if upward is not None:  # a saddle: leave it along the direction that curves upward
            step = upward * np.copysign(SADDLE_STEP, upward @ point.gradient)
            start = line_search(surface, point, step) or point
        higher = ascend(surface, start, covariance, surface.tolerance, 2 * STEPS_A_ROUND)[0]
        if higher.value - point.value < surface.tolerance:
            break
        x = higher.x
    return point, covariance, upward
