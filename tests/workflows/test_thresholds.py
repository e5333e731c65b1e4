"""The recommended threshold: against known truth, withheld, prespecified, and against error."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit

import psychoval as pv
from psychoval.data.plans.base import read_yaml
from psychoval.workflows.demo.trial import demo_bank, demo_plan
from tests.random_studies import unexplained

SLOPES, CUTS = np.linspace(1.4, 2.2, 6), np.linspace(-1, 1, 6)[:, None] + [-1, 0, 1]
ITEMS = [f"q{j}" for j in range(6)]
PLAN = {
    "data": {"subject": "id", "visit": "visit"},
    "instrument": {"items": ITEMS, "categories": "0-3", "higher_is": "better"},
    "anchors": {"pgic": {"higher_is": "better", "no_change": 2}},
    "treatment": {"column": "arm", "reference": "A"},
    "irt": False,
    "bootstrap": 100,
}


def study(mean_change=0.5, n=1200):
    """Patients report a change beyond 0.5 either way, and a category of severity spans 0.8."""
    rng = np.random.default_rng(0)
    start, change = rng.normal(-0.5, 1, n), rng.normal(mean_change, 0.9, n)
    theta = np.r_[start, start + change]
    answers = ((theta[:, None] + rng.logistic(size=(2 * n, 6)) / SLOPES)[..., None] > CUTS).sum(axis=2)
    return pd.DataFrame(answers, columns=ITEMS).assign(
        id=np.tile(np.arange(n), 2),
        visit=np.repeat(["Baseline", "Week 12"], n),
        arm=np.tile(["A", "B"], n),
        pgic=np.r_[
            np.full(n, np.nan), np.digitize(change + 0.6 * rng.normal(size=n), [-1.5, -0.5, 0.5, 1.5])
        ],
        pgis=np.digitize(0.4 * rng.normal(size=2 * n) - theta, 0.8 * np.arange(-1.5, 2)),
    )


def true_points(latent, score_of=lambda sums: sums):
    """The mean change in a score when every patient's latent value moves so far."""
    rng = np.random.default_rng(1)
    drive = rng.normal(-0.5, 1, (50_000, 1)) + rng.logistic(size=(50_000, 6)) / SLOPES
    after, before = (score_of(((drive + shift)[..., None] > CUTS).sum(axis=(1, 2))) for shift in (latent, 0))
    return np.mean(after - before)


def recommended(result):
    return result.tables["recommended_range"].set_index("side")


def with_scoring(**keys):
    return PLAN | {"instrument": PLAN["instrument"] | keys}


@pytest.fixture(scope="module")
def plain():
    return pv.validate(PLAN, study())


def test_the_threshold_finds_the_truth_whatever_share_improved(plain):
    results = [pv.validate(PLAN, study(0)), plain, pv.validate(PLAN, study(1.3))]
    for result in results:
        row = recommended(result).loc["improvement"]
        assert row["ci_low"] < true_points(0.5) < row["ci_high"] < row["ci_low"] + 1.2
        assert (result.tables["responders"]["threshold"] == row["estimate"]).all()
    older = [result.tables["thresholds_improvement"].set_index("method")["estimate"] for result in results]
    assert older[2]["predictive"] > 2 * older[0]["predictive"]
    assert recommended(results[0]).loc["worsening", "estimate"] == pytest.approx(true_points(-0.5), abs=0.35)


def test_the_rows_are_the_public_functions(plain):
    before, after = (own.set_index("id") for _, own in study().groupby("visit"))
    pair, rows = (before[ITEMS], after[ITEMS]), plain.tables["model_thresholds"].set_index("side")
    worse = pv.estimate_threshold(*pair, -after["pgic"], at_least=-1, side="worsening")
    found = rows.loc["worsening", ["estimate", "ci_low", "share", "anchor_reliability"]].to_list()
    assert found == pytest.approx([worse.estimate, worse.ci_low, worse.share, worse.anchor_reliability], 1e-3)
    adjusted = pv.adjusted_threshold(*pair, after["pgic"] >= 3, reliability=found[-1])
    row = plain.tables["thresholds_improvement"].set_index("method").loc["adjusted_2022"]
    assert row["ci_low"] < row["estimate"] == pytest.approx(adjusted.estimate)


def test_a_rescaled_or_turned_score_has_the_threshold_in_its_own_points(plain):
    turned = with_scoring(higher_is="worse", scoring={"method": "linear", "range": [100, 0]})
    found, own = recommended(pv.validate(turned, study())), recommended(plain)
    expected = -100 / 18 * own[["estimate", "ci_high", "ci_low"]].to_numpy(float)
    assert found[["estimate", "ci_low", "ci_high"]].to_numpy(float) == pytest.approx(expected)


def test_a_score_from_a_curved_table_has_about_its_true_threshold():
    table = 50 + 12 * np.log((np.arange(19) + 1) / (19 - np.arange(19)))
    result = pv.validate(with_scoring(scoring={"table": dict(enumerate(table.tolist()))}), study())
    row = result.tables["model_thresholds"].iloc[0]
    assert "approximate" in row["notes"]
    assert row["ci_low"] < true_points(0.5, table.__getitem__) < row["ci_high"]


@pytest.mark.parametrize("categories", [1, 2])
def test_severity_serves_alone_or_when_named_and_else_stands_apart(categories, plain):
    severity = {"pgis": {"type": "severity", "higher_is": "worse", "meaningful": categories}}
    alone = recommended(pv.validate(PLAN | {"anchors": severity}, study()))["estimate"]
    assert alone.to_list() == pytest.approx([true_points(way * 0.8 * categories) for way in (1, -1)], 0.07)
    both = PLAN | {"anchors": PLAN["anchors"] | severity}
    assert recommended(pv.validate(both, study()))["estimate"].equals(recommended(plain)["estimate"])
    if categories == 1:
        named = pv.validate(both | {"meaningful_change": {"anchors": ["pgic", "pgis"]}}, study())
        row = recommended(named).loc["improvement"]
        assert row["lowest"] < row["estimate"] < row["highest"] and "disagree" in row["reason"]


def test_a_severity_scale_counts_in_categories_whatever_its_codes():
    plan = PLAN | {"anchors": {"pgis": {"type": "severity", "higher_is": "worse"}}}
    spread = PLAN | {"anchors": {"pgis": {"type": "severity", "higher_is": "better"}}}
    data = study(n=300)
    found = recommended(pv.validate(spread, data.assign(pgis=100 - 25 * data["pgis"])))["estimate"]
    assert found.to_list() == pytest.approx(recommended(pv.validate(plan, data))["estimate"].to_list())


def test_the_demo_ends_with_its_true_threshold():
    trial = pv.demo_trial()
    plan = yaml.safe_load(demo_plan()) | {"irt": False, "bootstrap": 100, "populations": {}}
    # Patients report a change of the general factor beyond 0.4. At baseline it is N(0.15, 0.75 + 0.2).
    bank, rng = demo_bank(), np.random.default_rng(0)
    slopes = np.array([item.slopes for item in bank.items])
    factors = rng.normal([0.15, 0, 0, 0, 0], [0.95**0.5, 1, 1, 1, 1], (20_000, 5))
    logits = factors @ slopes.T + [item.intercepts[0] for item in bank.items]
    for shift, row in zip((-0.4, 0.4), recommended(pv.validate(plan, trial)).itertuples(), strict=True):
        truth = (expit(logits + shift * slopes[:, 0]) - expit(logits)).sum(axis=1).mean()
        assert row.status == "met" and row.ci_low < truth < row.ci_high < row.ci_low + 2
        assert row.estimate == pytest.approx(truth, abs=0.5)


def test_where_it_is_withheld_responders_run_across_the_candidates():
    data = study(2.1)
    result = pv.validate(PLAN, data)
    row, responders = recommended(result).loc["improvement"], result.tables["responders"]
    assert np.isnan(row["estimate"]) and row["status"] == "not evaluable" and "in a tail" in row["reason"]
    ends = row[["candidate_low", "candidate_high"]].to_list()
    assert responders["threshold"].unique() == pytest.approx(np.linspace(*ends, 3))
    total = data.assign(total=data[ITEMS].sum(axis=1)).pivot(index="id", columns="visit")["total"]
    change = (total["Week 12"] - total["Baseline"])[1::2]
    assert responders["count"].iloc[-1] == (change >= ends[1]).sum()
    assert not list(unexplained(result))


@pytest.mark.parametrize(
    "instrument",
    [
        {"items": ["q3"], "categories": "0-3", "higher_is": "better"},
        {"scoring": {"column": "sum", "range": [0, 18]}, "higher_is": "better"},
    ],
)
def test_without_items_to_model_the_report_says_what_remains(instrument):
    data = study().assign(sum=lambda own: own[ITEMS].sum(axis=1))
    plan = PLAN | {"instrument": instrument}
    result = pv.validate(plan, data)
    assert recommended(result)["reason"].str.contains("has no item response model").all()
    assert any("They can't show" in getattr(block, "text", "") for block in result.blocks)
    plan["meaningful_change"] = {"method": "adjusted_2022"}
    assert "'reliability'" in recommended(pv.validate(plan, data))["reason"].iloc[0]
    plan["anchors"] = {"pgic": PLAN["anchors"]["pgic"] | {"reliability": 0.7}}
    assert recommended(pv.validate(plan, data))["status"].iloc[0] == "met"


def test_a_prespecified_method_gives_its_own_estimate_and_interval():
    result = pv.validate(PLAN | {"meaningful_change": {"method": "mean"}}, study())
    shown = ["estimate", "ci_low", "ci_high"]
    expected = result.tables["thresholds_improvement"].set_index("method").loc["mean", shown]
    assert recommended(result).loc["improvement", shown].to_list() == pytest.approx(expected.to_list())
    assert "moves with the share" in recommended(result)["reason"].iloc[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"anchors": "pgci"}, "no anchor.*pgic"), ({"visits": "Baseline"}, "not after the baseline")],
)
def test_a_wrong_name_stops_the_run(keys, message):
    with pytest.raises(pv.PlanError, match=message):
        pv.validate(PLAN | {"meaningful_change": keys}, study(n=50))


def test_error_is_judged_by_retest_and_never_by_alpha():
    """Ten items that agree closely, of a state that varies much from day to day."""
    rng, items = np.random.default_rng(0), [f"i{j}" for j in range(10)]
    state = np.repeat(rng.normal(size=300), 2) + 1.3 * rng.normal(size=600)
    answers = np.digitize(state[:, None] + 0.8 * rng.normal(size=(600, 10)), [-1.8, -0.6, 0.6, 1.8])
    data = pd.DataFrame(answers, columns=items).assign(id=np.arange(600) // 2, visit=["Day 1", "Day 8"] * 300)
    plan = {
        "data": PLAN["data"],
        "instrument": {"items": items, "categories": "0-4", "higher_is": "better"},
        "thresholds": {"total": 13},
        "irt": False,
    }
    name = "Beyond measurement error: prespecified improvement"
    assert pv.validate(plan, data).summary().loc[name, "status"] == "not evaluable"
    result = pv.validate(plan | {"retest": [{}]}, data)
    alpha, totals = result.tables["internal_consistency"]["estimate"].iloc[0], answers.sum(axis=1)
    from_alpha = 1.96 * totals[::2].std() * np.sqrt(2 * (1 - alpha))
    from_retest = 1.96 * np.sqrt(np.mean((totals[1::2] - totals[::2]) ** 2))
    assert from_alpha < 13 < from_retest
    assert result.tables["threshold_error"]["detectable_change"].item() == pytest.approx(from_retest, 0.005)
    assert result.summary().loc[name, "status"] == "not met"
    larger = pv.validate(plan | {"retest": [{}], "thresholds": {"total": 35}}, data)
    assert larger.summary().loc[name, "status"] == "met"


def test_the_itch_diarys_threshold_within_the_error_is_not_met(shared):
    folder = shared / "faults" / "itch_diary"
    plan = read_yaml(Path(__file__).parents[2] / "reports" / "plans" / "itch_diary.yaml")
    plan |= {"bootstrap": 500, "meaningful_change": {"method": "mean", "anchors": "pgis"}}
    result = pv.validate(plan, {"main": folder / "nrs_diary.csv", "visits": folder / "nrs_visits.csv"})
    assert recommended(result).loc["worsening", "estimate"] == pytest.approx(0.31, abs=0.005)
    rows = ["Meaningful worsening", "Beyond measurement error: worsening"]
    assert result.summary().loc[rows, "status"].to_list() == ["not met"] * 2
    as_given = pv.validate(folder / "plan.yaml").summary()
    assert as_given.loc[rows, "status"].to_list() == ["not evaluable", "not met"]


def test_arms_need_no_threshold_for_their_distributions_of_change(tmp_path):
    data = study(n=100)
    found = pv.validate({key: value for key, value in PLAN.items() if key != "anchors"}, data, tmp_path)
    before, after = np.split(data[ITEMS].sum(axis=1).to_numpy(), 2)
    curves = pv.read_results(tmp_path)["analyses"]["treatment"]["All patients"]["ecdf"]
    steps = pd.DataFrame(curves).query("group == 'A' and change <= 0")
    assert steps["share"].max() == pytest.approx(np.mean((after - before)[::2] <= 0))
    assert "responders" not in found.tables and "Vertical lines" not in (tmp_path / "report.html").read_text()
