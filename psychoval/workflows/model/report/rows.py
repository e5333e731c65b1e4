"""Which visits and patients each fit used, and why it left out the others."""

import pandas as pd

from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import count
from psychoval.report.prose import counted
from psychoval.runs.record_section import accounting_table
from psychoval.workflows.model.checks import adjusts_for_baseline
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.data import ModelData
from psychoval.workflows.model.report.columns import MODEL
from psychoval.workflows.model.runs import Run


def rows_used(results: ModelComparison) -> list[Block]:
    data = results.data
    steps = [_for_the_models(data)] if len(data.steps) > 2 else []  # more than the first and the last
    return [_of_the_files(data), *steps, _by_model(results)]


def _of_the_files(data: ModelData) -> Table:
    """A row that the reader keeps may still lack a score, so it is not yet called used."""
    table = accounting_table(data.study.accounting)
    printed = table.frame.replace({"rows": {"Used": "Kept"}})
    return Table(table.name, table.title, table.frame, table.columns, "", "", table.footnotes, printed)


def _for_the_models(data: ModelData) -> Table:
    frame = pd.DataFrame(data.steps, columns=["step", "visits", "patients"])
    columns = [
        Column("step", "Step", "text"),
        Column("visits", "Visits", "count"),
        Column("patients", "Patients", "count"),
    ]
    footnote = "A visit is left out for the first reason that applies, and a patient once no visit remains."
    return Table("visits_used", "Visits given to the models", frame, columns, footnotes=[footnote])


def _by_model(results: ModelComparison) -> Table:
    rows = [
        (run.model.label, run.fit.n_subjects, run.fit.nobs, _left_out(run, results.data))
        for run in results.runs
    ]
    frame = pd.DataFrame(rows, columns=["model", "patients", "visits", "not_fitted"])
    columns = [
        MODEL,
        Column("patients", "Patients", "count"),
        Column("visits", "Visits fitted", "count"),
        Column("not_fitted", "Visits not fitted", "result"),
    ]
    given = results.data.frame
    finding = (
        f"The models were given {counted(len(given), 'visit')} of "
        f"{counted(given['subject'].nunique(), 'patient')}."
    )
    return Table("rows_by_model", "Patients and visits in each fit", frame, columns, finding)


def _left_out(run: Run, data: ModelData) -> str:
    rows, used = data.frame, run.fit.records.frame.index
    kind, reasons = run.model.kind, {}
    if kind.uses_totals:
        reasons["without a total"] = rows[data.roles.score].isna()
    if adjusts_for_baseline(run.model) and data.baseline:
        at_baseline = rows["visit"] == data.baseline
        is_fitted = rows["subject"].isin(rows.loc[used, "subject"])
        reasons |= {
            "before baseline": rows["visit"] < data.baseline,
            "at baseline, which serves as a covariate": at_baseline & is_fitted,
            "in patients with no score after baseline": at_baseline,
            "in patients with no baseline score": ~is_fitted,
        }
    other = "without item answers" if kind.uses_items else "without a value that it needs"
    reasons[other] = pd.Series(True, rows.index)
    counts = pd.DataFrame(reasons)[~rows.index.isin(used)].idxmax(axis=1).value_counts(sort=False)
    return "; ".join(f"{count(n)} {reason}" for reason, n in counts.items()) or "None"
