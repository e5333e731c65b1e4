"""A model plan's data as one table that every model shares."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from psychoval.data.answers import read_scores
from psychoval.data.levels import column_key, fold, label, level_key
from psychoval.data.plans.base import Direction
from psychoval.data.study.selection import selected, selected_subjects
from psychoval.data.study.table import KEYS, DataFiles, StudyData, load_data
from psychoval.errors import DataError, PlanError, listing, suggestion
from psychoval.irt.banks.bank import Bank
from psychoval.irt.scoring.instruments import with_banks
from psychoval.link.curves import Link, build_link
from psychoval.longitudinal.analysis import Roles, Trajectory, quoted
from psychoval.longitudinal.expressions import names_in
from psychoval.longitudinal.records import level_of
from psychoval.longitudinal.scores import read_totals, whole_totals
from psychoval.longitudinal.shapes import parse_expression
from psychoval.workflows.model import checks as model_checks
from psychoval.workflows.model.checks import BASELINE, adjusts_for_baseline, baseline_visit
from psychoval.workflows.model.plan import ComparedModel, ModelPlan
from psychoval.workflows.model.stand_in import held_near_start, stand_in_study

OPPOSITE: dict[Direction, Direction] = {"better": "worse", "worse": "better"}


class Step(NamedTuple):
    what: str
    visits: int
    patients: int

    @classmethod
    def of(cls, what: str, rows: pd.DataFrame, less: pd.DataFrame | None = None) -> Self:
        """What `rows` has, beyond `less`."""
        less = rows[:0] if less is None else less
        return cls(what, len(rows) - len(less), rows["subject"].nunique() - less["subject"].nunique())


@dataclass(frozen=True, eq=False)
class ModelData:
    """`frame` is indexed by subject and visit, so that a message about a row names them."""

    frame: pd.DataFrame = field(repr=False)
    held_out: pd.DataFrame = field(repr=False)
    roles: Roles
    models: tuple[ComparedModel, ...]
    bank: Bank | None
    score_range: tuple[int, int] | None
    baseline: str | None  # the visit
    study: StudyData
    notes: tuple[str, ...]
    reversed: bool
    higher_is: Direction | None  # of the score as it is modelled
    steps: tuple[Step, ...]  # from the visits read to those of `frame`

    @property
    def patients_read(self) -> int:
        return self.steps[0].patients


def prepare(plan: ModelPlan, files: DataFiles, bank: Bank | None, stand_in: bool = False) -> ModelData:
    if plan.instrument:
        plan = plan.model_copy(update={"instrument": with_banks(plan.instrument)})
    roles = _roles(plan)
    models = tuple(_inheriting(model, plan.trajectory, roles) for model in plan.models)
    bank = bank and _on_the_datas_columns(bank, plan)
    score_range = _score_range(plan, bank)
    items = bank.names if bank and any(model.kind.uses_items for model in models) else []
    derived = {*KEYS, roles.time}
    if any(adjusts_for_baseline(model) for model in models):
        derived.add(BASELINE)
    covariates = [name for model in models for name in model.columns(roles) if name not in derived]
    covariates = list(dict.fromkeys([*filter(None, [roles.arm]), *covariates]))
    model_checks.check_end_values(plan, {*derived, *covariates})
    plotted = [name for name in plan.diagnostics.covariates if name not in (*derived, *covariates)]
    own_score = None if plan.instrument and roles.score in plan.instrument.score_names else roles.score
    numeric = list(
        filter(None, [own_score, plan.baseline_score, plan.time.column if plan.time else None, *items])
    )
    source = plan.data
    if (
        plan.time
        and plan.time.column
        and not (source.column_of("visit") or source.wide_visits or source.diary)
    ):
        source = source.model_copy(update={"visit": plan.time.column})
    if stand_in:
        models = tuple(map(held_near_start, models))
        study = stand_in_study(
            plan.model_copy(update={"data": source, "models": models}),
            roles,
            [*covariates, *plotted],
            numeric,
            bank,
            score_range,
        )
    else:
        totals_known = filter(None, [own_score, plan.baseline_score] if score_range else [])
        with model_checks.naming_parameters(models):
            study = load_data(
                source,
                [
                    *covariates,
                    *plotted,
                    *plan.held_out,
                    *(name for name in plan.reference if name not in derived),
                ],
                plan.instrument,
                files,
                numeric,
                declared=model_checks.declarations(plan, covariates, [*totals_known, *items]),
                selections=model_checks.selections(plan, derived),
                arm=roles.arm,
                grouping=[name for model in models for name in model.factors(roles) if name in covariates],
            )
        model_checks.screen_covariates(plan, covariates, study.frame)
        if plan.instrument and not own_score:
            model_checks.screen_items(plan.instrument, roles.score, study.frame)

    frame = study.frame.assign(**({} if own_score else {roles.score: study.scores[roles.score]}))
    if plan.instrument and items:
        scores = read_scores(frame, plan.instrument.item_specs())
        frame = frame.assign(**dict(zip(plan.instrument.items, scores.T, strict=True)))
    if plan.time:
        frame[roles.time] = _times(plan, study)
    steps = [Step.of("In the rows kept", frame)]
    if plan.baseline_score:
        if visit := baseline_visit(plan, study, frame, roles.time):
            raise PlanError(
                f"The data already have a baseline visit, '{visit}', so leave out 'baseline_score'."
            )
        frame = _with_baseline_visit(frame, plan.baseline_score, roles, items)
        steps.append(Step.of(f"Added: a baseline visit from '{plan.baseline_score}'", frame, study.frame))
    frame.index = "of subject " + frame["subject"].astype(str) + " at visit " + frame["visit"].astype(str)
    totals = read_totals(frame, roles.score, score_range)
    if plan.reversed and not score_range:
        raise PlanError("To reverse the total, give its ends: 'score_range', or a bank or an instrument.")
    if plan.reversed and score_range and not stand_in:
        totals = sum(score_range) - totals
    discrete = next((model.model for model in models if model.kind.discrete and model.kind.uses_totals), None)
    frame[roles.score], notes = whole_totals(frame, roles.score, totals, plan.non_integer, discrete)
    frame = _complete(frame, [roles.score, *items], [*covariates, *filter(None, [roles.time])], notes, steps)
    if plan.reversed and score_range:
        notes.append(f"The total is reversed: every result is of {sum(score_range)} - {roles.score}.")
    if roles.arm and plan.treatment:
        frame[roles.arm] = _arms(frame[roles.arm], plan.treatment.reference)
    apart = _held_out(plan, frame)
    if plan.held_out:
        steps.append(Step.of("Held out, to test the fits", frame[apart]))
    baseline = "Baseline" if plan.baseline_score else baseline_visit(plan, study, frame, roles.time)
    notes += model_checks.baseline_notes(plan, baseline, frame, roles, study.flagged_baseline)
    if baseline and any(model.drug or model.expression for model in models):
        _require_time_zero(frame.loc[frame["visit"] == baseline, roles.time].median(), baseline)
    return ModelData(
        frame[~apart],
        frame[apart],
        roles,
        models,
        bank,
        score_range,
        baseline,
        study,
        (*study.notes, *notes),
        bool(plan.reversed),
        as_modelled(stated_direction(plan, roles.score), plan),
        (*steps, Step.of("Given to the models", frame[~apart])),
    )


def stated_direction(plan: ModelPlan, score: str) -> Direction | None:
    """Of the score as the data hold it. The keys that give it must agree."""
    stated = {
        "higher_is": plan.higher_is,
        "responders": plan.responders.higher_is if plan.responders else None,
    }
    if plan.instrument and score in plan.instrument.score_names:
        stated["the instrument"] = plan.instrument.scale(score).higher_is
    given = {source: way for source, way in stated.items() if way}
    if len(set(given.values())) > 1:
        told = " but ".join(f"{way} by {source}" for source, way in given.items())
        raise PlanError(f"A higher '{score}' is {told}. Say it in one place.")
    return next(iter(given.values()), None)


def as_modelled(direction: Direction | None, plan: ModelPlan) -> Direction | None:
    return OPPOSITE[direction] if direction and plan.reversed else direction


def _roles(plan: ModelPlan) -> Roles:
    score = plan.score or plan.subscale or "total"
    return Roles(
        "subject",
        score,
        plan.time.label if plan.time else None,
        "visit",
        plan.treatment.column if plan.treatment else None,
        model_checks.references(plan),
    )


def _inheriting(model: ComparedModel, shared: Trajectory, roles: Roles) -> ComparedModel:
    """With the plan's trajectory filled in. Without a drug effect or terms, the slope differs by arm."""
    if model.kind.is_mmrm:
        return model
    keys = shared.model_dump(exclude=model.model_fields_set)
    if model.expression and shared.expression:  # it takes what is said of the parameters that it has
        own = [*names_in(parse_expression(model.expression)[0]), "residual_sd"]
        for key in keys.keys() & {"start", "random", "covariates", "bounds"}:
            keys[key] = keys[key] and {name: value for name, value in keys[key].items() if name in own}
    elif model.expression or (shared.expression and (model.terms or model.drug)):
        keys = {key: value for key, value in keys.items() if key in ("drug_form", "exposure", "correlated")}
    if keys.get("random") and not model.kind.has_residual_sd:
        keys["random"] = {name: kind for name, kind in keys["random"].items() if fold(name) != "residual_sd"}
    model = model.model_copy(update=keys | {"name": model.label})
    if roles.arm and roles.time and not (model.terms or model.drug or model.expression):
        time = quoted(roles.time)
        return model.model_copy(update={"terms": f"{time} + {time}:{quoted(roles.arm)}"})
    return model


def _on_the_datas_columns(bank: Bank, plan: ModelPlan) -> Bank:
    """An instrument turns its reversed items itself."""
    for name in plan.bank_items.keys() - set(bank.names):
        raise PlanError(f"bank_items: the bank has no item '{name}'. {suggestion(name, bank.names)}")
    scored = plan.instrument.items if plan.instrument else ()
    renamed = [replace(item, name=plan.bank_items.get(item.name, item.name)) for item in bank.items]
    items = tuple(
        replace(item, reversed=False, answers=()) if item.name in scored else item for item in renamed
    )
    return replace(bank, items=items, domains={})


def _has_own_rule(plan: ModelPlan) -> bool:
    """Whether the instrument makes the score of its items, and not as their plain sum."""
    scale = plan.instrument.scales.get(_roles(plan).score) if plan.instrument else None
    return scale is not None and not (scale.plain_sum or scale.rule.column)


def link_of(plan: ModelPlan, bank: Bank) -> Link:
    if _has_own_rule(plan):
        return build_link(bank, _roles(plan).score, total=plan.instrument, seed=plan.seed)
    return build_link(bank)


def _score_range(plan: ModelPlan, bank: Bank | None) -> tuple[int, int] | None:
    ranges: dict[str, Any] = {
        "the bank": bank and not _has_own_rule(plan) and bank.score_range,
        "score_range": plan.score_range,
    }
    if plan.instrument and (score := _roles(plan).score) in plan.instrument.score_names:
        ranges["the instrument"] = plan.instrument.score_range(score)
    ranges = {source: ends for source, ends in ranges.items() if ends}
    if len(set(ranges.values())) > 1:
        told = listing(f"{low:g} to {high:g} by {source}" for source, (low, high) in ranges.items())
        raise PlanError(f"The score's range is {told}. A bank must hold the items of this very sum.")
    return next(((int(np.floor(low)), int(np.ceil(high))) for low, high in ranges.values()), None)


def _times(plan: ModelPlan, study: StudyData) -> pd.Series:
    assert plan.time is not None
    if plan.time.column:
        return (study.frame[plan.time.column].astype(float) - plan.time.origin) / plan.time.per
    absent = set(map(level_key, plan.data.allowed_absent("visit"))) - set(map(level_key, study.visits))
    times = {
        study.visit(name): time for name, time in plan.time.visits.items() if level_key(name) not in absent
    }
    if untimed := [visit for visit in study.visits if visit not in times]:
        raise PlanError(f"time: visits gives no time for {listing(untimed)}. Add it, or list 'data: visits'.")
    return (study.frame["visit"].map(times).astype(float) - plan.time.origin) / plan.time.per


def _with_baseline_visit(frame: pd.DataFrame, column: str, roles: Roles, items: list[str]) -> pd.DataFrame:
    """The new rows have the covariates of each patient's first row."""
    by_patient = frame.groupby("subject", sort=False)[column]
    if (differing := by_patient.nunique() > 1).any():
        raise DataError(
            f"'{column}' differs between the rows of subject {listing(differing.index[differing])}."
        )
    values = {roles.score: by_patient.transform("first"), **dict.fromkeys(items, np.nan), "visit": "Baseline"}
    first = frame.assign(**values, **({roles.time: 0.0} if roles.time else {})).drop_duplicates("subject")
    visits = pd.CategoricalDtype(["Baseline", *frame["visit"].cat.categories], ordered=True)
    return pd.concat([first, frame], ignore_index=True).astype({"visit": visits})


def _held_out(plan: ModelPlan, frame: pd.DataFrame) -> pd.Series:
    """The rows of the patients who are not fitted."""
    subject = ("subject", column_key(plan.data.column_of("subject")))
    listed = np.full(len(frame), bool(plan.held_out))
    for name, levels in plan.held_out.items():
        by_subject = column_key(name) in subject
        listed &= np.asarray(
            selected_subjects(frame[list(KEYS)], levels) if by_subject else selected(frame[name], levels)
        )
    apart = frame["subject"].isin(frame["subject"][listed])
    if plan.held_out and apart.nunique() < 2:
        raise PlanError(f"'held_out' matches {'every' if apart.all() else 'no'} patient.")
    return apart


def _require_time_zero(time: float, baseline: str) -> None:
    if time > 0:
        raise PlanError(
            f"A drug effect acts after time 0, but the visit '{baseline}' is at time {time:g}, so it "
            "would count as treated. Give the time column's value at baseline under 'time: origin'. If "
            "that visit does follow treatment, give 'baseline: none'."
        )


def _complete(
    frame: pd.DataFrame, scores: list[str], needed: list[str], notes: list[str], steps: list[Step]
) -> pd.DataFrame:
    """A row that one model can't use is left out of all, so that they stay comparable."""
    lacking = {
        "a score": frame[scores].isna().all(axis=1),
        **{f"'{name}'": frame[name].isna() for name in needed},
    }
    kept = pd.Series(True, frame.index)
    for what, missing in lacking.items():
        if count := int((missing & kept).sum()):
            notes.append(f"Visits without {what} are left out of every model (n = {count:,}).")
            steps.append(Step.of(f"Left out: without {what}", frame[kept], frame[kept & ~missing]))
        kept &= ~missing
    if not kept.any():
        raise DataError(f"No visit has all that the models need. {' '.join(notes)}")
    return frame[kept]


def _arms(values: pd.Series, reference: Any) -> Any:
    """An indicator stays a number; any other coding becomes a factor, with the reference first."""
    levels = [label(level) for level in pd.Categorical(values).remove_unused_categories().categories]
    first = level_of(reference, levels, str(values.name))
    if levels == ["0", "1"] and first == "0":
        return values.astype(float)
    return pd.Categorical(values.map(label).astype(object), sorted(levels, key=lambda level: level != first))
