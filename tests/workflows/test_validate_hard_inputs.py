"""Inputs that trip other tools, through the whole run."""

import copy

import numpy as np
import pandas as pd
import pytest
import yaml

import psychoval as pv
from psychoval.cli.main import run
from psychoval.report.document import Table
from psychoval.report.writers.grids import grids
from tests.simulated import study

ITEMS = [f"q{k}" for k in range(1, 7)]
PLAN = {
    "data": {"subject": "subject", "visit": "visit"},
    "instrument": {"items": ITEMS, "categories": "0-4", "higher_is": "worse"},
    "scores": ["total", "weighted_total"],
    "anchors": {"pgic": {"higher_is": "better", "no_change": 4, "improved": [6, 7]}},
    "comparators": {"pain_vas": {"higher_is": "worse"}},
    "bootstrap": 200,
    "irt": {"dif": ["sex"]},
}


def plan_with(**instrument):
    plan = copy.deepcopy(PLAN)
    plan["instrument"] |= instrument
    return plan


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "hard_inputs"


@pytest.fixture(scope="module")
def clean(folder):
    return pv.validate(PLAN, folder / "clean.csv")


def text_of(result):
    parts = []
    for block in result.blocks:
        parts += [getattr(block, "text", ""), getattr(block, "finding", ""), *getattr(block, "entries", ())]
        if isinstance(block, Table):
            parts += [cell for grid in grids(block) for row in grid.rows for cell in row]
    return "\n".join(parts)


def assert_same(result, clean, but=()):
    assert result.tables.keys() == clean.tables.keys()
    for name in clean.tables.keys() - {"rows_read", *but}:
        pd.testing.assert_frame_equal(result.tables[name], clean.tables[name], check_dtype=False, obj=name)


def assert_raw_totals(result, path):
    scores = result.results.patient_scores().set_index(["subject", "visit"])
    raw = pd.read_csv(path, dtype={"subject": str}).set_index(["subject", "visit"])
    assert scores["total"].to_dict() == raw[ITEMS].sum(axis=1).to_dict()
    assert scores["weighted_total"].notna().all()


@pytest.mark.parametrize("name", ["clean.xpt", "clean_from_excel.csv"])
def test_other_formats_give_the_clean_results(folder, clean, name):
    result = pv.validate(PLAN, folder / name)
    assert_same(result, clean)
    assert result.results.patient_scores()["subject"].iloc[0] == "0001"


def test_an_unused_middle_category_keeps_the_codes(folder):
    result = pv.validate(PLAN, path := folder / "unused_middle_category.csv")
    assert_raw_totals(result, path)
    link = pv.build_link(result.results.calibration.fit.bank)
    assert link.mean([-15, 15]) == pytest.approx([0, 24], abs=0.01)
    assert result.results.calibration.fit.params["q1"].index.tolist() == ["a", "d1", "d3", "d4"]
    assert "Nobody answered q1 = 2 at Baseline" in text_of(result)
    assert any("q1" in note for note in result.results.calibration.notes)


def test_a_category_seen_only_at_follow_up_is_still_scored(folder):
    result = pv.validate(PLAN, path := folder / "category_only_at_follow_up.csv")
    assert_raw_totals(result, path)
    (merged,) = [item for item in result.results.calibration.fit.bank.items if item.levels != item.codes]
    assert any(merged.name in note and note in text_of(result) for note in result.results.calibration.notes)


def test_a_category_empty_in_one_group_is_merged_for_dif(folder, clean):
    result = pv.validate(PLAN, folder / "category_empty_in_one_group.csv")
    dif, usual = (each.results.calibration.analyses.dif["sex"] for each in (result, clean))
    (item,) = dif.table.index[dif.table["df"] < usual.table["df"]]
    assert any(item in note and note in text_of(result) for note in dif.notes)


def test_a_constant_item_leaves_the_model_and_stays_in_the_total(folder):
    result = pv.validate(PLAN, path := folder / "constant_item.csv")
    assert_raw_totals(result, path)
    assert "q4" not in [item.name for item in result.results.calibration.fit.bank.modelled]
    assert "Not evaluable for q4" in result.criteria["reason"].iloc[0]
    assert result.summary().loc["Item-total correlation", "status"] != "met"


def test_a_declared_reversal_gives_the_clean_results(folder, clean):
    assert_same(
        pv.validate(plan_with(reversed=["q2"]), folder / "reversed_item.csv"), clean, but=["responses"]
    )


def test_an_undeclared_reversal_stops_the_run_unless_it_is_meant(folder):
    with pytest.raises(pv.DataError, match=r"q2 \(r = -0.*runs against.*keyed_as_meant"):
        pv.validate(PLAN, folder / "reversed_item.csv")
    with pytest.raises(pv.DataError, match="The plan reverses q2"):
        pv.validate(plan_with(reversed=["q2"]), folder / "clean.csv")
    result = pv.validate(plan_with(keyed_as_meant=["q2"]), path := folder / "reversed_item.csv")
    assert_raw_totals(result, path)
    assert result.results.calibration.fit.params["q2", "a"] < 0


def test_a_backward_item_in_a_domain_from_the_efa_stops_the_run():
    plan = {"instrument": PLAN["instrument"], "scores": ["domains"], "irt": {"factors": 2, "prior": 3}}
    data = study(600, 6, 5, factors=2)
    with pytest.raises(pv.DataError, match="q2.*against the other items of"):
        pv.validate(plan, data.assign(q2=4 - data["q2"]))


def test_a_model_alone_gives_a_reversed_item_a_negative_slope(folder):
    turned, usual = (
        pv.fit_irt(pd.read_csv(folder / name).query("visit == 'Baseline'")[ITEMS])
        for name in ("reversed_item.csv", "clean.csv")
    )
    assert (turned.llf, turned.params["q2", "a"]) == pytest.approx(
        (usual.llf, -usual.params["q2", "a"]), abs=1e-3
    )
    assert any("q2" in note for note in turned.notes)


@pytest.mark.parametrize("prior", [None, 1])
def test_nothing_built_on_a_copied_item_is_met(folder, prior):
    result = pv.validate(PLAN | {"irt": {"dif": ["sex"], "prior": prior}}, folder / "copied_item.csv")
    assert result.results.calibration.fit.converged == bool(prior)
    assert "q5" in result.results.calibration.problems[0] and "q6" in result.results.calibration.problems[0]
    met = result.criteria.query("status == 'met'")
    assert not met["property"].str.contains("IRT|slopes|Item|consistency|DIF|independence|supported").any()
    assert set(met["score"]) <= {"total"}
    assert result.summary().loc["Distinct items", "result"] == "q5 and q6"
    assert "the chosen item response model can't be trusted" in text_of(result)
    assert not any(name.startswith("link") for name in result.tables)


def test_two_improved_patients_give_no_threshold_and_the_rest_is_made(folder, clean):
    result = pv.validate(PLAN, folder / "two_patients_improved.csv")
    median = result.tables["thresholds_improvement"].iloc[0]
    assert (median["group"], median["reason"]) == ("6", "n = 2") and np.isnan(median["estimate"])
    assert "not evaluable (n = 2)" in text_of(result)
    pd.testing.assert_frame_equal(result.tables["validity"], clean.tables["validity"])


def test_declared_missing_codes_are_missing_and_counted(folder):
    result = pv.validate(PLAN, folder / "declared_missing_codes.sav")
    blanked = result.tables["item_missingness"]["count"].sum()
    assert blanked > 0 and f"{blanked} values that the file declares missing" in text_of(result)
    assert set(result.tables["responses"]["category"]) == set(range(5))


@pytest.mark.parametrize(
    ("name", "items", "words"),
    [
        ("duplicate_visit.csv", ITEMS, ["subject", "Baseline"]),
        ("undeclared_missing_codes.xpt", ITEMS, ["'q", "row", "missing"]),
        ("clean.csv", ["subject", *ITEMS], ["'subject' is the subject column"]),
    ],
)
def test_bad_files_stop_with_a_message_and_write_nothing(folder, tmp_path, capsys, name, items, words):
    (plan := tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan_with(items=items)))
    assert run(["validate", plan, "--data", folder / name, "--out", tmp_path / "out"]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_fewest_items_leave_out_what_cannot_apply_and_say_why(folder, count):
    plan = plan_with(items=ITEMS[:count]) | {"irt": {"structure": "unidimensional"}}
    result = pv.validate(plan, folder / "clean.csv")
    assert "IRT model fit" not in set(result.criteria["property"])
    assert ("degrees of freedom" if count == 3 else "three or more items") in text_of(result)
    assert (result.results.calibration is not None) == (count == 3)
    assert result.tables["validity"]["estimate"].notna().any()


def test_visits_stand_in_time_order_which_is_printed(folder):
    data = pd.read_csv(folder / "clean.csv")
    data = pd.concat([data.query("visit == 'Week 12'").assign(visit="Week 2"), data]).sample(
        frac=1, random_state=0
    )
    plan = PLAN | {"irt": False, "scores": []}
    assert "in the order used: Baseline, Week 2, Week 12" in text_of(pv.validate(plan, data))
    with pytest.raises(pv.PlanError, match="data: visits"):
        pv.validate(plan, data.replace({"Week 2": "Spring", "Week 12": "Autumn"}))


@pytest.mark.parametrize(
    ("keys", "column", "code"),
    [
        ({}, "pain_vas", 999),
        ({}, "pain_vas", -9),
        ({}, "pgic", [98, 99, 98, 99]),
        ({"comparators": {}, "characteristics": ["pain_vas"]}, "pain_vas", 999),
        ({"known_groups": {"grade": {"higher_is": "worse"}}}, "grade", 9),
    ],
)
def test_an_undeclared_missing_code_beside_the_items_stops_until_declared(folder, keys, column, code):
    data = pd.read_csv(folder / "clean.csv").assign(grade=lambda own: own["q2"])
    data.loc[data.index[data["visit"] == "Week 12"][:4], column] = code
    plan = PLAN | {"irt": False, "scores": []} | keys
    with pytest.raises(pv.DataError, match=f"'{column}' has the value {np.min(code)}.*data: missing"):
        pv.validate(plan, data)
    declared = plan | {"data": PLAN["data"] | {"missing": {column: np.unique(code).tolist()}}}
    assert pv.validate(declared, data).results.data.frame[column].isin(np.ravel(code)).sum() == 0


def test_c2_stays_near_its_df_with_missing_answers_and_states_its_n():
    result = pv.validate({"instrument": PLAN["instrument"]}, study(2000, 6, 5, missing=0.05))
    row = result.tables["irt_models"].set_index("model").loc["One factor"]
    assert row["df"] == 9 and row["statistic"] < 21.7  # the 99th percentile
    assert next(
        block for block in result.blocks if getattr(block, "name", "") == "irt_models"
    ).population.endswith("N = 2,000")


def test_the_report_says_that_a_tetrachoric_matrix_is_not_positive_definite(shared):
    items = pd.read_csv(shared / "data" / "bfi.csv").filter(regex=r"^[ACENO]\d$").dropna().head(40)
    instrument = {"items": list(items), "categories": [0, 1], "keyed_as_meant": list(items)}
    result = pv.validate({"instrument": instrument, "irt": False}, (items > 4).astype(int))
    assert "not positive definite" in text_of(result) and "smoothing it" in text_of(result)


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ([4, 5, 6, 7, 8, 9], ["0.44", "mean score rose by 3.0 points"]),
        ([5, 6, 3, 4, 1, 3], ["-1.02", "A negative ICC means"]),
    ],
)
def test_the_report_explains_a_shifted_or_a_negative_icc(second, words):
    data = pd.DataFrame(
        {"subject": [*range(6)] * 2, "visit": [0] * 6 + [1] * 6, "q1": [*range(1, 7), *second]}
    )
    plan = {
        "data": PLAN["data"],
        "instrument": {"items": ["q1"], "categories": "0-10"},
        "retest": [{}],
        "criteria": {"fewest_patients": 6},
        "irt": False,
    }
    text = text_of(pv.validate(plan, data))
    assert all(word in text for word in words)


@pytest.mark.parametrize("column", ["SUBJID", "listed"])
def test_a_population_that_lists_its_subjects_names_none(column):
    data = study(120, 6, 5).set_axis(ITEMS, axis=1)
    data = data.assign(subject=range(120), SUBJID=[f"P-{k}" for k in range(120)], site="Oslo")
    plan = {
        "data": {"subject": "subject", "columns": {"listed": "SUBJID"}},
        "instrument": PLAN["instrument"],
        "populations": {"Per protocol": {column: data["SUBJID"][:60].tolist(), "site": "Oslo"}},
        "irt": False,
    }
    text = text_of(pv.validate(plan, data))
    assert "site is Oslo" in text and "P-1" not in text
