"""The data of a validation: read from files and checked, or made up to give table shells their rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.levels import label
from psychoval.data.privacy import mentions
from psychoval.data.study.stand_in import stand_in_data
from psychoval.data.study.table import DataFiles, StudyData, load_data
from psychoval.errors import NotEvaluableError, PlanError
from psychoval.evidence.covariance import item_covariance
from psychoval.evidence.keying import near_copies
from psychoval.progress import announce
from psychoval.workflows.keying import refuse_backward_items
from psychoval.workflows.validate.analyses import ANALYSES
from psychoval.workflows.validate.cohort import Cohort
from psychoval.workflows.validate.plan import ValidationPlan


def load_study(plan: ValidationPlan, files: DataFiles = None) -> StudyData:
    announce("Reading the data")
    needs, others = plan.needs, _other_inputs(plan, files)
    if isinstance(files, Mapping):
        files = {name: file for name, file in files.items() if name not in others}
    data = load_data(
        plan.data,
        plan.columns,
        plan.instrument,
        files,
        plan.numeric_columns,
        declared={need.column: need.declared for need in needs if need.declared},
        selections=[selection for need in needs for selection in need.selections],
        arm=next((need.column for need in needs if need.arm), None),
        grouping=[need.column for need in needs if need.groups],
    )
    return replace(data, inputs={**data.inputs, **others})


def _other_inputs(plan: ValidationPlan, files: DataFiles) -> dict[str, Path]:
    given, found = files if isinstance(files, Mapping) else {}, {}
    for name, path in (entry for analysis in ANALYSES for entry in analysis.inputs(plan).items()):
        if not isinstance(file := given.get(name, path), str | os.PathLike):
            raise PlanError(
                f"No file is named for the {name.replace('_', ' ')}. Name it in the plan, or give --data "
                f"{name}=FILE."
            )
        found[name] = Path(file)
    return found


def stand_in_study(plan: ValidationPlan) -> StudyData:
    levels: dict[str, Sequence[Any]] = {}
    for need in plan.needs:
        named = (value for selection in need.selections for value in selection.values)
        levels[need.column] = [*levels.get(need.column, ()), *named, *need.examples]
    for need in plan.needs:
        allowed = need.declared.levels if need.declared else ()
        levels[need.column] = allowed or levels[need.column] or need.otherwise
    visits = [plan.baseline, *(visit for analysis in ANALYSES for visit in analysis.named_visits(plan))]
    data = stand_in_data(
        plan.data, plan.columns, plan.instrument, plan.numeric_columns, levels, filter(None, visits)
    )
    frame = _with_every_population(plan, data)
    # So that the table of missing answers lists each item.
    frame.loc[0, list(plan.instrument.items[:1])] = np.nan
    return replace(data, frame=frame)


def _with_every_population(plan: ValidationPlan, data: StudyData) -> pd.DataFrame:
    """A population of several rules might be empty by chance, so each gets patients of its own."""
    frame = data.frame.copy()
    turn = np.arange(len(frame)) // len(data.visits) % (2 * len(plan.populations) or 1)
    for k, rules in enumerate(plan.populations.values()):
        for column, values in rules.items():
            frame.loc[turn == k, column] = values[0]
    return frame


def check_titles(everyone: Cohort) -> None:
    """Stop at an identifier in the name or the purpose of the study, or in the name of a population."""
    plan = everyone.plan
    filters = [rules for file in plan.data.sources.values() for rules in (file.where, file.exclude)]
    printed = (plan.study, plan.concept, plan.context_of_use, *plan.objectives, *plan.populations)
    for rules in (*filters, *plan.populations.values()):
        for column, levels in rules.items():
            titles = [title for title in printed if mentions(title, map(label, levels))]
            # Shells read no data, so they can't tell an identifier from any other value.
            if titles and everyone.data.identifying is not None and everyone.data.singles_out(column):
                raise PlanError(
                    f"The name '{titles[0]}' holds a value of '{column}', which singles out patients. "
                    "Give it another name."
                )


def screen_items(cohort: Cohort, scores: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Stop at items that clearly run against the rest of a score. Gives the pairs that are near copies."""
    instrument = cohort.plan.instrument
    names, copies = np.array(instrument.items), {}
    for visit in cohort.visits if len(names) > 1 else ():
        try:
            covariance = item_covariance(cohort.items_at(visit).to_numpy(), complete_rows=False)
        except NotEvaluableError:
            continue
        copies[visit] = {(str(names[i]), str(names[j])) for i, j in near_copies(covariance)}
        refuse_backward_items(instrument, covariance, scores, visit)
    return sorted(copies.get(cohort.baseline, ()))
