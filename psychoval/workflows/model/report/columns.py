"""What the tables of a model comparison share."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from psychoval.data.levels import fold
from psychoval.report.document import Column
from psychoval.report.numbers import count
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.runs import visit_times

UNITS = ("hours", "days", "weeks", "months", "years")
MODEL = Column("model", "Model", "text")
ARM = Column("arm", "Arm", "text")
P_VALUE = Column("p_value", "p", "p")
LIMITS: tuple[str, str] = ("ci_low", "ci_high")
DIFFERENCE = (
    Column("estimate", "Difference (95% CI)", 2, LIMITS),
    Column("se", "SE"),
    Column("df", "df", 0),
    P_VALUE,
)
F_TEST = (
    Column("df_numerator", "Numerator df", "count"),
    Column("df_denominator", "Denominator df", 1),
    Column("f", "F"),
    P_VALUE,
)


def everyone(results: ModelComparison) -> str:
    frame = results.data.frame.dropna(subset=results.data.roles.score)
    return f"N = {count(frame['subject'].nunique())}, with {count(len(frame))} observations"


def fitted_by(results: ModelComparison, models: Iterable[str]) -> str:
    """The patients and observations that those fits used."""
    sizes = {(results.fits[name].n_subjects, results.fits[name].nobs) for name in set(models)}
    (fewest, observations), (most, _) = min(sizes), max(sizes)
    if len(sizes) == 1:
        return f"N = {count(fewest)}, with {count(observations)} observations"
    return f"N = {count(most)}" if fewest == most else f"N = {count(fewest)} to {count(most)}, by model"


def visit_names(results: ModelComparison) -> dict[float, str]:
    """By their times: the visits whose names are more than a number."""
    if not results.data.roles.time:
        return {}
    times = visit_times(results.data).drop_duplicates(keep=False)
    return {time: str(visit) for visit, time in times.items() if not re.match(r"-?\d", str(visit))}


def time_in_words(results: ModelComparison, time: float) -> str:
    unit, value = str(results.data.roles.time), f"{time:.0f}" if time >= 100 else f"{time:.3g}"
    if fold(unit) in UNITS:
        return f"{value} {fold(unit)[:-1] if time == 1 else fold(unit)}"
    return f"{unit} {value}"


def with_named_times(results: ModelComparison, table: pd.DataFrame) -> pd.DataFrame:
    """Differences whose `at` reads the same for every model that is taken at the same time."""
    names, rows = visit_names(results), results.differences_by_visit.reindex(columns=["at", "time"]).dropna()
    words = {at: names.get(time) or time_in_words(results, time) for at, time in rows.to_numpy()}
    return table.assign(at=[words.get(at, at) for at in table["at"]]) if len(table) else table


def outside_their_bands(check: pd.DataFrame) -> tuple[int, int]:
    """Of a predictive check: those observed percentiles, and all that are told."""
    if check.empty:
        return 0, 0
    outside = (check["observed"] < check["ci_low"]) | (check["observed"] > check["ci_high"])
    return int(outside.sum()), int(check["observed"].count())


def decimals_for(values: Iterable[float]) -> int:
    """At least two, and enough for two digits of the smallest value."""
    sizes = [abs(value) for value in values if value and np.isfinite(value)]
    return int(np.clip(1 - np.floor(np.log10(min(sizes, default=1))), 2, 6))
