"""One group's item and latent parameters, and their derivatives, from the free parameters of a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from psychoval.irt.latent import Latent
from psychoval.irt.likelihood.patterns import Patterns
from psychoval.numerics.complex_step import stepped, value_and_jacobian
from psychoval.results import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Group:
    """One group's data and parameters: slopes (factor by factor), intercepts, then the latent values.

    Parameter k is `x[index[k]] * constants[k]`, or just `constants[k]` where the index is -1.
    """

    patterns: Patterns
    pairs: Bools  # (items, items): those answered together, as `Design.pairs` gives them
    factors: int
    index: Ints
    constants: Floats
    latent: Latent | None = None  # None for independent standard normal factors
    specific: Ints | None = None  # in a bifactor model, each item's specific factor or 0

    @cached_property
    def parts(self) -> list[Patterns]:
        """Shares of the patterns, each worth a thread. They depend on the data alone, not on the machine."""
        if self.specific is not None:  # its patterns share most of their work
            return [self.patterns]
        return self.patterns.split(6000 if self.factors == 1 else 2000 if self.factors == 2 else 400)

    @property
    def slope_count(self) -> int:
        return self.factors * self.patterns.tally.shape[1]

    @property
    def item_parameter_count(self) -> int:
        return self.slope_count + len(self.patterns.passes)

    @cached_property
    def slope_index(self) -> Ints:
        """(items, factors)."""
        return self.index[: self.slope_count].reshape(self.factors, -1).T

    @cached_property
    def item_of(self) -> Ints:
        """The item of each slope and intercept."""
        return np.concatenate(
            [np.arange(self.slope_count) % len(self.slope_index), self.patterns.boundaries.item]
        )

    @property
    def item_order(self) -> Ints:
        """Slopes and intercepts item by item, as a bank lists them."""
        return np.argsort(self.item_of, kind="stable")

    def values(self, x: Floats) -> Floats:
        return np.concatenate([x, [1.0]])[self.index] * self.constants

    def free_values(self, values: Floats) -> Floats:
        """The x that comes nearest to giving these values."""
        free = self.index >= 0
        return np.bincount(self.index[free], (values * self.constants)[free]) / np.bincount(self.index[free])

    def parameters(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Slopes (items, factors), intercepts and latent values."""
        values, slopes, items = self.values(x), self.slope_count, self.item_parameter_count
        return values[:slopes].reshape(self.factors, -1).T, values[slopes:items], values[items:]

    def distribution(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean of the factors and a root of their covariance."""
        return (
            self.latent(self.parameters(x)[2])
            if self.latent
            else (np.zeros(self.factors), np.eye(self.factors))
        )

    def correlations(self, x: Floats) -> Floats:
        root = self.distribution(x)[1]
        root = root / np.linalg.norm(root, axis=1, keepdims=True)
        return root @ root.T

    def standardised(self, x: Floats) -> tuple[Floats, Floats]:
        """The slopes and intercepts that give the same answers on independent standard normal factors."""
        slopes, intercepts, latent_values = self.parameters(x)
        if self.latent is None:
            return slopes, intercepts
        mean, root = self.latent(latent_values)
        return slopes @ root, intercepts + (slopes @ mean)[self.patterns.boundaries.item]

    def pull_back(self, x: Floats, derivatives: Floats) -> Floats:
        """The chain rule along the first axis, from the standardised parameters to x."""
        columns = derivatives.reshape(len(derivatives), -1)
        if self.latent is not None:
            columns = self._through_latent(self.latent, x, columns)
        return self.gather(columns, len(x)).reshape(len(x), *derivatives.shape[1:])

    def gather(self, columns: Floats, size: int) -> Floats:
        """The chain rule from this group's leading parameters to x."""
        if len(columns) == size == len(self.index) and self._untied:
            return columns
        order, starts, targets = self._ties
        if len(columns) < len(self.index):
            columns = np.vstack([columns, np.zeros((len(self.index) - len(columns), columns.shape[1]))])
        picked = columns[order] * self.constants[order, None]
        result = np.zeros((size, columns.shape[1]))
        result[targets] = np.add.reduceat(picked, starts) if len(starts) < len(order) else picked
        return result

    def bending(self, x: Floats, gradient: Floats) -> Floats:
        """The part of the Hessian that comes from the latent values entering as products with slopes."""
        result = np.zeros((len(x), len(x)))
        latent = self.index[self.item_parameter_count :]
        for position in latent[latent >= 0]:
            nudge = 1e-5 * (np.arange(len(x)) == position)
            change = (self.pull_back(x + nudge, gradient) - self.pull_back(x - nudge, gradient)) / 2e-5
            result[position] = result[:, position] = change
        return result

    @cached_property
    def _untied(self) -> bool:
        return bool((self.index == np.arange(len(self.index))).all() and (self.constants == 1).all())

    @cached_property
    def _ties(self) -> tuple[Ints, Ints, Ints]:
        order = np.argsort(self.index, kind="stable")[np.count_nonzero(self.index < 0) :]
        starts = np.flatnonzero(np.diff(self.index[order], prepend=-1))
        return order, starts, self.index[order][starts]

    def _through_latent(self, latent: Latent, x: Floats, columns: Floats) -> Floats:
        slopes, _, values = self.parameters(x)
        (mean, mean_jacobian), (root, root_jacobian) = map(value_and_jacobian, latent(stepped(values)))
        by_slope = columns[: self.slope_count].reshape(self.factors, len(slopes), -1)
        by_intercept = columns[self.slope_count :]
        by_shift = np.add.reduceat(by_intercept, self.patterns.boundaries.first)
        to_slopes = root @ by_slope.reshape(self.factors, -1) + mean[:, None] * by_shift.ravel()
        by_root = (slopes.T @ by_slope).swapaxes(0, 1).reshape(self.factors**2, -1)
        to_latent = root_jacobian.reshape(len(values), -1) @ by_root + mean_jacobian @ (slopes.T @ by_shift)
        return np.vstack([to_slopes.reshape(self.slope_count, -1), by_intercept, to_latent])
