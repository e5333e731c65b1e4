"""Items that are skipped after a certain answer, or by certain patients, as the answers show it."""

import numpy as np
from scipy.special import bdtrc

from psychoval.data.answers import MOST_DECLARED
from psychoval.results import Bools, Floats

FEWEST_SKIPS = 10
LEAST_SHARE = 0.9  # on paper, a few patients answer what they were told to skip
CHANCE = 1e-8
OFTEN_SKIPPED, LEAST_GAP, LEAST_Z = 0.05, 0.5, 4


def skipped_by_gates(scores: Floats) -> Bools:
    """(rows, items): the blanks that follow an answer after which nearly everyone leaves that item blank.

    Those who answer such an item are no random sample, so statistics of complete rows or pairs mislead.
    """
    blank = np.isnan(scores)
    skipped = np.zeros(scores.shape, bool)
    often = np.flatnonzero((blank.sum(axis=0) >= FEWEST_SKIPS) & ~blank.all(axis=0))
    if not often.size:
        return skipped
    rows = np.flatnonzero(blank[:, often].any(axis=1))
    gaps = blank[np.ix_(rows, often)]
    for gate, answers in enumerate(scores.T):
        own = answers[rows]
        values, counts = np.unique(own[~np.isnan(own)], return_counts=True)
        for value in values[counts >= FEWEST_SKIPS] if len(values) <= MOST_DECLARED else ():
            chosen = answers == value
            if np.count_nonzero(own == value) < LEAST_SHARE * (n := np.count_nonzero(chosen)):
                continue
            after = gaps[own == value].sum(axis=0)
            usual = gaps[~np.isnan(own)].sum(axis=0) / np.count_nonzero(~blank[:, gate])
            items = often[(after >= LEAST_SHARE * n) & (bdtrc(after - 1, n, usual) < CHANCE)]
            skipped[:, items] |= blank[:, items] & chosen[:, None]
    return skipped


def skipped_by_severity(scores: Floats) -> Bools:
    """By item: 5% or more lack it, and differ from the rest clearly, and by half an SD, in another item."""
    blank = np.isnan(scores)
    blank &= ~(empty := blank.all(axis=1, keepdims=True))
    shares = blank.sum(axis=0) / max(len(scores) - empty.sum(), 1)
    if (often := (shares >= OFTEN_SKIPPED) & (shares < 1)).any():
        given, lacking = ~np.isnan(scores), blank[:, often].T.astype(float)
        counts = given.sum(axis=0).clip(1)
        centred = np.nan_to_num(scores - np.nansum(scores, axis=0) / counts)
        n = (lacking @ given).clip(1)
        means = np.abs(lacking @ centred) / n / np.sqrt((centred**2).sum(axis=0) / counts).clip(1e-9)
        apart = (means / (1 - shares[often, None]) > LEAST_GAP) & (means * np.sqrt(n) > LEAST_Z)
        often[often] = apart.any(axis=1)
    return often
