"""A group's distribution on the factors, as theta = mean + root @ z with z standard normal."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from psychoval.results import Floats


class Latent(Protocol):
    """A family of distributions. Values of shape (..., size) give a stack of means and roots."""

    def __call__(self, values: Floats) -> tuple[Floats, Floats]: ...

    def values(self, correlations: Floats) -> Floats:
        """The values for mean 0, variance 1 and these correlations."""


@dataclass(frozen=True)
class Correlated:
    """Mean 0 and variance 1. Each row of the root is a unit vector, given by its angles."""

    factors: int

    def __call__(self, values: Floats) -> tuple[Floats, Floats]:
        angles = np.zeros((*values.shape[:-1], self.factors, self.factors), dtype=values.dtype)
        angles[..., *np.tril_indices(self.factors, -1)] = values
        root = np.cos(angles)
        root[..., 1:] *= np.sin(angles[..., :-1]).cumprod(axis=-1)
        return np.zeros(root.shape[:-1]), root

    def values(self, correlations: Floats) -> Floats:
        root = np.linalg.cholesky(correlations)
        remainder = np.sqrt((root[:, ::-1] ** 2).cumsum(axis=1)[:, ::-1])
        rows, columns = np.tril_indices(self.factors, -1)
        return np.arctan2(remainder[rows, columns + 1], root[rows, columns])


@dataclass(frozen=True)
class Shifted:
    """Free means and covariances on the first `free` factors; any others stay standard normal."""

    factors: int
    free: int

    def __call__(self, values: Floats) -> tuple[Floats, Floats]:
        mean = np.zeros((*values.shape[:-1], self.factors), dtype=values.dtype)
        mean[..., : self.free] = values[..., : self.free]
        root = np.zeros((*mean.shape, self.factors), dtype=values.dtype) + np.eye(self.factors)
        root[..., *np.tril_indices(self.free)] = values[..., self.free :]
        return mean, root

    def values(self, correlations: Floats) -> Floats:
        return np.r_[np.zeros(self.free), np.linalg.cholesky(correlations)[np.tril_indices(self.free)]]
