"""The population's parameters, and the unbounded numbers in which they are searched."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from psychoval.errors import PlanError
from psychoval.numerics.complex_step import with_jacobian
from psychoval.results import Floats, Ints

Distribution = Literal["normal", "lognormal"]
MOST_RANDOM_EFFECTS = 5
WIDEST_LOGNORMAL = 2.0  # as an SD: the middle 95% of patients then differ 2,500-fold
_FORMS = {
    "free": (np.positive, np.positive),
    "positive": (np.exp, np.log),
    "not negative": (np.square, np.sqrt),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    value: float
    unit: float = 1.0  # a change of this size matters about as much for every parameter
    kind: Literal["free", "positive", "not negative", "bounded", "fixed"] = "free"
    drug_effect: str | None = None  # the one that it belongs to
    full_slowing: float | None = None  # of a slowing: the value that leaves the exposed no slope
    limits: tuple[float, float] = (1.0, 1.0)  # of a bounded one; both are positive

    def at(self, x: Floats) -> Floats:
        """The value at a number of the search. A limit is an ordinary interior maximum there."""
        if self.kind == "bounded":
            low, high = np.log(self.limits)
            return np.asarray(np.exp(low + (high - low) * (1 + np.sin(x)) / 2))
        return np.asarray(self.unit * _FORMS[self.kind][0](x))

    @property
    def start(self) -> float:
        if self.kind == "bounded":
            low, high = np.log(self.limits)
            return float(np.arcsin(np.clip(2 * (np.log(self.value) - low) / (high - low) - 1, -0.95, 0.95)))
        return float(_FORMS[self.kind][1](self.value / self.unit))


@dataclass(frozen=True)
class Effect:
    """Variability between patients: value + eta, or value * exp(eta)."""

    name: str
    parameter: int
    lognormal: bool
    sd: float
    outer: bool = False  # integrated on the prior's own nodes, with the other effects adapted at each


@dataclass(frozen=True, eq=False)
class Population:
    """The search runs over the parameters that aren't fixed, the effects' SDs, and correlation angles.

    SDs have a sign and angles wrap round, so a variance of zero or a correlation of one is an ordinary
    interior maximum.
    """

    parameters: tuple[Parameter, ...]
    effects: tuple[Effect, ...]
    correlated: bool = False

    def __post_init__(self) -> None:
        if taken := [name for name, times in Counter(self.names).items() if times > 1]:
            raise PlanError(f"Rename the column '{taken[0]}': a parameter of the model has that name.")

    @cached_property
    def varied(self) -> Ints:
        return np.array([effect.parameter for effect in self.effects], dtype=int)

    @property
    def outer(self) -> int:
        """How many effects are outer ones. They come first."""
        return sum(effect.outer for effect in self.effects)

    def nested(self) -> "Population":
        return replace(self, effects=tuple(sorted(self.effects, key=lambda effect: not effect.outer)))

    def joint(self) -> "Population":
        return replace(self, effects=tuple(replace(effect, outer=False) for effect in self.effects))

    @cached_property
    def estimated(self) -> list[int]:
        return [k for k, parameter in enumerate(self.parameters) if parameter.kind != "fixed"]

    @cached_property
    def order(self) -> list[int]:
        """Of the triangular root. Outer effects come last, so that their nodes stand only for what the others
        leave open: a patient's scores say little about that, however strong the correlations are."""
        return sorted(range(len(self.effects)), key=lambda k: self.effects[k].outer)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [(a, b) for k, a in enumerate(self.order) for b in self.order[:k] if self.correlated]

    @cached_property
    def variances(self) -> list[str]:
        return [f"var_{effect.name}" for effect in self.effects]

    @cached_property
    def correlations(self) -> list[str]:
        pairs = (sorted(pair, key=self.varied.item) for pair in self.pairs)
        return [f"cor_{self.effects[a].name}_{self.effects[b].name}" for a, b in pairs]

    @property
    def names(self) -> list[str]:
        return [*(self.parameters[k].name for k in self.estimated), *self.variances, *self.correlations]

    @property
    def start(self) -> Floats:
        values = [p.start for p in self.parameters if p.kind != "fixed"]
        sds = [
            WIDEST_LOGNORMAL * np.arcsin(effect.sd / WIDEST_LOGNORMAL)
            if effect.lognormal
            else effect.sd / self.parameters[effect.parameter].unit
            for effect in self.effects
        ]
        return np.array([*values, *sds, *(0.0 for _ in self.pairs)])

    def unpack(self, x: Floats) -> tuple[Floats, Floats]:
        """The typical values, and a root of the effects' covariance."""
        flat = self._flat(x[None])[0]
        return flat[: len(self.parameters)], flat[len(self.parameters) :].reshape(2 * [len(self.effects)])

    def jacobian(self, x: Floats) -> Floats:
        """(x, the typical values and then the root's cells)."""
        return with_jacobian(self._flat, x)[1]

    def reported(self, x: Floats) -> tuple[Floats, Floats]:
        """The values of `names`, and their Jacobian."""

        def natural(batch: Floats) -> Floats:
            typical, sds, directions = self._parts(batch)
            sign = np.where(sds.real < 0, -1, 1)
            correlations = [
                (directions[:, a] * directions[:, b]).sum(axis=1) * sign[:, a] * sign[:, b]
                for a, b in self.pairs
            ]
            return np.column_stack([typical[:, self.estimated], sds**2, *correlations])

        return with_jacobian(natural, x)

    def individual(self, typical: Floats, root: Floats, u: Floats) -> tuple[Floats, Floats]:
        """Each patient's values (parameters, ...) at standard normal u (effects, ...), and exp(eta)."""
        eta = (root @ u.reshape(len(u), int(np.prod(u.shape[1:])))).reshape(u.shape)
        values = np.empty((len(typical), *u.shape[1:]))
        values.T[...] = typical
        for effect, own in zip(self.effects, eta, strict=True):
            if effect.lognormal:
                values[effect.parameter] *= np.exp(own, out=own)
            else:
                values[effect.parameter] += own
        return values, eta

    def vanishing(self) -> list[int]:
        """The places in x where zero is a boundary."""
        added = [at for at, k in enumerate(self.estimated) if self.parameters[k].kind == "not negative"]
        return added + [len(self.estimated) + k for k in range(len(self.effects))]

    def without(self, place: int, x: Floats) -> tuple["Population", Floats]:
        """The model in which that variance or added SD is zero, and the same point in it."""
        typical, root = self.unpack(x)
        parameters, kept = list(self.parameters), list(range(len(self.effects)))
        if place < len(self.estimated):
            gone = self.estimated[place]
            parameters[gone] = replace(parameters[gone], value=0.0, kind="fixed")
            kept = [k for k in kept if self.effects[k].parameter != gone]
        else:
            del kept[place - len(self.estimated)]
        smaller = Population(tuple(parameters), tuple(self.effects[k] for k in kept), self.correlated)
        values = [x[self.estimated.index(k)] for k in smaller.estimated]
        sds = np.abs(x[len(self.estimated) :][kept])
        rows = root[kept] / np.maximum(np.linalg.norm(root[kept], axis=1, keepdims=True), 1e-300)
        lower = np.linalg.cholesky(rows[smaller.order] @ rows[smaller.order].T + 1e-10 * np.eye(len(kept)))
        cells = zip(*np.tril_indices(len(kept) * self.correlated, -1), strict=True)
        angles = [np.arctan2(lower[a, b], np.linalg.norm(lower[a, b + 1 :])) for a, b in cells]
        return smaller, np.array([*values, *sds, *angles])

    def _flat(self, batch: Floats) -> Floats:
        typical, sds, directions = self._parts(batch)
        return np.hstack([typical, (sds[:, :, None] * directions).reshape(len(batch), -1)])

    def _parts(self, batch: Floats) -> tuple[Floats, Floats, Floats]:
        """The typical values, the signed SDs and the root of the correlations, for each row of a batch."""
        numbers, count = iter(batch.T), len(self.effects)
        typical = np.empty((len(batch), len(self.parameters)), batch.dtype)
        for k, p in enumerate(self.parameters):
            typical[:, k] = p.value if p.kind == "fixed" else p.at(next(numbers))
        sds = np.empty((len(batch), count), batch.dtype)
        for k, effect in enumerate(self.effects):
            if effect.lognormal:
                sds[:, k] = WIDEST_LOGNORMAL * np.sin(next(numbers) / WIDEST_LOGNORMAL)
            else:
                sds[:, k] = self.parameters[effect.parameter].unit * next(numbers)
        directions = np.zeros((len(batch), count, count), batch.dtype) + np.eye(count)
        for (a, b), angle in zip(self.pairs, numbers, strict=True):
            directions[:, a, b] = directions[:, a, a] * np.sin(angle)
            directions[:, a, a] *= np.cos(angle)
        return typical, sds, directions
