import numpy as np
import pandas as pd
import pytest

from psychoval import Instrument

ANSWERS = pd.DataFrame({"a": [1, 5, 9, 9], "b": [1, 2, 2, 9], "c": [0, 2, 1, 2]})


@pytest.mark.parametrize(
    ("scoring", "totals"),
    [
        ({}, [6, 11, np.nan, np.nan]),
        ({"max_missing": 1}, [6, 11, 2 + 10 * 4 / 6, np.nan]),
        ({"method": "mean"}, [2, 11 / 3, np.nan, np.nan]),
        ({"method": "linear", "range": [100, 0], "min_answered": 0.3}, [60, 10, 100 / 3, 0]),
    ],
)
def test_scoring_rules(scoring, totals):
    instrument = Instrument(
        items=["a", "b", "c"],
        categories="1-5",
        item_categories={"c": "0-2"},
        reversed="b",
        missing=9,
        scoring=scoring,
    )
    np.testing.assert_allclose(instrument.score(ANSWERS)["total"], totals)


def test_a_domain_may_have_its_own_rule():
    instrument = Instrument(
        items=["a", "b", "c"],
        categories="0-9",
        domains={"first": ["a", "b"]},
        domain_scoring={"first": {"method": "mean"}},
    )
    assert instrument.score(ANSWERS).iloc[1].to_dict() == {"total": 9, "first": 3.5}
    assert instrument.score_range("first") == (0, 9)


def test_a_short_domain_is_not_scored_from_one_answer():
    items = [f"q{k}" for k in range(10)]
    instrument = Instrument(
        items=items, categories="0-4", domains={"short": items[:4]}, scoring={"max_missing": 3}
    )
    answers = pd.DataFrame([[None] * 3 + [2] * 7, [None] * 2 + [2] * 8], columns=items, dtype=float)
    assert instrument.score(answers).fillna(-1).to_numpy().tolist() == [[20, -1], [20, 8]]
