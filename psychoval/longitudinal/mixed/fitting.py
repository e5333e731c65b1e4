"""Mixed models for a total score over time."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd

from psychoval.data.levels import fold
from psychoval.data.readers.frames import plain
from psychoval.errors import DataError, ModelError, PlanError
from psychoval.link.curves import Link
from psychoval.link.totals import MOST_SCORES, ItemSum
from psychoval.longitudinal.arguments import one_of
from psychoval.longitudinal.dosing import Dosing
from psychoval.longitudinal.drug_effects import (
    OFFSET,
    SLOPE_REDUCTION,
    SLOWING,
    DrugEffect,
    DrugForm,
    SharedShape,
)
from psychoval.longitudinal.formulas import Terms, split_formula
from psychoval.longitudinal.mixed import caveats
from psychoval.longitudinal.mixed.estimates import Estimates
from psychoval.longitudinal.mixed.estimation import maximise
from psychoval.longitudinal.mixed.fit import TotalScoreFit, likelihood_of
from psychoval.longitudinal.mixed.likelihood.population import Population
from psychoval.longitudinal.mixed.no_effect import from_no_drug, irregular_effect
from psychoval.longitudinal.mixed.samples import Reader
from psychoval.longitudinal.mixed.starts import RESIDUAL, starting_populations
from psychoval.longitudinal.mixed.uncertainty import Uncertainty
from psychoval.longitudinal.mixed.variability import (
    Random,
    SdVariant,
    distributions,
    names_of,
    random_effects,
    spread_parameter,
)
from psychoval.longitudinal.models import MIXED_MODELS, MODELS
from psychoval.longitudinal.records import Records, column_of
from psychoval.longitudinal.scores import NonInteger
from psychoval.longitudinal.trajectories import (
    FormulaTrajectory,
    Function,
    FunctionTrajectory,
    Trajectory,
)
from psychoval.longitudinal.writing import Written
from psychoval.longitudinal.written import Limits

FEWEST_PATIENTS = 3
TIME_NAMES = r"t|(time|hour|day|week|month|year)s?"
MOST_NODES = 20_000


def fit_total_score(
    formula: str,
    data: pd.DataFrame,
    subject: str,
    random: Random = None,
    model: str = "S-CV",
    link: Link | None = None,
    *,
    score_range: tuple[int, int] | None = None,
    time: str | None = None,
    offset: str | None = None,
    slowing: str | None = None,
    arm: str | None = None,
    drug_form: DrugForm = "contrast",
    reference: Mapping[str, Any] | None = None,
    correlated: bool = False,
    sd: SdVariant = "standard",
    non_integer: NonInteger = "error",
    trajectory: str | Function | None = None,
    start: Mapping[str, float] | None = None,
    covariates: Mapping[str, str] | None = None,
    bounds: Limits | None = None,
    exposure: str | None = None,
    nodes: int | None = None,
) -> TotalScoreFit:
    """Fit a mixed model of a total score over time, by maximum likelihood.

    Parameters
    ----------
    formula : str
        The score's column and the terms of its course, such as ``"score ~ years + age"``.
    data : DataFrame
        A row for each patient and visit.
    subject : str
        The column that identifies the patient.
    random : str, list or dict, optional
        What varies between patients: a formula, or a map from parameters (and "residual_sd") to "normal" or
        "lognormal". By default the intercept and, with three visits or more, the slope.
    model : str
        "S-CV", "MI-CV", "SDI-CV", "I-CV", the same with "BI", "exact", "items" or "joint".
    link : Link, optional
        From `build_link`. Every model but S-CV and S-BI needs it.
    score_range : (int, int), optional
        The lowest and highest total, where there is no link.
    time : str, optional
        The column of times, with baseline at 0. By default the one numeric column of the formula that tells
        a patient's rows apart.
    offset, slowing : str, optional
        The exposure column, an arm or a dose, of a drug effect after time 0: a shift of the score, or a
        reduction of its slope.
    arm : str, optional
        The column of randomised arms, where that is not the exposure itself.
    drug_form : {"contrast", "structural"}
        "contrast" gives every arm the same free shape over time and lets the drug add to it, with sandwich
        standard errors, so that the effect and its test hold where the model is wrong. "structural" is the
        form of Wellhagen and colleagues: the offset is the only step after baseline, slowing multiplies
        each patient's own slope, and the standard errors assume the model.
    reference : dict, optional
        The untreated or first level of each text column.
    correlated : bool
        Whether the random effects are correlated.
    sd : {"standard", "scaled", "added"}
        For the I- and SDI- models: the link's SD as it is, times a parameter, or plus one.
    non_integer : {"error", "round", "leave_out"}
        What a discrete model does with a prorated total.
    trajectory : str or callable, optional
        An expression of parameters and columns, such as ``"base - exponential(week, p, k)"``; or a function
        ``trajectory(parameters, columns)``. It replaces the formula's terms, which then only list columns.
    start : dict, optional
        The names and starting values of its parameters. Those of a named shape need none.
    covariates : dict, optional
        For an expression: the terms that a parameter depends on, such as ``{"pmax": "center(age) + sex"}``.
    bounds : dict, optional
        For an expression: the lowest and highest value of a positive parameter.
    exposure : str, optional
        For an expression: the column of doses or exposures. By default the one that its Emax curve is in.
    nodes : int, optional
        Quadrature nodes for each random effect; 1 is Laplace's approximation. By default they are raised
        until the result stands still.

    Returns
    -------
    TotalScoreFit
        Look at `converged` and `notes` first.

    References
    ----------
    Wellhagen GJ, Ueckert S, Kjellsson MC, Karlsson MO (2021). An item response theory-informed strategy
    to model total score data from composite scales. The AAPS Journal 23. doi:10.1208/s12248-021-00555-3

    Examples
    --------
    >>> import numpy as np, pandas as pd, psychoval as pv
    >>> rng = np.random.default_rng(1)
    >>> trial = pd.DataFrame({"id": np.repeat(range(80), 4), "years": np.tile([0, 1, 2, 3], 80)})
    >>> trial["active"] = trial["id"] % 2
    >>> trial["score"] = rng.normal(20, 4, 80)[trial["id"]] + rng.normal(0, 2, 320)
    >>> trial["score"] += (3 - trial["active"]) * trial["years"]
    >>> fit = pv.fit_total_score("score ~ years", trial, "id", slowing="active")
    >>> bool(fit.difference("active")["ci_high"].item() < 0)
    True
    """
    data = plain(data)
    drug_form = one_of(drug_form, get_args(DrugForm), "drug_form")
    name = one_of(model, MIXED_MODELS, "model")
    sd = one_of(sd, get_args(SdVariant), "sd")
    response, terms = split_formula(formula)
    if (trajectory or start) and (
        offset or slowing or not trajectory or not (start or isinstance(trajectory, str))
    ):
        raise PlanError("trajectory= and start= go together, and take the place of offset and slowing.")
    variables, written = [*terms.variables, *filter(None, [offset, slowing, arm])], None
    if isinstance(trajectory, str):
        written = Written.of(trajectory, start, names_of(random), covariates, bounds)
        exposure = exposure or written.expression.dose
        written.require_columns(data)
        variables = list(dict.fromkeys([*variables, *written.variables]))
    elif covariates or bounds or exposure:
        raise PlanError("covariates=, bounds= and exposure= go with an expression under trajectory=.")
    visit, time = (time, time) if time else _visit_and_time(variables, data, subject)
    if time is None and (offset or slowing):
        raise PlanError("A drug effect acts after time 0: name the column of times with time=.")
    reader = Reader(
        model=name,
        response=response,
        subject=subject,
        visit=visit,
        time=time,
        variables=tuple(dict.fromkeys([*variables, *filter(None, [time])])),
        reference=reference or {},
        non_integer=one_of(non_integer, get_args(NonInteger), "non_integer"),
        link=link,
        score_range=_score_range(name, link, score_range),
        added_sd=sd == "added",
        arm=arm,
    )
    sample = reader.read(data)
    records = sample.records
    if len(records.subjects) < FEWEST_PATIENTS:
        raise ModelError(
            f"A mixed model needs {FEWEST_PATIENTS} patients or more, not {len(records.subjects)}."
        )
    path: Trajectory
    if written:
        written.require_used([*terms.variables, *filter(None, [exposure])], [time, arm])
        random = distributions(random, written.is_positive) if random is not None else None
        dosing = Dosing(written, records, time, arm, exposure)
        path = dosing.with_drug(written.trajectory(records, random or {}))
        if drug_form == "contrast":
            path = dosing.as_contrast(path, random or ())
    elif callable(trajectory) and start:
        path = FunctionTrajectory(trajectory, start, reader.variables, records.levels)
    else:
        path = _formula_trajectory(terms, records, reader, offset, slowing, drug_form)
    effects, notes = random_effects(random, path, records, time, drug_form)
    if nodes is not None and not 1 <= nodes <= min(100, MOST_NODES ** (1 / max(len(effects), 1))):
        raise PlanError(f"nodes is from 1 to 100, and may give {MOST_NODES:,} in all; not {nodes}.")
    columns = path.columns(records.frame, records.patient)
    if isinstance(path, FunctionTrajectory):
        path = path.with_linear(columns, [name for name, kind in effects.items() if kind == "normal"])
    spread = spread_parameter(name, sd, RESIDUAL in effects)
    starts, undetermined = starting_populations(sample, path, columns, effects, spread, correlated)
    declared = starts[0].joint()
    shaped = irregular_effect(path, effects)
    for population in [declared] if nodes else map(Population.nested, starts):
        likelihood = likelihood_of(reader, sample, path, columns, population, nodes)
        first, no_effect = from_no_drug(likelihood, shaped) if shaped else (None, None)
        if not (maximum := maximise(likelihood, first)).problem:
            break
    robust = drug_form == "contrast" and bool(arm or offset or slowing or exposure)
    uncertainty = Uncertainty(maximum, sample, columns, robust, no_effect).released()
    estimates = Estimates(uncertainty, declared, undetermined)
    return _as_fit(reader, estimates, drug_form, notes)


def _score_range(model: str, link: Link | None, given: tuple[int, int] | None) -> tuple[int, int] | None:
    kind = MODELS[model]
    if link is None:
        if kind.needs_link:
            raise PlanError(f"The {model} model needs a link: link=build_link(bank).")
        if given is None and kind.discrete:
            raise PlanError(
                f"The {model} model needs the scale's ends: score_range=(lowest, highest), or a link."
            )
        if given is None:
            return None
        if len(given) != 2 or any(np.mod(given, 1)) or not 0 < given[1] - given[0] < MOST_SCORES:
            raise PlanError(f"score_range is two whole numbers, rising and under {MOST_SCORES:,} apart.")
        return int(given[0]), int(given[1])
    if not isinstance(link, Link):
        raise PlanError(f"link must come from build_link; this is a {type(link).__name__}.")
    if given is not None and tuple(given) != link.score_range:
        raise PlanError(f"score_range is {tuple(given)}, but the bank's total runs over {link.score_range}.")
    if kind.uses_items and not isinstance(link.total, ItemSum):
        raise PlanError(f"The {model} model needs the link of the plain sum of the items.")
    if kind.distribution == "bank" and link.total.noise:
        raise PlanError(
            f"The {model} model needs the exact probability of every total, but this link is simulated, so "
            "those of unlikely totals are unknown. Use I-BI, which needs only the link's mean and SD."
        )
    if kind.needs_link and kind.uses_totals:
        link.require_monotone()
    return link.score_range


def _visit_and_time(
    variables: Sequence[str], data: pd.DataFrame, subject: str
) -> tuple[str | None, str | None]:
    """The column that best tells a patient's rows apart, if it does so for half of them; and the time, if
    only one numeric column can be it."""
    patient, patients = pd.factorize(column_of(data, subject))
    distinct = {
        name: len(pd.unique(pd.factorize(column_of(data, name))[0] * (len(patients) + 1) + patient))
        for name in variables
    }
    telling = [name for name, count in distinct.items() if count >= max(len(data) / 2, len(patients) + 1)]
    times = [name for name in telling if column_of(data, name).infer_objects().dtype.kind in "iuf"]
    if len(times) > 1:
        times = [name for name in times if re.fullmatch(TIME_NAMES, fold(name))]
    if len(times) == 1:
        return times[0], times[0]
    return max(telling, key=distinct.__getitem__, default=None), None


def _formula_trajectory(
    terms: Terms, records: Records, reader: Reader, offset: str | None, slowing: str | None, form: DrugForm
) -> FormulaTrajectory:
    def drug_effect(effect: str, column: str | None) -> list[DrugEffect]:
        if column in records.levels and column not in reader.reference:
            raise PlanError(f"Say which level of '{column}' is untreated: reference={{'{column}': ...}}.")
        return [DrugEffect(effect, column, tuple(records.levels.get(column, ())))] if column else []

    encoding, frame = terms.encode(records.frame), records.frame
    if not encoding.names:
        raise PlanError("The formula has no terms. Write 'score ~ 1' for a constant.")
    path, offsets = FormulaTrajectory(encoding, reader.time), drug_effect(OFFSET, offset)
    if reader.time is None or not (offset or slowing):
        return path
    exposed_at_first = offsets and offsets[0].exposure(frame.iloc[records.firsts]).any()
    if exposed_at_first and (first := frame[reader.time].min()) > 0:
        raise DataError(
            f"The offset acts after time 0, but '{reader.time}' starts at {first:g}, so the first scores "
            f"would count as treated. If they are baseline scores, count time from there. If not, write "
            f"the effect as an ordinary term: + {offset}."
        )
    sloped = bool(path.slopes if slowing else encoding.columns_with(reader.time))
    if form == "structural":
        return FormulaTrajectory(encoding, reader.time, tuple(offsets), *drug_effect(SLOWING, slowing))
    effects = [*offsets, *drug_effect(SLOPE_REDUCTION, slowing)]
    for effect in effects:
        effect.require_contrast(frame, frame[reader.time].to_numpy())
    shape = SharedShape.beyond(encoding.matrix(frame).T, records, reader.time, bool(offset), sloped)
    return FormulaTrajectory(encoding, reader.time, (shape, *effects))


def _as_fit(reader: Reader, estimates: Estimates, drug_form: DrugForm, notes: Sequence[str]) -> TotalScoreFit:
    sample, maximum = estimates.uncertainty.sample, estimates.uncertainty.maximum
    effects = estimates.declared.effects
    at_ends = caveats.share_at_ends(sample.scores, reader.score_range)
    notes = [*estimates.notes, *notes, *sample.notes]
    if not reader.kind.discrete and at_ends >= caveats.PILED_UP:
        notes.append(caveats.piled_up(at_ends))
    return TotalScoreFit(
        model=reader.model,
        params=estimates.params,
        bse=estimates.bse,
        llf=maximum.point.value,
        n_params=estimates.n_params,
        nobs=len(sample.scores),
        n_subjects=len(sample.records.subjects),
        converged=not (maximum.problem or estimates.undetermined),
        notes=tuple(notes),
        random={effect.name: "lognormal" if effect.lognormal else "normal" for effect in effects},
        drug_form=drug_form,
        sandwich=estimates.uncertainty.robust,
        at_ends=at_ends,
        undetermined=tuple(estimates.undetermined),
        covariance=estimates.covariance,
        reader=reader,
        estimates=estimates,
    )
