"""The sources of the methods that a validation ran. A test holds references.csv to the bibliography."""

import csv
from importlib.resources import files

from psychoval.report.document import References, Section
from psychoval.workflows.validate.study import Validation

CRITERIA = "Prinsen 2018"


def known_references() -> dict[str, dict[str, str]]:
    """By first author and year: the `method` and its `source`."""
    lines = files(__package__).joinpath("references.csv").read_text(encoding="utf-8").splitlines()
    return {row["key"]: row for row in csv.DictReader(lines)}


def references_section(validation: Validation) -> Section:
    scope, known, keys = validation.populations[0], known_references(), {CRITERIA}
    for result in validation.results():
        keys |= {*filter(None, result.cites.split(", ")), *result.sources(scope)}
    entries = [f"{known[key]['source']}. [{known[key]['method']}]" for key in sorted(keys, key=str.casefold)]
    return Section("References", [References(entries)])
