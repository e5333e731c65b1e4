"""One self-contained HTML file, without scripts."""

from base64 import b64encode

from jinja2 import Environment, StrictUndefined

from psychoval.report.writers.pages import STATUS_COLOURS, Pages, template


def write(pages: Pages) -> bytes:
    environment = Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    page = environment.from_string(template("report.html"))
    return page.render(pages=pages, style=template("report.css"), colours=STATUS_COLOURS).encode()
