"""The draft of a validation plan, from a data file."""

import os
from pathlib import Path

import pandas as pd

from psychoval.data.plans.base import FORMAT_VERSION
from psychoval.data.plans.yaml_data import BLANK
from psychoval.data.readers.nonmem import ANY_COMMENT
from psychoval.data.readers.tables import read_table
from psychoval.errors import DataError
from psychoval.whole_files import write_new
from psychoval.workflows.draft import guesses
from psychoval.workflows.draft.columns import declarations, examples
from psychoval.workflows.draft.instrument import find_items, instrument_lines
from psychoval.workflows.draft.shape import find_shape
from psychoval.workflows.draft.words import indented, word

OPENING = f"""\
# A draft. Check each line marked GUESS, and replace each {BLANK}: the plan won't run before that.
# Then: psychoval validate PLAN
version: {FORMAT_VERSION}"""
PURPOSE = (
    "# The report opens with these three, in your own words:",
    "# concept: what the instrument is meant to measure",
    "# context_of_use: in whom, where and for what its scores will be used",
    "# objectives: [what this validation sets out to show]",
)
LONGEST_SET_DECLARED = 6  # more like columns than this are another questionnaire, and no measures


def draft_plan(
    data: str | Path, out: str | Path | None = None, sheet: str | None = None, encoding: str | None = None
) -> str:
    """Draft a validation plan, with each guess marked and no patient's identifier.

    Parameters
    ----------
    data : str or Path
        The questionnaire's file.
    out : str or Path, optional
        Where to write the draft too, but never over another file.
    sheet : str, optional
        The sheet of a workbook, the member of a transport file, or the file in a zip archive.
    encoding : str, optional
        The encoding of the file's text.

    Returns
    -------
    str
        The text of the draft.

    Examples
    --------
    >>> import psychoval as pv
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     pv.demo_trial().to_csv(Path(folder, "trial.csv"), index=False)
    ...     plan = pv.draft_plan(Path(folder, "trial.csv"))
    >>> "subject: subject" in plan
    True
    """
    table, file = _read(data, sheet, encoding), Path(data)
    if not file.is_absolute():
        file = Path(os.path.relpath(file.resolve(), Path(out or "plan").resolve().parent))
    source = {"file": file.as_posix(), "sheet": sheet, "encoding": encoding}
    notes = [f"# {' '.join(note.split())}" for note in table.attrs["notes"]]
    shape = find_shape(table)
    items, other_sets = find_items(shape)
    others = shape.columns.drop(columns=list(items))
    questionnaires = [name for names in other_sets if len(names) > LONGEST_SET_DECLARED for name in names]
    lines = [
        OPENING,
        f"study: {word(file.name.split('.')[0])}",
        *PURPOSE,
        "",
        "data:",
        *indented(f"{key}: {word(value)}" for key, value in source.items() if value),
        *indented([*notes, *shape.lines]),
        *indented(declarations(others.drop(columns=questionnaires), shape.subjects)),
        *(["", shape.baseline] if shape.baseline else []),
        "",
        "instrument:",
        *indented(instrument_lines(items, other_sets, shape)),
        "",
        *examples(others),
    ]
    text = "\n".join(lines) + "\n"
    if out:
        write_new(Path(out), text.encode())
    return text


def _read(data: str | Path, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    """NONMEM's data are read without their comments, which may also hide the header or break the table."""
    try:
        table: pd.DataFrame | DataError = read_table(data, sheet, encoding=encoding)
    except DataError as error:
        table = error
    if isinstance(table, DataError) or guesses.mentions_nonmem(table):
        try:
            records = read_table(data, sheet, encoding=encoding, ignore=ANY_COMMENT)
            if guesses.guess_layout(records) == "nonmem":
                return records
        except DataError:
            pass
    if isinstance(table, DataError):
        raise table
    return table
