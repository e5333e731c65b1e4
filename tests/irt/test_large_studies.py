"""The short cuts of a large study give what the long way does."""

import numpy as np
import pytest

import psychoval as pv
from psychoval.diagnostics.dif import wald
from psychoval.irt.fitting import estimation
from tests.simulated import domains_of, study


@pytest.mark.parametrize(
    ("structure", "factors"), [("unidimensional", 1), ("correlated", 2), ("correlated", 3), ("bifactor", 3)]
)
def test_estimates_and_errors_are_those_of_double_precision(structure, factors, monkeypatch):
    answers = study(2400, 12, 4, factors=factors, missing=0.02, seed=1)
    options = {"structure": structure, "domains": domains_of(answers, factors)}
    quick = pv.fit_irt(answers, **options)
    assert estimation._large(quick.estimate.model)
    monkeypatch.setattr(estimation, "MANY_PATTERNS", np.inf)
    slow = pv.fit_irt(answers, **options)
    assert quick.converged and slow.converged
    assert quick.llf == pytest.approx(slow.llf, abs=0.005)
    assert ((quick.params - slow.params) / slow.bse).abs().max() < 0.02
    np.testing.assert_allclose(quick.bse, slow.bse, rtol=0.005)


def test_only_a_plain_maximum_goes_without_the_exact_information():
    answers = study(2400, 10, 5, seed=2)
    assert pv.fit_efa(answers, n_factors=1).estimate.exact_level is not None
    assert pv.fit_efa(answers, n_factors=2).estimate.exact_level is None


def test_drafts_choose_the_anchors_that_full_fits_would(monkeypatch):
    answers, group = study(12_000, 8, 5, seed=3), np.arange(12_000) % 2
    answers.loc[(group == 1) & (np.arange(12_000) < 4000), ["q2", "q5"]] //= 2
    quick = pv.detect_dif(answers, group)
    monkeypatch.setattr(wald, "MANY_PATIENTS", np.inf)
    slow = pv.detect_dif(answers, group)
    assert quick.anchors == slow.anchors and not {"q2", "q5"} & set(quick.anchors)
    np.testing.assert_allclose(quick.table["statistic"], slow.table["statistic"], rtol=1e-3)
