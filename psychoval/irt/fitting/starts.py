"""Starting values, from a linear factor analysis of rough latent correlations."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri

from psychoval.irt.fitting.design import Design
from psychoval.irt.fitting.responses import Responses
from psychoval.results import Bools, Floats, Ints

LOGISTIC_SCALE = 1.702


def normal_scores(responses: Responses) -> tuple[Floats, Floats, Floats]:
    """By item and category, the cumulative share and the mean of a normal variable cut at those shares;
    then, by item, how much of that variable's variance the categories retain."""
    patterns, counts = responses.distinct
    width = responses.boundaries.counts.max() + 2
    table = np.array([np.bincount(column + 1, counts, width) for column in patterns.T], dtype=float)[:, 1:]
    table += 0.1 * (np.arange(width - 1) <= responses.boundaries.counts[:, None])
    shares = table / table.sum(axis=1, keepdims=True)
    cumulative = shares.cumsum(axis=1)
    density = np.zeros((len(table), width))
    density[:, 1:] = np.exp(-0.5 * ndtri(np.minimum(cumulative, 1)) ** 2) / np.sqrt(2 * np.pi)
    means = (density[:, :-1] - density[:, 1:]) / np.maximum(shares, 1e-6)
    return cumulative, means, (shares * means**2).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Margins:
    responses: Responses
    above: Floats  # by boundary, the share of answers above it
    correlations: Floats
    scores: tuple[Floats, Floats, Floats]  # as `normal_scores` gives them

    @classmethod
    def of(cls, responses: Responses) -> "Margins":
        """Correlations of normal scores, corrected for what the coarse categories lose."""
        patterns, boundaries = responses.distinct[0], responses.boundaries
        cumulative, means, retained = normal_scores(responses)
        weights = responses.patterns.thinned_counts(10_000)
        patterns, weights = patterns[weights > 0], weights[weights > 0, None]
        seen = (patterns >= 0).astype(float)
        scores = means[np.arange(len(means)), patterns] * seen / retained
        correlations = (scores * weights).T @ scores / ((seen * weights).T @ seen + 1)
        if (
            sets := responses.design.sets
        ).any():  # at zero, one set would start flat and could turn either way
            correlations = np.where(sets[:, None] == sets, correlations, 0.2)
        above = 1 - cumulative[boundaries.item, boundaries.category_above - 1]
        # The correction overshoots for strong correlations between skewed items.
        correlations = 0.97 * np.tanh(correlations * (1 + 0.25 * np.minimum(correlations**2, 1)))
        return cls(responses, above, correlations, (cumulative, means, retained))

    def parameters(self, loadings: Floats) -> Floats:
        """Slopes, factor by factor, then intercepts."""
        boundaries = self.responses.boundaries
        communality = (loadings**2).sum(axis=1)
        stretch = 1 / np.sqrt(1 - np.minimum(communality, 0.85))
        slopes = LOGISTIC_SCALE * loadings * (stretch / np.sqrt(np.maximum(communality / 0.85, 1)))[:, None]
        blend = np.minimum(communality, 0.85)[boundaries.item]
        quantile = (1 - blend) * logit(self.above) + blend * LOGISTIC_SCALE * ndtri(self.above)
        intercepts = quantile * stretch[boundaries.item]
        if (steps := boundaries.partial_credit).any():
            stepped_slopes, stepped_intercepts = self._partial_credit(
                slopes / LOGISTIC_SCALE / stretch[:, None]
            )
            slopes = np.where(steps[:, None], stepped_slopes, slopes)
            intercepts = np.where(steps[boundaries.item], stepped_intercepts, intercepts)
        return np.concatenate([slopes.T.ravel(), intercepts])

    def _partial_credit(self, loadings: Floats) -> tuple[Floats, Floats]:
        """The odds of adjacent categories, were theta normal within each, as in a discriminant analysis."""
        boundaries, (cumulative, means, retained) = self.responses.boundaries, self.scores
        item, upper = boundaries.item, boundaries.category_above
        shares, communality = np.diff(cumulative, prepend=0), (loadings**2).sum(axis=1)
        high, low = means[item, upper], means[item, upper - 1]
        weights = self.above * (1 - self.above)
        gap = np.bincount(item, weights * (high - low)) / np.bincount(item, weights)
        stretch = gap / (1 - communality * retained)
        odds = np.log(shares[item, upper] / shares[item, upper - 1])
        return loadings * stretch[:, None], odds - (stretch * communality)[item] * (high + low) / 2


def principal_axes(
    correlations: Floats,
    factors: int,
    unknown: Bools | None = None,
    cycles: int = 3,
    floor: float = 0.05,
    ceiling: float = 0.95,
) -> Floats:
    """Loadings that reproduce the correlations outside the `unknown` cells, by default the diagonal.

    Eigenvalues stay above the floor, and communalities below the ceiling.
    """
    unknown = np.eye(len(correlations), dtype=bool) if unknown is None else unknown
    strongest = np.sqrt(np.abs(correlations * ~unknown).max(axis=1))
    fitted = np.sign(correlations) * np.outer(strongest, strongest)
    for _ in range(cycles):
        values, vectors = np.linalg.eigh(np.where(unknown, np.minimum(fitted, ceiling), correlations))
        loadings = vectors[:, : -factors - 1 : -1] * np.sqrt(np.maximum(values[: -factors - 1 : -1], floor))
        fitted = loadings @ loadings.T
    return loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)


def completed(correlations: Floats, design: Design, factors: int) -> Floats:
    """With each pair that was not answered together as this many factors would have it.

    Taken as zeros, those pairs would make each booklet look like a factor of its own.
    """
    if (seen := design.pairs()).all():
        return correlations
    from scipy.optimize import minimize

    count = len(correlations)
    known = np.where(seen, correlations, 0)
    weights = design.together * seen * (1 - np.eye(count))
    weights /= max(weights.max(), 1)

    def misfit(values: Floats) -> tuple[float, Floats]:
        loadings = values.reshape(count, factors)
        gaps = loadings @ loadings.T - known
        # The ridge keeps loadings small where the known pairs leave them open.
        value = (weights * gaps**2).sum() + 1e-3 * values @ values
        return value, 4 * ((weights * gaps) @ loadings).ravel() + 2e-3 * values

    start = principal_axes(correlations, factors, ~seen | np.eye(count, dtype=bool)).ravel()
    loadings = minimize(misfit, start, jac=True, method="L-BFGS-B").x.reshape(count, factors)
    return np.where(seen, correlations, np.clip(loadings @ loadings.T, -0.97, 0.97))


def bifactor_loadings(correlations: Floats, specific: Ints) -> Floats:
    within = (specific[:, None] == specific) & (specific > 0) | np.eye(len(specific), dtype=bool)
    loadings = np.zeros((len(specific), specific.max() + 1))
    loadings[:, :1] = principal_axes(correlations, 1, within, cycles=8)
    residuals = correlations - loadings @ loadings.T
    for factor in range(1, loadings.shape[1]):
        members = np.flatnonzero(specific == factor)
        loadings[members, factor] = principal_axes(residuals[np.ix_(members, members)], 1)[:, 0]
    return loadings


def simple_structure(correlations: Floats, factor_of: Ints) -> tuple[Floats, Floats]:
    """Loadings with one factor an item, and the correlations of the factors."""
    loadings = np.zeros((len(factor_of), factor_of.max() + 1))
    for factor in range(loadings.shape[1]):
        members = np.flatnonzero(factor_of == factor)
        loadings[members, factor] = principal_axes(correlations[np.ix_(members, members)], 1)[:, 0]
    projection = loadings / (loadings**2).sum(axis=0)
    between = projection.T @ correlations @ projection
    np.fill_diagonal(between, 0)
    smallest = np.linalg.eigvalsh(between)[0]
    return loadings, np.eye(len(between)) + between * 0.95 / max(-smallest, 0.95)


def likely_loadings(correlations: Floats, factors: int, nobs: float) -> list[Floats]:
    """Loadings at the distinct maxima of a linear factor model that fit nearly as well as the best.

    The full likelihood tends to have its several maxima in the same places, and is far dearer to search.
    """
    if factors == 1:
        return [principal_axes(correlations, 1)]
    count = len(correlations)
    matrix = correlations.copy()
    np.fill_diagonal(matrix, 1)
    values, vectors = np.linalg.eigh(matrix)
    # The ridge keeps sampling noise in the rough correlations from driving the fit.
    matrix = (vectors * (np.maximum(values, 0) + 0.3)) @ vectors.T
    leading = vectors[:, ::-1][:, : factors + 3] * np.sqrt(np.abs(values[::-1][: factors + 3]))
    # Each start takes all but one of the leading axes, and one of those that follow.
    choices = [[*range(factors - 1), last] for last in range(factors - 1, leading.shape[1])]
    choices += [[*range(factors - 2), factors - 1, factors]] if factors > 2 and factors < count else []
    loadings = np.array([leading[:, choice] for choice in choices])
    for _ in range(60):  # the EM algorithm
        unique = np.maximum(np.diag(matrix) - (loadings**2).sum(axis=2), 0.35)
        scaled = loadings / unique[..., None]
        variance = np.linalg.inv(np.eye(factors) + loadings.mT @ scaled)
        weights = scaled @ variance
        products = matrix @ weights
        loadings = products @ np.linalg.inv(np.linalg.cholesky(variance + weights.mT @ products)).mT
    fitted = loadings @ loadings.mT
    implied = fitted + unique[..., None] * np.eye(count)
    misfit = np.linalg.slogdet(implied)[1] + np.einsum("sii->s", np.linalg.solve(implied, matrix))
    kept: list[int] = []
    for k in np.argsort(misfit):
        close = misfit[k] - misfit.min() < 25 / nobs
        if close and all(np.abs(fitted[k] - fitted[other]).max() > 0.08 for other in kept):
            kept.append(k)
    return [loadings[k] for k in kept[:3]]
