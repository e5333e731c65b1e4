"""The parts of a report that trace its numbers to their sources."""

from collections.abc import Callable

import pandas as pd

from psychoval.report.document import Block, Column, Listing, Paragraph, Section, Table
from psychoval.report.numbers import count
from psychoval.runs.plan_listing import plan_text
from psychoval.runs.record import Record

RECORD_TITLE = "Record of the run"


def accounting_table(accounting: pd.DataFrame) -> Table:
    first = accounting[accounting["file"] == accounting["file"].iloc[0]]["n"]
    several = accounting["file"].nunique() > 1
    used = "all" if first.iloc[-1] == first.iloc[0] else count(first.iloc[-1])
    columns = [Column("file", "File", "text")] if several else []
    return Table(
        "rows_read",
        "What became of each row read",
        accounting,
        [*columns, Column("rows", "Rows", "text"), Column("n", "n", "count")],
        f"Of the {count(first.iloc[0])} rows in the {'first ' * several}file, {used} were used.",
        footnotes=["A row that is left out is counted once, under the first reason that applies."],
    )


def record_section(record: Record, singles_out: Callable[[str], bool] = lambda column: True) -> Section:
    """Build the appendix that lists a run's fits, inputs, software and plan.

    Parameters
    ----------
    record
        Of the run.
    singles_out
        Whether the values that the plan lists for a column must be withheld. By default all are.

    Returns
    -------
    Section
        The record of the run.
    """
    blocks: list[Block] = [_convergence(record)] if record.convergence else []
    given = ({"plan": record.plan} if record.plan else {}) | dict(record.inputs)
    if given:
        lines = [
            f"{name}: {source.path.name if source.path else 'passed in memory'}\n  SHA-256 {source.sha256}"
            for name, source in given.items()
        ]
        blocks.append(Section("Inputs", [Listing("\n".join(lines))]))
    settings = {"Versions": record.versions}
    settings |= {f"Versions on workers ({k})": own for k, own in enumerate(record.workers, 1)}
    settings |= {"Seeds": record.seeds, "Options": record.options}
    stated = {
        kind: ", ".join(f"{name} {value}" for name, value in values.items() if value is not None)
        for kind, values in settings.items()
    }
    blocks.append(
        Section("Software", [Paragraph(f"{kind}: {text}.") for kind, text in stated.items() if text])
    )
    if record.plan_data:
        blocks.append(Section("Plan", [Listing(plan_text(record.plan_data, singles_out))]))
    return Section(RECORD_TITLE, blocks)


def _convergence(record: Record) -> Table:
    frame = pd.DataFrame(list(record.convergence), columns=["fit", "converged", "detail"])
    finding = f"Of the {len(frame)} fits, {frame['converged'].sum() or 'none'} converged."
    if frame["converged"].all():
        finding = "Every fit converged."
    columns = [Column("fit", "Fit", "text"), Column("converged", "Converged", "result")]
    columns += [Column("detail", "Detail", "result")] if frame["detail"].any() else []
    return Table("convergence", "Convergence of each fit", frame, columns, finding)
