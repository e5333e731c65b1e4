import html as markup
import io
import re
import subprocess

import docx as word
import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from psychoval.plotting import panels
from psychoval.report.document import Bullets, Column, Document, Figure, Listing, Paragraph, Section, Table
from psychoval.report.writers import docx, html, pdf, rtf
from psychoval.report.writers.grids import TEXT_WIDTH, grids
from psychoval.report.writers.pages import lay_out
from psychoval.report.writers.pictures import draw_all

TRICKY = r"<b>&amp; {\par} #h(1) $x$ *ψ* é"


def figure(slope):
    def draw():
        drawing, (axes,) = panels(height=1.5)
        axes.plot([0, 1, 2], [0, slope, 1])
        axes.set_title(r"$\unknown$")
        return drawing

    return Figure("line", "A line", draw)


def wide_table(rows=70, columns=30):
    frame = pd.DataFrame(np.arange(rows * columns).reshape(rows, columns) / 8).add_prefix("q")
    printed = [Column("row", "Row", "text"), *(Column(name, name) for name in frame)]
    frame = frame.rename(index="r{}".format).rename_axis("row")
    return Table("wide", "Wide", frame, printed, "", "All patients; N = 70", ["A note on method."])


@pytest.fixture(scope="module")
def pages():
    frame = pd.DataFrame({"name": [TRICKY + "\x00"], "x": [0.125], "low": [0], "high": [1], "is": ["met"]})
    columns = [
        Column("name", "Name", "text"),
        Column("x", "X", 2, ("low", "high")),
        Column("is", "Is", "status"),
    ]
    table = Table("../small", TRICKY, frame, columns, TRICKY, TRICKY, [TRICKY])
    first = [Paragraph(TRICKY), Bullets([TRICKY]), Listing(TRICKY), table, figure(1)]
    empty = Table("none", "No rows", frame.head(0), columns)
    sections = [Section("Summary", [*first, Section("Detail", [wide_table(), empty])])]
    return lay_out(Document("Report", "Study 7", sections, {"Fact": TRICKY}), dpi=50)


def pdf_pages(content):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(content)).pages]


def test_html_is_self_contained_and_keeps_text_as_text(pages):
    page = html.write(pages).decode()
    assert TRICKY not in page and markup.unescape(page).count(TRICKY) >= 9
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "0.13 (0.00,\u00a01.00)" in page


def test_word_has_headings_contents_captions_and_repeating_headers(pages):
    document = word.Document(io.BytesIO(docx.write(pages)))
    styled = [(paragraph.style.name, paragraph.text) for paragraph in document.paragraphs]
    assert {("Heading 2", "1.1  Detail"), ("Caption", f"Table 1. {TRICKY}")} <= set(styled)
    assert r'TOC \o "1-2"' in document.element.xml
    assert all("tblHeader" in table.rows[0]._tr.xml for table in document.tables)
    assert document.tables[0].cell(1, 0).text == TRICKY
    assert len(document.inline_shapes) == 1


def test_pdf_has_bookmarks_and_keeps_text_as_text(pages):
    content = pdf.write(pages)
    assert "1 Summary" in [mark.title for mark in PdfReader(io.BytesIO(content)).outline if "/Title" in mark]
    assert " ".join(pdf_pages(content)).count(TRICKY) >= 8


def test_a_word_processor_keeps_a_minus_with_its_number():
    text = "From 3-4 to -1.45 points"
    pages = lay_out(Document("Title", "Study", [Section("Change", [Paragraph(text)])]), 100)
    paragraph = word.Document(io.BytesIO(docx.write(pages))).paragraphs[-1]
    assert paragraph.text == text and paragraph._p.xml.count("noBreakHyphen") == 1
    assert rb"From 3-4 to \_1.45 points" in rtf.write(pages)


def test_each_rtf_page_has_the_study_the_population_the_footnotes_and_its_number(pages, program, tmp_path):
    (tmp_path / "report.rtf").write_bytes(rtf.write(pages))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [program("soffice"), profile, "--headless", "--convert-to", "pdf", "report.rtf"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=300)
    texts = pdf_pages((tmp_path / "report.pdf").read_bytes())
    assert " ".join(texts).count(TRICKY) >= 8
    assert all("Study 7" in text and f"Page {k} of {len(texts)}" in text for k, text in enumerate(texts, 1))
    of_table = [text for text in texts if re.search(r"\br\d+ ", text)]
    assert len(of_table) >= 4
    assert all(
        "Table 2. Wide" in text and "N = 70" in text and "A note on method." in text for text in of_table
    )


def test_a_wide_table_is_split_and_loses_no_column():
    parts = grids(wide_table())
    assert len(parts) > 1 and all(part.header[0] == "Row" for part in parts)
    assert [name for part in parts for name in part.header[1:]] == [f"q{k}" for k in range(30)]
    assert all(sum(part.widths) == pytest.approx(TEXT_WIDTH) for part in parts)


def test_names_cannot_leave_the_folder(pages):
    assert list(pages.frames) == ["tables/small.csv", "tables/wide.csv", "tables/none.csv"]


def test_figures_drawn_together_equal_those_drawn_alone():
    figures = [figure(slope) for slope in range(6)]
    assert draw_all(figures, 40) == [draw_all([each], 40)[0] for each in figures]


def test_a_legend_wider_than_the_page_is_not_cut():
    def draw():
        drawing, (axes,) = panels()
        axes.plot([0, 1], label="a long name " * 15)
        drawing.legend(loc="outside lower center")
        return drawing

    assert draw_all([Figure("wide", "Wide", draw)], 40)[0].width > 8
