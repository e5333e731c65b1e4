"""Internal consistency: alpha, omega, and each item's relation to the rest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from psychoval.errors import NotEvaluableError, listing
from psychoval.evidence.covariance import ItemCovariance, item_covariance
from psychoval.evidence.inputs import item_table, pairs_named, tied
from psychoval.numerics.normal import TAIL, Z
from psychoval.results import Floats, Result

if TYPE_CHECKING:
    from psychoval.data.instrument import Instrument

_LEAST_UNIQUENESS = 0.005


@dataclass(frozen=True, repr=False, eq=False)
class Consistency(Result):
    """Internal consistency. Intervals are 95%.

    Attributes
    ----------
    n : int
        The patients used; if `pairwise`, the harmonic mean over the pairs of items.
    pairwise : bool
        Whether each pair of items used its own patients.
    alpha, alpha_low, alpha_high : float
        Alpha, with Feldt's interval.
    omega, omega_low, omega_high : float
        Omega from a linear one-factor model, with a sandwich interval.
    omega_problem : str
        Why omega is missing, if it is.
    sd : float
        Of the sum of the items.
    items : pandas.DataFrame
        By item: its correlation with the sum of the others (`item_total`), and `alpha_without` it.
    notes : tuple of str
        What was left out, changed or is in doubt.
    """

    n: int
    pairwise: bool
    alpha: float
    alpha_low: float
    alpha_high: float
    omega: float
    omega_low: float
    omega_high: float
    omega_problem: str  # why omega is missing
    sd: float  # of the sum of the items
    items: pd.DataFrame  # item, item_total, alpha_without
    notes: tuple[str, ...]

    def heading(self) -> str:
        return f"Internal consistency of {len(self.items)} items, with 95% intervals"


def internal_consistency(items: Any, instrument: "Instrument | None" = None) -> Consistency:
    """Estimate Cronbach's alpha and one-factor omega, and each item's relation to the rest.

    Complete rows are used while they are at least half of the rows with answers. Otherwise each pair of items
    uses all who answered both. If blanks depend on other answers, as after a gate, the covariances are
    estimated from every row by maximum likelihood.

    Parameters
    ----------
    items : DataFrame
        One column an item and one row a patient, from pandas, polars or Arrow. Blanks are missing answers.
    instrument : Instrument, optional
        Declares the items, their categories, reversed items and missing codes; other columns are then
        ignored. Without it every column is an item, scored as it stands.

    Returns
    -------
    Consistency

    References
    ----------
    Cronbach, L. J. (1951). Coefficient alpha and the internal structure of tests. Psychometrika, 16(3),
    297-334.

    Examples
    --------
    >>> import psychoval as pv
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> items = baseline.loc[:, "q01":"q06"]
    >>> print(f"{pv.internal_consistency(items).alpha:.2f}")
    0.79
    """
    scores, names = item_table(items, instrument)
    k = len(names)
    if k < 2:
        raise NotEvaluableError("the score has one item")
    covariance = item_covariance(scores)
    if (unseen := covariance.counts < 3).any():
        raise NotEvaluableError(f"fewer than 3 patients answered both {pairs_named(names, unseen)}")
    matrix, n = covariance.matrix, covariance.n
    if tied(matrix.sum()) <= 0:
        raise NotEvaluableError("the sum of the items does not vary")
    alpha = float(k / (k - 1) * (1 - np.trace(matrix) / matrix.sum()))
    if tied(alpha) > 1:
        raise NotEvaluableError("too few patients answered the same items")
    ratios = special.fdtri(n - 1, (n - 1) * (k - 1), np.array([1 - TAIL, TAIL]))
    low, high = (1 - (1 - alpha) * ratios).tolist()
    try:
        omega, problem = _omega(covariance, names), ""
    except NotEvaluableError as error:
        omega, problem = (np.nan, np.nan, np.nan), str(error)
    note = "Under half of the patients answered every item, so each pair of items uses all who answered both."
    if covariance.gated:
        note = "Some blanks depend on other answers, so the covariances are by maximum likelihood."
    return Consistency(
        n=n,
        pairwise=covariance.pairwise,
        alpha=alpha,
        alpha_low=low,
        alpha_high=high,
        omega=omega[0],
        omega_low=omega[1],
        omega_high=omega[2],
        omega_problem=problem,
        sd=float(np.sqrt(matrix.sum())),
        items=_by_item(matrix, names),
        notes=(note,) if covariance.pairwise else (),
    )


def _by_item(matrix: Floats, names: list[str]) -> pd.DataFrame:
    k, own = len(names), np.diag(matrix)
    shared = matrix.sum(axis=1) - own
    rest = matrix.sum() - 2 * shared - own
    rest = np.where(tied(rest) > 0, rest, np.nan)
    item_total = shared / np.sqrt(np.where(tied(own) > 0, own, np.nan) * rest)
    without = (k - 1) / (k - 2) * (1 - (own.sum() - own) / rest) if k > 2 else np.nan
    return pd.DataFrame({"item": names, "item_total": np.clip(item_total, -1, 1), "alpha_without": without})


def _omega(covariance: ItemCovariance, names: list[str]) -> tuple[float, float, float]:
    varying = np.flatnonzero(tied(np.diag(covariance.matrix)) > 0)
    if varying.size < 3:
        raise NotEvaluableError("omega needs three items that vary")
    block = np.ix_(varying, varying)
    sd = np.sqrt(np.diag(covariance.matrix)[varying])
    loadings, uniqueness = _one_factor(covariance.matrix[block] / np.outer(sd, sd))
    if (bound := uniqueness <= _LEAST_UNIQUENESS).any():
        heywood = listing(names[position] for position in varying[bound])
        raise NotEvaluableError(f"the one-factor model leaves no error variance in {heywood}")
    common, unique = loadings @ sd, uniqueness @ sd**2
    omega = common**2 / (common**2 + unique)

    # The delta method on the logit, log(common^2 / unique), through the model's likelihood equations.
    inverse, information = _information(loadings, uniqueness)
    slope = np.concatenate([2 * sd / common, -(sd**2) / unique])
    by_loading, by_uniqueness = np.split(np.linalg.lstsq(information, slope)[0], 2)
    moved = np.outer(by_loading, loadings) + np.outer(loadings, by_loading) + np.diag(by_uniqueness)
    gradient = np.zeros_like(covariance.matrix)
    gradient[block] = inverse @ moved @ inverse / np.outer(sd, sd)
    margin = Z * np.sqrt(covariance.variance_of(gradient))
    low, high = special.expit(special.logit(omega) + np.array([-margin, margin])).tolist()
    return float(omega), low, high


def _information(loadings: Floats, uniqueness: Floats) -> tuple[Floats, Floats]:
    """The model's inverse covariance, and the expected Hessian of the likelihood's discrepancy."""
    inverse = np.linalg.inv(np.outer(loadings, loadings) + np.diag(uniqueness))
    weights = inverse @ loadings
    among_loadings = 2 * (inverse * (loadings @ weights) + np.outer(weights, weights))
    across = 2 * inverse * weights
    return inverse, np.block([[among_loadings, across], [across.T, inverse**2]])


def _one_factor(correlations: Floats) -> tuple[Floats, Floats]:
    """Maximum-likelihood loadings and uniquenesses, with the loadings profiled out."""
    from scipy.linalg import eigh
    from scipy.optimize import minimize

    def loadings_at(uniqueness: Floats) -> tuple[Floats, float]:
        scale = np.sqrt(uniqueness)
        values, vectors = eigh(correlations / np.outer(scale, scale), subset_by_index=[len(scale) - 1] * 2)
        largest = max(values[-1], 1.0)
        return scale * vectors[:, -1] * np.sqrt(largest - 1), largest

    def discrepancy(uniqueness: Floats) -> tuple[float, Floats]:
        loadings, largest = loadings_at(uniqueness)
        value = np.sum(np.log(uniqueness) + 1 / uniqueness) + np.log(largest) - largest
        return value, (loadings**2 + uniqueness - 1) / uniqueness**2

    values, vectors = np.linalg.eigh(correlations)
    start = np.clip(1 - vectors[:, -1] ** 2 * (values[-1] - values[:-1].mean()), 0.05, 0.99)
    bounds = [(_LEAST_UNIQUENESS, 1.0)] * len(start)
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 500}
    found = minimize(discrepancy, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    loadings = loadings_at(found.x)[0]
    unsettled = np.abs(loadings**2 + found.x - 1)[found.x > _LEAST_UNIQUENESS].max(initial=0) > 1e-4
    if unsettled or abs(loadings.sum()) < 1e-6:
        raise NotEvaluableError("the one-factor model has no stable solution")
    return loadings, found.x
