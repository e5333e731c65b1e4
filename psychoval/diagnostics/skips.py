"""Tests of fit where a blank depends on other answers: after a gate, or as mild patients skip or stop.

The likelihood allows for such blanks, but tables of those who answered do not: they are no random sample,
and would differ from a true model's. So each such blank is drawn once from the model, given the patient's
other answers. Under a true model the completed tables are those of a study without them.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import chdtri

from psychoval.data.answers import answers_of
from psychoval.diagnostics.pairs import standard_items
from psychoval.diagnostics.population import population_rule
from psychoval.errors import listing
from psychoval.irt.banks.bank import stacked_probabilities
from psychoval.irt.fitting.fit import Fit
from psychoval.irt.fitting.responses import Responses
from psychoval.irt.likelihood.patterns import runs
from psychoval.results import Bools, Floats, Ints

FEWEST_BLANKS, ALPHA = 5, 0.05
STEPS_A_FACTOR, MOST_STEPS = 25, 250
_selective: WeakKeyDictionary[Responses, Bools] = WeakKeyDictionary()
_filled: WeakKeyDictionary[Fit, tuple[Responses, tuple[str, ...]]] = WeakKeyDictionary()


def with_skips_filled(fit: Fit) -> tuple[Fit, tuple[str, ...]]:
    """The fit with its answers completed, and a note; or the fit itself, if nothing was skipped."""
    if fit not in _filled:
        _filled[fit] = _completed(fit)
    responses, notes = _filled[fit]
    return replace(fit, responses=responses) if notes else fit, notes


def filled_answers(fit: Fit, frame: pd.DataFrame) -> pd.DataFrame:
    """The `frame` that was fitted, with the drawn answers in the data's own codes."""
    filled, columns = with_skips_filled(fit)[0].responses, {}
    drawn = filled.categories != fit.responses.categories
    for k, item in enumerate(filled.modelled):
        answers = np.array(answers_of(item), float)[np.searchsorted(item.codes, item.levels)]
        columns[item.name] = frame[item.name].mask(drawn[:, k], answers[filled.categories[:, k]])
    return frame.assign(**columns)


def selectively_answered(responses: Responses) -> Bools:
    """By item: those who answered it differ from all, significantly and by over a standard error.

    They are compared in each other item's score and categories, and in the mean standardized answer.
    """
    patterns, counts = responses.distinct
    answered = patterns >= 0
    often = counts @ ~answered >= FEWEST_BLANKS
    if not often.any():
        return often
    given = np.maximum(counts @ answered, 1)
    centred = np.where(answered, patterns - counts @ patterns.clip(0) / given, 0)
    mean = (centred / np.sqrt(counts @ centred**2 / given).clip(1e-9)).sum(axis=1) / answered.sum(axis=1)
    blanks = (~answered[:, often] * counts[:, None]).T
    largest, tests = np.zeros((2, len(blanks))), 0
    for item in range(-1, len(given)):
        if item < 0:
            seen, features = np.ones(len(mean), bool), mean[:, None]
        else:
            own = patterns[:, [item]]
            seen, features = answered[:, item], np.hstack([own, own == np.arange(own.max() + 1)])
        n = max(float(counts @ seen), 1)
        features = (features - counts * seen @ features / n) * seen[:, None]
        share = (blanks @ seen / n)[:, None]
        chi2 = (blanks @ features) ** 2 / (share * (1 - share) * (counts @ features**2)).clip(1e-6)
        largest = np.maximum(largest, [chi2.max(axis=1), (chi2 * share).max(axis=1)])
        tests += chi2.size
    often[often] = (largest[0] > chdtri(1, ALPHA / tests)) & (largest[1] > 1)
    return often


def _completed(fit: Fit) -> tuple[Responses, tuple[str, ...]]:
    responses = fit.responses
    if responses not in _selective:
        _selective[responses] = selectively_answered(responses)
    if not (items := _selective[responses]).any():
        return responses, ()
    categories = responses.categories.copy()
    skipped = (categories < 0) & items & (categories.max(axis=1, keepdims=True) >= 0)
    rows = np.flatnonzero(skipped.any(axis=1))
    rows = rows[np.lexsort(categories[rows].T)]  # so that the draws don't depend on the file's order
    categories[rows] = np.where(skipped[rows], _drawn(fit, categories[rows]), categories[rows])
    note = (
        f"Blanks in {listing(np.array(responses.names)[items])} depend on other answers. For this test, "
        f"those {skipped.sum():,} answers are drawn from the model."
    )
    return replace(responses, categories=categories), (note,)


def real_shares(fit: Fit) -> Floats:
    """(items, items): of the pairs of answers that the tests use, the share that patients gave.

    Drawn answers fit the model, so a misfit shows at this share of its size.
    """
    filled = with_skips_filled(fit)[0]
    if filled is fit:
        return np.ones((len(fit.responses.names),) * 2)
    return fit.responses.design.together.clip(1) / filled.responses.design.together.clip(1)


def _drawn(fit: Fit, categories: Ints) -> Ints:
    """New answers to every item, at a draw from each row's posterior."""
    # One seed for all studies would push each of them the same way.
    rng, (slopes, intercepts) = np.random.default_rng((categories + 1).sum(axis=0)), standard_items(fit)
    theta = _from_a_grid(fit, categories, rng)
    if len(theta) > 2:  # the nodes are then too sparse
        theta = _by_metropolis(fit, categories, theta, rng)
    curves = stacked_probabilities(fit.responses.modelled, slopes @ theta, intercepts)
    below = curves.cumsum(axis=1) < rng.random((len(slopes), 1, len(categories)))
    return np.minimum(below.sum(axis=1).T, fit.responses.boundaries.counts)


def _from_a_grid(fit: Fit, categories: Ints, rng: np.random.Generator) -> Floats:
    slopes, intercepts = standard_items(fit)
    weighted = slopes * np.sqrt(fit.responses.boundaries.peak_information(intercepts))[:, None]
    points, weights = population_rule(np.eye(slopes.shape[1]) + weighted.T @ weighted)
    logs = np.log(stacked_probabilities(fit.responses.modelled, slopes @ points.T, intercepts).clip(1e-300))
    nodes = np.empty(len(categories), int)
    for rows in runs(len(categories), len(points), least=64):
        chosen = categories[rows, :, None] == np.arange(logs.shape[1])
        heights = chosen.reshape(len(chosen), -1) @ logs.reshape(-1, len(points))
        running = (np.exp(heights - heights.max(axis=1, keepdims=True)) * weights).cumsum(axis=1)
        nodes[rows] = (running < rng.random((len(running), 1)) * running[:, -1:]).sum(axis=1)
    return points[nodes].T


def _by_metropolis(fit: Fit, categories: Ints, theta: Floats, rng: np.random.Generator) -> Floats:
    slopes, intercepts = standard_items(fit)
    rows, factors = len(categories), slopes.shape[1]

    def log_posterior(theta: Floats) -> Floats:
        curves = stacked_probabilities(fit.responses.modelled, slopes @ theta, intercepts)
        chances = np.take_along_axis(curves, categories.T[:, None].clip(0), axis=1)[:, 0]
        return np.log(chances.clip(1e-300)).sum(axis=0, where=categories.T >= 0) - (theta**2).sum(axis=0) / 2

    height = log_posterior(theta)
    for _ in range(min(STEPS_A_FACTOR * factors, MOST_STEPS)):
        proposal = theta + rng.choice([0.3, 0.7, 1.5], rows) / factors**0.5 * rng.normal(size=theta.shape)
        proposed = log_posterior(proposal)
        taken = proposed - height > -rng.exponential(size=rows)
        theta[:, taken], height[taken] = proposal[:, taken], proposed[taken]
    return theta
