"""Covariances among items, from complete rows or, where those are scarce, from each pair's own rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from psychoval.errors import NotEvaluableError
from psychoval.evidence.inputs import require_patients
from psychoval.results import Floats

_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class ItemCovariance:
    matrix: Floats
    counts: Floats  # the patients behind each entry
    pairwise: bool
    scores: Floats  # the rows used
    means: Floats

    @property
    def n(self) -> int:
        """The harmonic mean of the pairs' counts."""
        return round(1 / np.mean(1 / self.counts[np.triu_indices(len(self.counts), 1)]))

    def variance_of(self, gradient: Floats) -> float:
        """The sampling variance of a function of the matrix, from each row's influence on it."""
        weights, expected = gradient / (self.counts - 1), gradient * self.matrix / self.counts
        total = 0.0
        for centred, seen in _blocks(self.scores, self.means):
            observed = np.einsum("ij,ij->i", centred @ weights, centred)
            offset = np.einsum("ij,ij->i", seen @ expected, seen) if self.pairwise else expected.sum()
            total += np.square(observed - offset).sum()
        return float(total)


def item_covariance(scores: Floats, complete_rows: bool = True) -> ItemCovariance:
    """Complete rows are used while they are at least half of the rows with answers.

    Without `complete_rows`, each pair always has its own rows, and a covariance of 0 if they are too few.
    """
    blanks = np.isnan(scores).sum(axis=1)
    complete, answered = blanks == 0, blanks < scores.shape[1]
    pairwise = not complete_rows or bool(2 * complete.sum() < answered.sum())
    rows = answered if pairwise else complete
    used = scores if rows.all() else scores[rows]
    require_patients(len(used), 3)
    means = np.nansum(used, axis=0) / np.maximum((~np.isnan(used)).sum(axis=0), 1)
    products, counts = np.zeros((2, len(means), len(means)))
    for centred, seen in _blocks(used, means):
        products += centred.T @ centred
        counts += seen.T @ seen if pairwise else len(centred)
    if complete_rows and counts.min() < 3:
        raise NotEvaluableError("some pairs of items were answered together by fewer than 3 patients")
    return ItemCovariance(products / np.where(counts < 3, np.inf, counts - 1), counts, pairwise, used, means)


def _blocks(scores: Floats, means: Floats) -> Iterator[tuple[Floats, Floats]]:
    for start in range(0, len(scores), _BLOCK_ROWS):
        centred = scores[start : start + _BLOCK_ROWS] - means
        missing = np.isnan(centred)
        centred[missing] = 0.0
        yield centred, 1.0 - missing
