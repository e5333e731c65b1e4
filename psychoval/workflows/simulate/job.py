"""`psychoval simulate`: compare analyses and sample sizes on simulated trials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from psychoval.data.plans.base import Model, folded_key, load_plan, parse, read_yaml
from psychoval.errors import PlanError
from psychoval.link.sources import bank_from
from psychoval.longitudinal.drug_effects import NEW_DEFAULT_FORM
from psychoval.longitudinal.mixed.fit import TotalScoreFit
from psychoval.longitudinal.mmrm.fit import MmrmFit
from psychoval.longitudinal.saved.model import SavedFit
from psychoval.longitudinal.saved.saving import as_saved, fit_file
from psychoval.numerics.cluster import noting_workers
from psychoval.runs.output import Destination
from psychoval.runs.record import make_record
from psychoval.runs.stored import Stored
from psychoval.trials.from_fit import Source
from psychoval.trials.next_plan import NextTrialPlan
from psychoval.trials.plan import MOST_REPLICATES, SimulationPlan
from psychoval.trials.study import SimulationStudy, run_study, stand_in_study
from psychoval.workflows.simulate.report.document import simulation_report
from psychoval.workflows.simulate.stored import stored

SAVED = ".replicates"


def simulate(
    plan: str | PathLike[str] | dict[str, Any] | SimulationPlan,
    bank: Any = None,
    out: str | PathLike[str] | None = None,
    *,
    fit: Any = None,
    subscale: str | None = None,
    replicates: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    formats: str | Sequence[str] = "html",
    shells: bool = False,
) -> SimulationStudy:
    """Compare analyses and sample sizes on simulated trials.

    With `out`, an interrupted run resumes.

    Parameters
    ----------
    plan : str, Path or dict
        A YAML file, or the same keys in a dict.
    bank : str, Path, Bank, Fit, TotalScoreFit, MmrmFit or SavedFit, optional
        In place of the plan's bank; or a fitted model, as for `fit`.
    out : str or Path, optional
        The folder for the report, its tables and `results.json`.
    fit : str, Path, TotalScoreFit, MmrmFit or SavedFit, optional
        In place of the plan's fit: the model that the trials are simulated from, or its file or folder.
    subscale : str, optional
        Simulate only this domain of the bank.
    replicates : int, optional
        Trials in each scenario, in place of the plan's.
    jobs : int, optional
        Local processes; by default one for each core.
    scheduler : str, optional
        The address of a Dask scheduler, whose cluster then runs the trials.
    formats : str or sequence of str
        The report's formats: any of html, docx, rtf and pdf.
    shells : bool
        Write the report with empty tables, and no results.

    Returns
    -------
    SimulationStudy
        Power, type I error, bias and coverage, each with its Monte Carlo error.

    References
    ----------
    Morris TP, White IR, Crowther MJ (2019). Using simulation studies to evaluate statistical methods.
    Statistics in Medicine 38, 2074-2102.

    Examples
    --------
    >>> import psychoval as pv
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> design = {"visits": [0, 1], "arms": {"placebo": {}, "drug": {"offset": 0.5}}, "n": 30}
    >>> study = pv.simulate({"design": design, "models": ["t-test"], "replicates": 4}, bank, jobs=1)
    >>> study.summary().index.tolist()
    ['t-test']
    """
    if shells and out is None:
        raise PlanError("Shells are a report with no results: give out= a folder for it.")
    destination = None if out is None else Destination(Path(out), formats, shells, command="simulate")
    file = plan if isinstance(plan, str | PathLike) else None
    if isinstance(bank, TotalScoreFit | MmrmFit | SavedFit):
        bank, fit = None, bank
    keys = plan if file is None else read_yaml(Path(file))
    chosen: Source
    if fit is not None or (isinstance(keys, Mapping) and "fit" in map(folded_key, keys)):
        if bank is not None or subscale:
            raise PlanError("A fit holds its own bank, if it needs one. Leave out the bank and the subscale.")
        settings, chosen, inputs = _from_fit(_read(NextTrialPlan, plan), fit)
    else:
        settings = _read(SimulationPlan, plan)
        inputs = {"bank": settings.bank if bank is None else getattr(bank, "bank", bank)}
        if inputs["bank"] is None:
            raise PlanError(
                "A simulation needs a bank. Name its file under 'bank' in the plan, or give --bank. To start "
                "from a fitted model, name its folder under 'fit'."
            )
        chosen = bank_from(settings.bank if bank is None else bank, subscale or settings.subscale, settings)
    if replicates is not None:
        if not 2 <= replicates <= MOST_REPLICATES:
            raise PlanError(
                f"The number of replicates lies between 2 and {MOST_REPLICATES:,}, not {replicates}."
            )
        settings = settings.model_copy(update={"replicates": replicates})
    options = {"replicates": settings.replicates, "subscale": subscale}
    # Made first, so that it describes the files as they were read.
    record = make_record("simulate", file, inputs, options, {"trials": settings.seed})
    if shells:
        study = stand_in_study(chosen, settings)
    else:
        with noting_workers() as workers:
            study = run_study(chosen, settings, None if out is None else Path(out, SAVED), jobs, scheduler)
        record = replace(record, workers=workers)
    if destination:
        record = replace(record, convergence=_convergence(study))
        document = simulation_report(study, record, chosen)
        destination.write(document, stored(study), record, _tables(study))
    return study


def from_version_1(body: Stored) -> Stored:
    return stored(body)


def changes_since_version_1(plan: Path) -> list[str]:
    """Why a folder of release 0.1.0 gives other numbers by design."""
    models = load_plan(plan, SimulationPlan).models
    changed = any(model.kind.is_mixed and model.drug_form == "contrast" for model in models)
    more_trials = (
        "A study now also runs trials under misfit, so its counts of fits differ from release 0.1.0's."
    )
    return [NEW_DEFAULT_FORM, more_trials] if changed else [more_trials]


def rerun(plan: Path | None, inputs: dict[str, Path], options: dict[str, Any], out: Path) -> None:
    if plan is None or not inputs:
        raise PlanError("This study's plan or bank was given in memory, so there is no file to run again.")
    simulate(plan, inputs.get("bank"), out, fit=inputs.get("fit"), **options)


def _read(kind: type[Model], plan: Any) -> Model:
    return load_plan(Path(plan), kind) if isinstance(plan, str | PathLike) else parse(kind, plan, "The plan")


def _from_fit(plan: NextTrialPlan, source: Any) -> tuple[SimulationPlan, SavedFit, dict[str, Any]]:
    """And the run's inputs, for its record."""
    source = plan.fit if source is None else source
    file = fit_file(source, plan.fitted_model) if isinstance(source, str | PathLike) else None
    saved = as_saved(file or source)
    return plan.study_of(saved), saved, {"fit": file or saved.file.model_dump(mode="json")}


def _convergence(study: SimulationStudy) -> tuple[dict[str, Any], ...]:
    return tuple(
        {"fit": model, "converged": not failed, "detail": f"{failed:,} of {fits:,} fits failed"}
        for model, failed, fits in study.overview[["model", "failed", "fits"]].itertuples(index=False)
    )


def _tables(study: SimulationStudy) -> dict[str, Any]:
    """What the report only draws, and every fit."""
    frames = {
        "fits": study.fits.drop(columns="seconds"),
        "estimates": study.estimates,
        "power_curves": study.power_curves,
        "residuals": study.residuals,
        "example": study.example,
    }
    return {f"tables/{name}.csv": frame for name, frame in frames.items()}
