"""Each item's curve and each patient's fit, beside the item response model. Neither is judged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pandas as pd
from pydantic import model_validator

from psychoval.diagnostics.item_curves import ItemCurves, item_curves
from psychoval.diagnostics.person_fit import LOWEST_ZH, person_fit
from psychoval.report.document import Block, Column, Paragraph
from psychoval.report.numbers import percent
from psychoval.runs.stored import picked
from psychoval.workflows.validate.analyses.structure.item_model import item_model
from psychoval.workflows.validate.analyses.structure.sample import (
    MOST_CURVES,
    Sample,
    Scale,
    Switch,
    stacked,
    visits_named,
)
from psychoval.workflows.validate.analysis import ITEM, Analysis, N, Scope
from psychoval.workflows.validate.study_plan import StudyPlan
from psychoval.workflows.validate.verdicts import Row, not_evaluable, span, table, unevaluable

SECTION, FEWEST_ITEMS = "Item curves and person fit", 3


class ModelCheckKeys(StudyPlan):
    item_curves: Switch = None
    """Observed against expected item scores. true takes the defaults."""
    person_fit: Switch = None
    """The share of patients whose answers are unlikely. true takes the defaults."""

    @model_validator(mode="after")
    def _check_model_checks(self) -> Self:
        for key in ("item_curves", "person_fit"):
            if keys := getattr(self, key):
                keys.check(key, self)
        return self


@dataclass(frozen=True, eq=False)
class ObservedCurves(Analysis):
    name, section, keys, once = "item_curves", SECTION, ModelCheckKeys, True
    kept = "items reasons"

    sample: Sample
    curves: Mapping[str, ItemCurves]  # by score
    items: pd.DataFrame
    models: Sequence[str]  # in words
    reasons: Sequence[str]  # why a scale has none

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(ModelCheckKeys.of(plan).item_curves)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (plan := ModelCheckKeys.of(scope.plan).item_curves) is None:
            return None
        sample, curves, models, reasons = Sample.of(scope, plan), {}, [], []
        for scale in sample.required("item_curves", FEWEST_ITEMS):
            found = sample.tried(scale, partial(_curves, sample, scale))
            if isinstance(found, str):
                reasons += sample.about(scale.name, [f"Item curves are not evaluable. {found}"])
            else:
                curves[scale.name] = found[0]
                models.append(found[1])
        items = (own.table.reset_index().assign(score=name) for name, own in curves.items())
        return cls(sample, curves, stacked(items, "score item rmsd"), list(dict.fromkeys(models)), reasons)

    def blocks(self, scope: Scope) -> Iterator[Block]:
        yield from map(Paragraph, self.reasons)
        if not self.curves:
            return
        footnote = (
            "Patients are grouped by their other answers. The gap is the root mean square difference "
            "between the groups' mean scores and the model's. The test of an item is its S-X2. "
            f"{' '.join(self.models)}"
        )
        finding = f"The gaps are {span(self.items['rmsd'])} points."
        columns, title = [ITEM, Column("rmsd", "Gap, in points", 3)], "Observed against expected item scores"
        worst = (
            self.items.sort_values("rmsd", ascending=False).groupby("score").head(MOST_CURVES).sort_index()
        )
        footnotes = [
            footnote,
            f"A score's {MOST_CURVES} largest gaps are printed; the table's CSV file has all.",
        ]
        yield self.sample.table("item_curves", title, self.items, columns, finding, footnotes, worst)
        for score in self.sample.featured(self.curves):
            yield self.sample.curves("item_curves", title, score, self.curves[score])


def _curves(sample: Sample, scale: Scale) -> tuple[ItemCurves, str]:
    fit, said = item_model(sample, scale)
    return item_curves(fit), said


@dataclass(frozen=True, eq=False)
class UnlikelyAnswers(Analysis):
    name, section, once, kept = "person_fit", SECTION, True, "scales"
    cites = "Drasgow 1985"

    sample: Sample
    scales: pd.DataFrame

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(ModelCheckKeys.of(plan).person_fit)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (plan := ModelCheckKeys.of(scope.plan).person_fit) is None:
            return None
        sample, rows = Sample.of(scope, plan), []
        for scale in sample.required("person_fit", FEWEST_ITEMS):
            found = sample.tried(scale, partial(_persons, sample, scale))
            rows.append(scale.row | (not_evaluable(found) if isinstance(found, str) else found))
        return cls(sample, table(rows, "score n mean sd n_flagged share_flagged model status reason"))

    def blocks(self, scope: Scope) -> Iterator[Block]:
        scales = self.scales
        columns = [
            N,
            Column("mean", "Mean Zh"),
            Column("sd", "SD"),
            Column("n_flagged", f"Below {LOWEST_ZH:g}", "count"),
            Column("share_flagged", "Share", "percent"),
        ]
        shares = scales["share_flagged"].dropna()
        finding = (
            f"{span(shares, percent)} of the patients answer in an unlikely way."
            if len(shares)
            else unevaluable(scales)
        )
        footnote = (
            "Zh is the standardized log-likelihood of a patient's answers at their own score. Under a true "
            f"model about 1% lie below {LOWEST_ZH:g}. No patient is named or left out. "
            f"{' '.join(scales['model'].dropna().unique())}"
        )
        yield self.sample.table("person_fit", "Person fit", scales, columns, finding, [footnote])


def _persons(sample: Sample, scale: Scale) -> Row:
    fit, said = item_model(sample, scale, one_factor=False)
    return picked(person_fit(fit), "n mean sd n_flagged share_flagged") | {"model": said}
