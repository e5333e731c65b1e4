"""What a comparison of models may tell: no value that singles out a patient, and no small group's scores."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from psychoval.data.levels import label
from psychoval.data.privacy import MOST_SINGLED_OUT, patients_by_value, singles_out, without_small_groups
from psychoval.errors import PlanError
from psychoval.longitudinal.analysis import Fit
from psychoval.longitudinal.cells import in_small_cell, in_small_cell_of_a_term
from psychoval.longitudinal.formulas import Encoding
from psychoval.longitudinal.mixed.fit import TotalScoreFit
from psychoval.longitudinal.mmrm.fit import MmrmFit
from psychoval.longitudinal.trajectories import FormulaTrajectory, course
from psychoval.longitudinal.written import ExpressionTrajectory
from psychoval.results import Floats
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.data import ModelData
from psychoval.workflows.model.mmrm import EVERYONE

_ESTIMATES = [
    "estimate",
    "se",
    "df",
    "statistic",
    "p_value",
    "ci_low",
    "ci_high",
    "f",
    "difference",
    "difference_low",
    "difference_high",
    "covariance",
    "correlation",
]


def refuse_identifiers(data: ModelData, fewest: int) -> None:
    """Stop, before any fit, at a model that would have a coefficient named after a patient.

    Parameters
    ----------
    data
        The rows and the models.
    fewest
        The smallest group that may be described.

    Raises
    ------
    PlanError
        If a column that singles out patients serves as a factor.
    """
    frame, roles = data.frame, data.roles
    # In a study that is small as a whole, even arms have one or two patients. All its estimates are withheld.
    factors = [roles.arm] if frame["subject"].nunique() >= fewest else []
    for model in data.models:
        text = " ".join([model.expression or "", *(terms.text for terms in model.formulas(roles))])
        for name in set(model.columns(roles)).intersection(frame) - {roles.visit, roles.time, roles.arm}:
            compared = re.search(rf"(?<!\w){re.escape(name)}`?\s*[=!]=", text)
            worded = not pd.api.types.is_numeric_dtype(frame[name])
            if worded or compared or name in (*model.factors(roles), *roles.reference):
                factors.append(name)
    for name in sorted(set(filter(None, factors))):
        if fewest > MOST_SINGLED_OUT and singles_out(frame[name], frame["subject"]):
            raise PlanError(
                f"Most values of '{name}' belong to one or two patients, whom its coefficients would single "
                "out. Leave it out of the model, which already has each patient's own level; or pool its "
                "rare values under 'data: labels'."
            )


def withhold_small_groups(results: ModelComparison, fewest: int) -> ModelComparison:
    """Take out of the tables what describes fewer than `fewest` patients. The fits are unchanged.

    Parameters
    ----------
    results
        As they were estimated.
    fewest
        The smallest group that may be described.

    Returns
    -------
    ModelComparison
        With a note, if anything is withheld.
    """
    data, fits = results.data, results.fits
    small = _small_arms(data, fewest)
    parameters = results.parameters
    withheld = {
        (name, parameter)
        for name in parameters["model"].unique()
        for parameter in _resting_on_few(fits[name], data.roles.arm, fewest)
    }
    contrasts, covariances = results.contrasts, results.visit_covariances
    few_in_row = [
        any({row.arm, row.reference} & small[visit] for visit in row.visits) for row in contrasts.itertuples()
    ]
    told = {
        (row.model, row.contrast, row.arm)
        for row, few in zip(contrasts.itertuples(), few_in_row, strict=True)
        if not few
    }
    sparse = {name: _sparse_visits(fits[name], fewest) for name in covariances["model"].unique()}

    def differences(table: pd.DataFrame) -> pd.DataFrame:
        rows = [{r.arm, r.reference} & small[_visit_of(fits[r.model], r.at)] for r in table.itertuples()]
        return _blanked(table, list(map(bool, rows)))

    def of_small_arm(parameter: str) -> bool:
        arms, reference = small.get(None, set()), label(data.roles.reference.get(str(data.roles.arm)))
        return parameter.startswith("difference[") and bool(arms & {parameter[11:-1], reference})

    def drug_withheld(name: str) -> bool:
        fit = fits[name]
        assert isinstance(fit, TotalScoreFit)
        return any((name, own) in withheld for effect in fit.trajectory.drug_effects for own in effect.names)

    def all_withheld(name: str, term: str) -> bool:
        (encoding,) = _design(fits[name])[0]
        return all((name, encoding.names[column]) in withheld for column in encoding.terms[term])

    tables = {
        "parameters": _blanked(
            parameters, [(r.model, r.parameter) in withheld for r in parameters.itertuples()]
        ),
        "profile": _blanked(
            results.profile, [(r.model, r.parameter) in withheld for r in results.profile.itertuples()]
        ),
        "bootstrap": _blanked(
            results.bootstrap,
            [
                (r.model, r.parameter) in withheld or of_small_arm(r.parameter)
                for r in results.bootstrap.itertuples()
            ],
        ),
        "responders": without_small_groups(
            _blanked(
                results.responders,
                [bool({r.arm, r.reference} & small[None]) for r in results.responders.itertuples()],
            ),
            ["observed"],
            fewest,
        ),
        **{
            name: _blanked(table, [drug_withheld(model) for model in table["model"]])
            for name in ("dose_response", "dose_curves", "no_effect_tests")
            for table in [getattr(results, name)]
        },
        "differences": differences(results.differences),
        "differences_by_visit": differences(results.differences_by_visit),
        "contrasts": _blanked(contrasts, few_in_row),
        "joint_tests": _blanked(
            results.joint_tests,
            [(r.model, r.contrast, r.arm) not in told for r in results.joint_tests.itertuples()],
        ),
        "type_3_tests": _blanked(
            results.type_3_tests,
            [bool(withheld) and all_withheld(r.model, r.term) for r in results.type_3_tests.itertuples()],
        ),
        "visit_covariances": _blanked(
            covariances,
            [
                bool({(r.group, r.visit), (r.group, r.other_visit)} & sparse[r.model])
                for r in covariances.itertuples()
            ],
        ),
        "ls_means": _blanked(
            results.ls_means, [r.arm in small[r.visit] for r in results.ls_means.itertuples()]
        ),
        "observed": without_small_groups(results.observed, ["mean", "sd", "ci_low", "ci_high"], fewest),
        "predictive_checks": without_small_groups(results.predictive_checks, ["observed"], fewest),
        "npde_by_time": without_small_groups(results.npde_by_time, ["low", "median", "high"], fewest),
        "residual_sd": without_small_groups(results.residual_sd, ["individual_prediction", "sd"], fewest),
    }
    if all(table is getattr(results, name) for name, table in tables.items()):
        return results
    note = (
        f"Means and estimates that describe fewer than {fewest} patients are withheld ('fewest_patients'). "
        "Those patients count in every fit."
    )
    if "sd" in (spread := tables["residual_sd"]):  # a bin has no name but its withheld median
        tables["residual_sd"] = spread.dropna(subset="individual_prediction")
    return replace(results, **tables, notes=(*results.notes, note))


def _blanked(table: pd.DataFrame, rows: list[bool]) -> pd.DataFrame:
    if not any(rows):
        return table
    return table.assign(**{name: table[name].mask(rows) for name in table.columns.intersection(_ESTIMATES)})


def _small_arms(data: ModelData, fewest: int) -> dict[str | None, set[str]]:
    """The arms with too few patients: at each visit, and (under None) in the whole study."""
    if data.roles.arm is None:
        return {}
    frame = data.frame.dropna(subset=data.roles.score)
    sizes = frame.groupby(["visit", data.roles.arm], observed=True).size()
    whole = patients_by_value(data.frame[data.roles.arm], data.frame["subject"])
    small: dict[str | None, set[str]] = {visit: set() for visit in frame["visit"].cat.categories}
    for visit, arm in sizes.index[sizes < fewest]:
        small[visit].add(label(arm))
    return small | {None: set(map(label, whole.index[whole < fewest]))}


def _sparse_visits(fit: Fit, fewest: int) -> set[tuple[str, str]]:
    """The variance groups and visits of an MMRM that have too few patients."""
    assert isinstance(fit, MmrmFit)
    frame, by = fit.records.frame, fit.sample.specification.variance_by
    sizes = frame.groupby(
        [frame[by] if by else np.full(len(frame), EVERYONE), fit.time], observed=True
    ).size()
    return set(sizes.index[sizes < fewest])


def _visit_of(fit: Fit, at: str) -> str | None:
    """An MMRM's difference rests on one visit, and a trajectory's on all."""
    if isinstance(fit, TotalScoreFit):
        return None
    return at if at in fit.visits else at.removeprefix("visit ")


def _resting_on_few(fit: Fit, arm: str | None, fewest: int) -> list[str]:
    """The coefficients that could not be estimated without the cells of too few patients.

    Those are a rare level's own or, if the reference is rare, all that are measured from it.
    """
    records = fit.records
    if fit.n_subjects < fewest:
        return list(fit.params.index)
    encodings, names, design = _design(fit)
    patient, rare = records.patient, np.zeros(len(design), bool)
    if arm in records.frame:
        rare |= in_small_cell(pd.get_dummies(records.frame[arm]).to_numpy(float), patient, fewest)
    for encoding in encodings:
        rare |= in_small_cell_of_a_term(encoding, encoding.matrix(records.frame), patient, fewest)
    is_written = isinstance(fit, TotalScoreFit) and isinstance(fit.trajectory, ExpressionTrajectory)
    if is_written:  # only whether a parameter acts: the row where it acts least is no group
        for acts in design.T != 0:
            rare |= in_small_cell(1.0 * acts[:, None], patient, fewest)
    for effect in () if is_written else range(len(encodings[0].names), len(names)):  # of the drug
        rare |= in_small_cell(design[:, [effect]], patient, fewest)
    if not rare.any():
        return []
    design = design / np.where(size := np.linalg.norm(design, axis=0), size, 1)
    lost = _determined(design) - _determined(design[~rare])
    return [name for name, loss in zip(names, lost, strict=True) if loss > 1e-9]


def _design(fit: Fit) -> tuple[Sequence[Encoding], list[str], Floats]:
    """The terms, the coefficients' names, and the derivative of each row's mean by each coefficient."""
    records = fit.records
    if not isinstance(fit, TotalScoreFit):
        return [fit.encoding], fit.encoding.names, fit.encoding.matrix(records.frame)
    trajectory = fit.trajectory
    columns = trajectory.columns(records.frame, records.patient)
    if isinstance(trajectory, ExpressionTrajectory):
        return trajectory.covariates, trajectory.names, trajectory.jacobian(trajectory.generic(), columns).T
    assert isinstance(trajectory, FormulaTrajectory)  # a plan holds no function
    assert isinstance(trajectory.encoding, Encoding)
    values = np.repeat(
        fit.params.fillna(1).to_numpy()[: len(trajectory.names), None], columns.shape[1], axis=1
    )
    return [trajectory.encoding], trajectory.names, course(trajectory, values, columns)[1].T


def _determined(design: Floats) -> Floats:
    """For each coefficient: 1 if the rows determine it, and less if they don't."""
    sizes, directions = np.linalg.eigh(design.T @ design)
    return (directions[:, sizes > 1e-12] ** 2).sum(axis=1)
