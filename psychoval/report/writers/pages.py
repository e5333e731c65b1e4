"""A document numbered and formatted once, so that every format prints the same."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import count
from string import ascii_uppercase

import pandas as pd

from psychoval.data.readers.frames import with_index
from psychoval.plotting import PAGE_WIDTH
from psychoval.report.document import (
    Block,
    Bullets,
    Document,
    Figure,
    Listing,
    Paragraph,
    References,
    Section,
    Table,
)
from psychoval.report.writers.grids import Grid, grids, printable
from psychoval.report.writers.pictures import Picture, draw_all

# A word processor would end a line at it, and so part a number from its sign.
MINUS_IN_TEXT = re.compile(r"(?<= )-(?=\d)")
TALLEST_PICTURE = 7.4  # inches, which leaves room for a caption and footnotes
INK, RULE, GREY, ALERT = "17365D", "C9CED6", "555B66", "FFF4E0"
STATUS_COLOURS = {"met": "00664A", "not met": "B33A00", "not evaluable": GREY}
STATUS_COLOURS |= dict(
    zip(("sufficient", "insufficient", "indeterminate"), STATUS_COLOURS.values(), strict=True)
)


@dataclass(frozen=True)
class Heading:
    level: int
    number: str
    title: str
    anchor: str
    new_page: bool = False
    listed: bool = True  # in the contents
    kind: str = "heading"


@dataclass(frozen=True)
class Text:
    kind: str  # "paragraph", "alert", "bullets", "references" or "listing"
    lines: list[str]
    lead: str = ""


@dataclass(frozen=True)
class Exhibit:
    kind: str  # "table" or "figure"
    number: int
    title: str
    anchor: str
    file: str  # its place in the output folder
    finding: str
    population: str
    footnotes: list[str]
    grids: list[Grid] = field(default_factory=list)
    picture: Picture | None = None

    @property
    def label(self) -> str:
        return f"{self.kind.capitalize()} {self.number}"


Element = Heading | Text | Exhibit


@dataclass(frozen=True)
class Pages:
    title: str
    study: str
    facts: dict[str, str]
    elements: list[Element]
    frames: dict[str, pd.DataFrame]  # by file
    lists_last: bool = False  # the lists of tables and figures follow the appendices, and not the contents

    @property
    def contents(self) -> list[Heading]:
        return [e for e in self.elements if isinstance(e, Heading) and e.listed]

    def exhibits(self, kind: str) -> list[Exhibit]:
        return [e for e in self.elements if isinstance(e, Exhibit) and e.kind == kind]


def template(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def appendix_letter(position: int) -> str:
    """A to Z from 0, then AA."""
    return ascii_uppercase[position % 26] * (1 + position // 26)


def _walk(
    blocks: Sequence[Block], place: tuple[str, ...] = (), lettered: bool = False
) -> Iterator[tuple[Block, tuple[str, ...]]]:
    sections = map(appendix_letter, count()) if lettered else map(str, count(1))
    for block in blocks:
        if not isinstance(block, Section):
            yield block, place
        elif block.blocks:
            inner = (*place, next(sections))
            yield block, inner
            yield from _walk(block.blocks, inner)


def _on_page(picture: Picture) -> Picture:
    scale = min(1.0, PAGE_WIDTH / picture.width, TALLEST_PICTURE / picture.height)
    return Picture(picture.png, picture.width * scale, picture.height * scale)


def _file_name(block: Table | Figure, taken: set[str]) -> str:
    stem = re.sub(r"[^\w-]+", "_", block.name.lower()).strip("_")[:60] or "unnamed"
    pattern = "tables/{}.csv" if isinstance(block, Table) else "figures/{}.png"
    names = (pattern.format(stem if k == 1 else f"{stem}_{k}") for k in count(1))
    name = next(name for name in names if name not in taken)
    taken.add(name)
    return name


def _heading(section: Section, place: tuple[str, ...], has_appendices: bool) -> Heading:
    """With appendices, the contents stay on one page by listing the top level alone."""
    number = ".".join(place)
    anchor = f"section_{'_'.join(place)}"
    shown = f"Appendix {number}" if number.isalpha() else number
    listed = len(place) <= (1 if has_appendices else 2)
    return Heading(min(len(place), 4), shown, printable(section.title), anchor, number in ("1", "A"), listed)


def _text(block: Paragraph | Bullets | References | Listing) -> Text:
    if isinstance(block, Bullets | References):
        return Text(type(block).__name__.lower(), [printable(entry) for entry in block.entries])
    if isinstance(block, Listing):
        return Text("listing", printable(block.text).split("\n"))
    return Text("alert" if block.alert else "paragraph", [printable(block.text)], printable(block.lead))


def lay_out(document: Document, dpi: int) -> Pages:
    blocks = [*_walk(document.sections), *_walk(document.appendices, lettered=True)]
    pictures = iter(draw_all([block for block, _ in blocks if isinstance(block, Figure)], dpi))
    elements: list[Element] = []
    frames, taken = {}, set[str]()
    said = ("", "")  # a figure of the table above it need not repeat the finding
    numbers: Counter[str] = Counter()
    for block, place in blocks:
        if isinstance(block, Section):
            said = ("", "")
            elements.append(_heading(block, place, bool(document.appendices)))
        elif isinstance(block, Table | Figure):
            kind, file = type(block).__name__.lower(), _file_name(block, taken)
            numbers[kind] += 1
            if isinstance(block, Table):
                frames[file] = with_index(block.frame)
            exhibit = Exhibit(
                kind,
                numbers[kind],
                printable(block.title),
                f"{kind}_{numbers[kind]}",
                file,
                "" if (block.finding, block.population) == said else printable(block.finding),
                printable(block.population),
                [printable(note) for note in block.footnotes if note],
                grids(block) if isinstance(block, Table) else [],
                _on_page(next(pictures)) if isinstance(block, Figure) else None,
            )
            elements.append(exhibit)
            said = (block.finding, block.population)
        elif any((text := _text(block)).lines):
            elements.append(text)
    for block in document.unprinted:
        if isinstance(block, Table):
            frames[_file_name(block, taken)] = with_index(block.frame)
    facts = {printable(name): printable(fact) for name, fact in document.facts.items()}
    return Pages(
        printable(document.title),
        printable(document.study),
        facts,
        elements,
        frames,
        bool(document.appendices),
    )
