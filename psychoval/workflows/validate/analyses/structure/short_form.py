"""A short form of one scale, and what it loses in patients who had no part in choosing it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import pandas as pd
from pydantic import Field, model_validator

from psychoval.data.plans.base import Many
from psychoval.errors import PlanError, listing
from psychoval.forms.short_forms import ShortForm, short_form
from psychoval.irt.banks.files import bank_json
from psychoval.progress import announce
from psychoval.report.document import Block, Column, Paragraph
from psychoval.report.numbers import number
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analyses.structure.item_model import item_model
from psychoval.workflows.validate.analyses.structure.sample import (
    Sample,
    SamplePlan,
    Scale,
    Verdicts,
    verdicts_on,
    visits_named,
)
from psychoval.workflows.validate.analysis import Analysis, N, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.study_plan import Criteria, Share, StudyPlan
from psychoval.workflows.validate.verdicts import Criterion, not_evaluable

SECTION, FEWEST_ITEMS = "Item reduction", 3
HELD_OUT = (
    "n correlation correlation_with_rest mean_difference rmsd expected_rmsd reliability full_reliability"
)


class ShortFormPlan(SamplePlan):
    """A short form of the first of `scores`."""

    n_items: int = Field(ge=1)
    """Its length."""
    severity: tuple[float, float] | None = None
    """The range of theta to measure, such as [0, 2.5]. By default, the patients' own distribution."""
    per_domain: int | dict[str, int] = 1
    """The fewest items from each domain."""
    include: Many[str] = ()
    """Items forced in."""
    exclude: Many[str] = ()
    """Items kept out, such as one of each dependent pair."""
    folds: int = Field(5, ge=2, le=20)
    """Each part of the patients judges a form that was chosen on the others."""


class ShortFormKeys(StudyPlan):
    short_form: ShortFormPlan | None = None

    @model_validator(mode="after")
    def _check_short_form(self) -> Self:
        if form := self.short_form:
            form.check("short_form", self, [*form.include, *form.exclude])
        return self


class ShortFormLimits(Criteria):
    short_form: Share = 0.9
    """The least correlation of a short form with the full one, in held-out patients."""


@dataclass(frozen=True, eq=False)
class Shortened(Analysis):
    name, section, topic, once = "short_form", SECTION, "Short form", True
    keys, limits = ShortFormKeys, ShortFormLimits
    body = "short_form_precision short_form_held_out"

    sample: Sample
    score: str
    verdicts: Verdicts
    form: ShortForm | None = None
    model: str = ""  # in words
    notes: Sequence[str] = ()

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(ShortFormKeys.of(plan).short_form)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (plan := ShortFormKeys.of(scope.plan).short_form) is None:
            return None
        sample = Sample.of(scope, plan)
        scale = sample.first("short_form", FEWEST_ITEMS)
        if strangers := listing(item for item in (*plan.include, *plan.exclude) if item not in scale.items):
            raise PlanError(f"'short_form' names {strangers}, which is not in the score '{scale.name}'.")
        announce("Choosing the short form")
        found = sample.tried(scale, partial(_chosen, sample, scale, plan))
        verdicts = [
            (scale.name, _criterion(scale, found if isinstance(found, str) else found[0], scope.plan))
        ]
        if isinstance(found, str):
            return cls(sample, scale.name, verdicts)
        return cls(sample, scale.name, verdicts, *found, [f"Short form: {note}" for note in found[0].notes])

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def stored(self) -> Stored:
        if (form := self.form) is None:
            return {"score": self.score}
        held_out = form.held_out and picked(form.held_out, HELD_OUT)
        return {"score": self.score, "held_out": held_out} | picked(
            form, "items severity table precision score_table notes"
        )

    def files(self) -> Mapping[str, str]:
        return {"short_form_bank.json": bank_json(self.form.bank)} if self.form else {}

    def blocks(self, scope: Scope) -> Iterator[Block]:
        sample = self.sample
        yield from sample.unevaluable(self.verdicts)
        if (form := self.form) is None:
            return
        where = (
            f"theta from {form.severity[0]:g} to {form.severity[1]:g}"
            if form.severity
            else "the patients' distribution"
        )
        yield Paragraph(
            f"The short form has the {len(form.items)} items with the least mean error variance over "
            f"{where}: {', '.join(form.items)}. {self.model} The choice rests on precision alone, so read "
            "it beside the table of each item's evidence, and the items' content."
        )
        precision = form.precision.reset_index().assign(score=self.score)
        columns = [
            Column("form", "Form", "text"),
            Column("items", "Items", "count"),
            Column("information", "Information", 1),
            Column("se", "SE of theta"),
            Column("reliability", "Reliability"),
        ]
        full, short = form.precision["information"]
        finding = f"The short form keeps {number(100 * short / full, 0)}% of the information."
        footnote = f"What the model says, averaged over {where}."
        yield sample.table(
            "short_form_precision",
            "Precision of the full and the short form",
            precision,
            columns,
            finding,
            [footnote],
        )
        if form.held_out:
            yield self._held_out(picked(form.held_out, HELD_OUT))
        title = "Standard errors of the full and the short form"
        yield sample.figure(
            "short_form", title, self.score, form.plot, finding, "Higher theta goes with higher item scores."
        )
        scores = form.score_table.rename(columns={"score": "raw"}).assign(score=self.score)
        columns = [
            Column("raw", "Raw score", "text"),
            Column("theta", "Theta"),
            Column("t_score", "T-score", 1),
            Column("t_se", "Its SE", 1),
        ]
        finding = (
            f"The T-scores run from {number(scores['t_score'].min(), 1)} to "
            f"{number(scores['t_score'].max(), 1)}."
        )
        footnote = (
            "The EAP score of each sum, with every item answered, on the full form's scale. T = 50 + 10 "
            "theta."
        )
        yield sample.table(
            "short_form_scores", "Scoring the short form", scores, columns, finding, [footnote]
        )

    def _held_out(self, found: Stored) -> Block:
        columns = [
            N,
            Column("correlation", "r with the full form", 3),
            Column("correlation_with_rest", "r with the other items", 3),
            Column("rmsd", "Difference in theta"),
            Column("expected_rmsd", "Expected"),
            Column("reliability", "Reliability"),
            Column("full_reliability", "Of the full form"),
        ]
        footnote = (
            "Each fold of the patients is scored on a form that was calibrated and chosen on the other "
            "folds, so this judges the way of choosing. The short and the full form share answers, which "
            "lifts their correlation. The difference is the root mean square; one well above the expected "
            "means that more is lost than the model says."
        )
        frame, title = (
            pd.DataFrame([{"score": self.score} | found]),
            "What the short form loses, in held-out patients",
        )
        return self.sample.table(
            "short_form_held_out", title, frame, columns, self.sample.tally(self.verdicts), [footnote]
        )


def _chosen(sample: Sample, scale: Scale, plan: ShortFormPlan) -> tuple[ShortForm, str]:
    fit, said = item_model(sample, scale)
    options = plan.model_dump(include={"n_items", "severity", "per_domain", "include", "exclude", "folds"})
    form = short_form(fit, domains=scale.domains, seed=sample.scope.plan.seed, **options)
    if form.held_out and form.held_out.n < sample.scope.fewest:
        form = replace(form, held_out=None, notes=(*form.notes, "Too few patients answered its items."))
    return replace(form, score_table=form.score_table.drop(columns="share")), said


def _criterion(scale: Scale, form: ShortForm | str, plan: StudyPlan) -> Criterion:
    limits = ShortFormLimits.of(plan)
    rule = (
        f"In held-out patients, r ≥ {number(limits.short_form)} with the full form and reliability ≥ "
        f"{number(limits.reliability)}"
    )
    if isinstance(form, str) or (found := form.held_out) is None:
        return Criterion(
            "Short form", rule, **not_evaluable(form if isinstance(form, str) else " ".join(form.notes))
        )
    result = (
        f"{len(form.items)} items: r {number(found.correlation, 3)}, reliability {number(found.reliability)}"
    )
    met = found.correlation >= limits.short_form and found.reliability >= limits.reliability
    return Criterion("Short form", rule, result, **scale.judged(met))
