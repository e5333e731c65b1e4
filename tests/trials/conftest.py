from pathlib import Path

import pytest

import psychoval as pv

PLANS = Path(__file__).parents[2] / "reports" / "plans"


@pytest.fixture(scope="session")
def bank():
    """The first ten items of the shipped bank."""
    whole = pv.read_bank(PLANS / "motor_like_bank.csv")
    return whole.select(whole.names[:10])
