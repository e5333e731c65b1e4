"""A folder that release 0.1.0 wrote from simulated data, less its report and figures."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import psychoval as pv
from psychoval.data.plans.base import load_plan, read_yaml
from psychoval.runs.differences import file_differences
from psychoval.workflows.validate.plan import ValidationPlan

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "validate" / "release_0_1_0.zip"


@pytest.fixture
def out(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return tmp_path / "out"


def test_its_folder_is_reproduced_and_its_small_group_is_now_withheld(out):
    found = pv.reproduce(out)
    assert found.reproduced, found.differences.to_string()
    assert set(found.withheld["file"]) == {
        "results.json",
        "tables/known_group_scores.csv",
        "tables/change_by_baseline.csv",
    }
    assert ("results.json", "fewest_patients") in set(found.added.itertuples(index=False, name=None))


def test_its_recommendation_differs_by_design_and_the_cause_is_named(out):
    found = pv.reproduce(out)
    tables = ("criteria", "recommended_range", "responders", "thresholds_improvement", "thresholds_worsening")
    tables += ("item_total", "dif_arm", "dif_arm_groups")
    assert set(found.superseded["file"]) == {"results.json", *(f"tables/{name}.csv" for name in tables)}
    assert "by design" in found.heading() and "now model-based" in " ".join(found.notes)


def test_what_is_not_superseded_is_still_compared_and_an_edit_is_not_excused(out):
    for name, old, new in (
        ("criteria", "Baseline: 0.63", "Baseline: 0.73"),
        ("responders", "80,24", "80,42"),
    ):
        path = out / "tables" / f"{name}.csv"
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    differences = pv.reproduce(out).differences
    assert set(differences["file"]) == {"tables/criteria.csv", "tables/responders.csv"}
    assert differences["recorded"].str.startswith("Baseline: 0.73").any()


def test_the_upgrade_steps_give_its_dif_and_its_item_total_verdicts_back(out):
    plan = out.parent / "plan.yaml"
    steps = plan.read_text().replace("max_factors: 1", "max_factors: 1, structure: rasch")
    plan.write_text(f"{steps}\ncriteria: {{item_total: 0.3}}\n")
    now = pv.validate(plan).tables
    dif, items = (pd.read_csv(out / "tables" / f"{name}.csv") for name in ("dif_arm", "item_total"))
    assert now["dif_arm"]["statistic"].tolist() == pytest.approx(dif["statistic"].tolist(), abs=1e-3)
    assert now["item_total"]["status"].tolist() == items["status"].tolist()


def test_the_upgrade_step_gives_its_responders_back(out):
    plan = out.parent / "plan.yaml"
    step = "meaningful_change: {method: median, anchors: pgic, visits: Week 12}"
    plan.write_text(f"{plan.read_text()}\n{step}\n")
    kept = ["threshold", "n", "count", "share"]
    then, now = pd.read_csv(out / "tables" / "responders.csv"), pv.validate(plan).tables["responders"]
    assert now[kept].to_numpy(float) == pytest.approx(then[kept].to_numpy(float))


def test_its_verdicts_on_structure_differ_by_design_and_the_upgrade_step_gives_them_back(out):
    assert "'irt: {criteria: asqol}' keeps the earlier cut-offs" in " ".join(pv.reproduce(out).notes)
    plan = read_yaml(out.parent / "plan.yaml")
    plan["irt"] = (plan.get("irt") or {}) | {"criteria": "asqol"}
    now = pv.validate(plan, out.parent / plan["data"]["file"]).criteria
    then = pd.read_csv(out / "tables" / "criteria.csv")
    kept = ["Dimensionality", "IRT model fit", "Stable slopes", "Local independence"]
    then, now = (
        each.set_index("property").loc[kept, ["criterion", "result", "status"]] for each in (then, now)
    )
    assert now.to_numpy().tolist() == then.to_numpy().tolist()


def test_its_results_and_its_bank_open(out):
    old, new = json.loads((out / "results.json").read_bytes()), pv.read_results(out)
    assert (old["version"], new["version"], new["populations"]) == (1, 2, {"All patients": 160})
    tests = new["analyses"]["known_groups"]["All patients"]["tests"]
    assert tests == old["evidence"][0]["validity"]["known_groups"]
    assert new["analyses"]["item_models"]["structure"] == old["calibration"]["analyses"]["structure"]
    assert len(pv.read_bank(out / "bank.json").items) == 5


def test_results_of_a_later_release_and_other_files_are_refused(out):
    (out / "results.json").write_text('{"version": 3, "command": "validate"}')
    with pytest.raises(pv.PlanError, match="format version 3"):
        pv.read_results(out)
    with pytest.raises(pv.DataError, match="can't be read as the results"):
        pv.read_results(out / "bank.json")


def test_a_changed_number_is_told_from_an_added_and_a_withheld_one(tmp_path):
    (tmp_path / "then.csv").write_text("group,n,mean\nA,50,1.5\nB,3,2.5\nC,2,9.5\nD,60,4.5\n")
    (tmp_path / "now.csv").write_text("group,n,mean,sd\nA,50,1.6,1\nB,3,,\nD,60,4.5,1\n")
    kinds = {each.place: each.kind for each in file_differences(tmp_path / "then.csv", tmp_path / "now.csv")}
    added = {f"row {k}.sd": "added" for k in (2, 3, 5)}
    assert kinds == {"row 2.mean": "changed", "row 3.mean": "withheld", "row 4": "withheld"} | added


def test_a_number_that_is_lost_with_no_small_group_is_changed(tmp_path):
    (tmp_path / "then.csv").write_text("group,n,mean\nA,50,1.5\n")
    (tmp_path / "now.csv").write_text("group,n,mean\nA,50,\n")
    (found,) = file_differences(tmp_path / "then.csv", tmp_path / "now.csv")
    assert found.kind == "changed"


def test_columns_are_read_in_the_order_in_which_its_notes_name_them(out):
    plan = load_plan(out / "plan.yaml", ValidationPlan)
    assert plan.columns == ["stage", "arm", "pgic", "pain"]
