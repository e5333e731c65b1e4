"""The model and simulation reports open with a conclusion that claims no more than their tables show."""

import re
from collections import Counter
from html import unescape

import numpy as np
import pandas as pd
import pytest

import psychoval as pv
from psychoval.longitudinal.checks import figures, model_figures
from psychoval.report.document import Bullets, Figure, Paragraph, Section, Table
from psychoval.runs.record import make_record
from psychoval.trials.figures import distributions
from psychoval.workflows.model.plan import ModelPlan
from psychoval.workflows.model.report.conclusion import holm
from psychoval.workflows.model.report.document import model_report
from psychoval.workflows.simulate.report.conclusion import conclusion

PLAN = {
    "data": {"subject": "id", "visit": "weeks"},
    "score": "score",
    "score_range": [0, 60],
    "time": "weeks",
    "treatment": {"column": "arm", "reference": "placebo"},
    "models": ["MMRM", "S-CV"],
    "replicates": 100,
}


@pytest.fixture(scope="module")
def trial():
    rng, patient, weeks = np.random.default_rng(5), np.repeat(np.arange(80), 3), np.tile([0, 4, 8], 80)
    course = 30 + 4 * rng.normal(size=80)[patient] - 0.5 * weeks * (patient % 2)
    arm = np.where(patient % 2, "drug", "placebo")
    return pd.DataFrame({"id": patient, "weeks": weeks, "arm": arm, "score": np.round(rng.normal(course, 2))})


def words(blocks):
    texts = [block.text for block in blocks if isinstance(block, Paragraph)]
    return " ".join(texts + [entry for own in blocks if isinstance(own, Bullets) for entry in own.entries])


def within(blocks):
    for block in blocks:
        yield from within(block.blocks) if isinstance(block, Section) else [block]


def reported(rows, **keys):
    results = pv.model(PLAN | keys, rows)
    record = make_record("model", None, {}, {}, {})
    document = model_report(results, ModelPlan.model_validate(PLAN | keys), record)
    assert document.sections[0].title == "Conclusion"
    return results, words(document.sections[0].blocks), list(within(document.sections))


def test_it_names_the_arms_the_time_and_the_model_and_gives_that_models_difference(trial):
    results, text, blocks = reported(trial, primary="S-CV", higher_is="worse")
    row = results.differences.set_index("model").loc["S-CV"]
    assert "drug (40 patients) was compared with placebo (40 patients) on the score at 8 weeks" in text
    assert "rests on S-CV, which the plan names as primary" in text
    assert f"{-row.estimate:.2f} points lower with drug than with placebo" in text
    assert f"95% CI {row.ci_low:.2f} to {row.ci_high:.2f}" in text
    assert "favours drug" in text and "its interval also lies below zero" in text
    captions = Counter(block.title for block in blocks if isinstance(block, Table | Figure))
    assert max(captions.values()) == 1


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"higher_is": "better"}, "favours placebo"),
        ({"higher_is": "worse", "reversed": True}, "A higher score is better, so this favours drug"),
        ({}, "no arm is called better"),
        ({"higher_is": "worse", "treatment": PLAN["treatment"] | {"randomised": False}}, "not randomised"),
        ({"treatment": None}, "names no arms"),
    ],
)
def test_an_arm_is_favoured_only_by_a_known_direction_in_a_randomised_trial(trial, keys, said):
    text = reported(trial, models=["MMRM"], **keys)[1]
    assert said in text and ("favours" in text) == ("favours" in said)


def test_an_interval_about_zero_favours_nobody_and_disagreement_is_told(trial):
    early_only = trial.assign(score=trial["score"] + (trial["arm"] == "drug") * (trial["weeks"] == 8) * 4)
    models = ["MMRM", {"model": "S-CV", "drug": "offset"}]
    text = reported(early_only, models=models, higher_is="worse")[1]
    assert "a difference is not shown" in text and "favours" not in text
    assert "depends on the model: under S-CV the interval lies below zero" in text


def test_no_other_model_stands_in_for_a_primary_that_fails(trial):
    models = [{"model": "MMRM", "terms": "visit"}, "S-CV"]
    text = reported(trial, models=models, higher_is="worse")[1]
    assert "No conclusion is drawn" in text and "favours" not in text and "points lower" not in text


def test_a_withheld_difference_stays_out_of_the_words(trial):
    text = reported(trial.assign(arm=trial["arm"].mask(trial["id"] < 4, "pilot")))[1]
    assert "no difference for pilot" in text and "with pilot than" not in text


def test_the_plan_is_checked():
    with pytest.raises(pv.PlanError, match="primary: no model is called 'SCV'. Did you mean 'S-CV'"):
        pv.model(PLAN | {"primary": "SCV"})


def test_two_directions_must_agree(trial):
    with pytest.raises(pv.PlanError, match="better by higher_is but worse by responders"):
        pv.model(PLAN | {"higher_is": "better", "responders": {"threshold": 3, "higher_is": "worse"}}, trial)


def test_every_visit_and_patient_is_accounted_for(trial):
    id, weeks = trial["id"], trial["weeks"]
    blank = (id < 2) | (id.between(2, 4) & (weeks == 0)) | (id.between(5, 8) & (weeks > 0))
    rows = trial.assign(score=trial["score"].mask(blank), site=np.where(id >= 70, "B", "A"))
    _, text, blocks = reported(rows, held_out={"site": "B"})
    tables = {block.name: block for block in blocks if isinstance(block, Table)}
    steps = tables["visits_used"].frame[["visits", "patients"]].to_numpy().tolist()
    assert steps == [[240, 80], [17, 2], [30, 10], [193, 68]]
    mmrm, mixed = tables["rows_by_model"].frame.itertuples()
    assert (mmrm.patients, mmrm.visits, mixed.patients, mixed.visits) == (61, 122, 68, 193)
    assert set(mmrm.not_fitted.split("; ")) == {
        "6 in patients with no baseline score",
        "4 in patients with no score after baseline",
        "61 at baseline, which serves as a covariate",
    }
    assert tables["differences"].population == "N = 61 to 68, by model"
    assert "MMRM leaves out 19 of the 80 patients" in text and "4 of 68 patients left" in text


def test_shells_hold_no_conclusion(tmp_path):
    pv.model(PLAN | {"higher_is": "worse"}, out=tmp_path, shells=True)
    report = unescape(next(tmp_path.glob("*.html")).read_text("utf-8"))
    assert "minus placebo at the end" in report and "was compared" not in report


def test_an_outlier_among_many_scores_is_drawn_and_its_patient_too():
    rng, size = np.random.default_rng(0), 30_000
    rows = pd.DataFrame({"subject": np.arange(size) // 3, "time": np.arange(size) % 3})
    rows["prediction"] = rows["individual_prediction"] = rng.normal(20, 3, size)
    rows["observed"] = rng.normal(rows["prediction"])
    rows.loc[777, "observed"] = 99
    rows = rows.assign(piwres=rows["observed"] - rows["prediction"]).drop(index=778)
    points = model_figures.observed_against_predicted(rows).axes[0].lines[0].get_ydata()
    assert points.max() == 99 and len(points) < size / 5
    assert model_figures.individual_fits(rows, 4).axes[-1].lines[-1].get_ydata().max() == 99


def test_an_interval_that_is_not_symmetric_is_drawn_as_it_is():
    row = {"model": "Emax", "arm": "a", "reference": "b", "estimate": -2.0, "ci_low": -3.0, "ci_high": 0.5}
    bars = figures.differences(pd.DataFrame([row]), "score").axes[0].collections[0]
    assert bars.get_segments()[0][:, 0].tolist() == [-3.0, 0.5]


@pytest.mark.parametrize("far", [[400, 90, -70], [-1e6], [7], []])
def test_a_box_plots_axis_reaches_every_estimate_and_leaves_room_for_the_box(far):
    values = [*np.linspace(-1, 1, 50), *far]
    fits = pd.DataFrame({"scenario": "Main", "model": "A", "true": 0.0, "estimate": values})
    axis = distributions(fits, "estimate", "Difference", ["A"]).axes[0]
    across = (axis.transScale + axis.transLimits).transform([(value, 0) for value in values])[:, 0]
    assert across.min() > 0 and across.max() < 1 and across[49] - across[0] > 0.4
    assert set(far) <= set(axis.lines[0].get_xdata())


def test_a_simulation_claims_power_only_as_far_as_the_type_1_error_allows():
    bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    design = {"visits": [0, 1], "arms": {"placebo": {}, "drug": {"offset": 0.8}}, "n": 30}
    models = ["t-test", {"name": "Other", "model": "t-test"}]
    study = pv.simulate({"design": design, "models": models, "replicates": 20}, bank, jobs=1)
    text, row = words(conclusion(study)), study.performance.iloc[0]
    assert "drug minus placebo" in text and "doesn't settle whether t-test and Other hold" in text
    assert f"Its power is {row['power']:.1%} ({100 * row['power_mcse']:.1f})" in text
    assert f"each arm is {np.ceil(row['n_needed']):.0f} (" in text and "than t-test needs" not in text
    study.overview["verdict"] = ["holds", "too high"]
    text = words(conclusion(study))
    assert "t-test holds its type I error" in text and "The type I error of Other is too high" in text
    assert len(re.findall("Its power is", text)) == 1


def test_holms_adjustment_counts_the_comparisons_that_are_not_given():
    p = pd.Series([0.04, 0.01, 0.03])
    assert holm(p, 3).sort_index().tolist() == pytest.approx([0.06, 0.03, 0.06])
    assert holm(p[:1], 3).tolist() == pytest.approx([0.12])


def test_an_arm_among_several_is_favoured_only_after_allowing_for_the_others(trial):
    rows = trial.assign(arm=trial["arm"].mask(trial["id"] % 4 == 0, "sham"))
    sham = reported(rows, models=["MMRM"])[0].differences.set_index("arm").loc["sham"]
    shift = -2.1 * sham["se"] - sham["estimate"]  # to a p-value between 0.025 and 0.05
    rows["score"] += (rows["weeks"] == 8) * rows["arm"].map({"sham": shift, "drug": 4.0, "placebo": 0})
    results, text, _ = reported(rows, models=["MMRM"], higher_is="worse")
    p = results.differences.set_index("arm")["p_value"]
    assert 0.025 < p["sham"] < 0.05 < p["drug"] and "favours" not in text
    assert (
        f"2 comparisons, p\u00a0=\u00a0{2 * p['sham']:.3f} by Holm's method, so a difference is not" in text
    )


def test_an_early_last_visit_is_no_dropout_and_a_visit_has_one_name(trial):
    rows = trial.assign(visit="Week " + trial["weeks"].astype(str))
    rows.loc[(rows["id"] == 0) & (rows["weeks"] == 8), "weeks"] = 5
    results, text, blocks = reported(rows, data={"subject": "id", "visit": "visit"})
    assert not results.departures["left"].any() and "left before" not in text
    differences = next(block for block in blocks if isinstance(block, Table))
    assert differences.printed["at"].tolist() == ["Week 8", "Week 8"]
