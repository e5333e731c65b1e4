"""Checks that need no model: Mokken's H with monotonicity, and multitrait scaling."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pandas as pd
from pydantic import model_validator
from scipy.special import ndtri

from psychoval.errors import listing
from psychoval.evidence.multitrait import CONVERGENT, multitrait
from psychoval.evidence.scalability import Scalability, scalability
from psychoval.report.document import Block, Column, Paragraph
from psychoval.report.numbers import number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_models.plan import IrtKeys
from psychoval.workflows.validate.analyses.structure.sample import (
    ALPHA,
    Sample,
    SamplePlan,
    Scale,
    Switch,
    Verdicts,
    stacked,
    verdicts_on,
    visits_named,
)
from psychoval.workflows.validate.analysis import ITEM, Analysis, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import STRUCTURE
from psychoval.workflows.validate.study_plan import Criteria, Share, StudyPlan
from psychoval.workflows.validate.verdicts import MINOR, Criterion, not_evaluable, span

SECTION, FEWEST_ITEMS, MOST_COLUMNS = "Scaling", 3, 8
FLAT = 0.15  # an item whose H is significantly below this hardly rises


class ScalingKeys(StudyPlan):
    monotonicity: Switch = SamplePlan()
    """Mokken's H and monotonicity. By default they go with the item response models."""
    multitrait: Switch = SamplePlan()
    """Each item against each domain, where there are two or more. false leaves it out."""

    @model_validator(mode="after")
    def _check_scaling(self) -> Self:
        for key in ("monotonicity", "multitrait"):
            if keys := getattr(self, key):
                keys.check(key, self)
        return self


class ScalingLimits(Criteria):
    scalability: Share | None = None
    """If given, each item's H must be above this. By default one of 0.3 or less will do if the item rises."""

    @property
    def least_h(self) -> float:
        return 0.3 if self.scalability is None else self.scalability


@dataclass(frozen=True, eq=False)
class Monotonicity(Analysis):
    name, section, topic, keys, limits, once = (
        "monotonicity",
        SECTION,
        "Structure",
        ScalingKeys,
        ScalingLimits,
        True,
    )
    kept = "scales items notes"
    cites = "Van der Ark 2007"
    bears_on = STRUCTURE

    sample: Sample
    verdicts: Verdicts
    scales: pd.DataFrame
    items: pd.DataFrame
    notes: Sequence[str] = ()

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(ScalingKeys.of(plan).monotonicity)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        plan = ScalingKeys.of(scope.plan)
        if not (plan.monotonicity and (IrtKeys.of(plan).irt or "monotonicity" in plan.model_fields_set)):
            return None
        sample, limits = Sample.of(scope, plan.monotonicity), ScalingLimits.of(plan)
        verdicts, scales, items, notes = [], [], [], []
        for scale in (each.completed for each in sample.scales(FEWEST_ITEMS)):
            found = sample.tried(scale, partial(scalability, scale.answers, scale.instrument))
            verdicts.append((scale.name, _monotone(scale, found, limits)))
            if not isinstance(found, str):
                whole = pd.DataFrame([scale.row | {"n": found.n, "h": found.h, "se": found.se}])
                scales.append(scale.with_sound_errors(whole))
                items.append(scale.with_sound_errors(found.table.reset_index().assign(score=scale.name)))
                said = [*found.notes, *scale.notes]
                notes += sample.about(scale.name, (f"Monotonicity: {note}" for note in said))
        if not verdicts:
            return None
        by_item = stacked(items, "score item h se comparisons violations largest p_value flagged")
        return cls(sample, verdicts, stacked(scales, "score n h se"), by_item, notes)

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def blocks(self, scope: Scope) -> Iterator[Block]:
        if len(items := self.items):
            columns = [
                ITEM,
                Column("h", "H"),
                Column("se", "SE"),
                Column("comparisons", "Comparisons", "count"),
                Column("violations", "Falls", "count"),
                Column("largest", "Largest fall"),
                Column("p_value", "p", "p"),
            ]
            falling = joined(items.loc[items["flagged"], "item"].unique())
            violated = f"Monotonicity fails for {falling}." if falling else "No item violates monotonicity."
            finding = (
                f"Mokken's H is {span(self.scales['h'])} overall, and {span(items['h'])} for single items. "
                f"{violated}"
            )
            footnote = (
                "Mokken's H is the items' covariance as a share of the most that their margins allow. "
                "Patients are grouped by their other answers; a fall is one of more than 0.03, from a "
                "group to a higher one, in the share who reach a category. p is adjusted for the item's "
                "comparisons, and judged after Bonferroni's adjustment for the number of items."
            )
            yield self.sample.table(
                "monotonicity", "Scalability and monotonicity", items, columns, finding, [footnote]
            )
        yield from self.sample.unevaluable(self.verdicts)


def _monotone(scale: Scale, found: Scalability | str, limits: ScalingLimits) -> Criterion:
    """COSMIN asks for an H above 0.3 or an adequate curve."""
    name, least, stated = "Monotonicity", limits.least_h, limits.scalability is not None
    rule = f"Every item has H > {number(least)}{' or rises' * (not stated)}, and none falls significantly"
    if isinstance(found, str):
        return Criterion(name, rule, **not_evaluable(found))
    items = found.table.reindex(scale.items)
    low = items["h"] <= least
    flat = low & (stated | (items["h"] - ndtri(ALPHA / len(items)) * items["se"] < FLAT))
    unchecked = items["p_value"].isna()  # too few answers for two groups by rest score
    rises = items["h"] + ndtri(ALPHA) * items["se"] > 0
    unclear = (low | unchecked) & ~flat & ~rises
    faults = {"Low H": list(items.index[flat]), "Falls": list(items.index[items["flagged"].eq(True)])}
    reason = " ".join(f"{fault}: {listing(named)}." for fault, named in faults.items() if named)
    untested, by_h = listing(items.index[unclear]), listing(items.index[unchecked & ~unclear])
    noted = f"{reason} Judged by H alone, for want of answers: {by_h}.".strip() if by_h else reason
    clauses = {
        "Low H": f"Mokken's H is {f'{number(least)} or less' if stated else f'clearly below {FLAT}'} for",
        "Falls": "answers do not rise steadily with the rest of the score for",
    }
    said = [f"{clauses[fault]} {joined(named, 6)}" for fault, named in faults.items() if named]
    result = f"H {number(found.h)}; items {span(items['h'])}"
    return Criterion(
        name,
        rule,
        result,
        **scale.judged(not reason, noted, f"Could not be checked: {untested}." * bool(untested)),
    ).worded(
        joined(said, clauses=True), MINOR, caveat=f"No check was possible for {untested}." * bool(untested)
    )


@dataclass(frozen=True, eq=False)
class MultitraitScaling(Analysis):
    name, section, topic, once = "multitrait", SECTION, "Structure", True
    kept = "correlations items reason"
    cites = "Campbell 1959"
    bears_on = STRUCTURE

    sample: Sample
    verdicts: Verdicts
    correlations: pd.DataFrame  # by item and domain
    items: pd.DataFrame
    reason: str = ""  # why there are none

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(ScalingKeys.of(plan).multitrait)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (plan := ScalingKeys.of(scope.plan).multitrait) is None or len(scope.plan.instrument.domains) < 2:
            return None
        sample = Sample.of(scope, plan)
        whole = sample.scale("", scope.plan.instrument)
        if not whole.domains:
            return None
        found = sample.tried(
            whole, partial(multitrait, whole.answers, whole.instrument, domains=whole.domains)
        )
        if isinstance(found, str):
            return cls(sample, [], pd.DataFrame(), pd.DataFrame(), found)
        verdicts = [
            (scale.name, _distinct(scale, found.table[found.table["scale"] == scale.name]))
            for scale in sample.scales(2)
            if scale.name in whole.domains
        ]
        long = found.correlations.rename_axis(columns="domain").stack().rename("r").reset_index()
        return cls(sample, verdicts, long, found.table.rename(columns={"scale": "domain"}))

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def blocks(self, scope: Scope) -> Iterator[Block]:
        if self.reason:
            yield Paragraph(f"Multitrait scaling is not evaluable. {self.reason}")
            return
        items, domains = self.items, list(self.items["domain"].unique())
        wide = self.correlations.pivot(index="item", columns="domain", values="r").reindex(columns=domains)
        frame = items.join(wide.add_prefix("r_"), on="item")
        numbers = {name: str(k) for k, name in enumerate(domains, 1)}
        printed = frame.assign(domain=frame["domain"].map(numbers) + ". " + frame["domain"])
        against = [Column(f"r_{name}", f"r with {numbers[name]}") for name in domains]
        if len(domains) > MOST_COLUMNS:
            against = [
                Column("own", "Own domain"),
                Column("nearest_scale", "Nearest other", "result"),
                Column("nearest", "Its r"),
            ]
        convergent = "all" if items["convergent"].all() else items["convergent"].sum() or "none"
        counts = Column("successes", "Successes", "count"), Column("failures", "Failures", "count")
        finding = (
            f"Of the {len(items)} items, {convergent} correlate at least "
            f"{CONVERGENT:g} with their own domain. Of {items['comparisons'].sum()} comparisons with another "
            f"domain, {items['successes'].sum() or 'none'} succeed and "
            f"{items['failures'].sum() or 'none'} fail."
        )
        footnote = (
            "Pearson correlations; a domain is scored without the item that it is set against. A "
            "comparison succeeds if the item's correlation with its own domain is 2 / √n above the size of "
            "that with another, and fails if it is as far below. A short or weak domain can lose to a "
            "longer one of a closely related trait."
        )
        columns = [Column("domain", "Domain", "text"), ITEM, *against, *counts]
        yield self.sample.table(
            "multitrait", "Multitrait scaling: items by domains", frame, columns, finding, [footnote], printed
        )


def _distinct(scale: Scale, items: pd.DataFrame) -> Criterion:
    failed = listing(f"{row.item} ({row.nearest_scale})" for row in items[items["failures"] > 0].itertuples())
    untested = listing(items.loc[items["comparisons"] == 0, "item"])
    return Criterion(
        "Multitrait scaling",
        "No item goes clearly more with another domain",
        f"{items['successes'].sum()} of {items['comparisons'].sum()} comparisons succeed",
        **scale.judged(
            not failed,
            f"Closer to another: {failed}." * bool(failed),
            f"Could not be compared: {untested}." * bool(untested),
        ),
    ).worded(
        f"some items correlate more with another domain than with their own: {failed}" * bool(failed),
        MINOR,
    )
