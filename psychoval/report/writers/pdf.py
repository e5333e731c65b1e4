"""PDF with bookmarks, typeset by Typst. The report reaches it as JSON, so no text is ever markup."""

import json
from dataclasses import asdict

import typst

from psychoval.report.writers.grids import PADDING, SHORT_TABLE
from psychoval.report.writers.pages import ALERT, GREY, INK, RULE, STATUS_COLOURS, Pages, template
from psychoval.whole_files import scratch_folder


def write(pages: Pages) -> bytes:
    with scratch_folder() as folder:
        elements = [asdict(element) for element in pages.elements]
        for element in elements:
            for grid in element.get("grids", ()):
                grid["short"] = sum(grid["lines"]) <= SHORT_TABLE
            if picture := element.get("picture"):
                (folder / f"{element['anchor']}.png").write_bytes(picture.pop("png"))
        report = {
            "title": pages.title,
            "study": pages.study,
            "facts": pages.facts,
            "elements": elements,
            "lists_last": pages.lists_last,
            "padding": PADDING,
            "colours": {"ink": INK, "rule": RULE, "grey": GREY, "alert": ALERT},
            "statuses": STATUS_COLOURS,
        }
        (folder / "report.json").write_text(json.dumps(report), encoding="utf-8")
        (folder / "report.typ").write_text(template("report.typ"), encoding="utf-8")
        return typst.compile(str(folder / "report.typ"))
