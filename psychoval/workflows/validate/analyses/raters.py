"""Agreement between raters, and between one rater's repeated readings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.evidence.agreement.intraclass import ESTIMATE
from psychoval.evidence.agreement.items import ITEM_AGREEMENT
from psychoval.evidence.agreement.ratings import COEFFICIENT, MOST_CATEGORIES, agreement, intraclass
from psychoval.evidence.intervals import mean_interval
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.results import Floats, Ints
from psychoval.workflows.validate.analyses.item_retest import (
    ITEM_COLUMNS,
    ITEM_METHOD,
    item_finding,
    item_row,
)
from psychoval.workflows.validate.analysis import ITEM, LIMITS, STATUS, VISIT, Analysis, N, Scope, grouped
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import RELIABILITY
from psychoval.workflows.validate.verdicts import (
    DECISIVE,
    Criterion,
    Row,
    combined,
    over_visits,
    ranged,
    span,
    table,
    within,
)

BETWEEN, WITHIN, POOLED = "Inter-rater", "Intra-rater", "All who repeated"
KEYS = ["kind", "rater", "visit"]
MOST_PAIRED_RATERS = 8
COMPARISON = Column("comparison", "Agreement", "text")
MODELS = {"1": "One-way", "2": "Two-way, absolute agreement", "3": "Two-way, consistency"}


@dataclass(frozen=True, eq=False)
class Panel:
    """The ratings of one comparison at one visit."""

    kind: str
    rater: str
    visit: str
    names: list[str]  # of the raters, or the readings
    records: Ints  # (patients, names): each rating's place among the study's, or -1

    @property
    def keys(self) -> Row:
        return {"kind": self.kind, "rater": self.rater, "visit": self.visit}

    def of(self, values: pd.Series) -> Floats:
        return np.where(self.records >= 0, values.to_numpy(float)[self.records], np.nan)


@dataclass(frozen=True, eq=False)
class Raters(Analysis):
    name, section, kept = "raters", "Reliability", "agreement forms leniency items coefficients pairs"
    topic = "Raters"
    body = "rater_agreement rater_coefficients"
    cites = "Shrout 1979"
    bears_on = RELIABILITY

    agreement: pd.DataFrame  # by score, comparison and visit
    forms: pd.DataFrame
    leniency: pd.DataFrame  # by score, visit and rater
    items: pd.DataFrame  # of a scale of several items
    coefficients: pd.DataFrame  # of a single rating, in place of `items`
    pairs: pd.DataFrame

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        repeated, instrument = scope.data.repeated, scope.plan.instrument
        if not (scope.plan.data.raters and repeated):
            return None
        panels, rows, forms, leniency = _panels(scope, repeated.keys), [], [], []
        for score in (score for score in scope.scores if score.name in repeated.scores):
            for panel in panels:
                ratings = panel.of(repeated.scores[score.name])
                row = panel.keys | scope.attempt(score, _paired(ratings), _icc, scope, score, ratings)
                rows.append(row)
                if "icc" in row:
                    forms += [row | form for form in row["icc"].reset_index().to_dict("records")]
                if "icc" in row and panel.kind == BETWEEN:
                    leniency += [row | own for own in _leniency(ratings, panel.names, scope.fewest)]
        items, coefficients, pairs = [], [], []
        for panel in panels:
            for item in instrument.items:
                answers, codes = panel.of(repeated.items[item]), instrument.codes_of(item)
                items.append(panel.keys | {"item": item} | item_row(answers, codes, scope.fewest))
            if len(instrument.items) == 1 and "exact" in items[-1] and len(codes) <= MOST_CATEGORIES:
                categories = np.union1d(codes, answers[~np.isnan(answers)]).tolist()
                found = agreement(pd.DataFrame(answers).add_prefix("#"), categories)
                coefficients += [
                    panel.keys | own for own in found.coefficients.reset_index().to_dict("records")
                ]
                if panel.kind == BETWEEN and 2 < len(panel.names) <= MOST_PAIRED_RATERS:
                    each = found.pairs().reset_index()
                    for own in each[each["n"] >= scope.fewest].to_dict("records"):
                        named = {key: panel.names[int(own[key][1:])] for key in ("first", "second")}
                        pairs.append(panel.keys | own | named)
        judged = ["form", *ESTIMATE, "sem", "detectable_change", "patient_variance", "rater_variance"]
        return cls(
            table(rows, ["score", *KEYS, "n", "ratings", *judged, "residual_variance", "status", "reason"]),
            table(forms, ["score", *KEYS, "form", "n", *ESTIMATE, "averaged", "statistic", "df1", "df2"]),
            table(leniency, ["score", "visit", "rater", "n", *ESTIMATE]),
            table(items, [*KEYS, "item", "n", *ITEM_AGREEMENT, "status", "reason"]),
            table(coefficients, [*KEYS, "coefficient", "weights", *COEFFICIENT]),
            table(pairs, ["visit", "first", "second", "weights", *COEFFICIENT]),
        )

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        rule = f"ICC ≥ {number(scope.plan.criteria.reliability)}"
        for kind, rows in grouped(self.agreement, score, "kind"):
            if rows["rater"].nunique() > 1:
                places = rows.assign(visit=rows["visit"] + " (" + rows["rater"] + ")")
                result = span(rows["estimate"]) if rows["estimate"].notna().any() else ""
                found = combined(f"{kind} reliability", f"{rule} for each rater", places, result)
            else:
                found = over_visits(f"{kind} reliability", rule, rows)
            yield found.worded(f"the {kind.lower()} ICC is {span(rows['estimate'])}", DECISIVE)

    def headline(self, scope: Scope, score: Score) -> dict[str, str]:
        found = grouped(self.agreement.dropna(subset="estimate"), score, "kind")
        return {f"{kind} ICC": span(rows["estimate"]) for kind, rows in found}

    def blocks(self, scope: Scope) -> Iterator[Block]:
        if self.agreement.empty:
            return
        yield self._agreement_table(scope)
        if len(self.forms):
            yield self._form_table(scope)
        if len(self.leniency):
            yield self._leniency_table(scope)
        if len(self.coefficients):
            yield self._coefficient_table(scope)
        elif len(self.items):
            yield self._item_table(scope)
        if len(self.pairs):
            rows = self.pairs[self.pairs["weights"] == "quadratic"]
            columns = [VISIT, Column("first", "Rater", "text"), Column("second", "With", "text"), N]
            yield scope.table(
                "rater_pairs",
                "Agreement of each two raters",
                self.pairs,
                [*columns, ITEM_COLUMNS[1]],
                f"Weighted kappa is {span(rows['estimate'])}.",
                [f"Cohen's, with quadratic weights, of raters who share {scope.fewest} patients or more."],
                rows,
            )

    def _agreement_table(self, scope: Scope) -> Block:
        printed = _named(self.agreement)
        rows, lead = scope.lead_in(printed)
        columns = [
            *(COMPARISON, VISIT, N),
            Column("ratings", "Ratings", "count"),
            Column("estimate", "ICC (95% CI)", 2, LIMITS),
            Column("sem", "SEM"),
            Column("detectable_change", "Smallest detectable change"),
            STATUS,
        ]
        footnotes = [
            "ICC(2,1): two-way random effects, absolute agreement, one rating. Inter-rater agreement takes "
            "each rater's first reading. n counts the patients with two ratings or more. With gaps, every "
            "rating enters variance components that are estimated by REML.",
            f"Criterion: ICC ≥ {number(scope.plan.criteria.reliability)}.",
        ]
        if (printed["form"] == "ICC(1,1)").any():
            footnotes.append("Where too few raters share patients to tell raters from error, it is ICC(1,1).")
        if (printed["rater"] == POOLED).any():
            footnotes.append(f"{POOLED}: one rater's readings of each patient, the raters taken in turn.")
        finding = lead + ranged(rows, "The ICC is", lambda row: f"{row.comparison} at {row.visit}")
        return scope.table(
            "rater_agreement",
            "Agreement between and within raters",
            self.agreement,
            columns,
            finding,
            footnotes,
            printed,
        )

    def _form_table(self, scope: Scope) -> Block:
        rows, more = _first(self.forms)
        single, mean = (rows[rows["form"].str.endswith(end)].reset_index(drop=True) for end in ("1)", "k)"))
        printed = (
            _named(single)
            .assign(model=single["form"].str[4].map(MODELS))
            .join(mean[ESTIMATE].add_prefix("mean_"))
        )
        columns = [
            COMPARISON,
            Column("model", "Model", "text"),
            Column("estimate", "One rating (95% CI)", 2, LIMITS),
            Column("averaged", "k", 1),
            Column("mean_estimate", "Mean of k (95% CI)", 2, ("mean_ci_low", "mean_ci_high")),
        ]
        finding = (
            f"One rating has a reliability of {span(single['estimate'])}, and the mean of a patient's "
            f"ratings of {span(mean['estimate'])}."
        )
        footnote = (
            "Shrout and Fleiss's models 1, 2 and 3. Consistency ignores that some raters score higher. With "
            "gaps, k is the harmonic mean of the ratings that a patient has."
        )
        title = "The six forms of the ICC"
        return scope.table(
            "icc_forms", title, self.forms, columns, finding, [footnote, *more], printed, rows["visit"]
        )

    def _leniency_table(self, scope: Scope) -> Block:
        rows, more = _first(self.leniency)
        columns = [
            Column("rater", "Rater", "text"),
            N,
            Column("estimate", "Minus the others (95% CI)", 2, LIMITS),
        ]
        return scope.table(
            "rater_differences",
            "Each rater against the others",
            self.leniency,
            columns,
            f"On average, a rater's score differs from the others' by {span(rows['estimate'])} points.",
            [
                "The rater's score minus the mean of the other raters' scores of the same patient. Raters "
                f"who share fewer than {scope.fewest} patients are not listed.",
                *more,
            ],
            rows,
            rows["visit"],
        )

    def _coefficient_table(self, scope: Scope) -> Block:
        rows, more = _first(self.coefficients)
        parts = [own for _, own in rows.groupby(["kind", "rater"], sort=False)][:3]
        printed, columns = (
            pd.DataFrame(),
            [Column("coefficient", "Coefficient", "text"), Column("weights", "Weights", "text")],
        )
        for k, own in enumerate(_named(part).reset_index(drop=True) for part in parts):
            printed = printed.join(own[ESTIMATE].add_suffix(str(k)), how="outer")
            heading = f"{own['comparison'][0]} (n = {own['n'][0]:,})"
            columns.append(Column(f"estimate{k}", heading, 2, (f"ci_low{k}", f"ci_high{k}")))
        names = {"Fleiss": "Fleiss's kappa", "Gwet": "Gwet's AC", "Krippendorff": "Krippendorff's alpha"}
        printed["coefficient"] = own["coefficient"].map(names).fillna("Cohen's kappa")
        printed["weights"] = own["weights"].str.capitalize()
        exact, weighted = parts[0].iloc[0], parts[0].iloc[2]
        finding = (
            f"{exact['kind']}: two ratings of a patient are the same in {exact['observed']:.0%} of cases. "
            f"Kappa is {number(exact['estimate'])}, and {number(weighted['estimate'])} with quadratic "
            "weights."
        )
        footnote = (
            "With 95% intervals. For more than two ratings, Cohen's kappa is Conger's form of it. Gwet's is "
            "AC1 unweighted and AC2 weighted, over the declared categories."
        )
        title = "Agreement beyond chance"
        return scope.table(
            "rater_coefficients",
            title,
            self.coefficients,
            columns,
            finding,
            [footnote, *more],
            printed,
            rows["visit"],
        )

    def _item_table(self, scope: Scope) -> Block:
        rows, more = _first(self.items)
        first = rows.groupby("kind", sort=False)["rater"].transform("first")
        printed = _named(rows[rows["rater"] == first])
        finding = " ".join(
            f"{kind}: {item_finding(own)}" for kind, own in printed.groupby("kind", sort=False)
        )
        footnotes = [f"{ITEM_METHOD} For more than two ratings, kappa is Conger's.", *more]
        columns = [COMPARISON, ITEM, N, *ITEM_COLUMNS]
        title = "Raters' agreement on each item"
        return scope.table(
            "rater_items", title, self.items, columns, finding, footnotes, printed, rows["visit"]
        )


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(comparison=(frame["kind"] + ": " + frame["rater"]).str.removesuffix(": "))


def _first(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows of the first score and visit, and a footnote if there are others."""
    keys = [key for key in ("score", "visit") if key in frame]
    rows = frame[(frame[keys] == frame[keys].iloc[0]).all(axis=1)]
    return rows, ["The table's CSV file has the other visits and scores."] if len(rows) < len(frame) else []


def _paired(ratings: Floats) -> int:
    return int(np.count_nonzero(np.count_nonzero(~np.isnan(ratings), axis=1) > 1))


def _icc(scope: Scope, score: Score, ratings: Floats) -> Row:
    found = intraclass(ratings)
    variances = {f"{source}_variance": value for source, value in found["variances"].items()}
    judged = within(found["estimate"], scope.plan.criteria.reliability, doubt=score.doubt)
    return found | variances | {"ratings": np.count_nonzero(~np.isnan(ratings))} | judged


def _leniency(ratings: Floats, names: list[str], fewest: int) -> Iterator[Row]:
    given, totals = np.count_nonzero(~np.isnan(ratings), axis=1), np.nansum(ratings, axis=1)
    for name, own in zip(names, ratings.T, strict=True):
        shared = ~np.isnan(own) & (given > 1)
        if (n := int(shared.sum())) >= fewest:
            gaps = own[shared] - (totals - own)[shared] / (given[shared] - 1)
            low, high = mean_interval(gaps.mean(), gaps.std(ddof=1), n)
            yield {"rater": name, "n": n, "estimate": gaps.mean(), "ci_low": low, "ci_high": high}


def _panels(scope: Scope, keys: pd.DataFrame) -> list[Panel]:
    """A visit without second ratings is left out, unless no visit has any."""
    between, repeats = [], []
    for visit in scope.visits:
        own = keys[keys["row"].isin(scope.rows_at(visit))]
        between.append(_panel(BETWEEN, "", visit, own[own["reading"] == 1], "rater"))
        again = own[own["reading"] == 2]
        if again["rater"].nunique() > 1:
            # A patient counts once, however many raters read them again.
            turn = again.groupby("row")
            chosen = again[turn.cumcount() == turn.ngroup() % turn["row"].transform("size")]
            pooled = pd.MultiIndex.from_frame(own[["row", "rater"]]).isin(
                pd.MultiIndex.from_frame(chosen[["row", "rater"]])
            )
            repeats.append(_panel(WITHIN, POOLED, visit, own[pooled], "reading"))
        for rater, rows in again.groupby("rater", observed=True)["row"]:
            if len(rows) >= scope.fewest or again["rater"].nunique() == 1:
                # The rater of a few patients might point to them.
                name = str(rater) if len(rows) >= scope.fewest else ""
                read = own[(own["rater"] == rater) & own["row"].isin(rows)]
                repeats.append(_panel(WITHIN, name, visit, read, "reading"))
    shared = [panel for panel in between if ((panel.records >= 0).sum(axis=1) > 1).any()]
    planned = scope.plan.data.raters
    assert planned
    several = planned.column or len(planned.patterns) > 1
    return [*(shared or (between[:1] if several or not repeats else [])), *repeats]


def _panel(kind: str, rater: str, visit: str, keys: pd.DataFrame, across: str) -> Panel:
    (patient, patients), (column, names) = (pd.factorize(keys[key], sort=True) for key in ("row", across))
    records = np.full((len(patients), len(names)), -1)
    records[patient, column] = keys.index
    return Panel(kind, rater, visit, list(map(str, names)), records)
