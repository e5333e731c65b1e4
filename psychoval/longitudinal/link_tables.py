"""The link's curves and probabilities as splines, made once for each link."""

from functools import lru_cache

import numpy as np
from scipy.special import logsumexp

from psychoval.errors import DataError
from psychoval.irt.sum_scores import clusters
from psychoval.link.curves import Link, Scale
from psychoval.longitudinal.splines import Splines, spline_coefficients
from psychoval.results import Floats

CURVES = {"score": ["mean", "sd"], "z": ["z_mean", "z_sd"]}
SMALLEST = 1e-300
MOST_CELLS = 150_000_000


@lru_cache(maxsize=8)
def curves(link: Link, scale: Scale) -> Splines:
    """Row 0 is the mean and row 1 the log SD, against psi."""
    mean, sd = link.table[CURVES[scale]].to_numpy().T
    return Splines(link.grid, spline_coefficients(np.array([mean, np.log(np.maximum(sd, 1e-6))])))


def psi_of_total(link: Link, totals: Floats) -> Floats:
    """Roughly the psi with this expected total, which is held half a point inside the scale's ends."""
    mean = link.table["mean"].to_numpy()
    order = np.argsort(mean)
    return np.interp(np.clip(totals, mean.min() + 0.5, mean.max() - 0.5), mean[order], link.grid[order])


@lru_cache(maxsize=8)
def sd_by_mean(link: Link, scale: Scale) -> Splines:
    """The log SD against the mean.

    A trajectory on the mean's own scale can leave the link's range, at whose ends the SD falls to zero.
    So the SD levels off, smoothly, where the expected total comes within half a point of an end.
    """
    from scipy.interpolate import CubicSpline

    table = curves(link, scale)
    ends = psi_of_total(link, np.array(link.score_range, dtype=float))
    psi = np.linspace(ends[0], ends[1], 2000)
    (mean, _), (log_sd, _) = table(psi, 0, 1)
    mean, distinct = np.unique(mean, return_index=True)
    low, high = mean[[0, -1]]
    width = (
        min(low - table.coefficients[0].min(), table.coefficients[0].max() - high, (high - low) / 10) / 2.5
    )
    width = max(width, (high - low) / 20_000)
    grid = np.arange(low - 30 * width, high + 30 * width, width / 3)
    held = grid + width * (np.logaddexp(0, (low - grid) / width) - np.logaddexp(0, (grid - high) / width))
    return Splines(grid, spline_coefficients(CubicSpline(mean, log_sd[distinct])(held)[None]))


@lru_cache(maxsize=4)
def score_probabilities(link: Link) -> Floats:
    """(scores, the link's grid)."""
    return np.ascontiguousarray(link.pmf(link.grid).T)


@lru_cache(maxsize=4)
def log_score_probabilities(link: Link) -> Splines:
    return Splines(link.grid, spline_coefficients(_logarithm(score_probabilities(link))))


def log_answer_probabilities(link: Link, answers: Floats, totals: Floats) -> Splines:
    """A row for each row of item scores, then one for each of `totals`."""
    from scipy.sparse import csr_array

    bank = link.bank
    low, high = max(link.grid[0], -12), min(link.grid[-1], 12)
    grid = np.linspace(low, high, int((high - low) * max(8, 4 * np.abs(bank.slopes[:, 0]).max())) + 1)
    if len(answers) > MOST_CELLS // len(grid):
        raise DataError(
            f"{len(answers):,} rows have item answers; this bank's limit is {MOST_CELLS // len(grid):,}. "
            "Model the totals with 'exact'."
        )
    table = np.zeros((len(answers) + len(totals), len(grid)))
    for items, points, weights in clusters(bank, grid):
        logs = [_logarithm(item.probabilities(points)) for item in items]
        starts = np.cumsum([0, *map(len, logs)])
        categories = np.column_stack([i.categories_of(answers[:, bank.names.index(i.name)]) for i in items])
        row, column = np.nonzero(categories >= 0)
        cells = (row, starts[column] + categories[row, column])
        chosen, stacked = csr_array((np.ones(len(row)), cells), (len(answers), starts[-1])), np.vstack(logs)
        size = max(1, 500_000 // len(points))
        for first in range(0, len(answers), size):
            part = (chosen[first : first + size] @ stacked).reshape(-1, len(grid), len(weights))
            summed = logsumexp(part, axis=2, b=weights) if len(weights) > 1 else part[:, :, 0]
            table[first : first + len(part)] += summed
    if len(totals):
        table[len(answers) :] = _logarithm(link.pmf(grid).T[totals.astype(int) - link.score_range[0]])
    return Splines(grid, spline_coefficients(table))


def _logarithm(probabilities: Floats) -> Floats:
    """Where a row underflows, it keeps falling away from its peak, so that a search still finds the way."""
    logs = np.log(np.maximum(probabilities, SMALLEST))
    lost = probabilities <= SMALLEST
    left = np.arange(lost.shape[1]) < probabilities.argmax(axis=1)[:, None]
    return logs - np.cumsum(lost & ~left, axis=1) - np.cumsum((lost & left)[:, ::-1], axis=1)[:, ::-1]
