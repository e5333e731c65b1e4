import pytest

from psychoval.report.numbers import count, interval, number, p_value, percent


@pytest.mark.parametrize(
    ("value", "decimals", "text"),
    [
        (0.5, 0, "1"),
        (2.5, 0, "3"),
        (-2.5, 0, "-3"),
        (0.125, 2, "0.13"),
        (1.005, 2, "1.01"),
        (1.00499, 2, "1.00"),
        (-0.004, 2, "0.00"),
        (1e-9, 8, "0.00000000"),
        (1.5e300, 2, "1.50e+300"),
        (float("-inf"), 2, "-∞"),
        (float("nan"), 2, "–"),
        (None, 2, "–"),
    ],
)
def test_halves_round_away_from_zero(value, decimals, text):
    assert number(value, decimals) == text


def test_other_formats():
    assert [percent(1 / 16), percent(0.285, 0), count(45635)] == ["6.3%", "29%", "45,635"]
    assert [p_value(p) for p in (0.00099, 0.001, 0.0445, None)] == ["<0.001", "0.001", "0.045", "–"]
    assert interval(1, -0.25, 2, 1) == "1.0 (-0.3, 2.0)"
