"""The verdicts on structure. Their error rates are measured by benchmarks/structural_verdicts.py."""

import numpy as np
import pandas as pd
import pytest

import psychoval as pv
from psychoval.diagnostics.modification import Modifications
from tests.structural_studies import DEFECTS, answers, judged, validated

STRUCTURAL = ["Dimensionality", "IRT model fit", "Local independence", "Item fit"]


def statuses(criteria):
    return [criteria[name].status for name in STRUCTURAL]


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_planted_defect_is_named(defect):
    name, words = DEFECTS[defect]
    row = judged(answers(2, 600, 10, defect=defect), dif="group" if defect == "DIF" else ())[name]
    assert row.status == "not met" and words in row.reason
    assert defect != "swapped codes" or row.reason == "Misfitting: q1 (scores 1 and 3 out of order)."


def test_a_factor_that_is_only_a_pair_does_not_hide_it():
    row = judged(answers(2, 600, 5, defect="dependent pair"))["Local independence"]
    assert row.result == "1 of 10 pairs dependent" and "q1 with q2" in row.reason


def test_a_second_dimension_is_sought_within_the_declared_domains():
    frame = answers(0, 600, 10, defect="second dimension")
    odd, even = list(frame.columns[:10:2]), list(frame.columns[1:10:2])
    assert judged(frame, domains={"A": odd, "B": even}, max_factors=1)["Dimensionality"].status == "met"
    row = judged(frame, domains={"A": odd[:2], "B": odd[2:] + even}, max_factors=1)["Dimensionality"]
    assert row.status == "not met" and "q5, q7, q9 form a second dimension of B" in row.reason
    assert row.reason.endswith("untested: A.")


@pytest.mark.parametrize("patients", [200, 1000])
def test_true_models_seldom_have_a_dependent_pair(patients):
    fits = [pv.fit_irt(answers(seed, patients, 12).drop(columns="group")) for seed in range(20)]
    pairs = [Modifications.of(fit).pairs(0.2, 0.05) for fit in fits]
    assert sum(table["dependent"].any() for table in pairs) <= 2
    assert pd.concat(pairs)["z"].std() == pytest.approx(1, abs=0.06)


def test_the_sizes_are_those_that_were_planted():
    pair, second = (
        Modifications.of(pv.fit_irt(answers(0, 10_000, 12, defect=defect).drop(columns="group")))
        for defect in ("dependent pair", "second dimension")
    )
    assert pair.pairs(0.2, 0.05)["latent"]["q1", "q2"] == pytest.approx(0.4, abs=0.05)
    assert second.split(np.arange(12)).correlation == pytest.approx(0.5, abs=0.04)


def test_a_long_scale_is_tested_a_little_less_keenly_by_iterating(monkeypatch):
    fit = pv.fit_irt(answers(0, 600, 25, defect="dependent pair").drop(columns="group"))
    exact = Modifications.of(fit).pairs(1, 0.05)["z"]
    monkeypatch.setattr("psychoval.diagnostics.gaps.MOST_FACTORISED", 0)
    tests = Modifications.of(fit)
    assert (tests.pairs(1, 0.05)["z"] / exact)[exact.abs() > 0.5].between(0.8, 1).all()
    assert tests.pairs(0.2, 0.05)["dependent"]["q1", "q2"] and tests.split(np.arange(25)).correlation > 0.7


def test_small_residuals_in_a_large_study_are_no_defect_unless_the_plan_says_so():
    rng = np.random.default_rng(0)
    theta = rng.gamma(5, size=(40_000, 1)) / 5**0.5 - 5**0.5
    minor = 0.35 * np.tile(rng.normal(size=(40_000, 4)), 3)
    logits = np.linspace(1.2, 2.2, 12) * (theta + minor) + rng.logistic(size=(40_000, 12))
    frame = pd.DataFrame(np.digitize(logits, [-2, -0.7, 0.7, 2])).add_prefix("q")
    assert statuses(judged(frame)) == ["met"] * 4
    row = judged(frame, criteria={"local_dependence": 3})["Local independence"]
    assert row.status == "not met" and row.result.startswith("66 of 66")


def test_the_papers_criteria_go_by_name_and_convergence_is_none():
    frame = answers(0, 300, 6)
    assert list(judged(frame)) == [*STRUCTURAL, "A total score is supported"]
    rules = {name: row.criterion for name, row in judged(frame, criteria="ASQoL").items()}
    assert rules["Dimensionality"] == rules["IRT model fit"] == "RMSEA < 0.06"
    assert rules["Local independence"] == "Every standardized LD ≤ 3"
    assert judged(frame, criteria={"standard": "asqol", "slope": 1})["Stable slopes"].status == "not met"


def test_a_bifactor_slope_that_runs_away_is_restrained():
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(500, 1)) + rng.logistic(size=(500, 8))
    shared = rng.normal(size=(500, 2))
    logits[:, 0] += 3 * shared.sum(axis=1)  # it has more in common with q1 and q2 than one factor can hold
    logits[:, 1:3] += 2 * shared
    logits[:, 5:] += rng.normal(size=(500, 1))
    frame = pd.DataFrame(np.digitize(logits, [-1.5, 0, 1.5])).add_prefix("q")
    fit = pv.fit_irt(frame, structure="bifactor", domains={"A": ["q0", "q1", "q2"], "B": ["q5", "q6", "q7"]})
    assert fit.converged and "Without a prior the slopes of q0 ran away" in fit.notes[0]


@pytest.mark.parametrize(
    ("file", "top"), [("skip_logic/d.csv", 4), ("gate_item.csv", 3), ("vas_items.csv", 100)]
)
def test_skips_and_sparse_tables_give_no_false_finding(shared, file, top):
    found = statuses(judged(pd.read_csv(shared / "faults" / file), top + 1))
    # With 101 scores an item, S-X2 has no cell to test.
    assert found == ["met"] * 3 + ["not evaluable" if top == 100 else "met"]


def test_items_of_many_scores_are_drawn_with_a_few_lines(shared):
    frame = pd.read_csv(shared / "faults" / "vas_items.csv")
    figure = pv.fit_irt(frame, pv.Instrument(items=list(frame), categories="0-100")).plot()
    assert len(figure.legends[0].texts) == len(figure.axes[0].lines) == 5
    assert np.ptp(figure.axes[0].lines[2].get_ydata()[:81]) > 0.9  # the first item's


def test_slopes_that_only_look_equal_do_not_pass_for_dif():
    frame = answers(17, 300, 18, 2, apart=1)
    assert judged(frame, 2)["IRT model fit"].result.startswith("Rasch-like")
    assert judged(frame, 2, dif="group", structure="rasch")["DIF by group"].status == "not met"
    assert judged(frame, 2, dif="group")["DIF by group"].status == "met"


def test_a_slope_that_runs_away_in_one_group_leaves_dif_judged():
    frame = answers(1, 300, 8, 2, floor=True, apart=0.5)
    assert "ran away" in pv.detect_dif(frame, "group").problems[0]
    assert judged(frame, 2, dif="group")["DIF by group"].status == "met"


def test_an_item_that_is_weak_only_by_chance_fails_only_a_stated_cut_off():
    frame = answers(0, 300, 5, 2)
    names = "Item-total correlation", "Monotonicity"
    found, stated = validated(frame, 2), validated(frame, 2, {"item_total": 0.3, "scalability": 0.3})
    assert [found[name].status for name in names] == ["met"] * 2
    assert [stated[name].status for name in names] == ["not met"] * 2


def test_an_item_with_no_slope_fails_the_checks_that_need_no_model():
    found = validated(answers(2, 600, 10, defect="no slope"))
    assert found["Item-total correlation"].reason == "Not met for q1."
    assert found["Monotonicity"].reason == "Low H: q1."


@pytest.mark.parametrize(("categories", "blanks"), [(2, "gate"), (5, "severe"), (5, "mild")])
def test_blanks_that_depend_on_other_answers_leave_the_classical_checks_judged(categories, blanks):
    found = validated(answers(0, 5000, 8, categories, blanks=blanks), categories)
    for name in "Factor structure (CFA)", "Monotonicity", "Item-total correlation":
        assert found[name].status == "met"
    assert "drawn from the model" in found["Factor structure (CFA)"].reason


def test_with_drawn_answers_the_estimates_are_those_of_the_study_without_blanks():
    def tables(blanks, defect=""):
        frame = answers(0, 8000, 8, defect=defect, blanks=blanks).drop(columns="group")
        instrument = {"items": list(frame), "categories": "1-5", "reversed": ["q8"]}
        plan = {"instrument": instrument, "irt": False, "monotonicity": True}
        return pv.validate(plan, frame.assign(q8=4 - frame["q8"]) + 1).tables

    whole, skipped = tables(""), tables("severe")
    for name, key in ("cfa_loadings", "estimate"), ("monotonicity", "h"), ("item_total", "item_total"):
        assert (skipped[name][key] - whole[name][key]).abs().mean() < 0.025
    assert skipped["cfa_loadings"]["se"].isna().all() and whole["cfa_loadings"]["se"].notna().all()
    whole, skipped = (tables(blanks, "second dimension")["cfa_fit"].iloc[0] for blanks in ("", "stops"))
    assert skipped["status"] == "not met" and skipped["srmr"] == pytest.approx(whole["srmr"], rel=0.2)


def test_a_rare_answer_is_not_held_to_a_correlation_that_it_cannot_reach():
    found = validated(answers(0, 20_000, 5, 2, floor=True), 2)["Item-total correlation"]
    assert found.status == "met" and float(found.result.split()[1]) < 0.28


def test_an_answer_that_one_group_never_gives_is_logistic_dif():
    frame = answers(0, 600, 8, 2)
    frame["q1"] *= frame["group"]
    found = validated(frame, 2, dif="group")["Logistic DIF by group"]
    assert found.status == "not met" and "q1" in found.reason


@pytest.mark.parametrize(
    ("limits", "irt", "name"),
    [
        ({}, {"rmsea": 0.04}, "IRT model fit"),
        ({}, {"local_dependence": 0.1}, "Local independence"),
        ({}, {"slope": 1.1}, "Stable slopes"),
        ({"item_total": 0.6}, {}, "Item-total correlation"),
        ({"scalability": 0.5}, {}, "Monotonicity"),
        ({"cfa_rmsea": 0.07, "cfa_needs": "all"}, {}, "Factor structure (CFA)"),
    ],
)
def test_a_stated_cut_off_is_applied_as_it_reads(limits, irt, name):
    frame = answers(4, 200, 6)
    assert name == "Stable slopes" or validated(frame)[name].status == "met"
    assert validated(frame, 5, limits, criteria=irt, structure="unidimensional")[name].status == "not met"


def test_an_improper_solution_that_misfits_too_is_not_met():
    rng = np.random.default_rng(0)
    # No general factor gives these correlations, and two pairs of items share much besides.
    traits = rng.multivariate_normal([0] * 3, [[1, 0.6, 0.6], [0.6, 1, 0.1], [0.6, 0.1, 1]], 1000)
    latent = np.tile(traits, 4) + 0.7 * rng.normal(size=(1000, 12))
    latent[:, [0, 1, 3, 5]] += 2 * rng.normal(size=(1000, 2)).repeat(2, axis=1)
    frame = pd.DataFrame(np.digitize(latent, [-1.5, -0.5, 0.5, 1.5])).add_prefix("q")
    domains = {name: list(frame.columns[k::3]) for k, name in enumerate("ABC")}
    assert not pv.fit_cfa(frame, domains=domains, structure="second_order").proper
    row = validated(frame, domains=domains, factors=1)["Factor structure (CFA)"]
    assert row.status == "not met" and "improper" in row.reason and "CFI" in row.result


def test_a_total_of_two_domains_is_judged_where_the_bifactor_model_is_improper():
    frame = answers(6, 300, 8, defect="second dimension").drop(columns="group")
    domains = {"A": list(frame)[::2], "B": list(frame)[1::2]}
    fits = [
        pv.fit_cfa(frame, domains=domains, structure=each)
        for each in ("bifactor", "correlated", "second_order")
    ]
    bifactor, correlated, higher = fits
    assert not bifactor.proper and (higher.statistic, higher.df) == pytest.approx(
        (correlated.statistic, 19), rel=1e-4
    )
    loadings = higher.estimates.query("first == 'general'")["estimate"]
    assert (loadings**2).tolist() == pytest.approx([correlated.factor_correlations["A"]["B"]] * 2, abs=1e-4)
    row = validated(frame, domains=domains)["Factor structure (CFA)"]
    assert row.status == "met" and row.result.startswith("Second-order")


def test_slopes_that_only_look_equal_do_not_make_an_item_misfit():
    frame = answers([7, 500271290, 12], 300, 40, 2, apart=0.5)
    assert "S-X2" in judged(frame, 2, structure="rasch")["Item fit"].reason
    found = judged(frame, 2)
    assert found["Item fit"].status == "met" and found["IRT model fit"].result.startswith("One factor")
