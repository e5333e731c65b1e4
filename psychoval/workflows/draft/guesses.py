"""What a file seems to hold, for the draft of a plan. Nothing here is used in an analysis."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from psychoval.data.answers import MOST_CATEGORIES
from psychoval.data.levels import columns_like, fold
from psychoval.data.missing_codes import MOST_FRACTIONS, suspect_codes
from psychoval.data.privacy import numbers_the_patients
from psychoval.data.study.baseline import BASELINE
from psychoval.data.study.layouts import LAYOUTS, layout_columns
from psychoval.data.subjects import names_subjects
from psychoval.data.values import one_spelling

VISIT = r"a?visit([ _.]?(name|n|num|no))?|time[ _.]?(point)?|week|month|wave|occasion|period|assessment"
ANCHOR = r".*(pgi|cgi|cibic|anchor|global|success|transition).*"
ARM = r"arm|a?trt\w*|treatment|therapy|group"
ITEM = r"(item|question)[ _.]?(id|code|name|n[or]|number)?|param(eter|cd)?|variable|name"
VALUE = r"value|answer|resp(onse)?|score|result|rating|aval"
REDCAP_FORM = r"(redcap_)?repeat[ _]instrument"
REDCAP_INSTANCE = r"(redcap_)?repeat[ _]instance"
FEWEST_NUMBERED = 8  # fewer different values may as well be an item's answers
_LIKE_A_CODE = r"[789]|(\d)\1+|9+\d"
_SENTENCE = re.compile(r"([^\W\d_]+,? ){3}")
_VISIT_IN_NAME = re.compile(
    r"(.*[ _.]|)"
    r"((?:pre|post)(?:[ -]?(?:op|test))?|baseline|base|bl|fu|follow.?up|(?:week|wk|month|visit|[wmvt]) ?\d+"
    r"|\d+ ?(?:weeks?|wks?|months?|mo|[wm]))"
    r"([ _.].*|)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Answers:
    """What one column that could be an item holds."""

    codes: tuple[int, int] | None  # the lowest and highest; None if the answers are words
    missing: tuple[int | str, ...] = ()
    words: tuple[str, ...] = ()
    fractions: bool = False


def named_like(columns: Iterable[str], pattern: str) -> list[str]:
    return [name for name in columns if re.fullmatch(pattern, fold(name))]


def guess_layout(table: pd.DataFrame) -> str | None:
    for layout in LAYOUTS:
        columns = layout_columns(table, layout)
        if layout == "nonmem":  # data of total scores have no ITEM
            del columns["item"]
        if all(columns_like(table, name) for name in columns.values()):
            return layout
    return None


def mentions_nonmem(table: pd.DataFrame) -> bool:
    """Whether DV stands in the header or, if a comment was taken for that, just under it."""
    cells = [*table.columns, *table.head(20).to_numpy().ravel()]
    return bool(re.search(r"\bdv\b", " ".join(map(str, cells)), re.IGNORECASE))


def guess_subject(table: pd.DataFrame, visit: str | None) -> str | None:
    """By its name or else, given visits, as the first whose values recur, but seldom within a visit."""
    for name, values in table.items():
        if names_subjects(name) and values.nunique() > len(table) / 50:
            return str(name)
    for name, values in table.drop(columns=visit).items() if visit else ():
        whole = not pd.api.types.is_float_dtype(values) or (values % 1 == 0).all()
        recurs = values.notna().all() and values.duplicated().mean() > 0.2
        if whole and recurs and table.duplicated([name, visit]).mean() < 0.1:
            return str(name)
    return None


def identifies(values: pd.Series, subjects: pd.Series) -> bool:
    """Whether it holds names or serial numbers. A measurement's values are rare too, but not so evenly."""
    if (count := values.nunique()) < FEWEST_NUMBERED:
        return False
    if names_subjects(values.name) and count > MOST_CATEGORIES:
        return True
    own = pd.DataFrame({"subject": subjects, "value": values}).dropna().drop_duplicates()["value"]
    if not pd.api.types.is_numeric_dtype(own):
        own = pd.Series(pd.factorize(own)[0])
    if (own % 1 != 0).any():
        return False
    # Where the subjects aren't known, a patient's number stands in as many rows as most others.
    sizes = own.value_counts()
    even = count > MOST_CATEGORIES and sizes.median() > 1 and sizes.value_counts().max() >= 0.8 * count
    return numbers_the_patients(own) or bool(even and subjects.is_unique)


def guess_patterns(columns: Iterable[str]) -> dict[str, dict[str, tuple[str, str]]]:
    """With one row a patient: by visit, the pattern and the column of each name."""
    families: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for column in columns:
        if (parts := _VISIT_IN_NAME.fullmatch(column)) and parts[3]:
            families[parts[2], parts[1] + parts[2], ""][parts[3]] = column
        elif parts and parts[1]:
            families[parts[2], "", parts[1][-1] + parts[2]][parts[1][:-1]] = column
    found: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    # One score is too few names to tell visits from items that are called m1, m2, unless there is a baseline.
    fewest = 3
    if all(len(names) < fewest for names in families.values()):
        fewest = 1 if any(re.fullmatch(BASELINE, fold(visit)) for visit, *_ in families) else fewest
    for (visit, before, after), names in families.items():
        common = re.sub(r"[^ _.]*$", "", os.path.commonprefix(list(names))) if before else ""
        for name, column in names.items() if len(names) >= fewest else ():
            found[visit].setdefault(name.removeprefix(common), (f"{before}{common}{{}}{after}", column))
    return found


def read_answers(values: pd.Series) -> Answers | None:
    """None if the column can't be an item."""
    counts = values.value_counts()
    if not 1 < len(counts) <= 3 * MOST_CATEGORIES:
        return None
    numbers = pd.to_numeric(counts.index.to_series(), errors="coerce").astype(float)
    if numbers.isna().all():
        words = sorted(one_spelling(values).dropna().unique())
        return Answers(None, words=tuple(words)) if len(words) <= 11 else None
    fractions = numbers.notna() & (numbers % 1 != 0)
    codes = sorted(int(code) for code in numbers[numbers % 1 == 0])
    missing: list[int | str] = list(counts.index[numbers.isna()])
    if len(codes) > 2:
        suspects = suspect_codes(pd.to_numeric(values, errors="coerce"), kind="rating")
        suspects += codes_apart(codes)
        if len(rest := [code for code in codes if code not in suspects]) >= 2:
            missing, codes = [*missing, *(code for code in codes if code in suspects)], rest
    if (
        len(codes) < 2
        or codes[-1] - codes[0] >= MOST_CATEGORIES
        or counts[fractions].sum() > MOST_FRACTIONS * counts.sum()
    ):
        return None
    return Answers((codes[0], codes[-1]), tuple(missing), fractions=bool(fractions.any()))


def codes_apart(codes: Sequence[int]) -> list[int]:
    """The codes beyond a gap that may mean no answer. A draft can doubt more of them than a run does."""
    gaps = [place for place in range(1, len(codes)) if codes[place] - codes[place - 1] > 1]
    low = max((place for place in gaps if codes[place - 1] < 0 <= codes[place]), default=0)
    tops = (place for place in gaps if all(re.fullmatch(_LIKE_A_CODE, str(code)) for code in codes[place:]))
    return [*codes[:low], *codes[next(tops, len(codes)) :]]


def possible_items(columns: pd.DataFrame) -> dict[str, Answers]:
    return {name: answers for name in columns if (answers := read_answers(columns[name]))}


def item_codes(columns: pd.DataFrame, items: Mapping[str, Answers]) -> pd.DataFrame:
    """The answers of the items that are in numbers, without any missing code."""
    spans = {name: answers.codes for name, answers in items.items() if answers.codes}
    numbers = {name: pd.to_numeric(columns[name], errors="coerce") for name in spans}
    return pd.DataFrame({name: own.where(own.between(*spans[name])) for name, own in numbers.items()})


def without_total(columns: pd.DataFrame, candidates: Mapping[str, Answers]) -> list[str]:
    """The names, but for one that is the sum of the others."""
    complete = item_codes(columns, {name: candidates[name] for name in columns}).dropna()
    if complete.shape[1] < 3:
        return list(columns)
    is_total = complete.eq(complete.sum(axis=1) / 2, axis=0)[complete.any(axis=1)].mean() > 0.9
    return [name for name in columns if not is_total.get(name)]


def item_sets(candidates: dict[str, Answers]) -> list[list[str]]:
    """Sets of columns whose names start alike, or else whose answers are alike; the likeliest first."""
    by_name: dict[str, list[str]] = defaultdict(list)
    by_answers: dict[object, list[str]] = defaultdict(list)
    for name, answers in candidates.items():
        if not _SENTENCE.match(name):  # 'Do you' and 'Are you' start the items of one questionnaire
            by_name[re.split(r"[\d_. ]", fold(name))[0]].append(name)
        by_answers[answers.codes or tuple(map(fold, answers.words))].append(name)
    named = [names for names in by_name.values() if len(names) > 2]
    # Alike answers count for less without alike names, and least in binary columns, which are often flags.
    ranked = [
        (max(3.0, Counter(candidates[n].codes for n in names).most_common(1)[0][1]), names) for names in named
    ]
    ranked += [
        (len(names) / (2 if key in [(0, 1), (1, 2)] else 1.5), names) for key, names in by_answers.items()
    ]
    sets: list[list[str]] = []
    for _, names in sorted(ranked, key=lambda entry: -entry[0]):
        if len(names) > 1 and not any(set(names) & set(other) for other in sets):
            sets.append(names)
    return sets


def against_the_rest(items: pd.DataFrame) -> list[str]:
    """The items that load against most others on the first principal component."""
    standard = ((items - items.mean()) / items.std()).fillna(0).to_numpy(float)
    lengths = np.linalg.norm(standard, axis=0).clip(1e-12)
    values, vectors = np.linalg.eigh(standard.T @ standard / np.outer(lengths, lengths))
    loadings = vectors[:, -1] * np.sqrt(values[-1])
    return list(items.columns[loadings * np.sign(np.median(loadings)) < -0.2])
