"""What must change no conclusion: order, labels, codes, and a scale turned with its declared direction."""

import copy

import numpy as np
import pytest
import yaml

import psychoval as pv
from psychoval.study.demo import demo_plan, demo_trial

ITEMS = [f"q{k:02}" for k in (1, 2, 3, 7, 11, 15, 16)]
COMPARED = {
    "internal_consistency": ["n", "estimate", "ci_low"],
    "retest": ["n", "estimate", "ci_high", "sem"],
    "validity": ["estimate"],
    "known_groups": ["statistic", "estimate"],
    "responsiveness": ["estimate"],
    "effect_sizes": ["srm"],
    "anchors": ["estimate"],
    "thresholds_improvement": ["estimate", "in_range"],
    "thresholds_worsening": ["estimate", "in_range"],
    "change_by_baseline": ["n", "median"],
    "responders": ["share", "difference"],
}


def rows(plan, data, rng):
    return data.sample(frac=1, random_state=rng).assign(subject=lambda own: own["subject"].str[::-1])


def items(plan, data, rng):
    plan["instrument"]["items"] = rng.permutation(ITEMS).tolist()
    return data[rng.permutation(data.columns)]


def groups(plan, data, rng):
    plan["treatment"]["reference"] = "A"
    return data.replace({"Placebo": "A", "Active": "Z", "Early": "z", "Established": "a"})


def codes(plan, data, rng):
    shift = int(rng.integers(1, 6))
    plan["instrument"]["categories"] = [shift, shift + 1]
    plan["anchors"]["pgic"] = {"higher_is": "better", "no_change": 0}
    plan["retest"][0]["levels"] = 0
    return data.assign(pgic=data["pgic"] - 4, **{item: data[item] + shift for item in ITEMS})


def reversed_items(plan, data, rng):
    plan["instrument"]["reversed"] = chosen = rng.choice(ITEMS, 3, replace=False).tolist()
    return data.assign(**{item: 1 - data[item] for item in chosen})


def reversed_scale(plan, data, rng):
    plan["instrument"]["higher_is"] = "better"
    return data.assign(**{item: 1 - data[item] for item in ITEMS})


def descending_score(plan, data, rng):
    plan["instrument"] |= {"higher_is": "better", "scoring": {"method": "linear", "range": [len(ITEMS), 0]}}
    return data


def reversed_measures(plan, data, rng):
    plan["anchors"]["pgic"] = {"higher_is": "worse", "no_change": 4}
    plan["anchors"]["pgis"] = {"type": "severity", "higher_is": "better"}
    plan["comparators"]["pain"]["higher_is"] = "better"
    return data.assign(pgic=8 - data["pgic"], pgis=4 - data["pgis"], pain=10 - data["pain"])


@pytest.fixture(scope="module", params=[1, 2])
def study(request):
    plan = yaml.safe_load(demo_plan())
    plan["instrument"] = {"items": ITEMS, "categories": [0, 1], "higher_is": "worse"}
    plan |= {
        "irt": {"dif": ["stage"]},
        "scores": ["total", "weighted_total"],
        "populations": {},
        "bootstrap": 100,
    }
    data = demo_trial(request.param)
    return plan, data, pv.validate(plan, data), request.param


@pytest.mark.parametrize(
    "edit", [rows, items, groups, codes, reversed_items, reversed_scale, descending_score, reversed_measures]
)
def test_no_conclusion_changes(study, edit):
    plan, data, before, seed = study
    plan = copy.deepcopy(plan)
    data = edit(plan, data, np.random.default_rng(seed))
    after = pv.validate(plan, data)
    # Endorsement means the higher score, so its bounds of 20% and 90% turn with the scale.
    kept = ~before.criteria["property"].str.startswith("Endorsement") | (edit is not reversed_scale)
    assert after.criteria["status"][kept].tolist() == before.criteria["status"][kept].tolist()
    assert after.results.calibration.fit.llf == pytest.approx(before.results.calibration.fit.llf, abs=0.01)
    for name, columns in COMPARED.items():
        found, expected = (each.tables[name][columns].astype(float).abs() for each in (after, before))
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3, err_msg=name)
