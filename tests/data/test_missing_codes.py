"""The rule for undeclared codes. benchmarks/missing_codes.py has its rates."""

import numpy as np
import pytest

from psychoval.data.missing_codes import suspect_codes

SCALES = {
    "rating": lambda rng: rng.binomial(10, rng.beta(2, 2, 300)),
    "coarse 0-100": lambda rng: np.round(rng.binomial(16, rng.beta(2, 2, 300)) * 6.25),
    "skewed": lambda rng: np.round(rng.lognormal(1, 1, 300), 1),
    "counts": lambda rng: rng.negative_binomial(1, 0.2, 300),
    "change": lambda rng: np.round(5 * rng.standard_t(6, 300)),
}


def test_clean_columns_seldom_stop():
    rng = np.random.default_rng(1)
    assert np.mean([bool(suspect_codes(draw(rng))) for draw in SCALES.values() for _ in range(200)]) <= 0.01


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        ("rating", [-8]),
        ("rating", [97, 99]),
        ("rating", [-9, 99]),
        ("rating", [-9, -8, -7]),
        ("rating", [66]),
        ("coarse 0-100", [-8]),
        ("coarse 0-100", [1000]),
        ("skewed", [999.9]),
        ("counts", [-99]),
        ("change", [-999, 888]),
    ],
)
def test_planted_codes_are_found_and_nothing_else(scale, codes):
    rng = np.random.default_rng(2)
    for _ in range(10):
        assert suspect_codes(np.append(SCALES[scale](rng), np.resize(codes, 15))) == codes


@pytest.mark.parametrize(
    "values",
    [
        [0, 10, 30, 100],
        [0, 54, 81],
        [-3, -2, -1, 0, 1, 2, 3],
        [0, 25, 50, 75, 100],
        [0, 50, 100, 400],
        [0, 1],
    ],
)
def test_doses_and_symmetric_ratings_are_no_codes(values):
    assert suspect_codes(np.repeat(values, 40)) == []


def test_a_nine_beside_a_lone_tick_is_a_code_unless_it_is_named():
    assert suspect_codes([1, 9] * 20) == [9]
    assert suspect_codes([1, 9] * 20, real=[9]) == []


def test_one_patients_repeated_value_counts_once():
    ages = np.repeat(np.append(np.arange(60) // 2 + 40, 77), 12)
    assert suspect_codes(ages) == [77]
    assert suspect_codes(ages, np.repeat(np.arange(61), 12)) == []


def test_a_planned_day_before_the_start_is_no_code():
    days = np.repeat([-7, 0, 7, 14, 28, 56], 30)
    assert suspect_codes(days, kind="time") == []
    assert suspect_codes(np.append(days, [999] * 5), kind="time") == [999]


def test_a_few_imputed_values_open_no_gap_and_hide_no_code():
    ratings = np.append(np.repeat(np.arange(1, 10), 110), [3.6, 4.83, 4.88, 6.18, 7.05, 7.43])
    assert suspect_codes(ratings) == suspect_codes(ratings, kind="rating") == []
    assert suspect_codes(np.append(ratings, [99.9] * 5 + [-9] * 5)) == [-9, 99.9]
