"""The link: the mean and SD of the total score at each value of the latent variable, psi."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from psychoval.data.instrument import TOTAL, Instrument
from psychoval.errors import BankError, DataError, PlanError, listing
from psychoval.irt.banks.bank import Bank
from psychoval.link.bands import curves_with_bands
from psychoval.link.information import information
from psychoval.link.moments import FAR, Moments, Scale
from psychoval.link.rules import ScoringRule
from psychoval.link.sources import determined, held_bank
from psychoval.link.totals import ItemSum, OfSum, Rule, SimulatedTotal
from psychoval.results import Floats, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDED = "The distribution and the z curves are those of the total rounded to a whole number."


@dataclass(frozen=True, repr=False, eq=False)
class Link(Moments, Result):
    """The distribution of a total score at each value of the latent variable, psi. See `build_link`.

    Attributes
    ----------
    bank : Bank
        The items.
    total : Total
        The rule that adds them up.
    covariance : pandas.DataFrame or None
        Of `bank.params`, if the link came from a fit.
    notes : tuple of str
        What to know before relying on it.

    References
    ----------
    Wellhagen GJ, Ueckert S, Kjellsson MC, Karlsson MO (2021). An item response theory-informed strategy
    to model total score data from composite scales. The AAPS Journal 23. doi:10.1208/s12248-021-00555-3

    Examples
    --------
    >>> import psychoval as pv
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> link = pv.build_link(bank)
    >>> link.mean([-1, 0, 1]).round(2).tolist()
    [1.46, 4.0, 6.54]
    >>> round(float(link.sd(0)), 3), round(float(link.inverse(6.54)), 2)
    (1.414, 1.0)
    """

    covariance: pd.DataFrame | None = field(default=None, repr=False)  # of `bank.params`
    notes: tuple[str, ...] = ()

    @cached_property
    def psi_range(self) -> tuple[float, float]:
        """Where the scale measures: -4 to 4, and on to -8 or 8 as long as the items' information is 1."""
        psi = np.arange(-8.0, 9.0)
        theta = np.outer(psi, np.eye(len(self.bank.factors))[0])
        informative = sum(item.information(theta) for item in self.bank.modelled) >= 1
        kept = psi[informative | (np.abs(psi) <= 4)]
        return float(kept[0]), float(kept[-1])

    @cached_property
    def grid(self) -> Floats:
        """Equally spaced psi over which the curves move, close enough for a cubic spline."""
        psi = np.arange(-20.0, 21.0)
        low, high = psi[(self.sd(psi) > 1e-3) | (np.abs(psi) <= 6)][[0, -1]]
        per_unit = int(np.clip(np.ceil(5 * self._steepest), 20, 100))
        return np.linspace(low, high, int(high - low) * per_unit + 1)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The curves on `grid`."""
        return self.curves(self.grid)

    def require_monotone(self, scale: Scale = "score") -> None:
        """Refuse a mean curve that both rises and falls.

        Parameters
        ----------
        scale : {"score", "z"}
            The total itself, or the z scale of the bounded integer models.

        Raises
        ------
        BankError
            It names the items that run against the others.
        """
        influence = self.total.influence
        if not self.total.noise and (influence.min() >= 0 or influence.max() <= 0) and influence.any():
            return
        mean, sd = self.moments(self.grid, scale)
        direction = np.sign(mean[-1] - mean[0])
        setback = np.maximum.accumulate(direction * mean) - direction * mean
        if direction and setback.max() <= 1e-9 + self.total.noise * sd.max():
            return
        opposed = influence * (direction or 1) < 0
        names = [name for name, against in zip(self.bank.names, opposed, strict=True) if against]
        cause = f"{listing(names)} run against the other items" if names else "the total doesn't follow psi"
        raise BankError(
            f"The expected total is not monotone in psi, so it can't be inverted: {cause}. "
            "Declare such items as reversed, or leave them out."
        )

    def inverse(self, value: ArrayLike, scale: Scale = "score") -> Floats:
        """The psi whose mean is `value`.

        Parameters
        ----------
        value : array_like
            Expected totals, or expected z values.
        scale : {"score", "z"}
            The total itself, or the z scale of the bounded integer models.

        Returns
        -------
        numpy.ndarray
            Infinite at or beyond the curve's asymptotes.
        """
        from scipy.optimize.elementwise import find_root

        self.require_monotone(scale)
        values = np.asarray(value, dtype=float)
        lowest, highest = self.score_range
        if scale == "score" and (outside := values[(values < lowest) | (values > highest)]).size:
            raise DataError(f"The total runs from {lowest} to {highest}; no psi gives {listing(outside)}.")
        psi = np.concatenate([[-FAR, -100], np.arange(-20, 20.1, 0.5), [100, FAR]])
        means = self.moments(psi, scale)[0]
        sign = np.sign(means[-1] - means[0])
        rising, wanted = np.maximum.accumulate(sign * means), sign * values
        inside = (wanted > rising[0]) & (wanted < rising[-1])
        upper = np.searchsorted(rising, wanted[inside])
        roots = np.where(np.isnan(values), np.nan, np.where(wanted <= rising[0], -np.inf, np.inf))
        search = find_root(
            lambda x, target: sign * self.moments(x, scale)[0] - target,
            (psi[upper - 1], psi[upper]),
            args=(wanted[inside],),
            tolerances={"xatol": 1e-11},
        )
        # A value on a node can lose its bracket to rounding; the nearer end is then the root.
        nearer = np.where(np.abs(search.f_bracket[0]) < np.abs(search.f_bracket[1]), *search.bracket)
        roots[inside] = np.where(search.success, search.x, nearer)
        return roots[()]

    def sd_at_mean(self, value: ArrayLike, scale: Scale = "score") -> Floats:
        """The SD at the psi whose mean is `value`.

        Parameters
        ----------
        value : array_like
            Expected totals, or expected z values.
        scale : {"score", "z"}
            The total itself, or the z scale of the bounded integer models.

        Returns
        -------
        numpy.ndarray
            Of the shape of `value`.
        """
        return self.moments(self.inverse(value, scale), scale)[1]

    def information(self, psi: ArrayLike) -> pd.DataFrame:
        """Fisher information about psi in one visit, under each model.

        Parameters
        ----------
        psi : array_like
            Values of the latent variable, of any shape.

        Returns
        -------
        pandas.DataFrame
            psi, items, exact, share_lost, i_cv, i_bi and s_cv. A simulated link has no exact or
            share_lost.
        """
        return information(self, psi)[0]

    def bands(self, psi: ArrayLike, level: float = 0.95) -> pd.DataFrame:
        """The curves with standard errors and pointwise intervals, from a fit's covariance.

        Parameters
        ----------
        psi : array_like
            Values of the latent variable, of any shape.
        level : float
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            The table of `curves`, with `_se`, `_ci_low` and `_ci_high` for each curve.
        """
        return curves_with_bands(self, self.covariance, psi, level)

    def heading(self) -> str:
        lowest, highest = self.score_range
        return f"Link from psi to the total of {len(self.bank.items)} items ({lowest} to {highest})"

    def summary(self) -> pd.DataFrame:
        """The curves at each whole psi where the scale measures."""
        return self.curves(np.arange(self.psi_range[0], self.psi_range[1] + 1)).set_index("psi")

    def plot(self) -> "Figure":
        """The mean and the SD against psi and against each other, on both scales."""
        from psychoval.link.figures import link_curves

        return link_curves(self.curves(np.linspace(*self.psi_range, 121)), ("score", "z"))


def build_link(
    source: Any,
    subscale: str | None = None,
    *,
    total: Rule | Instrument | None = None,
    score_range: tuple[int, int] | None = None,
    draws: int = 20_000,
    seed: int = 0,
) -> Link:
    """Work out the mean and SD of the total score at each value of the latent variable, psi.

    In a bifactor bank psi is the general factor.

    Parameters
    ----------
    source : Bank or Fit
        A fit also gives the covariance that `Link.bands` needs.
    subscale : str, optional
        Link only this domain of the bank or, with an instrument, this score of the instrument.
    total : Instrument, mapping or callable, optional
        For a total that isn't the sum of the item scores: an instrument with its rule, weights by item
        (1 where none is given), or a function from a DataFrame of item scores to the totals. That link is
        simulated, unless the sum alone decides the instrument's score.
    score_range : (int, int), optional
        The lowest and highest value of `total`.
    draws : int
        Simulated answers at each psi, for `total`.
    seed : int
        Of that simulation.

    Returns
    -------
    Link
        For `fit_total_score` and `export_link`.

    References
    ----------
    Wellhagen GJ, Ueckert S, Kjellsson MC, Karlsson MO (2021). An item response theory-informed strategy
    to model total score data from composite scales. The AAPS Journal 23. doi:10.1208/s12248-021-00555-3

    Examples
    --------
    >>> import psychoval as pv
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> round(float(pv.build_link(bank).mean(0)), 6)
    4.0
    """
    bank = held_bank(source)
    covariance = getattr(source, "covariance", None)
    notes = list(dict.fromkeys([*bank.notes, *getattr(source, "problems", ())]))
    whole = bank
    if isinstance(total, Instrument):
        rule = ScoringRule(bank, total, subscale or TOTAL)
        bank, total, values = determined(rule.bank, source), rule, rule.of_each_sum()
        if score_range not in (None, rule.score_range):
            raise PlanError("An instrument's score has its own range, so leave out score_range.")
        score_range = rule.score_range
        if values is not None and np.array_equal(
            values, np.arange(bank.score_range[0], bank.score_range[1] + 1)
        ):
            total, score_range = None, None
        elif values is not None:
            exact = OfSum(bank, values, score_range)
            return Link(bank=bank, total=exact, notes=(*notes, *([ROUNDED] if exact.rounded else [])))
    else:
        bank = determined(bank if subscale is None else bank.subscale(subscale), source)
    if total is None:
        if score_range is not None:
            raise PlanError("score_range goes with total=; a sum takes its range from the bank.")
        if covariance is not None and bank is not whole:
            covariance = _part_of(covariance, whole, bank)
        return Link(bank=bank, total=ItemSum(bank), covariance=covariance, notes=tuple(notes))
    notes.append(f"Simulated from {draws:,} answers at each psi from -10 to 10 (seed {seed}). {ROUNDED}")
    return Link(bank=bank, total=SimulatedTotal(bank, total, score_range, draws, seed), notes=tuple(notes))


def build_links(source: Any) -> dict[str, Link]:
    """The link of the total, where one latent variable lies behind it, and of each subscale.

    Parameters
    ----------
    source : Bank or Fit
        A fit also gives the covariance that `Link.bands` needs.

    Returns
    -------
    dict of str to Link
        Under "total" and the names of the subscales.

    References
    ----------
    Wellhagen GJ, Ueckert S, Kjellsson MC, Karlsson MO (2021). An item response theory-informed strategy
    to model total score data from composite scales. The AAPS Journal 23. doi:10.1208/s12248-021-00555-3

    Examples
    --------
    >>> import psychoval as pv
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> list(pv.build_links(bank))
    ['total']
    """
    bank = held_bank(source)
    whole = bank.structure in ("unidimensional", "bifactor") or not bank.domains
    links = {"total": build_link(source)} if whole else {}
    modelled = {item.name for item in bank.modelled}
    for name, items in bank.domains.items():
        if modelled & {*items} and not (whole and {*items} == {*bank.names}):
            links[f"{name} (subscale)" if name == "total" else name] = build_link(source, name)
    return links


def _part_of(covariance: pd.DataFrame, whole: Bank, part: Bank) -> pd.DataFrame:
    """The covariance of a subscale's parameters, whose slopes are numbered anew."""
    kept = [whole.factors.index(factor) for factor in part.factors]
    labels = []
    for item in part.modelled:
        names = whole[item.name].parameter_names
        labels += [(item.name, name) for name in [*(names[k] for k in kept), *names[len(whole.factors) :]]]
    index = part.params.index
    return pd.DataFrame(covariance.loc[labels, labels].to_numpy(), index, index)
