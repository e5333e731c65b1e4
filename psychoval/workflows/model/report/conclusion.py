"""What a comparison of models shows, in words. It rests on the plan's choice, not on the best fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.levels import label
from psychoval.errors import listing
from psychoval.longitudinal.mixed.fit import TotalScoreFit
from psychoval.report.document import Block, Bullets, Paragraph
from psychoval.report.numbers import count, number, p_value, percent
from psychoval.report.prose import counted, joined
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.data import ModelData
from psychoval.workflows.model.plan import ModelPlan
from psychoval.workflows.model.report.columns import outside_their_bands, with_named_times
from psychoval.workflows.model.report.methods import FORMS, NOT_RANDOMISED
from psychoval.workflows.model.runs import Run, is_biased

LEVEL = 0.05
CLOSE_AIC = 2


def conclusion(results: ModelComparison, plan: ModelPlan) -> list[Block]:
    primary = next((run for run in results.runs if run.model.label == plan.primary_model), None)
    estimates = results.differences.reindex(columns=["model", "arm", "at", "estimate", "ci_low", "ci_high"])
    given = with_named_times(results, results.differences[estimates.notna().all(axis=1)])
    own = given[given["model"] == plan.primary_model]
    texts = [_question(results, plan, primary, own)]
    if primary and len(own):
        own = own.assign(adjusted=holm(own["p_value"], _comparisons(results)))
        texts += [_finding(results, primary, row, given) for row in own.itertuples()]
    texts.append(_best_fit(results, plan.primary_model))
    blocks: list[Block] = [Paragraph(text) for text in texts if text]
    blocks += [Paragraph(text, alert=True) for text in _alerts(results)]
    if limits := _limits(results, primary, own):
        blocks += [Paragraph("The limits of this conclusion:"), Bullets(limits)]
    return blocks


def holm(p_values: pd.Series, tests: int) -> pd.Series:
    """Adjusted for that many tests, of which those without a p-value count as not significant."""
    ordered = p_values.astype(float).fillna(1).sort_values()
    return (ordered * (tests - np.arange(len(ordered)))).cummax().clip(upper=1)


def _comparisons(results: ModelComparison) -> int:
    return int(results.data.frame[results.data.roles.arm].nunique()) - 1


def _score(data: ModelData) -> str:
    name = data.roles.score
    return "reversed " * data.reversed + name + " score" * ("score" not in name.lower())


def _question(results: ModelComparison, plan: ModelPlan, primary: Run | None, own: pd.DataFrame) -> str:
    data, name = results.data, plan.primary_model
    if not data.roles.arm:
        patients = counted(data.frame["subject"].nunique(), "patient")
        return (
            f"The course of the {_score(data)} was modelled in {patients}. The plan names no arms to compare."
        )
    rows = data.frame.loc[primary.fit.records.frame.index] if primary else data.frame
    sizes = rows.groupby(data.roles.arm, observed=True)["subject"].nunique()
    reference, *others = (f"{label(arm)} ({counted(size, 'patient')})" for arm, size in sizes.items())
    if not others:
        return f"The rows used hold only {reference}, so no arms are compared."
    compared = f"{joined(others)} {'was' if len(others) == 1 else 'were each'} compared with {reference}"
    if plan.primary:
        model = f"{name}, which the plan names as primary"
    else:
        model = f"{name}, the plan's {'first' if len(plan.models) > 1 else 'only'} model"
    if own.empty:
        rest = " No other model takes its place." if len(plan.models) > 1 else ""
        return (
            f"{compared} on the {_score(data)}. No conclusion is drawn, because {model}, gives no difference "
            f"that can be reported. The notes say why.{rest}"
        )
    text = f"{compared} on the {_score(data)} at {own['at'].iloc[0]}. The conclusion rests on {model}."
    if lacking := [label(arm) for arm in sizes.index[1:] if label(arm) not in set(own["arm"])]:
        text += f" It gives no difference for {joined(lacking)} that can be reported."
    return text


def _p(value: float) -> str:
    """With spaces that don't break."""
    text = p_value(value)
    return f"p < {text[1:]}".replace(" ", "\u00a0") if text.startswith("<") else f"p\u00a0=\u00a0{text}"


def _side(row: Any) -> int:
    """Where the interval lies: below zero, about it or above it."""
    return int(row.ci_low > 0) - int(row.ci_high < 0)


def _finding(results: ModelComparison, primary: Run, row: Any, given: pd.DataFrame) -> str:
    data, model = results.data, primary.model
    is_change = model.kind.is_mmrm and model.baseline == "response" and data.baseline
    measure = f"change in the {_score(data)} from baseline" if is_change else _score(data)
    way = "lower" if row.estimate < 0 else "higher"
    text = (
        f"The estimated mean {measure} was {number(abs(row.estimate))} points {way} "
        f"with {row.arm} than with {row.reference} (difference {number(row.estimate)}, 95% CI "
        f"{number(row.ci_low)} to {number(row.ci_high)}; {_p(row.p_value)})."
    )
    if is_biased(primary.fit):
        return f"{text} That model is biased in these data, so no conclusion is drawn from it."
    text += _verdict(results, row)
    others = given[(given["arm"] == row.arm) & (given["model"] != model.label)]
    others = others[~others["model"].map(lambda name: is_biased(results.fits[name])).astype(bool)]
    return f"{text} {_agreement(row, others)}".strip()


def _verdict(results: ModelComparison, row: Any) -> str:
    if not _side(row):
        return " The interval includes zero, so a difference is not shown, nor is one ruled out."
    text, higher_is, tests = "", results.data.higher_is, _comparisons(results)
    if tests > 1:
        text = f" Allowing for the {tests} comparisons, {_p(row.adjusted)} by Holm's method"
        if row.adjusted >= LEVEL:
            return f"{text}, so a difference is not shown."
        text += "."
    if not higher_is:
        return text
    better = row.arm if (_side(row) > 0) == (higher_is == "better") else row.reference
    verdict = f"this favours {better}" if results.randomised else f"the {better} group did better"
    return f"{text} A {'higher' if higher_is == 'better' else 'lower'} score is better, so {verdict}."


def _agreement(row: Any, others: pd.DataFrame) -> str:
    if others.empty:
        return ""
    low, high = number(others["estimate"].min()), number(others["estimate"].max())
    if len(others) == 1:
        text = f"{others['model'].iloc[0]} gives {low}"
    else:
        text = f"The other {len(others)} models give {low if low == high else f'from {low} to {high}'}"
    sides = np.array([_side(other) for other in others.itertuples()])
    places = {-1: "lies below zero", 0: "includes zero", 1: "lies above zero"}
    differing = [
        f"under {joined(others['model'][sides == side])} the interval {place}"
        for side, place in places.items()
        if side != _side(row) and side in sides
    ]
    if differing:
        text += f". The finding depends on the model: {'; '.join(differing)}."
    else:
        text += f", and {'its' if len(others) == 1 else 'each'} interval also {places[_side(row)]}."
    elsewhere = [f"{other.model} at {other.at}" for other in others.itertuples() if other.at != row.at]
    return text + (f" Not all are taken at the same time: {joined(elsewhere)}." if elsewhere else "")


def _best_fit(results: ModelComparison, primary: str) -> str:
    gaps = results.comparison.set_index("model")["delta_aic"].dropna().sort_values(kind="stable")
    if len(gaps) < 2:
        return ""
    other = primary if results.data.roles.arm and primary in gaps.index[1:] else gaps.index[1]
    close = ", which is too close to tell them apart" if gaps[other] < CLOSE_AIC else ""
    return (
        f"Of the {len(gaps)} models that can be ranked, {gaps.index[0]} fits best: its AIC is "
        f"{number(gaps[other], 1)} below that of {other}{close}."
    )


def _alerts(results: ModelComparison) -> list[str]:
    texts = list(results.doubts)
    if len(results.differences) and not results.randomised:
        texts.append(NOT_RANDOMISED)
    texts += [f"{name} could not be estimated: {reason}" for name, reason in results.not_estimated.items()]
    fits = results.fits
    if failed := [name for name, fit in fits.items() if not fit.usable]:
        texts.append(f"No result is given for {joined(failed)}: the fit failed. The notes say why.")
    texts += [
        f"In {name} the data don't determine {listing(fit.undetermined)}. What depends on that is left "
        "blank, and the rest is given."
        for name, fit in fits.items()
        if fit.undetermined and fit.usable
    ]
    if biased := [name for name, fit in fits.items() if is_biased(fit) and fit.usable]:
        texts.append(
            f"Don't rely on the estimates of {joined(biased)}: the scores pile up at an end of the scale, "
            "which biases a continuous model. Use a BI or the exact model."
        )
    structural = [
        run.model.label
        for run in results.runs
        if run.model.drug_form == "structural"
        and isinstance(run.fit, TotalScoreFit)
        and run.fit.trajectory.drug_effects
        and run.fit.usable
    ]
    if structural:
        texts.append(f"{joined(structural)}. {FORMS['structural']}")
    return texts


def _limits(results: ModelComparison, primary: Run | None, own: pd.DataFrame) -> list[str]:
    data, texts = results.data, [_dropout(results)]
    if primary is None or not primary.fit.usable:
        return list(filter(None, texts))
    model, fit = primary.model, primary.fit
    if lost := data.patients_read - fit.n_subjects:
        texts.append(
            f"{model.label} leaves out {count(lost)} of the {count(data.patients_read)} patients read. The "
            "section on the data says why."
        )
    outside, told = outside_their_bands(results.predictive_checks.query("model == @model.label"))
    if outside > LEVEL * told:
        texts.append(
            f"In the predictive check of {model.label}, {count(outside)} of {count(told)} observed "
            f"percentiles {'lies' if outside == 1 else 'lie'} outside the 95% bands. A right model leaves up "
            "to about one in twenty outside."
        )
    if data.bank and model.kind.needs_link:
        texts += [f"The bank: {note}" for note in data.bank.notes]
    texts += [f"{model.label}: {note}" for note in (*fit.notes, *primary.notes)]
    if len(own) and model.kind.is_mixed:
        text = f"The size of the difference follows the course over time that {model.label} assumes."
        by_arm = data.roles.arm in model.columns(replace(data.roles, arm=None))
        if len(own) > 1 and not (by_arm or (model.drug and not model.exposure)):
            text += " One curve in the dose serves all arms, so each arm's result draws on the others."
        texts.append(text)
    if len(own) > 1:
        texts.append("Each interval is for its own comparison, and is not widened for the others.")
    if not data.higher_is and any(map(_side, own.itertuples())):
        texts.append("The plan doesn't give the score's direction ('higher_is'), so no arm is called better.")
    return list(filter(None, texts))


def _dropout(results: ModelComparison) -> str:
    table = results.departures
    if not (left := table["left"].sum()):
        return ""
    size, arms = table["n"].sum(), table[table["n"] > 0]
    shares = joined(f"{percent(row.left / row.n, 0)} with {row.arm}" for row in arms.itertuples())
    return (
        f"{count(left)} of {count(size)} patients left before the last visit "
        f"({shares if len(arms) > 1 else percent(left / size, 0)}). The models assume that they would have "
        "gone on like similar patients who stayed (missing at random), which these data can't show."
    )
