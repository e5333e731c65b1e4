"""The link's curves and probabilities as splines, made once for each link."""

from functools import lru_cache

import numpy as np
from scipy.special import logsumexp

from psychoval.errors import DataError
from psychoval.irt.scoring.sum_scores import clusters
from psychoval.link.curves import Link
from psychoval.link.moments import Scale
from psychoval.longitudinal.mixed.likelihood.splines import Splines, spline_coefficients
from psychoval.results import Floats

CURVES = {"score": ["mean", "sd"], "z": ["z_mean", "z_sd"]}
SMALLEST = 1e-300
MOST_CELLS = 400_000_000  # of four bytes


@lru_cache(maxsize=8)
def curves(link: Link, scale: Scale) -> Splines:
    """Row 0 is the mean and row 1 the log SD, against psi."""
    mean, sd = link.table[CURVES[scale]].to_numpy().T
    values = np.array([mean, np.log(np.maximum(sd, link.total.noise * sd.max() or 1e-6))])
    return Splines(link.grid, spline_coefficients(_smoothed(values, link) if link.total.noise else values))


def _smoothed(values: Floats, link: Link) -> Floats:
    """A simulated link's noise is slight in its curves, but swamps the curvature that a fit relies on.

    Smoothing the residuals again takes back the bias of the first pass.
    """
    from scipy.ndimage import gaussian_filter1d

    width = np.clip(0.3 / np.abs(link.bank.slopes[:, 0]).max(), 0.1, 0.2) / (link.grid[1] - link.grid[0])
    once = gaussian_filter1d(values, width, mode="nearest", truncate=6)
    return np.asarray(once + gaussian_filter1d(values - once, width, mode="nearest", truncate=6))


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

    mean, log_sd = _between_the_ends(link, scale)
    low, high, width = levelling(link, scale)
    grid = np.arange(low - 30 * width, high + 30 * width, width / 3)
    held = grid + width * (np.logaddexp(0, (low - grid) / width) - np.logaddexp(0, (grid - high) / width))
    return Splines(grid, spline_coefficients(CubicSpline(mean, log_sd)(held)[None]))


def levelling(link: Link, scale: Scale) -> tuple[float, float, float]:
    """The two means beyond which `sd_by_mean` levels off, and the width over which it does."""
    low, high = _between_the_ends(link, scale)[0][[0, -1]]
    means = curves(link, scale).coefficients[0]
    width = min(low - means.min(), means.max() - high, (high - low) / 10) / 2.5
    return float(low), float(high), float(max(width, (high - low) / 20_000))


def _between_the_ends(link: Link, scale: Scale) -> tuple[Floats, Floats]:
    """Rising means, and the log SD at each."""
    ends = psi_of_total(link, np.array(link.score_range, dtype=float))
    (mean, _), (log_sd, _) = curves(link, scale)(np.linspace(ends[0], ends[1], 2000), 0, 1)
    mean, distinct = np.unique(mean, return_index=True)
    return mean, log_sd[distinct]


@lru_cache(maxsize=4)
def score_probabilities(link: Link) -> Floats:
    """(scores, the link's grid)."""
    return np.ascontiguousarray(link.pmf(link.grid).T)


@lru_cache(maxsize=4)
def score_ladder(link: Link) -> Floats:
    """The cumulative probabilities at each point of the grid, plus the point's number, end to end."""
    below = np.cumsum(score_probabilities(link), axis=0)
    return (below / below[-1] + np.arange(len(link.grid))).T.ravel()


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
    # Coefficients are linear in the values, and in single precision they still define a smooth curve.
    table = np.zeros((len(answers) + len(totals), len(grid)), np.float32)
    for items, points, weights in clusters(bank, grid):
        logs = [_logarithm(item.probabilities(points)) for item in items]
        starts, stacked = np.cumsum([0, *map(len, logs)]), np.vstack(logs)
        if len(weights) == 1:
            stacked = spline_coefficients(stacked)
        columns, size = [bank.names.index(item.name) for item in items], max(1, 500_000 // len(points))
        for first in range(0, len(answers), size):
            rows = answers[first : first + size]
            categories = np.column_stack(
                [item.categories_of(rows[:, k]) for item, k in zip(items, columns, strict=True)]
            )
            row, column = np.nonzero(categories >= 0)
            cells = (row, starts[column] + categories[row, column])
            part = csr_array((np.ones(len(row)), cells), (len(rows), starts[-1])) @ stacked
            if len(weights) > 1:
                part = spline_coefficients(
                    logsumexp(part.reshape(len(rows), len(grid), -1), axis=2, b=weights)
                )
            table[first : first + len(rows)] += part
    if len(totals):
        of_totals = link.pmf(grid).T[totals.astype(int) - link.score_range[0]]
        table[len(answers) :] = spline_coefficients(_logarithm(of_totals))
    return Splines(grid, table)


def _logarithm(probabilities: Floats) -> Floats:
    """Where a row underflows, it keeps falling away from its peak, so that a search still finds the way."""
    logs = np.log(np.maximum(probabilities, SMALLEST))
    lost = probabilities <= SMALLEST
    left = np.arange(lost.shape[1]) < probabilities.argmax(axis=1)[:, None]
    return logs - np.cumsum(lost & ~left, axis=1) - np.cumsum((lost & left)[:, ::-1], axis=1)[:, ::-1]
