"""The rows of one file on their way into a study, with an account of each one that is left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.levels import column_key, columns_like, find_column, label, level_key, relabel
from psychoval.data.privacy import WITHHELD, singles_out
from psychoval.data.readers.cells import Codes
from psychoval.data.readers.labels import FileLabels
from psychoval.data.readers.nonmem import ANY_COMMENT
from psychoval.data.readers.tables import read_rows
from psychoval.data.study import layouts
from psychoval.data.study.selection import selected, selected_subjects
from psychoval.data.study.source import Source
from psychoval.data.study.visits import visit_numbers, visit_positions
from psychoval.data.subjects import coded_subjects, other_spellings
from psychoval.data.values import one_spelling
from psychoval.errors import DataError, listing

ONLY_VISIT = "Baseline"


class Rows:
    """`table` is what remains of the file; `keys` has each row's subject and visit. Both go by row number."""

    def __init__(
        self, plan: Source, given: Path | pd.DataFrame, main: Source, codes: Sequence[str] = ()
    ) -> None:
        """`codes` are the columns that select or group, by the plan's names."""
        self.plan = plan
        subject = plan.column_of("subject") or main.column_of("subject")
        places = (plan if plan.column_of("subject") else main).subject_within
        as_text = Codes(
            always=[subject] if subject else [], if_distinct=[*map(plan.file_name_of, codes), *places]
        )
        self.source: object = given if isinstance(given, Path) else "the data"
        ignore = (plan.ignore or ANY_COMMENT) if plan.layout == "nonmem" else None
        self.table = read_rows(given, plan.sheet, as_text, encoding=plan.encoding, ignore=ignore)
        attributes, self.table.attrs = self.table.attrs, {}
        self.notes: list[str] = list(attributes.get("notes", ()))
        self.decimal_mark = attributes.get("decimal_mark")
        self.codes_in_time = attributes.get("codes_in_time", {})
        self.labels: FileLabels = attributes.get("labels") or FileLabels({})
        self.all_rows = self.table.index
        self.left_out = Counter({"commented out": attributes.get("commented", 0)})
        self.read = len(self.table) + self.left_out.total()
        self.subject_column = self.find(subject) if subject else None
        for place in reversed(places):
            self._qualify_subjects(self.find(place))
        visit = None if plan.diary else plan.column_of("visit")
        if visit is None and not (plan.diary or plan.wide_visits) and self.has(main.column_of("visit")):
            visit = main.column_of("visit")
        self.visit_column = self.find(visit) if visit else None
        self.keys = pd.DataFrame(index=self.table.index)
        # Judged before any row is left out. The keys are those of the plan's names.
        self.identifying = {
            column_key(name)
            for name in (
                *plan.where,
                *plan.where_any,
                *plan.exclude,
                *plan.may_be_absent,
                *plan.labels,
                *plan.levels,
            )
            if self.has(column := plan.file_name_of(name))
            and self._singles_out(self.table[self.find(column)])
        }

    def _qualify_subjects(self, place: str) -> None:
        """Patient 7 of site B becomes B/7."""
        column = str(self.subject_column)
        subjects, places = self.table[column], self.table[place]
        if (unplaced := subjects.notna() & places.isna()).any():
            raise DataError(
                f"{self.source}, row {unplaced.idxmax()} has no '{place}', so its subject could be any of "
                "several. Fill it in or remove the row."
            )
        parts = [relabel(values, label).astype(object) for values in (places, subjects)]
        self.table = self.table.assign(**{column: parts[0].str.cat(parts[1], sep="/")})

    def _singles_out(self, values: pd.Series) -> bool:
        return singles_out(values, self.table[self.subject_column] if self.subject_column else None)

    @property
    def has_visits(self) -> bool:
        return bool(self.visit_column or self.plan.diary or self.plan.wide_visits)

    def has(self, name: str | None) -> bool:
        return name is not None and bool(columns_like(self.table, name))

    def find(self, name: str) -> str:
        return find_column(self.table, name, self.source)

    def leave_out(self, unwanted: Any, reason: str) -> None:
        kept = ~np.asarray(unwanted, dtype=bool)
        if not kept.any():
            raise DataError(
                f"No row of {self.source} is left to analyse. The last were left out as: {reason}."
            )
        if not kept.all():
            self.left_out[reason] += int((~kept).sum())
            self.table, self.keys = self.table[kept], self.keys[kept]

    def leave_out_unobserved(self) -> None:
        for unobserved, reason in layouts.imputed(self.table):
            self.leave_out_imputed(unobserved, reason)
        if self.plan.layout == "nonmem":
            for unobserved, reason in layouts.events(self.table):
                self.leave_out(unobserved[self.table.index], reason)

    def leave_out_imputed(self, unobserved: pd.Series, reason: str) -> None:
        if self.plan.imputed == "leave_out":
            self.leave_out(unobserved, reason)
        elif unobserved.any():
            self.notes.append(f"Rows that are {reason} are kept, as the plan asks.")

    def column(self, name: str) -> pd.Series:
        """By the plan's name for it."""
        return self.table[self.find(self.plan.file_name_of(name))]

    def selected(self, name: str, levels: Sequence[Any]) -> pd.Series:
        values = self.column(name)
        if values.name != self.subject_column:
            return selected(values, levels)
        visits = self.table[self.visit_column] if self.visit_column else ONLY_VISIT
        return selected_subjects(pd.DataFrame({"subject": values, "visit": visits}), levels)

    def apply_filter(self, name: str, levels: Sequence[Any], keep: bool) -> None:
        self.leave_out(self.selected(name, levels) != keep, self.filter_reason(name, levels, keep))

    def apply_where_any(self) -> None:
        if rules := self.plan.where_any.items():
            kept = np.logical_or.reduce([self.selected(name, levels) for name, levels in rules])
            self.leave_out(~kept, " and ".join(self.filter_reason(*rule, keep=True) for rule in rules))

    def filter_reason(self, name: str, levels: Sequence[Any], keep: bool) -> str:
        """It reaches the report, so it must not name a patient."""
        if column_key(name) in self.identifying:
            return f"{name} is {'not ' if keep else ''}listed in the plan"
        return f"{name} is {'not ' if keep else ''}{' or '.join(label(level) or 'blank' for level in levels)}"

    def identify_subjects(self) -> None:
        if self.subject_column is None:  # each row is a patient
            places = self.all_rows.get_indexer(self.table.index)
            self.keys["subject"] = coded_subjects(pd.Series(places + 1, self.table.index))
            return
        values = self.table[self.subject_column]
        if self.visit_column:
            self.leave_out(values.isna() & self.table[self.visit_column].isna(), "no subject and no visit")
            values = self.table[self.subject_column]
        if values.isna().any():
            raise DataError(
                f"{self.source}, row {values.isna().idxmax()} has no subject in '{self.subject_column}'. "
                f"Fill it in, or leave such rows out with 'exclude: {{{self.subject_column}: \"\"}}'."
            )
        self.keys["subject"] = coded_subjects(values)

    def unify_subjects(self) -> None:
        if spellings := other_spellings(self.keys):
            subjects = self.keys["subject"]
            changed = subjects.isin(spellings.keys()).sum()
            self.notes.append(
                f"Rows matched to a subject whose identifier differs in case or leading zeros: {changed:,}."
            )
            self.keys["subject"] = relabel(subjects, lambda subject: spellings.get(subject, subject))

    def visit_labels(self) -> pd.Series:
        """Each row's visit under the plan's name for it."""
        if self.visit_column is None:
            return pd.Series(ONLY_VISIT, self.table.index)
        values = self.table[self.visit_column]
        names = {level_key(old): new for old, new in self.plan.visit_names.items()}
        return one_spelling(relabel(values, lambda value: names.get(level_key(value), label(value))))

    def flagged_baseline(self) -> str | None:
        """The visit that most of the file's baseline records have."""
        flagged = layouts.baseline_records(self.table)
        if not (self.visit_column and flagged.any()):
            return None
        counts = self.visit_labels()[flagged].value_counts().sort_index()
        return str(counts.idxmax()) if counts.any() else None

    def visit_numbers(self) -> pd.Series | None:
        return visit_numbers(self.table, self.visit_column, self.codes_in_time) if self.visit_column else None

    def place_visits(self, labels: pd.Series, visits: Sequence[str]) -> None:
        self.keys["visit"] = visit_positions(labels, visits)
        self.leave_out(labels.isna(), "no visit")
        others = labels[self.keys.index[self.keys["visit"] < 0]].unique()
        dated = len(others) and self._singles_out(labels[self.keys.index])
        named = WITHHELD if dated else f"({listing(sorted(others), 12)})"
        self.leave_out(self.keys["visit"] < 0, f"another visit {named}")

    def accounting(self) -> Mapping[str, int]:
        left_out = {f"Left out: {reason}": n for reason, n in self.left_out.items() if n}
        return {"Read": self.read, **left_out, "Used": self.read - self.left_out.total()}
