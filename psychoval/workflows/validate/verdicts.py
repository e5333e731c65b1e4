"""Verdicts: on one row of results, and on a property as the summary states it."""

import builtins
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from psychoval.errors import listing
from psychoval.report.document import Column
from psychoval.report.numbers import number
from psychoval.report.prose import in_a_sentence, joined

Row = dict[str, Any]
MET, NOT_MET, NOT_EVALUABLE = "met", "not met", "not evaluable"
MOST_LISTED, SMALL_GROUP = 3, 200
MINOR, MAIN, DECISIVE = "minor", "main", "decisive"  # a criterion's weight in the conclusion


def verdict(met: Any, doubt: str = "", reason: str = "") -> Row:
    """Every status is decided here. With a `doubt`, nothing reads "met"."""
    if met and doubt:
        return not_evaluable(doubt)
    return {"status": MET if met else NOT_MET, "reason": reason}


def within(estimate: float, low: float, high: float = np.inf, doubt: str = "") -> Row:
    """The verdict on an estimate. One that misses a bound only before rounding says so."""
    met = low <= round(estimate, 12) <= high
    narrow = not met and low - 0.005 <= estimate <= high + 0.005
    return verdict(met, doubt) | ({"reason": f"unrounded: {estimate:.4f}"} if narrow else {})


def not_evaluable(reason: object) -> Row:
    return {"status": NOT_EVALUABLE, "reason": str(reason)}


@dataclass(frozen=True)
class Criterion:
    """One row of the summary. Its status and reason are a verdict: `Criterion(..., **verdict(met))`."""

    property: str
    criterion: str
    result: str = ""
    _: KW_ONLY
    status: str
    reason: str  # why it is not evaluable, or what the reader must know beside the result
    # The rest serve the conclusion.
    bears_on: str = ""  # its measurement property, if not its analysis's
    weight: str = MAIN
    words: str = ""  # the result as a clause
    excused: bool = False  # it is not met, but the study's design leaves that without meaning
    caveat: str | None = None  # what it left untested; by default that is read from the reason
    shortfall: str = ""  # the words for where it is not met
    visits_met: float = 0  # of one that is not met, the share of the visits at which it is
    reserve: str = ""  # though it is met, a reservation that the conclusion must state
    patients: int = 0  # the most that a row of it has; 0 if they are not counted

    def worded(self, words: str, weight: str | None = None, **more: Any) -> "Criterion":
        """`words` must hold whether or not it is met, unless the caller has looked."""
        row = replace(self, weight=weight or self.weight, **more)
        return replace(row, words=words and words + row.shortfall)

    def excusing(self, why: str) -> "Criterion":
        return (
            replace(self, words=f"{self.words}; but {why}", excused=True) if self.status == NOT_MET else self
        )

    @builtins.property
    def untested(self) -> str:
        """The reason of one that is not met opens with the fault, and without words is given whole."""
        if self.caveat is not None:
            return self.caveat
        return self.reason if self.status == MET else self.reason.partition(". ")[2] * bool(self.words)

    def doubted(self, doubt: str) -> "Criterion":
        return replace(self, **verdict(True, doubt, self.reason)) if self.status == MET else self


def distrusted(criteria: Iterable[Criterion], problems: Sequence[str]) -> list[Criterion]:
    """Criteria built on a fit with these problems: none of them may read "met"."""
    doubt = f"It rests on a fit that can't be trusted. {' '.join(problems)}" if problems else ""
    return [criterion.doubted(doubt) for criterion in criteria]


def combined(
    property: str, criterion: str, rows: pd.DataFrame, result: str, place: str = "visit"
) -> Criterion:
    """One criterion from a row for each visit, or each item."""
    failed, skipped = (rows[rows["status"] == status] for status in (NOT_MET, NOT_EVALUABLE))
    at = "at" if place == "visit" else "for"
    notes = []
    if len(failed) > 0 and (len(failed) < len(rows) or place != "visit"):
        notes.append(f"Not met {at} {listing(failed[place], 6)}.")
    for reason, own in failed[failed["reason"] != ""].groupby("reason", sort=False):
        where = "" if len(own) == len(failed) else f" {at} {listing(own[place], 6)}"
        notes.append(f"{reason[0].upper()}{reason[1:]}{where}.")
    faults = len(notes)
    for reason, own in list(skipped.groupby("reason", sort=False))[:MOST_LISTED]:
        where = "" if len(own) == len(rows) else f" {at} {listing(own[place], 6)}"
        notes.append(f"Not evaluable{where} ({reason}).")
    # A visit may be too small to judge, but a criterion for every item holds only if each was judged.
    unjudged = len(skipped) == len(rows) if place == "visit" else len(skipped)
    said = " ".join(notes)
    judged = rows[rows["status"] != NOT_EVALUABLE]
    where = f" {at} {joined(failed[place], 4)}" * (len(failed) < len(judged) or place != "visit")
    misses = "before rounding just misses" if failed["reason"].str.startswith("unrounded").all() else "misses"
    return Criterion(
        property,
        criterion,
        result,
        **verdict(failed.empty, said if unjudged else "", said),
        caveat=" ".join(notes[faults:]),
        shortfall=f", which {misses} the criterion{where} ({in_a_sentence(criterion)})" * (len(failed) > 0),
        visits_met=1 - len(failed) / len(judged) if place == "visit" and len(judged) else 0,
        patients=int(judged["n"].max()) if "n" in rows and len(judged) else 0,
    )


def over_visits(
    property: str,
    criterion: str,
    rows: pd.DataFrame,
    show: Callable[[pd.DataFrame], str] = lambda own: span(own["estimate"]),
    key: str = "estimate",
) -> Criterion:
    """`show` words the results of one visit, or of many."""
    found = rows.dropna(subset=key)
    if len(found) > MOST_LISTED:
        result = f"{len(found)} visits: {show(found)}"
    else:
        result = "; ".join(f"{visit}: {show(own)}" for visit, own in found.groupby("visit", sort=False))
    return combined(property, criterion, rows, result)


def on_fit(row: Criterion, model: str, indices: Mapping[str, bool]) -> Criterion:
    """Words for a criterion of fit. `indices` tells of each, such as "CFI 0.97", whether it is in bounds."""
    within, beyond = ([index for index, met in indices.items() if met == side] for side in (True, False))
    words = f"{model} {'fits' if row.status == MET else 'does not fit'} ({', '.join(indices)})"
    if row.status != MET or not (within and beyond):
        return row.worded(words)
    # COSMIN asks for any one index, but one alone can pass a poor model.
    return row.worded(
        f"{model} fits by {joined(within)}, though not by {joined(beyond)}",
        caveat=". ".join(
            text for text in row.reason.split(". ") if not text.startswith("The indices disagree")
        ),
        reserve=f"{model} fits by one index only" if len(within) < len(beyond) else row.reserve,
    )


def on_power(sizes: pd.Series) -> str:
    """What it is worth that groups of these sizes showed no difference."""
    said = f"With {sizes.min()} patients in the smallest group, only a large difference would show."
    return said if sizes.min() < SMALL_GROUP else ""


def fields_of(result: Any) -> Row:
    return {field.name: getattr(result, field.name) for field in fields(result)}


def table(rows: Iterable[Row], columns: str | Sequence[str]) -> pd.DataFrame:
    """With the same columns whatever was evaluable."""
    names = columns.split() if isinstance(columns, str) else list(columns)
    frame = pd.DataFrame(list(rows), columns=names)
    words = [name for name in ("status", "reason") if name in names]
    return frame.assign(**{name: frame[name].astype(object).fillna("").astype(str) for name in words})


def span(values: pd.Series, show: Callable[[Any], str] = number) -> str:
    low, high = show(values.min()), show(values.max())
    return low if low == high else f"{low} to {high}"


def unevaluable(rows: pd.DataFrame) -> str:
    """The finding of a table without one result."""
    reasons = [reason for reason in dict.fromkeys(rows["reason"]) if reason]
    return f"Not evaluable ({'; '.join(reasons[:3])})."


def tally(rows: pd.DataFrame, name: Callable[[Any], str]) -> str:
    """How many rows meet their criterion, and which do not."""
    met, skipped = (int((rows["status"] == status).sum()) for status in (MET, NOT_EVALUABLE))
    failed = [name(row) for row in rows[rows["status"] == NOT_MET].itertuples()]
    if not met and not failed:
        return unevaluable(rows)
    judged = met + len(failed)
    if not failed:
        words = "The criterion is met" + {1: "", 2: " in both cases"}.get(judged, f" in all {judged} cases")
    elif not met:
        words = "The criterion is not met" + {1: "", 2: " in either case"}.get(judged, " in any case")
    else:
        words = f"The criterion is met in {met} of {judged} cases, but not for {joined(failed, 4)}"
    return words + (f"; {skipped} more {'is' if skipped == 1 else 'are'} not evaluable." if skipped else ".")


def ranged(rows: pd.DataFrame, subject: str, name: Callable[[Any], str], key: str = "estimate") -> str:
    """A sentence on the range of the estimates, and one on the criterion."""
    values = rows[key].dropna()
    return (f"{subject} {span(values)}. " if len(values) else "") + tally(rows, name)


def with_reasons(frame: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """A reason goes into the status column or, without one, in place of the first result after the counts."""
    if "status" not in frame or "reason" not in frame:
        return frame
    said = frame["status"].where(
        (frame["reason"] == "") | (frame["status"] == ""), frame["status"] + " (" + frame["reason"] + ")"
    )
    if any(column.key == "status" for column in columns):
        return frame.assign(status=said)
    key = next(column.key for column in columns if column.format not in ("text", "count"))
    return frame.assign(**{key: frame[key].astype(object).where(frame["status"] != NOT_EVALUABLE, said)})
