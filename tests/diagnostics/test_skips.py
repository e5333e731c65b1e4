"""Items that are skipped after a certain answer give no false finding."""

import numpy as np
import pandas as pd
import pytest

import psychoval as pv
from psychoval.data.gates import skipped_by_gates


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


def test_a_yes_or_no_gate(shared):
    found = pv.internal_consistency(pd.read_csv(shared / "faults" / "gate_item.csv"))
    assert found.alpha == pytest.approx(0.73, abs=0.005) and found.items["item_total"].min() > 0.3
