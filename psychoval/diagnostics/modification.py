"""What a model leaves out: a residual correlation for a pair of items, or a second factor for a set.

Each is a score test among C2's moments. It allows for the estimated parameters, which absorb much of a
dependence in a short scale, and it counts no cells, so sparse tables do it no harm.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import gammaincc, ndtr, ndtri

from psychoval.diagnostics.gaps import SINGULAR, Gaps
from psychoval.diagnostics.moments import Moments
from psychoval.diagnostics.multiplicity import bonferroni
from psychoval.diagnostics.skips import real_shares, with_skips_filled
from psychoval.errors import NotEvaluableError
from psychoval.irt.fitting.fit import Fit
from psychoval.results import Floats, Ints

ABSORBED = 1e-4  # with a smaller share of its information left, the parameters fit a pair whatever it is
LATENT_OVER_BINARY = 1.5  # about how much more two latent responses correlate than their binary answers
NEGLIGIBLE = 0.1  # a division must be shown to lower the correlation by more; rare answers can fake less
# Shares of the level. A negative residual is mostly the mirror of a positive one. What is left over allows
# for testing the pairs in a second model, and for the tail's error in small studies.
FOR_POSITIVE, FOR_NEGATIVE = 0.6, 0.05


@dataclass(frozen=True)
class Split:
    """Two sets of items that share a factor, and the correlation of what they measure."""

    smaller: tuple[str, ...]
    larger: tuple[str, ...]
    correlation: float
    p_adjusted: float


@dataclass(frozen=True, eq=False)
class Modifications:
    """By pair of items, the score for an added covariance and the scores' covariance, or its diagonal."""

    gaps: Gaps
    scores: Floats
    information: Floats
    real: Floats  # items by items: the share of answers that were given, and not drawn

    @classmethod
    def of(cls, fit: Fit) -> "Modifications":
        gaps, real = Gaps.of(with_skips_filled(fit)[0]), real_shares(fit)
        pairs = gaps.moments.pairs
        own = slice(len(gaps.moments.passing), None)
        try:
            if gaps.few:
                weights = gaps.weights()[own]
                return cls(gaps, weights @ gaps.residuals, weights[:, own], real)
            # The information if theta were known: a bound, and a close one with this many items.
            bound = gaps.sizes[*pairs] / _given_theta(gaps.moments)[0]
            return cls(gaps, gaps.weighted_by_iterating()[own], bound, real)
        except linalg.LinAlgError:
            raise NotEvaluableError(SINGULAR) from None

    def pairs(self, limit: float, alpha: float) -> pd.DataFrame:
        """By pair, given theta: the `correlation` of the scores, the `latent` one, and Bonferroni's p.

        A pair is `dependent` if that is significant and at least `limit` in size; or, since few categories
        hide a correlation, if the latent one is half as large again. The clearest such pair is then allowed
        for in the tests of the rest, which it would otherwise make look dependent too.
        """
        moments, names = self.gaps.moments, np.array(self.gaps.fit.responses.names)
        variance, third, spread, latent_spread = _given_theta(moments)
        n = self.gaps.sizes[*moments.pairs]
        skew = third / variance**1.5 / np.sqrt(n)
        real = self.real[*moments.pairs]
        scores, information = self.scores.copy(), self.information.copy()
        found, dependent = np.full((4, len(n)), np.nan), np.zeros(len(n), bool)
        while True:
            own = information.diagonal() if information.ndim == 2 else information
            open_ = ~dependent & (own > ABSORBED * n / variance)
            own = np.where(open_, own, np.nan)
            z = scores / np.sqrt(own)
            size, latent = ((scores / own / real / unit).clip(-1, 1) for unit in (spread, latent_spread))
            share = np.where(z > 0, FOR_POSITIVE, FOR_NEGATIVE)
            p_adjusted = bonferroni(_tail(np.abs(z), skew * np.sign(z)) / share, len(n))
            found[:, open_] = np.array([size, latent, z, p_adjusted])[:, open_]
            large = (np.abs(size) >= limit) | (np.abs(latent) >= LATENT_OVER_BINARY * limit)
            flagged = (p_adjusted < alpha) & large
            if information.ndim == 1 or not flagged.any():
                dependent |= flagged
                break
            clearest = np.argmax(np.where(flagged, z**2 / 2 + np.log(share), -np.inf))
            dependent[clearest] = True
            column = information[clearest] / own[clearest]
            scores -= column * scores[clearest]
            information -= np.outer(column, information[clearest])
            # A pair that only mirrored this one has nothing left to show.
            found[:, open_ & ~dependent] = np.array([0, 0, 0, 1])[:, None]
        columns = dict(zip(("correlation", "latent", "z", "p_adjusted"), found, strict=True))
        index = pd.MultiIndex.from_arrays(names[moments.pairs], names=["item", "other"])
        return pd.DataFrame({"n": (n * real).round().astype(int), **columns, "dependent": dependent}, index)

    def split(self, members: Ints) -> Split | None:
        """The division of one factor's items that the residuals favour most, with two or more on each side.

        Its p-value is against a correlation of 0.9, and adjusted for every possible division. None if no
        division can be tested.
        """
        gaps, (first, second) = self.gaps, self.gaps.moments.pairs
        tested = np.zeros(gaps.seen.shape)
        tested[first, second] = tested[second, first] = 1
        implied = gaps.implied * tested
        residuals = ((gaps.seen - implied) * np.sign(implied))[np.ix_(members, members)]
        order = members[np.argsort(np.linalg.eigh(residuals)[1][:, -1], kind="stable")]
        cuts = np.arange(2, len(members) - 1)
        sides = np.zeros((len(cuts), len(tested)))
        sides[:, order] = np.where(np.arange(len(members)) < cuts[:, None], 1, -1)
        moments = gaps.moments
        covariances = (moments.centred * moments.weights @ moments.centred.T)[first, second]
        # With factors that correlate below 1, the covariances across the division fall in proportion.
        moves = -covariances * (sides[:, first] * sides[:, second] < 0)
        weighted = moves @ self.information if self.information.ndim == 2 else moves * self.information
        variances = (weighted * moves).sum(axis=1)
        if not (usable := variances > 1e-6).any():
            return None
        z = moves[usable] @ self.scores / np.sqrt(variances[usable])
        side = sides[usable][z.argmax()]
        blocks = np.array([side > 0, side < 0], dtype=float)
        # Within and across the sets: the correlations seen, as a multiple of those that one factor implies.
        with np.errstate(divide="ignore", invalid="ignore"):
            shown = implied * self.real
            ratios = 1 + blocks @ ((gaps.seen - implied) * shown) @ blocks.T / (blocks @ shown**2 @ blocks.T)
        within = ratios.diagonal()
        correlation = min(ratios[0, 1] / np.sqrt(within.prod()), 1) if (within > 0).all() else 1
        names = np.array(gaps.fit.responses.names)
        smaller, larger = sorted(
            (tuple(names[own > 0].tolist()) for own in blocks), key=lambda s: (len(s), s)
        )
        divisions = 2.0 ** (len(members) - 1) - len(members) - 1
        p_value = ndtr(NEGLIGIBLE * np.sqrt(variances[usable][z.argmax()]) - z.max())
        return Split(smaller, larger, float(correlation), float(bonferroni(p_value, divisions)))


def _given_theta(moments: Moments) -> list[Floats]:
    """By pair, for the product of the two residuals at the true theta: its second and third moments, and its
    mean for each unit of correlation between the scores, and between the latent responses."""
    boundaries, passing = moments.boundaries, moments.passing
    step = boundaries.category_above[:, None]
    mean, square, cube = (
        np.add.reduceat(passing * (step**power - (step - 1) ** power), boundaries.first)
        for power in (1, 2, 3)
    )
    densities = np.exp(-0.5 * ndtri(passing.clip(1e-12, 1 - 1e-12)) ** 2) / np.sqrt(2 * np.pi)
    variance = (square - mean**2).clip(1e-12)
    by_item = (
        variance,
        cube - 3 * mean * square + 2 * mean**3,
        np.sqrt(variance),
        np.add.reduceat(densities, boundaries.first),
    )
    return [(each * moments.weights @ each.T)[*moments.pairs] for each in by_item]


def _tail(z: Floats, skew: Floats) -> Floats:
    """Beyond z. Two rare answers seldom meet, which gives a longer tail than the normal's: a gamma's."""
    shape = 4 / skew.clip(1e-3) ** 2
    return gammaincc(shape, shape + z * np.sqrt(shape))
