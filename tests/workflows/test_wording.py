"""Items' wording and answers' labels, from the plan or the file to the report."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import psychoval as pv
from psychoval.data.study.source import DataPlan
from psychoval.data.study.table import load_data

QUESTIONS = {"q1": "Müde beim Gehen?", "q2": "Pain <b>at</b> $5 a $night", "q3": "Stiff in the morning"}
ANSWERS = {0: "Never", 1: "Sometimes", 2: "Très souvent"}
INSTRUMENT = {"items": list(QUESTIONS), "categories": "0-2"}


@pytest.fixture
def answers():
    rng = np.random.default_rng(0)
    codes = np.digitize(rng.normal(size=(120, 1)) + rng.normal(size=(120, 3)), [-0.7, 0.7])
    return pd.DataFrame(codes * 1.0, columns=list(QUESTIONS))


def wording(file, data=None, **keys):
    return load_data(DataPlan(**data or {}), (), pv.Instrument(**INSTRUMENT | keys), file).wording


@pytest.mark.parametrize(("suffix", "kind"), [("sav", "sav"), ("dta", "dta"), ("xpt", "xport")])
def test_from_a_statistical_file(answers, tmp_path, suffix, kind):
    labels = {} if kind == "xport" else {"variable_value_labels": dict.fromkeys(QUESTIONS, ANSWERS)}
    file = tmp_path / f"d.{suffix}"
    getattr(pyreadstat, f"write_{kind}")(answers, str(file), column_labels=QUESTIONS, **labels)
    found = wording(file, wording={"q3": "The plan's"}, item_labels={"q3": {"Not once": 0}})
    assert found.questions == QUESTIONS | {"q3": "The plan's"}
    assert found.answers["q3"][0] == "Not once"
    assert found.answers.get("q1") == (ANSWERS if labels else None)


@pytest.mark.parametrize(
    ("layout", "columns"),
    [("sdtm", "VISIT QSTESTCD QSSTRESN QSTEST QSORRES"), ("adam", "AVISIT PARAMCD AVAL PARAM AVALC")],
)
def test_from_cdisc_but_never_free_text(answers, layout, columns):
    visit, item, value, question, answer = columns.split()
    rows = answers.reset_index(names="USUBJID").melt("USUBJID", var_name=item, value_name=value)
    rows = rows.assign(
        **{visit: "Baseline", question: rows[item].map(QUESTIONS), answer: rows[value].map(ANSWERS)}
    )
    rows.loc[(rows[item] == "q2") & (rows[value] == 2), answer] = "said by " + rows["USUBJID"].astype(str)
    found = wording(rows, {"layout": layout})
    assert found.questions == QUESTIONS
    assert (found.answers["q1"], found.answers.get("q2")) == (ANSWERS, None)


def test_from_qualtrics_and_dataset_json(answers, tmp_path):
    header = [list(QUESTIONS), QUESTIONS.values(), [json.dumps({"ImportId": name}) for name in QUESTIONS]]
    rows = pd.DataFrame([*map(list, header), *answers.to_numpy().tolist()])
    rows.to_csv(tmp_path / "d.csv", header=False, index=False)
    columns = [{"name": name, "label": text, "dataType": "float"} for name, text in QUESTIONS.items()]
    (tmp_path / "d.json").write_text(json.dumps({"columns": columns, "rows": answers.to_numpy().tolist()}))
    assert wording(tmp_path / "d.csv").questions == wording(tmp_path / "d.json").questions == QUESTIONS


def test_tables_and_figures_use_them_and_stored_tables_keep_the_names(answers):
    labels = {text: code for code, text in ANSWERS.items()}
    plan = {
        "instrument": INSTRUMENT | {"wording": QUESTIONS, "labels": labels},
        "irt": {"structure": "unidimensional"},
    }
    blocks = {getattr(block, "name", ""): block for block in pv.validate(plan, answers).blocks}
    assert blocks["items"].frame["wording"].tolist() == list(QUESTIONS.values())
    assert blocks["responses"].columns[-1].label == "2 (Très souvent)"
    assert blocks["item_total"].printed["item"].tolist() == [f"{k}: {text}" for k, text in QUESTIONS.items()]
    assert blocks["item_total"].frame["item"].tolist() == list(QUESTIONS)
    assert blocks["trace_lines"].draw().axes[0].texts[0].get_text() == "q1: Müde beim Gehen?"
