"""Factor models of simulated data: known truth, identities between models, and untidy input."""

import doctest
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import psychoval as pv
from psychoval.factor.answers import prepare, read_answers
from psychoval.factor.model import Implied
from psychoval.factor.structures import configural
from psychoval.results import plain

DOMAINS = {"a": ["q0", "q1", "q2", "q3"], "b": ["q4", "q5", "q6", "q7"], "c": ["q8", "q9", "q10", "q11"]}
STRUCTURES = ["unidimensional", "correlated", "bifactor", "second_order"]


def responses(n=1500, seed=1, general=0.7):
    """Standard normal; each item loads 0.8 on its domain, and each domain `general` on one factor."""
    rng = np.random.default_rng(seed)
    domains = general * rng.normal(size=(n, 1)) + np.sqrt(1 - general**2) * rng.normal(size=(n, 3))
    return pd.DataFrame(0.8 * domains.repeat(4, axis=1) + 0.6 * rng.normal(size=(n, 12))).add_prefix("q")


def cut(latent, at=(-1, 0, 1)):
    return pd.DataFrame(np.digitize(latent, at), columns=latent.columns)


@pytest.mark.parametrize("estimator", ["wlsmv", "mlr"])
def test_a_second_order_model_recovers_the_truth_and_equals_three_correlated_factors(estimator):
    items = cut(responses()) if estimator == "wlsmv" else responses() * np.logspace(-3, 3, 12)
    higher = pv.fit_cfa(items, domains=DOMAINS, structure="second-order", estimator=estimator)
    flat = pv.fit_cfa(items, domains=DOMAINS, estimator=estimator)
    truth = np.where(higher.estimates["first"] == "general", 0.7, 0.8)
    assert (abs(higher.estimates["estimate"] - truth) < 3.5 * higher.estimates["se"]).all()
    assert higher.statistic == pytest.approx(flat.statistic, rel=1e-4)
    np.testing.assert_allclose(higher.loadings_se, flat.loadings_se, rtol=1e-3)
    np.testing.assert_allclose(higher.factor_correlations.iloc[1:, 1:], flat.factor_correlations, atol=1e-5)


@pytest.mark.parametrize("estimator", ["wlsmv", "mlr"])
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("grouped", [False, True])
def test_derivatives(structure, estimator, grouped):
    answers = read_answers(
        cut(responses(200)), None, structure, DOMAINS, [("q0", "q5")], estimator, "listwise"
    )
    prepared = prepare(answers, np.arange(200) % 2 if grouped else None)
    model, starts = configural(prepared.structure, prepared.samples)
    values = starts[0][0] + 0.02 * np.sin(np.arange(len(starts[0][0])))
    sample = model.samples[0]
    at = Implied(model.layout, sample, values)
    up, down = (
        [Implied(model.layout, sample, values + step).moments for step in h * np.eye(len(values))]
        for h in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(at.jacobian().T, np.subtract(up, down) / 2e-6, atol=1e-7)
    slopes = [(sample.discrepancy(a) - sample.discrepancy(b)) / -4e-6 for a, b in zip(up, down, strict=True)]
    np.testing.assert_allclose(at.gradient(), slopes, atol=1e-3)


def test_a_missing_cross_loading_tops_the_modification_indices_and_is_recovered():
    latent = responses(3000)
    latent["q0"] += 0.5 * latent[DOMAINS["b"]].mean(axis=1)
    simple = pv.fit_cfa(cut(latent), domains=DOMAINS)
    best = simple.modification_indices.iloc[0]
    assert best[["kind", "first", "second"]].tolist() == ["loading", "b", "q0"]
    crossed = pv.fit_cfa(cut(latent), domains=DOMAINS | {"b": [*DOMAINS["b"], "q0"]})
    assert simple.unscaled_statistic - crossed.unscaled_statistic == pytest.approx(best["statistic"], rel=0.1)
    assert crossed.reliability["ave"].isna().tolist() == [True, True, False]


def test_an_instrument_reverses_items_and_blanks_codes_in_any_table():
    clean = cut(responses(400)).astype(float)
    clean.iloc[:30, 2] = np.nan
    raw = clean.assign(q1=3 - clean["q1"], patient="x").fillna(9)
    instrument = pv.Instrument(items=list(clean), categories="0-3", reversed="q1", missing=9, domains=DOMAINS)
    for missing, n in (("listwise", 370), ("pairwise", 400)):
        fit = pv.fit_cfa(pa.table(raw), instrument, missing=missing)
        assert fit.nobs == n
        pd.testing.assert_frame_equal(
            fit.loadings, pv.fit_cfa(clean, domains=DOMAINS, missing=missing).loadings
        )
    assert "q1: runs against" in pv.fit_cfa(raw.replace(9, np.nan), domains=DOMAINS).notes[-1]


def test_reliability_is_of_the_sum_as_coded_though_a_category_is_unused():
    rng = np.random.default_rng(2)
    trait = rng.normal(size=(40_000, 1))
    twice = [cut(pd.DataFrame(trait + rng.normal(size=(40_000, 4))), (-1.5, 1, 1, 1, 1.2)) for _ in range(2)]
    parallel = np.corrcoef([items.sum(axis=1) for items in twice])[0, 1]
    assert pv.fit_cfa(twice[0]).reliability["composite_reliability"].item() == pytest.approx(
        parallel, abs=0.008
    )


def test_a_two_item_specific_factor_is_identified_by_equal_loadings():
    fit = pv.fit_cfa(
        cut(responses()).iloc[:, :10], structure="bifactor", domains=DOMAINS | {"c": ["q8", "q9"]}
    )
    assert fit.proper and fit.loadings.loc["q8", "c"] == pytest.approx(fit.loadings.loc["q9", "c"])


def with_correlations(matrix, n=500):
    noise = np.random.default_rng(0).normal(size=(n, len(matrix)))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0]
    return pd.DataFrame(white @ np.linalg.cholesky(matrix).T).add_prefix("q")


def test_improper_solutions_are_named():
    heywood = pv.fit_cfa(with_correlations([[1, 0.7, 0.7], [0.7, 1, 0.3], [0.7, 0.3, 1]]), estimator="mlr")
    assert "residual variance of q0 is negative" in heywood.problems[0]
    assert heywood.loadings.iloc[0, 0] == pytest.approx(np.sqrt(0.7 * 0.7 / 0.3), abs=1e-4)
    assert heywood.reliability["ave"].isna().all()
    matrix = np.full((4, 4), 0.5) + np.kron(np.eye(2), [[0.5, -0.1], [-0.1, 0.5]])
    merged = pv.fit_cfa(
        with_correlations(matrix), domains={"a": ["q0", "q1"], "b": ["q2", "q3"]}, estimator="mlr"
    )
    assert "correlation of a and b is beyond 1" in merged.problems[0]


def test_an_unidentified_model_has_no_test():
    fit = pv.fit_cfa(cut(responses()), domains=DOMAINS | {"c": ["q8", "q9"]}, residuals=[("q8", "q9")])
    assert "not identified" in fit.problems[0] and "q8" in fit.problems[0] and "q0" not in fit.problems[0]
    assert np.isnan([fit.p_value, fit.cfi, fit.rmsea, fit.srmr, *fit.estimates["se"]]).all()


@pytest.mark.parametrize("seed", range(8))
def test_small_sparse_samples_give_a_result_or_a_named_problem(seed):
    items = cut(responses(40, seed), (0.8, 1.5, 2.2)[: 1 + seed % 3])
    fit = pv.fit_cfa(items, domains=DOMAINS, structure=STRUCTURES[seed % 4])
    assert fit.problems or (np.isfinite(fit.statistic) and fit.r_squared.between(0, 1).all())
    json.dumps(plain(fit), allow_nan=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "bifactr"}, "Did you mean 'bifactor'"),
        ({"structure": "bifactor"}, "needs domains"),
        ({"domains": {"a": ["q0", "q99"]}}, "'q99' is not one of the items"),
        ({"domains": DOMAINS | {"d": ["q0"]}}, "at least two items"),
        ({"residuals": ("q0", "q1")}, "pairs of different items"),
        ({"domains": {"a": ["q0", "q1", "q2"]}, "residuals": [("q0", "q1")]}, "not identified"),
        ({"domains": {"a": DOMAINS["a"]}, "structure": "second_order"}, "two or more"),
        ({"missing": "fiml"}, "listwise"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(pv.PsychovalError, match=message):
        pv.fit_cfa(cut(responses(100)), **options)


def test_unfit_data_are_named():
    with pytest.raises(pv.DataError, match="estimator='mlr'"):
        pv.fit_cfa(responses(100))
    with pytest.raises(pv.NotEvaluableError, match="follows from the others: q0, q1, total"):
        pv.fit_cfa(responses(100).eval("total = q0 + q1"), estimator="mlr")
    items = cut(responses(100)).astype(float)
    items.iloc[:50, 0] = items.iloc[50:, 1] = np.nan
    with pytest.raises(pv.NotEvaluableError, match="pairwise"):
        pv.fit_cfa(items)
    with pytest.raises(pv.NotEvaluableError, match="q0 and q1"):
        pv.fit_cfa(items, missing="pairwise")


@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_path_diagram_shows_every_estimate(structure):
    fit = pv.fit_cfa(cut(responses(400)), structure=structure, domains=DOMAINS, residuals=[("q0", "q5")])
    shown = {text.get_text() for text in fit.plot().axes[0].texts}
    assert {
        *fit.loadings.index,
        *fit.factor_correlations,
        *fit.estimates["estimate"].map("{:.2f}".format),
    } <= shown


@pytest.mark.parametrize("estimator", ["wlsmv", "mlr"])
def test_invariance_finds_a_shifted_item_and_freeing_it_recovers_the_group_difference(estimator):
    latent, group = responses(3000, general=1).iloc[:, :6], np.arange(3000) % 2
    latent += np.outer(group, [0.9, 0.4, 0.4, 0.4, 0.4, 0.4])
    items = cut(latent) if estimator == "wlsmv" else latent
    full = pv.invariance(items, group, estimator=estimator)
    assert full.table.index[full.table["difference_p"] < 0.01].tolist() == ["intercepts"]
    assert full.item_tests["statistic"].idxmax() == ("intercepts", "q0")
    partial = pv.invariance(items, group, estimator=estimator, free={"intercepts": ["q0"]})
    assert partial.table.loc["intercepts", "difference_df"] == 4
    assert partial.table.loc["intercepts", "difference_p"] > 0.01
    assert abs(partial.groups.loc["1", "mean"] - 0.5) < 3 * partial.groups.loc["1", "mean_se"]
    json.dumps(plain(partial), allow_nan=False)


@pytest.mark.parametrize(
    ("at", "steps"), [((0.3,), [0, 0, 4]), ((-1, 1), [0, 5, 5]), ((-1, 0, 1), [6, 5, 5])]
)
def test_few_categories_leave_levels_without_a_test(at, steps):
    items = cut(responses(general=1).iloc[:, :6] + np.linspace(-0.6, 0.6, 6), at)
    found = pv.invariance(items, np.arange(1500) % 2)
    assert not found.problems and found.table["difference_df"][1:].tolist() == steps
    assert found.table["difference_p"][1:].isna().tolist() == [not step for step in steps]
    np.testing.assert_allclose(found.table["unscaled_statistic"].diff()[1:][np.equal(steps, 0)], 0, atol=1e-5)


def test_a_category_that_one_group_never_uses_is_merged_in_all():
    items, group = cut(responses()), np.arange(1500) % 3
    items.loc[group == 2, "q0"] = items["q0"].clip(upper=2)
    found = pv.invariance(items, group, domains=DOMAINS)
    by_hand = pv.invariance(items.assign(q0=items["q0"].clip(upper=2)), group, domains=DOMAINS, reference=1)
    assert any("q0: nobody in at least one group chose category 3" in note for note in found.notes)
    np.testing.assert_allclose(found.table["statistic"], by_hand.table["statistic"], rtol=1e-4)
    assert found.table["difference_df"][1:].tolist() == [22, 18, 18]


def test_a_group_that_was_not_asked_an_item_is_named():
    items, group = cut(responses(600)).astype(float), np.tile(["de", "en", "fr"], 200)
    items.loc[group == "fr", "q0"] = np.nan
    found = pv.invariance(items, group, domains=DOMAINS)
    assert list(found.groups.index) == ["de", "en"] and any("group fr" in note for note in found.notes)
    with pytest.raises(pv.NotEvaluableError, match="group fr answered q0"):
        pv.invariance(items, group, missing="pairwise")
    with pytest.raises(pv.NotEvaluableError, match="every item in group fr"):
        pv.invariance(items, group, reference="fr")


@pytest.mark.parametrize("function", [pv.fit_cfa, pv.invariance])
def test_the_examples_run(function):
    failed, tried = doctest.testmod(sys.modules[function.__module__])
    assert tried and not failed
