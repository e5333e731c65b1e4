"""RTF as clinical reports have it: each table on pages of its own, with the study and page x of y."""

import re
from collections.abc import Iterator
from itertools import accumulate

from psychoval.report.writers.grids import PADDING, TEXT_WIDTH, Grid, line_count
from psychoval.report.writers.pages import MINUS_IN_TEXT, Exhibit, Heading, Pages, Text

HEADING_SIZES = {1: 28, 2: 24, 3: 21, 4: 20}  # half points
TEXT_LOOKS = {
    "paragraph": r"\sa120\fs20",
    "alert": r"\sb120\sa120\brdrl\brdrs\brdrw30\brsp80\fs20",
    "bullets": r"\fi-240\li240\sa60\fs20 \bullet\tab",
    "references": r"\fi-240\li240\sa40\fs16",
    "listing": r"\f1\fs16",
}
RULE_ABOVE, RULE_BELOW = r"\clbrdrt\brdrs\brdrw10", r"\clbrdrb\brdrs\brdrw10"
PAGE_LINES, FEWEST_LINES = 47, 15  # of a table
NEW_PAGE = r"\pagebb"


def write(pages: Pages) -> bytes:
    styles = "".join(
        rf"{{\s{level}\outlinelevel{level - 1}\b\fs{size} heading {level};}}"
        for level, size in HEADING_SIZES.items()
    )
    paging = rf"Page {_field('PAGE')} of {_field('NUMPAGES')}"
    body = [
        r"{\rtf1\ansi\ansicpg1252\deff0\uc1{\fonttbl{\f0\fswiss Arial;}{\f1\fmodern Courier New;}}",
        rf"{{\stylesheet{{\s0 Normal;}}{styles}}}",
        r"\paperw12240\paperh15840\margl1440\margr1440\margt1440\margb1440\widowctrl\sectd",
        rf"{{\header\pard\plain\fs16 {_escape(pages.study)}\par}}",
        rf"{{\footer\pard\plain\tqr\tx{20 * TEXT_WIDTH:.0f}\fs16 {_escape(pages.title)}\tab {paging}\par}}",
        _paragraph(pages.title, r"\sa120\b\fs40"),
        _paragraph(pages.study, r"\sa240\fs26"),
        *(_paragraph(f"{name}: {fact}", r"\sa60\fs20") for name, fact in pages.facts.items()),
        _paragraph("Contents", r"\sb240\sa60\b\fs24"),
        *(_paragraph(f"{h.number}  {h.title}", rf"\li{240 * (h.level - 1)}\fs18") for h in pages.contents),
    ]
    start, lines_used = NEW_PAGE, 0
    for element in pages.elements:
        if isinstance(element, Heading):
            # Far down a page, it would be parted from its table.
            start = NEW_PAGE if element.new_page or lines_used > PAGE_LINES / 4 else start
            look = rf"\s{element.level}{start}\outlinelevel{element.level - 1}\keepn\sb240\sa100\b"
            body.append(
                _paragraph(f"{element.number}  {element.title}", rf"{look}\fs{HEADING_SIZES[element.level]}")
            )
            start, lines_used = "", 3 + (0 if start else lines_used)
        elif isinstance(element, Text):
            body += [_paragraph(line, TEXT_LOOKS[element.kind], element.lead) for line in element.lines]
            lines_used += 1 + _lines(element.lines, 10)
        else:
            start = NEW_PAGE if lines_used > PAGE_LINES / 2 else start
            body += _exhibit(element, start, 0 if start else lines_used)
            start, lines_used = NEW_PAGE, 0
    return "\n".join([*body, "}"]).encode("ascii")


def _code(found: re.Match[str]) -> str:
    if found[0] == "\n":
        return r"\line "
    units = found[0].encode("utf-16-le")
    return "".join(rf"\u{unit}\'3f" for unit in memoryview(units).cast("h"))


def _escape(text: str) -> str:
    text = MINUS_IN_TEXT.sub(r"\\_", re.sub(r"[\\{}]", r"\\\g<0>", text))
    return re.sub(r"[^ -~]", _code, text)


def _field(name: str) -> str:
    return rf"{{\field{{\*\fldinst {name}}}{{\fldrslt 1}}}}"


def _paragraph(text: str, look: str, lead: str = "") -> str:
    bold = rf"{{\b {_escape(lead)}}} " if lead else ""
    return rf"\pard\plain{look} {bold}{_escape(text)}\par"


def _exhibit(exhibit: Exhibit, start: str, lines_used: int) -> list[str]:
    finding = f"{exhibit.finding} ({exhibit.label})" if exhibit.finding else ""
    title = f"{exhibit.label}. {exhibit.title}"
    body = [_paragraph(finding, rf"{start}\keepn\sa120\fs{20 if finding else 2}")]
    notes = [_paragraph(note, r"\sb40\fs16") for note in exhibit.footnotes or [""]]
    if picture := exhibit.picture:
        size = rf"\picwgoal{1440 * picture.width:.0f}\pichgoal{1440 * picture.height:.0f}"
        image = picture.png.hex("\n", 64)
        caption = [_paragraph(title, r"\keepn\b\fs19"), _paragraph(exhibit.population, r"\keepn\sa60\fs17")]
        return [*body, *caption, rf"\pard\plain\keepn{{\pict\pngblip{size} {image}}}\par", *notes]
    room = max(PAGE_LINES - _lines([title, exhibit.population, *exhibit.footnotes], 8), FEWEST_LINES)
    for number, (grid, rows) in enumerate(_sheets(exhibit.grids, room, lines_used + _lines([finding], 10))):
        body += [_paragraph("", rf"{NEW_PAGE}\fs2")] if number else []
        body += _table(grid, rows, title + " (continued)" * bool(number), exhibit.population) + notes
    return body


def _lines(paragraphs: list[str], size: float) -> int:
    return sum(line_count(text, TEXT_WIDTH / size) for text in paragraphs)


def _sheets(grids: list[Grid], room: int, used: float) -> Iterator[tuple[Grid, range]]:
    """The rows of each page. Pages are broken here, so that each has the titles and the footnotes."""
    for grid in grids:
        first = 0
        for row, wrapped in enumerate(grid.lines):
            lines = 1 + 0.7 * (wrapped - 1)  # a row's further lines have no padding
            if used + lines > room and row > first + 2:
                yield grid, range(first, row)
                first = row
                used = 0
            used += lines
        yield grid, range(first, len(grid.rows))
        used = 0


def _row(cells: list[tuple[str, str]], widths: list[float], frame: str, repeats: bool = False) -> str:
    """`cells` have a text and its look."""
    edges = "".join(rf"{frame}\cellx{20 * edge:.0f}" for edge in accumulate(widths))
    texts = "".join(rf"\pard\plain\intbl\sb25\sa25{look} {_escape(text)}\cell" for text, look in cells)
    kind = r"\trhdr" if repeats else ""
    return rf"\trowd\trgaph{20 * PADDING:.0f}\trkeep{kind}{edges}{texts}\row"


def _table(grid: Grid, rows: range, title: str, population: str) -> list[str]:
    size = rf"\fs{2 * grid.font_size:.0f}"
    looks = [
        size + (r"\qr" if kind == "number" else rf"\li{20 * indent:.0f}")
        for kind, indent in zip(grid.kinds, grid.indents, strict=True)
    ]
    titles = [(title, r"\keepn\b\fs19"), (population, r"\keepn\fs17")]
    table = [_row([line], [sum(grid.widths)], "", True) for line in titles if line[0]]
    header = [(text, rf"\keepn\b{look}") for text, look in zip(grid.header, looks, strict=True)]
    table.append(_row(header, grid.widths, rf"\clvertalb{RULE_ABOVE}{RULE_BELOW}", True))
    for row in rows:
        frame = r"\clbrdrt\brdrhair\brdrw2" * (grid.ruled[row] and row > rows[0]) + RULE_BELOW * (
            row == rows[-1]
        )
        table.append(_row(list(zip(grid.rows[row], looks, strict=True)), grid.widths, frame))
    return table
