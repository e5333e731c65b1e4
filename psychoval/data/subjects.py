"""Patients' identifiers, which may be spelled in another letter case or without their leading zeros."""

import re
from collections.abc import Iterable

import pandas as pd

from psychoval.data.levels import column_key, label

SUBJECT = (
    r"p?id|n[or]|(u?subj|subject|pat|patient|participant|person|respondent|record)[ .]?(id|n[or]|number)?"
)
PLACE = r"(study|trial|site|cent(er|re)|cohort|clinic|hospital)[ .]?(id|n[or])?"


def names_places(column: object) -> bool:
    """Whether a column's name is that of studies or sites, which may each number their own patients."""
    return bool(re.fullmatch(PLACE, column_key(column)))


def names_subjects(column: object, declared: Iterable[object] = ()) -> bool:
    """Whether a column identifies patients, by the plan's word or by its name."""
    return column_key(column) in map(column_key, declared) or bool(re.fullmatch(SUBJECT, column_key(column)))


def coded_subjects(values: pd.Series) -> pd.Series:
    """As categories of text, so that the rows of a long file are matched by number."""
    codes, subjects = pd.factorize(values)
    subjects = subjects.map(label) if pd.api.types.is_float_dtype(subjects) else subjects
    return pd.Series(pd.Categorical.from_codes(codes, subjects.astype(str)), values.index)


def _loosely(subjects: pd.Series) -> pd.Series:
    return subjects.str.lower().str.removesuffix(".0").str.replace(r"(^|/)0+", r"\1", regex=True)


def other_spellings(keys: pd.DataFrame) -> dict[str, str]:
    """Each stray spelling's usual one. Two that both have a row for one visit are different patients."""
    spellings = pd.Series(keys["subject"].unique()).astype(str)
    alike = spellings[_loosely(spellings).duplicated(keep=False)]
    if alike.empty:
        return {}
    rows = keys[keys["subject"].isin(alike)].drop_duplicates()
    rows = rows.assign(subject=_loosely(rows["subject"]))
    alike = alike[~_loosely(alike).isin(rows["subject"][rows.duplicated()])].sort_values()
    chosen = alike.groupby(_loosely(alike)).transform("first")
    return {other: first for other, first in zip(alike, chosen, strict=True) if other != first}


def in_our_spelling(theirs: pd.Series, ours: pd.Series) -> pd.Series:
    """The subjects of a joined file, as the first file writes them."""
    known = pd.Series(ours.unique())
    if theirs.isin(known).all():
        return theirs
    unmatched = known[~known.isin(theirs)]
    strangers = theirs[~theirs.isin(known)].drop_duplicates()
    spellings = unmatched.set_axis(_loosely(unmatched))
    spellings = spellings[~spellings.index.duplicated(keep=False)]
    strangers = strangers[~_loosely(strangers).duplicated(keep=False)]
    return (
        theirs.map(_loosely(strangers).map(spellings).set_axis(strangers))
        .astype(object)
        .fillna(theirs)
        .astype(str)
    )
