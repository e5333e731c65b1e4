"""A crosswalk from one scale's total to the T-scores of another instrument."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from psychoval.data.levels import fold
from psychoval.data.plans.base import PlanPath
from psychoval.data.scoring.codes import Categories
from psychoval.data.study.declared import Declaration
from psychoval.errors import PlanError, listing, suggestion
from psychoval.forms.crosswalks import Crosswalk, crosswalk
from psychoval.irt.banks.bank import Bank
from psychoval.irt.banks.files import bank_json, read_bank
from psychoval.irt.fitting.confirmatory import fit_irt
from psychoval.progress import announce
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analyses.structure.sample import (
    Sample,
    SamplePlan,
    Scale,
    Verdicts,
    verdicts_on,
    visits_named,
)
from psychoval.workflows.validate.analysis import STATUS, Analysis, N, Scope
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.study_plan import Need, StudyPlan
from psychoval.workflows.validate.verdicts import Criterion, not_evaluable, table

BANK = "anchor_bank"  # the file's name in the record, and after --data
ERROR = "n held_out correlation mean_difference sd rmsd limit_low limit_high"
METHODS = {
    "fixed": "One calibration of both instruments, with the anchor's parameters held at the bank's.",
    "stocking_lord": "A free calibration, moved to match the anchor's expected total (Stocking and Lord).",
    "haebara": "A free calibration, moved to match the anchor's category curves (Haebara).",
    "equipercentile": "Totals with the same percentile rank, among the patients who answered every item.",
}
# By check: what the summary calls it, and its rule.
CHECKS = {
    "correlation of the totals": ("totals agree", "r ≥ {:g}"),
    "latent correlation": ("one construct", "Latent r ≥ {:g}"),
    "largest drift of an anchor item": ("steady anchor", "No item drifts by more than {:g} of its range"),
    "largest gap between groups": ("alike in the groups", "The gap is at most {:g} SD, or not significant"),
}


class CrosswalkPlan(SamplePlan):
    """A link from the first of `scores` to an anchor instrument, whose answers the data hold too."""

    name: str = "the anchor"
    """What the report calls the anchor."""
    bank: PlanPath | None = None
    """The anchor's item parameters. Or give --data anchor_bank=FILE."""
    items: tuple[str, ...] = Field(min_length=1)
    """The anchor's columns, named as in the bank."""
    categories: Categories
    """The codes that the anchor's answers can have, as [1, 2, 3] or 1-3."""
    method: Literal["fixed", "stocking_lord", "haebara", "equipercentile"] = "fixed"
    model: Literal["graded", "gpcm"] = "graded"
    """Of the items to be linked."""
    weights: Literal["normal", "equal"] = "normal"
    """Of theta, in matching curves."""
    smoothing: int | None = Field(None, ge=1, le=10)
    """For equipercentile linking, the moments that log-linear smoothing keeps."""
    truncated: bool = False
    """Score on theta from -4 to 4, as published PROMIS crosswalks do."""
    group: str | None = None
    """A column with groups in which the link should be the same."""
    folds: int = Field(10, ge=2, le=50)
    """The link is made again without each of so many parts of the patients, for its errors."""


class CrosswalkKeys(StudyPlan):
    crosswalk: CrosswalkPlan | None = None

    @model_validator(mode="after")
    def _check_crosswalk(self) -> Self:
        if link := self.crosswalk:
            link.check("crosswalk", self)
            if link.smoothing and link.method != "equipercentile":
                raise ValueError("'crosswalk: smoothing' is for the method equipercentile only")
            own = set(map(fold, self.instrument.items))
            if both := listing(item for item in link.items if fold(item) in own):
                raise ValueError(f"the anchor's items are not the instrument's, but {both} stands in both")
        return self


@dataclass(frozen=True, eq=False)
class Linking(Analysis):
    name, section, topic, keys, once = (
        "crosswalk",
        "Linking to another instrument",
        "Linking",
        CrosswalkKeys,
        True,
    )
    kept = "score totals assumptions notes"
    body = "crosswalk_assumptions crosswalk_error crosswalk*.png"
    cites = "Choi 2014"

    sample: Sample
    score: str
    verdicts: Verdicts
    link: Crosswalk | None
    totals: pd.DataFrame  # without the number of patients at each, which is often 1
    assumptions: pd.DataFrame
    notes: Sequence[str] = ()

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        if link := CrosswalkKeys.of(plan).crosswalk:
            declared = Declaration(levels=link.categories, origin="'crosswalk: categories'", complete=True)
            yield from (Need(item, numeric=True, declared=declared) for item in link.items)
            yield from [Need(link.group, groups=True)] if link.group else ()

    @classmethod
    def inputs(cls, plan: StudyPlan) -> dict[str, Path | None]:
        return {BANK: link.bank} if (link := CrosswalkKeys.of(plan).crosswalk) else {}

    @classmethod
    def named_visits(cls, plan: StudyPlan) -> Iterable[Any]:
        return visits_named(CrosswalkKeys.of(plan).crosswalk)

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        if plan := CrosswalkKeys.of(everyone.plan).crosswalk:
            _published(everyone, plan)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (plan := CrosswalkKeys.of(scope.plan).crosswalk) is None:
            return None
        sample = Sample.of(scope, plan, filter(None, [plan.group]), plan.items)
        scale = sample.first("crosswalk", 2)
        announce(f"Linking to {plan.name}")
        link = sample.tried(scale, partial(_linked, sample, scale, plan))
        if isinstance(link, str):
            row = Criterion(f"Link to {plan.name}", "Its assumptions hold", **not_evaluable(link))
            return cls(sample, scale.name, [(scale.name, row)], None, pd.DataFrame(), pd.DataFrame())
        doubt = " ".join(link.fit.problems) if link.fit else ""
        rows = [
            row
            | (
                not_evaluable("The appendix's notes say why.")
                if pd.isna(row["met"])
                else scale.judged(row["met"], doubt=doubt)
            )
            for row in link.assumptions.reset_index().assign(score=scale.name).to_dict("records")
        ]
        verdicts = [
            (
                scale.name,
                Criterion(
                    f"Link to {plan.name}: {CHECKS[row['check']][0]}",
                    CHECKS[row["check"]][1].format(row["limit"]),
                    "" if pd.isna(row["value"]) else number(row["value"], 3),
                    **picked(row, "status reason"),
                ),
            )
            for row in rows
        ]
        seen = link.table.loc[link.table["n"] > 0, "score"]
        totals = link.table.assign(extrapolated=~link.table["score"].between(seen.min(), seen.max()))
        totals = totals.drop(columns="n").rename(columns={"score": "raw"}).assign(score=scale.name)
        assumptions = table(rows, "score check value limit status reason")
        return cls(
            sample,
            scale.name,
            verdicts,
            link,
            totals,
            assumptions,
            [f"Crosswalk: {note}" for note in link.notes],
        )

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def stored(self) -> Stored:
        if (link := self.link) is None:
            return picked(self, "score")
        return (
            picked(self, self.kept)
            | picked(link, "method constants drift")
            | {"error": link.error and picked(link.error, ERROR)}
        )

    def files(self) -> Mapping[str, str]:
        return {"linked_bank.json": bank_json(self.link.bank)} if self.link and self.link.bank else {}

    def sources(self, scope: Scope) -> list[str]:
        cited = {
            "stocking_lord": ["Stocking 1983"],
            "haebara": ["Haebara 1980"],
            "equipercentile": ["Kolen 2014"],
        }
        return cited.get(self.link.method, []) if self.link else []

    def blocks(self, scope: Scope) -> Iterator[Block]:
        sample, plan = self.sample, CrosswalkKeys.of(scope.plan).crosswalk
        if (link := self.link) is None or plan is None:
            yield from sample.unevaluable(self.verdicts)
            return
        columns = [
            Column("check", "Check", "text"),
            Column("value", "Value", 3),
            Column("limit", "Limit", 3),
            STATUS,
        ]
        footnote = (
            "The correlations must reach their limits, and the others stay within theirs. The latent "
            "correlation is from a model with a factor for each instrument. Drift is the mean gap between "
            "an anchor item's expected score here and in the bank, as a share of its range. A gap between "
            "groups counts only if it is significant."
        )
        printed = self.assumptions.assign(check=self.assumptions["check"].str.capitalize())
        title = f"Assumptions of the link to {plan.name}"
        yield sample.table(
            "crosswalk_assumptions",
            title,
            self.assumptions,
            columns,
            sample.tally(self.verdicts),
            [footnote],
            printed,
        )
        if link.error:
            yield self._error(picked(link.error, ERROR))
        totals = self.totals
        errors = {"t_se": "SE of a patient's score", "link_se": "SE of the entry"}
        columns = [
            Column("raw", "Raw score", "text"),
            Column("t_score", "T-score", 1),
            *(Column(key, label, 1) for key, label in errors.items() if key in totals),
            Column("beyond", "Extrapolated", "result"),
        ]
        (low, first), (high, last) = totals[["raw", "t_score"]].iloc[[0, -1]].to_numpy()
        finding = (
            f"The raw scores {low:g} to {high:g} are T-scores of {number(first, 1)} to {number(last, 1)} on "
            f"{plan.name}."
        )
        footnotes = [
            METHODS[link.method] + " Theta is cut at -4 and 4." * plan.truncated,
            "The raw score is the sum of the item scores, after any reversal, with every item answered. "
            f"The entry's SE is a jackknife over {plan.folds} folds, which takes the anchor's parameters as "
            "known. An extrapolated entry lies beyond the totals that patients had.",
        ]
        title = f"Crosswalk to {plan.name}"
        yield sample.figure("crosswalk", title, self.score, link.plot, finding, METHODS[link.method])
        printed = totals.assign(beyond=np.where(totals["extrapolated"], "yes", ""))
        yield sample.table("crosswalk", title, totals, columns, finding, footnotes, printed)

    def _error(self, error: Stored) -> Block:
        columns = [
            N,
            Column("correlation", "r", 3),
            Column("mean_difference", "Mean difference (95% of patients)", 2, ("limit_low", "limit_high")),
            Column("sd", "SD"),
            Column("rmsd", "Root mean square"),
        ]
        frame = pd.DataFrame([{"score": self.score} | error])
        finding = (
            "A patient's linked T-score misses their own on the anchor by "
            f"{number(frame['rmsd'].iloc[0], 1)} points (root mean square)."
        )
        footnote = "The crosswalk's T-score less the anchor's EAP T-score. " + (
            "Each patient is looked up in a table that was made without their fold."
            if error["held_out"]
            else "These patients made the table, so this flatters it."
        )
        return self.sample.table(
            "crosswalk_error", "Error of the crosswalk", frame, columns, finding, [footnote]
        )


def _published(cohort: Cohort, plan: CrosswalkPlan) -> Bank | None:
    """None for table shells, which read no file."""
    if not isinstance(path := cohort.data.inputs.get(BANK), Path):
        return None
    bank = read_bank(path, lowest_code=int(plan.categories[0]))
    known = {fold(item.name): item for item in bank.items}
    for name in plan.items:
        if fold(name) not in known:
            raise PlanError(
                f"'crosswalk' names '{name}', which is not in {path.name}. {suggestion(name, bank.names)}"
            )
    bank = bank.select(known[fold(name)].name for name in plan.items)
    if len(bank.factors) > 1:
        raise PlanError(
            f"The anchor of a crosswalk needs one factor, and {path.name} has {len(bank.factors)}."
        )
    if not set(codes := sorted({code for item in bank.items for code in item.codes})) >= set(plan.categories):
        raise PlanError(
            f"'crosswalk: categories' are {listing(plan.categories)}, but those of {path.name} are "
            f"{listing(codes)}."
        )
    return bank


def _linked(sample: Sample, scale: Scale, plan: CrosswalkPlan) -> Crosswalk:
    answers = scale.answers
    link = crosswalk(
        answers[[*plan.items, *scale.items]],
        _published(sample.scope, plan) or fit_irt(answers[list(plan.items)]),
        scale.instrument,
        group=answers[plan.group] if plan.group else None,
        smallest_group=sample.smallest_group,
        seed=sample.scope.plan.seed,
        **plan.model_dump(include={"method", "model", "weights", "smoothing", "truncated", "folds"}),
    )
    return replace(link, error=None) if link.error and link.error.n < sample.scope.fewest else link
