"""A table's cells as text, in columns that fit the page."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.levels import label
from psychoval.data.readers.frames import with_index
from psychoval.plotting import PAGE_WIDTH
from psychoval.report import numbers
from psychoval.report.document import Column, Table

TEXT_WIDTH = PAGE_WIDTH * 72  # points
FONT_SIZES = (8.5, 8.0)
PADDING = 4.0  # points on each side of a cell
INDENT = 8.0
LONGEST_UNBROKEN = 11.0  # ems; a longer word may be broken
SHORT_TABLE = 30  # lines; such a table stays on one page
LONGEST_GROUP = 12  # rows
WORDS = ("text", "result", "status")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Grid:
    """A table, or as many of its columns as fit across a page."""

    header: list[str]
    rows: list[list[str]]
    kinds: list[str]  # of each column: "text", "status" or "number"
    widths: list[float]  # points
    indents: list[float]  # points, which part text from the numbers on its left
    font_size: float
    ruled: list[bool]  # of each row: whether a new group starts there
    lines: list[int]  # of each row: about how many lines it takes

    @property
    def short(self) -> bool:
        return sum(self.lines) <= SHORT_TABLE

    def kept_with_next(self, notes_follow: bool) -> list[bool]:
        """Of each row: whether a page must not end after it."""
        last = len(self.rows) - 1
        return [notes_follow if k == last else self.short or k in (0, 1, last - 1) for k in range(last + 1)]


def printable(text: object) -> str:
    """Without the control characters that XML forbids."""
    return _CONTROLS.sub("", str(text))


def leading_labels(columns: Sequence[Column]) -> int:
    """How many columns on the left say what a row is about."""
    return next((k for k, column in enumerate(columns) if column.format != "text"), len(columns))


def _cell(value: Any, format: str | int) -> str:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, bool | np.bool_) and format != "count":
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(_cell(entry, format) for entry in value)
    if isinstance(format, int):
        return numbers.number(value, format)
    if format in WORDS:
        return "" if pd.isna(value) else printable(label(value))
    if format == "percent":
        return numbers.percent(value)
    return {"count": numbers.count, "p": numbers.p_value}[format](value)


def _cells(frame: pd.DataFrame, column: Column) -> list[str]:
    cells = [_cell(value, column.format) for value in frame[column.key].tolist()]
    if column.interval is None:
        return cells
    lows, highs = (frame[key].tolist() for key in column.interval)
    return [
        cell
        if pd.isna(low) and pd.isna(high)
        else f"{cell} ({_cell(low, column.format)},\u00a0{_cell(high, column.format)})"
        for cell, low, high in zip(cells, lows, highs, strict=True)
    ]


def _print_groups_once(columns: list[list[str]]) -> list[bool]:
    """Blanks the labels that repeat the row above, and gives the rows where an outer label changes."""
    if not columns or not columns[0]:
        return []
    same = np.logical_and.accumulate([[False, *map(str.__eq__, c[1:], c)] for c in columns], axis=0)
    for cells, repeats in zip(columns, same, strict=True):
        if len(cells) > SHORT_TABLE and np.diff(np.flatnonzero([*~repeats, True])).max() > LONGEST_GROUP:
            continue  # a page could start far from the label
        cells[:] = ["" if repeat else cell for cell, repeat in zip(cells, repeats, strict=False)]
    grouping = [repeats for repeats in same if repeats.any() and not repeats[1:].all()]
    return [False, *(~grouping[0][1:]).tolist()] if grouping else []


@cache
def _character_ems(character: str) -> float:
    """A little over the width in Arial."""
    if character in " \u00a0.,:;()[]/'|!-fijlrtI":
        return 0.34
    if character in "mwMW%@" or unicodedata.east_asian_width(character) in "WF":
        return 0.95
    return 0.73 if character.isupper() or not character.isascii() else 0.58


def _ems(text: str) -> float:
    return sum(map(_character_ems, text))


def _needs(heading: str, cells: Sequence[str], kind: str) -> tuple[float, float, float]:
    """The ems that a column needs at the least, to be easy to read, and to wrap nothing."""
    distinct = set(cells)
    whole = max(map(_ems, distinct), default=0.0) * (1.1 if kind == "status" else 1)
    title = 1.08 * _ems(heading)
    words = [_ems(word) for cell in distinct for word in cell.split(" ")]
    word = min(max(1.0, *words, *(1.08 * _ems(word) for word in heading.split(" "))), LONGEST_UNBROKEN)
    least = max(word, min(whole, max(7.5, whole / 3), 12.0), min(title / 4, 8.0))
    easy = max(least, min(whole, 13.0), min(title / 2.5, 8.0))
    return least, easy, max(easy, min(max(whole, title), 90.0))


def _share_out(needs: np.ndarray, room: float) -> np.ndarray:
    """Widths in ems that fill the room, meeting each level of need in turn."""
    levels = [0 * needs[0], *needs, needs[-1] + room]
    totals = [level.sum() for level in levels]
    return np.array([np.interp(room, totals, column) for column in np.transpose(levels)])


def _parts(least: np.ndarray, stub: int, size: float) -> list[list[int]]:
    """The fewest runs of columns, of about one width, that each fit beside the first `stub` columns."""
    points = least * size + 2 * PADDING
    if points.sum() <= TEXT_WIDTH:
        return [list(range(len(points)))]
    while stub and points[:stub].sum() > TEXT_WIDTH / 2:
        stub -= 1
    rest = np.arange(stub, len(points))
    for number in range(2, len(rest) + 1):
        parts = [[*range(stub), *run.tolist()] for run in np.array_split(rest, number)]
        if all(points[part].sum() <= TEXT_WIDTH for part in parts):
            return parts
    return [list(range(len(points)))]


def grids(table: Table) -> list[Grid]:
    frame = with_index(table.frame if table.printed is None else table.printed)
    header = [printable(column.label) for column in table.columns]
    kinds = [
        "status" if column.format == "status" else "text" if column.format in WORDS else "number"
        for column in table.columns
    ]
    cells = [_cells(frame, column) for column in table.columns]
    stub = leading_labels(table.columns)
    needs = np.array([_needs(*column) for column in zip(header, cells, kinds, strict=True)]).T
    indents = [INDENT * (left == "number" != kind) for left, kind in zip(["", *kinds], kinds, strict=False)]
    needs += np.array(indents) / FONT_SIZES[1]
    roomy = needs[1].sum() * FONT_SIZES[0] + 2 * PADDING * len(header) <= TEXT_WIDTH
    size = FONT_SIZES[0 if roomy else 1]
    made: list[Grid] = []
    for part in _parts(needs[0], max(stub, 1), size):
        ems = _share_out(needs[:, part], (TEXT_WIDTH - 2 * PADDING * len(part)) / size)
        own = [cells[k] for k in part if k >= max(stub, 1)] if made else cells
        filled = [row for row in range(len(frame)) if any(column[row] for column in own)]
        columns = [[cells[k][row] for row in filled] for k in part]
        # The last label names the row itself, so only those to its left can be groups.
        ruled = _print_groups_once(columns[: max(stub - 1, min(stub, 1))]) or [False] * len(filled)
        rows = [list(row) for row in zip(*columns, strict=True)]
        grid = Grid(
            header=[header[k] for k in part],
            rows=rows,
            kinds=[kinds[k] for k in part],
            widths=(ems * size + 2 * PADDING).tolist(),
            indents=[indents[k] for k in part],
            font_size=size,
            ruled=ruled,
            lines=[max(map(line_count, row, ems.tolist())) for row in rows],
        )
        made += [grid] if rows or not made else []
    return made


def line_count(text: str, ems: float) -> int:
    shares = (_ems(line) / ems for line in text.split("\n"))
    return sum(1 if share < 1.001 else math.ceil(1.1 * share) for share in shares)
