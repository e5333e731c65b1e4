"""Item fit by Orlando and Thissen's S-X2, in Kang and Chen's form for ordinal items."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft
from scipy.special import chdtrc

from psychoval.diagnostics.multiplicity import benjamini_hochberg
from psychoval.diagnostics.pairs import standard_items
from psychoval.diagnostics.population import population_rule
from psychoval.errors import NotEvaluableError
from psychoval.irt.fit import Fit
from psychoval.results import Floats, Result

LEAST_EXPECTED = 1.0
FEWEST_ROWS = 20


@dataclass(frozen=True, repr=False, eq=False)
class ItemFit(Result):
    """`n` patients answered every item; only they have a sum score."""

    table: pd.DataFrame
    n: int
    notes: tuple[str, ...] = ()

    def heading(self) -> str:
        return f"Item fit (S-X2); N = {self.n}"

    def summary(self) -> pd.DataFrame:
        return self.table


def item_fit(fit: Fit) -> ItemFit:
    """Each item's answers against those expected, among patients with the same sum score."""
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
    tests = []
    for answers, joint, parameters in zip(patterns.T, _joint_with_total(fit), own, strict=True):
        observed = np.bincount(totals * joint.shape[1] + answers, counts, joint.size).reshape(joint.shape)
        expected = joint / joint.sum(axis=1, keepdims=True) * observed.sum(axis=1, keepdims=True)
        statistic, cells = _pearson(np.stack([observed, expected], axis=-1)[1:-1])
        tests.append((statistic, cells - parameters) if cells > parameters else (np.nan, np.nan))
    table = pd.DataFrame(tests, pd.Index(fit.responses.names, name="item"), ["statistic", "df"])
    table["p_value"] = chdtrc(table["df"], table["statistic"])
    table["p_adjusted"] = benjamini_hochberg(table["p_value"].to_numpy())
    table["rmsea"] = np.sqrt(np.maximum(table["statistic"] / table["df"] - 1, 0) / (n - 1))
    notes = fit.problems
    if table["df"].isna().any():
        notes += ("S-X2 is not evaluable for an item whose table keeps no degrees of freedom after pooling.",)
    if n < fit.nobs:
        notes += (f"S-X2 uses the {n} of {fit.nobs} patients who answered every item.",)
    return ItemFit(table, n, notes)


def _joint_with_total(fit: Fit) -> list[Floats]:
    """By item, the probability of each (sum of categories, category).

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
    joint = np.maximum(fft.irfft(rest * waves, length)[..., : highest + 1], 1e-16)
    return [table[: count + 1].T for table, count in zip(joint, boundaries.counts, strict=True)]


def _pearson(cells: Floats) -> tuple[float, int]:
    """X2 and the number of free cells, from (sums, categories, observed and expected)."""
    cells = cells[cells[..., 0].any(axis=1)]
    # Neighbouring sums are pooled until a row can be split in two; then its thin categories are pooled.
    rows: list[list[list[float]]] = []
    for row in cells.tolist():
        if rows and len(_pooled(rows[-1])) < 2:
            row = np.add(rows.pop(), row).tolist()
        rows.append(row)
    if len(rows) > 1 and len(_pooled(rows[-1])) < 2:
        rows.append(np.add(rows.pop(), rows.pop()).tolist())
    kept = [pooled for row in rows if len(pooled := _pooled(row)) > 1]
    statistic = sum((seen - due) ** 2 / due for row in kept for seen, due in row)
    return statistic, sum(len(row) - 1 for row in kept)


def _pooled(row: list[list[float]]) -> list[list[float]]:
    """The thinnest category joins its thinner neighbour, until all are large enough."""
    row = list(row)
    while len(row) > 1:
        sizes = [due for _, due in row]
        if (least := min(sizes)) >= LEAST_EXPECTED:
            break
        thin = sizes.index(least)
        left = thin - (thin == len(row) - 1 or (thin > 0 and sizes[thin - 1] < sizes[thin + 1]))
        (seen, due), (more_seen, more_due) = row[left : left + 2]
        row[left : left + 2] = [[seen + more_seen, due + more_due]]
    return row
