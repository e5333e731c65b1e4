"""Posterior means and variances on one factor, by looking up the answers to several items at a time."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from psychoval.irt.banks.bank import Bank, stacked_probabilities
from psychoval.irt.fitting.responses import Responses
from psychoval.irt.likelihood.grid import exponentiate
from psychoval.irt.likelihood.patterns import runs
from psychoval.numerics.quadrature import line
from psychoval.numerics.threads import in_threads
from psychoval.results import Floats, Ints

MOST_COMBINATIONS = 256  # of answers in one table
LEAST_PRODUCT = 1e-300
Table = tuple[Floats, Ints]  # the likelihood of each combination of answers, and each row's combination


def posterior_moments(bank: Bank, responses: Responses) -> tuple[Floats, Floats]:
    """Each is (rows, 1)."""
    items, categories = bank.modelled, responses.categories
    slopes = np.array([item.slopes[0] for item in items])
    intercepts = np.concatenate([item.intercepts for item in items])
    points, weights = line(
        float(1 + responses.boundaries.peak_information(intercepts) @ slopes**2) ** -0.5, 9
    )
    probabilities = stacked_probabilities(items, slopes[:, None] * points.T, intercepts).clip(LEAST_PRODUCT)
    # A first line of ones stands for no answer.
    by_item = [
        np.vstack([np.ones(len(points)), own[: len(item.levels)]])
        for item, own in zip(items, probabilities, strict=True)
    ]
    products = _products(by_item, categories, weights)
    powers = points ** np.arange(3)

    def moments(rows: slice) -> Floats:
        if len(products) == 1:
            posterior = _multiplied(products[0], rows)
        else:
            posterior = reduce(np.add, (np.log(_multiplied(tables, rows)) for tables in products))
            exponentiate(posterior)
        sums = posterior @ powers
        return sums[:, 1:] / sums[:, :1]

    blocks = runs(len(categories), len(points) // 2)  # with shorter runs, the threads wait for each other
    mean, second = np.hsplit(np.vstack(in_threads([partial(moments, rows) for rows in blocks])), 2)
    return mean, second - mean**2


def _products(by_item: Sequence[Floats], categories: Ints, prior: Floats) -> list[list[Table]]:
    """A table for each few items, in runs whose product can't underflow. Most tests need one run."""
    empty = np.ones((1, len(prior))), np.zeros(len(categories), dtype=np.int16)
    products: list[list[Table]] = [[(prior[None], empty[1])]]
    floor = prior
    for own, answers in zip(by_item, categories.T, strict=True):
        floor = floor * own.min(axis=0)
        if floor.min() < LEAST_PRODUCT:
            products.append([empty])
            floor = own.min(axis=0)
        elif len(products[-1][-1][0]) * len(own) > MOST_COMBINATIONS:
            products[-1].append(empty)
        table, lines = products[-1][-1]
        products[-1][-1] = (table[:, None] * own).reshape(-1, len(prior)), lines * len(own) + answers + 1
    return products


def _multiplied(tables: list[Table], rows: slice) -> Floats:
    (first, lines), *others = tables
    product = first.take(lines[rows], axis=0)
    for table, lines in others:
        product *= table.take(lines[rows], axis=0)
    return product
