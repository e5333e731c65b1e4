"""The numbers that the workflows work out themselves, recomputed from the data that they were given."""

import numpy as np
import pandas as pd
import pingouin as pg
import pytest
import yaml
from numpy.testing import assert_allclose
from scipy import spatial, stats

import psychoval as pv
from psychoval.workflows.demo.trial import demo_plan, demo_trial
from psychoval.workflows.link.results import describe_link
from psychoval.workflows.model.report.columns import decimals_for

ITEMS = [f"q{k:02d}" for k in range(1, 9)]
Z = stats.norm.ppf(0.975)


@pytest.fixture(scope="module")
def trial():
    """With blank answers. The total is prorated if at most one is missing."""
    rows = demo_trial()
    rows[ITEMS] = rows[ITEMS].mask(np.random.default_rng(0).random((len(rows), 8)) < 0.04)
    return rows.assign(total=(8 * rows[ITEMS].mean(axis=1)).where(rows[ITEMS].count(axis=1) >= 7).round(9))


@pytest.fixture(scope="module")
def wide(trial):
    return trial.pivot(index="subject", columns="visit")


@pytest.fixture(scope="module")
def baseline(trial):
    return trial[trial["visit"] == "Baseline"]


@pytest.fixture(scope="module")
def result(trial):
    plan = yaml.safe_load(demo_plan())
    del plan["instrument"]["domains"]
    plan["instrument"]["items"] = ITEMS
    plan["criteria"]["validity"] = 0.95  # so that only the unrelated comparator meets its criterion
    irt = {"factors": 1, "dif": ["stage"], "sensitivity_visits": ["Week 12"]}
    return pv.validate(plan | {"irt": irt, "bootstrap": 100, "populations": {}}, trial.drop(columns="total"))


@pytest.fixture(scope="module")
def tables(result):
    return result.tables


def test_the_sample_s_counts_and_shares(tables, trial, baseline):
    visits, patients = trial.groupby("visit"), len(baseline)
    completion = tables["completion"].set_index("visit")
    assert_allclose(completion["share"], visits["total"].count() / patients)
    assert_allclose(completion["every_item"], trial.dropna(subset=ITEMS).groupby("visit").size())
    blank = trial[ITEMS].isna().groupby(trial["visit"]).mean()
    assert_allclose(tables["item_missingness"].pivot(index="visit", columns="item", values="share"), blank)
    ones = tables["responses"].query("category == 1").pivot(index="visit", columns="item", values="share")
    assert_allclose(ones, visits[ITEMS].mean())
    shares = baseline["stage"].value_counts(normalize=True)
    assert_allclose(tables["characteristics"].set_index("level").loc[shares.index, "share"], shares)
    ends = [visits["total"].agg(lambda total, end=end: (total.dropna() == end).mean()) for end in (0, 8)]
    assert_allclose(tables["scores"][["floor", "ceiling"]].T, ends)


def test_reliability_and_measurement_error(tables, wide, baseline):
    alpha = pg.cronbach_alpha(baseline[ITEMS].dropna())[0]
    row = tables["internal_consistency"].iloc[0]
    assert_allclose([row["estimate"], row["sem"] ** 2], [alpha, baseline["total"].var() * (1 - alpha)])
    row = tables["distribution_based"].iloc[0]
    assert_allclose(row["detectable_change"] ** 2, 2 * Z**2 * baseline["total"].var() * (1 - alpha))
    pain = wide["pain"]["Week 12"] - wide["pain"]["Baseline"]
    rows = tables["retest"].query("visit == 'Week 12'").itertuples()
    for row, stable in zip(rows, [wide["pgic"]["Week 12"] == 4, pain.between(-1, 1)], strict=True):
        pairs = wide["total"].loc[stable, ["Baseline", "Week 12"]].dropna()
        assert row.n == len(pairs)
        assert_allclose(row.shift, pairs["Week 12"].mean() - pairs["Baseline"].mean())
        assert_allclose(row.detectable_change**2, 2 * Z**2 * row.sem**2)


def test_change_and_its_anchors(tables, wide):
    before, after = wide["total"]["Baseline"], wide["total"]["Week 12"]
    change = (after - before).round(9)
    row, anchor = tables["anchors"].iloc[0], wide["pgic"]["Week 12"].where(change.notna())
    expected = [anchor.corr(score, method="spearman") for score in (change, before, after)]
    assert_allclose(list(row[["estimate", "with_baseline", "with_follow_up"]]), expected, 1e-3)
    for row in tables["responders"].query("visit == 'Week 12'").itertuples():
        own = change[wide["arm"]["Baseline"] == row.group]
        assert (row.n, row.missing) == (own.count(), own.isna().sum())
        assert row.count == (own <= row.threshold + 1e-6).sum()


def test_a_change_in_severity_pools_two_or_more_steps(tables, wide):
    steps = (wide["pgis"]["Week 12"] - wide["pgis"]["Baseline"]).clip(-2, 2)
    changes = (wide["total"]["Week 12"] - wide["total"]["Baseline"]).groupby(steps)
    table = tables["change_by_anchor"].query("anchor == 'PGIS' and visit == 'Week 12'")
    assert_allclose(table[["level", "n"]], changes.count().reset_index())
    assert table["group"].iloc[0] == "2+ categories better"
    shares = tables["thresholds_worsening"].query("anchor == 'PGIS' and visit == 'Week 12'")["share"]
    assert_allclose(shares, changes.count().loc[[1, 2]].sum() / changes.count().sum())


def test_the_findings_quote_the_tables(result, tables):
    text = " ".join(getattr(block, "finding", "") for block in result.blocks)
    unchanged = tables["meeting_improvement"].query("group == 'No change'")["share"].iloc[0]
    assert f"against {unchanged:.1%} of those with no change" in text
    widths = (tables["retest"]["limit_high"] - tables["retest"]["limit_low"]) / 2
    assert f"lie within {widths.min():.2f} to {widths.max():.2f} points" in text
    fits = tables["convergence"]["converged"]
    assert fits.all() and "Every fit converged." in text
    assert_allclose(tables["dif_stage"]["wabc_limit"], 0.075)  # 0.30 on a range of 4, and these span 1
    met = tables["validity"]["status"] == "met"
    assert 0 < met.sum() < len(met) and f"{met.sum()} of {len(met)}" in text


def test_the_item_response_tables(tables, trial, baseline):
    fit, later = pv.fit_irt(baseline[ITEMS]), pv.fit_irt(trial.loc[trial["visit"] == "Week 12", ITEMS])
    row = tables["efa_fit"].iloc[0]
    assert_allclose([row["aic"], row["bic"]], np.array([2, np.log(325)]) * 16 - 2 * fit.llf, 1e-6)
    assert_allclose(tables["efa_loadings"]["communality"], fit.loadings.iloc[:, 0] ** 2, 1e-3)
    table = tables["irt_parameters"].dropna()
    assert_allclose(table[["ci_low", "ci_high"]].T, stats.norm.interval(0.95, table["estimate"], table["se"]))
    angle = spatial.distance.cosine(fit.loadings.iloc[:, 0], later.loadings.iloc[:, 0])
    assert_allclose(1 - tables["irt_sensitivity"]["congruence"], [0, angle], 1e-2, 1e-9)


@pytest.fixture(scope="module")
def visits():
    rng, patient = np.random.default_rng(3), np.repeat(np.arange(30), 3)
    rows = pd.DataFrame(
        {"id": patient, "week": [0, 2, 4] * 30, "arm": np.where(patient % 2, "drug", "placebo")}
    )
    course = 30 + 4 * rng.normal(size=30)[patient] - 0.4 * rows["week"] * (patient % 2)
    return rows.assign(score=np.round(course + 2 * rng.normal(size=90)))


@pytest.fixture(scope="module")
def models(visits):
    plan = {
        "data": {"subject": "id", "visit": "week"},
        "score": "score",
        "score_range": [0, 60],
        "time": "week",
        "treatment": {"column": "arm", "reference": "placebo"},
        "replicates": 100,
        "models": ["S-CV", "MMRM"],
    }
    return pv.model(plan, visits)


def test_the_comparison_of_models(models, visits):
    table, wide = (
        models.comparison.set_index("model"),
        visits.pivot(index=["arm", "id"], columns="week")["score"],
    )
    # The MMRM takes baseline as a covariate, so the baseline's own normal likelihood is added to its OFV.
    later = visits.query("week > 0").assign(base=lambda rows: rows["id"].map(wide[0].droplevel("arm")))
    fit = pv.fit_mmrm("score ~ C(week) * (base + arm)", later, "id", "week", method="ML")
    of_baseline = stats.norm(*stats.norm.fit(wide[0])).logpdf(wide[0]).sum()
    assert_allclose(table.loc["MMRM", "ofv"], -2 * (fit.llf + of_baseline))
    assert list(table.loc["MMRM", ["n", "n_params"]]) == [90, 6 + 3 + 2]
    for name, penalty in {"aic": 2, "bic": np.log(30)}.items():
        assert_allclose((table[name] - table["ofv"]) / table["n_params"], penalty)
    assert_allclose(np.sort(table["delta_aic"]), [0, np.ptp(table["aic"])])


def test_observed_means_and_correlations_between_visits(models, visits):
    for row in models.observed.itertuples():
        own = visits.loc[(visits["arm"] == row.arm) & (visits["week"] == row.time), "score"]
        assert_allclose([row.ci_low, row.ci_high], stats.ttest_1samp(own, 0).confidence_interval())
    first, between, _, second = models.visit_covariances["covariance"]
    r = between / (first * second) ** 0.5
    assert_allclose(models.visit_covariances["correlation"], [1, r, r, 1])


def test_the_share_of_information_that_the_total_loses():
    items = [pv.Item(f"q{k}", (0.5 + k,), (0.8 * k - 0.3,), (0, 1), (0, 1)) for k in range(3)]
    (link,) = describe_link(pv.Bank(tuple(items))).links
    table = link.information
    kept, whole = (
        np.average(table[name], weights=stats.norm.pdf(table["psi"])) for name in ("exact", "items")
    )
    assert_allclose(link.share_lost, (whole - kept) / whole)
    assert link.share_lost > 0.01


@pytest.mark.parametrize("source", [{"column": "day"}, {"visits": {"0": 1, "2": 15, "4": 29}}])
def test_time_is_counted_from_its_origin_in_the_model_s_unit(visits, source):
    plan = {
        "data": {"subject": "id", "visit": "week"},
        "score": "score",
        "score_range": [0, 60],
        "time": source | {"origin": 1, "per": 7},
        "replicates": 100,
        "models": ["S-CV"],
    }
    assert_allclose(pv.model(plan, visits.assign(day=1 + 7 * visits["week"])).observed["time"], [0, 2, 4])


@pytest.mark.parametrize(("values", "decimals"), [([12.0, 0.5], 2), ([3.0, -0.0042], 4), ([0.0, np.nan], 2)])
def test_a_column_shows_two_digits_of_its_smallest_number(values, decimals):
    assert decimals_for(values) == decimals
