"""Overall fit by Cai and Monroe's C2, which is M2 for binary items."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array
from scipy.special import chdtrc, chndtr, chndtrinc

from psychoval.diagnostics.gaps import SINGULAR, Gaps
from psychoval.diagnostics.pairs import unseen_pairs
from psychoval.diagnostics.skips import real_shares, with_skips_filled
from psychoval.errors import NotEvaluableError
from psychoval.irt.fitting.fit import Fit, check_fit
from psychoval.results import Floats, Result


@dataclass(frozen=True, repr=False, eq=False)
class GlobalFit(Result):
    """How well a model gives the items' margins and the moments of their pairs.

    Attributes
    ----------
    statistic, df, p_value : float
        C2 and its chi-square test.
    rmsea, rmsea_low, rmsea_high : float
        The root mean square error of approximation, with its 90% interval.
    srmsr : float
        The root mean square of the residual correlations.
    cfi, tli : float
        The fit relative to that of independent items.
    n : float
        The mean number of patients who answered a pair of items; fewer, where blanks were drawn.
    notes : tuple of str
        What was left out, changed or is in doubt.
    """

    statistic: float
    df: int
    p_value: float
    rmsea: float
    rmsea_low: float
    rmsea_high: float
    srmsr: float
    cfi: float
    tli: float
    n: float
    notes: tuple[str, ...] = ()

    def heading(self) -> str:
        return "Overall fit (C2)"


def global_fit(fit: Fit) -> GlobalFit:
    """Test the whole model by C2, with the RMSEA, CFI, TLI and SRMSR.

    With missing answers, each moment uses every patient who has it. Blanks that depend on other answers
    are drawn from the model.

    Parameters
    ----------
    fit : Fit
        From `fit_irt` or `fit_efa`.

    Returns
    -------
    GlobalFit

    References
    ----------
    Cai, L., & Monroe, S. (2014). A new statistic for evaluating item response theory models for ordinal data.
    CRESST Report 839.

    Examples
    --------
    >>> import psychoval as pv
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> items = baseline.loc[:, "q01":"q06"]
    >>> test = pv.global_fit(pv.fit_irt(items))
    >>> print(f"C2({test.df}) = {test.statistic:.1f}")
    C2(9) = 11.2
    """
    check_fit(fit)
    real, (fit, filled) = real_shares(fit), with_skips_filled(fit)
    responses, gaps = fit.responses, Gaps.of(fit)
    pairs, sizes, df = gaps.moments.pairs, gaps.sizes, gaps.moments.size - fit.n_parameters
    statistic = _statistic(gaps)
    kept = real[*pairs] ** 2  # of a misfit's square
    n = float((sizes[*pairs] * kept).mean())
    seen, implied = gaps.seen[*pairs], gaps.implied[*pairs]
    # For independent items the centred moments are uncorrelated, so their C2 has a closed form.
    null, null_df = float((sizes[*pairs] * seen**2 - 1) @ kept + len(seen)), len(seen)
    excess = max(statistic - df, 0)
    low, high = (noncentrality(statistic, df, level) for level in (0.95, 0.05))
    rmsea, rmsea_low, rmsea_high = ((each / df / max(n - 1, 1)) ** 0.5 for each in (excess, low, high))
    notes = fit.problems + filled
    if filled:
        notes += (f"Drawn answers can't misfit, so the indices take the effective N, {n:.0f}.",)
    elif sizes.min() < fit.nobs:
        notes += (f"Answers are missing, so each moment has its own N; the RMSEA uses their mean, {n:.0f}.",)
    if unseen := unseen_pairs(responses.names, fit.estimate.model.groups[0].pairs):
        notes += (f"C2 does not test {unseen}.",)
    return GlobalFit(
        statistic=statistic,
        df=df,
        p_value=float(chdtrc(df, statistic)),
        rmsea=rmsea,
        rmsea_low=rmsea_low,
        rmsea_high=rmsea_high,
        srmsr=float(np.sqrt(np.mean((seen - implied) ** 2) / kept.mean())),
        cfi=1 - excess / max(null - null_df, excess, 1e-12),
        tli=(null / null_df - statistic / df) / (null / null_df - 1),
        n=n,
        notes=notes,
    )


def _statistic(gaps: Gaps) -> float:
    """The squared length of the whitened residuals, outside the directions that the parameters can move."""
    try:
        if gaps.few:
            return _by_factorising(*gaps.system(), gaps.residuals)
        return float(gaps.residuals @ gaps.weighted_by_iterating())
    except linalg.LinAlgError:
        raise NotEvaluableError(SINGULAR) from None


def _by_factorising(covariance: Floats, jacobian: csr_array, chain: Floats, residuals: Floats) -> float:
    root = linalg.cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
    columns = np.column_stack([jacobian.T @ chain.T, residuals])
    whitened = linalg.solve_triangular(root, columns, lower=True, check_finite=False)
    return float(linalg.qr(whitened, mode="raw", overwrite_a=True, check_finite=False)[1][-1, -1] ** 2)


def noncentrality(statistic: float, df: int, level: float) -> float:
    return float(chndtrinc(statistic, df, level)) if chndtr(statistic, df, 0) > level else 0.0
