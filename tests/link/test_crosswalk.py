"""CES-D placed on the PROMIS Depression scale, against Choi and colleagues' published values."""

import pytest
from numpy.testing import assert_allclose

import psychoval as pv


@pytest.fixture(scope="module")
def cesd(shared):
    answers = pv.read_table(shared / "data" / "promis_depression_cesd.csv").drop(columns="prosettaid")
    fit = pv.fit_irt(answers, fixed=pv.read_bank(shared / "data" / "promis_depression_bank.csv"))
    assert fit.converged
    return fit.bank.select(name for name in answers if name.startswith("CESD"))


def test_the_published_parameters(cesd):
    (slope,), intercepts = cesd["CESD1"].slopes, cesd["CESD1"].intercepts
    assert_allclose([slope, *(-d / slope for d in intercepts)], [2.074, 0.876, 1.921, 3.064], atol=0.01)


def test_the_published_crosswalk(cesd):
    assert pv.build_link(cesd).score_range == (20, 80)
    t_scores = pv.sum_score_table(cesd).set_index("score")["t_score"]
    assert_allclose(t_scores[[20, 21, 25]], [34.5, 38.6, 46.2], atol=0.1)
