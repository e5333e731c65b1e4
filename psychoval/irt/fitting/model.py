"""What to fit: how one vector of free parameters gives each group's items and latent distribution."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from psychoval.errors import ModelError, PlanError
from psychoval.irt.fitting.identification import Flat, find_flat, flat_directions
from psychoval.irt.fitting.parameters import Group
from psychoval.results import Floats, Ints


@dataclass(frozen=True, eq=False)
class Model:
    groups: tuple[Group, ...]
    prior: float | None = None  # the SD of a normal prior on the slopes, centred on zero
    rotatable: bool = False  # exploratory: any rotation of the slopes fits as well

    def __post_init__(self) -> None:
        if self.prior is not None and not self.prior > 0:
            raise PlanError(f"The prior is the SD of the slopes, so it must be above 0, not {self.prior}.")

    @cached_property
    def nobs(self) -> float:
        return sum(group.patterns.counts.sum() for group in self.groups)

    @cached_property
    def free_slopes(self) -> Ints:
        indices = np.concatenate([group.index[: group.slope_count] for group in self.groups])
        return np.unique(indices[indices >= 0])

    @cached_property
    def flat(self) -> Flat | None:
        """None where the design determines every parameter."""
        return find_flat(self.groups, self.rotations)

    def thinned(self, size: int) -> "Model":
        """On about this many patterns of each group."""
        groups = tuple(replace(group, patterns=group.patterns.thinned(size)) for group in self.groups)
        sample = replace(self, groups=groups)
        vars(sample)["flat"] = self.flat  # the design is the same, and is dear to examine
        return sample

    def determined_count(self, n_parameters: int) -> int:
        """The parameters that count toward degrees of freedom."""
        return n_parameters - (self.flat.count if self.flat else 0)

    def idle_directions(self, x: Floats) -> Floats:
        """(directions, parameters): the rotations and the flat directions at x."""
        if self.flat is None:
            return self.rotations(x)
        return np.vstack([self.rotations(x), flat_directions(self.groups, self.rotations(x), x, self.flat)])

    def rotations(self, x: Floats) -> Floats:
        """(directions, parameters): the ways to move x that only turn the factors."""
        if not self.rotatable:
            return np.zeros((0, len(x)))
        group = self.groups[0]
        slopes = group.parameters(x)[0]
        first, second = np.triu_indices(group.factors, 1)
        turns = np.zeros((len(first), *slopes.T.shape))
        turns[np.arange(len(first)), first] = slopes.T[second]
        turns[np.arange(len(first)), second] = -slopes.T[first]
        return np.linalg.qr(group.gather(turns.reshape(len(first), slopes.size).T, len(x)))[0].T


def check_identified(model: Model, n_parameters: int) -> None:
    """Refuse a model with more parameters than its items have thresholds and correlations."""
    patterns = model.groups[0].patterns
    items = patterns.tally.shape[1]
    moments = len(patterns.passes) + items * (items - 1) // 2
    if n_parameters > moments:
        raise ModelError(
            f"The model is not identified: it has {n_parameters} parameters, but {items} varying "
            "items give only "
            f"{moments} thresholds and correlations. One factor needs three items, and more factors "
            "need more."
        )
    if n_parameters == 0:
        raise ModelError("Every parameter is fixed, so there is nothing to estimate. Score the bank instead.")
