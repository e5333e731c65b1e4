"""What these analyses share: the plan's choice of patients and scales, and each scale's answers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Annotated, Any, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from psychoval.data.gates import skipped_by_severity
from psychoval.data.instrument import Instrument
from psychoval.data.levels import code_key, fold, label
from psychoval.data.plans.base import AlsoWritten, Level, Many, PlanModel
from psychoval.diagnostics.dif.groups import SMALLEST_GROUP
from psychoval.diagnostics.item_curves import ItemCurves
from psychoval.diagnostics.skips import filled_answers, real_shares, with_skips_filled
from psychoval.errors import PlanError, PsychovalError, listing, suggestion
from psychoval.irt.fitting.confirmatory import fit_irt
from psychoval.irt.fitting.estimation import WIDEST_PRIOR
from psychoval.report.document import Column, Figure, Paragraph, Table
from psychoval.report.numbers import number
from psychoval.workflows.validate.analyses.item_models.plan import IrtKeys
from psychoval.workflows.validate.analysis import Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.study_plan import EVERYONE, StudyPlan
from psychoval.workflows.validate.verdicts import (
    NOT_EVALUABLE,
    Criterion,
    Row,
    not_evaluable,
    on_power,
    tally,
    verdict,
)

T = TypeVar("T")
Verdicts = Sequence[tuple[str, Criterion]]  # each with the name of its scale
ALPHA = 0.05
MOST_CURVES = 8
MOST_ORDINAL = 11  # categories, as of a 0-10 rating
FEWEST_TO_JUDGE = 100  # with fewer patients, these models' verdicts are too often wrong


def _switched(value: Any) -> Any:
    word = fold(value) if isinstance(value, bool | str) else ""
    if value is None or word in ("true", "yes", "on"):
        return {}
    return None if word in ("false", "no", "off", "none") else value


# In a plan, true stands for a section's defaults and false for no analysis.
SWITCHED = BeforeValidator(_switched)


class SamplePlan(PlanModel):
    scores: Many[str] = ()
    """The scales to analyse. By default, each score in use that is made of several items."""
    population: str | None = None
    """By default that of `irt`, which by default is everyone."""
    visit: Level | None = None
    """By default that of `irt`, which by default is baseline."""

    def check(self, key: str, plan: StudyPlan, items: Iterable[str] = ()) -> None:
        """Refuse the name of a score, a population or one of these items that the plan does not have."""
        plan.require_scores(f"{key}: scores", self.scores)
        if self.population is not None:
            plan.require_population(self.population)
        for name in items:
            if name not in plan.instrument.items:
                nearest = suggestion(name, plan.instrument.items)
                raise ValueError(f"'{key}' names '{name}', which is no item. {nearest}")


Switch = Annotated[SamplePlan | None, SWITCHED, AlsoWritten({"type": "boolean"})]


def visits_named(keys: SamplePlan | None) -> list[Any]:
    return [keys.visit] if keys else []


@dataclass(frozen=True, eq=False)
class Scale:
    """One score's items, and the patients who answered any of them."""

    name: str
    instrument: Instrument
    answers: pd.DataFrame  # as given; with the columns that were asked for
    copies: str  # the doubt that two items with the same answers cast
    drawn: str = ""  # says which blanks were filled in
    real: float = 1  # the share of a misfit's square that shows, since drawn answers can't misfit

    @property
    def items(self) -> list[str]:
        return list(self.instrument.items)

    @property
    def row(self) -> Row:
        return {"score": self.name, "n": len(self.answers)}

    @property
    def domains(self) -> dict[str, list[str]]:
        """Those that can each be a factor: they have several items, and hold no other such domain."""
        several = {name: own for name, own in self.instrument.domains.items() if len(own) > 1}
        sets = {name: frozenset(own) for name, own in several.items()}
        first = {own: name for name, own in reversed(sets.items())}
        kept = [name for name, own in sets.items() if first[own] == name and not any(o < own for o in first)]
        return {name: several[name] for name in kept} if len(kept) > 1 else {}

    @cached_property
    def skipped(self) -> str:
        """Names the items that are left out by other patients than those who answer, as after a gate."""
        chosen = skipped_by_severity(self.answers[self.items].to_numpy(float, na_value=np.nan))
        if not (found := list(compress(self.items, chosen))):
            return ""
        return f"Who answers {listing(found, 4)} depends on other answers, which can distort this analysis."

    @cached_property
    def completed(self) -> Self:
        """With the blanks that depend on other answers drawn from a graded model, if one can be fitted."""
        if not self.skipped or any(len(self.instrument.codes_of(item)) > MOST_ORDINAL for item in self.items):
            return self
        structure = "correlated" if self.domains else "unidimensional"
        try:
            fit = fit_irt(
                self.answers, self.instrument, structure=structure, domains=self.domains, prior=WIDEST_PRIOR
            )
        except PsychovalError:
            return self
        if fit.problems or not (notes := with_skips_filled(fit)[1]):
            return self
        shares = real_shares(fit)
        real = float(np.mean(shares[np.triu_indices(len(shares), 1)] ** 2))
        return replace(self, answers=filled_answers(fit, self.answers), drawn=notes[0], real=real)

    @property
    def notes(self) -> list[str]:
        return [f"{self.drawn} Standard errors would be too small, and are left out."] if self.drawn else []

    def with_sound_errors(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without its standard errors and intervals, if they count drawn answers as real."""
        errors = table.columns.intersection(["se", "ci_low", "ci_high"]) if self.drawn else []
        return table.assign(**dict.fromkeys(errors, np.nan))

    def judged(self, met: bool, reason: str = "", doubt: str = "", n: int | None = None) -> Row:
        """The verdict, unless the data can't carry it: skip patterns can make a sound scale fail."""
        if (n := n or len(self.answers)) < FEWEST_TO_JUDGE:
            return not_evaluable(f"A verdict needs {FEWEST_TO_JUDGE} patients (n = {n}).")
        if not met and self.skipped:
            return not_evaluable(f"{reason} {self.skipped}".strip())
        return verdict(met, doubt or self.copies, f"{reason} {self.drawn}".strip())


@dataclass(frozen=True, eq=False)
class Sample:
    """One population at one visit."""

    scope: Scope
    visit: str
    answers: pd.DataFrame
    wanted: Sequence[str]  # the scores
    beside: Sequence[str]  # the columns other than items

    @classmethod
    def of(
        cls, scope: Scope, keys: SamplePlan, groups: Iterable[str] = (), columns: Iterable[str] = ()
    ) -> Self:
        """`groups` are columns that a patient keeps from other visits; `columns` are read at this one."""
        irt = IrtKeys.of(scope.plan).irt
        name = keys.population or (irt and irt.population) or EVERYONE
        own = next(each for each in scope.populations if each.name == name)
        given = irt.one_visit if keys.visit is None and irt else keys.visit
        visit = own.baseline if given is None else own.data.visit(given)
        rows = own.rows_at(visit)
        answers = own.data.frame[[*own.plan.instrument.items, *columns]].take(rows).reset_index(drop=True)
        grouping = {column: own.column_at(column, visit).fillna(own.trait(column)) for column in groups}
        answers = pd.concat(
            [answers.drop(columns=list(grouping), errors="ignore"), pd.DataFrame(grouping)], axis=1
        )
        return cls(own, visit, answers[rows >= 0], keys.scores, [*columns, *grouping])

    @property
    def smallest_group(self) -> int:
        return max(self.scope.fewest, SMALLEST_GROUP)

    def scales(self, fewest_items: int) -> list[Scale]:
        """A domain that was found in these data is none: they can't confirm it."""
        instrument = self.scope.plan.instrument
        units = {score.unit.name: score.unit for score in self.scope.scores}.values()
        return [
            self.scale(score.name, instrument.only(score.name))
            for score in units
            if score.name in instrument.score_names
            and score.is_sum
            and len(score.items) >= fewest_items
            and score.among(self.wanted)
        ]

    def required(self, key: str, fewest_items: int) -> list[Scale]:
        """The scales of an analysis that the plan asks for."""
        if not (found := self.scales(fewest_items)):
            raise PlanError(
                f"'{key}' needs a declared score of at least {fewest_items} items among the plan's 'scores'."
            )
        return found

    def first(self, key: str, fewest_items: int) -> Scale:
        """The scale of an analysis that takes one."""
        found = self.required(key, fewest_items)
        if self.wanted and len(found) > 1:
            raise PlanError(f"'{key}' takes one score, not {listing(scale.name for scale in found)}.")
        return found[0]

    def scale(self, name: str, instrument: Instrument) -> Scale:
        items = list(instrument.items)
        pairs = [" and ".join(pair) for pair in self.scope.copies if set(pair) <= set(items)]
        answers = self.answers[list(dict.fromkeys([*items, *self.beside]))]
        answers = answers[answers[items].notna().any(axis=1)]
        return Scale(name, instrument, answers, f"{pairs[0]} have the same answers." if pairs else "")

    def tried(self, scale: Scale, work: Callable[[], T]) -> T | str:
        """The result, or why these data give none. Only a fault of the plan stops the run."""
        if len(scale.answers) < self.smallest_group:
            return f"It needs at least {self.smallest_group} patients (n = {len(scale.answers)})."
        try:
            return work()
        except PlanError:
            raise
        except (PsychovalError, np.linalg.LinAlgError) as error:
            return str(error)

    def on_groups(self, scale: Scale, column: str, sizes: pd.Series, met: bool) -> str:
        """What a comparison of the groups of these sizes could not see."""
        tested, said = set(map(code_key, sizes.index)), []
        others = sorted(
            {label(v) for v in scale.answers[column].dropna().unique() if code_key(v) not in tested}
        )
        if others:
            named = (
                "the smaller groups" if self.scope.data.singles_out(column) else f"group {listing(others)}"
            )
            said.append(f"Not compared: {named}.")
        return " ".join([*said, on_power(sizes) * met]).strip()

    def featured(self, names: Iterable[str]) -> list[str]:
        """Those of the scales that get figures and long tables; at least one."""
        names, shown = list(dict.fromkeys(names)), {score.unit.name for score in self.scope.featured}
        return [name for name in names if name in shown] or names[:1]

    def table(
        self,
        name: str,
        title: str,
        frame: pd.DataFrame,
        columns: Sequence[Column],
        finding: str,
        footnotes: Sequence[str] = (),
        printed: pd.DataFrame | None = None,
    ) -> Table:
        return replace(
            self.scope.table(name, title, frame, columns, finding, footnotes, printed, [self.visit]),
            name=name,
        )

    def figure(
        self, name: str, title: str, score: str, draw: Callable[[], Any], finding: str, footnote: str
    ) -> Figure:
        heading = self.scope.heading([self.visit])
        if score:  # the model of all domains is no one score's
            name, heading = f"{name}_{score}", f"{heading}; score: {self.scope.score_labels[score]}"
        return Figure(name, title, draw, finding, heading, [footnote])

    def about(self, scale: str, notes: Iterable[str]) -> list[str]:
        """Notes, led by their scale where there are several."""
        return [f"{self._labels[scale]}: {note}" if len(self._labels) > 1 else note for note in notes]

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {score.unit.name: score.unit.label for score in self.scope.scores}

    def _named(self, scale: str, row: Criterion) -> str:
        return self.about(scale, [row.property])[0]

    def tally(self, verdicts: Verdicts) -> str:
        """A table's finding, from the criteria that rest on it."""
        rows = pd.DataFrame(
            [(self._named(*own), own[1].status, own[1].reason.rstrip(".")) for own in verdicts],
            columns=["name", "status", "reason"],
        )
        return tally(rows, lambda row: row.name)

    def unevaluable(self, verdicts: Verdicts) -> list[Paragraph]:
        """For each criterion that has no result to show."""
        return [
            Paragraph(f"{self._named(scale, row)}: not evaluable. {row.reason}")
            for scale, row in verdicts
            if row.status == NOT_EVALUABLE and not row.result
        ]

    def curves(self, name: str, title: str, score: str, curves: ItemCurves) -> Figure:
        """Of the items that depart most. A point of too few patients is not drawn."""
        worst = curves.table["rmsd"].round(8).nlargest(MOST_CURVES)
        shown = replace(curves, points=curves.points[curves.points["n"] >= self.scope.fewest])
        footnote = (
            f"Up to {MOST_CURVES} items are drawn, those with the largest gap. Points are the mean scores "
            f"of class intervals that hold {self.scope.fewest} or more patients."
        )
        finding = f"The largest root mean square gap is {number(worst.iloc[0])} points, in {worst.index[0]}."
        return self.figure(name, title, score, partial(shown.plot, list(worst.index)), finding, footnote)


def verdicts_on(verdicts: Verdicts, scope: Scope, score: Score) -> list[Criterion]:
    """A scale's criteria stand with the first of its scores, weighted or not."""
    first = next(each for each in scope.scores if each.unit.name == score.unit.name)
    return [row for name, row in verdicts if name == score.unit.name and score is first]


def stacked(frames: Iterable[pd.DataFrame], columns: str) -> pd.DataFrame:
    """With the same leading columns whatever was evaluable."""
    parts = [frame for frame in frames if len(frame)]
    return (
        pd.concat(parts, ignore_index=True).reindex(columns=columns.split())
        if parts
        else pd.DataFrame(columns=columns.split())
    )
