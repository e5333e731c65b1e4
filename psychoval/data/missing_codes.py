"""Values that look like an undeclared code for "no answer", and stand apart from the rest."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from psychoval.data.levels import label
from psychoval.data.privacy import patients_by_value
from psychoval.errors import DataError, listing
from psychoval.results import Floats, Ints

# benchmarks/missing_codes.py measures the false stops and the detection that these give.
MOST_APART = 12  # distinct values beyond a gap
TAIL = 20  # the outermost values, which show how fast the rest thin out
CHANCE = 0.003  # that real values lie so far out, and happen to look like a code
TAIL_EXPECTED = 8  # values, where none is seen
LIKERT_LEVELS = 7
MOST_FRACTIONS = 0.1  # of the values of a scale of whole numbers

Kind = Literal["measure", "rating", "time"]


@dataclass(frozen=True)
class _Tally:
    """Distinct values in ascending order, and how often each occurs."""

    values: Floats
    counts: Ints

    @classmethod
    def of(cls, numbers: Floats) -> "_Tally":
        places, values = pd.factorize(numbers, sort=True, size_hint=256)
        return cls(values, np.bincount(places + 1, minlength=len(values) + 1)[1:])

    def __getitem__(self, part: slice) -> "_Tally":
        return _Tally(self.values[part], self.counts[part])

    def mirrored(self) -> "_Tally":
        return _Tally(-self.values[::-1], self.counts[::-1])


def suspect_codes(
    values: ArrayLike, subjects: ArrayLike | None = None, real: Collection[float] = (), kind: Kind = "measure"
) -> list[float]:
    """The values of a column that look like codes for "no answer" and stand apart from the rest.

    Parameters
    ----------
    values : array of numbers
        NaN is passed over.
    subjects : array, optional
        Whose each value is. A patient's value then counts once, however many rows repeat it.
    real : collection of numbers
        Values that are known to be no codes.
    kind : {"measure", "rating", "time"}
        In a rating, such as an anchor, each value is a category, and one empty level sets a 9 apart.
        Planned times lie apart by design, so only the plainest codes count, such as 99 and 888.

    Returns
    -------
    list of float
        In ascending order; empty for a clean column.
    """
    numbers = np.asarray(values, dtype=float)
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    tally = _Tally.of(numbers)
    if (stray := _stray_fractions(tally)).size:
        numbers = np.where(np.isin(numbers, stray), np.nan, numbers)
        tally = _Tally.of(numbers)
    splits = _splits(tally, real)
    if splits and subjects is not None:
        patients = patients_by_value(numbers, subjects).sort_index()
        tally = _Tally(patients.index.to_numpy(), patients.to_numpy())
    found: set[float] = set()
    if len(tally.values) == 2 and (answer := np.isin(tally.values, (0, 1))).sum() == 1:  # ticked, or else 9
        found.update(value for value in tally.values[~answer].tolist() if _coincidence(value) <= 0.1)
        found.difference_update(real)
    for low, high in splits:
        rest = tally[low:high]
        sides = [(side, sign) for side, sign in ((tally[:low], -1), (tally[high:], 1)) if side.values.size]
        codes = [_codes_beyond(rest, side, sign, real, kind == "rating") for side, sign in sides]
        if all(codes):
            found.update(*codes)
    return sorted(code for code in found if kind != "time" or _coincidence(code) < 0.05)


def refuse_codes(name: str, codes: Collection[float], if_missing: str, if_real: str) -> None:
    """Stop at what `suspect_codes` found, with the caller's two remedies."""
    if codes:
        raise DataError(
            f"'{name}' has the value {listing(map(label, codes))}, which looks like a code for 'no answer' "
            f"and stands apart from the rest. If it is one, {if_missing}. If it is real, {if_real}."
        )


def _stray_fractions(tally: _Tally) -> Floats:
    """The few imputed or prorated values among whole numbers, beside which each step looks like a gap."""
    fractions = tally.values % 1 != 0
    if tally.counts[fractions].sum() > MOST_FRACTIONS * tally.counts.sum():
        return np.empty(0)
    return np.array([value for value in tally.values[fractions].tolist() if _coincidence(value) == 1])


def _splits(tally: _Tally, real: Collection[float]) -> list[tuple[int, int]]:
    """Where the rest may start and end. Both ends are tried together: one code can hide another."""
    values, size = tally.values, len(tally.values)
    if size < 3:
        return []
    gaps = np.diff(values)
    wide = gaps > 1.5 * min(gaps.min(), 1)
    wide |= (values[:-1] < 0) & (values[1:] >= 0)

    def could_be_code(k: int) -> bool:
        value = float(values[k])
        whole = value.is_integer() and (value < 0 or tally.counts[k] >= 3 or value % 100 == 0) and value != 0
        return value not in real and (whole or _coincidence(value) < 1)

    reach = range(1, min(MOST_APART, size - 2) + 1)
    first = next((k for k in reach if could_be_code(k - 1)), size)
    last = next((k for k in reach if could_be_code(size - k)), size)
    lows = [0, *(k for k in reach if k >= first and wide[k - 1])]
    highs = [size, *(size - k for k in reach if k >= last and wide[-k])]
    return [(low, high) for low, high in product(lows, highs) if 2 <= high - low < size]


def _coincidence(value: float) -> float:
    """Roughly the share of real numbers of its size that look as much like a code; 1 if it looks like none.

    Codes are written to be out of reach: all nines, one digit repeated, or just short of a power of ten.
    """
    text = label(abs(value))
    digits = text.replace(".", "")
    if re.fullmatch(r"9+(\.9+)?", text):
        return 0.1 if text == "9" else 2 * 0.1 ** len(digits)
    if text in ("7", "8"):
        return 0.25
    if value < 0 and len(text) == 1:
        return 0.5
    if re.fullmatch(r"([2-8])\1|(\d)\2\2+|9[1-8]|99+\d", text):
        return 10 * 0.1 ** len(digits) * (1 if len(digits) == 2 else 2)
    return 1.0


def _codes_beyond(
    rest: _Tally, side: _Tally, sign: int, real: Collection[float], rating: bool
) -> list[float]:
    """The codes among the values above the rest (`sign` 1) or below it (-1), if those stand apart."""
    wrong_sign = sign < 0 and side.values[-1] < 0 <= rest.values[0]
    inner, outer = (rest, side) if sign > 0 else (rest.mirrored(), side.mirrored())
    gap, span = outer.values[0] - inner.values[-1], inner.values[-1] - inner.values[0]
    chances = np.array([_coincidence(value) for value in side.values.tolist()])
    if wrong_sign:
        repeated = (side.values % 1 == 0) & (side.counts >= 3)
        chances = np.where((chances < 1) | repeated, np.minimum(chances, 0.4) / 10, 1)
    elif sign < 0:  # a code of the scale's own sign is seldom chosen below it
        chances = np.where(gap > 0.3 * abs(rest.values[0]), np.minimum(chances * 5, 1), np.ones_like(chances))
    whole_scale = len(rest.values) >= 5
    if whole_scale and outer.values[0] > 2 * abs(inner.values[-1]) and gap > 1.5 * span:
        # Far beyond a whole scale, a pile of a round number looks like a code, and so do whole hundreds.
        piles = ((side.values % 5 == 0) & (side.counts >= 3)) | (side.values % 100 == 0)
        chances = np.where(piles, np.minimum(chances, 0.9), chances)
    codes = (chances < 1) & ~np.isin(side.values, list(real))
    if side.counts[codes].sum() < 2 / 3 * side.counts.sum():
        return []
    # A distant 999 says nothing of a 94 just beyond the rest: the nearest values must stand apart themselves.
    nearest = codes & (np.abs(side.values - sign * outer.values[0]) <= max(gap, 2))
    if not nearest.any():
        return []
    found, count = side.values[codes].tolist(), int(side.counts[nearest].max())
    step = 1.0 if (inner.values[-TAIL:] % 1 == 0).all() else min(np.diff(inner.values[-TAIL:]).min(), 1.0)
    if wrong_sign and gap <= 1 and side.values[-1] == -1:
        return found if _ends_abruptly(rest, side) else []
    usual = wrong_sign and all(_coincidence(value) <= 0.25 for value in side.values.tolist())
    if usual and whole_scale and side.counts.sum() >= 3:
        return found  # such as -8 or -99, and nothing else, below a scale that is never negative
    # Doses and planned times have gaps of their own, and a long run of values is more of the scale.
    own_gap = np.diff(inner.values[-5:])[inner.counts[-5:][1:] >= 3].max(initial=step)
    if gap < (4 * own_gap if own_gap > 1.5 * step else 1.5 * step) or gap < len(side.values) * step:
        return []
    if rating and span < LIKERT_LEVELS and chances[nearest].min() <= 0.1:
        return found
    chance = _chance_of_gap(inner, outer.values[0], count, step)
    return found if chance < 0.3 and chance * chances[nearest].min() < CHANCE else []


def _ends_abruptly(rest: _Tally, below: _Tally) -> bool:
    """Codes of -1, -2 leave no gap below a scale from 0. But so many real values would have a tail."""
    lowest, count = below.values[0], below.counts[0]
    beside = (
        below.counts[below.values == lowest + 1].sum() + (lowest == -1) * rest.counts[rest.values < 1].sum()
    )
    lopsided = rest.values[-1] >= -3 * lowest  # unlike a rating from -3 to 3
    return bool(lopsided and count >= 3 and count**2 > TAIL_EXPECTED * max(beside, 1))


def _chance_of_gap(rest: _Tally, beyond: float, count: int, step: float) -> float:
    """That `count` more values all lie as far out as `beyond`, if the rest's tail falls off as a power.

    On the log scale such a tail is exponential, so a gap over the earlier spacings has an F distribution.
    """
    size = int(min(TAIL, max(rest.counts.sum() // 2, 1)))
    outermost = rest.mirrored()[: size + 1]
    # Tied values are spread over the step that they were rounded to.
    spread = [
        -value + step * (0.5 - np.arange(1, min(n, size + 1) + 1) / (n + 1))
        for value, n in zip(outermost.values, outermost.counts, strict=True)
    ]
    origin = rest.values[0] - step
    tail = np.log(np.concatenate(spread)[: size + 1] - origin)
    gap = np.log(beyond - step / 2 - origin) - np.log(rest.values[-1] + step / 2 - origin)
    return float((1 + count * gap / (tail[:-1] - tail[-1]).sum()) ** -size)


def stray_code(values: Floats, item: int) -> float | None:
    """In an item: a negative value, or a 7 to 9, that is apart from the answers or out of their order."""
    column = values[:, item]
    seen, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    steps = np.diff(seen)
    for gap in np.flatnonzero(steps > steps.min(initial=np.inf)):
        below, above = seen[gap : gap + 2]
        for code, count, usual in (
            (below, counts[: gap + 1].sum(), below < 0 <= above),
            (above, counts[gap + 1 :].sum(), above >= 7 and seen[-1] <= 9),
        ):
            # A sparse real scale has gaps too, but next to few answers, and other items fill them.
            apart = count * (steps[gap] - 1) >= 20 and steps[gap] > 3
            if usual and (apart or not ((values > below) & (values < above)).any()):
                return float(code)
    if seen[0] == -1 and seen[-1] > 1 and values.shape[1] > 2:
        # Were -1 the lowest answer, those who gave it would be lower on the other items than those at 0.
        others = np.delete(values[:20_000], item, axis=1)
        rest = pd.DataFrame(others).where(others >= 0).mean(axis=1).groupby(column[:20_000])
        means, errors = rest.mean().reindex([-1, 0]), rest.sem().reindex([-1, 0])
        if means[-1] - means[0] > 3.5 * np.hypot(*errors):
            return -1
    return None
