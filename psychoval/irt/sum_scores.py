"""The exact distribution of the sum score given the latent variable (Lord-Wingersky)."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from psychoval.errors import BankError
from psychoval.irt.bank import Bank, Item
from psychoval.results import Floats, Ints


def convolve(first: Floats, second: Floats) -> Floats:
    """The distribution of a sum of two independent scores; each is (scores from 0, points)."""
    short, long = sorted((first, second), key=len)
    total = np.zeros((len(short) + len(long) - 1, *long.shape[1:]))
    for score, probability in enumerate(short):
        total[score : score + len(long)] += probability * long
    return total


def item_distribution(item: Item, theta: Floats) -> Floats:
    """(scores from the lowest declared code, points)."""
    probabilities = item.probabilities(theta)
    distribution = np.zeros((item.codes[-1] - item.codes[0] + 1, probabilities.shape[1]))
    distribution[np.asarray(item.levels) - item.codes[0]] = probabilities
    return distribution


def conditional_distribution(items: Iterable[Item], theta: Floats) -> Floats:
    """(scores from the lowest, points), with every factor known."""
    total = np.ones((1, len(theta)))
    for item in items:
        total = convolve(total, item_distribution(item, theta))
    return total


def clusters(bank: Bank, theta: ArrayLike) -> Iterator[tuple[list[Item], Floats, Floats]]:
    """Sets of items that are independent given the first factor, each with its specific factor's nodes.

    Yields the items, the points (theta x nodes, factors) with the nodes varying fastest, and the weights.
    """
    if bank.structure not in ("unidimensional", "bifactor"):
        raise BankError(
            f"A {bank.structure} bank has no single latent variable behind its total. "
            "Take one subscale, or fit a unidimensional or bifactor model."
        )
    general = np.asarray(theta, dtype=float).ravel()
    slopes = bank.slopes
    factor_of = (slopes != 0) @ np.arange(len(bank.factors))
    for factor in np.unique(factor_of):
        members = factor_of == factor
        nodes = np.zeros(1)
        if factor:
            spacing = min(0.5, 1.5 / np.linalg.norm(slopes[members, factor]))
            nodes = np.linspace(-6, 6, 2 * min(int(np.ceil(6 / spacing)), 150) + 1)
        weights = np.exp(-0.5 * nodes**2)
        points = np.zeros((len(general), len(nodes), len(bank.factors)))
        points[:, :, factor] = nodes
        points[:, :, 0] = general[:, None]
        items = [item for item, member in zip(bank.items, members, strict=True) if member]
        yield items, points.reshape(-1, len(bank.factors)), weights / weights.sum()


def sum_score_distribution(bank: Bank, theta: ArrayLike) -> tuple[Ints, Floats]:
    """Every possible total, and its probability (totals, theta). Specific factors are integrated out."""
    total = np.ones((1, np.size(theta)))
    for items, points, weights in clusters(bank, theta):
        conditional = conditional_distribution(items, points)
        total = convolve(total, conditional.reshape(len(conditional), -1, len(weights)) @ weights)
    lowest, highest = bank.score_range
    return np.arange(lowest, highest + 1), total
