"""Running a model plan: every model on the same rows, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from psychoval.data.levels import label
from psychoval.errors import ModelError, NotEvaluableError, PlanError, PsychovalError
from psychoval.link.curves import Link
from psychoval.longitudinal.analysis import Fit
from psychoval.longitudinal.checks import figures
from psychoval.longitudinal.checks.simulated import FEWEST_REPLICATES, MOST_SIMULATED, time_bins
from psychoval.longitudinal.inference import t_table
from psychoval.longitudinal.mixed.fit import TotalScoreFit
from psychoval.longitudinal.mixed.likelihood.population import MOST_RANDOM_EFFECTS
from psychoval.longitudinal.mixed.refits import Workers
from psychoval.longitudinal.mmrm.fit import MmrmFit
from psychoval.longitudinal.mmrm.fitting import MOST_GROUPS
from psychoval.longitudinal.saved.model import SavedFit
from psychoval.numerics.inference import aic, bic
from psychoval.progress import announce
from psychoval.results import Result
from psychoval.workflows.model.checks import screen_totals
from psychoval.workflows.model.data import ModelData, link_of
from psychoval.workflows.model.effects import by_covariate
from psychoval.workflows.model.mmrm import run_mmrm
from psychoval.workflows.model.plan import ComparedModel, ModelPlan
from psychoval.workflows.model.questions import Questions
from psychoval.workflows.model.runs import Run, is_biased, run_mixed, visit_times
from psychoval.workflows.model.thresholds import Threshold, find_threshold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESIDUAL_BINS = 8
MOST_CHECKED = 20_000_000  # simulated scores behind one check; large data need few replicates


@dataclass(frozen=True, repr=False, eq=False)
class ModelComparison(Result):
    """The results of `model`. Each table but `observed` has the model's name in its first column.

    Attributes
    ----------
    comparison : pandas.DataFrame
        By model: OFV, AIC and BIC, and whether they compare.
    differences, differences_by_visit : pandas.DataFrame
        Each arm less the reference, in score points: at the end, and at each visit.
    ls_means, type_3_tests, contrasts, joint_tests, visit_covariances : pandas.DataFrame
        Of the MMRMs.
    dose_response, dose_curves, no_effect_tests : pandas.DataFrame
        Of expressions in a dose: the difference from no drug at chosen doses and along them, and its test.
    responders : pandas.DataFrame
        Each arm's rate for the plan's `threshold`, under each mixed model and as observed.
    parameters, profile, bootstrap : pandas.DataFrame
        The estimates with their intervals, and those that the plan asks for beside.
    random_effects : pandas.DataFrame
        Their means along the covariates, in the `diagnosed` models.
    observed : pandas.DataFrame
        The mean score by arm and time.
    residuals, npde_by_time, residual_sd, predictive_checks : pandas.DataFrame
        Checks of each fit, from `replicates` simulations of the study.
    fits : dict
        The fitted models, by name.
    saved_fits : dict
        The same without their patients, as they are written for simulation and export.
    dropout, dropout_by_arm : pandas.DataFrame
        If the plan asks: the hazard ratios of leaving, and how many left.
    not_estimated : dict
        The reason for each of the others.
    randomised : bool
        Whether the arms were.
    notes : tuple of str
        What was left out or is in doubt.

    References
    ----------
    Wellhagen GJ, Ueckert S, Kjellsson MC, Karlsson MO (2021). An item response theory-informed strategy
    to model total score data from composite scales. The AAPS Journal 23. doi:10.1208/s12248-021-00555-3

    Examples
    --------
    >>> import psychoval as pv
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> design = pv.Design(visits=[0, 1, 2], arms={"placebo": {}, "drug": {"offset": 0.5}}, n=40)
    >>> trial = pv.simulate_trial(bank, design, seed=1)
    >>> plan = {"data": {"subject": "subject", "visit": "visit"}, "score": "score", "time": "time"}
    >>> results = pv.model(plan | {"models": ["S-CV", "I-CV"]}, trial, bank)
    >>> results.comparison["converged"].tolist()
    [True, True]
    """

    comparison: pd.DataFrame
    differences: pd.DataFrame
    differences_by_visit: pd.DataFrame
    ls_means: pd.DataFrame
    type_3_tests: pd.DataFrame
    contrasts: pd.DataFrame
    joint_tests: pd.DataFrame
    visit_covariances: pd.DataFrame
    dose_response: pd.DataFrame
    dose_curves: pd.DataFrame
    no_effect_tests: pd.DataFrame
    responders: pd.DataFrame
    parameters: pd.DataFrame
    profile: pd.DataFrame
    bootstrap: pd.DataFrame
    random_effects: pd.DataFrame
    observed: pd.DataFrame
    residuals: pd.DataFrame
    npde_by_time: pd.DataFrame
    residual_sd: pd.DataFrame
    predictive_checks: pd.DataFrame
    notes: tuple[str, ...]
    not_estimated: Mapping[str, str]
    replicates: int
    randomised: bool
    doubts: tuple[str, ...] = field(repr=False)  # of the totals, which the summary repeats
    threshold: Threshold | None = field(repr=False)
    diagnosed: Sequence[str] = field(repr=False)
    individual_fits: int = field(repr=False)
    runs: Sequence[Run] = field(repr=False)
    data: ModelData = field(repr=False)
    by_row: Mapping[str, pd.DataFrame] = field(repr=False)
    dropout: pd.DataFrame = field(default_factory=pd.DataFrame)
    dropout_by_arm: pd.DataFrame = field(default_factory=pd.DataFrame)
    departures: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)  # whatever the plan asks
    saved_fits: Mapping[str, SavedFit] = field(default_factory=dict, repr=False)

    @property
    def fits(self) -> dict[str, Fit]:
        return {run.model.label: run.fit for run in self.runs}

    def heading(self) -> str:
        return f"Models of {self.data.roles.score} in {self.data.frame['subject'].nunique():,} patients"

    def summary(self) -> pd.DataFrame:
        """Rounded for reading; `comparison` has every digit."""
        table = self.comparison.set_index("model")[
            ["converged", "n_params", "ofv", "aic", "delta_aic", "bic"]
        ]
        return table.assign(**table[["ofv", "aic", "bic"]].round().astype("Int64"))

    def plot(self) -> "Figure":
        """The treatment differences or, without arms, the observed means."""
        if len(self.differences):
            return figures.differences(self.differences, self.data.roles.score)
        return figures.observed_means(self.observed, self.data.roles.time or "Visit", self.data.roles.score)

    def patient_tables(self) -> dict[str, pd.DataFrame]:
        """Residuals by row, each patient's estimates, and the rows as they were modelled."""
        fits = {
            name: fit for name, fit in self.fits.items() if isinstance(fit, TotalScoreFit) and fit.converged
        }
        individual = _stacked({name: fit.individual.reset_index() for name, fit in fits.items()})
        columns = [self.data.roles.score, *(name for run in self.runs for name in run.fit.records.frame)]
        rows = self.data.frame.filter(dict.fromkeys(["subject", "visit", *columns])).reset_index(drop=True)
        return {
            "patient_residuals": _stacked(self.by_row),
            "patient_estimates": individual,
            "patient_data": rows,
        }


def compare_models(plan: ModelPlan, data: ModelData, shells: bool, workers: Workers) -> ModelComparison:
    link = link_of(plan, data.bank) if data.bank else None
    informed = link and not shells and any(model.kind.needs_link for model in data.models)
    doubts = screen_totals(plan, data.frame, data.roles, link) if link and informed else []
    questions = Questions(plan, data, find_threshold(plan, data, shells), workers, shells)
    if questions.threshold:  # a validation's folder may be all that gives the direction
        data = replace(data, higher_is=questions.threshold.higher_is)
    runs, not_estimated = _run_each(plan, data, link, shells)
    questions.check(runs)
    runs = [questions.answered(run) for run in runs]
    good = {run.model.label: run.fit for run in runs if run.fit.converged}
    announce("Checking the fits by simulation")
    rows, longest = len(data.frame), int(data.frame.groupby("subject").size().max())
    replicates = max(min(plan.replicates, MOST_CHECKED // rows), FEWEST_REPLICATES, 5 * longest)
    simulate = replicates * rows <= MOST_SIMULATED
    checked = {
        name: _checked(fit, data, replicates if simulate else 0, plan.seed) for name, fit in good.items()
    }
    by_row = {name: residuals for name, (residuals, _) in checked.items()}
    checks = {name: check for name, (_, check) in checked.items() if simulate}
    notes = [*data.notes, *doubts, *(link.notes if link else ())]
    notes += [f"{name}: {reason}" for name, reason in not_estimated.items()]
    notes += [f"{run.model.label}: {note}" for run in runs for note in (*run.fit.notes, *run.notes)]
    if not simulate:
        notes.append("The data are too large for predictive checks and NPDE, which are left out.")
    mixed = [name for name, fit in good.items() if isinstance(fit, TotalScoreFit)]
    comparison = _comparison(runs, [model.label for model in data.models])
    diagnosed = (
        _diagnosed(plan, comparison, mixed) if data.frame["subject"].nunique() >= plan.fewest_patients else []
    )
    effects = {name: by_covariate(good[name], plan, data) for name in diagnosed}
    return ModelComparison(
        comparison=comparison,
        dose_response=_of_runs(runs, "dose_response"),
        dose_curves=_of_runs(runs, "dose_curves"),
        no_effect_tests=_of_runs(runs, "no_effect_tests"),
        responders=_of_runs(runs, "responders"),
        profile=_of_runs(runs, "profile"),
        bootstrap=_of_runs(runs, "bootstrap"),
        random_effects=_stacked({name: table for name, table in effects.items() if len(table)}),
        doubts=tuple(doubts),
        threshold=questions.threshold,
        diagnosed=diagnosed,
        individual_fits=plan.diagnostics.individual_fits,
        differences=_of_runs(runs, "differences"),
        differences_by_visit=_of_runs(runs, "differences_by_visit"),
        ls_means=_of_runs(runs, "ls_means"),
        type_3_tests=_of_runs(runs, "type_3_tests"),
        contrasts=_of_runs(runs, "contrasts"),
        joint_tests=_of_runs(runs, "joint_tests"),
        visit_covariances=_of_runs(runs, "visit_covariances"),
        parameters=_stacked({run.model.label: _parameters(run.fit) for run in runs if run.fit.usable}),
        observed=_observed(data),
        residuals=_stacked({name: _residual_summary(table) for name, table in by_row.items()}),
        npde_by_time=_stacked(
            {name: _npde_by_time(table, longest) for name, table in by_row.items() if simulate}
        ),
        residual_sd=_stacked({name: _residual_sd(table) for name, table in by_row.items() if name in mixed}),
        predictive_checks=_stacked(checks),
        notes=tuple(notes),
        not_estimated=not_estimated,
        replicates=replicates if simulate else 0,
        randomised=bool(plan.treatment and plan.treatment.randomised),
        runs=runs,
        data=data,
        by_row=by_row,
    )


def _run_each(
    plan: ModelPlan, data: ModelData, link: Link | None, shells: bool
) -> tuple[list[Run], dict[str, str]]:
    """A model that these data can't support is set aside. A fault of the plan or the file stops the run."""
    runs, not_estimated = [], {}
    for model in data.models:
        _require_possible(model, data)
    for model in data.models:
        announce(f"Fitting {model.label}")
        try:
            if model.kind.is_mmrm:
                runs.append(run_mmrm(model, plan, data, shells))
            else:
                runs.append(run_mixed(model, plan, data, link))
        except PsychovalError as cause:
            if shells or not isinstance(cause, ModelError | NotEvaluableError):
                raise type(cause)(f"{model.label}: {cause}") from None
            not_estimated[model.label] = str(cause)
    if not runs:
        raise ModelError("\n".join(f"{name}: {reason}" for name, reason in not_estimated.items()))
    return runs, not_estimated


def _require_possible(model: ComparedModel, data: ModelData) -> None:
    """What would stop the run does so before any fit."""
    if data.bank is None and model.kind.needs_link:
        raise PlanError(
            f"{model.label}: this model needs a bank. Name its file under 'bank' in the plan, or give --bank."
        )
    if (count := len(model.random or ())) > MOST_RANDOM_EFFECTS:
        raise PlanError(f"{model.label} has {count} random effects; the limit is {MOST_RANDOM_EFFECTS}.")
    if model.variance_by and (count := data.frame[model.variance_by].nunique()) > MOST_GROUPS:
        raise PlanError(f"{model.label}: variance_by has {count:,} levels; the limit is {MOST_GROUPS}.")


def _diagnosed(plan: ModelPlan, comparison: pd.DataFrame, converged: list[str]) -> list[str]:
    """The plan's choice of the mixed models that converged, or else the one with the lowest AIC."""
    ranked = comparison.sort_values("delta_aic", kind="stable")["model"]
    best = [name for name in ranked if name in converged][:1]
    return [name for name in plan.diagnostics.models or best if name in converged]


def _of_runs(runs: Sequence[Run], name: str) -> pd.DataFrame:
    return _stacked({run.model.label: run.tables[name] for run in runs if name in run.tables})


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=["model"])
    table = pd.concat(tables, names=["model", None]).reset_index("model").reset_index(drop=True)
    names = [name for name in ("arm", "reference", "group") if name in table]
    return table.assign(**{name: table[name].astype(object).map(label) for name in names})


def _comparison(runs: Sequence[Run], names: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "model": run.model.label,
            "converged": run.fit.converged,
            "comparable": run.comparable,
            "biased": is_biased(run.fit),
            "n": run.nobs,
            "patients": run.fit.n_subjects,
            "n_params": run.n_params,
            "ofv": run.ofv if run.fit.converged else np.nan,
            "held_out_ofv": run.held_out_ofv if run.fit.converged and run.comparable else np.nan,
        }
        for run in runs
    )
    missing = [name for name in names if name not in set(table["model"])]
    if missing:
        blank = pd.DataFrame({"model": missing, "converged": False, "comparable": False, "biased": False})
        table = pd.concat([table, blank]).set_index("model").loc[names].reset_index()
    llf = -table["ofv"] / 2
    table["aic"] = aic(llf, table["n_params"])
    ranked = table["aic"].where(table["comparable"] & ~table["biased"])
    return table.assign(
        delta_aic=ranked - ranked.min(), bic=bic(llf, table["n_params"], table["patients"].max())
    )


def _parameters(fit: Fit) -> pd.DataFrame:
    table = fit.summary()
    if isinstance(fit, TotalScoreFit):
        table["shrinkage"] = fit.shrinkage.add_prefix("var_")
    return table.reset_index()


def _checked(fit: Fit, data: ModelData, replicates: int, seed: int) -> list[pd.DataFrame]:
    """The residuals by row, and the predictive check."""
    residuals = fit.residuals().reset_index(drop=True).assign(quantile=np.nan, npde=np.nan)
    check = pd.DataFrame(columns=["time"])
    if replicates:
        arm = data.roles.arm if data.roles.arm in fit.records.frame else None
        npde, vpc = fit.npde_and_vpc(arm, replicates, min(data.frame["visit"].nunique(), 12), seed)
        residuals[["quantile", "npde"]], check = npde[["quantile", "npde"]].to_numpy(), vpc.table
    if isinstance(fit, MmrmFit) and data.roles.time:  # onto the other models' time axis
        times = visit_times(data).to_dict()
        return [table.assign(time=table["time"].astype(object).map(times)) for table in (residuals, check)]
    return [residuals, check]


def _observed(data: ModelData) -> pd.DataFrame:
    roles = data.roles
    frame = data.frame.dropna(subset=roles.score)
    times = frame[roles.time or "visit"]
    cells = frame["visit"].cat.codes if frame["visit"].nunique() <= 30 else time_bins(times, 12)
    arms = frame[roles.arm] if roles.arm else np.full(len(frame), "All patients")
    when = times.groupby(np.asarray(cells)).transform("median") if roles.time else times
    long = pd.DataFrame({"arm": arms, "time": when, "visit": frame["visit"], "score": frame[roles.score]})
    table = (
        long.groupby(["arm", "time"], observed=True)["score"]
        .agg(n="count", mean="mean", sd="std")
        .reset_index()
    )
    limits = t_table(table["mean"], table["sd"] / np.sqrt(table["n"]), table["n"] - 1)[["ci_low", "ci_high"]]
    return table.assign(arm=table["arm"].astype(object).map(label)).join(limits)


def _residual_summary(table: pd.DataFrame) -> pd.DataFrame:
    values = table[["cwres", "piwres", "npde"]].rename(columns=str.upper)
    beyond = (values.abs() > 2).sum() / values.count()
    summary = pd.DataFrame({"mean": values.mean(), "sd": values.std(), "beyond_2": beyond})
    return summary.rename_axis("residual").reset_index()


def _npde_by_time(table: pd.DataFrame, visits: int) -> pd.DataFrame:
    groups = table.groupby(time_bins(table["time"], min(max(visits, 2), RESIDUAL_BINS)))
    spread = groups["npde"].quantile([0.05, 0.5, 0.95]).unstack().set_axis(["low", "median", "high"], axis=1)
    numeric = pd.api.types.is_numeric_dtype(table["time"])
    return spread.assign(time=groups["time"].agg("median" if numeric else "first"), n=groups.size())


def _residual_sd(table: pd.DataFrame) -> pd.DataFrame:
    groups = table.groupby(
        pd.qcut(table["individual_prediction"].rank(method="first"), RESIDUAL_BINS, labels=False)
    )
    return groups.agg(
        individual_prediction=("individual_prediction", "median"), sd=("piwres", "std"), n=("piwres", "count")
    )
