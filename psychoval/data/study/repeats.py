"""Repeated records: one is chosen by the plan's rule, or the run stops. They are never averaged."""

from collections.abc import Sequence

import pandas as pd

from psychoval.data.levels import fold, label
from psychoval.data.study.rows import Rows
from psychoval.data.subjects import names_places
from psychoval.errors import DataError

RATER, READING = " rater", " reading"  # keys; no column of a file starts with a space


def settle_repeats(rows: Rows, visits: Sequence[str], answered: pd.Series | None = None) -> None:
    """Leave one row for each value of `rows.keys`. A row that is `answered` goes before one that is not."""
    keys = list(rows.keys)
    repeated = rows.keys[rows.keys.duplicated(keep=False)]
    if repeated.empty:
        return
    rule = rows.plan.repeats
    if rule is None:
        remedy = "Correct the file, or choose with 'data: repeats', such as {keep: first, by: DATE}"
        if not rows.has_visits:
            remedy = (
                "If these are visits, name their column under 'visit'. "
                "If each row is another patient, leave out 'subject'. Otherwise correct the file"
            )
        if not rows.plan.subject_within and (places := [name for name in rows.table if names_places(name)]):
            remedy += f". If each {places[0]} numbers its own patients, add 'subject_within: {places[0]}'"
        if RATER in keys and READING not in keys:
            remedy += ". If a rater read a patient again, number the readings in 'data: raters: reading'"
        elif RATER not in keys and any("rater" in fold(name) for name in rows.table):
            remedy += ". If these are several raters' ratings, name their column under 'data: raters'"
        raise _refusal(rows, repeated, visits, remedy)
    ranks = {f"rank {k}": _sortable(rows, name, repeated.index) for k, name in enumerate(rule.by)}
    ranks = ranks or {"rank": repeated.index.to_series()}
    candidates = repeated.assign(answered=True if answered is None else answered, **ranks)
    order = ["answered", *ranks]
    candidates = candidates.sort_values(order, ascending=[False, *[rule.keep == "first"] * len(ranks)])
    chosen = ~candidates.duplicated(keys)
    if (chosen & candidates.duplicated(keep=False)).any():
        tied = candidates[candidates.duplicated(keep=False)]
        remedy = f"They tie on {', '.join(rule.by)}: add a column that parts them to 'repeats: by'"
        raise _refusal(rows, tied[keys].sort_index(), visits, remedy)
    basis = f"by {', '.join(rule.by)}" if rule.by else "in the file"
    reason = f"a repeat (the {rule.keep} {basis} is used)"
    rows.leave_out(rows.keys.index.isin(candidates.index[~chosen]), reason)


def _sortable(rows: Rows, name: str, index: pd.Index) -> pd.Series:
    values = rows.table.loc[index, rows.find(name)]
    if pd.api.types.is_numeric_dtype(values):
        return values
    dates = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True)
    if (unread := dates.isna() & values.notna()).any():
        raise DataError(
            f"{rows.source}, row {unread.idxmax()}: '{values[unread].iloc[0]}' in {name} can't order "
            "repeats. It needs numbers, or dates written as 2024-12-31."
        )
    return dates


def _refusal(rows: Rows, repeated: pd.DataFrame, visits: Sequence[str], remedy: str) -> DataError:
    distinct = repeated.drop_duplicates()
    lines = []
    for record in distinct.head(10).to_dict("records"):
        numbers = repeated.index[(repeated == pd.Series(record)).all(axis=1)]
        if "visit" in record and rows.has_visits:
            record["visit"] = visits[record["visit"]]
        else:
            record.pop("visit", None)
        what = ", ".join(f"{key.strip()} {label(value)}" for key, value in record.items())
        lines.append(f"  {what}: rows {', '.join(map(str, numbers[:6]))}")
    more = [f"  and {len(distinct) - 10:,} more"] if len(distinct) > 10 else []
    return DataError("\n".join([f"{rows.source} has more than one row for:", *lines, *more, f"{remedy}."]))
