"""A fit is saved without its patients, and new trials from it give it back."""

import json

import jsonschema
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import psychoval as pv
from data_schemas.generate import schema
from psychoval.longitudinal.models import MIXED_MODELS
from psychoval.longitudinal.saved.trees import Rows
from psychoval.longitudinal.saved.uncertainty import drawn_values

ARM = {"arm": "placebo"}
EMAX = "base + slope * time - emax(dose, top, ed50) * (time > 0)"


@pytest.fixture(scope="module")
def link(bank):
    return pv.build_link(bank)


@pytest.fixture(scope="module")
def trial(bank):
    design = pv.Design(
        visits=[0, 1, 2, 3],
        n=60,
        arms={"placebo": {}, "low": {"offset": 0.3}, "high": {"offset": 0.45}},
        baseline={"mean": 0.6, "variance": 0.3},
        slope={"mean": 0.15, "variance": 0.03},
        dropout={"rate": 0.2, "severity": 0.5},
    )
    rows, rng = pv.simulate_trial(bank, design, seed=3), np.random.default_rng(0)
    patient = rows["subject"].to_numpy() - 1
    dose = rows["arm"].map({"placebo": 0.0, "low": 10.0, "high": 40.0})
    return rows.assign(
        subject=[f"PT-{7000 + own}" for own in patient],
        age=rng.normal(60, 10, 180).round(4)[patient],
        site=np.array(["Aalborg"] * 3 + ["Bern", "Cork"] * 87 + ["Zadar"] * 3)[patient],
        dose=dose,
        titrated=dose * np.minimum(rows["time"], 2) / 2,
        auc=dose * rng.lognormal(0, 0.3, 180)[patient],
    ).rename(columns={"score": "total"})


def fitted(data, terms="time", **options):
    return pv.fit_total_score(
        f"total ~ {terms}", data, "subject", **{"reference": ARM, "arm": "arm"} | options
    )


def saved_and_read(fit, folder, **options):
    pv.write_fit(fit, folder / "fit.json", **options)
    return pv.read_fit(folder / "fit.json")


def assert_given_back(fit, again):
    z = ((again.params - fit.params) / again.bse).dropna()
    assert again.converged and len(z) >= len(fit.params) - 1 and z.abs().max() < 3.5, z


@pytest.mark.parametrize("model", MIXED_MODELS)
def test_a_new_trial_gives_the_fit_back(trial, link, tmp_path, model):
    options = {"model": model, "link": link, "offset": "dose"}
    fit = fitted(trial, "time + center(age)", **options)
    new = pv.simulate_trial(saved_and_read(fit, tmp_path), n=250, seed=1)
    pd.testing.assert_frame_equal(new, pv.simulate_trial(fit, n=250, seed=1))
    assert new.groupby("arm")["subject"].nunique().tolist() == [250] * 3 and new["score"].equals(new["total"])
    assert_given_back(fit, fitted(new, "time + center(age)", **options))


@pytest.mark.parametrize("options", [{}, {"covariance": "ar1h", "variance_by": "arm"}])
def test_a_new_trial_gives_an_mmrm_back(trial, tmp_path, options):
    def mmrm(data):
        return pv.fit_mmrm("total ~ arm * visit + age", data, "subject", "visit", reference=ARM, **options)

    fit = mmrm(trial)
    again = mmrm(pv.simulate_trial(saved_and_read(fit, tmp_path), n=3000, seed=1))
    assert_given_back(fit, again)
    assert_allclose(again.visit_covariance, fit.visit_covariance, rtol=0.1)


def test_correlated_and_lognormal_effects_come_back(trial):
    options = {
        "random": {"Intercept": "normal", "time": "normal", "residual_sd": "lognormal"},
        "correlated": True,
    }
    fit = fitted(trial.assign(total=trial["total"] * np.where(trial["age"] > 60, 1.5, 1)), **options)
    assert_given_back(fit, fitted(pv.simulate_trial(fit, n=200, seed=2), **options))


def levelling(p, data):
    return p["base"] + np.where(data["arm"] == "high", p["fast"], p["slow"]) * -np.expm1(-data["time"])


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("time + scale(age):time + I(age > 60) + I(arm == 'low')", {"offset": "arm", "slowing": "titrated"}),
        ("poly(time, 2) + log(`age`) + C(dose):age", {"time": "time", "random": "~ 1"}),
        ("time + time:age", {"slowing": "titrated", "drug_form": "structural", "random": "~ 1"}),
        ("0 + arm + bs(age, 5) + time", {"offset": "auc", "random": ["time"]}),
        ("time + arm", {"trajectory": levelling, "start": {"base": 9, "fast": 1, "slow": 1},
                        "random": ["base"]}),
        ("time", {"trajectory": EMAX, "start": {"base": 9, "slope": 1}, "random": ["base"],
                  "covariates": {"slope": "center(age)"}}),
    ],
)  # fmt: skip
def test_the_saved_course_is_the_fits_own(trial, tmp_path, terms, options):
    fit = fitted(trial, terms, **options)
    saved, records = saved_and_read(fit, tmp_path), fit.records
    rows = Rows(records.frame, records.patient, records.frame["time"].to_numpy())
    expected = fit.residuals()["prediction"][records.frame.index]
    assert_allclose(rows.values(saved.file.course, saved.params), expected, atol=1e-7)
    jsonschema.validate(json.loads((tmp_path / "fit.json").read_text()), schema("fit"))
    assert np.isfinite(pv.simulate_trial(saved, n=5, uncertainty=True)["score"]).all()


def numbers_in(part):
    if isinstance(part, dict | list):
        return [x for own in (part.values() if isinstance(part, dict) else part) for x in numbers_in(own)]
    return [part] if isinstance(part, float) else []


def test_the_file_tells_of_no_patient_and_no_small_group(trial, tmp_path):
    data = trial.assign(arm=trial["arm"].mask(trial["subject"] > "PT-7175", "pilot"))
    fit = fitted(data, "time + bs(age, 4) + site + auc", offset="arm")
    saved = saved_and_read(fit, tmp_path)
    text = (tmp_path / "fit.json").read_text()
    assert not [word for word in ("PT-", "Aalborg", "Zadar", "pilot") if word in text]
    own = np.concatenate([trial["age"].unique(), trial["auc"][trial["auc"] > 0].unique()])
    assert np.abs(np.subtract.outer(own, numbers_in(json.loads(text)))).min() > 1e-6
    common = data["site"].isin(["Bern", "Cork"]) & (data["arm"] != "pilot")
    rows = Rows(data[common], pd.factorize(data["subject"][common])[0], data["time"][common].to_numpy())
    assert_allclose(rows.values(saved.file.course, saved.params), fit.residuals()["prediction"][common])
    new = pv.simulate_trial(saved, n=2000).drop_duplicates("subject")
    assert set(new["site"]) == {"Bern", "Cork"} and (new["auc"][new["arm"] == "placebo"] == 0).all()
    ages = trial.drop_duplicates("subject")["age"]
    assert_allclose([new["age"].mean(), new["age"].std()], [ages.mean(), ages.std()], rtol=0.04)


def test_a_few_patients_are_simulated_from_but_not_saved(trial, tmp_path):
    fit = pv.fit_total_score("total ~ time", trial[trial["subject"] < "PT-7008"], "subject", "~ 1")
    with pytest.raises(pv.NotEvaluableError, match="fewer than 10"):
        pv.write_fit(fit, tmp_path / "fit.json")
    assert pv.simulate_trial(fit, n=30)["subject"].nunique() == 30


def test_a_fit_in_memory_keeps_a_small_arm(trial):
    fit = fitted(trial[trial["subject"] < "PT-7126"], offset="arm")
    assert pv.simulate_trial(fit, n=5)["arm"].nunique() == 3


def test_new_doses_visits_and_effects(trial):
    fit = fitted(trial, trajectory=EMAX, start={"base": 9, "slope": 1}, random=["base"])
    new = pv.simulate_trial(fit, n=20_000, visits=[0, 3, 5], doses=[0, 20, 80], effect=0.5, dropout=False)
    means = new[new["time"] == 3].groupby("dose")["score"].mean()
    p = fit.params
    assert_allclose(means[0] - means, 0.5 * p["top"] * means.index / (p["ed50"] + means.index), atol=0.2)
    assert list(new["arm"].unique()) == ["placebo", "20", "80"] and len(new.attrs["notes"]) == 2


def test_a_new_dose_scales_the_titration(trial):
    new = pv.simulate_trial(
        fitted(trial, slowing="titrated"), n=1, doses={"none": 0, "mid": 30}, dropout=False
    )
    assert new["titrated"].tolist() == [0, 0, 0, 0, 0, 15, 30, 30]


def test_drawn_parameters_have_the_fits_errors(trial, tmp_path):
    fit, rng = fitted(trial, offset="arm", correlated=True), np.random.default_rng(0)
    file = saved_and_read(fit, tmp_path).file
    draws = pd.DataFrame([drawn_values(file, rng) for _ in range(400)])[fit.params.index]
    assert_allclose(draws.std(), fit.bse, rtol=0.15)
    assert_allclose(draws.corr(), fit.covariance / np.outer(fit.bse, fit.bse), atol=0.17)


def test_drawn_effects_stay_plausible_where_the_ed50_is_all_but_open(trial, tmp_path):
    linear = trial.assign(
        total=trial["total"]
        - 0.2 * trial["dose"] * (trial["time"] > 0)
        + 1.5 * (trial["dose"] == 10) * (trial["time"] > 0)
    )
    fit, rng = (
        fitted(linear, trajectory=EMAX, start={"base": 9, "slope": 1}, random=["base"]),
        np.random.default_rng(0),
    )
    saved = saved_and_read(fit, tmp_path)
    draws = pd.DataFrame([drawn_values(saved.file, rng) for _ in range(100)])
    effects, high = (
        draws["top"] * 40 / (draws["ed50"] + 40),
        fit.difference("arm").set_index("arm").loc["high"],
    )
    assert saved.summary().loc["ed50", "se"] > 0.5 * saved.params["ed50"]
    assert effects.mean() == pytest.approx(-high["estimate"], abs=0.3 * high["se"])
    assert effects.std() == pytest.approx(high["se"], rel=0.25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"visits": [0, 1.5]}, "only at its own visits"),
        ({"doses": [0, 5]}, "one numeric dose"),
        ({"arms": ["placebo", "hihg"]}, "high"),
        ({"n": 0}, "at least 1"),
        ({"n": 10**7}, "limit"),
    ],
)
def test_what_an_mmrm_cannot_give_is_refused(trial, changes, message):
    fit = pv.fit_mmrm("total ~ arm * visit", trial, "subject", "visit")
    with pytest.raises(pv.PlanError, match=message):
        pv.simulate_trial(fit, **changes)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"course": ["eval", "1"]}, "no operation"),
        ({"course": ["parameter", "other"]}, "'other'"),
        ({"course": ["column", "other"]}, "'other'"),
        ({"covariance": [[1]]}, "matrix"),
        ({"model": "I-CV"}, "bank"),
    ],
)
def test_a_damaged_file_is_refused(trial, tmp_path, edit, message):
    pv.write_fit(fitted(trial), path := tmp_path / "fit.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(pv.PlanError, match=message):
        pv.read_fit(path)


def test_the_hazard_is_that_of_a_regression_on_the_intervals(trial):
    api = pytest.importorskip("statsmodels.formula.api")
    from statsmodels.genmod import families

    rows = trial.assign(left=1 * (trial["time"] == trial.groupby("subject")["time"].transform("max")))
    other = api.glm(
        "left ~ 0 + C(time) + C(arm, Treatment('placebo')) + total",
        rows[rows["time"] < 3],
        family=families.Binomial(families.links.CLogLog()),
    ).fit(tol=1e-12)
    table = pv.fit_dropout(fitted(trial)).table
    assert_allclose(np.log(table["hazard_ratio"]), other.params[-3:], rtol=1e-5)
    assert_allclose(np.log(table[["ci_low", "ci_high"]]), other.conf_int()[-3:], rtol=1e-4)


def test_new_patients_leave_as_the_fitted_ones_did(trial):
    fit = fitted(trial, offset="arm")
    before = pv.fit_dropout(fit)
    after = pv.fit_dropout(fitted(pv.simulate_trial(fit, n=3000, seed=1), offset="arm"))
    assert (
        before.table["hazard_ratio"]
        .between(after.table["ci_low"] * 0.99, after.table["ci_high"] * 1.01)
        .all()
    )
    assert_allclose(after.by_arm["left"] / 3000, before.by_arm["left"] / 60, atol=0.03)


def test_a_predictive_check_with_dropout_mends_the_false_misfit():
    rng = np.random.default_rng(0)
    scores = rng.normal(20, 5, (600, 1)) + rng.normal(0, 2, (600, 4))
    stays = np.cumprod(rng.random((600, 3)) < np.exp(-0.2 * np.exp(0.3 * (scores[:, :3] - 20))), axis=1)
    patient, time = np.nonzero(np.column_stack([np.ones(600), stays]))
    data = pd.DataFrame({"subject": patient, "time": time, "score": scores[patient, time]})
    fit = pv.fit_total_score("score ~ time", data, "subject", "~ 1")

    def outside(check):
        return (~check.table["observed"].between(check.table["ci_low"], check.table["ci_high"])).sum()

    assert outside(fit.vpc(replicates=200)) >= 6 and outside(pv.fit_dropout(fit).vpc(200)) <= 1


def test_an_arm_that_nobody_left_keeps_a_finite_ratio(trial):
    complete = trial.groupby("subject")["time"].transform("max") == 3
    found = pv.fit_dropout(fitted(trial[complete | (trial["arm"] != "low")]))
    assert 0 < found.summary().loc["low against placebo", "hazard_ratio"] < 0.2 and "prior" in found.notes[0]


def test_a_weighted_total_is_simulated_from_but_not_saved(bank, trial, tmp_path):
    link = pv.build_link(bank, total={bank.names[0]: 2})
    fit = fitted(trial.assign(total=trial["total"] + trial[bank.names[0]]), model="I-BI", link=link)
    with pytest.raises(pv.NotEvaluableError, match="weighted total"):
        pv.write_fit(fit, tmp_path / "fit.json")
    assert not list(tmp_path.iterdir()) and pv.simulate_trial(fit, n=5)["subject"].nunique() == 15
