import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binom, norm

import psychoval as pv
from psychoval.irt.draws import draw_scores

PSI = np.array([-2.5, -0.4, 0.0, 1.3, 3.0])


def enumerated(bank, psi):
    """Each response pattern's scores, and its probability (patterns, psi)."""
    patterns = np.array(list(itertools.product(*(range(len(item.levels)) for item in bank.items))))
    scores = np.array([np.take(item.levels, patterns[:, k]) for k, item in enumerate(bank.items)]).T
    each = [item.probabilities(psi)[patterns[:, k]] for k, item in enumerate(bank.items)]
    return scores, np.prod(each, axis=0)


def mean_and_sd(values, probabilities):
    mean = values @ probabilities
    return mean, np.sqrt(values**2 @ probabilities - mean**2)


@pytest.mark.parametrize(("file", "subscale"), [("updrs_motor_bank.csv", None), ("mds-updrs.yaml", "motor")])
def test_the_motor_link_matches_the_reference(shared, file, subscale):
    expected = pd.read_csv(shared / "reference" / "updrs_motor_link.csv")
    link = pv.build_link(pv.read_bank(shared / "data" / file, subscale))
    information = link.information(expected["psi"])[["items", "exact", "i_cv"]]
    assert link.score_range == (0, 140)
    assert_allclose(pd.concat([link.curves(expected["psi"]), information], axis=1), expected, atol=1e-4)


def test_a_small_bank_agrees_with_all_its_response_patterns(small_bank):
    link = pv.build_link(small_bank)
    scores, probabilities = enumerated(small_bank, PSI)
    totals = scores.sum(axis=1)
    assert link.score_range == (2, 12)
    assert_allclose(link.pmf(PSI).T, [probabilities[totals == y].sum(axis=0) for y in range(2, 13)])
    assert_allclose([link.mean(PSI), link.sd(PSI)], mean_and_sd(totals, probabilities))
    z = norm.ppf((totals - 2 + 0.5) / 11)
    assert_allclose([link.z_mean(PSI), link.z_sd(PSI)], mean_and_sd(z, probabilities))


def test_information_agrees_with_all_response_patterns(small_bank):
    lower, middle, upper = (enumerated(small_bank, PSI + step)[1] for step in (-1e-5, 0, 1e-5))
    table = pv.build_link(small_bank).information(PSI)
    assert_allclose(table["items"], (((upper - lower) / 2e-5) ** 2 / middle).sum(axis=0), rtol=1e-6)
    assert (table["exact"] < table["items"]).all()


def test_information_of_the_bounded_integer_model_is_that_of_its_probabilities(small_bank):
    link = pv.build_link(small_bank)
    cuts = norm.ppf(np.arange(12) / 11)[:, None]
    lower, middle, upper = (
        np.diff(norm.cdf(cuts, link.z_mean(PSI + step), link.z_sd(PSI + step)), axis=0)
        for step in (-1e-5, 0, 1e-5)
    )
    expected = (((upper - lower) / 2e-5) ** 2 / np.maximum(middle, 1e-14)).sum(axis=0)
    assert_allclose(link.information(PSI)["i_bi"], expected, rtol=1e-5)


def test_summing_rasch_items_loses_nothing():
    bank = pv.Bank(tuple(pv.Item(f"q{d}", (1.3,), (d / 2,), (0, 1), (0, 1)) for d in range(-3, 4)))
    assert_allclose(pv.build_link(bank).information(PSI)["share_lost"], 0, atol=1e-8)


def test_derivatives_agree_with_the_closed_form():
    link = pv.build_link(pv.Bank((pv.Item("q", (1.7,), (0.3,), (0, 1), (0, 1)),)))
    p = expit(1.7 * PSI + 0.3)
    assert_allclose(link.mean(PSI, derivative=1), 1.7 * p * (1 - p), atol=1e-9)
    assert_allclose(link.mean(PSI, derivative=2), 1.7**2 * p * (1 - p) * (1 - 2 * p), atol=1e-7)
    assert_allclose(link.sd(PSI, derivative=1), 0.85 * np.sqrt(p * (1 - p)) * (1 - 2 * p), atol=1e-9)


@pytest.mark.parametrize("psi", [-0.8, 1.5])
def test_a_bifactor_link_agrees_with_simulation(bifactor_bank, psi):
    rng, n = np.random.default_rng(1), 200_000
    theta = np.column_stack([np.full(n, psi), rng.standard_normal((n, 2))])
    totals = draw_scores(bifactor_bank, theta, rng).sum(axis=1)
    link = pv.build_link(bifactor_bank)
    assert_allclose([link.mean(psi), link.sd(psi)], [totals.mean(), totals.std()], atol=0.02)
    assert_allclose(link.pmf(psi), np.bincount(totals, minlength=13) / n, atol=0.003)


def test_bifactor_information_agrees_with_all_response_patterns(bifactor_bank):
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)
    specific, weights = np.array(list(itertools.product(nodes, nodes))), np.kron(weights, weights) / 2 / np.pi
    lower, middle, upper = (
        enumerated(bifactor_bank, np.insert(specific, 0, 0.4 + step, axis=1))[1] @ weights
        for step in (-1e-4, 0, 1e-4)
    )
    found = pv.build_link(bifactor_bank).information([0.4])["items"]
    assert_allclose(found, (((upper - lower) / 2e-4) ** 2 / middle).sum(), rtol=1e-4)


def test_correlated_factors_have_a_link_for_each_subscale():
    items = [pv.Item(f"q{k}", a, (0.2,), (0, 1), (0, 1)) for k, a in enumerate([(1, 0), (2, 0), (0, 1.5)])]
    domains = {"sleep": ("q0", "q1"), "mood": ("q2",)}
    bank = pv.Bank(tuple(items), ("sleep", "mood"), "correlated", ((1, 0.5), (0.5, 1)), domains)
    links = pv.build_links(bank)
    assert list(links) == ["sleep", "mood"]
    assert_allclose(links["mood"].mean(PSI), expit(1.5 * PSI + 0.2))
    with pytest.raises(pv.BankError, match="one subscale .sleep, mood"):
        pv.build_link(bank)


@pytest.mark.parametrize("scale", ["score", "z"])
def test_the_inverse_undoes_the_mean(small_bank, scale):
    link = pv.build_link(small_bank)
    mean, sd = link.moments(PSI, scale)
    assert_allclose(link.inverse(mean, scale), PSI, atol=1e-8)
    assert_allclose(link.sd_at_mean(mean, scale), sd, atol=1e-8)


def test_the_inverse_at_and_beyond_the_ends(small_bank):
    link = pv.build_link(small_bank)
    assert_allclose(link.inverse([2, 2.1, np.nan, 12]), [-np.inf, -np.inf, np.nan, np.inf])
    with pytest.raises(pv.DataError, match="2 to 12"):
        link.inverse(13)


def test_a_curve_that_turns_back_is_not_inverted(small_bank):
    contrary = pv.Item("contrary", (-5.0,), (1.0, 0.0, -1.0), (0, 1, 2, 3), (0, 1, 2, 3))
    link = pv.build_link(replace(small_bank, items=(*small_bank.items, contrary)))
    with pytest.raises(pv.BankError, match="not monotone.*contrary run against"):
        link.inverse(7)


def test_curves_keep_the_shape_of_psi_and_stay_finite(small_bank):
    link = pv.build_link(small_bank)
    assert link.pmf(np.zeros((2, 3))).shape == (2, 3, 11)
    assert np.ndim(link.sd(0.5)) == 0
    assert_allclose(link.mean([-np.inf, 1e9]), [2.2, 12])


def test_a_decision_tree_agrees_with_all_response_patterns(small_bank):
    def tree(items):
        return np.where(items["binary"] == 1, items["graded"] + 2 * items["gap"], items["credit"])

    scores, probabilities = enumerated(small_bank, PSI)
    expected = mean_and_sd(tree(pd.DataFrame(scores, columns=small_bank.names)), probabilities)
    link = pv.build_link(small_bank, total=tree)
    assert link.score_range == (1, 10)
    assert_allclose(link.moments(PSI), expected, atol=0.04)


def test_a_weighted_total_is_seeded(small_bank):
    first, again, other = (
        pv.build_link(small_bank, total={"graded": 2.5}, draws=2000, seed=seed).mean(PSI)
        for seed in (1, 1, 2)
    )
    exact = pv.build_link(small_bank).mean(PSI) + 1.5 * small_bank["graded"].expected_score(PSI)
    assert_allclose(first, exact, atol=0.01)
    assert (first == again).all()
    assert_allclose(first, other, atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"total": {"grade": 2}}, "Did you mean 'graded'"),
        ({"total": lambda items: 1.0}, "one finite number for each row"),
        ({"total": {}, "score_range": (0, 5), "draws": 1000}, "outside score_range"),
        ({"total": {}, "draws": 10}, "draws must lie"),
    ],
)
def test_a_bad_total_is_refused(small_bank, arguments, message):
    with pytest.raises(pv.PlanError, match=message):
        pv.build_link(small_bank, **arguments)


def test_a_long_scale_of_equal_items_is_binomial_far_into_its_tails():
    link = pv.build_link(pv.Bank(tuple(pv.Item(f"q{k}", (1.0,), (0.0,), (0, 1), (0, 1)) for k in range(330))))
    expected = binom.pmf(link.scores, 330, expit(PSI)[:, None])
    assert_allclose(link.pmf(PSI), expected, rtol=1e-9, atol=1e-250)


def test_sampled_patterns_give_nearly_the_information_of_all(bifactor_bank, monkeypatch):
    link, psi = pv.build_link(bifactor_bank), np.linspace(-3, 3, 31)
    exact = link.information(psi)["items"]
    monkeypatch.setattr("psychoval.link.information.math.prod", lambda sizes: np.inf)
    sampled = link.information(psi)["items"]
    assert (sampled != exact).all()
    assert_allclose(sampled, exact, rtol=0.01)
