"""The items' wording, put beside their names in every table and figure of a report."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING

from psychoval.plotting import PANEL_TITLE
from psychoval.report.document import Block, Document, Figure, Section, Table

if TYPE_CHECKING:
    import matplotlib.figure

IN_A_TABLE, ON_AN_AXIS, TITLE_WIDTH = 48, 32, 24  # characters; the table of items has the whole wording


def worded(document: Document, questions: Mapping[str, str]) -> Document:
    """The CSV files and results.json keep the bare names."""
    if not questions:
        return document
    sections, appendices = (
        [_section(section, questions) for section in part]
        for part in (document.sections, document.appendices)
    )
    return replace(document, sections=sections, appendices=appendices)


def _section(section: Section, questions: Mapping[str, str]) -> Section:
    return replace(section, blocks=[_block(block, questions) for block in section.blocks])


def _block(block: Block, questions: Mapping[str, str]) -> Block:
    if isinstance(block, Section):
        return _section(block, questions)
    if isinstance(block, Figure):
        return replace(block, draw=partial(_drawn, block.draw, questions))
    if isinstance(block, Table):
        printed = block.frame if block.printed is None else block.printed
        keys = {column.key for column in block.columns}
        # A table of pairs would be too wide.
        if "item" in keys and not keys & {"wording", "other"}:
            names = {item: _named(item, question, IN_A_TABLE) for item, question in questions.items()}
            return replace(block, printed=printed.assign(item=printed["item"].astype(object).replace(names)))
    return block


def _named(item: str, question: str, most: int) -> str:
    """Questions often share their opening words, so a long one keeps its end."""
    if len(question) > most:
        start, end = question[: most // 3 + 1], question[most // 3 - most :]
        question = f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"
    return f"{item}: {question}"


def _drawn(
    draw: Callable[[], "matplotlib.figure.Figure"], questions: Mapping[str, str]
) -> "matplotlib.figure.Figure":
    """A panel of one item has its name as the title, or before a colon; a map has the names down its side."""
    figure = draw()
    for axes in figure.axes:
        for text in (axes.title, *(text for text in axes.texts if text.get_gid() == PANEL_TITLE)):
            item, _, rest = text.get_text().partition(": ")
            if item in questions:
                title = fill(_named(item, questions[item], 2 * TITLE_WIDTH - len(item) - 8), TITLE_WIDTH)
                text.set_text(f"{title}\n{rest}".strip())
        if set(names := [tick.get_text() for tick in axes.get_yticklabels()]) & set(questions):
            axes.set_yticklabels(
                [_named(n, questions[n], ON_AN_AXIS) if n in questions else n for n in names]
            )
    return figure
