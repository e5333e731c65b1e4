"""The whole run on 45,635 real patients, against R."""

from pathlib import Path

import pytest

import psychoval as pv
from psychoval.data.plans.base import read_yaml

PLAN = Path(__file__).parents[2] / "reports" / "plans" / "nhs_knee.yaml"


@pytest.fixture(scope="module")
def knee(shared):
    return pv.validate(read_yaml(PLAN) | {"irt": False}, shared / "data" / "nhs_knee.csv.gz")


def test_the_evidence_agrees_with_r(knee, reference):
    expected, tables = reference("evidence")["nhs_knee"], knee.tables
    found = {
        "alpha_baseline_complete_rows": tables["internal_consistency"]["estimate"].iloc[0],
        "spearman_baseline_eq5d_index": tables["validity"]["estimate"].iloc[0],
        "spearman_change_success": tables["anchors"]["estimate"].item(),
        "known_groups_disability_baseline_f": tables["known_groups"]["statistic"].iloc[0],
        "predictive_mic_success_1_2": tables["thresholds_improvement"].set_index("method")["estimate"][
            "predictive"
        ],
    }
    assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-6)
    retest = expected["icc_success_3"]
    assert tables["retest"].iloc[0][list(retest)].to_dict() == pytest.approx(retest, rel=1e-6)
    levels = tables["change_by_anchor"].set_index("level")
    for level, change in expected["change_by_success"].items():
        assert levels.loc[float(level), list(change)].to_dict() == pytest.approx(change, rel=1e-6)


def test_the_summary_tells_the_truth(knee):
    opening = " ".join(getattr(block, "text", "") for block in knee.blocks[:9])
    assert "were not stable" in opening and "rose by 6.1 points" in opening
    assert "90% of the patients improved" in opening
    recommended = knee.tables["recommended_range"].iloc[0]
    assert "90% of the patients" in recommended["reason"] and recommended[["estimate", "ci_low"]].isna().all()
    assert recommended["candidate_low"] < 7 and recommended["candidate_high"] >= 11
    assert knee.summary().loc["Beyond measurement error: improvement", "status"] == "not met"
    assert knee.summary().loc["Meaningful worsening", "status"] == "not evaluable"
