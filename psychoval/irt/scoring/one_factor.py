"""Posterior means and variances on one factor, by looking up the answers to several items at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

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
    # Products are faster, but in a long test they could underflow.
    in_logs = (weights * np.prod([own.min(axis=0) for own in by_item], axis=0)).min() < LEAST_PRODUCT
    if in_logs:
        by_item, weights = [np.log(own) for own in by_item], np.log(weights)
    join = np.add if in_logs else np.multiply
    (first, lines), *others = _tables(by_item, categories, weights, join)
    powers = points ** np.arange(3)

    def moments(rows: slice) -> Floats:
        posterior = first.take(lines[rows], axis=0)
        for table, own in others:
            join(posterior, table.take(own[rows], axis=0), out=posterior)
        if in_logs:
            exponentiate(posterior)
        sums = posterior @ powers
        return sums[:, 1:] / sums[:, :1]

    blocks = runs(len(categories), len(points) // 2)  # with shorter runs, the threads wait for each other
    mean, second = np.hsplit(np.vstack(in_threads([partial(moments, rows) for rows in blocks])), 2)
    return mean, second - mean**2


def _tables(by_item: Sequence[Floats], categories: Ints, prior: Floats, join: np.ufunc) -> Iterator[Table]:
    """A table for each few items. The first holds the prior."""
    table, lines = prior[None], np.zeros(len(categories), dtype=np.int16)
    for own, answers in zip(by_item, categories.T, strict=True):
        if len(table) * len(own) > MOST_COMBINATIONS:
            yield table, lines
            table, lines = own, (answers + 1).astype(np.int16)
        else:
            table, lines = join(table[:, None], own).reshape(-1, len(prior)), lines * len(own) + answers + 1
    yield table, lines
