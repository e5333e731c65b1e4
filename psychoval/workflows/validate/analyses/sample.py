"""Who the patients are: what became of each row read, and their characteristics at baseline."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from psychoval.data.levels import label
from psychoval.data.plans.base import Many
from psychoval.data.privacy import WITHHELD, numbers_the_patients, singles_out
from psychoval.errors import DataError
from psychoval.evidence.descriptives import STATISTICS, describe
from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import count, number, percent
from psychoval.report.prose import in_a_sentence, joined, sentence
from psychoval.runs.record_section import accounting_table
from psychoval.workflows.validate.analyses.known_groups import GroupKeys
from psychoval.workflows.validate.analyses.treatment import TreatmentKeys
from psychoval.workflows.validate.analysis import Analysis, Scope
from psychoval.workflows.validate.cohort import Cohort
from psychoval.workflows.validate.study_plan import Need, StudyPlan
from psychoval.workflows.validate.verdicts import table

MOST_NUMERIC_LEVELS = 10
MOST_LEVELS = 60
MISSING = "Missing"


class SampleKeys(StudyPlan):
    characteristics: Many[str] = ()
    """Columns to describe at baseline."""


@dataclass(frozen=True, eq=False)
class Sample(Analysis):
    name, section, keys, once = "sample", "Sample", SampleKeys, True
    kept, told = "accounting characteristics", "share"
    body = "characteristics"

    accounting: pd.DataFrame
    characteristics: pd.DataFrame  # by population and level; a measured one has no level

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterable[Need]:
        return map(Need, SampleKeys.of(plan).characteristics)

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        for column in _described(everyone.plan):
            values = everyone.trait(column)
            if not pd.api.types.is_numeric_dtype(values) and (texts := values.nunique()) > MOST_LEVELS:
                raise DataError(
                    f"The characteristic '{column}' has {texts:,} different texts, and at most {MOST_LEVELS} "
                    "are tabulated. If it holds numbers, declare its text codes under 'data: missing'."
                )

    @classmethod
    def run(cls, scope: Scope) -> Self:
        return cls(scope.data.accounting, _characteristics(scope.populations, scope.everyone))

    def blocks(self, scope: Scope) -> Iterator[Block]:
        yield accounting_table(self.accounting)
        if len(self.characteristics):
            yield _table(scope, self.characteristics)


def _described(plan: StudyPlan) -> list[str]:
    treatment = TreatmentKeys.of(plan).treatment
    return list(
        dict.fromkeys([*SampleKeys.of(plan).characteristics, *([treatment.column] if treatment else [])])
    )


def _characteristics(cohorts: Sequence[Cohort], everyone: Cohort) -> pd.DataFrame:
    """A population that is too small has no rows."""
    plan, rows = GroupKeys.of(everyone.plan), []
    fewest = plan.criteria.fewest_patients
    cohorts = [cohort for cohort in cohorts if cohort.size >= fewest]
    for column in _described(plan):
        whole = everyone.trait(column)
        levels = sorted(whole.dropna().unique())
        measured = pd.api.types.is_numeric_dtype(whole) and len(levels) > MOST_NUMERIC_LEVELS
        names = plan.known_groups[column].levels if column in plan.known_groups else {}
        sizes = whole.value_counts()
        pooled = sizes.index[sizes < fewest] if not measured and singles_out(whole) else []
        levels = [level for level in levels if level not in pooled]
        # Each quantile of serial numbers is some patient's number.
        told = STATISTICS[:3] if measured and numbers_the_patients(whole) else STATISTICS
        for cohort in cohorts:
            values = cohort.trait(column)
            keys = {"population": cohort.name, "characteristic": plan.label_of(column)}
            counts = {}
            if not measured:
                tally = values.value_counts()
                counts = {names.get(level, label(level)): tally.get(level, 0) for level in levels}
                if len(pooled):
                    counts[WITHHELD] = values.isin(pooled).sum()
            elif (n := values.count()) >= fewest:
                described = describe(values)
                rows.append(keys | {"level": ""} | {name: described[name] for name in told})
            elif n:
                counts[WITHHELD] = n
            if whole.isna().any():
                counts[MISSING] = counts.get(MISSING, 0) + values.isna().sum()
            rows += [keys | {"level": name, "n": n, "share": n / cohort.size} for name, n in counts.items()]
    return table(rows, ["population", "characteristic", "level", "n", "share", *STATISTICS[1:]])


def _described_in_words(scope: Scope, own: pd.DataFrame) -> str:
    """A bare code, such as 2, says nothing to a reader, and so is left to the table."""
    means = [
        f"their mean {in_a_sentence(row.characteristic)} is {number(row.mean, 1)}"
        for row in own[own["level"] == ""].itertuples()
    ]
    levels = own[~own["level"].isin(["", MISSING, WITHHELD])]
    largest = levels.loc[levels.groupby("characteristic", sort=False)["n"].idxmax()]
    groups = [
        f"by {row.characteristic} is “{row.level}” ({percent(row.share)})"
        for row in largest.itertuples()
        if not re.fullmatch(r"-?[\d.]+", row.level)
    ]
    said = [f"The analysis includes {count(scope.size)} patients."]
    if means:
        said.append(sentence(joined(means[:2])))
    if groups:
        said.append(f"The largest group {', and that '.join(groups[:2])}.")
    return " ".join(said)


def _table(scope: Scope, frame: pd.DataFrame) -> Table:
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in frame.itertuples():
        texts = {row.level: f"{count(row.n)} ({percent(row.share)})"}
        if not row.level:
            texts = {
                "Mean (SD)": f"{number(row.mean)} ({number(row.sd)})",
                "Median (Q1, Q3)": f"{number(row.median)} ({number(row.q1)}, {number(row.q3)})",
                "Range": f"{number(row.minimum)} to {number(row.maximum)}",
            }
        for level, text in texts.items():
            cells.setdefault((row.characteristic, level), {})[f"in {row.population}"] = text
    keys = [f"in {each.name}" for each in scope.populations]
    printed = pd.DataFrame(
        [{"characteristic": name, "level": level} | texts for (name, level), texts in cells.items()],
        columns=["characteristic", "level", *keys],
    )
    columns = [Column("characteristic", "Characteristic", "text"), Column("level", "", "text")]
    columns += [
        Column(key, f"{each.name} (N = {count(each.size)})", 1)
        for key, each in zip(keys, scope.populations, strict=True)
    ]
    finding = _described_in_words(scope, frame[frame["population"] == scope.name])
    footnote = (
        "Counts are n (% of the population). A patient with no value at baseline has the first recorded. "
        f"A population under {scope.fewest} is not described, and values that "
        "would single out patients are withheld."
    )
    heading = scope.heading([scope.baseline])
    return Table(
        "characteristics", "Baseline characteristics", frame, columns, finding, heading, [footnote], printed
    )
