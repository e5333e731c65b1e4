"""What a trial's planner decides by: type I error, power and sample size."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import count, percent
from psychoval.trials import figures, validity
from psychoval.trials.study import SimulationStudy
from psychoval.workflows.simulate.report.parts import (
    NAMES,
    SAVINGS,
    Measure,
    measures_table,
    paged_figures,
)

SUCCESS = (
    "Power takes the fitted parameters as true. Success is the probability of a significant difference in "
    "the fitted direction, where each trial's parameters are drawn from their uncertainty."
)
UNDER_MISFIT = (
    "Under misfit: the type I error in trials that the models don't match; of several, the highest."
)


def summary_blocks(study: SimulationStudy) -> list[Block]:
    plan = study.plan
    columns: list[Column | Measure] = [
        NAMES[1],
        Column("fits", "Fits", "count"),
        Column("failed", "Failed", "count"),
        ("bias", "Bias", 2),
        ("sd", "SD", 2),
        ("coverage", "Coverage", "percent"),
        *_power_columns(study),
        ("type_1_error", "Type I error", "percent"),
        ("misfit_error", "Under misfit", "percent"),
        ("n_needed", "Patients needed", 1),
    ]
    footnote = (
        "Bias, SD and the coverage of the 95% interval are those of the end-of-study difference, in score "
        f"points. Patients needed: in the first arm, for {percent(plan.power.target, 0)} power. Fits: "
        "of all trials, null ones included."
    )
    footnotes = [footnote, *_footnotes(study)]
    title = "Operating characteristics" + ", averaged over the scenarios" * (len(plan.scenarios) > 1)
    return [
        measures_table(study, "overview", title, study.overview, columns, footnotes),
        *_savings(study),
    ]


def _savings(study: SimulationStudy) -> list[Block]:
    plan = study.plan
    if len(plan.models) == 1:
        return []
    columns: list[Column | Measure] = [
        NAMES[1],
        Column("verdict", "Type I error", "result"),
        ("n_saved", "Saved", 1),
        ("share_saved", "Saved", "percent"),
        Column("withheld", "Why no saving is stated", "result"),
    ]
    footnote = (
        f"Saved: patients in the first arm, against {plan.versus}, averaged over the scenarios. It is stated "
        "only for an analysis that is shown to hold its type I error, as designed and under misfit."
    )
    others = study.overview[study.overview["model"] != plan.versus]
    frame = others[["model", "verdict", *SAVINGS, "withheld"]]
    shown = columns if frame["withheld"].any() else columns[:-1]
    return [measures_table(study, "savings", "Patients saved", frame, shown, [footnote])]


def type_1_error_blocks(study: SimulationStudy) -> list[Block]:
    plan, rates, alpha = study.plan, study.type_1_errors, study.plan.power.alpha
    if not plan.null_replicates:
        return []
    columns: list[Column | Measure] = [
        NAMES[1],
        Column("trial", "Null trials", "text"),
        Column("trials", "Fitted", "count"),
        Column("rejected", "Significant", "count"),
        ("rate", "Type I error", "percent"),
        Column("verdict", "Verdict", "result"),
    ]
    footnote = (
        f"Holds: shown to lie below {percent(validity.TOLERANCE * alpha)} by an exact one-sided test at "
        f"{validity.FALSE_PASS:g}, which takes about {count(validity.enough_trials(alpha))} trials. "
        f"Too high: shown to lie above {percent(alpha)}. An analysis must hold in each kind of trial, over "
        "all scenarios, and be too high in no single scenario. The table's file has each scenario."
    )
    title = "Type I error" + ", as designed and under misfit" * (len(plan.null_kinds) > 1)
    table = measures_table(study, "type_1_error", title, rates[rates["scenario"] == ""], columns, [footnote])
    scope = f"Up to {count(plan.null_replicates)} trials of each kind in each scenario"
    return [replace(table, frame=rates, population=scope), *_misfits(study)]


def _misfits(study: SimulationStudy) -> list[Block]:
    """What each misfit changes, once for all the scenarios where that is the same."""
    plan, where = study.plan, defaultdict(list)
    for scenario in plan.scenarios:
        for kind, keys in plan.misfit_keys(scenario).items():
            where[kind, _keys_in_words(keys)].append(scenario.label)
    rows = [
        (kind, "All" if len(labels) == len(plan.scenarios) else "; ".join(labels), keys)
        for (kind, keys), labels in where.items()
    ]
    labels = {"trial": "Null trials", "scenarios": "Scenarios", "keys": "Changes to the design"}
    columns = [Column(key, label, "text") for key, label in labels.items()]
    return [Table("misfits", "Misfits", pd.DataFrame(rows, columns=list(labels)), columns)] if rows else []


def _keys_in_words(keys: Any) -> str:
    if isinstance(keys, Mapping):
        return ", ".join(
            f"{key} ({_keys_in_words(own)})" if isinstance(own, Mapping) else f"{key} {_keys_in_words(own)}"
            for key, own in keys.items()
        )
    return f"{keys:.3g}" if isinstance(keys, float) else str(keys)


def power_blocks(study: SimulationStudy) -> list[Block]:
    power = study.plan.power
    columns: list[Column | Measure] = [
        *NAMES,
        Column("n", "First arm", "count"),
        *_power_columns(study),
        ("type_1_error", "Type I error", "percent"),
        ("misfit_error", "Under misfit", "percent"),
        ("n_needed", "Needed", 1),
        ("n_saved", "Saved", 1),
        ("share_saved", "Saved", "percent"),
    ]
    method = (
        "Curves take each test's z value as normal, with a mean that grows as the root of the size. Far from "
        "the sizes simulated they are extrapolations: check one by adding its size to power.sizes."
    )
    footnotes = [
        f"Tests are two-sided at {power.alpha:g}. A failed fit counts as not significant for the power, and "
        f"is left out of the type I error (up to {count(study.plan.null_replicates)} null trials of a kind).",
        f"Needed: patients randomised to the first arm for {percent(power.target, 0)} power, from the curve."
        + f" Saved: against {study.plan.versus}, for the analyses that are shown to hold their type I error."
        * bool(study.performance["n_saved"].notna().any()),
        *_footnotes(study),
    ]
    points = "Points: the share of significant trials, with its 95% interval."
    draw = partial(figures.power_curves, target=power.target)
    return [
        *paged_figures(study, "power_curves", "Power curves", study.power_curves, draw, [points, method]),
        measures_table(
            study, "power", "Power, type I error and patients needed", study.performance, columns, footnotes
        ),
    ]


def _power_columns(study: SimulationStudy) -> list[Measure]:
    power: Measure = ("power", "Power", "percent")
    return [power, ("success", "Success", "percent")] if study.plan.draws_parameters else [power]


def _footnotes(study: SimulationStudy) -> list[str]:
    return [SUCCESS] * study.plan.draws_parameters + [UNDER_MISFIT] * (len(study.plan.null_kinds) > 1)
