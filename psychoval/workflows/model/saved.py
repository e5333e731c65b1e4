"""A plan's fits as files, and the model of dropout that goes into them."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from psychoval.errors import NotEvaluableError
from psychoval.longitudinal.hazard import SCORE, HazardFit, fit_hazard
from psychoval.longitudinal.mmrm.fit import MmrmFit
from psychoval.longitudinal.records import read_records
from psychoval.longitudinal.saved.layout import Layout
from psychoval.longitudinal.saved.model import SavedFit
from psychoval.longitudinal.saved.saving import FOLDER, Setting, fit_json, require_writable, without_patients
from psychoval.longitudinal.schedule import MOST_REGULAR
from psychoval.trials.dropout import check_with_dropout, dropout_by_arm, hazard_ratios
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.data import ModelData
from psychoval.workflows.model.plan import ModelPlan
from psychoval.workflows.model.runs import Run, visit_times


def with_dropout_and_saved_fits(results: ModelComparison, plan: ModelPlan, shells: bool) -> ModelComparison:
    """Every saved fit has the dropout model. The report and its checks have it if the plan asks."""
    data, notes, saved = results.data, list(results.notes), {}
    layout, found = _dropout(data, plan.fewest_patients)
    settings = {run.model.label: replace(_setting(run, data), hazard=found.hazard) for run in results.runs}
    for name, fit in () if shells else results.fits.items():
        try:
            saved[name] = require_writable(without_patients(fit, plan.fewest_patients, settings[name]))
        except NotEvaluableError as cause:
            notes.append(f"{name} is not saved for simulation or export. {cause}")
    if plan.dropout:
        if shells:  # whose made-up patients all stay
            terms = [*layout.arms[1:], SCORE]
            found = HazardFit(None, pd.DataFrame(1.0, terms, ["estimate", "se"]), layout.sizes)
        checks = dict(iter(results.predictive_checks.groupby("model", sort=False))) if found.hazard else {}
        for name in checks:
            try:
                check = check_with_dropout(results.fits[name], settings[name], results.replicates, plan.seed)
                checks[name] = check.table.assign(model=name)[checks[name].columns]
            except NotEvaluableError as cause:
                notes.append(f"{name}: its predictive check keeps each patient's own visits. {cause}")
        if checks:
            results = replace(results, predictive_checks=pd.concat(checks.values(), ignore_index=True))
        results = replace(
            results, dropout=hazard_ratios(layout, found), dropout_by_arm=dropout_by_arm(layout, found)
        )
        notes += found.notes
    departures = dropout_by_arm(layout, found)
    return replace(results, departures=departures, saved_fits=saved, notes=tuple(notes))


def fit_files(fits: Mapping[str, SavedFit]) -> dict[str, str]:
    """By path. Two names can have the same safe spelling, and the later then gets a number."""
    files: dict[str, str] = {}
    for position, (name, fit) in enumerate(fits.items(), 1):
        stem = "_".join(re.findall(r"[a-z0-9-]+", name.lower()[:60])) or fit.file.model.lower()
        path = f"{FOLDER}/{stem}.json"
        files[f"{FOLDER}/{stem}.{position}.json" if path in files else path] = fit_json(fit)
    return files


def _visits(data: ModelData) -> dict[str, float]:
    """Without times, the visits are counted from baseline."""
    if data.roles.time:
        return dict(visit_times(data))
    labels = list(data.frame["visit"].cat.remove_unused_categories().cat.categories)
    start = labels.index(data.baseline) if data.baseline else -1
    return {name: float(position - start) for position, name in enumerate(labels)}


def _nominal(data: ModelData) -> dict[str, float] | None:
    visits = _visits(data)
    return visits if len(visits) <= MOST_REGULAR or not data.roles.time else None


def _dropout(data: ModelData, fewest: int) -> tuple[Layout, HazardFit]:
    roles, frame = data.roles, data.frame
    columns = list(dict.fromkeys(filter(None, [roles.visit, roles.time, roles.arm])))
    reference = {name: level for name, level in roles.reference.items() if name == roles.arm}
    if roles.time and not _nominal(data):  # irregular times may stand for the visits, and are no factor
        frame = frame.assign(**{roles.visit: frame[roles.visit].cat.codes})
    records = read_records(frame, roles.subject, columns, np.ones(len(frame), bool), roles.visit, reference)
    arm = roles.arm if roles.arm and frame[roles.arm].nunique() > 1 else None
    layout = Layout.of_records(records, arm, roles.time or roles.visit, _nominal(data))
    if _nominal(data):  # a visit that came early or late is still the one that the data name
        named = pd.Index(layout.visits).get_indexer(frame["visit"].astype(str).to_numpy()[records.positions])
        layout = replace(layout, visit=np.where(named < 0, layout.visit, named))
    return layout, fit_hazard(layout, frame[roles.score].to_numpy(dtype=float)[records.positions], fewest)


def _setting(run: Run, data: ModelData) -> Setting:
    fit, arm = run.fit, data.roles.arm
    frame = fit.records.frame
    setting = Setting(
        run.model.label, arm if arm in frame else "", _nominal(data), score_range=data.score_range
    )
    if not isinstance(fit, MmrmFit):
        return setting
    baseline = None
    if data.baseline and data.baseline not in fit.visits:
        first = data.frame[data.frame["visit"] == data.baseline].set_index("subject")[data.roles.score]
        scores = first.reindex(fit.records.subjects).to_numpy(dtype=float)[fit.records.patient]
        same = [name for name in frame.select_dtypes("number") if np.allclose(frame[name], scores)]
        baseline = (data.baseline, same[0]) if same else None
    return replace(setting, visits=_visits(data), baseline=baseline)
