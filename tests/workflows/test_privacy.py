"""No report, table or result singles out a patient."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml

import psychoval as pv
from psychoval.data.privacy import mentions, numbers_the_patients, singles_out
from psychoval.runs.plan_listing import plan_text

ITEMS = [f"q{k}" for k in range(1, 6)]
VISITS = ["Baseline", "Week 4", "Week 8"]
IDENTIFIERS = {
    "text": lambda k: f"ZQ-{7000 + k}",
    "number": lambda k: 8_641_000 + 7 * k,
    "date": lambda k: str(np.datetime64("1931-01-01") + 37 * k),
    "couple": lambda k: f"House{k // 2:03d}x",
}


def trial(n=90, seed=0):
    rng = np.random.default_rng(seed)
    patient, visit = np.divmod(np.arange(3 * n), 3)
    change = rng.normal(size=3 * n) * (visit > 0)
    state = rng.normal(size=n)[patient] + change
    frame = pd.DataFrame(
        {
            "who": [f"WHO{k:04d}" for k in patient],
            "visit": np.array(VISITS)[visit],
            "week": 4 * visit,
            "arm": np.where(patient % 2, "Drug", "Placebo"),
            "site": np.array(["Oslo", "Lund", "Graz"])[patient % 3],
            "age": rng.integers(40, 60, n)[patient],
            "pgic": np.where(visit > 0, np.digitize(change + rng.normal(0, 0.4, 3 * n), [-0.5, 0.5]), np.nan),
            "stage": np.digitize(state, [0]),
        }
    )
    for item in ITEMS:
        frame[item] = np.digitize(state + rng.normal(size=3 * n), [-1, 0, 1])
    return frame.assign(total=frame[ITEMS].sum(axis=1), patient=patient)


def validation_plan(**keys):
    return {
        "data": {"subject": "who", "visit": "visit"} | keys.pop("data", {}),
        "instrument": {"name": "Scale", "items": ITEMS, "categories": "0-3", "higher_is": "worse"},
        "irt": False,
        "bootstrap": 100,
    } | keys


def model_plan(terms="visit * arm", **keys):
    return {
        "data": {"subject": "who", "visit": "visit"} | keys.pop("data", {}),
        "score": "total",
        "time": "week",
        "treatment": {"column": "arm", "reference": "Placebo"},
        "models": [{"model": "MMRM", "terms": terms, "baseline": "response"}],
        "replicates": 100,
    } | keys


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    """Figures are drawn from the tables, and would take most of the time."""
    from psychoval.report.writers.pictures import Picture

    monkeypatch.setattr(
        "psychoval.report.writers.pages.draw_all", lambda figures, dpi: [Picture(b"", 1, 1) for _ in figures]
    )


def published(command, plan, frame, folder, **options):
    """All the text of an output folder but the exact copy of the plan."""
    frame.to_csv(folder / "d.csv", index=False)
    (folder / "p.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    command(folder / "p.yaml", folder / "d.csv", out=folder / "out", **options)
    files = [path for path in (folder / "out").rglob("*") if path.suffix in (".html", ".json", ".csv")]
    return "\n".join(f"{path.name}\n{path.read_text(encoding='utf-8')}" for path in files)


def found(text, values):
    return set(re.findall(r"(?<![\w.-])(\w[\w-]*)", text)) & set(map(str, values))


def with_identifier(seed):
    rng = np.random.default_rng(seed)
    frame = trial(int(rng.integers(50, 61)), seed)
    name = "".join(rng.choice(list("abcdefgh"), 6))
    frame[name] = frame["patient"].map(list(IDENTIFIERS.values())[seed % 4])
    return frame, name, rng.permutation(frame[name].unique()).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_no_identifier_is_in_a_validation(seed, tmp_path):
    frame, name, values = with_identifier(seed)
    data = {"exclude": {name: values[:2]}, "where": {name: values[:-1], "site": ["Oslo", "Lund", "Graz"]}}
    plan = validation_plan(
        data=data,
        study=f"Without {values[0]}",
        characteristics=[name, "age"],
        populations={"Chosen": {name: values[2:20]}, "Alone": {name: values[20]}},
        retest=[{"column": name, "levels": values[2:20], "label": "Stable"}],
        anchors={"pgic": {"higher_is": "worse", "no_change": 1}},
    )
    if seed < 4:
        del plan["study"], plan["retest"][0]["label"]
        text = published(pv.validate, plan, frame, tmp_path)
        assert not found(text, [*values, *frame["who"]]) and "Graz" in text
    else:
        with pytest.raises(pv.PlanError, match="singles out"):
            published(pv.validate, plan, frame, tmp_path)
        del plan["study"], plan["characteristics"]
        assert not found(published(pv.validate, plan, frame, tmp_path, shells=True), values)


@pytest.mark.parametrize("seed", range(4))
def test_no_identifier_is_in_a_model_report(seed, tmp_path):
    frame, name, values = with_identifier(seed)
    plan = model_plan(data={"exclude": {name: values[:2], "site": "Graz"}})
    kept = frame.loc[frame["site"] != "Graz", name].unique().tolist()
    plan["held_out"] = {name: [value for value in values[2:] if value in kept][:3]}
    text = published(pv.model, plan, frame, tmp_path)
    assert not found(text, [*values, *frame["who"]]) and "site is Graz" in text


@pytest.mark.parametrize("term", ["C(patient)", "who", "C(subject)", "I(patient == 17)"])
def test_a_model_has_no_coefficient_for_a_patient(term):
    with pytest.raises(pv.PlanError, match="single\\s+out"):
        pv.model(model_plan(f"visit * arm + {term}"), trial())


def test_the_second_identifiers_of_a_real_export_are_withheld(shared, tmp_path):
    pv.validate(shared / "faults" / "second_id_column" / "plan.yaml", out=tmp_path)
    for path in tmp_path.rglob("*"):
        if path.suffix in (".html", ".json", ".csv"):
            assert not re.search(r"\bS\d{3}\b", path.read_text(encoding="utf-8")), path


def small_groups_described(part, fewest):
    """The rows of results.json that say more of a small group than its size."""
    if (
        isinstance(part, dict)
        and 0 < (part.get("n") or 0) < fewest
        and not {"level", "characteristic"} <= set(part)
    ):
        told = {"mean", "sd", "median", "q1", "minimum", "maximum", "estimate", "count", "change", "observed"}
        if any(part.get(key) is not None for key in told | (set() if "side" in part else {"share"})):
            yield part
    for entry in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from small_groups_described(entry, fewest)


@pytest.mark.parametrize("size", [1, 2, 9])
def test_of_a_small_group_only_the_size_is_told(size, tmp_path):
    frame = trial()
    few = frame["patient"] < size
    frame.loc[few, ["age", "site", "arm", "stage"]] = 63, "Bern", "Open", 2
    frame.loc[few & (frame["week"] > 0), "pgic"] = 3
    plan = validation_plan(
        characteristics=["age", "site"],
        populations={"Few": {"site": "Bern", "age": 63}},
        anchors={
            "pgic": {"higher_is": "worse", "no_change": 1},
            "stage": {"higher_is": "worse", "type": "severity"},
        },
        known_groups={"stage": {"higher_is": "worse"}},
        treatment={"column": "arm", "reference": "Placebo"},
    )
    text = published(pv.validate, plan, frame, tmp_path)
    results = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert not list(small_groups_described(results, 10))
    assert {row["population"] for row in results["analyses"]["sample"]["characteristics"]} == {"All patients"}
    assert "age is 63" not in text and "age: 63" not in text
    groups = pd.DataFrame(results["analyses"]["known_groups"]["All patients"]["groups"])
    groups = groups.query("visit == 'Baseline'")
    expected = frame[frame["week"] == 0].groupby("stage")["total"].agg(["size", "mean"])
    assert groups["n"].tolist() == expected["size"].tolist()
    assert groups["mean"].iloc[:2].tolist() == pytest.approx(expected["mean"].iloc[:2].tolist())


def test_a_whole_study_that_is_too_small_is_only_counted(tmp_path):
    published(pv.validate, validation_plan(characteristics=["age"]), trial(3), tmp_path)
    results = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert (
        not list(small_groups_described(results, 10)) and not results["analyses"]["sample"]["characteristics"]
    )
    models = pv.model(model_plan(), trial(9), out=tmp_path / "models")
    assert len(models.parameters) and models.parameters["estimate"].isna().all()
    assert models.observed["mean"].isna().all() and models.differences["estimate"].isna().all()


@pytest.mark.parametrize("model", ["MMRM", "S-CV"])
@pytest.mark.parametrize(
    ("rare", "withheld"),
    [
        ("Zug", {"site[T.Zug]"}),
        ("Bern", {"Intercept", "site[T.Graz]", "site[T.Lund]", "site[T.Oslo]"}),  # the reference
    ],
)
def test_the_estimates_of_a_rare_level_are_withheld(model, rare, withheld):
    frame = trial()
    frame.loc[frame["patient"] < 2, "site"] = rare
    plan = model_plan(models=[{"model": model, "terms": "week * arm + site + age"}])
    results = pv.model(plan, frame)
    told = results.parameters.set_index("parameter")["estimate"]
    assert set(told.index[told.isna()]) == withheld and "withheld" in results.notes[-1]
    whole = pv.model(plan | {"fewest_patients": 1}, frame).parameters.set_index("parameter")["estimate"]
    assert whole.notna().all() and told.dropna().equals(whole[told.notna()])


def test_a_small_arm_has_no_means_and_no_difference(tmp_path):
    frame = trial()
    frame.loc[frame["patient"] < 3, "arm"] = "Open"
    plan = model_plan()
    plan["models"].append({"model": "S-CV", "drug": "offset"})
    published(pv.model, plan, frame, tmp_path)
    results = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert not list(small_groups_described(results, 10))
    for analysis, table in [("treatment", "differences"), ("mmrm", "ls_means"), ("models", "parameters")]:
        for row in results["analyses"][analysis][table]:
            assert (row["estimate"] is None) == ("Open" in str(row)), row


def test_the_printed_plan_keeps_other_values_and_no_comment():
    plan = yaml.safe_load(
        "data: {exclude: {MRN: [P-17], site: Oslo}, note: all but p-17}  # P-19 left\n"
        "populations: {Some: {MRN: P-16, site: Lund}}\nheld_out: {MRN: [P-15]}\n"
    )
    text = plan_text(plan, lambda column: column == "MRN")
    assert "Oslo" in text and "Lund" in text and "-1" not in text


def test_columns_are_judged_by_their_values():
    frame = trial()
    sparse = frame["who"].where(frame["patient"] < 3, "unknown")
    assert all(singles_out(values, frame["who"]) for values in (frame["who"], frame["patient"], sparse))
    assert not any(singles_out(frame[name], frame["who"]) for name in ("arm", "site", "age", "visit", "pgic"))
    assert numbers_the_patients(pd.Series(range(1001, 1100))) and not numbers_the_patients(frame["age"])
    assert mentions("All but s003", ["S003"]) and not mentions("S0031, cohort 12", ["S003", 12])


def roles_of(name, values):
    """Each part of a plan that can name a column's values."""
    keyed = {str(value): k % 2 for k, value in enumerate(values)}
    return [
        {"data": {"where_any": {name: values[:9], "site": ["Oslo", "Lund"]}}},
        {"data": {"exclude": {name: values[:1]}, "may_be_absent": {name: values[:1]}}},
        {"data": {"levels": {name: values}}, "characteristics": [name]},
        {"data": {"missing": {name: values[:2]}}, "characteristics": [name]},
        {"data": {"labels": {name: keyed}}, "characteristics": [name]},
        {"known_groups": {name: {"order": values}}},
        {"irt": {"dif": [name], "max_factors": 1, "structure": "unidimensional"}},
    ]


@pytest.mark.parametrize("role", range(7))
def test_no_part_of_a_plan_prints_an_identifier(role, tmp_path):
    frame = trial(28, role)
    frame["code"] = frame["patient"].map(IDENTIFIERS["text"])
    values = frame["code"].unique().tolist()
    text = published(pv.validate, validation_plan(**roles_of("code", values)[role]), frame, tmp_path)
    assert not found(text, [*values, *frame["who"]])


def test_a_number_that_two_patients_share_has_no_quantiles(tmp_path):
    frame = trial().assign(household=lambda rows: 8_641_000 + 7 * (rows["patient"] // 2) ** 2)
    text = published(pv.validate, validation_plan(characteristics=["household"]), frame, tmp_path)
    assert not any(str(value) in text for value in frame["household"].unique())


def test_the_missing_codes_of_a_measure_are_printed():
    plan = {"data": {"missing": {"crp": [999, -8, "ND"], "MRN": ["P-17"]}}}
    assert yaml.safe_load(plan_text(plan, lambda column: True))["data"]["missing"] == {
        "crp": [999, -8, "ND"],
        "MRN": "(withheld)",
    }


def test_too_many_known_groups_stop_the_run_before_any_fit(monkeypatch):
    monkeypatch.setattr(
        "psychoval.workflows.validate.analyses.item_models.analysis.calibrate",
        lambda *_, **__: pytest.fail("fitted"),
    )
    with pytest.raises(pv.DataError, match="too many for known groups"):
        pv.validate(validation_plan(known_groups={"patient": {"higher_is": "worse"}}, irt={}), trial())
