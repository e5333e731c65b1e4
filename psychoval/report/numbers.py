"""Numbers as a report prints them. Halves round away from zero, as in SAS."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import pandas as pd

NO_VALUE = "\u2013"
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def _rounded(value: Any, decimals: int, shift: int = 0, unit: str = "", grouping: str = "") -> str:
    if pd.isna(value):
        return NO_VALUE
    if math.isinf(value):
        return "\u221e" if value > 0 else "-\u221e"
    # At 14 digits a half that arithmetic left just short, such as 1.005, is a half again.
    exact = Decimal(f"{float(value):.14g}").scaleb(shift)
    rounded = exact.quantize(Decimal(1).scaleb(-decimals), context=_ROUNDING)
    if abs(rounded) >= 1e12:
        return f"{rounded:.2e}{unit}"
    return f"{rounded or abs(rounded):{grouping}f}{unit}"


def number(value: Any, decimals: int = 2) -> str:
    return _rounded(value, decimals)


def percent(share: Any, decimals: int = 1) -> str:
    return _rounded(share, decimals, shift=2, unit="%")


def count(value: Any) -> str:
    return _rounded(value, 0, grouping=",")


def p_value(p: Any) -> str:
    return "<0.001" if not pd.isna(p) and p < 0.001 else number(p, 3)


def interval(estimate: Any, low: Any, high: Any, decimals: int = 2) -> str:
    return f"{number(estimate, decimals)} ({number(low, decimals)}, {number(high, decimals)})"
