"""The document model that every report is written in, whatever its format. All text is plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Paragraph:
    text: str
    alert: bool = False  # set apart, for what the reader must not miss
    lead: str = ""  # its first words, in bold
    shell: str = ""  # what table shells print in its place; by default nothing


@dataclass(frozen=True)
class Bullets:
    entries: Sequence[str]


@dataclass(frozen=True)
class References:
    entries: Sequence[str]


@dataclass(frozen=True)
class Listing:
    """Text whose line breaks matter, such as a plan."""

    text: str


@dataclass(frozen=True)
class Column:
    """How to print one column of a table.

    `format` is "text", "count", "p" (a p-value), "status" (met, not met, not evaluable), "percent"
    (a share from 0 to 1), "result" (text that a table shell leaves blank), or a number of decimals.
    `interval` names two more columns, which print after the value in brackets.
    """

    key: str
    label: str
    format: str | int = 2
    interval: tuple[str, str] | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """`frame` goes whole and unrounded to tables/NAME.csv; `columns` are what the report prints."""

    name: str
    title: str
    frame: pd.DataFrame
    columns: Sequence[Column]
    finding: str = ""
    population: str = ""  # population, visit and N
    footnotes: Sequence[str] = ()
    printed: pd.DataFrame | None = None  # the rows to print, if not all


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    title: str
    draw: Callable[[], "matplotlib.figure.Figure"]
    finding: str = ""
    population: str = ""
    footnotes: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]


Block = Paragraph | Bullets | References | Listing | Table | Figure | Section


@dataclass(frozen=True)
class Document:
    title: str
    study: str
    sections: Sequence[Section]
    facts: Mapping[str, str] = field(default_factory=dict)  # shown under the title
    appendices: Sequence[Section] = ()  # lettered, from a new page
    unprinted: Sequence[Table | Figure] = ()  # such a table still has its file; such a figure is not drawn
