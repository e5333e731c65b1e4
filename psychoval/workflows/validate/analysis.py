"""What an analysis is, and what it is given. docs/adding-an-analysis.md walks through one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from psychoval.data.privacy import without_small_groups
from psychoval.errors import NotEvaluableError
from psychoval.report.document import Block, Column, Figure, Table
from psychoval.report.numbers import count
from psychoval.report.prose import joined
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.study_plan import EVERYONE, Criteria, Measure, Need, StudyPlan
from psychoval.workflows.validate.verdicts import (
    MET,
    NOT_MET,
    Criterion,
    Row,
    fields_of,
    not_evaluable,
    with_reasons,
)

A = TypeVar("A", bound="Analysis")
P = ParamSpec("P")
T = TypeVar("T")
M = TypeVar("M", bound=Measure)
MOST_PANELS = 6
FEW_SCALES, MANY_SCORES = 3, 6
OUTER_VISITS = (
    "Most scores are printed at their first and last visit, and wherever they miss a criterion. The table's "
    "CSV file has every visit."
)
ON_THE_FITTING = "A note on the computation, which says nothing of the instrument:"
LIMITS = ("ci_low", "ci_high")
VISIT, N, STATUS = (
    Column("visit", "Visit", "text"),
    Column("n", "n", "count"),
    Column("status", "Status", "status"),
)
ITEM, SCORE = Column("item", "Item", "text"), Column("score", "Score", "text")
MOMENTS = Column("mean", "Mean"), Column("sd", "SD")
QUARTILES = Column("median", "Median (Q1, Q3)", 2, ("q1", "q3"))


class Analysis:
    """Base of the analyses. Each is a frozen dataclass of its results, and overrides what it needs."""

    name: ClassVar[str]  # its key in results.json
    section: ClassVar[str] = ""  # analyses with one title share a section; with none, `blocks` gives sections
    topic: ClassVar[str] = ""  # its criteria's column where scores stand side by side; by default its section
    keys: ClassVar[type[StudyPlan]] = StudyPlan
    limits: ClassVar[type[Criteria]] = Criteria  # its keys under `criteria`
    once: ClassVar[bool] = False  # for the study, and not for each population
    kept: ClassVar[str] = ""  # the fields that go to results.json
    told: ClassVar[str] = ""  # columns that say nothing of a small group's patients; see `Scope.result`

    # Patterns for the names of exhibits; a figure's ends in .png. The others go to the appendix.
    body: ClassVar[str] = ""
    extra: ClassVar[str] = ""  # printed only under `in_full`, though each table has its file
    cites: ClassVar[str] = ""  # keys of references.csv, with commas between them
    bears_on: ClassVar[str] = ""  # the measurement property of its criteria, unless one names its own

    notes: Sequence[str] = ()  # for the appendix
    convergence: Sequence[Mapping[str, Any]] = ()  # for the record: "fit", "converged" and "detail"

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterable[Need]:
        return ()

    @classmethod
    def inputs(cls, plan: StudyPlan) -> Mapping[str, Path | None]:
        """Files that it reads beside the data, by their name after --data. They come in `data.inputs`."""
        return {}

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        """Visits that the made-up data of table shells must have."""
        return ()

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        """Raise what must stop the run. This comes before any model is fitted."""

    @classmethod
    def run(cls, scope: "Scope") -> Self | None:
        """None if the plan gives it nothing to do."""
        raise NotImplementedError

    def judge(self, scope: "Scope", score: Score) -> Iterable[Criterion]:
        return ()

    def evidence(self, scope: "Scope", score: Score) -> Iterable[Criterion]:
        """The criteria that the conclusion on a score weighs."""
        return self.judge(scope, score)

    def headline(self, scope: "Scope", score: Score) -> Mapping[str, str]:
        """A score's main estimates, by short heading, for the summary of several scores."""
        return {}

    def blocks(self, scope: "Scope") -> Iterable[Block]:
        return ()

    def alerts(self, scope: "Scope") -> Iterable[str]:
        """What the summary's reader must not miss."""
        return ()

    def methods(self, scope: "Scope") -> Iterable[str]:
        """For the appendix."""
        return ()

    def sources(self, scope: "Scope") -> Iterable[str]:
        """Further keys of references.csv, for the methods that only some plans run."""
        return ()

    def stored(self) -> Stored:
        return picked(self, self.kept)

    def files(self) -> Mapping[str, Any]:
        """More files for the output folder."""
        return {}


def topic_of(analysis: Analysis | type[Analysis]) -> str:
    return analysis.topic or analysis.section or analysis.name


@dataclass(frozen=True, eq=False)
class Scope(Cohort):
    """One population as an analysis sees it: its patients, the scores, other results, and its exhibits."""

    scores: list[Score]  # the primary one first
    copies: list[tuple[str, str]]  # pairs of items with the same answers at baseline
    populations: list["Scope"]  # all of them, the primary one first
    found: dict[tuple[type[Analysis], str], Any]
    started: dict[tuple[type[Analysis], str], Callable[[], Any]]  # each waits for a result from a worker
    jobs: int | None
    scheduler: str | None

    @property
    def primary(self) -> bool:
        return self is self.populations[0]

    @property
    def everyone(self) -> "Scope":
        return next(scope for scope in self.populations if scope.name == EVERYONE)

    @property
    def score(self) -> Score:
        return self.scores[0]

    @property
    def featured(self) -> list[Score]:
        """The scores that get figures and the long tables. The others have them in CSV files."""
        if self.plan.figures:
            return [score for score in self.scores if score.among(self.plan.figures)] or self.scores[:1]
        return self.scores if self.plan.scales_apart and len(self.scores) <= FEW_SCALES else self.scores[:1]

    def pairs(self, measures: Mapping[str, M]) -> list[tuple[Score, str, M]]:
        """Each score, with the column and the keys of each measure that is meant for it."""
        return [
            (score, column, measure)
            for score in self.scores
            for column, measure in measures.items()
            if score.among(measure.scores)
        ]

    def result(self, analysis: type[A]) -> A | None:
        """Run an analysis, unless it has run already.

        In each of its tables, a row whose `n` is under `fewest` loses every other number but those `told`.
        """
        scope = self.populations[0] if analysis.once else self
        if (key := (analysis, scope.name)) not in self.found:
            result: Any = self.started.pop(key)() if key in self.started else analysis.run(scope)
            self.found[key] = result and replace(result, **self._withheld(result))
        return self.found[key]

    def _withheld(self, result: Analysis) -> dict[str, pd.DataFrame]:
        return {
            name: without_small_groups(
                frame,
                [key for key in frame.select_dtypes("number") if key not in result.told.split()],
                self.fewest,
            )
            for name, frame in fields_of(result).items()
            if isinstance(frame, pd.DataFrame) and "n" in frame
        }

    def attempt(self, score: Score, n: int, work: Callable[P, Row], *given: P.args, **named: P.kwargs) -> Row:
        """The row that `work` gives or, with no score, too few patients or unfit data, one that says why."""
        row = {"score": score.name, "n": n}
        if score.absent or n < self.fewest:
            return row | not_evaluable(score.absent or f"n = {n}")
        try:
            return row | work(*given, **named)
        except NotEvaluableError as error:
            return row | not_evaluable(error)

    @property
    def score_labels(self) -> dict[str, str]:
        labels = {name: scale.label for name, scale in self.plan.instrument.scales.items()}
        return labels | {each.name: each.label for score in self.scores for each in (score.unit, score)}

    @property
    def small_groups(self) -> str:
        return f"Of a group under {self.fewest}, only the size is given."

    def heading(self, visits: Iterable[str] = (), score: Score | None = None) -> str:
        """The population, visits and N of an exhibit."""
        seen = set(visits)
        named = [visit for visit in self.data.visits if visit in seen]
        when = ", ".join(named) if len(named) <= 4 else f"{len(named)} visits, {named[0]} to {named[-1]}"
        parts = [self.name, when, f"N = {count(self.size)}"]
        return "; ".join(filter(None, [*parts, f"score: {score.label}" if score else ""]))

    def table(
        self,
        name: str,
        title: str,
        frame: pd.DataFrame,
        columns: Sequence[Column],
        finding: str,
        footnotes: Sequence[str] = (),
        printed: pd.DataFrame | None = None,
        visits: Iterable[str] | None = None,
    ) -> Table:
        """With a column for the score where there are several, and each reason beside its status."""
        shown = with_reasons(frame if printed is None else printed, columns)
        scores = list(shown["score"].unique()) if "score" in shown else []
        heading = self.heading(frame.get("visit", ()) if visits is None else visits)
        if len(scores) > 1:
            if any(column.key == "status" for column in columns):
                finding = f"{finding} {self._unmet_elsewhere(frame, scores[0])}".strip()
            if len(scores) > MANY_SCORES and len(fewer := self._at_outer_visits(shown, columns)) < len(shown):
                shown, footnotes = fewer, [*footnotes, OUTER_VISITS]
            shown = shown.assign(score=shown["score"].map(self.score_labels))
            columns = [SCORE, *columns]
        elif scores:
            heading += f"; score: {self.score_labels[scores[0]]}"
        if not self.primary:
            name = f"{name}_{self.name}"
        return Table(name, title, frame, columns, finding, heading, footnotes, printed=shown)

    def _unmet_elsewhere(self, frame: pd.DataFrame, first: str) -> str:
        """A finding is about a table's first score, and must not read as if all were well."""
        if "status" not in frame or not frame["status"].isin([MET, NOT_MET]).any():
            return ""
        short = frame.loc[(frame["status"] == NOT_MET) & (frame["score"] != first), "score"].unique()
        named = joined(self.score_labels[name] for name in short)
        return f"Of the other scores, {named or 'none'} miss{'es' * (len(short) < 2)} the criterion."

    def _at_outer_visits(self, rows: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
        keys = [column.key for column in columns]
        if "visit" not in keys:
            return rows
        visits = rows.groupby(["score", *keys[: keys.index("visit")]], sort=False, dropna=False)["visit"]
        kept = (rows["visit"] == visits.transform("first")) | (rows["visit"] == visits.transform("last"))
        kept |= rows["score"].isin([score.name for score in self.featured])
        return rows[kept | rows["status"].str.startswith("not")] if "status" in rows else rows[kept]

    def figure(
        self,
        name: str,
        title: str,
        draw: Callable[[dict[str, T]], Any],
        panels: dict[str, T],
        visits: Iterable[str],
        finding: str,
        footnotes: Sequence[str] = (),
        score: Score | None = None,
    ) -> list[Block]:
        """Of the primary score, or another. Only for the primary population, and if there is any panel."""
        if not (panels and self.primary):
            return []
        score = score or self.score
        if score is not self.score:
            name = f"{name}_{score.name}"
        if score is not self.score or len(self.featured) > 1:
            title = f"{title}: {score.label}"
        if len(panels) > MOST_PANELS:
            footnotes = [
                *footnotes,
                f"{MOST_PANELS} of the {len(panels)} panels are drawn; the tables have all.",
            ]
            kept = np.linspace(0, len(panels) - 1, MOST_PANELS).round()
            panels = {title: panel for k, (title, panel) in enumerate(panels.items()) if k in kept}
        return [Figure(name, title, lambda: draw(panels), finding, self.heading(visits, score), footnotes)]

    def lead_in(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        """The rows of a table's first score, which its finding is about, and the words that say so."""
        first = frame["score"].iloc[0]
        words = f"{self.score_labels[first]}: " if frame["score"].nunique() > 1 else ""
        return frame[frame["score"] == first], words

    def brief(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """A long table prints its first score only, with a footnote."""
        rows, lead = self.lead_in(frame)
        return rows, ["The table's CSV file has the other scores too."] if lead else []


def rows_of(frame: pd.DataFrame, score: Score) -> pd.DataFrame:
    return frame[frame["score"] == score.name]


def grouped(frame: pd.DataFrame, score: Score, by: str) -> Iterable[tuple[Any, pd.DataFrame]]:
    """A score's rows, for each value of a column in the table's order."""
    return rows_of(frame, score).groupby(by, sort=False)
