"""The conclusion on studies whose truth is known, and the form of the report around it."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import psychoval as pv
from psychoval.report.document import Figure, References, Table
from psychoval.workflows.demo.job import demo
from psychoval.workflows.validate.analyses import ANALYSES
from psychoval.workflows.validate.conclusion import NO_GROUPS
from psychoval.workflows.validate.properties import CONSTRUCT, STRUCTURE, Property
from psychoval.workflows.validate.references import known_references
from psychoval.workflows.validate.verdicts import Criterion, on_fit, verdict
from tests.known_studies import ITEMS, PLAN, trial

GROUPS, CHANGE = "compare groups", "measure change"


def without(*keys):
    return {key: value for key, value in PLAN.items() if key not in keys}


def conclusion(data, plan=PLAN):
    return pv.validate(plan, data).conclusions["total"]


def ratings(found):
    return {row["property"]: row["rating"] for row in found.properties}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    purpose = {"concept": "Fatigue <b>and</b> pain", "objectives": ["To test it", "To set a threshold."]}
    return pv.validate(PLAN | purpose, trial(300), tmp_path_factory.mktemp("sound"))


@pytest.fixture(scope="module")
def demonstrated(tmp_path_factory):
    return demo(tmp_path_factory.mktemp("demo"), "pdf")


def test_a_sound_score_is_supported_within_its_limits(sound):
    found = sound.conclusions["total"]
    assert found.verdict == found.uses[GROUPS] == "supported"
    assert found.uses["judge one patient's change"] == "not supported"
    limits = " ".join(found.limits)
    assert "content validity" in limits and "did not examine criterion validity" in limits
    (stored,) = json.loads((sound.folder / "results.json").read_bytes())["conclusions"]
    assert stored["statement"] == found.statement and stored["limits"] == found.limits


def test_the_report_opens_with_the_plans_own_words_and_says_what_it_lacks(sound):
    concept, objectives, lacking, statement = sound.blocks[:4]
    assert (concept.text, objectives.text) == ("Fatigue <b>and</b> pain.", "To test it. To set a threshold.")
    assert lacking.text == "The plan does not state the context of use."
    assert statement.text == sound.conclusions["total"].statement
    assert "&lt;b&gt;and" in (sound.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("fault", "lacking"),
    [
        ("weak items", "internal consistency"),
        ("two dimensions", "structural validity"),
        ("another concept", "construct validity"),
        ("unstable", "reliability"),
    ],
)
def test_a_faulty_score_is_not_supported_and_the_fault_is_named(fault, lacking):
    found = conclusion(trial(300, fault))
    assert set(found.uses.values()) == {"not supported"}
    assert lacking in found.statement and ratings(found)[lacking] == "insufficient"


def test_a_score_that_does_not_respond_may_still_compare_groups():
    found = conclusion(trial(300, "unresponsive"))
    assert (found.uses[GROUPS], found.uses[CHANGE]) == ("supported", "not supported")


def test_a_biased_item_is_a_reservation():
    found = conclusion(trial(300, "biased item"))
    assert found.verdict == "supported with reservations" and "invariance" in found.statement
    assert "q4 differ by sex" in " ".join(found.evidence_against)


def test_a_small_study_concludes_little_or_nothing():
    assert set(conclusion(trial(40)).uses.values()) == {"inconclusive"}
    found = conclusion(trial(80))
    assert found.verdict == "supported with reservations" and "only 80 patients" in found.statement


def test_what_was_not_studied_is_never_supported():
    data, quick = trial(300), {"irt": False}
    found = conclusion(data, without("comparators") | quick)
    assert found.verdict == "inconclusive" and "validity is not established" in found.statement
    found = conclusion(data, without("anchors", "retest") | quick)
    assert found.verdict == "supported with reservations" and "test-retest reliability" in found.statement
    one_visit = without("anchors", "retest") | quick | {"data": {"subject": "subject"}}
    found = conclusion(data[data["visit"] == "Baseline"].drop(columns="visit"), one_visit)
    assert list(found.uses) == [GROUPS] and "say nothing of its use to measure change" in found.statement


def test_validity_that_is_rated_insufficient_supports_no_use():
    data = trial(300).assign(sleep=np.random.default_rng(1).normal(size=600))
    related = PLAN["comparators"] | {"sleep": {"higher_is": "worse"}}
    found = conclusion(data, PLAN | {"comparators": related, "irt": False})
    assert ratings(found)[CONSTRUCT] == "insufficient" and set(found.uses.values()) == {"inconclusive"}


def test_a_retest_with_no_threshold_leaves_measurement_error_open():
    found = conclusion(trial(300), without("anchors") | {"irt": False})
    assert ratings(found)["measurement error"] == "indeterminate"


def test_a_domain_that_the_data_suggested_is_not_confirmed_by_them():
    plan = PLAN | {"scores": ["domains"], "irt": {"factors": 2}}
    found = pv.validate(plan, trial(300, "two dimensions")).conclusions
    assert len(found) == 2
    for each in found.values():
        assert each.uses[GROUPS] != "supported" and "found in these same data" in " ".join(each.limits)


def test_a_hypothesis_counts_by_the_visits_at_which_it_holds():
    met = Criterion("", "", **verdict(True))
    for visits_met, rating in ((0.5, "sufficient"), (0, "insufficient")):
        missed = Criterion("", "", **verdict(False), visits_met=visits_met)
        assert Property(CONSTRUCT, [met, met, missed]).rating == rating
        assert Property(STRUCTURE, [met, met, missed]).rating == "insufficient"


def test_invariance_over_time_alone_is_a_limit(sound):
    assert NO_GROUPS in conclusion(trial(300), without("irt")).limits
    assert NO_GROUPS not in sound.conclusions["total"].limits


def test_a_limit_that_two_criteria_share_is_said_once(sound):
    (limit,) = (text for text in sound.conclusions["total"].limits if "smallest group" in text)
    assert limit.endswith("(criteria “DIF by sex” and “Logistic DIF by sex”).")


def test_the_rasch_model_is_not_said_to_fit_where_items_are_dependent():
    found = conclusion(trial(300, "two dimensions"), PLAN | {"rasch": True})
    assert "fit the Rasch model" not in " ".join(found.evidence_for)
    assert "In the Rasch analysis, some items are locally dependent (q" in " ".join(found.evidence_against)


def test_the_thresholds_of_a_flat_item_are_kept_but_not_printed():
    data = trial(300).query("visit == 'Baseline'")
    data = pd.concat([data.assign(q1=answer) for answer in range(5)])[ITEMS]
    data.iloc[0, 0] = 1
    result = pv.validate({"data": {}, "instrument": PLAN["instrument"], "irt": {"factors": 1}}, data)
    (table,) = (block for block in result.blocks if getattr(block, "name", "") == "irt_parameters")
    assert table.frame.query("item == 'q1'")["threshold"].abs().min() > 20
    assert (table.printed["b1"] == "").tolist() == [True] + [False] * 7


def test_a_model_that_one_index_passes_is_a_reservation():
    met = Criterion("Fit", "", **verdict(True))
    row = on_fit(met, "it", {"CFI 0.76": False, "RMSEA 0.04": True, "SRMR 0.12": False})
    assert row.words == "it fits by RMSEA 0.04, though not by CFI 0.76 and SRMR 0.12" and row.reserve
    assert not on_fit(met, "it", {"CFI 0.97": True, "RMSEA 0.08": False, "SRMR 0.04": True}).reserve


def test_a_threshold_is_where_half_answer_above_it_and_its_error_is_that_of_draws(sound):
    table, fit = sound.tables["irt_parameters"], sound.results.calibration.fit
    rows = table[(table["item"] == ITEMS[0]) & table["threshold"].notna()]
    curves = fit.bank.category_curves(rows["threshold"].to_numpy())[ITEMS[0]].to_numpy()
    assert [curves[k, k + 1 :].sum() for k in range(4)] == pytest.approx([0.5] * 4)
    own = fit.params.index.get_level_values(0) == ITEMS[0]
    covariance = fit.covariance.to_numpy()[np.ix_(own, own)]
    draws = np.random.default_rng(0).multivariate_normal(fit.params[own], covariance, 100_000)
    assert rows["threshold_se"].to_numpy() == pytest.approx((-draws[:, 1:] / draws[:, :1]).std(0), rel=0.03)


def test_the_histogram_has_every_patient_and_the_legend_each_groups_size(sound):
    figures = {block.name: block for block in sound.blocks if isinstance(block, Figure)}
    data = trial(300)
    counts = np.bincount(data.loc[data["visit"] == "Baseline", ITEMS].sum(axis=1), minlength=34)
    drawn = figures["histograms"].draw().axes[0].patches[0].get_data().values
    assert drawn == pytest.approx(counts.reshape(-1, 2).sum(axis=1) / 3)
    legend = " ".join(text.get_text() for text in figures["ecdf_pgic"].draw().legends[0].texts)
    assert sorted(map(int, re.findall(r"n = (\d+)", legend))) == sorted(data["pgic"].value_counts())


def test_the_demos_body_is_short_and_ends_with_its_references(demonstrated):
    reader = PdfReader(demonstrated.folder / "report.pdf")
    pages = {
        re.sub(r"^(\d+|Appendix [A-Z])\s+", "", entry.title): reader.get_destination_page_number(entry)
        for entry in reader.outline
        if not isinstance(entry, list)
    }
    titles = list(pages)
    assert titles[:3] == ["Purpose", "Conclusion", "Summary by property"]
    assert titles[titles.index("References") + 1] == "Every criterion" and pages["Every criterion"] <= 20


def test_captions_are_distinct(demonstrated):
    titles = Counter(block.title for block in demonstrated.blocks if isinstance(block, Table | Figure))
    assert [title for title, times in titles.items() if times > 1] == []


def test_more_is_printed_only_on_request(sound, tmp_path):
    drawn = {path.stem for path in sound.folder.glob("figures/*")}
    assert {name for name in drawn if "link" in name} == {"link_score_scale"}
    assert (sound.folder / "tables" / "link_information.csv").exists()
    pv.validate(without("anchors", "retest") | {"in_full": "link"}, trial(300), tmp_path)
    assert len(list(tmp_path.glob("figures/link_*"))) == 3
    with pytest.raises(pv.PlanError, match="'in_full' names 'lnk'.*link"):
        pv.validate(PLAN | {"in_full": "lnk"}, trial(40))


def test_only_the_methods_that_ran_are_cited(sound):
    (cited,) = (" ".join(block.entries) for block in sound.blocks if isinstance(block, References))
    assert "Samejima" in cited and "Cronbach" in cited
    assert "Masters" not in cited and "Stocking" not in cited and "Mantel" not in cited


def test_each_reference_is_the_bibliographys():
    text = (Path(__file__).parents[2] / "docs" / "bibliography.md").read_text(encoding="utf-8")
    text, known = " ".join(text.replace("*", "").split()), known_references()
    assert [key for key, row in known.items() if row["source"] not in text] == []
    assert {key for analysis in ANALYSES for key in analysis.cites.split(", ") if key} <= set(known)


def test_shells_keep_the_purpose_and_draw_no_conclusion(tmp_path):
    pv.validate(PLAN | {"concept": "Tiredness", "irt": False}, out=tmp_path, shells=True)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Tiredness" in html and "[Whether the evidence supports" in html and "Cronbach LJ" in html
    assert "The evidence supports" not in html and "did not examine" not in html
    assert not re.search(r">(in)?sufficient<", html)
