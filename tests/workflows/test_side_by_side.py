"""Analyses that run in forked workers give what they give in one process."""

import os
import pickle
import sys

import pytest
import yaml

import psychoval as pv
from psychoval.irt.fitting.responses import prepare
from psychoval.numerics.forks import in_background
from psychoval.workflows.demo.trial import demo_plan
from psychoval.workflows.validate.analyses.item_models import candidates
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan
from psychoval.workflows.validate.analyses.item_models.structures import fit_structures
from psychoval.workflows.validate.plan import ValidationPlan

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_results_do_not_depend_on_the_cores(monkeypatch):
    plan = yaml.safe_load(demo_plan()) | {"irt": {"structure": "unidimensional", "factors": 1}}
    stored = []
    for count in (1, 3):
        monkeypatch.setattr("psychoval.workflows.validate.study.cores", lambda count=count: count)
        stored.append(pv.validate(plan, pv.demo_trial()).tables)
    assert stored[0].keys() == stored[1].keys()
    assert [name for name in stored[0] if not stored[0][name].equals(stored[1][name])] == []


def test_a_worker_is_another_process_and_its_error_arrives_whole():
    def refuse():
        raise pv.PlanError("no such domain")

    with in_background([os.getpid, refuse], 2) as (process, error):
        assert process() != os.getpid()
        with pytest.raises(pv.PlanError, match="no such domain"):
            error()


def test_a_worker_that_dies_gives_a_message():
    with in_background([lambda: os._exit(1)], 2) as (lost,), pytest.raises(pv.PsychovalError, match="died"):
        lost()


def test_a_result_may_hold_a_local_function():
    with in_background([lambda: lambda: 3], 2) as (made,):
        assert made()() == 3


def test_a_result_may_carry_any_part_of_the_plan():
    plan = ValidationPlan(**yaml.safe_load(demo_plan()))
    assert pickle.loads(pickle.dumps(plan)) == plan


def test_the_fits_of_a_large_study_do_not_depend_on_the_cores(monkeypatch):
    plan = yaml.safe_load(demo_plan())
    instrument, answers = pv.Instrument(**plan["instrument"]), pv.demo_trial().query("visit == 'Baseline'")
    responses, llfs = prepare(answers, instrument), []
    monkeypatch.setattr(candidates, "MANY_ANSWERS", 0)
    for count in (1, 2):
        monkeypatch.setattr(candidates, "cores", lambda count=count: count)
        models = fit_structures(responses, instrument.domains, CalibrationPlan())
        llfs.append({name: (model.fit.llf, model.overall.statistic) for name, model in models.items()})
    assert llfs[0] == llfs[1] and len(llfs[0]) == 4
