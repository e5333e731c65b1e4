"""A patient's course over time, given that patient's own parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from psychoval.errors import ModelError, PlanError
from psychoval.longitudinal.formulas import Encoding, require_estimable
from psychoval.results import Bools, Floats, Ints

Function = Callable[[Mapping[str, Any], Mapping[str, Any]], ArrayLike]


class Trajectory(Protocol):
    """`values` are (parameters, nodes, patients), `columns` (columns, visits, patients), and psi is
    (nodes, visits, patients)."""

    @property
    def names(self) -> list[str]: ...

    def additive(self, parameter: int) -> bool:
        """Whether psi is linear in it and the other additive ones together."""

    def bears_on(self, parameter: int, columns: Floats) -> Bools:
        """By patient: false where the parameter is known not to matter."""

    def columns(self, frame: pd.DataFrame, patient: Ints) -> Floats:
        """(columns, rows), from rows in the order of patient and time."""

    def psi(self, values: Floats, columns: Floats) -> Floats: ...

    def pull_back(self, values: Floats, columns: Floats, by_psi: Floats) -> Floats:
        """Derivatives by psi as derivatives by the values, summed over the visits."""

    def start(self, columns: Floats, target: Floats) -> Floats:
        """The least-squares parameters."""


def course(trajectory: Trajectory, values: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """Psi and its Jacobian (parameters, rows), with `values` (parameters, rows) and `columns` by row."""
    values, columns = values[:, None], columns[:, None]
    psi = trajectory.psi(values, columns)
    return psi[0, 0], trajectory.pull_back(values, columns, np.ones_like(psi))[:, 0]


@dataclass(frozen=True, eq=False)
class Exposure:
    """The column that a drug effect follows: a number, or a factor with an effect for each later level."""

    effect: str
    column: str
    levels: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [f"{self.effect}[{level}]" for level in self.levels[1:]] if self.levels[2:] else [self.effect]

    def values(self, frame: pd.DataFrame) -> Floats:
        if not self.levels:
            return frame[self.column].to_numpy(dtype=float)[None]
        codes = frame[self.column].cat.codes.to_numpy()
        return (codes == np.arange(1, max(len(self.levels), 2))[:, None]).astype(float)


@dataclass(frozen=True, eq=False)
class FormulaTrajectory:
    """terms - offset * exposure * (time > 0) - slowing * slope terms * share of the time exposed."""

    encoding: Encoding
    time: str | None = None
    offset: Exposure | None = None
    slowing: Exposure | None = None

    @cached_property
    def names(self) -> list[str]:
        effects = [name for effect in (self.offset, self.slowing) if effect for name in effect.names]
        if taken := set(effects) & set(self.encoding.names):
            raise PlanError(f"Rename the column '{min(taken)}': the drug effect has that name.")
        return self.encoding.names + effects

    def additive(self, parameter: int) -> bool:
        return parameter < self._additive

    def bears_on(self, parameter: int, columns: Floats) -> Bools:
        if self.additive(parameter):
            return np.asarray(columns[parameter].any(axis=0))
        removed = columns[self._additive :].reshape(-1, len(self._slopes), *columns.shape[1:])
        return np.asarray(removed[parameter - self._additive].any(axis=(0, 1)))

    @cached_property
    def _additive(self) -> int:
        return len(self.names) - (len(self.slowing.names) if self.slowing else 0)

    @cached_property
    def _slopes(self) -> list[int]:
        if not (slopes := self.encoding.columns_with(str(self.time))):
            raise PlanError(f"Slowing acts on the slope, so the formula needs the term '{self.time}'.")
        return slopes

    def columns(self, frame: pd.DataFrame, patient: Ints) -> Floats:
        """The additive terms; then, for each slowing effect, the part of each slope term that it removes."""
        terms = self.encoding.matrix(frame).T
        parts = [terms]
        if self.offset:
            parts.append(-self.offset.values(frame) * (frame[self.time].to_numpy() > 0))
        if self.slowing:
            shares = _share_exposed(self.slowing.values(frame), frame[self.time].to_numpy(), patient)
            parts += [-share * terms[self._slopes] for share in shares]
        return np.vstack(parts)

    def psi(self, values: Floats, columns: Floats) -> Floats:
        if self.slowing:
            products = values[self._additive :, None] * values[self._slopes]
            values = np.concatenate([values[: self._additive], *products])
        return np.einsum("kqn,kjn->qjn", values, columns)

    def pull_back(self, values: Floats, columns: Floats, by_psi: Floats) -> Floats:
        pulled = np.einsum("qjn,kjn->kqn", by_psi, columns)
        if not self.slowing:
            return pulled
        additive = self._additive
        products = pulled[additive:].reshape(-1, len(self._slopes), *pulled.shape[1:])
        pulled[self._slopes] += (products * values[additive:, None]).sum(axis=0)
        return np.concatenate([pulled[:additive], (products * values[self._slopes]).sum(axis=1)])

    def start(self, columns: Floats, target: Floats) -> Floats:
        if not self.slowing:
            return _least_squares(columns, target, self.names)
        additive = columns[: self._additive]
        slopes = _least_squares(additive, target, self.names[: self._additive])[self._slopes]
        removed = columns[self._additive :].reshape(-1, len(slopes), len(target))
        # The slowing columns, as if the slopes were known; the second round corrects for their error.
        first = _least_squares(np.vstack([additive, slopes @ removed]), target, self.names)
        return _least_squares(np.vstack([additive, first[self._slopes] @ removed]), target, self.names)


@dataclass(frozen=True, eq=False)
class FunctionTrajectory:
    """The user's `function(parameters, data)`; both map names to arrays that broadcast together."""

    function: Function
    guesses: Mapping[str, float]
    variables: tuple[str, ...]
    levels: Mapping[str, Any]

    @property
    def names(self) -> list[str]:
        return list(self.guesses)

    def additive(self, parameter: int) -> bool:
        return False

    def bears_on(self, parameter: int, columns: Floats) -> Bools:
        return np.ones(columns.shape[-1], bool)

    def columns(self, frame: pd.DataFrame, patient: Ints) -> Floats:
        parts = [frame[name].cat.codes if name in self.levels else frame[name] for name in self.variables]
        return np.array([np.ones(len(frame)), *parts], dtype=float)

    def psi(self, values: Floats, columns: Floats) -> Floats:
        data = {
            name: np.asarray(self.levels[name])[column.astype(int)] if name in self.levels else column
            for name, column in zip(self.variables, columns[1:], strict=True)
        }
        try:
            psi = self.function(dict(zip(self.names, values[:, :, None], strict=True)), data)
        except KeyError as cause:
            raise PlanError(
                f"The trajectory reads {cause}, which is neither in 'start' nor a column in the formula."
            ) from cause
        return np.asarray(psi) + np.zeros((values.shape[1], *columns.shape[1:]))

    def pull_back(self, values: Floats, columns: Floats, by_psi: Floats) -> Floats:
        pulled = np.empty(values.shape)
        for k, guess in enumerate(self.guesses.values()):
            step = np.zeros((len(values), 1, 1))
            step[k] = 1e-4 * (abs(guess) or 1)
            change = self.psi(values + step, columns) - self.psi(values - step, columns)
            pulled[k] = np.einsum("qjn,qjn->qn", change, by_psi) / (2 * step[k])
        return pulled

    def start(self, columns: Floats, target: Floats) -> Floats:
        from scipy.optimize import least_squares

        def at(values: Floats) -> tuple[Floats, Floats]:
            return course(self, np.repeat(values[:, None], len(target), axis=1), columns)

        guesses = np.array(list(self.guesses.values()), dtype=float)
        if not all(np.isfinite(part).all() for part in at(guesses)):
            raise ModelError("The trajectory has no finite value at 'start' for some rows.")
        found = least_squares(
            lambda x: at(x)[0] - target, guesses, lambda x: at(x)[1].T, x_scale="jac", max_nfev=50
        )
        require_estimable(found.jac, self.names)
        return np.asarray(found.x)


def _least_squares(columns: Floats, target: Floats, names: list[str]) -> Floats:
    require_estimable(columns.T, names)
    size = np.linalg.norm(columns, axis=1)
    return np.linalg.lstsq(columns.T / size, target)[0] / size


def _share_exposed(exposure: Floats, time: Floats, patient: Ints) -> Floats:
    """The mean exposure since time 0. A row's exposure holds from the visit before it."""
    elapsed = np.maximum(time, 0)
    first = np.diff(patient, prepend=-1) != 0
    doses = exposure * np.where(first, elapsed, np.diff(elapsed, prepend=0))
    total = pd.DataFrame(doses.T).groupby(patient).cumsum().to_numpy().T
    return np.asarray(total / np.where(elapsed > 0, elapsed, 1))
