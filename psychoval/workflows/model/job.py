"""`psychoval model`: fit and compare longitudinal models of a total score."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from psychoval.data.plans.base import check_version, load_plan, parse
from psychoval.data.study.table import DataFiles
from psychoval.errors import PlanError
from psychoval.irt.scoring.instruments import BANK_OF, bank_files
from psychoval.link.sources import bank_from
from psychoval.longitudinal.drug_effects import NEW_DEFAULT_FORM
from psychoval.longitudinal.mixed.refits import Workers
from psychoval.numerics.cluster import noting_workers
from psychoval.runs.output import Destination
from psychoval.runs.record import make_record
from psychoval.runs.stored import Stored
from psychoval.workflows.model.comparison import ModelComparison, compare_models
from psychoval.workflows.model.data import prepare
from psychoval.workflows.model.plan import ModelPlan
from psychoval.workflows.model.privacy import refuse_identifiers, withhold_small_groups
from psychoval.workflows.model.report.document import model_report
from psychoval.workflows.model.saved import fit_files, with_dropout_and_saved_fits
from psychoval.workflows.model.stored import stored

BANK, VALIDATION = "bank", "validation"


def model(
    plan: str | PathLike[str] | Mapping[str, Any] | ModelPlan,
    data: DataFiles = None,
    bank: Any = None,
    out: str | PathLike[str] | None = None,
    formats: str | Sequence[str] = "html",
    shells: bool = False,
    *,
    patient_results: bool = False,
    encoding: str | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> ModelComparison:
    """Fit and compare the models of a plan and, given `out`, write its report there.

    Parameters
    ----------
    plan : str, Path or dict
        A YAML file, or the same keys in a dict.
    data : str, Path, DataFrame or dict, optional
        In place of the plan's first file; or a dict of them, by name.
    bank : str, Path, Bank or Fit, optional
        In place of the plan's bank.
    out : str or Path, optional
        The folder for the report, its tables and `results.json`.
    formats : str or sequence of str
        The report's formats: any of html, docx, rtf and pdf.
    shells : bool
        Write the report with empty tables, and no results.
    patient_results : bool
        Also write each patient's estimates and residuals, to files of their own.
    encoding : str, optional
        That of the data's text, in place of the plan's.
    jobs : int or None
        Local processes for profile and bootstrap intervals; None takes every core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run those fits.

    Returns
    -------
    ModelComparison
        The report's tables, and the fits.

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
    >>> list(results.fits)
    ['S-CV', 'I-CV']
    """
    if shells and out is None:
        raise PlanError("Shells are a report with no results: give out= a folder for it.")
    destination = None if out is None else Destination(Path(out), formats, shells, command="model")
    path = Path(plan) if isinstance(plan, str | PathLike) else None
    check_version(plan, "The plan")
    settings = load_plan(path, ModelPlan) if path else parse(ModelPlan, plan, "The plan")
    settings = settings.model_copy(update={"data": settings.data.in_encoding(encoding)})
    source = settings.bank if bank is None else getattr(bank, "bank", bank)
    chosen = (
        None if source is None else bank_from(source if bank is None else bank, settings.subscale, settings)
    )
    prepared = prepare(settings, data, chosen, stand_in=shells)
    refuse_identifiers(prepared, settings.fewest_patients)
    with noting_workers() as workers:
        results = compare_models(settings, prepared, shells, Workers(jobs, scheduler))
    results = with_dropout_and_saved_fits(results, settings, shells)
    results = withhold_small_groups(results, settings.fewest_patients)
    if destination:
        inputs = {
            **prepared.study.inputs,
            **bank_files(settings.instrument),
            BANK: source,
            VALIDATION: results.threshold.file if results.threshold else None,
            "plan": None if path else settings.model_dump(mode="json"),
        }
        convergence = [
            {"fit": name, "converged": fit.converged, "detail": "" if fit.converged else fit.notes[0]}
            for name, fit in results.fits.items()
        ]
        convergence += [
            {"fit": name, "converged": False, "detail": reason}
            for name, reason in results.not_estimated.items()
        ]
        options = {"patient_results": patient_results} | ({"encoding": encoding} if encoding else {})
        record = make_record(
            "model", path, inputs, options, {"plan": settings.seed}, convergence, workers=workers
        )
        drawn = ("parameters", "differences_by_visit", "npde_by_time", "residual_sd", "predictive_checks")
        files: dict[str, Any] = {f"tables/{name}.csv": getattr(results, name) for name in drawn}
        for name in ("dose_curves", "random_effects"):
            if len(table := getattr(results, name)):
                files[f"tables/{name}.csv"] = table
        files |= fit_files(results.saved_fits)
        if patient_results:
            files |= {f"{name}.csv": table for name, table in results.patient_tables().items()}
        content = {"fewest_patients": settings.fewest_patients} | stored(results)
        destination.write(model_report(results, settings, record), content, record, files)
    return results


def from_version_1(body: Stored) -> Stored:
    return stored(body)


def changes_since_version_1(plan: Path) -> list[str]:
    """Why a folder of release 0.1.0 gives other numbers by design."""
    settings = load_plan(plan, ModelPlan)
    if not (settings.treatment or settings.trajectory.drug or any(model.drug for model in settings.models)):
        return []
    forms = [
        model.drug_form if "drug_form" in model.model_fields_set else settings.trajectory.drug_form
        for model in settings.models
        if model.kind.is_mixed
    ]
    return [NEW_DEFAULT_FORM] if "contrast" in forms else []


def rerun(plan: Path | None, inputs: dict[str, Path], options: dict[str, Any], out: Path) -> None:
    assert plan is not None  # a plan passed in memory is an input that `reproduce` can't find
    model(
        plan,
        {
            name: path
            for name, path in inputs.items()
            if name not in (BANK, VALIDATION) and not name.startswith(BANK_OF)
        },
        inputs.get(BANK),
        out,
        **options,
    )
