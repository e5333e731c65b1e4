"""Table shells: a report's tables with every result blanked, for an analysis plan."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from psychoval.data.readers.frames import with_index
from psychoval.report.document import Block, Column, Document, Figure, Paragraph, References, Section, Table
from psychoval.report.writers.grids import leading_labels
from psychoval.runs.record_section import RECORD_TITLE

_BLANKS = {"count": "xxx", "percent": "xx.x%", "p": "x.xxx"}
_COUNTS = re.compile(
    r"\b[Nn] = [\d,]*\d( to [\d,]*\d)?|\b\d[\d,]*(?= (patients|subjects|records|observations))"
)


def as_shells(document: Document) -> Document:
    sections, appendices = (
        [block for block in _blocks(part) if isinstance(block, Section)]
        for part in (document.sections, document.appendices)
    )
    note = "No data were read. An x stands for a digit; rows that depend on the data are examples."
    return Document(f"{document.title}: table shells", document.study, sections, {"Shells": note}, appendices)


def _section(section: Section) -> Section:
    return Section(section.title, _blocks(section.blocks))


def _blocks(blocks: Sequence[Block]) -> list[Block]:
    shells: list[Block] = []
    for block in blocks:
        if isinstance(block, Section) and block.title != RECORD_TITLE and (inner := _section(block)).blocks:
            shells.append(inner)
        elif isinstance(block, Table):
            shells.append(_table(block))
        elif isinstance(block, Figure):
            shells.append(Paragraph(f"[Figure: {_without_counts(block.title)}]"))
        elif isinstance(block, Paragraph) and block.shell:
            shells.append(Paragraph(block.shell, lead=block.lead))
        elif isinstance(block, References):
            shells.append(block)
    return shells


def _without_counts(text: str) -> str:
    return _COUNTS.sub(lambda found: re.sub(r"\d[\d,]*", "xxx", found[0]), text)


def _blank(column: Column) -> str:
    if isinstance(column.format, int):
        return f"x.{'x' * column.format}" if column.format else "xx"
    return _BLANKS.get(column.format, "xxx")


def _table(table: Table) -> Table:
    frame = with_index(table.frame if table.printed is None else table.printed)
    labels = leading_labels(table.columns)
    cells = {
        column.key: [_without_counts(cell) if isinstance(cell, str) else cell for cell in frame[column.key]]
        for column in table.columns[:labels]
    }
    for column in table.columns[labels:]:
        cells |= {key: [_blank(column)] * len(frame) for key in (column.key, *(column.interval or ()))}
    return Table(
        table.name,
        _without_counts(table.title),
        pd.DataFrame(cells),
        [replace(column, label=_without_counts(column.label)) for column in table.columns],
        population=_without_counts(table.population),
        footnotes=[_without_counts(note) for note in table.footnotes],
    )
