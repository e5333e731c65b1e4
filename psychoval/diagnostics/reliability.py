"""Omega and the bifactor indices of Rodriguez, Reise and Haviland."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from psychoval.diagnostics.pairs import expected_tables, standard_items
from psychoval.irt.fit import Fit
from psychoval.irt.loadings import standardise
from psychoval.results import Floats, Result


@dataclass(frozen=True, repr=False, eq=False)
class Omega(Result):
    """Omega describes the sum of latent responses; `sum_reliability`, the sum that patients are given.

    Intervals are 95%. Indices of a general factor are NaN for correlated or exploratory factors.
    """

    omega: float
    omega_low: float
    omega_high: float
    omega_h: float
    omega_h_low: float
    omega_h_high: float
    ratio: float  # omega_h / omega
    ecv: float
    puc: float
    h: float
    determinacy: float
    sum_reliability: float
    sum_reliability_h: float  # the share of the sum's variance that is due to the general factor
    domains: pd.DataFrame
    item_ecv: pd.Series
    notes: tuple[str, ...] = ()

    def heading(self) -> str:
        return "Model-based reliability"


def omega(fit: Fit) -> Omega:
    bank, loadings = fit.bank, fit.loadings.to_numpy()
    correlations = bank.correlation_matrix
    general = bank.structure in ("unidimensional", "bifactor")
    communality = (loadings @ correlations * loadings).sum(axis=1)
    first = loadings[:, 0] ** 2 * (1 if general else np.nan)
    structure = loadings @ correlations
    implied = structure @ loadings.T + np.diag(1 - communality)
    determinacy = np.sqrt(np.diag(structure.T @ np.linalg.solve(implied, structure)))
    replicability = 1 - 1 / (1 + (loadings**2 / np.maximum(1 - loadings**2, 1e-9)).sum(axis=0))
    true, due_to_general, observed = _score_covariances(fit)
    (whole, *whole_interval), (hierarchical, *hierarchical_interval) = _with_intervals(fit) * [
        [1],
        [1 if general else np.nan],
    ]
    rows = {}
    for factor, name in enumerate(bank.factors):
        if bank.structure == "correlated" or (bank.structure == "bifactor" and factor):
            own = np.flatnonzero(loadings[:, factor])
            block = np.ix_(own, own)
            variance = implied[block].sum()
            rows[name] = {
                "n_items": len(own),
                "omega": 1 - (1 - communality[own]).sum() / variance,
                "omega_hs": loadings[own, factor].sum() ** 2 / variance if general else np.nan,
                "ecv": (loadings[:, factor] ** 2).sum() / communality.sum(),
                "h": replicability[factor],
                "determinacy": determinacy[factor],
                "sum_reliability": true[block].sum() / observed[block].sum(),
            }
    within = sum(row["n_items"] * (row["n_items"] - 1) for row in rows.values())
    of_general = [1 - within / (len(first) * (len(first) - 1)), replicability[0], determinacy[0]]
    puc, h, general_determinacy = of_general if general else [np.nan] * 3
    return Omega(
        whole,
        whole_interval[0],
        whole_interval[1],
        hierarchical,
        hierarchical_interval[0],
        hierarchical_interval[1],
        ratio=hierarchical / whole,
        ecv=first.sum() / communality.sum(),
        puc=puc,
        h=h,
        determinacy=general_determinacy,
        sum_reliability=true.sum() / observed.sum(),
        sum_reliability_h=due_to_general.sum() / observed.sum() if general else np.nan,
        domains=pd.DataFrame.from_dict(rows, orient="index").rename_axis("domain"),
        item_ecv=pd.Series(first / np.maximum(communality, 1e-12), fit.loadings.index, name="item_ecv"),
        notes=fit.problems,
    )


def _with_intervals(fit: Fit) -> Floats:
    """(omega and omegaH; estimate, low, high), by the delta method on the logit scale."""
    group, x = fit.estimate.model.groups[0], fit.estimate.x
    slopes = standard_items(fit)[0]
    nudges = 1e-20j * np.eye(slopes.size).reshape(-1, *slopes.T.shape).mT
    loadings = standardise(slopes + nudges, np.eye(group.factors))
    common = loadings.sum(axis=1) ** 2
    variance = common.sum(axis=1) + (1 - (loadings**2).sum(axis=2)).sum(axis=1)
    values = np.column_stack([common.sum(axis=1), common[:, 0]]) / variance[:, None]
    gradient = group.pull_back(x, np.pad(values.imag * 1e20, [(0, len(group.patterns.passes)), (0, 0)]))
    se = np.sqrt(np.abs((fit.estimate.covariance @ gradient * gradient).sum(axis=0)))
    estimate = np.clip(values[0].real, 1e-12, 1 - 1e-12)
    reach = ndtri(0.975) * se / (estimate * (1 - estimate)) * (1 if fit.estimate.definite else np.nan)
    return np.column_stack([estimate, expit(logit(estimate) - reach), expit(logit(estimate) + reach)])


def _score_covariances(fit: Fit) -> tuple[Floats, Floats, Floats]:
    """Of the items' true scores, of their parts that follow the first factor, and of the scores."""
    items = fit.responses.modelled
    tables, general = (
        expected_tables(items, *standard_items(fit), shared) for shared in (slice(None), slice(1))
    )
    scores = np.array([np.resize(item.levels, tables.shape[1]) for item in items], dtype=float)
    margins = np.einsum("jajb->ja", tables)
    scores -= (margins * scores).sum(axis=1, keepdims=True)
    true, first = (np.einsum("jakb,ja,kb->jk", each, scores, scores) for each in (tables, general))
    observed = true.copy()
    np.fill_diagonal(observed, (margins * scores**2).sum(axis=1))
    return true, first, observed
