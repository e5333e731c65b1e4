"""Covariances among items, from complete rows or, where those are scarce, from each pair's own rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from psychoval.data.gates import skipped_by_gates, skipped_by_severity
from psychoval.evidence.inputs import count_blanks, require_patients, tied
from psychoval.results import Bools, Floats

_BLOCK_ROWS = 2048
_MOST_CYCLES = 200


@dataclass(frozen=True, eq=False)
class ItemCovariance:
    matrix: Floats
    counts: Floats  # the patients behind each entry
    pairwise: bool
    scores: Floats
    rows: Bools  # those used
    means: Floats
    gated: bool = False  # whether it is the maximum-likelihood estimate, which allows for skipped items

    @property
    def n(self) -> int:
        """The harmonic mean of the pairs' counts."""
        return round(1 / np.mean(1 / self.counts[np.triu_indices(len(self.counts), 1)]))

    def variance_of(self, gradient: Floats) -> float:
        """The sampling variance of a function of the matrix, from each row's influence on it."""
        weights, expected = gradient / (self.counts - 1), gradient * self.matrix / self.counts
        total = 0.0
        for centred, seen in _blocks(self.scores, self.rows, self.means):
            observed = np.einsum("ij,ij->i", centred @ weights, centred)
            offset = np.einsum("ij,ij->i", seen @ expected, seen) if self.pairwise else expected.sum()
            total += np.square(observed - offset).sum()
        return float(total)


def item_covariance(scores: Floats, complete_rows: bool = True) -> ItemCovariance:
    """Complete rows are used while they are at least half of the rows with answers.

    Without `complete_rows`, each pair always has its own rows. A pair with fewer than 3 is given 0.
    With it, blanks that depend on other answers make it the maximum-likelihood estimate.
    """
    blanks = count_blanks(scores)
    complete, answered = blanks == 0, blanks < scores.shape[1]
    checks = (skipped_by_gates, skipped_by_severity) if complete_rows and not complete.all() else ()
    gated = any(check(scores).any() for check in checks)
    pairwise = gated or not complete_rows or bool(2 * complete.sum() < answered.sum())
    rows = answered if pairwise else complete
    require_patients(int(rows.sum()), 3)
    sums, sizes = np.sum(
        [(block.sum(axis=0), seen.sum(axis=0)) for block, seen in _blocks(scores, rows, np.zeros(1))], axis=0
    )
    means = sums / np.maximum(sizes, 1)
    products, counts = np.zeros((2, len(means), len(means)))
    for centred, seen in _blocks(scores, rows, means):
        products += centred.T @ centred
        counts += seen.T @ seen if pairwise else len(centred)
    matrix: Floats = products / np.where(counts < 3, np.inf, counts - 1)
    if gated:
        varying = tied(np.diag(matrix)) > 0  # EM would give a constant item's blanks a trace of variance
        block = np.ix_(varying, varying)
        given = scores[np.ix_(rows, varying)].astype(float)
        means[varying], matrix[block] = _most_likely(given, means[varying], np.diag(matrix[block]))
    return ItemCovariance(matrix, counts, pairwise, scores, rows, means, gated)


def _most_likely(scores: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The normal model's means and covariances, by EM, with n - 1 as the divisor.

    A yes-or-no gate is constant among those who answer what follows it, so the data can't tell its slope
    in that item's regression. Starting from the complete rows leaves that slope at 0.
    """
    n, width = scores.shape
    blank = np.isnan(scores)
    complete, matrix = scores[~blank.any(axis=1)], np.diag(variances)
    if len(complete) > 2 * width:
        means, matrix = complete.mean(axis=0), np.cov(complete.T)
    patterns, which = np.unique(blank, axis=0, return_inverse=True)
    groups = [(gaps, np.flatnonzero(which.ravel() == k)) for k, gaps in enumerate(patterns) if gaps.any()]
    for _ in range(_MOST_CYCLES):
        precision = np.linalg.inv(matrix + 1e-9 * variances.max() * np.eye(width))
        centred, unexplained = np.where(blank, 0, scores - means), np.zeros((width, width))
        for gaps, rows in groups:
            residual = np.linalg.inv(precision[np.ix_(gaps, gaps)])
            centred[np.ix_(rows, gaps)] = -centred[rows] @ precision[:, gaps] @ residual
            unexplained[np.ix_(gaps, gaps)] += len(rows) * residual
        before, means = matrix, means + centred.mean(axis=0)
        matrix = np.cov(centred.T, bias=True) + unexplained / n
        if np.abs(matrix - before).max() < 1e-6 * variances.max():
            break
    return means, matrix * n / (n - 1)


def _blocks(scores: Floats, rows: Bools, means: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Centred scores with 0 for a blank, and 1 where there is an answer."""
    for start in range(0, len(scores), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        centred = (scores[block] if rows[block].all() else scores[block][rows[block]]) - means
        missing = np.isnan(centred)
        np.copyto(centred, 0.0, where=missing)
        yield centred, (~missing).astype(np.float32)
