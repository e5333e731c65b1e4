import numpy as np
import pandas as pd
import pytest

import psychoval as pv
from psychoval.longitudinal.formulas import parse_terms, split_formula


@pytest.mark.parametrize(
    "terms",
    [
        "print(1)",
        "I(print('x'))",
        "{print(1)}",
        "np.log(time)",
        "I(time.mean())",
        "I(time[0])",
        "I((lambda: 1)())",
        "I([x for x in time])",
        "I(f'{time}')",
        "I(time == f'{print(1)}')",
        "I('a' * 100)",
        "C(arm, contr.sum)",
        "log(time, out=time)",
        "Q('time')",
        "I(9 ** 9 ** 9)",
        "I(time ** time)",
        "poly(time, 5000)",
        "(a + b) ** 30",
        "I(arm == '`' + print(1) + '`')",
        "time + (1 | subject)",
        "time +* 2",
        "x + " * 400 + "x",
    ],
)
def test_anything_but_the_safe_grammar_is_refused(terms, capsys):
    with pytest.raises(pv.PlanError):
        parse_terms(terms)
    assert capsys.readouterr().out == ""


def test_the_safe_grammar_gives_the_expected_columns():
    frame = pd.DataFrame(
        {"time": [0.0, 1, 4], "my dose": [1.0, 2, 3], "arm": pd.Categorical(["a", "b", "a"])}
    )
    terms = parse_terms(
        "0 + sqrt(time) + I(time ** 2) + log(`my dose`) + minimum(time, 2) + I(arm == 'b'):time"
    )
    assert set(terms.variables) == {"time", "my dose", "arm"}
    expected = [[0, 1, 2], [0, 1, 16], np.log([1, 2, 3]), [0, 1, 2], [0, 1, 0]]
    assert np.allclose(terms.encode(frame).matrix(frame).T, expected)


def test_new_rows_are_encoded_as_the_first_were():
    frame = pd.DataFrame({"age": [50.0, 60, 70], "site": [1, 2, 3]})
    encoding = parse_terms("center(age) + C(site)").encode(frame)
    assert encoding.matrix(frame.iloc[2:]).tolist() == [[1, 10, 0, 1]]
    with pytest.raises(pv.DataError):
        encoding.matrix(frame.assign(site=9))


def test_the_response_is_one_column():
    assert split_formula("`HAM-D total` ~ week")[0] == "HAM-D total"
    for formula in ("log(score) ~ week", "week", "~ week"):
        with pytest.raises(pv.PlanError):
            split_formula(formula)
