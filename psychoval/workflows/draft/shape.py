"""The draft's lines on how a file's rows become subjects and visits."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from psychoval.data.levels import column_key, columns_like, find_column, label, matches, relabel
from psychoval.data.plans.yaml_data import BLANK
from psychoval.data.privacy import MOST_SINGLED_OUT, patients_by_value, singles_out
from psychoval.data.study import layouts
from psychoval.data.study.baseline import baseline_or_first, find_baseline
from psychoval.data.study.visits import order_visits, time_order, visit_numbers
from psychoval.data.subjects import names_places
from psychoval.data.values import one_spelling
from psychoval.errors import PlanError, listing
from psychoval.workflows.draft import guesses
from psychoval.workflows.draft.guesses import named_like
from psychoval.workflows.draft.words import word, words

FIRST = "{keep: first, by: DATE}"
NAME_VISIT = (
    "name the 'visit' column in place of this line; if each row is another patient, remove 'subject' too"
)
NAME_ITEM = "With one row an item, name the 'item' and 'value' columns instead"
REDCAP_ARM = r"(?i)_arm_\d+[a-z]?$| \(arm \d+.*\)$"


@dataclass(frozen=True, eq=False)
class Shape:
    """`columns` has about one row a visit, and no identifier. `subjects` tells whose each row is."""

    lines: Sequence[str]
    baseline: str  # the plan's line, if any
    columns: pd.DataFrame
    subjects: pd.Series
    no_items: Sequence[str] = ()  # the columns that the file itself marks as something else
    derived: Sequence[str] = ()


def find_shape(table: pd.DataFrame) -> Shape:
    about, table.attrs = table.attrs, {}
    layout = guesses.guess_layout(table)
    shape = _standard(table, layout, about) if layout else _plain(table, about)
    hidden = [name for name, values in shape.columns.items() if guesses.identifies(values, shape.subjects)]
    return replace(shape, columns=shape.columns.drop(columns=hidden))


def _standard(table: pd.DataFrame, layout: str, about: dict) -> Shape:
    names = layouts.layout_columns(table, layout).values()
    found = [find_column(table, name) if columns_like(table, name) else "" for name in names]
    subject, visit, item, value = found
    rows = "one row an item" if item else "one row a visit"
    lines = [f"layout: {layout}  # GUESS: {rows}, by {listing(filter(None, found))}"]
    if commented := about.get("commented"):
        lines.append(f"# Records that are commented out, and left out: {commented:,}. See 'ignore'.")
    for unobserved, _ in [*layouts.imputed(table), *(layouts.events(table) if layout == "nonmem" else ())]:
        table = table[~unobserved[table.index]]
    flags, table = _flagged_for_analysis(table)
    visits, baseline, table = _visits(table, subject, visit, about)
    lines += [*flags, *visits]
    if item:
        return _by_item(table, [subject, visit], item, value, lines, baseline)
    lines += _repeats(table, [subject, visit], FIRST)
    return Shape(lines, baseline, table.drop(columns=[subject, visit]), table[subject], list(table))


def _flagged_for_analysis(table: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    """Many sponsors flag a baseline record by ABLFL alone."""
    analysed, first = ([*columns_like(table, name), None][0] for name in ("ANL01FL", "ABLFL"))
    if analysed is None or not (kept := matches(table[analysed], ["Y"])).any():
        return [], table
    if first and ((at_baseline := matches(table[first], ["Y"])) & ~kept).any():
        rule = f"where_any: {{{word(analysed)}: Y, {word(first)}: Y}}"
        return [f"{rule}  # GUESS: the records flagged for analysis or as baseline"], table[
            kept | at_baseline
        ]
    return [f"where: {{{word(analysed)}: Y}}  # GUESS: the records flagged for analysis"], table[kept]


def _plain(table: pd.DataFrame, about: dict) -> Shape:
    bookkeeping = about.get("bookkeeping", [])
    own = table.drop(columns=bookkeeping)
    visit = about.get("visit") or next(iter(named_like(own, guesses.VISIT)), None)
    forms, table = _one_form(table, own) if about.get("export") == "REDCap" else ([], table)
    subject = about.get("subject")
    if about.get("export") != "REDCap" and (visit or not subject):  # a response's own number joins no visits
        subject = guesses.guess_subject(own, visit) or subject
    if subject and not visit and table[subject].duplicated().any():
        visit = next(iter(named_like(table, guesses.REDCAP_INSTANCE)), None)
    lines = [f"# An export of {about['export']}."] if "export" in about else []
    if subject:
        lines.append(f"subject: {word(subject)}  # GUESS")
    else:
        lines.append(
            f"subject: {BLANK}  # the column that identifies a patient" if visit else "# subject: COLUMN"
        )
    lines, baseline = lines + forms, ""
    if visit:
        visits, baseline, table = _visits(table, subject, visit, about)
        lines += [f"visit: {word(visit)}  # GUESS from its name", *visits]
    keys = [name for name in (subject, visit) if name]
    table = table.drop(columns=[name for name in bookkeeping if name not in keys])
    subjects = table[subject] if subject else table.index.to_series()
    if subject:
        if (values := named_like(table, guesses.VALUE)) and table.duplicated(keys).mean() >= 0.5:
            for item in named_like(table, guesses.ITEM):
                if not singles_out(table[item], subjects):
                    lines += [
                        f"item: {word(item)}  # GUESS: one row an item",
                        f"value: {word(values[0])}  # GUESS",
                    ]
                    return _by_item(table, keys, item, values[0], lines, baseline)
        lines += _repeats(table, keys, f"{FIRST if visit else NAME_VISIT}. {NAME_ITEM}")
    shape = Shape(lines, baseline, table.drop(columns=keys), subjects)
    return shape if visit else _by_pattern(shape)


def _one_form(table: pd.DataFrame, own: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    """REDCap gives each repeating form rows of its own. Those that hold the questionnaire are kept."""
    for column in named_like(table, guesses.REDCAP_FORM):
        forms = table[column].astype(object).fillna("")
        if forms.nunique() > 1 and (sets := guesses.item_sets(guesses.possible_items(own))):
            form = own[sets[0]].count(axis=1).groupby(forms).sum().idxmax()
            line = f"where: {{{word(column)}: {word(form)}}}  # GUESS: the rows that hold the items"
            return [line], table[forms == form]
    return [], table


def _by_pattern(shape: Shape) -> Shape:
    """With one row a patient and columns for each visit, the visits go under each other."""
    if len(by_visit := guesses.guess_patterns(shape.columns)) < 2:
        return shape
    order = time_order(list(by_visit))
    lines = [
        *shape.lines,
        "patterns:  # GUESS: one row a patient, with columns for each visit",
        *(f"  {word(v)}: {words(dict.fromkeys(p for p, _ in by_visit[v].values()))}" for v in by_visit),
        _visit_line(order, by_visit),
    ]
    renamings = [{column: name for name, (_, column) in names.items()} for names in by_visit.values()]
    parts = [shape.columns[list(renaming)].rename(columns=renaming) for renaming in renamings]
    parts.append(shape.columns.drop(columns=[column for renaming in renamings for column in renaming]))
    columns = pd.concat(parts, ignore_index=True)
    subjects = pd.Series(np.tile(pd.factorize(shape.subjects)[0], len(parts)))
    return Shape(lines, _baseline_line(order, list(by_visit)), columns, subjects)


def _by_item(
    table: pd.DataFrame, keys: list[str], item: str, value: str, lines: list[str], baseline: str
) -> Shape:
    """A column for each item code, and the other columns that describe a patient or a patient's visit."""
    table = table.dropna(subset=[*keys, item])
    worked_out = layouts.derived(table)
    answered = table[item].isin(table[item][~worked_out].unique())
    table = table[~(worked_out & answered)]
    lines = lines + _repeats(table, [*keys, item], FIRST)
    record = table.groupby(keys, observed=True).ngroup()
    values = table[value].mask(layouts.not_done(table))
    wide = values.groupby([record, table[item]], observed=True).first().unstack().rename(columns=label)
    taken = set(map(column_key, [*keys, item, value, *wide]))
    beside = [
        name
        for name, column in table.items()
        if column_key(name) not in taken
        and _one_each(column, record)
        and not (len(keys) > 1 and _one_each(column, table[keys[1]]))
    ]
    firsts = table[[keys[0], *beside]].groupby(record).first()
    derived = list(map(label, table[item][~answered[table.index]].unique()))
    return Shape(lines, baseline, wide.join(firsts[beside]), firsts[keys[0]], [*beside, *derived], derived)


def _one_each(values: pd.Series, groups: pd.Series) -> bool:
    return bool((values.groupby(groups, observed=True).nunique() <= 1).all())


def _visits(
    table: pd.DataFrame, subject: str | None, visit: str, about: dict
) -> tuple[list[str], str, pd.DataFrame]:
    """The lines of the data section, the baseline's line, and the rows of the visits that are listed."""
    table, lines = table.dropna(subset=visit), []
    labels = one_spelling(relabel(table[visit], label)).astype(object)
    if about.get("export") == "REDCap":
        events = {event: re.sub(REDCAP_ARM, "", event) for event in labels.unique()}
        if renamed := [f"  {word(old)}: {word(new)}" for old, new in events.items() if old != new]:
            lines, labels = (
                ["visit_names:  # GUESS: the events, whatever the arm", *renamed],
                labels.map(events),
            )
    subjects = table[subject] if subject else None
    if singles_out(labels, subjects):  # unscheduled visits, or else dates or exact times
        sizes = patients_by_value(labels, subjects)
        planned = labels.isin(sizes.index[sizes > MOST_SINGLED_OUT])
        if planned.mean() < 0.8:
            remedy = "most of this column's values belong to one or two patients. Name one of planned visits"
            return [f"visits: {BLANK}  # {remedy}"], "", table
        table, labels = table[planned], labels[planned]
    try:
        order = order_visits(labels, visit_numbers(table, visit, about.get("codes_in_time", {})))
    except PlanError:
        order = None
    flagged = labels[layouts.baseline_records(table)].mode()
    names = list(labels.unique())
    baseline = _baseline_line(order, names, flagged.iloc[0] if len(flagged) else None)
    return [*lines, _visit_line(order, names)], baseline, table.assign(**{visit: labels})


def _visit_line(order: list[str] | None, names: Iterable[str]) -> str:
    if order:
        return f"visits: {words(order)}  # GUESS: the time order. Remove any that you don't need"
    return f"visits: {BLANK}  # a list in time order, from: {listing(map(word, names), 40)}"


def _baseline_line(order: list[str] | None, names: list[str], flagged: str | None = None) -> str:
    try:
        found = baseline_or_first(order, flagged) if order else find_baseline(names, flagged=flagged)
    except PlanError:
        return f"baseline: {BLANK}  # the visit from which change is measured"
    return f"baseline: {word(found)}  # GUESS" if found and len(names) > 1 else ""


def _repeats(table: pd.DataFrame, keys: list[str], remedy: str) -> list[str]:
    if repeats := int(table.duplicated(keys).sum()):
        for place in filter(names_places, table):
            if place not in keys and table.duplicated([*keys, place]).sum() < repeats / 2:
                line = f"subject_within: {word(place)}  # GUESS: each seems to number its own patients"
                return [line, *_repeats(table.dropna(subset=keys), [place, *keys], remedy)]
        return [f"repeats: {BLANK}  # rows with another's {', '.join(keys)} ({repeats:,}): {remedy}"]
    return []
