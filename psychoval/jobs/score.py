"""`psychoval score`: each row of a data file, scored on a bank."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from psychoval.data.answers import read_scores
from psychoval.data.levels import columns_like, find_column, level_key
from psychoval.data.tables import read_rows
from psychoval.errors import DataError, PlanError, listing
from psychoval.irt.bank import Bank
from psychoval.irt.bank_files import read_bank
from psychoval.irt.scores import score


def score_file(
    bank_file: Path,
    data_file: Path,
    keep: Sequence[str] = (),
    subscale: str | None = None,
    short_form: bool = False,
    missing: Sequence[str] = (),
    lowest_code: int | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """The columns in `keep` (by default all but the items), then answered, sum, theta and se."""
    whole = read_bank(bank_file, lowest_code=lowest_code)
    bank = whole if subscale is None else whole.subscale(subscale)
    table = read_rows(data_file, sheet, as_text=keep)
    present = [name for name in bank.names if columns_like(table, name)]
    if absent := [name for name in bank.names if name not in present]:
        if not (short_form and present):
            remedy = "Add --short-form to score the items that it has." if present else "Name its columns so."
            raise DataError(f"{data_file} has no column for the bank's items {listing(absent)}. {remedy}")
        bank = bank.select(present)
    bank = _with_missing_codes(bank, missing)
    try:
        item_scores = read_scores(table, bank.items)
    except DataError as error:
        advice = (
            "Here, give missing codes with --missing, and a published bank's first code with --lowest-code."
        )
        raise DataError(f"{data_file}: {error} {advice}") from None
    counts = {
        "answered": (~np.isnan(item_scores)).sum(axis=1),
        "sum": pd.array(item_scores.sum(axis=1), "Int64"),
    }
    scores = pd.DataFrame(counts, table.index).join(score(bank, table))
    items = {column for name in whole.names for column in columns_like(table, name)}
    kept = table[
        [find_column(table, name, data_file) for name in keep] or [c for c in table if c not in items]
    ]
    # Whole numbers with blanks among them are read as floats, and would be written as 3.0.
    kept = kept.convert_dtypes()
    return pd.concat([kept.rename(columns={name: f"{name} (input)" for name in scores}), scores], axis=1)


def _with_missing_codes(bank: Bank, codes: Sequence[str]) -> Bank:
    for item in bank.items:
        if both := [code for code in codes if level_key(code) in map(str, item.codes)]:
            raise PlanError(f"{both[0]} is a category of '{item.name}', so it can't be a missing code.")
    return replace(
        bank, items=tuple(replace(item, missing_codes=(*item.missing_codes, *codes)) for item in bank.items)
    )
