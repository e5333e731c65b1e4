"""Rasch analysis of each scale, by conditional maximum likelihood."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from psychoval.data.plans.base import AlsoWritten, Many
from psychoval.errors import listing
from psychoval.progress import announce
from psychoval.rasch.analysis import fit_rasch
from psychoval.rasch.fit import RaschFit
from psychoval.rasch.scoring import Rescore, Scoring
from psychoval.report.document import Block
from psychoval.report.numbers import number, p_value
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.structure.rasch_section import RaschTables, rasch_blocks
from psychoval.workflows.validate.analyses.structure.sample import (
    ALPHA,
    SWITCHED,
    Sample,
    SamplePlan,
    Scale,
    Verdicts,
    stacked,
    verdicts_on,
    visits_named,
)
from psychoval.workflows.validate.analysis import Analysis, Scope
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.properties import CONSISTENCY, INVARIANCE, STRUCTURE
from psychoval.workflows.validate.study_plan import Criteria, Need, StudyPlan
from psychoval.workflows.validate.verdicts import (
    MET,
    MINOR,
    NOT_EVALUABLE,
    NOT_MET,
    Criterion,
    Row,
    not_evaluable,
    span,
    table,
)

FEWEST_ITEMS, MOST_LISTED = 2, 5
MEDIAN, ITEM_FIT = "the median", "Rasch item fit"


class RaschPlan(SamplePlan):
    """Rasch analysis."""

    model: Literal["partial_credit", "rating_scale"] = "partial_credit"
    rescore: tuple[int, ...] | dict[str, tuple[int, ...]] | None = None
    """A new score for each category, from the lowest-scoring one; for all items, or by item."""
    groups: Many[str] = ()
    """The columns to make Andersen's test by."""

    def rescore_among(self, items: Sequence[str]) -> Rescore | None:
        if isinstance(self.rescore, dict):
            return {item: rule for item, rule in self.rescore.items() if item in items}
        return self.rescore


class RaschKeys(StudyPlan):
    rasch: Annotated[RaschPlan | None, SWITCHED, AlsoWritten({"type": "boolean"})] = None
    """A Rasch analysis of each scale. true takes the defaults."""

    @model_validator(mode="after")
    def _check_rasch(self) -> Self:
        if rasch := self.rasch:
            rasch.check("rasch", self, rasch.rescore if isinstance(rasch.rescore, dict) else ())
        return self


class RaschLimits(Criteria):
    mean_squares: tuple[float, float] = (0.5, 1.5)
    """The range of an item's infit and outfit."""
    rasch_gap: float = Field(0.5, gt=0)
    """The logits between an item's locations in two groups from which the difference is important."""


@dataclass(frozen=True, eq=False)
class Rasch(RaschTables, Analysis):
    name, section, topic, keys, limits, once = (
        "rasch",
        "Rasch analysis",
        "Rasch",
        RaschKeys,
        RaschLimits,
        True,
    )
    kept = "scales items thresholds andersen q3 measures notes"
    body = "rasch_targeting rasch_item_fit"
    cites = "Masters 1982, Andersen 1973, Wright 1982, Warm 1989, Yen 1984"
    bears_on = STRUCTURE

    verdicts: Verdicts
    notes: Sequence[str] = ()
    convergence: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        rasch = RaschKeys.of(plan).rasch
        return (Need(column, groups=True) for column in (rasch.groups if rasch else ()))

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(RaschKeys.of(plan).rasch)

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        if (plan := RaschKeys.of(everyone.plan).rasch) and isinstance(plan.rescore, dict):
            Scoring.of(everyone.plan.instrument.item_specs(), plan.rescore)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (plan := RaschKeys.of(scope.plan).rasch) is None:
            return None
        sample, limits = Sample.of(scope, plan, plan.groups), RaschLimits.of(scope.plan)
        fits, verdicts, tests, notes, convergence = {}, [], [], [], []
        for scale in sample.required("rasch", FEWEST_ITEMS):
            announce("Rasch analysis")
            fit = sample.tried(scale, partial(_fitted, scale, plan))
            name = f"Rasch model: {scope.score_labels[scale.name]}"
            failed = fit if isinstance(fit, str) else ""
            convergence.append({"fit": name, "converged": not failed, "detail": failed})
            if isinstance(fit, str):
                verdicts.append(
                    (scale.name, Criterion("Rasch model", "The items fit it", **not_evaluable(fit)))
                )
                continue
            fits[scale.name] = fit
            own = [_andersen(sample, scale, fit, column, limits) for column in (None, *plan.groups)]
            tests += own
            verdicts += [(scale.name, row) for row in _criteria(scale, fit, own, limits)]
            said = [
                *fit.notes,
                *(f"Andersen's test by {row['by']}: {note}" for row in own for note in row.get("notes", ())),
            ]
            notes += sample.about(scale.name, (f"Rasch analysis: {note}" for note in said))

        def of_each(part: Any, columns: str) -> pd.DataFrame:
            return stacked((part(fit).assign(score=name) for name, fit in fits.items()), f"score {columns}")

        targeting = (
            "mean sd lowest_threshold highest_threshold below_thresholds above_thresholds floor ceiling"
        )
        fitting = "infit outfit statistic df rmsd p_adjusted misfits"
        return cls(
            sample=sample,
            fits=fits,
            verdicts=verdicts,
            scales=of_each(
                _scale,
                "model n n_informative n_parameters conditional_llf separation separation_with_extremes "
                f"{targeting}",
            ),
            items=of_each(
                partial(_items, limits=limits), f"item n location se disordered p_disorder {fitting}"
            ),
            thresholds=of_each(_thresholds, "item step estimate se"),
            andersen=table(tests, "score by n items statistic df p_value gap gap_item status reason"),
            q3=of_each(_q3, "first second n q3 above_mean p_adjusted flagged"),
            measures=of_each(
                lambda fit: fit.score_table.rename(columns={"score": "raw"}), "raw measure se scaled extreme"
            ),
            notes=notes,
            convergence=convergence,
        )

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def evidence(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        """A sum score needs no Rasch model, so its misfit can't condemn one."""
        for row in self.judge(scope, score):
            main = row.bears_on == INVARIANCE or (row.property == ITEM_FIT and row.status == MET)
            yield row if main else replace(row, weight=MINOR)

    def blocks(self, scope: Scope) -> Iterator[Block]:
        limits = RaschLimits.of(scope.plan)
        if self.fits:
            yield from rasch_blocks(self, limits.mean_squares, limits.rasch_gap)
        yield from self.sample.unevaluable(self.verdicts)


def _fitted(scale: Scale, plan: RaschPlan) -> RaschFit:
    fit = fit_rasch(
        scale.answers, scale.instrument, model=plan.model, rescore=plan.rescore_among(scale.items)
    )
    _ = fit.item_fit, fit.item_curves, fit.q3  # these raise if the data can't give them
    return fit


def _scale(fit: RaschFit) -> pd.DataFrame:
    row = {
        "model": fit.model,
        "n": fit.nobs,
        "n_informative": fit.n_informative,
        "n_parameters": fit.n_parameters,
        "conditional_llf": fit.llf,
        "separation": fit.separation,
        "separation_with_extremes": fit.separation_with_extremes,
    }
    return pd.DataFrame([row | fit.targeting.to_dict()])


def _items(fit: RaschFit, limits: RaschLimits) -> pd.DataFrame:
    """Mean squares stray in small samples, so an item misfits only if its test is significant too."""
    items = fit.locations.rename(columns={"estimate": "location"}).join([fit.item_fit, fit.item_curves.table])
    squares, (low, high) = items[["infit", "outfit"]], sorted(limits.mean_squares)
    outside = ((squares < low) | (squares > high)).any(axis=1)
    return items.assign(outside=outside, misfits=outside & (items["p_adjusted"] < ALPHA)).reset_index()


def _thresholds(fit: RaschFit) -> pd.DataFrame:
    both = pd.DataFrame({"estimate": fit.thresholds.stack(), "se": fit.threshold_se.stack()})
    return both.dropna().rename_axis(["item", "step"]).reset_index()


def _q3(fit: RaschFit) -> pd.DataFrame:
    pairs = fit.q3.pairs
    return pairs[pairs["flagged"] | (pairs.index < MOST_LISTED)]


def _andersen(sample: Sample, scale: Scale, fit: RaschFit, column: str | None, limits: RaschLimits) -> Row:
    group = None if column is None else scale.answers[column]
    row = scale.row | {"by": MEDIAN if column is None else sample.scope.plan.label_of(column)}
    test = sample.tried(scale, partial(fit.andersen, group, sample.smallest_group))
    if isinstance(test, str):
        return row | not_evaluable(test)
    gap, item = test.gaps.max(), test.gaps.round(8).idxmax()
    met = not (test.p_value < ALPHA and gap >= limits.rasch_gap)
    said = "" if met else f"Of the {len(test.items)} items tested, {item} differs most."
    if column is not None:
        said = f"{said} {sample.on_groups(scale, column, pd.Series(test.groups), met)}".strip()
    untested = listing(name for name in scale.items if name not in test.items)
    found = {
        "statistic": test.statistic,
        "df": test.df,
        "p_value": test.p_value,
        "gap": gap,
        "gap_item": item,
    }
    sizes = {"n": sum(test.groups.values()), "items": len(test.items), "notes": test.notes}
    return row | found | sizes | scale.judged(met, said, f"Could not be tested: {untested}." * bool(untested))


def _criteria(scale: Scale, fit: RaschFit, tests: list[Row], limits: RaschLimits) -> Iterator[Criterion]:
    items = _items(fit, limits).set_index("item")

    def for_all(failing: Iterable[str], lead: str, fault: str, doubt: str = "") -> Row:
        """`fault` words the finding, with a place for those that fail."""
        if not (failing := list(failing)):
            return scale.judged(True, "", doubt)
        words = f"in the Rasch analysis, {fault.format(joined(failing, 4))}"
        return scale.judged(False, f"{lead}: {listing(failing)}.", doubt) | {"words": words}

    low, high = sorted(limits.mean_squares)
    unsure = listing(items.index[items["infit"].isna() | (items["outside"] & items["p_adjusted"].isna())])
    doubt = f"Could not be tested: {unsure}." * bool(unsure)
    misfit = for_all(items.index[items["misfits"]], "Misfit", "the model does not fit {}", doubt)
    misfit.setdefault("words", "no single item misfits the Rasch model by its infit or outfit")
    yield Criterion(
        ITEM_FIT,
        f"No item is significantly beyond infit and outfit of {low:g} to {high:g}",
        f"Infit {span(items['infit'])}; outfit {span(items['outfit'])}",
        **misfit,
    )
    if items["p_disorder"].notna().any():
        yield Criterion(
            "Rasch threshold order",
            "No item's thresholds are significantly disordered",
            f"{items['disordered'].sum()} of {len(items)} items appear disordered",
            **for_all(
                items.index[items["p_disorder"] < ALPHA],
                "Significantly so",
                "the thresholds of {} are disordered",
            ),
        )
    if len(pairs := fit.q3.pairs) > 1:
        flagged = pairs[pairs["flagged"]]
        yield Criterion(
            "Rasch local independence",
            "No pair's Q3 is significantly 0.2 above the mean",
            f"Largest Q3 {number(fit.q3.largest)}; mean {number(fit.q3.mean)}",
            **for_all(
                flagged["first"] + " with " + flagged["second"],
                "Dependent",
                "some items are locally dependent ({})",
            ),
        )
    separated = fit.separation >= limits.reliability
    yield Criterion(
        "Rasch person separation",
        f"≥ {number(limits.reliability)}",
        number(fit.separation),
        **(
            not_evaluable("The measures don't vary.") if np.isnan(fit.separation) else scale.judged(separated)
        ),
        bears_on=CONSISTENCY,
        words=f"the Rasch person separation is only {number(fit.separation)}" * (not separated),
    )
    rule = f"Andersen's test is not significant, or no item moves {limits.rasch_gap:g} logits"
    for row in tests:
        # At the median, skewed items often can't be compared; the item-trait tests cover that ground.
        if row["by"] != MEDIAN or row["status"] != NOT_EVALUABLE:
            result = f"p {p_value(row['p_value'])}; largest gap {number(row['gap'])}" if "gap" in row else ""
            name = "across severity" if row["by"] == MEDIAN else f"by {row['by']}"
            yield Criterion(
                f"Rasch invariance {name}",
                rule,
                result,
                status=row["status"],
                reason=row["reason"],
                bears_on=STRUCTURE if row["by"] == MEDIAN else INVARIANCE,
                words=_on_locations(row, name),
            )


def _on_locations(test: Row, split: str) -> str:
    if test["status"] != NOT_MET:
        return ""
    most = f"most for {test['gap_item']}, by {number(test['gap'])} logits"
    return f"in the Rasch analysis, the items' locations differ {split} ({most})"
