"""The `data` section of a plan: which files, and how their rows become subjects and visits."""

import re
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from psychoval.data.levels import column_key, level_key
from psychoval.data.plans.base import AlsoWritten, Level, Many, PlanModel, PlanPath
from psychoval.data.plans.yaml_data import WrittenNumber
from psychoval.data.study.layouts import LAYOUTS
from psychoval.data.subjects import names_subjects

MAIN = "main"  # the name of the first file, beside those of the joined ones
EVERY_COLUMN = "*"
_END = r"(-?\d+(?:\.\d+)?)"
_SPAN = rf"\s*{_END}\s*(?:-|–|\.\.|to)\s*{_END}\s*"


def _ends(given: Any) -> Any:
    if isinstance(given, list) and len(given) == 1:
        given = given[0]
    if isinstance(given, str) and (span := re.fullmatch(_SPAN, given.replace("\u2212", "-"))):
        return span.groups()
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError("give the lowest and the highest value, as [0, 10]")
    return given


def _lowest_first(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the lowest value first, and then a higher one")
    return ends


def _as_written(value: Any) -> Any:
    """The patient 101.10 is not the patient 101.1, even without quotes."""
    return str(value) if isinstance(value, WrittenNumber) else value


Range = Annotated[
    tuple[float, float],
    BeforeValidator(_ends),
    AfterValidator(_lowest_first),
    AlsoWritten({"type": "string", "pattern": f"^{_SPAN}$"}),
]
ValuesByColumn = dict[str, Many[Annotated[Level, BeforeValidator(_as_written)]]]


def _by_column(missing: Any) -> Any:
    return missing if isinstance(missing, dict) else {EVERY_COLUMN: missing}


class Repeats(PlanModel):
    """Which of several records of one subject and visit (and item) is used."""

    keep: Literal["first", "last"]
    by: Many[str] = ()
    """Columns of numbers or ISO dates that order the records. Without them, the order of the file."""


class Diary(PlanModel):
    """One row a day, averaged into weeks."""

    day: str
    """The column of study days."""
    weeks: dict[str, tuple[int, int]] = Field(min_length=1)
    """The first and last day of each visit's week, in time order: {Baseline: [-7, -1], Week 4: [22, 28]}."""
    min_days: int = Field(4, ge=1)
    """The fewest days with a score that give a weekly score."""
    average: Many[str] = ()
    """Other daily columns to average by the same rule."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        previous = None
        for week, (first, last) in self.weeks.items():
            if last - first + 1 < self.min_days:
                raise ValueError(f"'{week}' spans fewer days than 'min_days'")
            if previous is not None and first <= previous:
                raise ValueError(f"'{week}' starts before the week above it ends")
            previous = last
        return self

    def days_of(self, visit: str) -> tuple[int, int]:
        return next(days for name, days in self.weeks.items() if level_key(name) == level_key(visit))


class Raters(PlanModel):
    """Several ratings of a patient at one visit: in rows, by `column`, or side by side, by `patterns`."""

    column: str | None = None
    """With one row a rating: the column that names the rater."""
    reading: str | None = None
    """The column that numbers one rater's repeated readings of a patient at a visit."""
    patterns: dict[str, Annotated[Many[str], Field(min_length=1)]] = {}
    """With ratings side by side: each rater's columns, one a reading, with {} for the item: {A: "{}_a"}."""
    prefer: Many[Level] = ()
    """Whose rating the other analyses use: the first of these who rated, or else the first in order."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.patterns) == bool(self.column or self.reading):
            raise ValueError("give either 'column' (with 'reading', if raters repeat) or 'patterns'")
        names = [column_key(name) for name in chain(*self.patterns.values())]
        if len(set(names)) < len(names):
            raise ValueError("each reading of each rater needs columns of its own")
        return self


class Source(PlanModel):
    """One file."""

    file: PlanPath | None = None
    """Relative to the plan. It may be left to --data."""
    sheet: str | None = None
    """The sheet of a workbook, the member of a transport file, or the file in a zip."""
    encoding: str | None = None
    """Of a text file, such as cp1250 or shift_jis."""
    layout: Literal["sdtm", "adam", "nonmem"] | None = None
    """Fills in subject, visit, item and value with the standard's names."""
    ignore: str | None = None
    """NONMEM: the first character of a comment record, as IGNORE of $DATA. '@' stands for any letter."""
    subject: str | None = None
    """The column that identifies a patient. Without it each row is a patient."""
    subject_within: Many[str] = ()
    """Where each study or site numbers its own patients: those columns. Patient 7 of site B is then B/7."""
    visit: str | None = None
    """The column of visit names or times."""
    item: str | None = None
    """With one row an item: the column of item codes."""
    value: str | None = None
    """With one row an item: the column of answers."""
    visit_names: dict[str, str] = {}
    """The name to use for a visit that the file calls otherwise: {V1: Baseline}."""
    patterns: dict[str, Many[str]] = {}
    """With one row a patient: each visit's column names, with {} for the rest: {Baseline: "pre_{}"}."""
    columns: dict[str, str | dict[str, str]] = {}
    """The file's name for a column of the plan; with one row a patient, one for each visit."""
    where: ValuesByColumn = {}
    """Keep the rows with one of these values in each column. '' stands for a blank."""
    where_any: ValuesByColumn = {}
    """Keep the rows with one of these values in at least one column: {ANL01FL: Y, ABLFL: Y}."""
    exclude: ValuesByColumn = {}
    """Leave out the rows with any of these values."""
    may_be_absent: ValuesByColumn = {}
    """By column, values that the plan names and that the data need not have."""
    imputed: Literal["leave_out", "keep"] = "leave_out"
    """What becomes of rows that have a DTYPE, and of derived records among an item's answers."""
    repeats: Repeats | None = None
    """Without a rule, a repeated record stops the run."""
    diary: Diary | None = None
    missing: Annotated[
        dict[str, Many[Level]],
        BeforeValidator(_by_column),
        AlsoWritten({"type": ["array", "number", "string"]}),
    ] = {}
    """Values that mean missing, by column. A list holds for every column."""
    labels: dict[str, dict[str, Level]] = {}
    """By column, the code of each value that the file gives in words."""
    ranges: dict[str, Range] = {}
    """By column, the lowest and the highest value that it can have."""
    levels: dict[str, Annotated[Many[Level], Field(min_length=1)]] = {}
    """By column, every value that it can have."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if (self.column_of("item") is None) != (self.column_of("value") is None):
            raise ValueError("'item' and 'value' go together")
        if self.wide_visits and (self.column_of("visit") or self.item or self.diary):
            raise ValueError(
                "columns by visit mean one row a patient: leave out visit, item, layout and diary"
            )
        if self.subject_within and self.column_of("subject") is None:
            raise ValueError("'subject_within' goes with 'subject'")
        if self.ignore and self.layout != "nonmem":
            raise ValueError("'ignore' goes with 'layout: nonmem'")
        if both := [name for name in self.ranges if column_key(name) in map(column_key, self.levels)]:
            raise ValueError(f"give '{both[0]}' either a range or levels")
        if self.diary and self.visit:
            raise ValueError("a diary's visits come from its 'weeks': leave out 'visit'")
        if unfit := [p for patterns in self.patterns.values() for p in patterns if p.count("{}") != 1]:
            raise ValueError(f"the pattern '{unfit[0]}' needs {{}} once, where the rest of the name goes")
        return self

    def column_of(self, role: Literal["subject", "visit", "item", "value"]) -> str | None:
        return getattr(self, role) or LAYOUTS.get(self.layout or "", {}).get(role)

    def file_name_of(self, name: str) -> str:
        renamed = self.columns.get(name, name)
        return renamed if isinstance(renamed, str) else name

    def identifies(self, name: str, subject: str | None) -> bool:
        """Whether a column's values name patients, under the plan's name for it or the file's."""
        return names_subjects(name) or names_subjects(self.file_name_of(name), [subject])

    def entries(self, key: str, name: str) -> list[Any]:
        """What a key that goes by column holds for one, under the plan's name for it or the file's."""
        spellings = {column_key(name), column_key(self.file_name_of(name)), EVERY_COLUMN}
        return [entry for column, entry in getattr(self, key).items() if column_key(column) in spellings]

    @property
    def wide_visits(self) -> list[str]:
        """The visits that have columns of their own."""
        by_visit = [names for names in self.columns.values() if isinstance(names, dict)]
        return list(dict.fromkeys(chain(self.patterns, *by_visit)))


class DataPlan(Source):
    """The questionnaire's file, and any that are joined to it."""

    visits: Many[str] = ()
    """The visits to use, in time order. By default all, if their names tell their order."""
    raters: Raters | None = None
    join: dict[str, Source] = {}
    """More files by name, matched on subject and, if they have visits, on visit."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if MAIN in self.join:
            raise ValueError(f"'{MAIN}' is the name of the first file; give the joined file another")
        if self.column_of("subject") is None and (self.join or self.visit or self.item or self.diary):
            raise ValueError("name the 'subject' column, which tells whose each row is")
        if self.raters and self.diary:
            raise ValueError("a file is either a 'diary' or has 'raters'")
        if self.raters and self.raters.patterns and (self.wide_visits or self.column_of("item")):
            raise ValueError("raters side by side need one row a visit; otherwise name their 'column'")
        if self.raters and not self.raters.patterns and self.column_of("subject") is None:
            raise ValueError("name the 'subject' column, which tells whom each rating is of")
        return self

    @property
    def sources(self) -> dict[str, Source]:
        return {MAIN: self, **self.join}

    def in_encoding(self, encoding: str | None) -> Self:
        """With a command's --encoding, if any, in place of every file's."""
        if encoding is None:
            return self
        join = {name: file.model_copy(update={"encoding": encoding}) for name, file in self.join.items()}
        return self.model_copy(update={"encoding": encoding, "join": join})

    def allowed_absent(self, name: str) -> list[Any]:
        """The values of a column that the data need not have. 'visit' and 'subject' stand for theirs."""
        names = [name]
        for role in ("subject", "visit"):
            if column_key(name) in (role, column_key(column := self.column_of(role) or role)):
                names = [role, column]
        sources = self.sources.values()
        lists = [values for source in sources for n in names for values in source.entries("may_be_absent", n)]
        return list(chain(*lists))
