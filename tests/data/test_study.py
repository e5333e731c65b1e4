import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from psychoval import DataError, Instrument, PlanError
from psychoval.data.study.source import DataPlan
from psychoval.data.study.table import load_data

WIDE = pd.DataFrame(
    {
        "id": ["01", "01", "02", "02", "03"],
        "when": ["Baseline", "Week 2", "Baseline", "Week 2", "Baseline"],
        "q1": [0, 1, 2, 2, 1],
        "q2": [1, 1, 0, 2, 2],
    }
)
TOTALS = [1, 2, 2, 4, 3]


def scale(**keys):
    return Instrument(items=["q1", "q2"], categories="0-2", **keys)


def load(table=WIDE, wanted=(), instrument=None, **keys):
    plan = DataPlan(**(keys if "layout" in keys else {"subject": "id", "visit": "when"} | keys))
    return load_data(plan, wanted, instrument or scale(), table)


def long(subject, visit, item, value):
    return WIDE.melt(["id", "when"], None, item, value).rename(columns={"id": subject, "when": visit})


def account(data, file="main"):
    lines = data.accounting.query("file == @file").set_index("rows")["n"].to_dict()
    assert sum(lines.values()) == 2 * lines["Read"]
    return lines


def totals(data):
    return data.scores["total"].tolist()


@given(st.permutations(range(10)))
def test_sdtm_in_any_row_order_equals_the_wide_table(order):
    data = load(long("USUBJID", "VISIT", "QSTESTCD", "QSSTRESN").iloc[list(order)], layout="sdtm")
    pd.testing.assert_frame_equal(data.frame, load().frame)


def test_item_codes_that_are_one_number_are_refused():
    table = long("USUBJID", "VISIT", "QSTESTCD", "QSSTRESN").replace({"q1": "3.1", "q2": "3.10"})
    with pytest.raises(DataError, match="the same number"):
        load(table, layout="sdtm", columns={"q1": "3.1", "q2": "3.10"}, repeats={"keep": "first"})


def test_adam_leaves_out_and_counts_imputed_and_unflagged_rows():
    rows = long("USUBJID", "AVISIT", "PARAMCD", "AVAL").assign(ANL01FL="Y", DTYPE="")
    carried = rows.query("USUBJID == '03'").assign(AVISIT="Week 2", DTYPE="LOCF")
    table = pd.concat([rows, carried, rows.head(3).assign(ANL01FL=""), rows.head(1).assign(PARAMCD="TOT")])
    data = load(table, layout="adam", where={"ANL01FL": "Y"})
    assert totals(data) == TOTALS
    assert list(account(data).values()) == [16, 2, 1, 3, 10]
    assert totals(load(table, layout="adam", where={"ANL01FL": "Y"}, imputed="keep")) == [*TOTALS, 3]


def test_nonmem_skips_doses_and_missing_observations(tmp_path):
    rows = [
        "#ID TIME ITEM DV MDV",
        "1 0 0 . 1",
        "1 0 1 2 0",
        "1 0 2 1 0",
        "1 10 1 0 0",
        "1 10 2 0 1",
        "1 2 1 1 0",
    ]
    (tmp_path / "data.dat").write_text("\n".join(rows))
    data = load_data(
        DataPlan(layout="nonmem", columns={"q1": 1, "q2": 2}), (), scale(), tmp_path / "data.dat"
    )
    assert data.visits == ("0", "2", "10")
    np.testing.assert_array_equal(data.frame[["q1", "q2"]], [[2, 1], [1, np.nan], [0, np.nan]])


def test_nonmem_skips_rows_that_are_commented_out():
    table = long("ID", "TIME", "ITEM", "DV").assign(C=["C", *"." * 9])
    assert account(load(table, layout="nonmem"))["Left out: commented out (C)"] == 1


def test_keys_may_be_an_index_and_identifiers_long_numbers():
    assert totals(load(WIDE.assign(id=WIDE["id"].astype(float) + 2e15).set_index(["id", "when"]))) == TOTALS


def test_one_row_a_patient_without_an_id():
    table = pd.DataFrame(
        {"pre_q1": [0, 2], "pre_q2": [1, 0], "post_q1": [1, 2], "post_q2": [1, 2], "age": [50, 60]}
    )
    plan = DataPlan(patterns={"Post": "post_{}", "Pre": "pre_{}"})
    data = load_data(plan, ["age"], scale(), table)
    assert (data.visits, totals(data)) == (("Pre", "Post"), TOTALS[:4])
    assert data.frame["age"].tolist() == [50, 50, 60, 60]
    with pytest.raises(PlanError, match="no column for the item 'q2' at Post"):
        load_data(plan, [], scale(), table.rename(columns={"post_q2": "post_q_2"}))


def test_joined_files_give_the_population_and_the_anchor():
    patients = pd.DataFrame({"id": [1, 2, 3, 4], "itt": ["Y", "Y", "N", "Y"], "arm": list("ABAB")})
    ratings = pd.DataFrame({"id": ["02", "09"], "when": "WEEK 2", "pgic": [6, 1]})
    files = {"main": WIDE, "adsl": patients, "anchor": ratings}
    data = load(files, ["arm", "pgic"], join={"adsl": {"where": {"itt": "Y"}}, "anchor": {}})
    assert data.frame["arm"].tolist() == list("AABB")
    np.testing.assert_array_equal(data.frame["pgic"], [np.nan, np.nan, np.nan, 6])
    assert [account(data, file)["Used"] for file in files] == [4, 2, 1]
    with pytest.raises(DataError, match="No row of .* matches"):
        load({"main": WIDE, "adsl": patients.assign(id=list("wxyz"))}, ["arm"], join={"adsl": {}})


def test_repeats_follow_the_stated_rule_or_stop():
    table = pd.concat([WIDE.assign(date="2024-03-09"), WIDE.head(1).assign(q1=2, date="2024-02-28")])
    with pytest.raises(DataError, match="subject 01, visit Baseline: rows 1, 6"):
        load(table)
    assert totals(load(table, repeats={"keep": "first", "by": "date"}))[0] == 3
    assert totals(load(table, repeats={"keep": "last", "by": "date"}))[0] == 1
    with pytest.raises(DataError, match="tie on date"):
        load(table.assign(date="2024-01-01"), repeats={"keep": "last", "by": "date"})


def test_labels_map_to_codes_in_any_spelling():
    table = WIDE.assign(q1=["never", "Some ", "OFTEN", "Often", 1])
    labels = {"Never": 0, "Some": 1, "Often": 2}
    assert totals(load(table, instrument=scale(labels=labels))) == TOTALS
    with pytest.raises(DataError, match="row 2.*Some.*labels"):
        load(table, instrument=scale(labels={"Never": 0, "Often": 2}))


def test_the_plan_says_what_becomes_of_a_non_integer():
    table = WIDE.assign(q1=[0.5, 1, 2, 2, 1])
    with pytest.raises(DataError, match="non_integer"):
        load(table)
    rounded = load(table, instrument=scale(non_integer="round"))
    assert totals(rounded)[0] == 2 and "rounded: 1 (q1 1)" in rounded.notes[0]
    assert np.isnan(totals(load(table, instrument=scale(non_integer="missing")))[0])


def test_a_diary_week_needs_its_minimum_of_days():
    table = pd.DataFrame(
        {"id": "a", "day": [-3, -2, -1, 5, 8, 9, 10], "q1": [0, 1, 2, 2, 1, 1, None], "q2": 1}
    )
    diary = {"day": "day", "weeks": {"Baseline": [-7, -1], "Week 2": [8, 14]}, "min_days": 3}
    data = load(table, visit=None, diary=diary)
    np.testing.assert_array_equal(totals(data), [2, np.nan])
    assert account(data)["Left out: a day outside the diary's weeks"] == 1


def test_a_visit_in_another_spelling_is_the_same_visit():
    table = WIDE.assign(when=["Baseline", "week  2", "BASELINE", "Week 2", "Baseline."])
    assert totals(load(table, visits=["Baseline", "Week 2"])) == TOTALS


@given(st.permutations(["Week 2", "Week 12", "Baseline"]))
def test_visits_are_in_time_order(names):
    assert load(WIDE.head(3).assign(when=names)).visits == ("Baseline", "Week 2", "Week 12")


def test_labelled_visits_are_in_the_order_of_their_labels(tmp_path):
    table = WIDE.head(3).assign(when=pd.Categorical(["Baseline", "Week 12", "Week 2"]))
    table.to_stata(tmp_path / "a.dta")
    assert load(tmp_path / "a.dta").visits == ("0", "2", "1")


def test_numbers_of_any_type_become_plain_ones():
    table = WIDE.assign(x=pd.array([1, 2, 3, 4, None]), y=np.float32(0.5), z=pd.array([7] * 5, "UInt8"))
    assert load(table, ["x", "y", "z"]).frame.dtypes.tolist()[-3:] == [float, float, np.int64]
    with pytest.raises(DataError, match="not UTF-8"):
        load(WIDE.assign(site=b"\xe9"))


def test_an_order_that_cannot_be_told_is_asked_for():
    with pytest.raises(PlanError, match="data: visits"):
        load(WIDE.replace({"Week 2": "Clinic"}))


def test_the_subject_column_is_no_item():
    with pytest.raises(PlanError, match="'id' is the subject column"):
        load(instrument=Instrument(items=["id", "q1"], categories="0-4"))


@pytest.mark.parametrize("column", ["id", "SUBJID", "alias"])
def test_the_account_names_no_subject(column):
    data = load(WIDE.assign(SUBJID=WIDE["id"]), exclude={column: "03"}, columns={"alias": "id"})
    assert account(data) == {"Read": 5, f"Left out: {column} is listed in the plan": 1, "Used": 4}


def test_one_patient_under_two_spellings_is_one_patient():
    data = load(WIDE.assign(id=["01", "1", "p2", "P2", "03"]))
    assert data.frame["subject"].nunique() == 3 and "case or leading zeros: 2" in data.notes[0]
    assert load(WIDE.assign(id=["a", "a", "A", "A", "b"])).frame["subject"].nunique() == 3


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a;b\n1,250;1\n2;2", 1.25),
        ("a;b\n1.250;1,5\n2;2", 1250),
        ("a;b\n1.250;1.5\n2;2", 1.25),
        ("a;b\n1.250;1\n2;2", None),
        ("a\tb\n1,250\t1\n2\t2", None),
        ("a,b\n1.250,1\n2,2", 1.25),
    ],
)
def test_a_decimal_mark_is_never_guessed(tmp_path, rows, expected):
    (path := tmp_path / "data.csv").write_text(rows)
    if expected:
        assert load_data(DataPlan(), files=path, numeric=["a"]).frame["a"][0] == expected
    else:
        with pytest.raises(DataError, match="row 2.*two different numbers"):
            load_data(DataPlan(), files=path, numeric=["a"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "keys", [{"visit": "day"}, {"diary": {"day": "day", "weeks": {"Baseline": [1, 7]}, "min_days": 1}}]
)
def test_two_hundred_items_load_without_warnings(keys):
    items = pd.DataFrame(np.eye(2, 200)).add_prefix("q")
    instrument = Instrument(items=list(items), categories="0-1", reversed=list(items))
    data = load_data(DataPlan(subject="id", **keys), (), instrument, items.assign(id=[1, 2], day=1))
    assert totals(data) == [199, 199]


def test_a_filter_on_a_joined_file_names_no_subject():
    files = {"main": WIDE, "adsl": pd.DataFrame({"id": ["01", "02", "03"], "SUBJID": [71, 72, 73]})}
    assert "73" not in str(account(load(files, join={"adsl": {}}, exclude={"SUBJID": 73})))


SITES = pd.concat([WIDE.assign(site="A"), WIDE.assign(site="B", q1=0)], ignore_index=True)


def test_sites_that_number_their_own_patients():
    with pytest.raises(DataError, match="add 'subject_within: site'"):
        load(SITES)
    data = load(SITES, subject_within="site")
    assert totals(data) == TOTALS + WIDE["q2"].tolist()
    assert list(data.frame["subject"].unique()) == ["A/01", "A/02", "A/03", "B/01", "B/02", "B/03"]
    assert totals(load(SITES, subject_within="site", exclude={"id": ["B/01", "B/02"]})) == [*TOTALS, 2]
    with pytest.raises(DataError, match="has no 'site'"):
        load(SITES.assign(site=SITES["site"].mask(SITES.index == 3)), subject_within="site")


def test_a_joined_file_is_matched_within_site(tmp_path):
    ages = pd.DataFrame({"site": list("BBBAAA"), "id": [1, 2, 3] * 2, "age": [41, 42, 43, 31, 32, 33]})
    ages.to_csv(tmp_path / "ages.csv", index=False)
    data = load(SITES, ["age"], subject_within="site", join={"ages": {"file": tmp_path / "ages.csv"}})
    assert data.frame.groupby("subject")["age"].first().tolist() == [31, 32, 33, 41, 42, 43]


@pytest.mark.parametrize("within", [[], ["site"]])
def test_rows_without_a_subject_can_be_left_out_as_the_message_says(within):
    table = WIDE.assign(site="A", id=WIDE["id"].mask(WIDE.index == 4))
    with pytest.raises(DataError, match='exclude: {id: ""}'):
        load(table, subject_within=within)
    assert totals(load(table, subject_within=within, exclude={"id": ""})) == TOTALS[:4]
