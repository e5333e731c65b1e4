"""The tables and figures that every section of a simulation's report is made of."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from psychoval.report.document import Column, Figure, Table
from psychoval.report.numbers import count, number
from psychoval.trials.study import SimulationStudy

PANELS_A_FIGURE = 12
NAMES = [Column("scenario", "Scenario", "text"), Column("model", "Model", "text")]
SAVINGS = ["n_saved", "n_saved_mcse", "share_saved", "share_saved_mcse"]
MCSE = "In brackets: Monte Carlo standard errors."

# A column with its Monte Carlo error: the key, the label, and decimals or "percent".
Measure = tuple[str, str, int | str]


def measures_table(
    study: SimulationStudy,
    name: str,
    title: str,
    frame: pd.DataFrame,
    columns: Sequence[Column | Measure],
    footnotes: Sequence[str] = (),
) -> Table:
    """A measure prints with its error, or not at all if no row has it."""
    printed, shown, keys = frame.copy(), [], []
    for column in columns:
        if isinstance(column, Column):
            shown.append(column)
            keys.append(column.key)
        elif frame[column[0]].notna().any():
            key, label, form = column
            scale, decimals = (100, 1) if isinstance(form, str) else (1, form)
            printed[key] = [
                number(scale * value, decimals)
                + (f"\u00a0({number(scale * error, decimals)})" if pd.notna(value) else "")
                for value, error in zip(frame[key], frame[f"{key}_mcse"], strict=True)
            ]
            shown.append(Column(key, f"{label}, %" if scale == 100 else label, decimals))
            keys += [key, f"{key}_mcse"]
        elif column[0] in SAVINGS:  # a withheld saving keeps its place in the file
            keys += [column[0], f"{column[0]}_mcse"]
    frame = frame[keys] if frame is study.performance else frame
    return Table(name, title, frame, shown, "", scope(study), [MCSE, *footnotes], printed=printed)


def comparisons(study: SimulationStudy) -> list[str]:
    """For each scenario, the arms that it compares."""
    return [f"{own.arm} minus {next(iter(own.design.arms))}" for own in study.plan.scenarios]


def scope(study: SimulationStudy) -> str:
    return f"{count(study.plan.replicates)} simulated trials in each scenario"


def paged_figures(
    study: SimulationStudy,
    name: str,
    title: str,
    frame: pd.DataFrame,
    draw: Callable[..., Any],
    footnotes: Sequence[str],
    size: int = PANELS_A_FIGURE,
) -> Iterator[Figure]:
    """As many as the scenarios need; none for an empty frame."""
    scenarios, models = frame["scenario"].unique(), [model.label for model in study.plan.models]
    for page, start in enumerate(range(0, len(scenarios), size), start=1):
        part = frame[frame["scenario"].isin(scenarios[start : start + size])]
        names = (name, title) if len(scenarios) <= size else (f"{name}_{page}", f"{title}, part {page}")
        yield Figure(*names, partial(draw, part, models=models), "", scope(study), footnotes)
