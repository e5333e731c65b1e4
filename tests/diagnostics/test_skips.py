"""Blanks that depend on other answers give no false finding."""

import numpy as np
import pandas as pd
import pytest

import psychoval as pv
from psychoval.data.gates import skipped_by_gates
from psychoval.diagnostics.modification import Modifications
from psychoval.diagnostics.skips import selectively_answered
from psychoval.irt.fitting.responses import prepare
from tests import simulated
from tests.structural_studies import answers


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(3)
    logits = 1.6 * rng.normal(size=(3000, 1)) + rng.logistic(size=(3000, 6))
    whole = pd.DataFrame(np.digitize(logits, [-1, 0.5, 2]), columns=list("abcdef"), dtype=float)
    return whole, whole.assign(**{item: whole[item].mask(whole["a"] == 0) for item in "ef"})


def test_only_blanks_that_follow_an_answer_are_skips(study):
    whole, skipped = study
    chance = np.random.default_rng(0).random(whole.shape) < 0.3
    assert not skipped_by_gates(whole.mask(chance).to_numpy()).any()
    found = skipped_by_gates(skipped.mask(chance).to_numpy())
    np.testing.assert_array_equal(found, skipped.isna() & ~chance[:, :1])


def test_a_true_model_fits(study):
    fit = pv.fit_irt(study[1])
    dependence = pv.local_dependence(fit)
    assert dependence.table["standardized"].max() < 3 and "Blanks in e, f depend" in dependence.notes[0]
    assert pv.global_fit(fit).p_value > 0.01 and pv.item_fit(fit).table["p_value"].min() > 0.005
    assert (fit.responses.categories < 0).sum() == study[1].isna().sum().sum()


def test_alpha_is_that_of_the_study_without_skips(study):
    whole, skipped, complete = (pv.internal_consistency(items).alpha for items in (*study, study[1].dropna()))
    assert skipped == pytest.approx(whole, abs=0.01) and complete < whole - 0.05


def test_a_skipped_item_that_nobody_endorses_has_no_correlation(study):
    found = pv.internal_consistency(study[1].assign(f=study[1]["f"] * 0)).items["item_total"]
    without = pv.internal_consistency(study[1].drop(columns="f")).items["item_total"]
    np.testing.assert_allclose(found, [*without, np.nan])


def test_a_yes_or_no_gate(shared):
    found = pv.internal_consistency(pd.read_csv(shared / "faults" / "gate_item.csv"))
    assert found.alpha == pytest.approx(0.73, abs=0.005) and found.items["item_total"].min() > 0.3


def fitted(seed, patients, items=8, **design):
    return pv.fit_irt(answers(seed, patients, items, **design).drop(columns="group"))


@pytest.mark.parametrize("blanks", ["mild", "severe", "stops"])
def test_blanks_that_depend_on_severity_leave_the_tests_valid(blanks):
    fits = [fitted(seed, 3000, blanks=blanks) for seed in range(8)]
    assert np.mean([pv.global_fit(fit).statistic for fit in fits]) == pytest.approx(20, abs=7)
    z = np.array([Modifications.of(fit).pairs(0.2, 0.05)["z"] for fit in fits])
    assert z.std() == pytest.approx(1, abs=0.15) and np.abs(z.mean(axis=0)).max() < 1.3
    assert (pd.concat([pv.item_fit(fit).table for fit in fits])["p_value"] < 0.05).mean() < 0.15


def test_blanks_by_chance_or_by_booklet_are_not_drawn():
    frame = answers(0, 2000, 8, blanks="random").drop(columns="group")
    frame.iloc[::2, :2] = frame.iloc[1::2, -2:] = np.nan
    assert not selectively_answered(prepare(frame)).any()


def test_drawn_answers_do_not_shrink_a_defect():
    second, whole = (fitted(0, 8000, 12, defect="second dimension", blanks=kind) for kind in ("stops", ""))
    assert Modifications.of(second).split(np.arange(12)).correlation == pytest.approx(0.5, abs=0.1)
    for index in "rmsea", "srmsr":
        assert getattr(pv.global_fit(second), index) == pytest.approx(
            getattr(pv.global_fit(whole), index), rel=0.2
        )


def test_the_draws_do_not_depend_on_the_order_of_the_rows(study):
    forward, backward = (pv.global_fit(pv.fit_irt(study[1][::step])).statistic for step in (1, -1))
    assert forward == pytest.approx(backward)


def test_blanks_are_drawn_from_several_factors_too():
    frame = simulated.study(3000, 16, 4, factors=4).astype(float)
    frame.loc[frame.iloc[:, :8].sum(axis=1) < 12, "q9":] = np.nan
    fit = pv.fit_irt(frame, structure="correlated", domains=simulated.domains_of(frame, 4))
    assert pv.global_fit(fit).p_value > 0.01 and pv.item_fit(fit).table["p_adjusted"].min() > 0.01
