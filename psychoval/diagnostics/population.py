"""Nodes for averages over the whole population, as opposed to one patient's posterior."""

import numpy as np

from psychoval.numerics.quadrature import Rule, lattice, lattice_size, sobol
from psychoval.results import Floats

QUASI_RANDOM_NODES = 8192


def population_rule(precision: Floats) -> Rule:
    """For integrands of the given precision: a fine grid where one is affordable, else quasi-random nodes."""
    step, radius = (0.9, 8) if len(precision) == 1 else (1.3, 6)
    if len(precision) <= 2 or lattice_size(precision, step, radius) < QUASI_RANDOM_NODES:
        return lattice(precision, step, radius)
    # Sobol's first coordinates are the most even, so they go to the directions that matter most.
    axes = np.linalg.eigh(precision)[1][:, ::-1]
    axes *= np.where(axes.sum(axis=0) < 0, -1, 1)
    points, weights = sobol(len(precision), QUASI_RANDOM_NODES)
    return Rule(points @ axes.T, weights)
