"""What the tables of a model comparison share."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from psychoval.report.document import Column
from psychoval.report.numbers import count
from psychoval.workflows.model.comparison import ModelComparison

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
