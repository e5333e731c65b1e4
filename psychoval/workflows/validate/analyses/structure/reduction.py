"""Item reduction: what the other analyses found of each item, side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from psychoval.errors import listing
from psychoval.report.document import Block, Column
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_total import ItemTotal
from psychoval.workflows.validate.analyses.structure.cfa import Cfa
from psychoval.workflows.validate.analyses.structure.item_model import calibration_of
from psychoval.workflows.validate.analyses.structure.logistic_dif import LogisticDif
from psychoval.workflows.validate.analyses.structure.rasch import Rasch
from psychoval.workflows.validate.analyses.structure.sample import ALPHA, Sample, SamplePlan, Scale, stacked
from psychoval.workflows.validate.analyses.structure.scaling import (
    Monotonicity,
    MultitraitScaling,
    ScalingLimits,
)
from psychoval.workflows.validate.analyses.structure.short_form import SECTION, Shortened, ShortFormKeys
from psychoval.workflows.validate.analysis import ITEM, Analysis, Scope
from psychoval.workflows.validate.study_plan import StudyPlan
from psychoval.workflows.validate.verdicts import NOT_MET

LARGE_RESIDUAL = 0.2
EVIDENCE = [
    Column("missing", "Missing", "percent"),
    Column("lowest", "Lowest", "percent"),
    Column("highest", "Highest", "percent"),
    Column("item_total", "Item-total r"),
    Column("h", "H"),
    Column("loading", "Loading"),
    Column("slope", "Slope"),
    Column("infit", "Infit"),
    Column("share_of_folds", "Chosen in folds", "percent"),
]
FOOTNOTES = [
    "Missing is among the patients who answered any of the score's items; lowest and highest are the "
    "shares of the answers with the item's end scores. H is Mokken's, the loading is the CFA's, the slope "
    "is the item response model's (the steepest, with several factors), and infit is the Rasch model's. "
    "The CSV file has outfit and DIF sizes too.",
    "A concern is a criterion of another section that the item does not meet, or a significant residual "
    f"correlation above {LARGE_RESIDUAL:g} in the item response model. It is a reason to look at the item, "
    "and no rule to drop it.",
]


class ReductionKeys(StudyPlan):
    item_reduction: bool = False
    """One table of every item's evidence. A plan with a short form has it too."""


@dataclass(frozen=True, eq=False)
class ItemReduction(Analysis):
    name, section, keys, once, kept = "item_reduction", SECTION, ReductionKeys, True, "items"
    body = "item_evidence"

    sample: Sample
    items: pd.DataFrame  # by score and item

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if not (ReductionKeys.of(scope.plan).item_reduction or ShortFormKeys.of(scope.plan).short_form):
            return None
        sample = Sample.of(scope, SamplePlan())
        frames = (_Evidence(sample, scale).gathered() for scale in sample.required("item_reduction", 2))
        columns = " ".join(column.key for column in EVIDENCE)
        return cls(sample, stacked(frames, f"score item {columns} outfit mcfadden wabc chosen concerns"))

    def blocks(self, scope: Scope) -> Iterator[Block]:
        items = self.items
        columns = [ITEM, *(column for column in EVIDENCE if items[column.key].notna().any())]
        if items["chosen"].notna().any():
            columns.append(Column("in_form", "Short form", "result"))
        columns.append(Column("concerns", "Concerns", "result"))
        doubted = items.loc[items["concerns"] != "", "item"].unique()
        finding = f"The evidence raises a concern about {joined(doubted, 15) or 'no item'}."
        printed = items.assign(in_form=np.where(items["chosen"].eq(True), "yes", ""))
        yield self.sample.table(
            "item_evidence", "Each item's evidence", items, columns, finding, FOOTNOTES, printed
        )


class _Evidence:
    """One scale's table, filled from each analysis that ran."""

    def __init__(self, sample: Sample, scale: Scale) -> None:
        self.sample, self.scope, self.scale = sample, sample.scope, scale
        self.table = pd.DataFrame(index=pd.Index(scale.items, name="item"))
        self.concerns: dict[str, list[str]] = {item: [] for item in scale.items}

    def gathered(self) -> pd.DataFrame:
        for add in (
            self._answers,
            self._classical,
            self._item_model,
            self._dif,
            self._rasch,
            self._short_form,
        ):
            add()
        concerns = ["; ".join(dict.fromkeys(own)) for own in self.concerns.values()]
        return self.table.assign(concerns=concerns, score=self.scale.name).reset_index()

    def _own(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["score"] == self.scale.name].set_index("item")

    def _flag(self, concern: str, flagged: pd.Series) -> None:
        for item in flagged.index[flagged.eq(True)].intersection(self.table.index):
            self.concerns[item].append(concern)

    def _answers(self) -> None:
        scores = self.scale.instrument.item_scores(self.scale.answers)
        ends = pd.DataFrame(
            {item: self.scale.instrument.scored_items[item].range for item in self.scale.items}
        )
        if len(scores) >= self.scope.fewest:
            self.table["missing"] = scores.isna().mean()
            answered = scores.count().where(scores.count() >= self.scope.fewest)
            self.table["lowest"], self.table["highest"] = (
                scores.eq(end).sum() / answered for _, end in ends.iterrows()
            )

    def _classical(self) -> None:
        if found := self.scope.result(ItemTotal):
            rows = self._own(found.items[found.items["visit"] == self.sample.visit])
            self.table["item_total"] = rows["item_total"]
            self._flag("low item-total r", rows["status"] == NOT_MET)
        if mokken := self.scope.result(Monotonicity):
            rows = self._own(mokken.items)
            self.table["h"] = rows["h"]
            self._flag("low H", rows["h"] <= ScalingLimits.of(self.scope.plan).least_h)
            self._flag("not monotone", rows["flagged"])
        if (scaling := self.scope.result(MultitraitScaling)) and not scaling.reason:
            rows = scaling.items[scaling.items["domain"] == self.scale.name].set_index("item")
            self._flag("closer to another domain", rows["failures"] > 0)
        if cfa := self.scope.result(Cfa):
            self.table["loading"] = cfa.item_loadings(self.scale.name)

    def _item_model(self) -> None:
        model = calibration_of(self.sample, self.scale)
        if not (model and (found := model.analyses)) or model.problems:
            return
        self.table["slope"] = pd.Series(
            {item.name: max(item.slopes, key=abs) for item in found.fit.bank.modelled}
        )
        self._flag("misfit", found.defects.items["misfit"] != "")
        self._pairs("dependent on", found.defects.dependent)
        tests = {
            by: test.table
            for by, test in found.dif.items()
            if not isinstance(test, str) and not test.problems
        }
        for by, test in tests.items():
            self._flag(f"DIF by {by}", test["biased"])
        if tests:
            self.table["wabc"] = pd.concat([test["wabc"] for test in tests.values()], axis=1).max(axis=1)

    def _pairs(self, words: str, pairs: pd.Index) -> None:
        partners: dict[str, list[str]] = {}
        for first, second in pairs:
            partners.setdefault(first, []).append(second)
            partners.setdefault(second, []).append(first)
        for item, others in partners.items():
            self.concerns[item].append(f"{words} {listing(others, 3)}")

    def _dif(self) -> None:
        if found := self.scope.result(LogisticDif):
            rows = self._own(found.items)
            self.table["mcfadden"] = rows.groupby("item")["mcfadden_13"].max()
            for by, own in rows.groupby("by", sort=False):
                self._flag(f"DIF by {by}", own["biased"])

    def _rasch(self) -> None:
        if found := self.scope.result(Rasch):
            rows, pairs = self._own(found.items), found.q3[found.q3["score"] == self.scale.name]
            self.table["infit"], self.table["outfit"] = rows["infit"], rows["outfit"]
            self._flag("Rasch misfit", rows["misfits"])
            self._flag("disordered", rows["p_disorder"] < ALPHA)
            self._pairs("Q3 with", pairs[pairs["flagged"].eq(True)].set_index(["first", "second"]).index)

    def _short_form(self) -> None:
        if (found := self.scope.result(Shortened)) and found.form and found.score == self.scale.name:
            self.table = self.table.join(found.form.table.drop(columns="information"))
