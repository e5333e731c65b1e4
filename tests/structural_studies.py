"""Studies of a sound instrument, or of one with a planted defect, judged as `validate` judges them."""

import numpy as np
import pandas as pd
from scipy.special import logit, ndtr

import psychoval as pv
from psychoval.data.plans.base import parse
from psychoval.workflows.validate.analyses.item_models.analysis import calibrate
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan
from psychoval.workflows.validate.loading import load_study
from psychoval.workflows.validate.plan import ValidationPlan
from psychoval.workflows.validate.study import run_validation
from tests.simulated import item_parameters

# The criterion that should fail, and what its reason should name.
DEFECTS = {
    "swapped codes": ("Item fit", "q1 ("),
    "dependent pair": ("Local independence", "q1 with q2 ("),
    "second dimension": ("Dimensionality", "second dimension"),
    "no slope": ("Item fit", "q1 ("),
    "DIF": ("DIF by group", "Biased: q1"),
}


def answers(seed, patients, items, categories=5, defect="", blanks="", floor=False, apart=0.0, twice=False):
    """Graded items, new for each seed; and two groups, `apart` SDs apart, or with DIF half an SD.

    With a `floor`, most patients give an item's lowest answer, and its highest are rare. `twice` adds a
    second visit, at which patients are half an SD higher.
    """
    rng = np.random.default_rng(seed)
    slopes, thresholds = item_parameters(items, categories, rng)
    thresholds += 1.5 * floor
    group = np.arange(patients) % 2
    theta = np.tile(rng.normal(size=(patients, 1)), items)
    if twice:
        theta = np.vstack([theta, 0.5 + 0.8 * theta + 0.6 * rng.normal(size=(patients, 1))])
        group = np.tile(group, 2)
    errors = rng.normal(size=theta.shape)
    if defect == "dependent pair":
        errors[:, 1] = 0.4 * errors[:, 0] + np.sqrt(1 - 0.4**2) * errors[:, 1]
    if defect == "second dimension":
        theta[:, 1::2] = 0.5 * theta[:, :1] + np.sqrt(0.75) * rng.normal(size=(patients, 1))
    if defect == "no slope":
        theta[:, 0] = 0
    theta += (0.5 if defect == "DIF" else apart) * (group[:, None] - 0.5)
    if defect == "DIF":
        theta[:, 0] += group - 0.5
    latent = theta + logit(ndtr(errors)) / slopes
    codes = (latent[:, :, None] > thresholds).sum(axis=2).astype(float)
    if defect == "swapped codes":
        codes[:, 0] = np.where(codes[:, 0] % 2, 4 - codes[:, 0], codes[:, 0])
    if blanks == "random":
        codes[rng.random(codes.shape) < 0.05] = np.nan
    if blanks == "gate":
        codes[codes[:, 0] == 0, -3:] = np.nan
    if blanks == "mild":  # the lower the first three answers, the likelier a blank in the last three
        codes[:, -3:][rng.random((patients, 3)) < ndtr(1 - codes[:, :3].mean(axis=1, keepdims=True))] = np.nan
    if blanks == "severe":  # the last half is only for those above the median in the first
        first = codes[:, : (items + 1) // 2].sum(axis=1)
        codes[first <= np.median(first), (items + 1) // 2 :] = np.nan
    if blanks == "stops":  # the higher the last answer, the likelier a patient is to stop; about half do
        stops = rng.random((patients, items - 1)) < 2 / items * (codes[:, :-1] / (categories - 1)) ** 2
        codes[:, 1:][stops.cumsum(axis=1) > 0] = np.nan
    if blanks == "latent":  # by theta itself, and so not at random
        codes[rng.random(codes.shape) < ndtr(theta - 1.5)] = np.nan
    frame = pd.DataFrame(codes, columns=[f"q{k + 1}" for k in range(items)]).assign(group=group)
    return frame.assign(id=frame.index % patients, visit=frame.index // patients) if twice else frame


def judged(frame, categories=5, domains=None, **plan):
    """The criteria by property."""
    items = [name for name in frame if name != "group"]
    instrument = pv.Instrument(items=items, categories=f"0-{categories - 1}", domains=domains or {})
    found = calibrate(CalibrationPlan(**plan), instrument, {"Baseline": frame}, "All patients", 0)
    return {row.property: row for row in found.criteria}


def validated(frame, categories=5, limits=None, domains=None, **irt):
    """The same from all of `validate`'s default analyses, each for the first score that has it."""
    instrument = {"items": list(frame.filter(like="q")), "categories": f"0-{categories - 1}"}
    plan = {
        "data": {"subject": "id", "visit": "visit"} if "visit" in frame else {},
        "instrument": instrument | {"domains": domains or {}},
        "scores": ["total", *(domains or ())],
        "irt": irt or True,
        "criteria": limits or {},
    }
    parsed = parse(ValidationPlan, plan, "The plan")
    criteria = run_validation(parsed, load_study(parsed, frame)).criteria()
    return {row.property: row for row in criteria.drop_duplicates("property").itertuples()}
