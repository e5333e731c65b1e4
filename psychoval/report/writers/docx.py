"""Word: heading styles, contents, numbered captions and header rows that repeat."""

import io
from datetime import UTC, datetime
from typing import Any
from xml.sax.saxutils import escape

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt, RGBColor

from psychoval.report.writers.grids import PADDING, Grid
from psychoval.report.writers.pages import (
    ALERT,
    GREY,
    INK,
    MINUS_IN_TEXT,
    RULE,
    STATUS_COLOURS,
    Exhibit,
    Heading,
    Pages,
    Text,
)

# Points of type, space before and space after; the colour; whether it is bold.
STYLES = {
    "Normal": (10, 0, 6, "000000", False),
    "Title": (24, 24, 6, INK, True),
    "Subtitle": (13, 0, 12, GREY, False),
    "Heading 1": (15, 22, 6, INK, True),
    "Heading 2": (12, 16, 4, INK, True),
    "Heading 3": (10.5, 12, 4, INK, True),
    "Heading 4": (10, 10, 4, INK, True),
    "TOC Heading": (13, 18, 4, INK, True),
    "toc 1": (10, 4, 0, "000000", True),
    "toc 2": (9.5, 0, 0, "000000", False),
    "table of figures": (9, 0, 1, "000000", False),
    "Caption": (9.5, 8, 1, INK, True),
    "Population": (8.5, 0, 3, GREY, False),
    "Finding": (10, 10, 2, "000000", False),
    "Table Text": (8.5, 1.5, 1.5, "000000", False),
    "Table Note": (8, 2, 0, GREY, False),
    "Alert": (10, 6, 8, "000000", False),
    "Bibliography": (8, 0, 2, "000000", False),
    "Listing": (8, 0, 0, "000000", False),
    "Header": (8, 0, 0, GREY, False),
    "Footer": (8, 0, 0, GREY, False),
}
TEXT_STYLES = {
    "paragraph": "Normal",
    "alert": "Alert",
    "bullets": "List Bullet",
    "references": "Bibliography",
    "listing": "Listing",
}
KEEP_WITH_NEXT, NEW_PAGE = "<w:keepNext/>", "<w:pageBreakBefore/>"


def write(pages: Pages) -> bytes:
    word = _blank_document(pages)
    body = [_paragraph(_run(pages.title), "Title"), _paragraph(_run(pages.study), "Subtitle")]
    body += [_paragraph(_run(f"{name}: ", "<w:b/>") + _run(fact)) for name, fact in pages.facts.items()]
    body += _contents(pages) + ([] if pages.lists_last else _lists(pages))
    for position, element in enumerate(pages.elements):
        if isinstance(element, Heading):
            title = _bookmark(_run(f"{element.number}  {element.title}"), element.anchor, position)
            body.append(_paragraph(title, f"Heading {element.level}", NEW_PAGE * element.new_page))
        elif isinstance(element, Text):
            lead = _run(f"{element.lead} ", "<w:b/>") if element.lead else ""
            body += [_paragraph(lead + _run(line), TEXT_STYLES[element.kind]) for line in element.lines]
        else:
            body += _exhibit(element, position, word)
    if pages.lists_last:
        body += [_paragraph("", look=NEW_PAGE), *_lists(pages)]
    # As XML text: python-docx takes minutes to fill long tables cell by cell.
    for part in list(parse_xml(f"<w:body {nsdecls('w')}>{''.join(body)}</w:body>")):
        word.element.body.sectPr.addprevious(part)
    file = io.BytesIO()
    word.save(file)
    return file.getvalue()


def _blank_document(pages: Pages) -> Any:
    word = docx.Document()
    about = word.core_properties
    about.title, about.author, about.comments = pages.title[:255], "", ""
    about.created = about.modified = datetime.now(UTC)
    for name, look in STYLES.items():
        _define_style(word, name, *look)
    word.styles["Listing"].font.name = "Courier New"
    word.styles["Alert"].element.pPr.spacing.addprevious(
        _element(f'<w:shd w:val="clear" w:color="auto" w:fill="{ALERT}"/>')
    )
    hanging = word.styles["Bibliography"].paragraph_format
    hanging.left_indent, hanging.first_line_indent = Pt(12), Pt(-12)
    word.styles["toc 2"].paragraph_format.left_indent = Pt(14)
    section = word.sections[0]
    section.left_margin = section.right_margin = Inches(1)
    section.header.paragraphs[0].text = " \u2013 ".join(filter(None, [pages.study, pages.title]))
    paging = _run("Page ") + _field("PAGE", _run("1")) + _run(" of ") + _field("NUMPAGES", _run("1"))
    footer = section.footer.paragraphs[0]._p
    footer.getparent().replace(footer, _element(_paragraph(paging, "Footer", '<w:jc w:val="right"/>')))
    # Only a word processor knows the page numbers for the contents.
    word.settings.element.find("{*}compat").addprevious(_element('<w:updateFields w:val="true"/>'))
    return word


def _define_style(
    word: Any, name: str, size: float, before: float, after: float, colour: str, bold: bool
) -> None:
    if name not in word.styles:
        word.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, builtin=name.islower()).base_style = word.styles[
            "Normal"
        ]
    style = word.styles[name]
    style.element.remove(style.element.get_or_add_rPr())  # the template's theme fonts
    style.font.name, style.font.size, style.font.bold = "Arial", Pt(size), bold
    style.font.color.rgb = RGBColor.from_string(colour)
    spacing = style.paragraph_format
    spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1.0


def _element(xml: str) -> Any:
    return parse_xml(f"<w:body {nsdecls('w')}>{xml}</w:body>")[0]


def _run(text: str, look: str = "") -> str:
    start = '<w:t xml:space="preserve">'
    text = MINUS_IN_TEXT.sub(f"</w:t><w:noBreakHyphen/>{start}", escape(text))
    lines = (f"{start}{line}</w:t>" for line in text.split("\n"))
    return f"<w:r><w:rPr>{look}</w:rPr>{'<w:br/>'.join(lines)}</w:r>"


def _paragraph(runs: str, style: str = "Normal", look: str = "") -> str:
    return f'<w:p><w:pPr><w:pStyle w:val="{style.replace(" ", "")}"/>{look}</w:pPr>{runs}</w:p>'


def _field_mark(kind: str) -> str:
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


def _field_start(instruction: str) -> str:
    code = f'<w:r><w:instrText xml:space="preserve"> {instruction} </w:instrText></w:r>'
    return _field_mark("begin") + code + _field_mark("separate")


def _field(instruction: str, shown: str) -> str:
    return _field_start(instruction) + shown + _field_mark("end")


def _bookmark(runs: str, name: str, number: int) -> str:
    return f'<w:bookmarkStart w:id="{number}" w:name="{name}"/>{runs}<w:bookmarkEnd w:id="{number}"/>'


def _contents(pages: Pages) -> list[str]:
    headings = [(f"{h.number}  {h.title}", h.anchor, f"toc {h.level}") for h in pages.contents]
    deepest = max((heading.level for heading in pages.contents), default=1)
    return _index("Contents", rf'TOC \o "1-{deepest}" \h \z', headings)


def _lists(pages: Pages) -> list[str]:
    body = []
    for kind in ("Table", "Figure"):
        entries = [
            (f"{e.label}. {e.title}", e.anchor, "table of figures") for e in pages.exhibits(kind.lower())
        ]
        body += _index(f"{kind}s", rf'TOC \h \z \c "{kind}"', entries)
    return body


def _index(title: str, instruction: str, entries: list[tuple[str, str, str]]) -> list[str]:
    lines = [_paragraph(_run(title), "TOC Heading")] if entries else []
    for position, (text, anchor, style) in enumerate(entries):
        link = f'<w:hyperlink w:anchor="{anchor}">{_run(text)}</w:hyperlink>'
        start = _field_start(instruction) if position == 0 else ""
        end = _field_mark("end") if position == len(entries) - 1 else ""
        lines.append(_paragraph(start + link + end, style))
    return lines


def _exhibit(exhibit: Exhibit, position: int, word: Any) -> list[str]:
    kind = exhibit.kind.capitalize()
    body = (
        [_paragraph(_run(f"{exhibit.finding} ({exhibit.label})"), "Finding", KEEP_WITH_NEXT)]
        if exhibit.finding
        else []
    )
    number = _field(rf"SEQ {kind} \* ARABIC", _run(str(exhibit.number)))
    caption = _bookmark(_run(f"{kind} ") + number + _run(f". {exhibit.title}"), exhibit.anchor, position)
    body.append(_paragraph(caption, "Caption", KEEP_WITH_NEXT + "<w:keepLines/>"))
    if exhibit.population:
        body.append(_paragraph(_run(exhibit.population), "Population", KEEP_WITH_NEXT))
    if picture := exhibit.picture:
        image = word.part.new_pic_inline(
            io.BytesIO(picture.png), Inches(picture.width), Inches(picture.height)
        )
        image.docPr.set("id", str(exhibit.number))
        image.docPr.set("descr", exhibit.title)
        look = KEEP_WITH_NEXT if exhibit.footnotes else ""
        body.append(_paragraph(f"<w:r><w:drawing>{image.xml}</w:drawing></w:r>", "Table Text", look))
    for part, grid in enumerate(exhibit.grids):
        if part:
            look = KEEP_WITH_NEXT + '<w:spacing w:before="200"/>'
            body.append(_paragraph(_run(f"{exhibit.label}, continued"), "Population", look))
        body.append(_table(grid, bool(exhibit.footnotes) and grid is exhibit.grids[-1]))
    for left, note in zip(range(len(exhibit.footnotes), 0, -1), exhibit.footnotes, strict=True):
        look = KEEP_WITH_NEXT + "<w:keepLines/>" if left > 1 else '<w:keepLines/><w:spacing w:after="160"/>'
        body.append(_paragraph(_run(note), "Table Note", look))
    return body


def _border(side: str, eighths: int, colour: str) -> str:
    return f'<w:{side} w:val="single" w:sz="{eighths}" w:space="0" w:color="{colour}"/>'


def _table(grid: Grid, notes_follow: bool) -> str:
    widths = [round(20 * width) for width in grid.widths]
    margins = "".join(f'<w:{side} w:w="{20 * PADDING:.0f}" w:type="dxa"/>' for side in ("left", "right"))
    look = (
        f'<w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:jc w:val="center"/>'
        f"<w:tblBorders>{_border('top', 8, INK)}{_border('bottom', 8, INK)}</w:tblBorders>"
        f'<w:tblLayout w:type="fixed"/><w:tblCellMar>{margins}</w:tblCellMar>'
    )

    def row(cells: list[str], frame: str, keep: bool, header: bool = False) -> str:
        xml = f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * header}</w:trPr>"
        for text, kind, width, indent in zip(cells, grid.kinds, widths, grid.indents, strict=True):
            colour = INK if header else STATUS_COLOURS.get(text) if kind == "status" else None
            type_look = f'<w:b/><w:color w:val="{colour}"/>' if colour else ""
            run = _run(text, f'{type_look}<w:sz w:val="{2 * grid.font_size:.0f}"/>')
            side = '<w:jc w:val="right"/>' if kind == "number" else f'<w:ind w:left="{20 * indent:.0f}"/>'
            xml += f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{frame}</w:tcPr>'
            xml += f"{_paragraph(run, 'Table Text', KEEP_WITH_NEXT * keep + side)}</w:tc>"
        return f"{xml}</w:tr>"

    under_header = f'<w:tcBorders>{_border("bottom", 4, INK)}</w:tcBorders><w:vAlign w:val="bottom"/>'
    over_group = f"<w:tcBorders>{_border('top', 2, RULE)}</w:tcBorders>"
    rows = [row(grid.header, under_header, True, True)]
    rows += map(
        row, grid.rows, (over_group * ruled for ruled in grid.ruled), grid.kept_with_next(notes_follow)
    )
    columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return f"<w:tbl><w:tblPr>{look}</w:tblPr><w:tblGrid>{columns}</w:tblGrid>{''.join(rows)}</w:tbl>"
