"""Expected a posteriori (EAP) scores, from answers and from the sum score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from psychoval.data.answers import read_scores
from psychoval.errors import DataError
from psychoval.irt.bank import Bank, Item
from psychoval.irt.fit import Fit
from psychoval.irt.likelihood.grid import Grid
from psychoval.irt.likelihood.marginal import choose_nodes, finest_level, general_and_specific
from psychoval.irt.likelihood.patterns import Boundaries, Patterns, collapse
from psychoval.irt.responses import responses_for
from psychoval.irt.sum_scores import sum_score_distribution
from psychoval.numerics.quadrature import line
from psychoval.results import Floats, Ints


def score(bank: Bank | Fit, items: pd.DataFrame) -> pd.DataFrame:
    """The posterior mean `theta` and SD `se` of each row, under a standard normal prior; NaN if unanswered.

    In a bifactor bank they are those of the general factor. Every other factor has the columns
    `theta_NAME` and `se_NAME`. For a short form, score `bank.select(names)`.
    """
    if not isinstance(items, pd.DataFrame):
        raise DataError(f"The answers must be a pandas DataFrame, not a {type(items).__name__}.")
    bank = bank.bank if isinstance(bank, Fit) else bank
    responses = responses_for(bank.items, read_scores(items, bank.items))
    answered = responses.categories.max(axis=1) >= 0
    values = np.full((len(items), 2 * len(bank.factors)), np.nan)
    if answered.any():
        distinct, counts, positions = collapse(responses.categories[answered])
        mean, variance = _posterior(bank, Patterns.of(distinct, counts, responses.boundaries), distinct)
        values[answered] = np.stack([mean, np.sqrt(variance)], axis=2).reshape(len(mean), -1)[positions]
    suffixes = [f"_{factor}" for factor in bank.factors]
    if bank.structure in ("unidimensional", "bifactor"):
        suffixes[0] = ""
    return pd.DataFrame(values, items.index, [name + end for end in suffixes for name in ("theta", "se")])


def _posterior(bank: Bank, patterns: Patterns, categories: Ints) -> tuple[Floats, Floats]:
    patterns, slopes, intercepts = _with_guessing(bank.modelled, patterns, categories)
    count = len(bank.factors)
    if bank.structure == "bifactor" and count > 1:
        specific = (slopes != 0) @ np.arange(count)
        slopes = general_and_specific(slopes)
        nodes = choose_nodes(patterns, slopes, intercepts, specific, level=3)
        found = nodes.integrate(patterns, slopes, intercepts, None).moments
        used = np.union1d(specific, 0)
        mean, variance = np.zeros((len(found), count)), np.ones((len(found), count))
        mean[:, used], variance[:, used] = found[:, 0, used], found[:, 1, used] - found[:, 0, used] ** 2
        return mean, variance
    root = bank.correlation_root
    slopes = slopes @ root
    nodes = choose_nodes(patterns, slopes, intercepts, None, min(2, finest_level(count)), root)
    if isinstance(nodes, Grid):
        moments = nodes.moments(patterns, slopes, intercepts)
    else:
        moments = nodes.integrate(patterns, slopes, intercepts, None).moments
    mean = moments[:, 0] @ root.T
    return mean, moments[:, 1] - mean**2


def _with_guessing(
    items: Sequence[Item], patterns: Patterns, categories: Ints
) -> tuple[Patterns, Floats, Floats]:
    """With a lower asymptote g, a pass has the likelihood of a failure times 1 + exp(logit - log g).

    That factor enters as one more item, whose normaliser counts with the opposite sign.
    """
    slopes = np.array([item.slopes for item in items])
    intercepts = np.concatenate([item.intercepts for item in items])
    floors = np.array([item.lower_asymptote for item in items])
    if not len(guessed := np.flatnonzero(floors)):
        return patterns, slopes, intercepts
    old, added = patterns.boundaries, (0, len(guessed))
    extended = replace(
        patterns,
        boundaries=Boundaries(
            np.pad(old.counts, added, constant_values=1), np.pad(old.partial_credit, added)
        ),
        tally=np.pad(patterns.tally * (floors == 0), [(0, 0), added]),
        active=np.hstack([patterns.active, -(categories[:, guessed] == 1).astype(np.int8)]),
        passes=np.pad(patterns.passes, added),
    )
    shifted = intercepts[old.first[guessed]] - np.log(floors[guessed])
    return extended, np.vstack([slopes, slopes[guessed]]), np.r_[intercepts, shifted]


def sum_score_table(bank: Bank | Fit) -> pd.DataFrame:
    """For each sum of the item scores: the EAP `theta`, its `se`, the T-score and the expected share.

    A sum that needs a category which the model merged away has a share of 0, and takes the values of
    the next lower possible sum, or of the lowest.
    """
    bank = bank.bank if isinstance(bank, Fit) else bank
    theta, weights = line(min(0.2, 1 / np.linalg.norm(bank.slopes[:, 0]).clip(1)), 8)
    totals, probabilities = sum_score_distribution(bank, theta)
    share, first, second = (probabilities @ (weights[:, None] * theta ** np.arange(3))).T
    possible = np.where(share > 0, share, np.nan)
    mean = first / possible
    table = pd.DataFrame({"score": totals, "theta": mean, "se": np.sqrt(second / possible - mean**2)})
    table = table.ffill().bfill()
    return table.assign(t_score=50 + 10 * table["theta"], t_se=10 * table["se"], share=share)
