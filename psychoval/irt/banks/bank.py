"""The bank: item parameters and category scores, fitted or published."""

import math
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from psychoval.data.answers import MOST_DECLARED
from psychoval.errors import BankError, listing, suggestion
from psychoval.irt.families import FAMILIES
from psychoval.numerics.quadrature import line
from psychoval.results import Floats, Ints, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ItemModel = Literal["graded", "gpcm"]
Structure = Literal["unidimensional", "correlated", "bifactor", "exploratory"]


@dataclass(frozen=True)
class Item:
    """One item. The logit at boundary k is `slopes @ theta + intercepts[k]`.

    Parameters
    ----------
    name : str
        The item's column in the data.
    slopes : tuple of float
        One for each factor.
    intercepts : tuple of float
        One for each boundary between levels. A graded item's must fall.
    codes : tuple of int
        The declared answers, ascending.
    levels : tuple of int
        The scores that the model has a category for. Any other score is merged with the next lower level, or
        with the lowest. An item with one level is a constant: outside the model, but inside the total.
    model : {"graded", "gpcm"}
        The graded response model, or the generalized partial credit model.
    reversed : bool
        An answer scores its code or, if the item is reversed, the code at the mirrored position.
    missing_codes : tuple
        Values that mean no answer.
    lower_asymptote : float
        A binary item's least probability of its higher level.
    answers : tuple of float
        What the data hold for each code, where that is not the code itself, as with half points.

    Examples
    --------
    >>> import psychoval as pv
    >>> item = pv.Item("pain", slopes=(1.5,), intercepts=(1.0, -1.0), codes=(0, 1, 2), levels=(0, 1, 2))
    >>> item.probabilities([0]).round(2).ravel().tolist()
    [0.27, 0.46, 0.27]
    """

    name: str
    slopes: tuple[float, ...]
    intercepts: tuple[float, ...]
    codes: tuple[int, ...]
    levels: tuple[int, ...]
    model: ItemModel = "graded"
    reversed: bool = False
    missing_codes: tuple[float | str, ...] = ()
    lower_asymptote: float = 0.0
    answers: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BankError(f"Item '{self.name}': {problem}.")

    def _problem(self) -> str | None:
        if self.model not in FAMILIES:
            return f"the model '{self.model}' is unknown; use {' or '.join(FAMILIES)}"
        if not all(map(math.isfinite, (*self.slopes, *self.intercepts))):
            return "a parameter is missing or infinite"
        if list(self.codes) != sorted(set(self.codes)) or list(self.levels) != sorted(set(self.levels)):
            return "codes and levels must ascend without repeats"
        if len(self.levels) != len(self.intercepts) + 1 or not set(self.levels) <= set(self.codes):
            return "it needs one intercept fewer than it has levels, and each level must be a declared code"
        if self.answers and not len(self.answers) == len(set(self.answers)) == len(self.codes):
            return "each code needs an answer of its own"
        if len(self.levels) > MOST_DECLARED:
            return f"it has {len(self.levels)} categories, and a model takes at most {MOST_DECLARED}"
        if self.model == "graded" and any(map(operator.le, self.intercepts, self.intercepts[1:])):
            return (
                "its thresholds are disordered; a graded item's intercepts must fall from each boundary "
                f"to the next, but they are {listing(f'{d:.4g}' for d in self.intercepts)}"
            )
        if not 0 <= self.lower_asymptote < 1 or (self.lower_asymptote and len(self.levels) != 2):
            return "a lower asymptote lies between 0 and 1, and only a binary item has one"
        return None

    @property
    def parameter_names(self) -> list[str]:
        """`a` (or `a1`, `a2`, ...), then `dk` for the boundary below the k-th declared category."""
        slopes = ["a"] if len(self.slopes) == 1 else [f"a{k + 1}" for k in range(len(self.slopes))]
        return slopes + [f"d{self.codes.index(level)}" for level in self.levels[1:]]

    def categories_of(self, scores: Floats) -> Ints:
        """The model's category for each score, under the merging rule.

        Parameters
        ----------
        scores : numpy.ndarray
            Item scores, with NaN for no answer.

        Returns
        -------
        numpy.ndarray
            Positions in `levels`; -1 for no answer.
        """
        reached = scores >= np.array(self.levels[1:], dtype=float)[:, None]
        return reached.view(np.int8).sum(axis=0, dtype=np.int8) - np.isnan(scores)

    def logits(self, theta: ArrayLike) -> Floats:
        """The logit at each boundary.

        Parameters
        ----------
        theta : array-like
            Of the shape (points, factors), or (points,) for one factor.

        Returns
        -------
        numpy.ndarray
            (boundaries, points).
        """
        points = np.asarray(theta, dtype=float).reshape(-1, len(self.slopes))
        return np.asarray(self.intercepts)[:, None] + points @ np.asarray(self.slopes)

    def probabilities(self, theta: ArrayLike) -> Floats:
        """The probability of each level.

        Parameters
        ----------
        theta : array-like
            Of the shape (points, factors), or (points,) for one factor.

        Returns
        -------
        numpy.ndarray
            (levels, points).
        """
        probabilities = FAMILIES[self.model].probabilities(self.logits(theta))
        if self.lower_asymptote:
            probabilities *= 1 - self.lower_asymptote
            probabilities[1] += self.lower_asymptote
        return probabilities

    def trend(self, theta: ArrayLike) -> Floats:
        """The derivative of the log-probabilities with respect to `slopes @ theta`.

        Parameters
        ----------
        theta : array-like
            Of the shape (points, factors), or (points,) for one factor.

        Returns
        -------
        numpy.ndarray
            (levels, points).
        """
        logits = self.logits(theta)
        trend = FAMILIES[self.model].trend(logits)
        if self.lower_asymptote:
            trend[1] *= 1 - self.lower_asymptote / self.probabilities(theta)[1]
        return trend

    def expected_score(self, theta: ArrayLike) -> Floats:
        """The mean item score.

        Parameters
        ----------
        theta : array-like
            Of the shape (points, factors), or (points,) for one factor.

        Returns
        -------
        numpy.ndarray
            One for each point.
        """
        return np.asarray(self.levels, dtype=float) @ self.probabilities(theta)

    def information(self, theta: ArrayLike) -> Floats:
        """Fisher information about the first factor, with any others known.

        Parameters
        ----------
        theta : array-like
            Of the shape (points, factors), or (points,) for one factor.

        Returns
        -------
        numpy.ndarray
            One for each point.
        """
        return self.slopes[0] ** 2 * (self.probabilities(theta) * self.trend(theta) ** 2).sum(axis=0)


def stacked_probabilities(items: Sequence[Item], shifts: Floats, intercepts: Floats) -> Floats:
    """(items, categories, points), padded with zeros, from each `slopes @ theta` and all intercepts."""
    counts = np.array([len(item.intercepts) for item in items])
    result = np.zeros((len(items), counts.max() + 1, shifts.shape[1]))
    kinds = [(item.model, len(item.intercepts)) for item in items]
    for model, count in set(kinds):
        alike = np.array([kind == (model, count) for kind in kinds])
        own = intercepts[alike.repeat(counts)].reshape(-1, count, 1)
        result[alike, : count + 1] = FAMILIES[model].probabilities(own + shifts[alike, None])
    floors = np.array([[item.lower_asymptote] for item in items])
    result[:, :2] *= 1 - floors[:, None]
    result[:, 1] += floors
    return result


def _parameter_order(name: str) -> tuple[str, int]:
    return name[0], int(name[1:] or 0)


@dataclass(frozen=True, repr=False)
class Bank(Result):
    """Item parameters, fitted or published, on normal factors with mean 0 and variance 1.

    Parameters
    ----------
    items : tuple of Item
        Each with one slope for each factor.
    factors : tuple of str
        Their names. In a bifactor bank the general factor is first.
    structure : {"unidimensional", "correlated", "bifactor", "exploratory"}
        How the items load on the factors.
    correlations : tuple of tuple of float
        Of the factors; empty when they are independent.
    domains : mapping
        Named subsets of the items.
    name : str
        What the bank is called.
    notes : tuple of str
        What was assumed in reading it.
    theta_sd : float
        The SD of the factors on the scale of the bank's source, on which scores are given.
    identified : bool
        False for the bank of a fit that left some values arbitrary. It gives no scores, link or file.

    Examples
    --------
    >>> import psychoval as pv
    >>> item = pv.Item("pain", slopes=(1.5,), intercepts=(1.0, -1.0), codes=(0, 1, 2), levels=(0, 1, 2))
    >>> pv.Bank((item,)).params["pain"].to_dict()
    {'a': 1.5, 'd1': 1.0, 'd2': -1.0}
    """

    items: tuple[Item, ...]
    factors: tuple[str, ...] = ("theta",)
    structure: Structure = "unidimensional"
    correlations: tuple[tuple[float, ...], ...] = ()
    domains: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    name: str = ""
    notes: tuple[str, ...] = ()
    theta_sd: float = 1.0
    identified: bool = field(default=True, repr=False)

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BankError(f"The bank can't be used: {problem}.")

    def _problem(self) -> str | None:
        count = len(self.factors)
        if not self.modelled:
            return "it has no item with parameters"
        if not 0 < self.theta_sd < math.inf:
            return "its theta_sd must be above 0"
        if repeated := {name for name, times in Counter(self.names).items() if times > 1}:
            return f"it repeats the items {listing(sorted(repeated))}"
        if wrong := [item.name for item in self.items if len(item.slopes) != count]:
            return f"{listing(wrong)} must have one slope for each of the {count} factors"
        if unknown := {name for members in self.domains.values() for name in members} - set(self.names):
            return f"its domains name items that it lacks: {listing(sorted(unknown))}"
        if self.structure == "unidimensional" and count != 1:
            return f"it has {count} factors, so it is not unidimensional"
        if self.structure == "bifactor" and (np.count_nonzero(self.slopes[:, 1:], axis=1) > 1).any():
            return "in a bifactor bank an item loads on one specific factor at most"
        if self.correlations:
            if {len(self.correlations), *map(len, self.correlations)} != {count}:
                return f"its factor correlations must be a {count} by {count} matrix"
            matrix = self.correlation_matrix
            valid = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
            if not valid or np.linalg.eigvalsh(matrix)[0] < -1e-8:
                return "its factor correlations are not a correlation matrix"
        return None

    @property
    def names(self) -> list[str]:
        """The items' names."""
        return [item.name for item in self.items]

    @property
    def modelled(self) -> tuple[Item, ...]:
        """The items that are not constants."""
        return tuple(item for item in self.items if item.intercepts)

    @property
    def slopes(self) -> Floats:
        """(items, factors)."""
        return np.array([item.slopes for item in self.items])

    @property
    def correlation_matrix(self) -> Floats:
        """Factors by factors."""
        return np.array(self.correlations) if self.correlations else np.eye(len(self.factors))

    @property
    def correlation_root(self) -> Floats:
        """The factors are this matrix times independent standard normal ones."""
        return np.linalg.cholesky(
            self.correlation_matrix + 1e-7 * np.eye(len(self.factors)) * bool(self.correlations)
        )

    @property
    def score_range(self) -> tuple[int, int]:
        """The lowest and highest sum of the declared codes."""
        return sum(item.codes[0] for item in self.items), sum(item.codes[-1] for item in self.items)

    @property
    def params(self) -> pd.Series:
        """Slopes and intercepts by (item, parameter)."""
        names = [item.parameter_names for item in self.modelled]
        kinds = sorted({name for own in names for name in own}, key=_parameter_order)
        codes = [
            [k for k, own in enumerate(names) for _ in own],
            [kinds.index(n) for own in names for n in own],
        ]
        levels = [[item.name for item in self.modelled], kinds]
        index = pd.MultiIndex(levels, codes, names=["item", "parameter"], verify_integrity=False)
        values = [value for item in self.modelled for value in (*item.slopes, *item.intercepts)]
        return pd.Series(np.array(values, dtype=float), index, name="estimate")

    def __getitem__(self, name: str) -> Item:
        if name not in self.names:
            raise BankError(f"The bank has no item '{name}'. {suggestion(name, self.names)}")
        return self.items[self.names.index(name)]

    def with_params(self, values: ArrayLike) -> "Bank":
        """The same bank with other values.

        Parameters
        ----------
        values : array-like
            In the order of `params`.

        Returns
        -------
        Bank
        """
        remaining = iter(np.asarray(values, dtype=float).tolist())

        def refill(item: Item) -> Item:
            slopes = tuple(next(remaining) for _ in item.slopes)
            return replace(item, slopes=slopes, intercepts=tuple(next(remaining) for _ in item.intercepts))

        return replace(self, items=tuple(refill(item) if item.intercepts else item for item in self.items))

    def select(self, names: Iterable[str]) -> "Bank":
        """Some of the items, on the factors that they load on.

        Parameters
        ----------
        names : iterable of str
            The items to keep.

        Returns
        -------
        Bank
        """
        items = [self[name] for name in names]
        used = np.any([item.slopes for item in items], axis=0)
        used[0] |= self.structure == "bifactor" or not used.any()
        kept = np.flatnonzero(used)
        chosen = {item.name for item in items}
        correlations = self.correlation_matrix[np.ix_(kept, kept)].tolist()
        return replace(
            self,
            items=tuple(replace(item, slopes=tuple(item.slopes[k] for k in kept)) for item in items),
            factors=tuple(self.factors[k] for k in kept),
            structure=self.structure if len(kept) > 1 else "unidimensional",
            correlations=tuple(map(tuple, correlations)) if self.correlations and len(kept) > 1 else (),
            domains={name: members for name, members in self.domains.items() if set(members) <= chosen},
            identified=self.identified or len(items) < len(self.items),
        )

    def subscale(self, domain: str) -> "Bank":
        """One domain's items, on the factors that they load on.

        Parameters
        ----------
        domain : str
            A key of `domains`.

        Returns
        -------
        Bank
        """
        if domain not in self.domains:
            hint = suggestion(domain, self.domains) if self.domains else "It declares none."
            raise BankError(f"The bank has no subscale '{domain}'. {hint}")
        return self.select(self.domains[domain])

    def category_curves(self, theta: ArrayLike) -> dict[str, pd.DataFrame]:
        """Each item's category probabilities along one factor, averaged over the other factors.

        That is the general factor of a bifactor bank, and otherwise the item's strongest.

        Parameters
        ----------
        theta : array-like
            Values of the factor.

        Returns
        -------
        dict of pandas.DataFrame
            By item: a row for each theta, and a column for each item score.
        """
        given, correlations, curves = np.ravel(theta).astype(float), self.correlation_matrix, {}
        for item in self.modelled:
            slopes = np.array(item.slopes)
            main = 0 if self.structure == "bifactor" else np.abs(slopes).argmax()
            direct = slopes @ correlations[main]
            remainder = np.sqrt(max(slopes @ correlations @ slopes - direct**2, 0))
            points, weights = line(min(0.5, 1 / (remainder + 1e-9)), 5)
            logits = direct * given[:, None] + remainder * points.T
            at_nodes = replace(item, slopes=(1.0,)).probabilities(logits.ravel()).reshape(-1, *logits.shape)
            curves[item.name] = pd.DataFrame(
                (at_nodes @ weights).T, pd.Index(given, name="theta"), item.levels
            )
        return curves

    def heading(self) -> str:
        return f"Bank of {len(self.items)} items, {self.structure} ({', '.join(self.factors)})"

    def summary(self) -> pd.DataFrame:
        rows = {
            item.name: dict(zip(item.parameter_names, (*item.slopes, *item.intercepts), strict=True))
            for item in self.modelled
        }
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="item"))
        return table[sorted(table.columns, key=_parameter_order)]

    def plot(self) -> "Figure":
        """Trace lines."""
        from psychoval.irt.banks.figures import trace_lines

        return trace_lines(self)
