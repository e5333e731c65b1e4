"""RTF as clinical reports have it: each table on pages of its own, with the study and page x of y."""

import re
from itertools import accumulate

from psychoval.report.writers.grids import PADDING, TEXT_WIDTH, Grid
from psychoval.report.writers.pages import Exhibit, Heading, Pages, Text

HEADING_SIZES = {1: 28, 2: 24, 3: 21, 4: 20}  # half points
TEXT_LOOKS = {
    "paragraph": r"\sa120\fs20",
    "alert": r"\sb120\sa120\brdrl\brdrs\brdrw30\brsp80\fs20",
    "bullets": r"\fi-240\li240\sa60\fs20 \bullet\tab",
    "listing": r"\f1\fs16",
}
RULE_ABOVE, RULE_BELOW = r"\clbrdrt\brdrs\brdrw10", r"\clbrdrb\brdrs\brdrw10"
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
    after_exhibit = True
    for element in pages.elements:
        start = NEW_PAGE if after_exhibit else ""
        if isinstance(element, Heading):
            look = rf"\s{element.level}{start}\outlinelevel{element.level - 1}\keepn\sb240\sa100"
            body.append(
                _paragraph(
                    f"{element.number}  {element.title}", rf"{look}\b\fs{HEADING_SIZES[element.level]}"
                )
            )
        elif isinstance(element, Text):
            body += [_paragraph(line, TEXT_LOOKS[element.kind]) for line in element.lines]
        else:
            body += _exhibit(element, start)
        after_exhibit = isinstance(element, Exhibit) or (after_exhibit and isinstance(element, Text))
    return "\n".join([*body, "}"]).encode("ascii")


def _code(found: re.Match[str]) -> str:
    if found[0] == "\n":
        return r"\line "
    units = found[0].encode("utf-16-le")
    return "".join(rf"\u{unit}\'3f" for unit in memoryview(units).cast("h"))


def _escape(text: str) -> str:
    return re.sub(r"[^ -~]", _code, re.sub(r"[\\{}]", r"\\\g<0>", text))


def _field(name: str) -> str:
    return rf"{{\field{{\*\fldinst {name}}}{{\fldrslt 1}}}}"


def _paragraph(text: str, look: str) -> str:
    return rf"\pard\plain{look} {_escape(text)}\par"


def _exhibit(exhibit: Exhibit, start: str) -> list[str]:
    finding = f"{exhibit.finding} ({exhibit.label})" if exhibit.finding else ""
    body = [_paragraph(finding, rf"{start}\keepn\sa120\fs{20 if finding else 2}")]
    if picture := exhibit.picture:
        size = rf"\picwgoal{1440 * picture.width:.0f}\pichgoal{1440 * picture.height:.0f}"
        image = picture.png.hex("\n", 64)
        body += [
            _paragraph(f"{exhibit.label}. {exhibit.title}", r"\keepn\b\fs19"),
            _paragraph(exhibit.population, r"\keepn\sa60\fs17"),
            rf"\pard\plain\keepn{{\pict\pngblip{size} {image}}}\par",
        ]
    for part, grid in enumerate(exhibit.grids):
        if part:
            body.append(_paragraph("", rf"{NEW_PAGE}\fs2"))
        body += _table(
            grid, f"{exhibit.label}. {exhibit.title}{' (continued)' * bool(part)}", exhibit.population
        )
    return body + [_paragraph(note, r"\sb40\fs16") for note in exhibit.footnotes or [""]]


def _row(cells: list[tuple[str, str]], widths: list[float], frame: str, repeats: bool = False) -> str:
    """`cells` have a text and its look."""
    edges = "".join(rf"{frame}\cellx{20 * edge:.0f}" for edge in accumulate(widths))
    texts = "".join(rf"\pard\plain\intbl\sb25\sa25{look} {_escape(text)}\cell" for text, look in cells)
    kind = r"\trhdr" if repeats else ""
    return rf"\trowd\trgaph{20 * PADDING:.0f}\trkeep{kind}{edges}{texts}\row"


def _table(grid: Grid, title: str, population: str) -> list[str]:
    """The title and the population are header rows, so that each page of a long table has them."""
    size = rf"\fs{2 * grid.font_size:.0f}"
    sides = [r"\qr" if kind == "number" else r"\ql" for kind in grid.kinds]
    titles = [(title, r"\keepn\b\fs19"), (population, r"\keepn\fs17")]
    rows = [_row([line], [sum(grid.widths)], "", True) for line in titles if line[0]]
    header = [(text, rf"\keepn{side}\b{size}") for text, side in zip(grid.header, sides, strict=True)]
    rows.append(_row(header, grid.widths, rf"\clvertalb{RULE_ABOVE}{RULE_BELOW}", True))
    for cells, ruled, keep in zip(grid.rows, grid.ruled, grid.kept_with_next(True), strict=True):
        frame = r"\clbrdrt\brdrhair\brdrw2" * ruled + RULE_BELOW * (cells is grid.rows[-1])
        looks = [r"\keepn" * keep + side + size for side in sides]
        rows.append(_row(list(zip(cells, looks, strict=True)), grid.widths, frame))
    return rows
