"""Columns named like a model's own parameters, rare values of a number, and banks of unidentified fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import psychoval as pv


@pytest.fixture(scope="module")
def rows():
    rng, patient = np.random.default_rng(1), np.repeat(np.arange(80), 3)
    rows = pd.DataFrame({"id": patient, "t": np.tile([0, 1, 2], 80), "x": patient % 2})
    return rows.assign(y=30 + 4 * rng.normal(size=80)[patient] - 5 * rows["x"] + rng.normal(size=240))


def fitted(rows, name):
    rows = rows.rename(columns={"x": name})
    return pv.fit_total_score(f"y ~ t + {name}", rows, "id", random=["Intercept"], time="t")


@pytest.mark.parametrize("name", ["cor_disease", "var_allele"])
def test_a_column_is_not_taken_for_a_correlation_or_a_variance_by_its_name(rows, name):
    plain, fit = fitted(rows, "x"), fitted(rows, name)
    assert fit.notes == plain.notes
    assert_allclose(fit.summary(), plain.summary())


@pytest.mark.parametrize("name", ["residual_sd", "var_Intercept"])
def test_a_column_with_a_parameters_name_is_refused(rows, name):
    with pytest.raises(pv.PlanError, match=f"Rename the column '{name}'"):
        fitted(rows, name)


def test_a_slope_that_rests_on_three_patients_is_not_saved(rows, tmp_path):
    for x, kept in [(5 + rows["id"].where(rows["id"] < 4, 0), False), (20 + rows["id"], True)]:
        pv.write_fit(fitted(rows.assign(x=x), "x"), tmp_path / f"{kept}.json")
        assert ("x" in pv.read_fit(tmp_path / f"{kept}.json").params) == kept


def test_an_unidentified_fit_gives_only_the_totals_that_it_determines():
    bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    design = pv.Design(visits=[0, 1], arms={"placebo": {}, "drug": {"offset": 0.5}}, n=300)
    trial = pv.simulate_trial(bank, design, seed=1)
    answers = trial.query("time == 0")[list("abcdefgh")].astype(float)
    answers.iloc[::2, :4] = answers.iloc[1::2, 4:] = np.nan
    one = pv.fit_irt(answers)
    two = pv.fit_irt(answers, structure="correlated", domains={"A": list("abcd"), "B": list("efgh")})
    plan = {"data": {"subject": "subject", "visit": "visit"}, "score": "score", "time": "time"}
    for use in (
        lambda: pv.build_link(one),
        lambda: pv.model(plan | {"models": ["I-BI"]}, trial, one),
        lambda: pv.simulate({"design": design, "models": ["t-test"]}, two),
    ):
        with pytest.raises(pv.NotEvaluableError, match="not identified"):
            use()
    link = pv.build_link(two, "A")
    assert link.score_range == (0, 4) and link.notes == two.problems
