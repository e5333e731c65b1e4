"""From a fit to its file, and back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.plans.base import check_version, parse
from psychoval.data.privacy import FEWEST_PATIENTS
from psychoval.data.readers.text import read_text
from psychoval.errors import NotEvaluableError, PlanError, expect, listing, suggestion
from psychoval.irt.banks.own_format import bank_json
from psychoval.link.totals import ItemSum
from psychoval.longitudinal.analysis import Fit
from psychoval.longitudinal.arms import fixed_by, goes_with_arm
from psychoval.longitudinal.drug_effects import OFFSET, SLOPE_REDUCTION, SLOWING
from psychoval.longitudinal.hazard import fit_hazard
from psychoval.longitudinal.mixed.fit import TotalScoreFit
from psychoval.longitudinal.mmrm.fit import MmrmFit
from psychoval.longitudinal.saved import courses
from psychoval.longitudinal.saved.covariates import Describer
from psychoval.longitudinal.saved.file import EVERYONE, FitFile, Hazard
from psychoval.longitudinal.saved.layout import Layout
from psychoval.longitudinal.saved.model import SavedFit
from psychoval.longitudinal.saved.trees import Rows, Tree, categorical_numbers, names_in
from psychoval.longitudinal.trajectories import course as course_and_jacobian
from psychoval.results import Bools, Floats
from psychoval.whole_files import write_whole

FOLDER = "fits"  # in the output of `psychoval model`
MOST_BYTES = 50_000_000
SCALES = {"free": "linear", "positive": "log", "bounded": "log", "not negative": "root", "fixed": "linear"}
DRUGS = {OFFSET: "offset", SLOWING: "slowing", SLOPE_REDUCTION: "slowing"}
Keys = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """What a plan knows of the trial, and its fit doesn't."""

    name: str = ""
    arm: str | None = None  # None leaves it to the fit; "" says that there are no arms
    visits: Mapping[str, float] | None = None
    baseline: tuple[str, str] | None = None  # an MMRM's baseline visit, and the covariate that is its score
    score_range: tuple[int, int] | None = None
    hazard: Hazard | None = None


def write_fit(
    fit: Fit | SavedFit,
    path: str | PathLike[str],
    *,
    arm: str | None = None,
    fewest_patients: int = FEWEST_PATIENTS,
) -> SavedFit:
    """Save a fitted model as JSON, with all that a new trial or an export needs, and no patient's data.

    Parameters
    ----------
    fit : TotalScoreFit, MmrmFit or SavedFit
        A fit that converged.
    path : str or Path
        The file to write, whose name ends in .json.
    arm : str, optional
        The column of arms. By default the one that the fit was given, or that its model treats as the arm.
    fewest_patients : int
        Nothing in the file describes a smaller group.

    Returns
    -------
    SavedFit
        What `read_fit` will give. Its notes say what was withheld.

    Examples
    --------
    >>> import psychoval as pv, pathlib, tempfile
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> trial = pv.simulate_trial(bank, pv.Design(visits=[0, 1, 2], n=40))
    >>> fit = pv.fit_total_score("score ~ time", trial, "subject")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pv.write_fit(fit, pathlib.Path(folder, "fit.json")).file.visits
    {'0': 0.0, '1': 1.0, '2': 2.0}
    """
    expect(fit, TotalScoreFit | MmrmFit | SavedFit, "Give a fit from fit_total_score, fit_mmrm or read_fit")
    path = Path(path)
    if path.suffix.lower() != ".json":
        raise PlanError(f"A fit is written as JSON, so its name must end in .json, unlike '{path.name}'.")
    saved = fit if isinstance(fit, SavedFit) else without_patients(fit, fewest_patients, Setting(arm=arm))
    try:
        write_whole(path, fit_json(saved).encode())
    except OSError as error:
        raise PlanError(f"Can't write {path}: {error.strerror}.") from error
    return saved


def read_fit(path: str | PathLike[str], model: str | None = None) -> SavedFit:
    """Read a saved fit.

    Parameters
    ----------
    path : str or Path
        A file from `write_fit`, or an output folder of `psychoval model`.
    model : str, optional
        The name of one of that folder's models. It is needed if there are several.

    Returns
    -------
    SavedFit
        For `simulate_trial`, `simulate` and `export_model`.

    Examples
    --------
    >>> import psychoval as pv, pathlib, tempfile
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> trial = pv.simulate_trial(bank, pv.Design(visits=[0, 1, 2], n=40))
    >>> fit = pv.fit_total_score("score ~ time", trial, "subject")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pv.write_fit(fit, pathlib.Path(folder, "fit.json"))
    ...     saved = pv.read_fit(pathlib.Path(folder, "fit.json"))
    >>> bool(saved.params["time"] == fit.params["time"])
    True
    """
    path = fit_file(path, model)
    try:
        content = json.loads(read_text(path, PlanError, MOST_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise PlanError(f"{path.name} is not valid JSON: {error}.") from error
    check_version(content, path.name)
    if not (isinstance(content, dict) and "course" in content):
        raise PlanError(f"{path.name} is not a saved fit. `psychoval model` writes those in '{FOLDER}'.")
    saved = SavedFit(parse(FitFile, content, path.name))
    if saved.kind.needs_link and not saved.file.bank:
        raise PlanError(f"{path.name} lacks the bank that the {saved.file.model} model needs.")
    return saved


def fit_file(path: str | PathLike[str], model: str | None = None) -> Path:
    """The file itself, or that of a model in a folder."""
    path = Path(path)
    if not path.is_dir():
        return path
    folder = path / FOLDER if (path / FOLDER).is_dir() else path
    files = (
        {}
        if (folder / "record.json").exists()
        else {_name_in(own): own for own in sorted(folder.glob("*.json"))}
    )
    if not files:
        raise PlanError(
            f"{path} holds no saved fit. Run `psychoval model` again; its notes name any it can't save."
        )
    if model is None and len(files) > 1:
        raise PlanError(f"{path} holds several fits: {listing(files, 30)}. Name one as the model.")
    chosen = [own for name, own in files.items() if model is None or name.casefold() == model.casefold()]
    if not chosen:
        raise PlanError(f"{path} holds no fit named '{model}'. {suggestion(model, files)}")
    return files.get(model or "", chosen[0])


def _name_in(path: Path) -> str:
    file = read_fit(path).file
    return file.name or path.stem


def as_saved(
    source: Any, model: str | None = None, arm: str | None = None, fewest: int = FEWEST_PATIENTS
) -> SavedFit:
    """From a fit in memory, a saved one, its file or a folder."""
    if isinstance(source, str | PathLike):
        return read_fit(source, model)
    expect(source, TotalScoreFit | MmrmFit | SavedFit, "Give a fitted model, its file or a folder of models")
    return source if isinstance(source, SavedFit) else without_patients(source, fewest, Setting(arm=arm))


def with_every_arm(source: Any, arm: str | None) -> SavedFit:
    """As `as_saved`; but a fit in memory, of which nothing is written, keeps its small arms and visits."""
    if not isinstance(source, TotalScoreFit | MmrmFit):
        return as_saved(source)
    counts = Layout.of(source, arm).counts
    try:
        return as_saved(source, arm=arm, fewest=int(counts[counts > 0].min(initial=FEWEST_PATIENTS)))
    except NotEvaluableError:
        return as_saved(source, arm=arm, fewest=1)


def require_writable(saved: SavedFit) -> SavedFit:
    if saved.kind.needs_link and not saved.file.bank:
        raise NotEvaluableError(
            "The link of a weighted total, or of a function of the items, can't be saved."
        )
    return saved


def fit_json(saved: SavedFit) -> str:
    """With a line for each key, and for each entry of a list of records."""
    require_writable(saved)

    def text(value: Any) -> str:
        if isinstance(value, tuple) and value and isinstance(value[0], dict | tuple):
            return (
                "[\n"
                + ",\n".join(f"    {json.dumps(entry, ensure_ascii=False)}" for entry in value)
                + "\n  ]"
            )
        return json.dumps(value, ensure_ascii=False)

    entries = saved.file.model_dump(exclude_none=True).items()
    return "{\n" + ",\n".join(f'  "{key}": {text(value)}' for key, value in entries) + "\n}\n"


def without_patients(fit: Fit, fewest: int, setting: Setting) -> SavedFit:
    """Raises NotEvaluableError, with the reason, for a fit that can't be saved."""
    if not fit.converged:
        raise NotEvaluableError(f"The fit has not converged. {fit.notes[0]}")
    records, layout = fit.records, Layout.of(fit, setting.arm, setting.visits)
    arms = layout.sizes >= fewest
    if not arms[0]:
        who = "The reference arm has" if layout.arm_column else "There are"
        raise NotEvaluableError(f"{who} fewer than {fewest} patients, whom the estimates would describe.")
    labelled = layout.when in records.levels
    rows = Rows(records.frame, records.patient, _row_times(fit, layout))
    visits = layout.counts[arms].sum(axis=0) >= fewest
    course, keys = _course(fit, rows, arms[layout.arm], fewest)
    used = names_in(course.tree, "column", "level")
    others = [name for name in used if name != layout.when]
    fixed = labelled or layout.when in categorical_numbers(course.tree)
    if fixed := fixed or any(fixed_by(records.frame, name, [layout.when]) for name in others):
        visits = layout.counts[arms].min(axis=0) >= fewest  # each cell has its own mean
    kept = arms[layout.arm] & (visits[layout.visit] | (not fixed))
    if not visits.any():
        raise NotEvaluableError(f"At no visit has every arm {fewest} patients.")
    if fixed and not visits.all():
        course, keys = _course(fit, rows, kept, fewest)

    names: Keys = {"arm": layout.arm_column, "visit" if labelled else "time": layout.when} | keys.pop(
        "columns"
    )
    schedule = {name: time for (name, time), own in zip(layout.visits.items(), visits, strict=True) if own}
    keys |= {"course": course.tree, "visits": schedule, "columns": names}
    if isinstance(fit, MmrmFit):
        keys |= _visit_covariances(fit, list(schedule), fewest)
        keys["covariance_df"] = max(int(layout.counts[arms][:, visits][:, -1].sum() - arms.sum()), 1)
        if setting.baseline:
            keys |= _with_baseline_visit(keys, *setting.baseline, setting.visits or {})
    described = [name for name in records.frame if name != layout.when]
    keys |= _covariates(fit, layout, described, kept & visits[layout.visit], course.tree, fewest)
    if layout.arm_column:
        keys["notes"] += [f"An arm of fewer than {fewest} patients is left out."] * (not arms.all())
    keys["notes"] += [f"Visits with fewer than {fewest} patients{' in an arm' * fixed} are left out."] * (
        not visits.all()
    )
    keys |= {
        "model": fit.model,
        "name": setting.name,
        "patients": fit.n_subjects,
        "observations": fit.nobs,
        "ofv": fit.ofv,
        "fewest_patients": fewest,
        "arms": {
            name: int(size) for name, size, own in zip(layout.arms, layout.sizes, arms, strict=True) if own
        },
        "fixed_visits": fixed,
        "dropout": setting.hazard or fit_hazard(layout, fit.scores, fewest).hazard,
        "score_range": keys["score_range"] or setting.score_range,
    }
    link = fit.reader.link if isinstance(fit, TotalScoreFit) else None
    if link and isinstance(link.total, ItemSum):
        keys["bank"] = json.loads(bank_json(link.bank))
    return SavedFit(parse(FitFile, keys, "The fit", NotEvaluableError), link)


def _row_times(fit: Fit, layout: Layout) -> Floats:
    when = fit.records.frame[layout.when]
    return layout.times[layout.visit] if when.dtype == "category" else when.to_numpy()


def _course(fit: Fit, rows: Rows, kept: Bools, fewest: int) -> tuple[courses.Course, Keys]:
    """And the file's keys that depend on the kind of model. The course is checked against the fit's own."""
    covariance: Any
    fitted: Any
    if isinstance(fit, MmrmFit):
        course = courses.course_of_terms(fit.encoding, rows, kept, fewest)
        values, root, own = fit.sums.solution, fit.sums.root, fit.sample.specification
        covariance, fitted = root @ fit.sums.uncertainty.covariance @ root.T, fit.sample.matrix @ values
        estimates: list[Keys] = [{"name": name} for name in fit.params.index]
        names = {"subject": own.subject, "score": own.response, "variance_by": own.variance_by}
        keys: Keys = {"columns": names, "score_range": own.score_range, "notes": []}
    else:
        trajectory = fit.maximum.likelihood.trajectory
        course = courses.course_of(trajectory, rows, kept, fewest)
        estimates, values, covariance, keys = _population(fit)
        typical = np.repeat(values[: len(trajectory.names), None], len(kept), axis=1)
        fitted = course_and_jacobian(trajectory, typical, fit.estimates.uncertainty.columns)[0]
        lognormal = [effect["parameter"] for effect in keys["random"] if effect["lognormal"]]
        normal = [effect["parameter"] for effect in keys["random"] if not effect["lognormal"]]
        courses.require_unchanged(course, trajectory.names, normal, lognormal)
    count = course.recoding.shape[1]
    recoding = np.zeros((len(course.names) + len(values) - count, len(values)))
    recoding[: len(course.names), :count] = course.recoding
    recoding[len(course.names) :, count:] = np.eye(len(values) - count)
    by_name = {estimate["name"]: estimate for estimate in estimates}
    estimates = [by_name.get(name, {"name": name}) for name in course.names] + estimates[count:]
    values = recoding @ values
    written = rows.values(course.tree, dict(zip(course.names, values, strict=False)))
    if not np.abs(written - fitted)[course.described].max() <= 1e-6 * np.abs(fitted).max():
        raise NotEvaluableError(
            "The course can't be written out exactly. A spline that is crossed with a column needs that "
            "column as a term too, and np.where needs both its branches to be finite."
        )
    if len(course.names) < count:
        keys["notes"].append(
            f"Coefficients that rest on fewer than {fewest} patients are left out "
            f"(n = {count - len(course.names)}), and new patients have no rare level. If a reference was "
            "rare, the others are measured from another."
        )
    if any(name not in by_name for name in course.names):
        keys["notes"].append(
            "Splines are written as truncated powers: the same curve, with other coefficients."
        )
    keys["parameters"] = [
        own | {"value": value} for own, value in zip(estimates, values.tolist(), strict=True)
    ]
    return course, keys | {"covariance": (recoding @ covariance @ recoding.T).tolist()}


def _population(fit: TotalScoreFit) -> tuple[list[Keys], Floats, Floats, Keys]:
    """Every parameter, the fixed ones included; their values and covariance; and the file's other keys."""
    likelihood, x, reader = fit.maximum.likelihood, fit.maximum.point.x, fit.reader
    population, count = likelihood.population, len(likelihood.trajectory.names)
    estimates: list[Keys] = [
        {"name": own.name, "scale": SCALES[own.kind], "fixed": own.kind == "fixed"}
        | ({"limits": own.limits} if own.kind == "bounded" else {})
        for own in population.parameters
    ]
    estimates += [{"name": name, "scale": "root"} for name in population.variances]
    estimates += [{"name": name, "scale": "fisher"} for name in population.correlations]
    names = [estimate["name"] for estimate in estimates]
    reported, by_x = population.reported(x)
    values = np.append(population.unpack(x)[0], reported[len(population.estimated) :])
    gradients = pd.DataFrame(by_x.T, population.names).reindex(names, fill_value=0.0).to_numpy()
    covariance = gradients @ fit.estimates.uncertainty.covariance @ gradients.T
    # Beside a weakly determined variance, a standard error is wider than the covariance says.
    errors = np.sqrt(np.diag(covariance))
    widening = np.fmax(fit.bse.reindex(names).to_numpy() / np.where(errors, errors, np.inf), 1)
    drugs = [DRUGS[own.effect] for own in likelihood.trajectory.drug_effects if own.effect in DRUGS]
    biased = f"{fit.at_ends:.0%} of the scores lay at an end of the scale, which biases a continuous model."
    keys = {
        "columns": {"subject": reader.subject, "score": reader.response},
        "score_range": reader.score_range,
        "drug": list(dict.fromkeys(drugs)),
        "random": [
            {"name": own.name, "parameter": names[own.parameter], "lognormal": own.lognormal}
            for own in sorted(population.effects, key=lambda own: own.parameter)
        ],
        "residual": names[count] if len(population.parameters) > count else None,
        "notes": [biased] * fit.biased,
    }
    return estimates, values, covariance * np.outer(widening, widening), keys


def _visit_covariances(fit: MmrmFit, visits: list[str], fewest: int) -> Keys:
    by, table, frame = fit.sample.specification.variance_by, fit.visit_covariance, fit.records.frame
    matrices = {}
    for group in fit.records.levels[by] if by else [EVERYONE]:
        members = (frame[by] == group).to_numpy() if by else np.ones(len(frame), bool)
        if len(np.unique(fit.records.patient[members])) < fewest:
            continue  # no new patient is in it
        matrix = (table.loc[group] if by else table).loc[visits, visits].to_numpy()
        if np.isnan(matrix).any() or frame[fit.time][members].value_counts()[visits].min() < fewest:
            raise NotEvaluableError("Too few patients determine the covariance of some visits.")
        matrices[group] = matrix.tolist()
    return {"visit_covariances": matrices}


def _with_baseline_visit(keys: Keys, visit: str, column: str, times: Mapping[str, float]) -> Keys:
    """The baseline score is the covariate itself, so it has no residual."""
    at_baseline, first = ("level", keys["columns"]["visit"], visit), min(keys["visits"].values())
    time = times.get(visit, 0.0)
    return {
        "course": (
            "+",
            ("*", at_baseline, ("column", column)),
            ("*", ("-", 1.0, at_baseline), keys["course"]),
        ),
        "visits": {visit: time if time < first else first - 1} | keys["visits"],
        "visit_covariances": {
            group: np.pad(matrix, (1, 0)).tolist() for group, matrix in keys["visit_covariances"].items()
        },
        "columns": keys["columns"] | {"baseline": column},
    }


def _covariates(fit: Fit, layout: Layout, names: list[str], kept: Bools, tree: Tree, fewest: int) -> Keys:
    arm, records = layout.arm_column, fit.records
    drugs = fit.maximum.likelihood.trajectory.drug_effects if isinstance(fit, TotalScoreFit) else []
    by_arm = {arm, *(effect.column for effect in drugs)} if arm else set()
    by_arm |= {name for name in names if arm and goes_with_arm(records, name, arm, layout.when)}
    cells = {
        "patient": layout.patient,
        "arm": np.array(layout.arms)[layout.arm],
        "time": layout.times[layout.visit],
    }
    frame = records.frame[kept].astype(
        dict.fromkeys(names_in(tree, "column"), float)
    )  # a dose may name the arms
    describer = Describer(
        frame, pd.DataFrame(cells)[kept], set(filter(None, by_arm)), categorical_numbers(tree), fewest
    )
    covariates, correlations = describer.covariates(names)
    return {"covariates": covariates, "covariate_correlations": correlations.tolist()}
