"""What a simulation study shows, in words. Power counts only for an analysis that may hold its error rate."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from psychoval.report.document import Block, Bullets, Paragraph
from psychoval.report.numbers import count, number, percent
from psychoval.report.prose import counted, joined
from psychoval.trials.study import SimulationStudy
from psychoval.trials.validity import HOLDS, TOO_FEW, TOO_HIGH, UNTESTED, enough_trials
from psychoval.workflows.simulate.report.parts import comparisons

NEAR = 1.5  # a size within this factor of those simulated is no extrapolation


def conclusion(study: SimulationStudy) -> list[Block]:
    return [
        Paragraph(_question(study)),
        Paragraph(_error_rates(study)),
        Bullets([_of_model(study, row) for row in study.overview.itertuples()]),
        *(Paragraph(caution, alert=True) for caution in study.cautions),
        Paragraph("The limits of this conclusion:"),
        Bullets([*_limits(study), *study.notes]),
    ]


def _question(study: SimulationStudy) -> str:
    plan, scenarios = study.plan, study.scenarios
    where = f" in each of {len(scenarios)} scenarios" if len(scenarios) > 1 else ""
    sizes = _span(scenarios["patients"], count)
    return (
        f"{count(plan.replicates)} trials of {sizes} patients were simulated{where}. They estimate "
        f"{joined(dict.fromkeys(comparisons(study)))} in the total score at the last visit, where the true "
        f"difference is {_span(scenarios['true_difference'], number)} points. Tests are two-sided at "
        f"{plan.power.alpha:g}. Each figure below has its Monte Carlo standard error in brackets."
    )


def _span(values: pd.Series, printed: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([printed(values.min()), printed(values.max())]))


def _error_rates(study: SimulationStudy) -> str:
    models, verdicts = study.overview["model"], study.overview["verdict"]
    holding, inflated = models[verdicts == HOLDS], models[verdicts == TOO_HIGH]
    texts = []
    if len(holding):
        verb = "holds its" if len(holding) == 1 else "hold their"
        texts.append(f"{joined(holding)} {verb} type I error, both as designed and under the misfit tried.")
    if len(inflated):
        texts.append(f"The type I error of {joined(inflated)} is too high.")
    if len(open_ := models[~verdicts.isin([HOLDS, TOO_HIGH])]):
        verb, whose = ("holds", "its") if len(open_) == 1 else ("hold", "their")
        texts.append(
            f"This study doesn't settle whether {joined(open_)} {verb} {whose} type I error, so {whose} "
            "power is provisional."
        )
    return " ".join(texts)


def _share(row: Any, key: str) -> str:
    return f"{percent(getattr(row, key))} ({number(100 * getattr(row, f'{key}_mcse'), 1)})"


def _patients(row: Any, key: str) -> str:
    return f"{count(math.ceil(getattr(row, key)))} ({count(getattr(row, f'{key}_mcse'))})"


def _over_scenarios(rows: pd.DataFrame, key: str, printed: Callable[[Any, str], str]) -> str:
    """The lowest and the highest, each with its scenario: a mean over scenarios is true of no trial."""
    ordered = list(rows.sort_values(key, kind="stable").itertuples())
    if len(ordered) == 1:
        return printed(ordered[0], key)
    low, high = (f"{printed(row, key)} in '{row.scenario}'" for row in (ordered[0], ordered[-1]))
    return f"from {low} to {high}"


def _of_model(study: SimulationStudy, row: Any) -> str:
    plan, rows = study.plan, study.performance
    rows = rows[(rows["model"] == row.model) & (rows["true"] != 0)]
    kinds = {"type_1_error": "as designed", "misfit_error": "under misfit"}
    rates = [f"{_share(row, key)} {kind}" for key, kind in kinds.items() if pd.notna(getattr(row, key))]
    texts = [f"{row.model} has a type I error of {joined(rates)}." if rates else f"{row.model}:"]
    if row.verdict == TOO_HIGH or rows.empty:
        return " ".join(texts + ["No power is claimed for it."])
    texts.append(f"Its power is {_over_scenarios(rows, 'power', _share)}.")
    if plan.draws_parameters:
        success = _over_scenarios(rows, "success", _share)
        texts.append(f"Allowing for the uncertainty of the fit, the probability of success is {success}.")
    target, found = percent(plan.power.target, 0), np.isfinite(rows["n_needed"].astype(float))
    if found.any():
        needed = _over_scenarios(rows[found], "n_needed", _patients)
        texts.append(f"For {target} power, the number of patients needed in {_first_arm(study)} is {needed}.")
    if not found.all():
        where = f" in {joined(map(repr, rows['scenario'][~found]))}" * (len(rows) > 1)
        texts.append(f"No size is found to give {target} power{where}.")
    if row.model != plan.versus and pd.notna(row.share_saved):
        texts.append(_saving(study, row, len(rows) > 1))
    return " ".join(texts)


def _saving(study: SimulationStudy, row: Any, averaged: bool) -> str:
    size = f"{percent(abs(row.share_saved))} ({number(100 * row.share_saved_mcse, 1)})"
    doubt = ", which is within Monte Carlo error" * bool(not abs(row.share_saved) > 2 * row.share_saved_mcse)
    way = "fewer" if row.share_saved > 0 else "more"
    return f"That is {'on average ' * averaged}{size} {way} than {study.plan.versus} needs{doubt}."


def _first_arm(study: SimulationStudy) -> str:
    if all(len(set(scenario.design.sizes)) == 1 for scenario in study.plan.scenarios):
        return "each arm"
    names = {next(iter(scenario.design.arms)) for scenario in study.plan.scenarios}
    return f"the {names.pop()} arm" if len(names) == 1 else "the first arm"


def _limits(study: SimulationStudy) -> list[str]:
    plan, overview, rows = study.plan, study.overview, study.performance
    texts = ["The results hold for the designs simulated. A real trial may differ in ways not tried."]
    compared = {arm for own in plan.scenarios for arm in (own.arm, next(iter(own.design.arms)))}
    if others := [arm for own in plan.scenarios for arm in own.design.arms if arm not in compared]:
        texts.append(
            f"Nothing here tests {joined(dict.fromkeys(others))}. A scenario's 'compare' names the arm."
        )
    if (overview["verdict"] == TOO_FEW).any():
        texts.append(
            f"To settle a type I error takes about {count(enough_trials(plan.power.alpha))} null trials of "
            "each kind, or more if it is near the limit. null_share sets their number."
        )
    for reason, own in overview[overview["verdict"] == UNTESTED].groupby("withheld", sort=False):
        texts.append(f"The type I error of {joined(own['model'])} is not fully tested. {reason}")
    mixed = [model for model in plan.models if model.kind.is_mixed]
    if told := [model.label for model in mixed if not (model.drug or model.terms or model.expression)]:
        texts.append(
            f"{joined(told)} {'is' if len(told) == 1 else 'are'} given the kind of drug effect that was "
            "simulated. A wrong guess in a real trial could cost power."
        )
    rows = rows[rows["model"].isin(overview["model"][overview["verdict"] != TOO_HIGH]) & (rows["true"] != 0)]
    smallest = np.minimum(rows["n"], min(plan.power.sizes, default=np.inf))
    largest = np.maximum(rows["n"], max(plan.power.sizes, default=0))
    far = np.isfinite(rows["n_needed"]) & ~rows["n_needed"].between(smallest / NEAR, largest * NEAR)
    if far.any():
        texts.append(
            f"A size needed by {joined(rows['model'][far].unique())} lies far from those simulated, and is "
            "an extrapolation. Check it by adding it to power.sizes."
        )
    odds = np.isfinite(rows["n_needed"]) & (
        (rows["n_needed"] > rows["n"]) == (rows["power"] > plan.power.target)
    )
    if odds.any():
        texts.append(
            f"For {joined(rows['model'][odds].unique())}, the power seen and the size needed disagree on "
            "whether the size simulated is enough. The first counts significant trials; the second is read "
            "from a curve through their test statistics."
        )
    if failed := len(study.failures):
        texts.append(
            f"{count(failed)} of {counted(len(study.fits), 'fit')} failed. A failed fit counts as not "
            "significant for the power, and is left out of the type I error."
        )
    return texts
