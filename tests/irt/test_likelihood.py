"""Every kind of node against brute force, and every derivative against a numerical one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import psychoval as pv
from psychoval.irt.fitting.estimation import Surface
from psychoval.irt.fitting.groups import GroupedModel
from psychoval.irt.fitting.responses import prepare
from psychoval.irt.likelihood.adaptive import adapt
from psychoval.irt.likelihood.grid import FEW_ALIKE
from psychoval.irt.likelihood.information import EXACT
from psychoval.irt.likelihood.marginal import choose_nodes, log_likelihood
from tests.simulated import domains_of, graded_answers, item_parameters, study

MIXED = {"q1": "gpcm", "q2": "gpcm", "q6": "gpcm"}


def answers():
    frame = study(150, 8, 4, factors=2, missing=0.1, seed=3)
    frame[["q3", "q4"]] = frame[["q3", "q4"]] // 2
    return frame


def fitted(structure):
    frame = answers()
    if structure == "exploratory":
        return pv.fit_efa(frame, n_factors=2, model=MIXED, prior=3)
    return pv.fit_irt(frame, structure=structure, domains=domains_of(frame, 2), model=MIXED, prior=3)


def brute_force(bank, frame):
    """The likelihood of each row at each node of a product grid, times the node's weight."""
    axis = np.linspace(-6, 6, 41)
    standard = np.stack(np.meshgrid(*[axis] * len(bank.factors)), axis=-1).reshape(-1, len(bank.factors))
    weights = np.exp(-0.5 * (standard**2).sum(axis=1))
    theta = standard @ np.linalg.cholesky(bank.correlation_matrix).T
    joint = np.tile(weights / weights.sum(), (len(frame), 1))
    for item in bank.items:
        seen = frame[item.name].notna().to_numpy()
        joint[seen] *= item.probabilities(theta)[frame[item.name][seen].to_numpy(dtype=int)]
    return theta, joint


STRUCTURES = ["unidimensional", "rasch", "correlated", "bifactor", "exploratory"]


@pytest.mark.parametrize("structure", STRUCTURES)
def test_likelihood_and_scores_equal_brute_force(structure):
    fit = fitted(structure)
    theta, joint = brute_force(fit.bank, answers())
    assert fit.llf == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=0.005)
    posterior = joint / joint.sum(axis=1, keepdims=True)
    scores = pv.score(fit.bank, answers()).to_numpy()
    np.testing.assert_allclose(scores[:, ::2], posterior @ theta, atol=1e-3)
    np.testing.assert_allclose(
        scores[:, 1::2] ** 2, posterior @ theta**2 - (posterior @ theta) ** 2, atol=1e-3
    )


def assert_derivatives(model, x):
    x = x + np.random.default_rng(0).normal(0, 0.03, len(x))
    surface = Surface(model, x, 1)
    at = surface(x, EXACT._replace(cutoff=1e-12))
    sides = [(surface(x + nudge), surface(x - nudge)) for nudge in 1e-5 * np.eye(len(x))]
    np.testing.assert_allclose(at.gradient, [(up.value - down.value) / 2e-5 for up, down in sides], atol=1e-5)
    numerical = [(down.gradient - up.gradient) / 2e-5 for up, down in sides]
    np.testing.assert_allclose(at.information, numerical, atol=0.001)
    # The default passes over the least likely nodes, which must leave the standard errors as they are.
    np.testing.assert_allclose(np.diag(surface(x, EXACT).information), np.diag(at.information), rtol=1e-3)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_gradient_and_information_equal_numerical_ones(structure):
    estimate = fitted(structure).estimate
    assert_derivatives(estimate.model, estimate.x)


@pytest.mark.parametrize("structure", ["unidimensional", "correlated", "bifactor"])
def test_derivatives_with_several_groups(structure):
    fit = fitted(structure)
    halves = np.array_split(fit.responses.categories, 2)
    parts = [replace(fit.responses, categories=half) for half in halves]
    estimate = GroupedModel(fit.estimate, parts).freed(np.arange(8) < 3)
    assert_derivatives(estimate.model, estimate.x)


def test_adaptive_nodes_agree_with_the_grid():
    estimate = fitted("correlated").estimate
    group = estimate.model.groups[0]
    parameters = group.standardised(estimate.x)
    both = (
        Surface(estimate.model, estimate.x, 4).nodes[0][0],
        adapt(12, group.patterns, *parameters),
    )
    grid, adaptive = (log_likelihood(nodes, group.patterns, *parameters, EXACT) for nodes in both)
    assert adaptive.value == pytest.approx(grid.value, abs=0.005)
    np.testing.assert_allclose(adaptive.gradient, grid.gradient, atol=0.005)
    np.testing.assert_allclose(adaptive.information, grid.information, atol=0.03)
    moments = (nodes.moments(group.patterns, *parameters, np.eye(2)) for nodes in both)
    np.testing.assert_allclose(*moments, atol=0.003)


def test_scores_with_a_lower_asymptote_equal_brute_force():
    items = [
        pv.Item(f"q{k + 1}", (1 + k / 3,), (1 - k / 2,), (0, 1), (0, 1), lower_asymptote=0.2 * (k % 2))
        for k in range(6)
    ]
    bank, frame = pv.Bank(tuple(items)), study(50, 6, 2, missing=0.1)
    theta, joint = brute_force(bank, frame)
    np.testing.assert_allclose(
        pv.score(bank, frame)["theta"], joint @ theta[:, 0] / joint.sum(axis=1), atol=1e-4
    )


def test_parts_add_up_to_the_whole_on_any_number_of_threads():
    frame = study(15_000, 10, 5)
    with threadpool_limits(1):
        alone = pv.fit_irt(frame)
    estimate = pv.fit_irt(frame).estimate
    np.testing.assert_allclose(estimate.x, alone.estimate.x, rtol=1e-9)
    group, surface = estimate.model.groups[0], Surface(estimate.model, estimate.x, 1)
    parameters = group.standardised(estimate.x)
    nodes = choose_nodes(group.patterns, *parameters, None, 1)
    unpruned = replace(nodes, windows=[(slice(0, None), slice(None))])
    whole = log_likelihood(unpruned, group.patterns, *parameters, EXACT)
    summed = surface(estimate.x, EXACT)
    assert len(group.parts) == 2
    assert summed.value == pytest.approx(whole.value, abs=1e-6)
    np.testing.assert_allclose(summed.information, whole.information, atol=0.05)


def test_scores_of_a_test_too_long_to_multiply_equal_brute_force():
    fit = pv.fit_irt(study(300, 4, 5, seed=2))
    copies = [replace(item, name=f"{item.name}_{k}") for k in range(100) for item in fit.bank.items]
    bank = replace(fit.bank, items=tuple(copies))
    rows = np.array([[0] * 200 + [4] * 200, [2] * 400, [0, 4] * 200])
    theta = np.linspace(-4, 4, 4001)
    logs = -0.5 * theta**2 + sum(
        np.log(item.probabilities(theta))[own] for item, own in zip(copies, rows.T, strict=True)
    )
    scores = pv.score(bank, pd.DataFrame(rows, columns=bank.names))
    np.testing.assert_allclose(scores["theta"], softmax(logs, axis=1) @ theta, atol=1e-6)


@pytest.mark.parametrize("factors", [1, 2])
def test_rows_that_share_their_curves_give_the_numerical_information(factors):
    frame = study(400, 6, 4, factors=factors, missing=0.03, seed=5)
    estimate = pv.fit_efa(frame, n_factors=factors, model="gpcm", prior=3).estimate
    assert FEW_ALIKE < estimate.model.groups[0].patterns.all_active.sum() < len(frame)
    assert_derivatives(estimate.model, estimate.x)


def test_five_independent_factors_give_the_sum_of_five_likelihoods():
    """Some patterns are frequent here, so their errors would add up if they had one orientation each."""
    rng = np.random.default_rng(2)
    slopes, thresholds = item_parameters(10, 2, rng)
    frame = graded_answers(slopes, thresholds, rng.normal(size=(6000, 5)), rng)
    intercepts, domain = -slopes * thresholds[:, 0], np.arange(10) % 5

    def value(columns, own_slopes):
        patterns = prepare(frame.iloc[:, columns]).patterns
        nodes = choose_nodes(patterns, own_slopes, intercepts[columns], None, 2)
        return log_likelihood(nodes, patterns, own_slopes, intercepts[columns]).value

    apart = sum(value(domain == k, slopes[domain == k, None]) for k in range(5))
    assert value(domain >= 0, np.eye(5)[domain] * slopes[:, None]) == pytest.approx(apart, abs=0.05)


@pytest.mark.parametrize("factors", [1, 5])
def test_a_score_does_not_depend_on_the_other_rows(factors):
    frame = study(300, 15, 4, factors=5, missing=0.1)
    bank = pv.fit_efa(frame, n_factors=factors, prior=3).bank
    np.testing.assert_allclose(pv.score(bank, frame[7:9]), pv.score(bank, frame)[7:9], atol=1e-6)
    assert pv.score(bank, frame[:0]).shape == (0, 2 * factors)
