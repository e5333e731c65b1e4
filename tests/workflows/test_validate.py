"""The plan's choices, the report's shape and the output folder."""

import copy
import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import psychoval as pv
from psychoval.cli.main import run
from psychoval.data.study.baseline import baseline_or_first
from psychoval.numerics.parallel import replicate_rng
from psychoval.workflows.demo.trial import demo_plan, demo_trial
from tests.random_studies import SEED, random_study, unexplained

FULL = yaml.safe_load(demo_plan())
PLAN = FULL | {"irt": False, "bootstrap": 100}
BARE = {key: PLAN[key] for key in ("data", "instrument", "irt", "scores")}
SECTIONS = (
    "Purpose.*Conclusion.*Summary.*Sample.*Items.*Item response models.*Differential.*Scoring.*Reliability"
    ".*Validity.*Responsiveness.*Meaningful.*Treatment.*References.*Appendix A.*Further.*Early.*Record"
)


@pytest.fixture(scope="module")
def trial():
    return demo_trial()


@pytest.fixture(scope="module")
def wide(trial):
    scored = trial.assign(total=trial.filter(regex=r"^q\d").sum(axis=1))
    return scored.pivot(index="subject", columns="visit")


@pytest.fixture(scope="module")
def result(trial):
    return pv.validate(PLAN, trial)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run(["demo", "--out", folder]) == 0
    return folder


def test_the_demo_has_every_section_in_order_and_no_subject(demo):
    html = (demo / "report.html").read_text(encoding="utf-8")
    headings = "\n".join(re.findall(r"<h2.*?</h2>", html, re.S))
    assert re.search(SECTIONS, headings, re.S), headings
    assert not (demo / "patient_scores.csv").exists()
    written = [
        html,
        (demo / "results.json").read_text("utf-8"),
        *(path.read_text("utf-8") for path in demo.glob("tables/*")),
    ]
    assert not any(re.search(r"\bS\d{3}\b", re.sub(r"base64,[^\"]*", "", text)) for text in written)


def test_the_demo_recovers_what_was_simulated(demo):
    results = json.loads((demo / "results.json").read_text("utf-8"))
    assert results["populations"]["All patients"] == 325
    assert all(fit["converged"] for fit in results["analyses"]["item_models"]["convergence"])
    assert pv.read_bank(demo / "bank.json").structure == "bifactor"
    assert [
        row["item"] for row in results["analyses"]["item_models"]["dif"]["stage"]["table"] if row["biased"]
    ] == ["q16"]


def test_the_demo_is_a_template_and_its_bank_scores_its_data(demo, tmp_path):
    again = pv.validate(demo / "plan.yaml")
    assert (
        again.criteria["result"].tolist() == pd.read_csv(demo / "tables" / "criteria.csv")["result"].tolist()
    )
    assert run(["score", demo / "bank.json", demo / "trial.csv", "--out", tmp_path / "scores.csv"]) == 0
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["theta"].corr(scores["sum"]) > 0.97


def test_every_table_names_its_population_and_has_a_finding(result):
    for block in result.blocks:
        if getattr(block, "name", "rows_read") not in ("rows_read", "convergence"):  # these are of the run
            assert block.finding.endswith(".") and "N = " in block.population, block.name


def test_populations_stable_patients_and_responders_by_hand(result, wide):
    change = wide["total", "Week 24"] - wide["total", "Baseline"]
    early = wide["stage", "Baseline"] == "Early"
    steady = (wide["pain", "Week 24"] - wide["pain", "Baseline"]).abs() <= 1
    row = result.tables["retest_Early disease"].iloc[-1]
    assert (row["n"], row["shift"]) == pytest.approx(((early & steady).sum(), change[early & steady].mean()))

    threshold = result.tables["recommended_range"]["estimate"].iloc[0]
    active = change[wide["arm", "Baseline"] == "Active"]
    row = result.tables["responders"].iloc[-1]
    assert (row["threshold"], row["count"], row["missing"]) == (
        threshold,
        (active <= threshold).sum(),
        active.isna().sum(),
    )


def test_a_severity_anchor_uses_its_change_from_baseline(result, wide):
    change, step = (wide[name, "Week 12"] - wide[name, "Baseline"] for name in ("total", "pgis"))
    levels = (
        result.tables["change_by_anchor"].query("anchor == 'PGIS' and visit == 'Week 12'").set_index("group")
    )
    assert levels.loc["1 category better", "mean"] == pytest.approx(change[step == -1].mean())
    assert levels.loc["2+ categories better", "n"] == (step <= -2).sum()


def test_hypotheses_have_a_sign_and_bounds(trial):
    comparators = {
        "pain": {"higher_is": "better"},
        "function": {"higher_is": "better", "at_least": 0.2, "at_most": 0.5},
        "disease_activity": {"expect": "unrelated"},
        "pgis": {"higher_is": "worse"},
    }
    plan = BARE | {"comparators": comparators, "confirmed_directions": "pain"}
    table = pv.validate(plan, trial).tables["validity"]
    assert table.query("visit == 'Baseline'")["status"].tolist() == ["not met"] * 3 + ["met"]


def test_a_miss_that_rounding_would_hide_is_spelled_out(trial, result):
    least = result.tables["retest"]["estimate"].iloc[0] + 0.001
    plan = BARE | {"retest": PLAN["retest"], "criteria": {"reliability": least}}
    row = pv.validate(plan, trial).tables["retest"].iloc[0]
    assert (row["status"], row["reason"]) == ("not met", f"unrounded: {row['estimate']:.4f}")


def test_domains_found_by_the_efa_can_be_scored(trial):
    instrument = PLAN["instrument"] | {"domains": {}, "items": [f"q{k}" for k in range(11, 19)]}
    found = pv.validate(
        BARE | {"instrument": instrument, "scores": ["domains"], "irt": {"factors": 2}}, trial
    )
    scores = found.results.patient_scores().iloc[:, 2:]
    expected = [trial[names].sum(axis=1).tolist() for names in np.reshape(instrument["items"], (2, 4))]
    assert sorted(scores.T.to_numpy().tolist()) == sorted(expected)


def test_known_groups_by_median_and_by_named_order(trial, wide):
    data = trial.assign(grade=trial["pgis"].map({0: "low", 1: "low", 2: "mid", 3: "high", 4: "high"}))
    groups = {"pain": {"higher_is": "worse", "cut": "median"}, "grade": {"order": ["Low", "High", "Mid"]}}
    table = (
        pv.validate(BARE | {"known_groups": groups}, data).tables["known_groups"].query("visit == 'Baseline'")
    )
    total, pain = wide["total", "Baseline"], wide["pain", "Baseline"]
    upper = pain >= pain.median()
    assert table["statistic"].iloc[0] == pytest.approx(stats.f_oneway(total[upper], total[~upper]).statistic)
    assert table["status"].tolist() == ["met", "not met"]


def test_each_of_the_four_scores_serves_the_whole_report(trial):
    scores = ["weighted_Sleep", "total", "domains", "weighted_total"]
    plan = PLAN | {
        "scores": scores,
        "populations": {},
        "irt": {"structure": "bifactor", "factors": 1, "max_factors": 1},
    }
    found = pv.validate(plan, trial)
    names = ["weighted_Sleep", "total", "Activity", "Sleep", "Mood", "Energy", "weighted_total"]
    for table in ("retest", "validity", "known_groups", "anchors", "thresholds_improvement", "responders"):
        assert found.tables[table]["score"].unique().tolist() == names
    own = found.results.patient_scores()
    np.testing.assert_allclose(
        own["weighted_total"], pv.score(found.results.calibration.fit.bank, trial)["theta"]
    )
    assert own["weighted_Sleep"].corr(own["Sleep"]) > 0.95


def test_screening_is_not_taken_for_the_baseline(trial):
    data = pd.concat([trial, trial.query("visit == 'Week 24'").assign(visit="Screening")])
    plan = BARE | {
        "data": {"subject": "subject", "visit": "visit"},
        "retest": {"since": "Screening", "visits": "Week 24"},
    }
    found = pv.validate(plan, data)
    assert (found.results.visits[0], found.results.baseline) == ("Screening", "Baseline")
    assert found.tables["retest"]["estimate"].tolist() == [1]


@pytest.mark.parametrize(
    ("visits", "baseline"),
    [
        (["Week 0", "Week 4"], "Week 0"),
        (["Screening", "Day 1", "Week 4"], "Day 1"),
        (["Week -2", "Week 0", "Week 4"], "Week 0"),
        (["Visit 1", "Visit 2 (baseline)", "Post-baseline"], "Visit 2 (baseline)"),
        (["Screening"], "Screening"),
        (["Screening", "Week 4", "Week 12"], None),
        (["Day -1", "Week 4"], None),
        (["Baseline 1", "Baseline 2", "Week 4"], None),
    ],
)
def test_the_baseline_is_asked_for_where_names_cannot_tell_it(visits, baseline):
    if baseline:
        assert baseline_or_first(visits) == baseline
    else:
        with pytest.raises(pv.PlanError, match="Name it under 'baseline'"):
            baseline_or_first(visits)


def test_a_later_visit_does_not_stand_in_for_an_unanswered_baseline(trial):
    data = trial.astype(dict.fromkeys(PLAN["instrument"]["items"], float))
    data.loc[data["visit"] == "Baseline", PLAN["instrument"]["items"]] = np.nan
    with pytest.raises(pv.DataError, match="No item has an answer at the baseline"):
        pv.validate(BARE, data)


def test_study_days_in_place_of_visits_are_refused(trial):
    plan = BARE | {"data": {"subject": "subject", "visit": "day"}}
    with pytest.raises(pv.PlanError, match="at most 100"):
        pv.validate(plan, trial.drop(columns="visit").assign(day=np.arange(len(trial)) % 200))


def test_a_median_at_the_best_value_still_splits(trial):
    plan = BARE | {"known_groups": {"flares": {"higher_is": "worse", "cut": "median"}}}
    found = pv.validate(plan, trial.assign(flares=(trial["pain"] - 7).clip(lower=0)))
    assert found.tables["known_group_scores"]["group"][:2].tolist() == ["≤ median", "> median"]


def test_a_weakly_related_measure_is_not_held_to_responsiveness(trial):
    comparators = {"pain": {"higher_is": "worse", "at_most": 0.3}, "function": {"higher_is": "better"}}
    found = pv.validate(BARE | {"comparators": comparators}, trial)
    assert set(found.tables["responsiveness"]["measure"]) == {"function"}


def test_patient_scores_are_written_only_when_asked_and_a_failed_run_keeps_the_folder(trial, tmp_path):
    trial.to_csv(tmp_path / "trial.csv", index=False)
    (plan := tmp_path / "plan.yaml").write_text(yaml.safe_dump(BARE | {"scores": []}))
    assert run(["validate", plan, "--out", out := tmp_path / "out", "--patient-scores"]) == 0
    scores = pd.read_csv(out / "patient_scores.csv")
    assert scores["Sleep"].tolist() == trial[["q07", "q08", "q09", "q10"]].sum(axis=1).tolist()
    assert run(["reproduce", out]) == 0
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    trial.assign(q01=7).to_csv(tmp_path / "trial.csv", index=False)
    assert run(["validate", plan, "--out", out]) == 1
    assert before == {path: path.read_bytes() for path in out.rglob("*.*")}


def test_shells_need_no_data(tmp_path):
    pv.validate(PLAN | {"data": PLAN["data"] | {"file": "nowhere.csv"}}, out=tmp_path, shells=True)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "A little better" in html and "Responders by arm" in html
    assert not re.search(r"<td[^>]*>-?\d+\.\d+", html)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"comparator": {}}, "Did you mean 'comparators'"),
        ({"version": 2}, "format version 2"),
        ({"scores": ["sleap"]}, "Did you mean 'sleep'"),
        ({"scores": ["weighted_total"]}, "need 'irt'"),
        ({"primary_population": "Early"}, "no population 'Early'"),
        ({"populations": {"Late": {"stage": "Late"}}}, "populations: .*no row has"),
        ({"characteristics": ["subject"]}, "identifies patients"),
        ({"baseline": "Week 3"}, "no visit 'Week 3'"),
        ({"anchors": {"pgic": {"higher_is": "better"}}}, "give 'no_change'"),
        ({"anchors": {"pgic": {"higher_is": "worse", "no_change": 4, "improved": 6}}}, "must lie below"),
        ({"anchors": {"disease_activity": {"type": "severity", "higher_is": "worse"}}}, "whole categories"),
        ({"comparators": {"pain": {}}}, "give 'higher_is'"),
        ({"known_groups": {"function": {"higher_is": "better"}}}, "Split it with 'cut'"),
        (
            {"known_groups": {"sex": {"order": ["Female", "Other"]}}},
            "Male of column 'sex' is not one of its levels",
        ),
        ({"known_groups": {"pgis": {"higher_is": "worse", "levels": {0: "Mild", 1: "Mild"}}}}, "of its own"),
        ({"retest": {"column": "pain"}}, "either 'levels' or 'change_within'"),
        ({"retest": {"column": "stage", "levels": "Late"}}, "Early, Established"),
        ({"treatment": {"column": "arm", "reference": "Control"}}, "Active, Placebo"),
        ({"instrument": PLAN["instrument"] | {"higher_is": None}}, "needs 'higher_is'"),
    ],
)
def test_a_wrong_plan_is_named(trial, keys, words):
    with pytest.raises(pv.PsychovalError, match=words):
        pv.validate(copy.deepcopy(PLAN) | keys, trial)


@pytest.mark.parametrize("patients", [1, 3, 12])
def test_a_tiny_study_gives_reasons(trial, patients):
    data = trial[trial["subject"].isin(trial["subject"].unique()[:patients])]
    plan = FULL | {"populations": {}, "treatment": {"column": "arm", "reference": data["arm"].iloc[0]}}
    found = pv.validate(plan, data)
    assert list(unexplained(found)) == []
    assert found.tables["retest"]["status"].eq("not evaluable").any()


@pytest.mark.parametrize("number", range(8))
def test_random_studies_leave_no_nan_unexplained(number):
    assert list(unexplained(pv.validate(*random_study(replicate_rng(SEED, number))))) == []


def test_numbered_visits_are_worded_and_the_plan_still_names_them_by_number(trial):
    numbers = dict(zip(trial["visit"].unique(), (-1, 0, 4), strict=True))
    plan = BARE | {"data": {"subject": "subject", "visit": "time"}, "retest": [{"since": -1, "visits": 0}]}
    found = pv.validate(plan, trial.assign(time=trial["visit"].map(numbers)).drop(columns="visit"))
    assert found.results.visits == ("Time -1", "Time 0", "Time 4") and found.results.baseline == "Time 0"
    assert set(found.tables["retest"]["visit"]) == {"Time 0"}
    assert set(found.results.patient_scores()["visit"]) == {"-1", "0", "4"}


def test_a_comparator_measured_once_and_copied_to_each_visit(trial):
    once = trial.assign(pain=trial.groupby("subject")["pain"].transform("first"))
    tables = pv.validate(BARE | {"comparators": {"pain": {"higher_is": "worse"}}}, once).tables
    assert set(tables["responsiveness"]["reason"]) == {"no patient's value of the measure changed"}
    assert tables["validity"]["estimate"].notna().all()


def test_data_in_place_of_the_plan(trial):
    for data in ("trial.csv", "trial.sav", trial):
        with pytest.raises(pv.PlanError, match="is data.*init"):
            pv.validate(data)
    with pytest.raises(pv.DataError, match="ndarray"):
        pv.validate(BARE, trial.to_numpy())


def test_long_item_names_leave_room_for_the_correlations(trial):
    names = {f"q{k:02}": f"In the past week, how often did you {'really ' * k}worry?" for k in range(1, 19)}
    plan = BARE | {"instrument": {"items": [*names.values()], "categories": [0, 1]}, "scores": ["total"]}
    blocks = pv.validate(plan, trial.rename(columns=names)).blocks
    figure = next(block for block in blocks if hasattr(block, "draw") and block.name == "polychorics").draw()
    figure.draw_without_rendering()
    labels = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert labels[0] == "1. worry?" and len(set(labels)) == 17
    assert min(figure.axes[0].get_position().size) > 0.5


def test_a_narrow_miss_names_its_item(trial):
    rows = pv.validate(BARE, trial).tables["item_total"].query("score == 'total' and visit == 'Baseline'")
    second = rows.sort_values("item_total").iloc[1]
    found = pv.validate(BARE | {"criteria": {"item_total": second["item_total"] + 1e-4}}, trial)
    reason = found.criteria.query("property == 'Item-total correlation'")["reason"].iloc[0]
    assert f"Unrounded: {second['item_total']:.4f} for {second['item']}" in reason
