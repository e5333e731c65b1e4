"""Fits whose likelihood is not smooth: on a simulated link, and where a patient's posterior has two peaks."""

import pytest
from numpy.testing import assert_allclose

import psychoval as pv

BANK = pv.Bank(
    tuple(pv.Item(f"q{k}", (1.5,), (1 - k / 4, -k / 4 - 0.5), (1, 2, 3), (1, 2, 3)) for k in range(8))
)


@pytest.fixture(scope="module")
def trial():
    arms = {"placebo": {}, "low": {"offset": 0.2}, "high": {"offset": 0.4}}
    design = pv.Design(visits=[0, 1, 2, 4], n=30, arms=arms, slope={"mean": 0.25, "variance": 0.03})
    return pv.simulate_trial(BANK, design, seed=2)


@pytest.fixture(scope="module")
def simulated():
    """Of the plain sum, so that the exact link is the right answer."""
    return pv.build_link(BANK, total={"q0": 1})


def fitted(trial, model, link, **options):
    return pv.fit_total_score("score ~ time", trial, "subject", model=model, link=link, **options)


@pytest.mark.parametrize("model", ["I-CV", "I-BI", "SDI-BI"])
def test_a_simulated_link_gives_the_exact_links_estimates_and_errors(trial, simulated, model):
    exact, fit = (fitted(trial, model, link) for link in (pv.build_link(BANK), simulated))
    assert fit.converged and ((fit.params - exact.params) / exact.bse).abs().max() < 0.1
    assert_allclose(fit.bse, exact.bse, rtol=0.03)


def test_the_exact_model_refuses_a_simulated_link(trial, simulated):
    with pytest.raises(pv.PlanError, match="this link is simulated"):
        fitted(trial, "exact", simulated)


def test_a_search_that_ends_against_a_jump_starts_again_on_finer_nodes(trial):
    standard, added = (fitted(trial, "SDI-CV", pv.build_link(BANK), sd=sd) for sd in ("standard", "added"))
    assert added.converged and added.params["sd_added"] == 0
    assert added.ofv == pytest.approx(standard.ofv, abs=0.1)
