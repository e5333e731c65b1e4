"""DIF by ordinal logistic regression, beside the Wald tests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from psychoval.data.plans.base import AlsoWritten, Many
from psychoval.diagnostics.dif import logistic
from psychoval.diagnostics.dif.detect import detect_dif
from psychoval.diagnostics.multiplicity import benjamini_hochberg
from psychoval.errors import PsychovalError, listing
from psychoval.irt.fitting.estimation import WIDEST_PRIOR
from psychoval.progress import announce
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_models.plan import IrtKeys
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
from psychoval.workflows.validate.analysis import ITEM, Analysis, N, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import INVARIANCE
from psychoval.workflows.validate.study_plan import Criteria, Need, StudyPlan
from psychoval.workflows.validate.verdicts import Criterion, not_evaluable

FEWEST_ITEMS = 3
# Error in the matching score makes the tests liberal: at 0.05, a tenth of small sound scales would fail.
STRICT_ALPHA = 0.001
BY = Column("by", "Groups by", "text")


class LogisticPlan(SamplePlan):
    """DIF by ordinal logistic regression."""

    columns: Many[str] = ()
    """The columns that hold the groups. By default those of `irt: dif`."""
    matching: Literal["irt", "total"] = "irt"
    """Patients are matched on the graded model's purified score, or on the sum."""
    purify: Literal["both", "mcfadden", "chi_square"] = "both"
    """The IRT score is freed of the items with a large gain in R2, with p at most 0.01, or with both."""


class LogisticKeys(StudyPlan):
    logistic_dif: Annotated[LogisticPlan | None, SWITCHED, AlsoWritten({"type": "boolean"})] = LogisticPlan()
    """It runs wherever `irt: dif` does. false leaves it out."""

    @model_validator(mode="after")
    def _check_logistic_dif(self) -> Self:
        if self.logistic_dif:
            self.logistic_dif.check("logistic_dif", self)
        return self


class LogisticLimits(Criteria):
    mcfadden: float = Field(logistic.IMPORTANT_R2, gt=0, lt=1)
    """The gain in McFadden's R2 from which an item's DIF is important."""


def regressions(sample: Sample, scale: Scale, column: str) -> logistic.LogisticDif | str:
    """In its table, an item is `biased` if its DIF is important and, among all items' tests, significant."""
    plan = sample.scope.plan
    keys = LogisticKeys.of(plan).logistic_dif or LogisticPlan()
    found = sample.tried(
        scale,
        lambda: logistic.logistic_dif(
            scale.answers,
            scale.answers[column],
            scale.instrument,
            matching=keys.matching,
            criterion=keys.purify,
            important=LogisticLimits.of(plan).mcfadden,
            smallest_group=sample.smallest_group,
        ),
    )
    if not isinstance(found, str):
        found.table["p_adjusted"] = benjamini_hochberg(found.table["p_13"].to_numpy())
        found.table["biased"] = found.table["important"] & (found.table["p_adjusted"] < STRICT_ALPHA)
        if found.table["biased"].any():
            found.table.loc[_unconfirmed(sample, scale, column, found.table["biased"]), "biased"] = False
    return found


def _unconfirmed(sample: Sample, scale: Scale, column: str, flagged: pd.Series) -> list[str]:
    """A short scale's score is too coarse to match groups that differ. The Wald tests match on theta."""
    try:
        wald = detect_dif(
            scale.answers,
            scale.answers[column],
            scale.instrument,
            anchors=list(flagged.index[~flagged]) or None,
            prior=WIDEST_PRIOR,
            smallest_group=sample.smallest_group,
        )
    except (PsychovalError, np.linalg.LinAlgError):
        return []
    return [] if wald.problems else list(wald.table.index[wald.table["p_adjusted"] >= ALPHA])


def _columns(plan: StudyPlan) -> Sequence[str]:
    keys, irt = LogisticKeys.of(plan).logistic_dif, IrtKeys.of(plan).irt
    return () if keys is None else list(dict.fromkeys(keys.columns or (irt.dif_columns if irt else ())))


@dataclass(frozen=True, eq=False)
class LogisticDif(Analysis):
    name, section, topic, once = "logistic_dif", "DIF by logistic regression", "Invariance", True
    keys, limits, kept = LogisticKeys, LogisticLimits, "items groups notes"
    cites = "Choi 2011, Benjamini 1995"
    bears_on = INVARIANCE

    sample: Sample
    verdicts: Verdicts
    items: pd.DataFrame  # by score, grouping column and item
    groups: pd.DataFrame
    notes: Sequence[str] = ()

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        return (Need(column, groups=True) for column in _columns(plan))

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(LogisticKeys.of(plan).logistic_dif)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        keys, columns = LogisticKeys.of(scope.plan).logistic_dif, _columns(scope.plan)
        if not (keys and columns):
            return None
        sample, verdicts, items, groups, notes = Sample.of(scope, keys, columns), [], [], [], []
        for scale in (
            sample.required("logistic_dif", FEWEST_ITEMS) if keys.columns else sample.scales(FEWEST_ITEMS)
        ):
            for column in columns:
                announce(f"Testing DIF by {column}, by logistic regression")
                found, by = regressions(sample, scale, column), scope.plan.label_of(column)
                verdicts.append((scale.name, _criterion(sample, scale, column, found)))
                if not isinstance(found, str):
                    items.append(found.table.reset_index().assign(score=scale.name, by=by))
                    groups.append(found.groups.reset_index().assign(score=scale.name, by=by))
                    notes += sample.about(
                        scale.name, (f"Logistic DIF by {by}: {note}" for note in found.notes)
                    )
        if not verdicts:
            return None
        tests = " ".join(f"{name}_{k}" for name in ("chi_square", "p", "mcfadden") for k in (12, 23, 13))
        return cls(
            sample,
            verdicts,
            stacked(items, f"score by item n categories df_12 {tests} p_adjusted biased"),
            stacked(groups, "score by group n mean_matching_score"),
            notes,
        )

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def blocks(self, scope: Scope) -> Iterator[Block]:
        keys, least = LogisticKeys.of(scope.plan).logistic_dif, LogisticLimits.of(scope.plan).mcfadden
        assert keys
        if len(items := self.items):
            columns = [
                BY,
                ITEM,
                N,
                Column("p_12", "Uniform p", "p"),
                Column("p_23", "Non-uniform p", "p"),
                Column("p_adjusted", "Both, adjusted p", "p"),
                Column("mcfadden_13", "Gain in R²", 3),
                Column("verdict", "Verdict", "result"),
            ]
            significant = items["p_adjusted"] < STRICT_ALPHA
            large = significant & (items["mcfadden_13"] >= least)
            states = [items["biased"], large, significant, items["p_13"].isna()]
            printed = items.assign(
                verdict=np.select(states, ["biased", "not confirmed", "not important", "not tested"], "")
            )
            shown = items["score"].isin(self.sample.featured(items["score"])) | items["biased"]
            matched = "the graded model's purified EAP score" if keys.matching == "irt" else "the sum"
            footnotes = [
                f"Each item is regressed, with proportional odds, on {matched}; then on the group too "
                "(uniform DIF); then on their interaction too (non-uniform). The gain in McFadden's R² is "
                f"from the first model to the last. An item is biased if that is at least {least:g} and its "
                f"p, adjusted by Benjamini and Hochberg's method, is below {STRICT_ALPHA:g}; unless "
                "a Wald test in the graded model, which allows for error in the score, finds no DIF in it.",
                *["The table's CSV file has the other scores' items too."] * (not shown.all()),
            ]
            biased = items.loc[items["biased"], "item"].unique()
            finding = f"The largest gain in R² is {number(items['mcfadden_13'].max(), 3)}. " + (
                f"DIF is important in {joined(biased)}."
                if len(biased)
                else "No item has DIF that is both significant and important."
            )
            yield self.sample.table(
                "logistic_dif", "Ordinal logistic DIF", items, columns, finding, footnotes, printed[shown]
            )
        yield from self.sample.unevaluable(self.verdicts)


def _criterion(sample: Sample, scale: Scale, column: str, found: logistic.LogisticDif | str) -> Criterion:
    plan = sample.scope.plan
    name = f"Logistic DIF by {plan.label_of(column)}"
    rule = f"No significant item gains {LogisticLimits.of(plan).mcfadden:g} in McFadden's R²"
    if isinstance(found, str) or found.problems:
        return Criterion(
            name, rule, **not_evaluable(found if isinstance(found, str) else " ".join(found.problems))
        )
    items = found.table
    biased, untested = listing(items.index[items["biased"]]), listing(items.index[items["p_13"].isna()])
    said = [
        f"Biased: {biased}." if biased else "",
        sample.on_groups(scale, column, found.groups["n"], not biased),
    ]
    doubt = f"Could not be tested: {untested}." if untested else ""
    result = f"Largest gain {number(items['mcfadden_13'].max(), 3)}"
    by = plan.label_of(column)
    words = f"logistic regression finds no DIF by {by} that is both significant and important"
    if biased:
        gain = number(items.loc[items["biased"], "mcfadden_13"].max(), 3)
        named = joined(items.index[items["biased"]], 6)
        words = f"logistic regression finds DIF by {by} in {named} (largest gain in R² {gain})"
    judged = Criterion(name, rule, result, **scale.judged(not biased, " ".join(said).strip(), doubt))
    return judged.worded(words)
