"""Newton's method for a maximum, with BFGS updates between evaluations of the curvature."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from psychoval.results import Floats

LONGEST_STEP = 2.0


@dataclass(frozen=True)
class Point:
    x: Floats
    value: float
    gradient: Floats
    information: Floats | None = None  # minus the Hessian
    scores: Floats | None = None  # (patients, x): each one's part of the gradient
    noise: float = 0  # a smaller change of the value may be only rounding

    def gain(self, inverse: Floats) -> float:
        """How much higher the maximum is expected to be."""
        return 0.5 * float(self.gradient @ inverse @ self.gradient)


Objective = Callable[[Floats], Point]
"""Outside its domain, the value is minus infinity."""


def invert(information: Floats) -> tuple[Floats, Floats | None]:
    """A positive definite inverse and, if the information itself is not, a direction that curves upward."""
    factor, failed = lapack.dpotrf(information, lower=True)
    if not failed:
        root = lapack.dtrtri(factor, lower=True)[0]
        return root.T @ root, None
    scale = np.sqrt(np.abs(np.diag(information)) + 1e-3)
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    vectors /= scale[:, None]
    return (vectors / np.maximum(np.abs(values), 1e-2)) @ vectors.T, vectors[:, 0]


def ascend(
    objective: Objective, point: Point, inverse: Floats, tolerance: float, steps: int
) -> tuple[Point, Floats]:
    """Climb until less than `tolerance` is left to gain, no step helps, or the steps are used up."""
    for _ in range(steps):
        if point.gain(inverse) < tolerance:
            break
        higher = line_search(objective, point, inverse @ point.gradient)
        if higher is None:
            break
        inverse = _updated(inverse, higher.x - point.x, point.gradient - higher.gradient)
        point = higher
    return point, inverse


def line_search(objective: Objective, point: Point, step: Floats) -> Point | None:
    step = step * min(1, LONGEST_STEP / np.abs(step).max())
    for _ in range(14):
        slope = point.gradient @ step
        trial = objective(point.x + step)
        rise = trial.value - point.value
        if slope < point.noise and rise > -point.noise:  # the gradients then show the rise better
            rise = 0.5 * float(slope + trial.gradient @ step)
        if rise > 1e-4 * slope:
            return trial
        # The top of the parabola through both points, unless the trial left the domain.
        step = step * (np.clip(0.5 * slope / (slope - rise), 0.15, 0.5) if -np.inf < rise < slope else 0.5)
    return None


def _updated(inverse: Floats, step: Floats, change: Floats) -> Floats:
    curvature = step @ change
    if curvature <= 0:
        return inverse
    image = inverse @ change / curvature
    pair = np.array([step, 0.5 * (1 + change @ image) / curvature * step - image])
    result = pair.T @ pair[::-1].copy()
    result += inverse
    return result
