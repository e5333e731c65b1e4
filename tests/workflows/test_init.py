import re

import numpy as np
import pandas as pd
import pytest
import yaml

from psychoval import DataError, PlanError, validate
from psychoval.cli.main import run
from psychoval.data.plans.base import load_plan
from psychoval.workflows.draft.job import draft_plan
from psychoval.workflows.validate.loading import load_study
from psychoval.workflows.validate.plan import ValidationPlan


@pytest.fixture
def trial():
    rng = np.random.default_rng(2)
    answers = np.digitize(rng.normal(size=(120, 1)) + rng.normal(size=(120, 5)) / 2, [-1, 0, 1])
    visits = {"Patient ID": np.repeat(range(60), 2), "Visit": ["Week 12", "Week 2"] * 60}
    return pd.DataFrame(answers).add_prefix("q").assign(**visits, sex=rng.integers(2, size=120))


def drafted(table, tmp_path):
    table.to_csv(tmp_path / "my: data.csv", index=False)
    return yaml.safe_load(draft_plan(tmp_path / "my: data.csv"))


def test_the_draft_runs_once_its_direction_is_filled_in(trial, tmp_path):
    trial.loc[3, "q1"] = 99
    trial.to_csv(tmp_path / "trial.csv", index=False)
    path = tmp_path / "plans" / "plan.yaml"
    text = draft_plan(tmp_path / "trial.csv", path)
    with pytest.raises(PlanError, match="replace FILL_IN"):
        load_plan(path, ValidationPlan)
    path.write_text(text.replace("baseline: FILL_IN", "baseline: Week 2").replace("FILL_IN", "worse"))
    data = load_study(load_plan(path, ValidationPlan), None)
    assert data.visits == ("Week 2", "Week 12") and data.scores["total"].count() == 119
    with pytest.raises(PlanError, match="exists"):
        draft_plan(tmp_path / "trial.csv", path)


def test_what_cannot_be_guessed_is_left_to_fill_in(trial, tmp_path):
    trial = trial.assign(q2=3 - trial["q2"], q3=trial["q3"].astype(float)).replace({"Week 2": "Clinic"})
    trial.loc[0, "q3"] = 1.5
    plan = drafted(pd.concat([trial, trial.tail(1)]), tmp_path)
    keys = plan["data"] | plan["instrument"]
    blank = {key for key, value in keys.items() if value == "FILL_IN"}
    assert blank == {"visits", "repeats", "non_integer", "reversed", "higher_is"}


def test_answers_in_words_need_their_codes(trial, tmp_path):
    words = trial.filter(like="q").replace(dict(enumerate(["No", "Yes, a bit", "Yes", "Very"])))
    assert drafted(words, tmp_path)["instrument"]["labels"]["Yes, a bit"] == "FILL_IN"


@pytest.mark.parametrize(
    ("file", "items", "categories", "missing", "shape"),
    [
        ("nhs_knee_as_published.csv.gz", 12, "0-4", [9], "patterns"),
        ("cdisc_pilot/qs.csv.gz", 40, "0-1", [96], "layout"),
        ("bfi.csv", 25, "1-6", None, "file"),
    ],
)
def test_real_files(shared, file, items, categories, missing, shape):
    plan = yaml.safe_load(draft_plan(shared / "data" / file))
    instrument = plan["instrument"]
    assert (len(instrument["items"]), instrument["categories"]) == (items, categories)
    assert instrument.get("missing") == missing and shape in plan["data"]


def test_questions_as_headers_are_one_set_whatever_their_first_word(trial, tmp_path):
    starts = ["Do you", "Do you", "Do you", "Are you", "Would you"]
    questions = {f"q{k}": f"{start} feel {'very ' * k}low?" for k, start in enumerate(starts)}
    assert drafted(trial.rename(columns=questions), tmp_path)["instrument"]["items"] == [*questions.values()]


def test_one_row_an_item_without_a_standard_layout(trial, tmp_path):
    plan = drafted(
        trial.melt(["Patient ID", "Visit", "sex"], var_name="Question", value_name="Resp"), tmp_path
    )
    assert (plan["data"]["item"], plan["data"]["value"]) == ("Question", "Resp")
    assert "repeats" not in plan["data"] and plan["instrument"]["items"] == [f"q{k}" for k in range(5)]


def test_sites_that_reuse_numbers_are_not_told_to_drop_repeats(trial, tmp_path):
    pd.concat([trial.assign(site=1), trial.assign(site=2)]).to_csv(tmp_path / "a.csv", index=False)
    text = draft_plan(tmp_path / "a.csv")
    assert yaml.safe_load(text)["data"]["subject_within"] == "site" and "keep: first" not in text


def test_one_score_in_a_column_for_each_visit(tmp_path):
    totals = np.random.default_rng(3).integers(60, size=(80, 3))
    data = drafted(pd.DataFrame(totals, columns=["bdi.pre", "bdi.2m", "bdi.12m"]), tmp_path)["data"]
    assert data["visits"] == ["pre", "2m", "12m"] and data["patterns"]["2m"] == ["{}.2m"]


def test_imputed_values_do_not_make_the_top_of_a_scale_a_missing_code(tmp_path):
    answers = pd.DataFrame(np.random.default_rng(4).integers(1, 10, size=(900, 4)).astype(float))
    answers.iloc[:3] = [[7.05], [7.43], [4.9]] * np.ones(4)
    instrument = drafted(answers.add_prefix("q"), tmp_path)["instrument"]
    assert instrument["categories"] == "1-9" and "missing" not in instrument


def followed(file, tmp_path, extra="", **options):
    """The plan and its data, for a user who says only what a higher score means."""
    text = draft_plan(file, **options).replace("higher_is: FILL_IN  #", "higher_is: worse  #")
    (tmp_path / "plan.yaml").write_text(text + extra, encoding="utf-8")
    plan = load_plan(tmp_path / "plan.yaml", ValidationPlan)
    return plan, load_study(plan)


def saved(table, tmp_path, **options):
    table.to_csv(tmp_path / "d.csv", index=False, **options)
    return tmp_path / "d.csv"


ITEMS = tuple(f"q{k}" for k in range(5))


@pytest.mark.parametrize("seed", range(8))
def test_no_range_admits_a_planted_code_and_every_real_value_is_within(trial, tmp_path, seed):
    rng = np.random.default_rng(seed)
    clean = trial.replace({"Week 2": "Baseline"}).assign(
        pain=rng.integers(11, size=120),
        crp=rng.lognormal(1, 0.5, 120).round(1),
        pgic=rng.integers(1, 8, 120),
        age=np.repeat(rng.integers(40, 70, 60), 2),
        region=np.repeat(["North", "South"], 60),
    )
    name, code = ["pain", "crp", "pgic", "age"][seed % 4], rng.choice([-9, -99, 999, 888])
    extra = "characteristics: [pain, crp, pgic, age, region]\n"
    plan, _ = followed(saved(clean, tmp_path), tmp_path, extra)
    assert set(plan.data.ranges) >= {"pain", "crp", "pgic", "age"}
    assert plan.data.levels == {"region": ("North", "South")}
    file = saved(clean.assign(**{name: clean[name].mask(clean.index % 30 == 0, code)}), tmp_path)
    with pytest.raises(DataError, match=f"{code} of column '{name}' is outside its range"):
        followed(file, tmp_path, extra)
    text = (tmp_path / "plan.yaml").read_text()
    (tmp_path / "plan.yaml").write_text(re.sub(r"  # (missing:|  \w+: \[)", r"  \1", text))
    assert load_study(load_plan(tmp_path / "plan.yaml", ValidationPlan)).frame[name].isna().sum() == 4


@pytest.mark.parametrize("file", ["code_minus_8", "code_97_hides_99"])
def test_stored_codes_stay_outside_the_range(shared, file):
    assert yaml.safe_load(draft_plan(shared / "faults" / file / "d.csv"))["data"]["ranges"]["pain"] == [0, 10]


@pytest.mark.parametrize("patients", [6, 10, 60])
@pytest.mark.parametrize("visit", ["Visit", "Besuch"])
@pytest.mark.parametrize("subject", ["Patient ID", "Kennung"])
def test_no_identifier_is_in_the_draft(trial, tmp_path, patients, visit, subject):
    number = trial["Patient ID"]
    private = {
        "MRN": number + 48001,
        **{column: number.map(f"{column}{{}}x".format) for column in ("name", "street", "carer")},
        "born": (pd.Timestamp("1950-01-01") + pd.to_timedelta(41 * number, "D")).astype(str),
    }
    table = trial.assign(**private).head(2 * patients)
    table = table.assign(**{"Patient ID": "S" + number.astype(str) + "z"})
    text = draft_plan(saved(table.rename(columns={"Visit": visit, "Patient ID": subject}), tmp_path))
    assert "[q0, q1, q2, q3, q4" in text
    assert not [v for name in [*private, "Patient ID"] for v in table[name].astype(str) if v in text]


def test_dates_of_visits_are_not_listed(trial, tmp_path):
    dates = pd.date_range("2020-01-01", periods=120).astype(str)
    text = draft_plan(saved(trial.assign(Visit=dates), tmp_path))
    assert "visits: FILL_IN" in text and "2020-" not in text


def long(trial):
    table = trial.assign(total=trial[list(ITEMS)].sum(axis=1)).replace(
        {"Week 2": "Start", "Week 12": "Week 2"}
    )
    table = table.melt(["Patient ID", "Visit", "sex"]).rename(columns={"Patient ID": "USUBJID"})
    return table.assign(number=1 + (table["Visit"] != "Start"))


def test_adam_with_its_sdtm_columns_and_a_baseline_that_has_only_its_own_flag(trial, tmp_path):
    table = long(trial).rename(columns={"Visit": "AVISIT", "variable": "PARAMCD", "value": "AVAL"})
    first = table["AVISIT"] == "Start"
    table = table.assign(
        AVISITN=table["number"],
        VISIT=table["AVISIT"],
        QSTESTCD=table["PARAMCD"],
        QSSTRESN=table["AVAL"],
        ABLFL=np.where(first, "Y", ""),
        ANL01FL=np.where(first, "", "Y"),
        PARAMTYP=np.where(table["PARAMCD"] == "total", "DERIVED", ""),
    )
    unflagged = table[~first].assign(ANL01FL="", AVAL=0)
    plan, data = followed(saved(pd.concat([table, unflagged]), tmp_path), tmp_path)
    assert (plan.data.layout, plan.baseline, plan.instrument.items) == ("adam", "Start", ITEMS)
    assert data.visits == ("Start", "Week 2") and data.scores["total"].sum() == trial[list(ITEMS)].sum().sum()


@pytest.mark.parametrize("domain", ["QS", "RS", "FT"])
def test_sdtm_domains_without_their_derived_total(trial, tmp_path, domain):
    table = long(trial)
    table[f"{domain}DRVFL"] = np.where(table["variable"] == "total", "Y", "")
    names = {
        "Visit": "VISIT",
        "number": "VISITNUM",
        "variable": f"{domain}TESTCD",
        "value": f"{domain}STRESN",
    }
    table = table.replace({"variable": {"total": "q9"}}).rename(columns=names)
    plan, data = followed(saved(table, tmp_path), tmp_path)
    assert (plan.data.layout, plan.instrument.items, len(data.frame)) == ("sdtm", ITEMS, 120)
    assert "q9" in plan.data.ranges


def test_an_unmarked_total_is_no_item(trial, tmp_path):
    table = trial.assign(q_total=trial[list(ITEMS)].sum(axis=1))
    assert drafted(table, tmp_path)["instrument"]["items"] == list(ITEMS)


@pytest.mark.parametrize("opening", ["#", "# Study 12, made by hand, not final\n#", "C a remark\n", ""])
def test_nonmem_data_with_comments(trial, tmp_path, opening):
    table = long(trial).query("variable != 'total'")
    records = {"ID": table["USUBJID"], "TIME": table["number"] - 1, "ITEM": table["variable"].str[1]}
    text = pd.DataFrame(records).assign(DV=table["value"], MDV=0).to_csv(index=False)
    (tmp_path / "d.csv").write_text(f"{opening}{text}#99,0,1,55,0\nC98,0,1,55,0\n1,0,1,.,1\n")
    plan, data = followed(tmp_path / "d.csv", tmp_path)
    assert plan.data.layout == "nonmem" and data.scores["total"].count() == len(data.frame) == 120


@pytest.mark.parametrize("file", ["qualtrics.csv", "surveymonkey.csv"])
def test_survey_exports(shared, tmp_path, file):
    plan, data = followed(shared / "faults" / file, tmp_path, "characteristics: Age\n" * ("monkey" in file))
    assert plan.instrument.items == tuple(f"q0{k}" for k in range(1, 7)) and len(data.frame) == 60


def test_the_stored_derived_total_is_left_out(shared, tmp_path):
    plan, _ = followed(shared / "faults/derived_total_qs.csv", tmp_path)
    assert plan.instrument.items == tuple(f"PHQ040{k}" for k in range(1, 5))


def test_redcap_with_two_arms_and_a_repeating_form(trial, tmp_path):
    arm = (trial["Patient ID"] % 2 + 1).astype(str)
    events = trial["Visit"].map({"Week 2": "baseline_arm_", "Week 12": "week_12_arm_"}) + arm
    keys = pd.DataFrame({"study_no": trial["Patient ID"], "redcap_event_name": events})
    answers = keys.join(trial[list(ITEMS)]).assign(a_complete=[2, 0] * 60, b_complete=[2, 1] * 60)
    drugs = keys.assign(redcap_repeat_instrument="medication", redcap_repeat_instance=1)
    plan, data = followed(saved(pd.concat([answers, drugs]), tmp_path), tmp_path)
    assert (plan.instrument.items, data.visits) == (ITEMS, ("baseline", "week_12"))
    assert data.scores["total"].count() == len(data.frame) == 120


def test_a_member_of_a_transport_file(shared):
    with pytest.raises(DataError, match="QS, OTHER"):
        draft_plan(shared / "faults/two_members.xpt")
    assert yaml.safe_load(draft_plan(shared / "faults/two_members.xpt", sheet="QS"))["data"]["sheet"] == "QS"


@pytest.mark.parametrize("console", ["cp437", "cp932", "utf-16"])
def test_the_printed_draft_survives_any_code_page(trial, tmp_path, capsys, console):
    names = {name: f"ból {name} \\ \U0001f600" for name in ITEMS}
    table = trial.rename(columns=names).assign(site=np.repeat(["Łódź", "Kraków"], 60))
    assert run(["init", saved(table, tmp_path, encoding="gb18030"), "--encoding", "gb18030"]) == 0
    text = (
        capsys.readouterr()
        .out.replace("baseline: FILL_IN", "characteristics: site")
        .replace("FILL_IN", "worse")
    )
    (tmp_path / "plan.yaml").write_bytes(text.encode(console))
    plan = load_plan(tmp_path / "plan.yaml", ValidationPlan)
    assert plan.instrument.items == tuple(names.values())
    assert set(load_study(plan).frame["site"]) == {"Łódź", "Kraków"}


def test_a_draft_gives_a_whole_run(shared, tmp_path):
    followed(shared / "faults/second_id_column/d.csv", tmp_path, "characteristics: [age, sex]\nirt: false\n")
    assert "met" in set(validate(tmp_path / "plan.yaml").criteria["status"])
