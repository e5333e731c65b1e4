"""Default fits against R mirt, a dense grid and flexMIRT, at the reference answers' own tolerances."""

import numpy as np
import pandas as pd
import pytest

import psychoval as pv


def flat(by_item):
    return np.array([value for item in by_item.values() for value in item.values()], dtype=float)


@pytest.mark.parametrize(
    "entry",
    [
        "lsat7",
        "science",
        "qol18",
        "qol18_equal_slopes",
        "promis_anxiety",
        "bfi_neuroticism_with_missing",
        "nhs_knee_baseline_complete_rows",
        "qol18_bifactor",
    ],
)
def test_estimates_and_errors_agree_with_mirt(entry, reference, reference_fit):
    expected, fit = reference("irt")[entry], reference_fit(entry)
    assert fit.converged
    assert fit.llf == pytest.approx(expected["llf"], abs=0.1 if fit.nobs > 10_000 else 0.01)
    np.testing.assert_allclose(fit.params, flat(expected["estimate"]), atol=0.01)
    np.testing.assert_allclose(fit.bse, flat(expected["se"]), rtol=0.02)


def test_two_factor_solution_agrees_with_mirt(reference, reference_fit):
    expected, fit = reference("irt")["qol18_efa2"], reference_fit("qol18_efa2")
    assert fit.llf == pytest.approx(expected["llf"], abs=0.01)
    loadings = np.array(expected["quartimin_loadings"])
    order = np.argsort(-(loadings**2).sum(axis=0))
    np.testing.assert_allclose(fit.loadings, loadings[:, order], atol=0.01)
    assert fit.factor_correlations.iloc[0, 1] == pytest.approx(expected["factor_correlation"], abs=0.01)


@pytest.mark.parametrize("entry", ["qol18_efa3", "qol18_efa4", "qol18_correlated"])
def test_several_factors_reach_the_dense_grid_maximum(entry, reference, reference_fit):
    expected, fit = reference("irt_dense_grid")[entry], reference_fit(entry)
    assert fit.converged
    assert fit.llf == pytest.approx(expected["llf"], abs=0.05)
    if "slopes" in expected:
        np.testing.assert_allclose(fit.factor_correlations, expected["factor_correlations"], atol=0.01)
        np.testing.assert_allclose(fit.bank.slopes.sum(axis=1), expected["slopes"], atol=0.01)


def test_flexmirt_deviance(shared):
    answers = pd.read_csv(shared / "data/flexmirt/responses.csv").drop(columns="id")
    assert -2 * pv.fit_irt(answers).llf == pytest.approx(33408.05, abs=0.01)


def test_curves_and_scores_agree_with_mirt(shared, reference, reference_fit):
    expected, bank = reference("irt")["science"], reference_fit("science").bank
    theta = expected["theta"]
    np.testing.assert_allclose(
        sum(item.expected_score(theta) for item in bank.items), expected["tcc"], atol=0.01
    )
    np.testing.assert_allclose(
        sum(item.information(theta) for item in bank.items), expected["tif"], atol=0.01
    )
    scores = pv.score(bank, pd.read_csv(shared / "data/science.csv")).head()
    np.testing.assert_allclose(scores, pd.DataFrame(expected["eap_first_rows"]), atol=0.002)
    table = pv.sum_score_table(bank)[["score", "theta", "se"]]
    np.testing.assert_allclose(table, pd.DataFrame(expected["eap_by_sum_score"]), atol=0.002)


def test_five_factors_recover_the_scales_of_the_bfi(shared):
    fit = pv.fit_efa(pd.read_csv(shared / "data/bfi.csv").iloc[:, :25], n_factors=5)
    assert fit.converged
    assert sorted(fit.domains(0).values()) == [[f"{scale}{k}" for k in range(1, 6)] for scale in "ACENO"]
