import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import psychoval as pv
from psychoval.irt.fitting.rotation import rotate
from tests.simulated import domains_of, graded_answers, item_parameters, study

ANSWERS = study(400, 6, 5, seed=1)


@given(st.integers(0, 10_000), st.integers(2, 7), st.sampled_from(["graded", "gpcm"]))
def test_order_codes_and_direction_change_nothing(seed, categories, model):
    frame, rng = study(200, 6, categories, missing=0.1, seed=seed), np.random.default_rng(seed)
    fit = pv.fit_irt(frame, model=model, prior=3)
    shuffled = frame.iloc[rng.permutation(200), rng.permutation(6)]
    for changed in (shuffled + 1, categories - 1 - shuffled):
        other = pv.fit_irt(changed, model=model, prior=3)
        assert other.llf == pytest.approx(fit.llf, abs=2e-3)
        slopes = other.params.xs("a", level="parameter")
        np.testing.assert_allclose(slopes[frame.columns], fit.params.xs("a", level="parameter"), atol=0.01)
    for item in fit.bank.items:
        np.testing.assert_allclose(item.probabilities([-40, -1, 0, 3, 40]).sum(axis=0), 1)


@pytest.mark.parametrize("structure", ["bifactor", "correlated", "exploratory"])
def test_order_does_not_matter_with_several_factors(structure):
    frame, rng = study(600, 12, 3, factors=3, seed=2), np.random.default_rng(0)
    shuffled = frame.iloc[rng.permutation(600), rng.permutation(12)]
    fit, other = (
        pv.fit_efa(each, n_factors=3)
        if structure == "exploratory"
        else pv.fit_irt(each, structure=structure, domains=domains_of(frame, 3))
        for each in (frame, shuffled)
    )
    assert other.llf == pytest.approx(fit.llf, abs=0.005)
    np.testing.assert_allclose(other.loadings.loc[frame.columns], fit.loadings, atol=0.005)
    assert pv.global_fit(other).statistic == pytest.approx(pv.global_fit(fit).statistic, rel=0.005)


def test_partial_credit_parameters_are_recovered():
    rng = np.random.default_rng(0)
    theta, steps = rng.normal(size=(8000, 1)), np.array([0.8, -0.3, 0.2])
    logits = np.pad((1.3 * theta + steps).cumsum(axis=1), [(0, 0), (1, 0)])
    frame = pd.DataFrame({f"q{k}": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1) for k in range(5)})
    fit = pv.fit_irt(frame, model="gpcm")
    assert (np.abs(fit.params - np.tile([1.3, *steps], 5)) < 3.5 * fit.bse).all()


def test_errors_of_a_rotated_solution_match_its_sampling_spread():
    rng = np.random.default_rng(0)
    slopes, thresholds = item_parameters(8, 4, rng)
    theta = rng.normal(size=(60, 500, 2)) + 0.7 * rng.normal(size=(60, 500, 1))
    fits = [pv.fit_efa(graded_answers(slopes, thresholds, each / 1.22, rng), n_factors=2) for each in theta]
    own = [fit.loadings.loc["q1"].argmax() for fit in fits]
    for values, errors in (
        zip(
            *(
                (f.params["q1", f"a{2 - k}"], f.bse["q1", f"a{2 - k}"])
                for f, k in zip(fits, own, strict=True)
            ),
            strict=True,
        ),
        zip(
            *((f.factor_correlations.iloc[0, 1], f.factor_correlation_se.iloc[0, 1]) for f in fits),
            strict=True,
        ),
    ):
        assert np.mean(errors) == pytest.approx(np.std(values), rel=0.25)


@pytest.mark.parametrize("rotation", ["quartimin", "geomin", "varimax"])
def test_rotation_finds_a_simple_structure(rotation):
    simple = np.kron(np.eye(3), np.ones((4, 1))) * [0.8, 0.7, 0.6]
    between = np.eye(3) if rotation == "varimax" else 0.6 * np.eye(3) + 0.4
    turned = (
        simple @ np.linalg.cholesky(between) @ np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    )
    turn = rotate(turned, rotation)
    np.testing.assert_allclose(turned @ np.linalg.inv(turn).T, simple, atol=0.02)
    np.testing.assert_allclose(turn.T @ turn, between, atol=0.03)


def test_fixed_and_tied_parameters():
    free = pv.fit_irt(ANSWERS)
    held = pv.fit_irt(
        ANSWERS, fixed={("q1", "a"): free.params["q1", "a"], ("q2", "d2"): free.params["q2", "d2"]}
    )
    assert held.llf == pytest.approx(free.llf, abs=1e-3)
    assert held.n_parameters == free.n_parameters - 2
    assert np.isnan(held.bse["q1", "a"])
    tied = pv.fit_irt(ANSWERS, equal_slopes=["q1", "q2"])
    assert tied.params["q1", "a"] == tied.params["q2", "a"] != tied.params["q3", "a"]


def test_a_two_item_domain_and_general_only_items_are_identified():
    frame = study(1500, 9, 4, factors=3, seed=4)
    fit = pv.fit_irt(frame, structure="bifactor", domains={"pair": ["q1", "q4"], "three": ["q2", "q5", "q8"]})
    assert fit.converged
    assert fit.params["q1", "a2"] == fit.params["q4", "a2"] > 0
    assert fit.bank["q3"].slopes[1:] == (0, 0)


def test_an_unused_category_keeps_the_other_codes_and_labels():
    fit = pv.fit_irt(ANSWERS.replace({"q1": {2: 1}}))
    assert list(fit.params["q1"].index) == ["a", "d1", "d3", "d4"]
    assert sum(item.expected_score([-30, 30]) for item in fit.bank.items) == pytest.approx([0, 24], abs=1e-6)
    assert "q1: nobody chose category 2" in fit.notes[0]
    pd.testing.assert_frame_equal(pv.score(fit, ANSWERS), pv.score(fit, ANSWERS.replace({"q1": {2: 1}})))


def test_a_top_category_that_appears_only_later_is_scored():
    capped = ANSWERS.replace({"q3": {4: 3}})
    fit = pv.fit_irt(capped)
    assert fit.bank.score_range == (0, 24)
    pd.testing.assert_frame_equal(pv.score(fit, ANSWERS), pv.score(fit, capped))


def test_a_constant_item_is_named_and_stays_in_the_total():
    fit = pv.fit_irt(ANSWERS.assign(q4=3))
    assert fit.llf == pytest.approx(pv.fit_irt(ANSWERS.drop(columns="q4")).llf)
    assert "q4 does not vary" in fit.notes[0]
    assert pv.sum_score_table(fit).notna().all(axis=None)


def test_a_reversed_item_has_a_negative_slope_and_a_note():
    fit = pv.fit_irt(ANSWERS.assign(q2=4 - ANSWERS["q2"]))
    assert fit.llf == pytest.approx(pv.fit_irt(ANSWERS).llf, abs=1e-3)
    assert fit.params["q2", "a"] < 0
    assert "q2: the slope is negative" in fit.notes[0]


def test_an_item_that_rises_only_with_its_domain_is_not_called_reversed():
    rng = np.random.default_rng(0)
    general, specific = rng.normal(size=(2000, 1)), np.tile(rng.normal(size=(2000, 3)), 4)
    latent = np.r_[-0.3, [1.5] * 11] * general + 1.5 * specific + rng.logistic(size=(2000, 12))
    answers = pd.DataFrame(np.digitize(latent, [-1, 1])).add_prefix("q")
    options = {"structure": "bifactor", "domains": domains_of(answers, 3)}
    fit = pv.fit_irt(answers, **options)
    assert fit.params["q0", "a1"] < 0 and not fit.notes
    assert "q4: the slope is negative" in pv.fit_irt(answers.assign(q4=2 - answers["q4"]), **options).notes[0]


def test_copied_items_run_away_and_are_named():
    fit = pv.fit_irt(ANSWERS.assign(q6=ANSWERS["q5"]))
    assert not fit.converged
    assert "q5, q6 ran away" in fit.notes[0]
    assert fit.notes[0] in pv.omega(fit).notes


def test_unanswered_rows_are_counted_and_get_no_score():
    frame = ANSWERS.astype(float).set_axis(range(1000, 1400))
    frame.iloc[:3] = np.nan
    fit = pv.fit_irt(frame)
    scores = pv.score(fit.bank, frame)
    assert fit.nobs == 397
    assert scores.index.equals(frame.index)
    assert scores["theta"].isna().tolist() == [True] * 3 + [False] * 397


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (ANSWERS[["q1", "q2"]], {}, "not identified"),
        (ANSWERS.assign(subject=range(400)), {}, "'subject'.*identifier"),
        (ANSWERS.assign(q1=ANSWERS["q1"] + 0.5), {}, "'q1' has the value"),
        (ANSWERS, {"structure": "bifactr"}, "Did you mean 'bifactor'"),
        (ANSWERS, {"structure": "bifactor"}, "needs domains"),
        (ANSWERS, {"structure": "correlated", "domains": {"a": ["q1", "q2"], "b": ["q3", "q9"]}}, "'q9'"),
        (ANSWERS, {"fixed": {("q1", "b"): 1}}, "can't be fixed"),
        (study(30, 401, 2), {}, "at most 400 items"),
    ],
)
def test_bad_input_is_named(frame, options, message):
    with pytest.raises(pv.PsychovalError, match=message):
        pv.fit_irt(frame, **options)


@pytest.mark.parametrize("code", [9, 8, -9, -1])
def test_an_undeclared_missing_code_is_not_fitted_as_a_category(code):
    with pytest.raises(pv.DataError, match=f"value {code}, which looks like a code for 'no answer'"):
        pv.fit_irt(study(400, 8, 5, missing=0.1).fillna(code))


def test_a_missing_code_is_found_beside_items_that_use_the_same_number():
    frame = study(400, 8, 5, missing=0.05).fillna(9).assign(pain=study(400, 1, 11)["q1"])
    with pytest.raises(pv.DataError, match="'q1' has the value 9"):
        pv.fit_irt(frame)


@pytest.mark.parametrize(
    ("categories", "step", "shift"), [(5, 1, -1), (5, 1, -2), (5, 1, 5), (4, 3, 0), (10, 1, 0)]
)
def test_real_codes_are_not_taken_for_missing_ones(categories, step, shift):
    for seed in range(5):
        frame = study(40 * (1 + seed) ** 2, 8, categories, seed=seed)
        assert pv.fit_irt(frame * step + shift).llf == pytest.approx(pv.fit_irt(frame).llf)


def test_a_reversed_item_is_named_under_equal_slopes():
    frame = study(300, 6, 3)
    assert "q2: runs against" in pv.fit_irt(frame.assign(q2=2 - frame["q2"]), structure="rasch").notes[0]


def test_too_many_patients_for_the_thresholds_are_refused(monkeypatch):
    monkeypatch.setattr("psychoval.irt.fitting.responses.MOST_CELLS", 1000)
    with pytest.raises(pv.ModelError, match="at most 100 patients, not 101"):
        pv.fit_irt(study(101, 10, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda items: pv.fit_irt(items, 2), "Name each option"),
        (lambda items: pv.fit_irt(items, structure="bifactor", domains=[["q1", "q2"]]), "as a dictionary"),
        (lambda items: pv.fit_efa(items, n_factors=2.0), "whole number"),
        (lambda items: pv.score("bank.json", items), "read_bank"),
        (lambda items: pv.detect_dif(items.to_numpy(), np.arange(100) % 2), "DataFrame"),
        (lambda items: pv.omega(items), "Give a fit"),
        (lambda items: pv.global_fit(items), "Give a fit"),
        (lambda items: pv.item_fit(pv.fit_irt(items).bank), "Give a fit"),
    ],
)
def test_habits_from_other_programs_get_a_message(call, message):
    with pytest.raises(pv.PsychovalError, match=message):
        call(study(100, 6, 3))


def test_numbered_columns_can_be_named_by_number():
    frame = study(300, 6, 3, factors=2).set_axis(range(6), axis=1)
    options = {"domains": {"a": [0, 2, 4], "b": [1, 3, 5]}, "model": {0: "gpcm"}, "fixed": {(1, "a2"): 1.5}}
    assert pv.fit_irt(frame, structure="correlated", **options).params["1", "a2"] == 1.5
    assert pv.detect_dif(frame, np.arange(300) % 2, anchors=[0, 1]).anchors == ("0", "1")


def test_a_fixed_bank_gives_the_mean_and_spread_of_a_new_sample():
    rng = np.random.default_rng(0)
    parameters = item_parameters(12, 4, rng)
    bank = pv.fit_irt(graded_answers(*parameters, rng.normal(size=8000), rng)).bank
    fit = pv.fit_irt(graded_answers(*parameters, rng.normal(0.6, 1.3, 4000), rng), fixed=bank)
    np.testing.assert_allclose([*fit.latent_mean, *fit.latent_sd], [0.6, 1.3], atol=0.07)


def test_equal_sums_have_equal_scores_under_equal_slopes():
    frame = study(500, 20, 2)
    theta = pv.score(pv.fit_irt(frame, structure="rasch"), frame)["theta"]
    assert theta.groupby(frame.sum(axis=1)).agg(np.ptp).max() < 1e-12
