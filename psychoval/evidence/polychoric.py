"""Polychoric and tetrachoric correlations, by two-step maximum likelihood for all pairs at once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from psychoval.errors import DataError, NotEvaluableError, listing
from psychoval.evidence.inputs import number_table
from psychoval.results import Bools, Floats, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CATEGORIES = 101
_BOUND = 0.999
_FAR = 8.5  # stands for an infinite threshold
_BLOCK_ROWS = 8192
_BLOCK_CELLS = 50_000
_MODERATE = 0.925


@dataclass(frozen=True, repr=False, eq=False)
class Polychorics(Result):
    """`smoothed` is positive definite, and equals `matrix` where that already is so."""

    matrix: pd.DataFrame
    smoothed: pd.DataFrame
    n: int  # of the pair with the fewest patients
    eigenvalues: Floats  # of `matrix`, largest first
    positive_definite: bool
    notes: tuple[str, ...]

    def heading(self) -> str:
        return "Polychoric correlations (tetrachoric between binary items)"

    def summary(self) -> pd.DataFrame:
        return self.matrix

    def plot(self) -> "Figure":
        from psychoval.evidence.figures import correlation_map

        return correlation_map(self.matrix)


def polychoric(items: Any) -> Polychorics:
    """Each pair uses the patients who answered both items; thresholds use all who answered the item."""
    scores, names = number_table(items)
    varying = np.fmax.reduce(scores, initial=-np.inf) > np.fmin.reduce(scores, initial=np.inf)
    if varying.sum() < 2:
        raise NotEvaluableError("fewer than two items vary")
    labels = pd.Index(names, name="item")
    tables = _cross_tables(scores if varying.all() else scores[:, varying])
    matrix, corrected = _correlations(tables)
    eigenvalues, smoothed = _smooth(np.nan_to_num(matrix))
    definite = bool(eigenvalues[-1] > 1e-8)

    notes = []
    if not varying.all():
        notes.append(f"Items with no variation have no correlations: {listing(labels[~varying])}.")
    if corrected:
        notes.append(f"Half a patient was moved into the empty cell of {corrected} two-by-two tables.")
    if unknown := np.isnan(matrix).sum() // 2:
        notes.append(f"{unknown} pairs have too few answers in common; the eigenvalues take them as zero.")
    if not definite:
        notes.append(
            f"The matrix is not positive definite (smallest eigenvalue {eigenvalues[-1]:.3f}). It is shown "
            "as estimated; smoothing it, by raising its eigenvalues above zero, moves a correlation by at "
            f"most {np.nanmax(np.abs(smoothed - matrix)):.3f}."
        )
    kept = labels[varying]
    return Polychorics(
        matrix=pd.DataFrame(matrix, kept, kept.rename(None)),
        smoothed=pd.DataFrame(smoothed, kept, kept.rename(None)),
        n=int(tables.sum(axis=(2, 3)).min()),
        eigenvalues=eigenvalues,
        positive_definite=definite,
        notes=tuple(notes),
    )


def polychoric_matrix(scores: Floats) -> Floats:
    """The correlations of (rows, items) scores. A pair that gives no information is NaN."""
    return _correlations(_cross_tables(scores))[0]


def _smooth(matrix: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    if values[0] > 1e-8:
        return values[::-1], matrix
    raised = (vectors * np.maximum(values, 1e-6)) @ vectors.T
    scale = np.sqrt(np.diag(raised))
    return values[::-1], raised / np.outer(scale, scale)


def _cross_tables(scores: Floats) -> Floats:
    """(items, items, categories, categories) counts, over each item's observed categories."""
    levels = [np.sort(pd.unique(column[~np.isnan(column)])) for column in scores.T]
    k, width = len(levels), max(2, *map(len, levels))
    if width > MOST_CATEGORIES:
        raise DataError(f"A column has {width} distinct values; an item has at most {MOST_CATEGORIES}.")
    values = np.concatenate(levels)
    item = np.repeat(np.arange(k), list(map(len, levels)))
    category = np.concatenate([np.arange(len(seen)) for seen in levels])
    counts = np.zeros((len(values), len(values)))
    for start in range(0, len(scores), _BLOCK_ROWS):
        chosen = (scores[start : start + _BLOCK_ROWS].T[item] == values[:, None]).astype(np.float32)
        counts += chosen @ chosen.T
    tables = np.zeros((k, k, width, width))
    tables[item[:, None], item, category[:, None], category] = counts
    return tables


def _correlations(tables: Floats) -> tuple[Floats, int]:
    k, _, width, _ = tables.shape
    margins = np.einsum("iicc->ic", tables)
    below = np.cumsum(margins, axis=1)[:, :-1] / np.maximum(margins.sum(axis=1, keepdims=True), 1)
    thresholds = np.minimum(special.ndtri(np.maximum(below, 1e-17)), _FAR)
    first, second = np.triu_indices(k, 1)
    counts = tables[first, second]
    usable = (counts.any(axis=1).sum(axis=1) > 1) & (counts.any(axis=2).sum(axis=1) > 1)
    binary = np.count_nonzero(margins, axis=1) == 2
    corrected = _fill_empty_cells(counts, usable & binary[first] & binary[second])

    matrix = np.where(np.eye(k), 1.0, np.nan)
    pairs, size = np.flatnonzero(usable), max(_BLOCK_CELLS // width**2, 1)
    for start in range(0, len(pairs), size):
        block = pairs[start : start + size]
        i, j = first[block], second[block]
        matrix[i, j] = matrix[j, i] = _maximise(counts[block], thresholds[i], thresholds[j])
    return matrix, corrected


def _fill_empty_cells(counts: Floats, binary: Bools) -> int:
    """One empty cell would make a tetrachoric correlation 1 or -1. Fill it, and keep the margins."""
    corner = counts[:, :2, :2]
    sparse = binary & ((corner == 0).sum(axis=(1, 2)) == 1)
    on_diagonal = (corner[sparse, 0, 0] == 0) | (corner[sparse, 1, 1] == 0)
    corner[sparse] += np.where(on_diagonal, 0.5, -0.5)[:, None, None] * np.array([[1, -1], [-1, 1]])
    return int(sparse.sum())


def _maximise(counts: Floats, rows: Floats, columns: Floats) -> Floats:
    """Newton's method on each pair's score equation, kept inside a shrinking bracket."""
    rho = _starting_values(counts, rows, columns)
    low, high = np.full_like(rho, -_BOUND), np.full_like(rho, _BOUND)
    active = np.arange(len(rho))
    for _ in range(60):
        now = rho[active]
        slope, curvature = _derivatives(counts[active], rows[active], columns[active], now)
        # Where the likelihood has gone flat, the table fits a perfect correlation.
        rising = np.where(np.abs(slope) < 1e-200, now > 0, slope > 0)
        low[active], high[active] = np.where(rising, now, low[active]), np.where(rising, high[active], now)
        step = slope / np.maximum(-curvature, 1e-200)
        inside = (curvature < -1e-6) & (now + step >= low[active]) & (now + step <= high[active])
        rho[active] = np.where(inside, now + step, (low[active] + high[active]) / 2)
        # Newton's error after a step is of the order of that step squared.
        settled = inside & (np.abs(step) < 3e-4 * (1 - now**2))
        active = active[~settled & (high[active] - low[active] > 1e-7)]
        if not active.size:
            break
    return rho


def _starting_values(counts: Floats, rows: Floats, columns: Floats) -> Floats:
    """The correlation of the categories' normal scores, corrected for their coarseness."""

    def normal_scores(thresholds: Floats) -> tuple[Floats, Floats]:
        shares = np.diff(special.ndtr(thresholds), prepend=0, append=1)
        heights = -np.diff(np.exp(-(thresholds**2) / 2), prepend=0, append=0) / np.sqrt(2 * np.pi)
        means = heights / np.maximum(shares, 1e-12)
        return means, (heights * means).sum(axis=1)

    (x, x_variance), (y, y_variance) = normal_scores(rows), normal_scores(columns)
    covariance = np.einsum("pij,pi,pj->p", counts, x, y) / counts.sum(axis=(1, 2))
    return np.clip(covariance / (x_variance * y_variance), -0.9, 0.9)


def _derivatives(counts: Floats, rows: Floats, columns: Floats, rho: Floats) -> tuple[Floats, Floats]:
    """The first two derivatives of each table's log-likelihood in its correlation."""
    h, k, r = rows[:, :, None], columns[:, None, :], rho[:, None, None]
    rest = 1 - r**2
    distance = (h**2 - 2 * r * h * k + k**2) / rest
    density = np.exp(-distance / 2) / (2 * np.pi * np.sqrt(rest))
    row_shares, column_shares = (np.diff(special.ndtr(t), prepend=0, append=1) for t in (rows, columns))
    shares = row_shares[:, :, None] * column_shares[:, None, :] + _cells(_excess(h, k, rho))
    # A cell too improbable to compute still pulls the correlation towards zero if it has patients.
    lost = shares < 1e-14
    shares = np.where(lost, 1.0, shares)
    first = np.where(lost, -32 * np.sign(r) / rest, _cells(density) / shares)
    second = _cells(density * (r + h * k - r * distance) / rest) / shares
    return (counts * first).sum(axis=(1, 2)), (counts * (second - first**2)).sum(axis=(1, 2))


def _cells(corners: Floats) -> Floats:
    """Each cell's share of a cumulative quantity that is zero at infinite thresholds."""
    return np.diff(np.diff(corners, axis=1, prepend=0, append=0), axis=2, prepend=0, append=0)


def _excess(h: Floats, k: Floats, rho: Floats) -> Floats:
    """P(X < h, Y < k) - P(X < h) P(Y < k): the density integrated over the correlation, from 0 to rho."""
    nodes, weights = special.roots_legendre(20 if np.abs(rho).max() > 0.75 else 12)
    angle = np.arcsin(rho)[:, None, None]
    product, squares = h * k, (h**2 + k**2) / 2
    excess = np.zeros_like(product)
    for node, weight in zip(nodes, weights, strict=True):
        sine = np.sin(angle * (node + 1) / 2)
        excess += weight * np.exp((product * sine - squares) / (1 - sine**2))
    excess *= angle / (4 * np.pi)
    if (strong := np.abs(rho) > _MODERATE).any():
        excess[strong] = _owen_excess(h[strong], k[strong], rho[strong, None, None])
    return excess


def _owen_excess(h: Floats, k: Floats, rho: Floats) -> Floats:
    """The same through Owen's T: slower, but exact up to a perfect correlation."""
    h, k = np.where(h == 0, 1e-14, h), np.where(k == 0, 1e-14, k)
    root = np.sqrt(1 - rho**2)
    wedges = special.owens_t(h, (k - rho * h) / (h * root)) + special.owens_t(k, (h - rho * k) / (k * root))
    left, right = special.ndtr(h), special.ndtr(k)
    return (left + right) / 2 - wedges - (h * k < 0) / 2 - left * right
