"""What the design or the information leaves open is named and gets no number. The rest is reported."""

import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import psychoval as pv
from psychoval.diagnostics.parallel_analysis import parallel_analysis
from psychoval.evidence.consistency import internal_consistency
from psychoval.evidence.polychoric import polychoric, polychoric_matrix
from psychoval.irt.fitting.design import Design
from psychoval.irt.fitting.responses import prepare


def answers(n, items, seed=0, factors=1, correlation=0.5, shift=0):
    """Items q1, q2, ... scored 0-3, with the factors in blocks."""
    rng = np.random.default_rng(seed)
    theta = correlation**0.5 * rng.normal(size=(n, 1)) + (1 - correlation) ** 0.5 * rng.normal(
        size=(n, factors)
    )
    latent = theta[:, np.arange(items) * factors // items] * np.linspace(1.4, 2.2, items) + shift
    scores = np.digitize(latent + rng.logistic(size=(n, items)), [-1.5, 0, 1.5])
    return pd.DataFrame(scores, columns=q(1, items), dtype=float)


def q(first, last):
    return [f"q{k}" for k in range(first, last + 1)]


def in_booklets(frame, *booklets):
    """The patients take the booklets in turn."""
    asked = np.array([frame.columns.isin(booklet) for booklet in booklets])
    return frame.where(asked[np.arange(len(frame)) % len(booklets)])


def retained(frame):
    return parallel_analysis(np.nan_to_num(polychoric_matrix(frame.to_numpy())), prepare(frame), seed=0)


DOMAINS = {"pain": q(1, 4), "mood": q(5, 8)}


@pytest.fixture(params=["built", "stored", "with strays"])
def unlinked(request):
    if request.param == "stored":
        return pd.read_csv(request.getfixturevalue("shared") / "faults/unlinked_domains.csv")
    whole = answers(600, 8, factors=2)
    frame = in_booklets(whole, *DOMAINS.values())
    return frame if request.param == "built" else pd.concat([frame, whole[:2]], ignore_index=True)


@pytest.mark.parametrize("prior", [None, 3])
def test_unlinked_domains_have_parameters_but_no_correlation(unlinked, prior):
    fit = pv.fit_irt(unlinked, structure="correlated", domains=DOMAINS, prior=prior)
    assert not fit.converged and not fit.identified
    assert all(word in fit.problems[0] for word in ("not identified", "pain", "mood"))
    assert np.isnan([fit.factor_correlations.iloc[0, 1], fit.factor_correlation_se.iloc[0, 1]]).all()
    indices, overall = pv.omega(fit), pv.global_fit(fit)
    assert np.isnan([indices.omega, indices.omega_h, indices.ecv, indices.sum_reliability]).all()
    assert indices.domains["omega_hs"].isna().all()
    alone = {name: pv.fit_irt(unlinked[items], prior=prior) for name, items in DOMAINS.items()}
    for name, own in alone.items():
        # Through strays the other domain has a little say.
        together = fit.summary().loc[DOMAINS[name]].to_numpy()
        gaps = (together[:, 0] - own.params) / own.bse
        assert gaps.abs().max() < (0.2 if unlinked.notna().all(axis=1).any() else 0.02)
        np.testing.assert_allclose(together[:, 1], own.bse, rtol=0.05)
        assert indices.domains.loc[name, "omega"] == pytest.approx(pv.omega(own).omega, abs=0.002)
    assert overall.df == sum(pv.global_fit(own).df for own in alone.values())
    assert overall.statistic == pytest.approx(
        sum(pv.global_fit(f).statistic for f in alone.values()), abs=0.1
    )
    for use in (partial(pv.score, items=unlinked), pv.sum_score_table, pv.build_link):
        for source in (fit, fit.bank):
            with pytest.raises(pv.NotEvaluableError, match="not identified"):
                use(source)
    with pytest.raises(pv.BankError, match="not identified"):
        pv.write_bank(fit.bank, "never written.json")
    dependence = pv.local_dependence(fit)
    assert len(dependence.table) == 12 and "q1 with q5" in dependence.notes[-1]


@pytest.mark.parametrize("structure", ["unidimensional", "rasch", "bifactor", 1, 2])
def test_no_structure_links_unlinked_items(unlinked, structure):
    if isinstance(structure, int):
        fit = pv.fit_efa(unlinked, n_factors=structure)
    else:
        fit = pv.fit_irt(unlinked, structure=structure, domains=DOMAINS)
    assert not fit.converged and "q1, q2, q3, q4" in fit.problems[0]
    assert np.isnan(pv.omega(fit).omega)
    assert structure in ("bifactor", 2) or (fit.loadings > 0.4).all(axis=None)
    assert fit.loadings.isna().any(axis=1).tolist() == [structure in ("bifactor", 2)] * 8


def test_alpha_and_eigenvalues_need_every_pair(unlinked):
    with pytest.raises(pv.NotEvaluableError, match="both q1 and q5"):
        internal_consistency(unlinked)
    found = polychoric(unlinked.dropna(thresh=1)[unlinked.isna().any(axis=1)])
    assert np.isnan(found.eigenvalues).all() and "q1 and q5" in found.notes[0]
    assert found.matrix.loc["q1", "q2"] > 0.3 and np.isnan(found.smoothed.loc["q1", "q5"])


def test_a_fixed_bank_links_the_sets_that_it_has_items_in():
    whole = answers(800, 8)
    bank, frame = pv.fit_irt(whole).bank, in_booklets(whole, *DOMAINS.values())
    assert pv.fit_irt(frame, fixed=bank.select(["q1", "q2", "q5", "q6"])).converged
    assert not pv.fit_irt(frame, fixed=bank.select(["q1", "q2"])).identified


def test_only_the_correlation_of_domains_that_never_meet_is_open():
    domains = DOMAINS | {"sleep": q(9, 12)}
    frame = in_booklets(answers(1600, 12, factors=3), q(1, 8), q(5, 12))
    fit = pv.fit_irt(frame, structure="correlated", domains=domains)
    assert len(fit.problems) == 1 and "pain with sleep" in fit.problems[0]
    between, errors = (
        table.loc["mood", ["pain", "sleep"]] for table in (fit.factor_correlations, fit.factor_correlation_se)
    )
    assert (np.abs(between - 0.5) < 3 * errors).all() and (errors < 0.06).all()
    assert np.isnan(fit.factor_correlations.loc["pain", "sleep"])


@pytest.mark.parametrize("prior", [None, 3])
def test_two_items_that_meet_only_each_other_have_no_slopes(prior):
    frame = in_booklets(answers(800, 6), q(1, 4), q(5, 6))
    fit = pv.fit_irt(frame, prior=prior)
    assert "slopes of q5, q6" in fit.problems[1]
    assert fit.summary().loc[q(5, 6)].isna().all(axis=None)
    np.testing.assert_allclose(
        fit.summary().loc[q(1, 4)], pv.fit_irt(frame[q(1, 4)], prior=prior).summary(), atol=0.02
    )


@pytest.mark.parametrize("prior", [None, 3])
def test_a_bifactor_model_of_two_three_item_domains_is_not_identified(prior):
    domains = {"pain": q(1, 3), "mood": q(4, 6)}
    fit = pv.fit_irt(answers(800, 6, factors=2), structure="bifactor", domains=domains, prior=prior)
    assert "(in pain, mood)" in fit.problems[0] and np.isnan(pv.omega(fit).omega_h)


def test_a_two_item_factor_is_determined_only_through_the_other_factors():
    domains = {"pain": q(1, 4), "mood": q(5, 6)}
    assert pv.fit_irt(answers(800, 8, factors=2)[q(1, 6)], structure="correlated", domains=domains).converged
    # Each answer to one domain meets each to the other, so the sample correlations are exactly zero.
    crossed = answers(120, 4).merge(answers(120, 6, seed=1)[q(5, 6)], how="cross")
    fit = pv.fit_irt(crossed, structure="correlated", domains=domains)
    # Only the product of the two slopes is known, and the climb may end anywhere along that ridge.
    assert (
        not fit.converged and re.search("q[56]", fit.problems[0]) and not re.search("q[1-4]", fit.problems[0])
    )


def test_an_adaptive_test_is_one_set_although_every_pair_is_rare():
    answered = np.random.default_rng(0).random((2000, 100)).argsort(axis=1) < 4
    design = Design(answered=answered, counts=np.ones(2000))
    assert np.median(design.together) < 4 and not design.sets.any()


@given(
    st.lists(st.sets(st.integers(0, 6), min_size=1, max_size=4), min_size=1, max_size=5), st.integers(0, 99)
)
def test_one_factor_has_a_slope_exactly_where_pairs_close_an_odd_cycle(booklets, seed):
    """Products of slopes give each slope around a cycle of odd length, and then along any chain from it."""
    booklets = [[f"q{k + 1}" for k in booklet] for booklet in booklets] + [q(7, 9)]
    frame = in_booklets(answers(400 * len(booklets), 9, seed), *booklets).dropna(axis=1, how="all")
    count, asked = frame.shape[1], frame.notna().to_numpy(int)
    pairs = (asked.T @ asked > 0) & ~np.eye(count, dtype=bool)
    twice = connected_components(np.kron([[0, 1], [1, 0]], pairs))[1]
    determined = twice[:count] == twice[count:]
    fit = pv.fit_irt(frame, prior=3)
    slopes, errors = (values.xs("a", level="parameter") for values in (fit.params, fit.bse))
    assert slopes.notna().tolist() == errors.notna().tolist() == determined.tolist()
    assert fit.converged == (connected_components(pairs)[0] == 1)
    truth = pd.Series(np.linspace(1.4, 2.2, 9), q(1, 9))
    assert ((slopes - truth).abs() / errors).max() < 4.5


def test_parallel_analysis_with_pairs_that_were_never_together(shared):
    table = retained(pd.read_csv(shared / "faults/pairs_never_together.csv"))
    assert table["retained"].sum() == 2
    np.testing.assert_allclose(table["chance"][:2], [1.41, 1.32], atol=0.04)


@pytest.mark.parametrize("factors", [1, 2])
@pytest.mark.parametrize("shared_items", [2, 4])
def test_booklets_are_not_taken_for_factors(factors, shared_items):
    frame = answers(1200, 16, factors=factors, correlation=0.3)
    common = [*q(1, shared_items), *q(9, 8 + shared_items)]
    frame = in_booklets(frame, [*common, *frame.columns[::2]], [*common, *frame.columns[1::2]])
    assert retained(frame)["retained"].sum() == factors
    fit = pv.fit_efa(frame, n_factors=factors)
    assert fit.converged and pv.global_fit(fit).rmsea < 0.03
    assert sorted(fit.domains().values()) == ([q(1, 16)] if factors == 1 else [q(1, 8), q(9, 16)])


@pytest.mark.parametrize("structure", [None, "unidimensional", "correlated"])
@pytest.mark.parametrize("domains", [DOMAINS, {}])
def test_the_report_on_unlinked_domains(tmp_path, structure, domains):
    in_booklets(answers(600, 8, factors=2), *DOMAINS.values()).to_csv(tmp_path / "d.csv", index=False)
    scoring = {"method": "mean", "max_missing": 4}
    instrument = {"items": q(1, 8), "categories": "0-3", "higher_is": "worse", "scoring": scoring}
    plan = {
        "data": {"file": "d.csv"},
        "instrument": instrument | {"domains": domains},
        "irt": {"structure": structure},
    }
    (tmp_path / "plan.yaml").write_text(json.dumps(plan))
    run = pv.validate(tmp_path / "plan.yaml", out=tmp_path / "out" if structure is None else None)
    calibration = run.results.calibration
    assert "met" not in {row.status for row in calibration.criteria}
    if structure == "correlated" and not domains:
        return
    rows = {row.property: row for row in calibration.criteria}
    for name in ("Dimensionality", "IRT model fit", "A total score is supported"):
        assert (rows[name].status, rows[name].result) == ("not evaluable", "")
        assert "not identified" in rows[name].reason and ("pain" in rows[name].reason) == bool(domains)
    assert calibration.analyses.parameters.notna().all(axis=None)
    by_domain = bool(domains) and structure != "unidimensional"
    assert list(calibration.analyses.scoring.sum_scores) == (list(DOMAINS) if by_domain else [])
    if structure is None:
        assert not (tmp_path / "out/bank.json").exists()
        assert "No score can be favoured" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def three_groups(**not_asked):
    """Groups of 500, 450 and 400. In the last, q1 is harder and the patients are better."""
    shifts = {"a": 0, "b": 0, "c": np.linspace(1.4, 2.2, 8) * -0.5 - 1.5 * np.eye(8)[0]}
    parts = [
        answers(500 - 50 * seed, 8, seed, shift=shift).drop(columns=not_asked.get(name, [])).assign(site=name)
        for seed, (name, shift) in enumerate(shifts.items())
    ]
    return pd.concat(parts, ignore_index=True)[[*q(1, 8), "site"]]


METHODS = [{}, {"method": "wald2"}, {"anchors": q(5, 8)}]


@pytest.mark.parametrize("options", METHODS)
def test_an_item_asked_of_women_only(shared, options):
    frame = pd.read_csv(shared / "faults/item_not_asked.csv")
    dif = pv.detect_dif(frame, "sex", **options)
    assert dif.converged and "q8" not in dif.anchors
    assert dif.table["p_value"].isna().tolist() == [False] * 7 + [True]
    assert dif.notes == ("q8: not tested, since nobody (or fewer than 10 patients) answered in group M.",)


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize("absent", ["a", "b", "ab", "bc"])
def test_an_item_is_compared_among_the_groups_that_were_asked(absent, options):
    frame = three_groups(**{name: ["q1", "q8"] for name in absent})
    dif = pv.detect_dif(frame, "site", alpha=0.002, **options)
    table, tested = dif.table, len(absent) == 1
    assert dif.converged and "q1, q8" in dif.notes[0]
    assert table["df"].fillna(0).tolist() == [4 * tested, *[8] * 6, 4 * tested]
    assert list(table.index[table["biased"]]) == (["q1"] if tested else [])
    assert dif.groups.loc["c", "mean"] == pytest.approx(-0.5, abs=0.2)
    if tested:
        two = pv.detect_dif(frame[frame["site"] != absent], "site", **options).table
        np.testing.assert_allclose(
            table.loc["q1", ["statistic", "wabc"]].astype(float),
            two.loc["q1", ["statistic", "wabc"]].astype(float),
            rtol=0.1,
        )
    assert dif.plot().axes


def test_a_few_stray_answers_neither_test_an_item_nor_merge_its_categories():
    frame = three_groups(c=["q8"])
    frame.loc[frame.index[-2:], "q8"] = 1
    dif = pv.detect_dif(frame, "site")
    assert dif.converged and dif.table.loc["q8", "df"] == 4


@pytest.mark.parametrize("options", [{}, {"method": "wald2"}])
def test_a_group_with_no_shared_item_is_named_and_the_others_are_compared(options):
    frame = three_groups(a=q(1, 5), b=q(6, 8), c=q(6, 8))
    dif = pv.detect_dif(frame, "site", **options)
    assert dif.converged and list(dif.groups.index) == ["b", "c"] and "other groups: a." in dif.notes[0]
    alone = pv.detect_dif(frame.loc[frame["site"] != "a", [*q(1, 5), "site"]], "site", **options)
    pd.testing.assert_frame_equal(dif.table.loc[q(1, 5)], alone.table, check_dtype=False)
    with pytest.raises(pv.NotEvaluableError, match="Group a shares no item with b"):
        pv.detect_dif(frame[frame["site"] != "c"], "site", **options)


@pytest.mark.parametrize("options", [{}, {"method": "wald2"}])
def test_the_only_item_that_links_a_group_is_not_tested(options):
    dif = pv.detect_dif(three_groups(a=q(1, 4), b=q(6, 8), c=q(6, 8)), "site", **options)
    assert dif.converged and list(dif.table["p_value"].dropna().index) == q(1, 4)
    with pytest.raises(pv.NotEvaluableError, match="No item can be tested"):
        pv.detect_dif(three_groups(a=q(1, 4), b=q(6, 8)).query("site != 'c'"), "site", **options)


def test_anchors_must_link_every_group():
    with pytest.raises(pv.PlanError, match="don't link c"):
        pv.detect_dif(three_groups(c=q(7, 8)), "site", anchors=q(7, 8))


@pytest.mark.parametrize("reference", [0, 1])
def test_a_domain_asked_of_one_group_leaves_the_other_domain_tested(reference):
    frame = in_booklets(answers(1000, 8, factors=2), q(1, 8), q(1, 4))
    dif = pv.detect_dif(
        frame, np.arange(1000) % 2, structure="correlated", domains=DOMAINS, reference=reference
    )
    assert dif.converged and list(dif.table["p_value"].dropna().index) == q(1, 4)
    assert dif.groups.iloc[1][["mean_pain", "mean_mood"]].isna().tolist() == [False, True]
