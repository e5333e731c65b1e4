"""Item fit by Orlando and Thissen's S-X2, in Kang and Chen's form for ordinal items."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft
from scipy.special import chdtrc

from psychoval.diagnostics.multiplicity import benjamini_hochberg
from psychoval.diagnostics.pairs import standard_items
from psychoval.diagnostics.population import population_rule
from psychoval.diagnostics.skips import with_skips_filled
from psychoval.errors import NotEvaluableError
from psychoval.irt.fitting.fit import Fit, check_fit
from psychoval.results import Floats, Result

LEAST_EXPECTED = 1.0
FEWEST_ROWS = 20


@dataclass(frozen=True, repr=False, eq=False)
class ItemFit(Result):
    """S-X2 for each item.

    Attributes
    ----------
    table : pandas.DataFrame
        By item: `statistic`, `df`, `p_value`, `p_adjusted` (Benjamini-Hochberg) and `rmsea`.
    n : int
        The patients who answered every item; only they have a sum score.
    notes : tuple of str
        What was left out, changed or is in doubt.
    """

    table: pd.DataFrame
    n: int
    notes: tuple[str, ...] = ()

    def heading(self) -> str:
        return f"Item fit (S-X2); N = {self.n}"

    def summary(self) -> pd.DataFrame:
        return self.table


def item_fit(fit: Fit) -> ItemFit:
    """Test each item by S-X2: its answers against those expected, among patients with the same sum score.

    Parameters
    ----------
    fit : Fit
        From `fit_irt` or `fit_efa`.

    Returns
    -------
    ItemFit

    References
    ----------
    Orlando, M., & Thissen, D. (2000). Likelihood-based item-fit indices for dichotomous item response theory
    models. Applied Psychological Measurement, 24(1), 50-64.

    Examples
    --------
    >>> import psychoval as pv
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> items = baseline.loc[:, "q01":"q06"]
    >>> table = pv.item_fit(pv.fit_irt(items)).table
    >>> list(table.index[table["p_adjusted"] < 0.05])
    []
    """
    check_fit(fit)
    fit, filled = with_skips_filled(fit)
    patterns, counts = fit.responses.distinct
    complete = (patterns >= 0).all(axis=1)
    patterns, counts = patterns[complete], counts[complete]
    n = int(counts.sum())
    if n < FEWEST_ROWS:
        raise NotEvaluableError(
            f"S-X2 needs {FEWEST_ROWS} patients who answered every item, and there are {n}."
        )
    totals, group = patterns.sum(axis=1), fit.estimate.model.groups[0]
    own = np.bincount(group.item_of[group.index[: len(group.item_of)] >= 0], minlength=patterns.shape[1])
    # Parameters estimated partly from other patients use up fewer of these tables' degrees of freedom.
    own = np.round(own * n / (fit.responses.categories >= 0).sum(axis=0)).astype(int)
    joint = _joint_with_total(fit)
    _, sums, width = joint.shape
    cells = totals * width
    observed: Floats = np.array(
        [np.bincount(cells + answers, counts, sums * width) for answers in patterns.T]
    )
    observed = observed.reshape(joint.shape)
    expected = joint / joint.sum(axis=2, keepdims=True) * observed.sum(axis=2, keepdims=True)
    used = np.intersect1d(totals, np.arange(1, sums - 1))
    lacking = np.arange(width) > fit.responses.boundaries.counts[:, None, None]
    statistic, df = _pearson(np.stack([observed[:, used], np.where(lacking, np.inf, expected[:, used])]))
    statistic, df = np.where(df > own, [statistic, df - own], np.nan)
    p_value = chdtrc(df, statistic)
    columns = {
        "statistic": statistic,
        "df": df,
        "p_value": p_value,
        "p_adjusted": benjamini_hochberg(p_value),
    }
    columns["rmsea"] = np.sqrt(np.maximum(statistic / df - 1, 0) / (n - 1))
    table = pd.DataFrame(columns, pd.Index(fit.responses.names, name="item"))
    notes = fit.problems + filled
    if np.isnan(df).any():
        notes += ("S-X2 is not evaluable for an item whose table keeps no degrees of freedom after pooling.",)
    if n < fit.nobs:
        notes += (f"S-X2 uses the {n:,} of {fit.nobs:,} patients who answered every item.",)
    return ItemFit(table=table, n=n, notes=notes)


def _joint_with_total(fit: Fit) -> Floats:
    """(items, sum of categories, category): the probability of each.

    After a Fourier transform the sum's distribution is a product, from which one item is easily left out.
    """
    boundaries, (slopes, intercepts) = fit.responses.boundaries, standard_items(fit)
    weighted = slopes * np.sqrt(boundaries.peak_information(intercepts))[:, None]
    points, weights = population_rule(np.eye(slopes.shape[1]) + weighted.T @ weighted)
    items, width, highest = len(slopes), boundaries.counts.max() + 1, boundaries.counts.sum()
    length = fft.next_fast_len(int(highest) + 1, real=True)
    waves = fft.rfft(np.eye(width), length)
    rest = np.zeros((items, width, waves.shape[1]), dtype=complex)
    size = max(8, 100_000 // (items * waves.shape[1]))
    for start in range(0, len(weights), size):
        nodes = slice(start, start + size)
        passing = boundaries.curves(points[nodes] @ slopes[boundaries.item].T + intercepts)[1]
        above = np.zeros((items, len(passing), width + 1))
        above[..., 0], above[boundaries.item, :, boundaries.category_above] = 1, passing.T
        probabilities = -np.diff(above)
        transforms = (probabilities @ waves.view(float)).view(complex)
        others, running = np.empty_like(transforms), np.ones_like(transforms[0])
        others[0] = weights[nodes, None]
        for item in range(1, items):
            np.multiply(others[item - 1], transforms[item - 1], out=others[item])
        for item in range(items - 1, 0, -1):
            running *= transforms[item]
            others[item - 1] *= running
        rest += (probabilities.mT @ others.view(float)).view(complex)
    return np.maximum(fft.irfft(rest * waves, length)[..., : highest + 1], 1e-16).mT


def _pearson(cells: Floats) -> tuple[Floats, Floats]:
    """Each item's X2 and number of free cells. `cells` is (observed and expected, items, sums, categories).

    A cell that does not exist expects infinity.
    """
    # Neighbouring sums are pooled until a row can be split in two; then its thin categories are pooled.
    pooled = _pooled(cells.reshape(2, -1, cells.shape[-1])).reshape(cells.shape)
    kept, sums = np.ones(cells.shape[1:3], dtype=bool), cells.shape[2]
    while (unsplit := kept & np.isinf(pooled[1, :, :, 1]) & (kept.sum(axis=1, keepdims=True) > 1)).any():
        items = np.flatnonzero(unsplit.any(axis=1))
        row = unsplit[items].argmax(axis=1)
        kept[items, row] = False
        # It joins the next sum or, if it is the last, the one before.
        target = np.minimum(row + 1, sums - 1 - kept[items, ::-1].argmax(axis=1))
        cells[:, items, target] += cells[:, items, row]
        pooled[:, items, target] = _pooled(cells[:, items, target])
    present = kept[..., None] & np.isfinite(pooled[1])
    seen, due = np.where(present, pooled, 1)
    return ((seen - due) ** 2 / due).sum(axis=(1, 2)), present.sum(axis=(1, 2)) - kept.sum(axis=1)


def _pooled(cells: Floats) -> Floats:
    """In each row the thinnest category joins its thinner neighbour, until all are large enough."""
    cells, places = np.concatenate([cells, np.full((*cells.shape[:2], 1), np.inf)], axis=2), cells.shape[2]
    rows = np.arange(cells.shape[1])
    for _ in range(places - 1):
        thin = cells[1, rows].argmin(axis=1)
        going_on = (cells[1, rows, thin] < LEAST_EXPECTED) & np.isfinite(cells[1, rows, 1])
        if not len(rows := rows[going_on]):
            break
        thin = thin[going_on]
        left = thin - (cells[1, rows, thin - 1] < cells[1, rows, thin + 1])
        cells[:, rows, left] += cells[:, rows, left + 1]
        moved = np.arange(places) > left[:, None]
        cells[:, rows, :-1] = np.where(moved, cells[:, rows, 1:], cells[:, rows, :-1])
    return cells[..., :-1]
