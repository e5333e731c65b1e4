"""A fitted item response model: the bank, its covariance, and whether it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from psychoval.errors import expect, listing
from psychoval.irt.banks.bank import Bank
from psychoval.irt.fitting.estimation import Estimate
from psychoval.irt.fitting.problems import Undetermined, correlation_variances
from psychoval.irt.fitting.responses import Responses
from psychoval.irt.loadings import bank_loadings
from psychoval.numerics import inference
from psychoval.numerics.normal import Z
from psychoval.results import Bools, Floats, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A fitted item response model.

    An estimate that the data don't determine is NaN. Only the `bank`, which must be whole, has an arbitrary
    value in its place.

    Attributes
    ----------
    bank : Bank
        The estimated items, for scoring, links and simulation.
    llf : float
        The marginal log-likelihood.
    nobs : int
        The rows with at least one answer.
    n_parameters : int
        The free parameters.
    problems : tuple of str
        Why the fit can't be trusted. It is empty exactly when `converged` is true.
    notes : tuple of str
        What was left out, changed or is in doubt.
    """

    bank: Bank
    llf: float
    nobs: int
    n_parameters: int
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    responses: Responses = field(repr=False)
    estimate: Estimate = field(repr=False)
    undetermined: Undetermined = field(repr=False)

    @property
    def converged(self) -> bool:
        """Whether the fit can be trusted; if not, `problems` says why."""
        return not self.problems

    @property
    def identified(self) -> bool:
        """The data determine every parameter, and put all items on one scale."""
        return not self.undetermined.any()

    def determines(self, items: Sequence[str]) -> bool:
        """Whether the data give these items their parameters, on one scale.

        Parameters
        ----------
        items : sequence of str
            Their names.

        Returns
        -------
        bool
        """
        own = np.isin(self.responses.names, items)
        return not self.undetermined.items[own].any() and len(set(self.undetermined.sets[own])) <= 1

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return inference.aic(self.llf, self.n_parameters)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with `nobs` as the sample size."""
        return float(inference.bic(self.llf, self.n_parameters, self.nobs))

    @cached_property
    def params(self) -> pd.Series:
        """Slopes and intercepts by (item, parameter); a logit is `a * theta + d`."""
        params = self.bank.params
        return params.mask(self._open) if self._open.any() else params

    @cached_property
    def _open(self) -> Bools:
        """The `params` that are undetermined."""
        by_kind = np.r_[self.undetermined.slopes.T.ravel(), self.undetermined.intercepts]
        return by_kind[self.estimate.model.groups[0].item_order]

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """Of `params`, from the observed information. Fixed parameters have zeros."""
        return pd.DataFrame(self._covariance, self.params.index, self.params.index)

    @cached_property
    def _covariance(self) -> Floats:
        jacobian = self._jacobian()
        covariance = jacobian @ self.estimate.covariance @ jacobian.T
        covariance[self._open] = covariance[:, self._open] = np.nan
        return covariance

    @cached_property
    def bse(self) -> pd.Series:
        """NaN for a fixed or undetermined parameter, and for all if the information is not definite."""
        variances = np.diag(self._covariance)
        usable = (variances > 0) & self.estimate.definite
        return pd.Series(np.sqrt(np.where(usable, variances, np.nan)), self.params.index, name="se")

    @property
    def latent_mean(self) -> Floats:
        """The sample's mean on the factors: 0, unless fixed items set the scale."""
        return self.estimate.latent_moments(0)[0]

    @property
    def latent_sd(self) -> Floats:
        """The sample's SD on the factors: 1, unless fixed items set the scale."""
        return self.estimate.latent_moments(0)[1]

    @property
    def loadings(self) -> pd.DataFrame:
        """Standardised loadings of the latent responses, items by factors."""
        loadings = bank_loadings(self.bank)
        # Each of an item's loadings is scaled by all of its slopes.
        return loadings.mask(self.undetermined.items[:, None] & (loadings != 0))

    @property
    def factor_correlations(self) -> pd.DataFrame:
        """Factors by factors."""
        factors = pd.Index(self.bank.factors, name="factor")
        values = np.where(self.undetermined.correlations, np.nan, self.bank.correlation_matrix)
        return pd.DataFrame(values, factors, list(factors))

    @cached_property
    def factor_correlation_se(self) -> pd.DataFrame:
        """The standard errors of `factor_correlations`."""
        return self._correlation_se(correlation_variances(self.estimate, self.estimate.covariance))

    def _correlation_se(self, variances: Floats) -> pd.DataFrame:
        usable = ~np.eye(len(variances), dtype=bool) & self.estimate.definite
        return self.factor_correlations * 0 + np.sqrt(np.where(usable, np.abs(variances), np.nan))

    def _jacobian(self) -> Floats:
        """(params, free parameters)."""
        group = self.estimate.model.groups[0]
        return group.gather(np.eye(group.item_parameter_count), len(self.estimate.x)).T[group.item_order]

    def heading(self) -> str:
        state = "converged" if self.converged else "NOT converged" if self.identified else "NOT identified"
        return f"{self.bank.heading()}; N = {self.nobs}; log-likelihood {self.llf:.3f}; {state}"

    def summary(self) -> pd.DataFrame:
        """Estimates with 95% Wald intervals. Slopes that the structure sets to zero are left out."""
        reach = Z * self.bse
        table = pd.DataFrame({"estimate": self.params, "se": self.bse})
        table = table.assign(ci_low=self.params - reach, ci_high=self.params + reach)
        return table[(self.params != 0) | self.bse.notna()]

    def plot(self) -> "Figure":
        """Trace lines."""
        return self.bank.plot()


@dataclass(frozen=True, repr=False, eq=False)
class UnidentifiedFit(Fit):
    """Its bank's arbitrary values stay out of stored results."""

    bank: Bank = field(repr=False)


def check_fit(fit: object) -> None:
    expect(fit, Fit, "Give a fit, from fit_irt(items) or fit_efa(items)")


def restraint_notes(estimate: Estimate, names: Sequence[str]) -> list[str]:
    if not estimate.restrained:
        return []
    return [
        f"Without a prior the slopes of {listing(names[k] for k in estimate.restrained)} ran away, as "
        "happens when a specific factor rests on one or two items. So the model was fitted with a weak one "
        f"(SD {estimate.model.prior:g}), and those slopes depend on it."
    ]


def estimation_notes(estimate: Estimate) -> list[str]:
    notes = []
    if estimate.model.prior:
        notes.append(
            f"The slopes have a normal prior with mean 0 and SD {estimate.model.prior:g}. The log-likelihood "
            "is that of the data at the posterior mode."
        )
    if not estimate.precise:
        notes.append(
            f"The log-likelihood moved by {estimate.integration_error:.2g} between the two finest "
            "integration rules, so it is known only to about that."
        )
    return notes
