"""`psychoval qualify`: the installed package against stored answers from R."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from psychoval.jobs.output import Destination
from psychoval.report.qualification import qualification_report
from psychoval.study.qualification import Qualification, run_qualification
from psychoval.study.qualification.checks import STORED, stored_text
from psychoval.study.record import make_record


def qualify(out: str | Path, formats: str | Iterable[str] = "html") -> Qualification:
    """The report is written whether or not the installation passes."""
    destination = Destination(out, formats, command="qualify")
    results, record = run_qualification(), make_record("qualify")
    files = {"values.csv": results.values} | {f"reference/{name}": stored_text(name) for name in STORED}
    destination.write(qualification_report(results, record), results, record, files)
    return results


def rerun(plan: Path | None, inputs: dict[str, Path], options: dict[str, Any], out: Path) -> None:
    qualify(out)
