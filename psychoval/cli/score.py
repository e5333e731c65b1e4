from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def command(
    bank: Annotated[
        Path, Argument(metavar="BANK", help="bank.json, or a file of published item parameters.")
    ],
    data: Annotated[Path, Argument(metavar="DATA", help="A table with a column for each item.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new CSV file. By default the scores are printed.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to copy; by default, all but the items.")
    ] = None,
    subscale: Annotated[str | None, Option(help="Score only this subscale's items.")] = None,
    short_form: Annotated[
        bool, Option("--short-form", help="The data hold only some of the bank's items.")
    ] = False,
    missing: Annotated[list[str] | None, Option(metavar="CODE", help="A value that means no answer.")] = None,
    lowest_code: Annotated[
        int | None, Option(help="The code of each item's lowest answer, if the bank's file doesn't give it.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
) -> None:
    """Score each row of a table on a bank: the sum, and theta with its standard error."""
    from psychoval.errors import PlanError
    from psychoval.jobs.output import csv_text
    from psychoval.jobs.score import score_file

    if out and out.exists():
        raise PlanError(f"{out} exists already. Remove it, or choose another --out.")
    scores = score_file(bank, data, keep or (), subscale, short_form, missing or (), lowest_code, sheet)
    if out is None:
        echo(csv_text(scores), nl=False)
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(csv_text(scores).encode())
    echo(f"Wrote {out}: {scores['answered'].gt(0).sum():,} of {len(scores):,} rows have a score")
