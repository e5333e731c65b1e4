"""Random answers from a bank."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from psychoval.irt.bank import Bank, Item
from psychoval.results import Floats, Ints


def item_scores_at(item: Item, theta: ArrayLike, uniform: Floats) -> Ints:
    """The scores at the given quantiles of an item's distribution. One theta may serve all of them."""
    below = np.cumsum(item.probabilities(theta)[:-1], axis=0)
    return np.asarray(item.levels)[(uniform > below).sum(axis=0)]


def draw_scores(bank: Bank, theta: ArrayLike, rng: np.random.Generator) -> Ints:
    """(rows, items): item scores at theta, which is (rows, factors), or (rows,) for one factor."""
    points = np.asarray(theta, dtype=float).reshape(len(np.asarray(theta)), len(bank.factors))
    return np.column_stack([item_scores_at(item, points, rng.random(len(points))) for item in bank.items])


def as_answers(bank: Bank, scores: Ints) -> pd.DataFrame:
    """The codes that patients would have given for these item scores."""
    answers = scores.copy()
    for column, item in enumerate(bank.items):
        if item.reversed:
            answers[:, column] = np.asarray(item.codes[::-1])[np.searchsorted(item.codes, scores[:, column])]
    return pd.DataFrame(answers, columns=bank.names)


def draw_answers(bank: Bank, theta: ArrayLike, rng: np.random.Generator) -> pd.DataFrame:
    """A column of raw codes for each item."""
    return as_answers(bank, draw_scores(bank, theta, rng))
