"""The whole marginal log-likelihood, and the choice of nodes that are fine enough for it."""

from typing import Protocol

import numpy as np

from psychoval.irt.likelihood.adaptive import adapt, nanoseconds
from psychoval.irt.likelihood.bifactor import BifactorGrid, Cluster
from psychoval.irt.likelihood.grid import Grid
from psychoval.irt.likelihood.information import Detail, Integral
from psychoval.irt.likelihood.patterns import Patterns
from psychoval.numerics.quadrature import Rule, lattice, lattice_size, line
from psychoval.results import Floats, Ints

# By number of factors: the spacing of the coarsest grid in posterior SDs, and its radius.
COARSEST = {1: (1.5, 7.0), 2: (1.7, 5.4), 3: (2.0, 5.0), 4: (2.1, 4.8)}
FINEST = {1: 7, 2: 4}  # the last level worth its cost; 3 with more factors
REFINEMENT = 0.82
LEAST_DEPTH, DEEPENING = 16, 6  # nodes whose log-posterior is further below the peak are pruned
MOST_GRID_CELLS = 3e7  # nodes x boundaries


class Nodes(Protocol):
    def integrate(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, detail: Detail | None, single: bool
    ) -> Integral:
        """`single` allows single precision, which serves for the first steps of a climb."""


class Placed(Nodes, Protocol):
    def moments(self, patterns: Patterns, slopes: Floats, intercepts: Floats, axes: Floats) -> Floats:
        """(patterns, 2, factors): the posterior means of theta and of (axes @ theta) ** 2."""


def log_likelihood(
    nodes: Nodes,
    patterns: Patterns,
    slopes: Floats,
    intercepts: Floats,
    detail: Detail | None = None,
    single: bool = False,
) -> Integral | None:
    """None if graded intercepts are out of order."""
    upper = patterns.boundaries.ordered
    gaps = intercepts[upper] - intercepts[upper + 1]
    if (gaps <= 0).any():
        return None
    result = nodes.integrate(patterns, slopes, intercepts, detail, single)
    result.value += float(patterns.passes @ intercepts)
    result.gradient[slopes.size :] += patterns.passes
    if len(upper):
        # An answer between two graded boundaries also has the factor 1 - exp(-gap).
        between, width = patterns.passes[upper], -np.expm1(-gaps)
        result.value += float(between @ np.log(width))
        push = between * (1 - width) / width
        upper = upper + slopes.size
        result.gradient[upper] += push
        result.gradient[upper + 1] -= push
        if result.information is not None:
            for row, column in np.ndindex(2, 2):
                result.information[upper + row, upper + column] += (1 if row == column else -1) * push / width
    return result


def general_and_specific(slopes: Floats) -> Floats:
    """Bifactor slopes in the two columns that the likelihood takes."""
    return np.column_stack([slopes[:, 0], slopes[:, 1:].sum(axis=1)])


def choose_nodes(
    patterns: Patterns, slopes: Floats, intercepts: Floats, specific: Ints | None, level: int
) -> Placed:
    """Nodes for the sharpest posterior that these items can give. Each level is finer than the last.

    Level -1 is for the first steps of a climb. Only adaptive nodes are then coarser than at level 0.
    `specific` gives each item's specific factor in a bifactor model, or 0.
    """
    weighted = slopes * np.sqrt(patterns.boundaries.peak_information(intercepts))[:, None]
    factors = slopes.shape[1]
    if specific is not None:
        return _bifactor_nodes(weighted, specific, level)
    precision = np.eye(factors) + weighted.T @ weighted
    if factors in COARSEST and _grid_is_better(patterns, weighted, precision, level):
        rule = lattice(precision, *_fineness(factors, level))
        return Grid.pruned(rule, LEAST_DEPTH + DEEPENING * max(level, 0), patterns, slopes, intercepts)
    return adapt(level, patterns, slopes, intercepts)


def _fineness(factors: int, level: int) -> tuple[float, float]:
    (step, radius), level = COARSEST[factors], max(level, 0)
    return step * REFINEMENT**level, radius + (1.0 if factors == 1 else 0.45) * level


def finest_level(factors: int, bifactor: bool = False) -> int:
    return FINEST.get(2 if bifactor else factors, 3)


def _grid_is_better(patterns: Patterns, weighted: Floats, precision: Floats, level: int) -> bool:
    factors, boundaries = len(precision), patterns.boundaries
    if factors == 1:
        return True
    # Nanoseconds in all, compared at one level so that refining seldom changes the kind of node.
    a_node = len(patterns.counts) * (3 + 0.15 * patterns.varying.sum()) + 20 * len(boundaries.item)
    shared = lattice_size(precision, *_fineness(factors, 2)) * a_node
    # Steep items make posteriors lopsided, which a grid takes far better. So it may cost more.
    allowance = np.clip((weighted**2).sum(axis=1).max() / 3, 1, 8) ** 2
    # In a small sample the errors of adaptive nodes cancel less, and a grid is cheap.
    budget = allowance * nanoseconds(patterns, factors, 1) + 6e7 * (len(patterns.counts) < 400)
    cells = lattice_size(precision, *_fineness(factors, level)) * len(boundaries.item)
    return shared < budget and cells < MOST_GRID_CELLS


def _bifactor_nodes(weighted: Floats, specific: Ints, level: int) -> BifactorGrid:
    step, radius = _fineness(2, level)

    def along(slopes: Floats, reach: float) -> Rule:
        return line(step / float(1 + slopes @ slopes) ** 0.5, reach)

    clusters = []
    for factor in np.unique(specific).tolist():
        items = specific == factor
        rule = along(weighted[items, 1], radius - 0.6) if factor else Rule(np.zeros((1, 1)), np.ones(1))
        clusters.append(Cluster(factor, items, rule))
    return BifactorGrid(along(weighted[:, 0], radius), clusters)
