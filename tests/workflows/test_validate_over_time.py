"""Calibration from all visits, invariance over time and reliable change, in a validation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import psychoval as pv
from psychoval.data.plans.base import read_yaml
from psychoval.over_time.reliable_change import reliable_sums
from tests.random_studies import unexplained

SLOPES, INTERCEPTS = np.linspace(1.4, 2.2, 6), np.linspace(-0.5, 0.5, 6)[:, None] + [2, 0, -4.5]
ITEMS = [f"q{j}" for j in range(6)]
PLAN = {
    "data": {"subject": "id", "visit": "week"},
    "instrument": {"items": ITEMS, "categories": "0-3", "higher_is": "better"},
    "irt": {"max_factors": 1, "structure": "unidimensional"},
}


def with_irt(**keys):
    return PLAN | {"irt": PLAN["irt"] | keys}


def study(n=400, irregular=False, shift=0.0, gain=0.1):
    """Baseline is N(0, 1), and hardly reaches the items' top category."""
    rng = np.random.default_rng(0)
    weeks = np.array([0, 8, 16]) + irregular * np.array([0, 1, 1]) * rng.uniform(-3.9, 3.9, (n, 3)).round(2)
    theta = (0.9 * rng.normal(size=(n, 1)) + 0.19**0.5 * rng.normal(size=(n, 3)) + gain * weeks).reshape(
        -1, 1
    )
    logits = theta * SLOPES + rng.logistic(size=(3 * n, 6))
    logits[:, 2] += shift * (weeks.ravel() > 0)
    answers = pd.DataFrame((logits[..., None] + INTERCEPTS > 0).sum(axis=2), columns=ITEMS)
    return answers.assign(id=np.repeat(np.arange(n), 3), week=weeks.ravel())


@pytest.mark.parametrize("irregular", [False, True])
def test_the_bank_of_all_visits_finds_the_truth_and_feeds_link_and_model(irregular, tmp_path):
    data = study(irregular=irregular)
    result = pv.validate(with_irt(visit="all"), data, tmp_path / "out")
    bank, rows = pv.read_bank(tmp_path / "out" / "bank.json"), result.tables["all_visits_parameters"]
    expected = pv.fit_over_time(data, ITEMS, "id", **{"time" if irregular else "visit": "week"})
    assert bank.params.to_numpy() == pytest.approx(expected.params.to_numpy(), abs=1e-4)
    assert rows["se"].to_numpy() == pytest.approx(expected.bse.to_numpy(), 1e-3)
    assert ((rows["estimate"] - np.column_stack([SLOPES, INTERCEPTS]).ravel()).abs() < 3.5 * rows["se"]).all()
    curves, link = result.tables["link_curves"], pv.build_link(bank)
    assert curves["mean"].to_numpy() == pytest.approx(link.mean(curves["psi"].to_numpy()))
    scored = data.assign(score=data[ITEMS].sum(axis=1))
    fit = pv.fit_total_score("score ~ week", scored, subject="id", random="~ 1", model="I-CV", link=link)
    assert fit.params["week"] == pytest.approx(0.1, 0.1)
    fits = json.loads((tmp_path / "out" / "record.json").read_text())["convergence"]
    assert [fit["converged"] for fit in fits if fit["fit"].startswith("All visits")] == [True]
    assert not list(unexplained(result))


def test_a_stray_visit_does_not_stop_the_calibration_or_show_its_patients():
    data = study(150)
    data.loc[[1, 4], "week"] = 3
    tables = pv.validate(with_irt(visit="all"), data).tables
    assert tables["all_visits_latent"]["visit"].to_list() == ["Week 0", "Week 8", "Week 16"]
    assert tables["over_time"]["visit"].to_list() == ["Week 8", "Week 16"]
    stray = tables["reliably_changed"].iloc[0]
    assert stray["n"] == 2 and stray[["fell", "rose"]].isna().all()


def test_irregular_times_without_the_key_are_told_of_it():
    with pytest.raises(pv.PlanError, match="visit: all"):
        pv.validate(PLAN, study(irregular=True))


def test_a_shift_is_named_judged_by_its_size_and_can_be_freed():
    data, name = study(shift=2.5, gain=0.03), "Invariance over time"
    assert pv.validate(PLAN, study(gain=0.03)).summary().loc[name, "status"] == "met"
    result, freed = pv.validate(PLAN, data), pv.validate(with_irt(free="q2", visit="all"), data)
    row, last = result.summary().loc[name], result.tables["over_time"].iloc[-1]
    assert row["status"] == "not met" and "1 of 6 items shift (q2)" in row["result"]
    added = (data["q2"] - study(gain=0.03)["q2"])[data["week"] == 16].mean()
    assert last["effect"] == pytest.approx(added, abs=0.1)
    assert abs(freed.tables["over_time"]["mean"].iloc[-1] - 0.48) < 0.1 < last["mean"] - 0.48
    assert set(freed.tables["freed_items"]["item"]) == {"q2"}


def test_the_table_of_reliable_change_agrees_with_the_test_of_each_patient():
    """With equal slopes and binary items, the sum says all that the answers do."""
    names = [f"b{j}" for j in range(14)]
    bank = pv.Bank(tuple(pv.Item(name, (1.5,), (j / 4 - 2,), (0, 1), (0, 1)) for j, name in enumerate(names)))
    first, second = np.indices((15, 15)).reshape(2, -1)
    pair = (pd.DataFrame((np.arange(14) < own[:, None]) * 1, columns=names) for own in (first, second))
    table = reliable_sums(bank).loc[first]
    expected = 1 * (second - first >= table["rise"]) - (second - first <= table["fall"])
    assert pv.reliable_change(bank, *pair)["reliable"].to_list() == expected.to_list()


def test_shells_have_the_tables():
    plan = with_irt(visit="all", free="q2") | {"anchors": {"pgic": {"higher_is": "better", "no_change": 2}}}
    names = pv.validate(plan | {"thresholds": {"total": 2}}, shells=True).tables
    wanted = (
        "all_visits_parameters over_time_items freed_items reliable_change model_thresholds threshold_error"
    )
    assert set(wanted.split()) <= set(names)


def test_the_adas_cog_is_calibrated_from_four_visits_that_correlate_almost_perfectly(shared):
    plan = read_yaml(Path(__file__).parents[2] / "reports" / "plans" / "cdisc_adas_cog.yaml")
    plan = {key: plan[key] for key in ("data", "instrument")} | {"irt": with_irt(visit="all")["irt"]}
    del plan["data"]["join"]
    result = pv.validate(plan, shared / "data" / "cdisc_pilot" / "adqsadas.csv.gz")
    latent = result.tables["all_visits_latent"]
    assert len(latent) == 4 and latent["correlation"].between(0.9, 1).all()
    # The exact fit of the first and the last visit alone gives 0.11.
    assert latent["mean"].iloc[-1] == pytest.approx(0.11, abs=0.05)
