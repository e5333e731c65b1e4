"""Agreement with R on public data. The knee data's answers are checked through the whole run."""

import numpy as np
import pandas as pd
import pytest

import psychoval as pv
from psychoval.evidence.polychoric import polychoric


def test_polychorics_agree_with_lavaan(shared, reference):
    found = polychoric(pd.read_csv(shared / "data" / "science.csv")).matrix
    np.testing.assert_allclose(found, reference("evidence")["science_polychoric"], atol=1e-3)


def test_predictive_and_adjusted_thresholds_are_the_published_ones(shared):
    data = pd.read_csv(shared / "data" / "mic_example.csv")
    change = data.filter(like="v2_").sum(axis=1) - data.filter(like="v1_").sum(axis=1)
    found = pv.meaningful_change(
        change, data["trat"], higher_is="better", anchor_higher_is="better", no_change=0
    )
    thresholds = found.summary().loc["improvement", "estimate"]
    assert thresholds["predictive"] == pytest.approx(0.8484, abs=1e-4)
    assert thresholds["adjusted"] == pytest.approx(1.4134, abs=1e-4)
    assert "may overstate" in " ".join(found.notes)


def test_a_tetrachoric_matrix_that_is_not_positive_definite_is_reported(shared):
    items = pd.read_csv(shared / "data" / "bfi.csv").filter(regex=r"^[ACENO]\d$").dropna().head(40)
    binary = (items > 4).astype(int)
    found = polychoric(binary)
    assert not found.positive_definite and found.eigenvalues[-1] < 0
    assert "not positive definite" in found.notes[-1] and "smoothing" in found.notes[-1]
    assert np.linalg.eigvalsh(found.smoothed)[0] > 0
    assert np.abs(found.matrix - binary.corr()).max().max() > 0.2
