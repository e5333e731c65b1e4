"""The answers to each item, and how many endorse a binary one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import pandas as pd
from pydantic import model_validator

from psychoval.data.instrument import Instrument
from psychoval.data.levels import label
from psychoval.data.plans.base import Direction
from psychoval.data.scoring.words import recode_in_words, skip_in_words
from psychoval.evidence.descriptives import response_distribution
from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import percent
from psychoval.report.prose import joined
from psychoval.workflows.validate.analysis import ITEM, VISIT, Analysis, N, Scope
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.properties import RANGE
from psychoval.workflows.validate.study_plan import Criteria, Share
from psychoval.workflows.validate.verdicts import (
    MINOR,
    NOT_MET,
    Criterion,
    combined,
    not_evaluable,
    span,
    table,
    tally,
    verdict,
)

LONGEST_LIST = 11  # of an item with more categories, only the ends and those with labels are listed


class ResponseLimits(Criteria):
    endorsement: tuple[Share, Share] = (0.2, 0.9)
    """The least and the largest share who give a binary item's worse answer."""

    @model_validator(mode="after")
    def _check_endorsement(self) -> Self:
        if self.endorsement[0] >= self.endorsement[1]:
            raise ValueError("'endorsement' gives the lower share first")
        return self


@dataclass(frozen=True, eq=False)
class Responses(Analysis):
    name, section, limits = "responses", "Items", ResponseLimits
    kept, told = "categories endorsement", "category"
    body = "items responses"
    bears_on = RANGE

    categories: pd.DataFrame  # by visit, item and declared code, before any reversal
    endorsement: pd.DataFrame  # of each binary item at baseline: the share with the worse answer

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        instrument, by_visit = scope.plan.instrument, {}
        if not instrument.items:
            return None
        codes = {item: instrument.codes_of(item) for item in instrument.items}
        answers = scope.data.frame[list(codes)]
        for visit in scope.visits:
            counts = response_distribution(answers.take(scope.respondents_at(visit)), codes)
            by_visit[visit] = counts.assign(visit=visit)[["visit", *counts]]
        return cls(pd.concat(by_visit, ignore_index=True), _endorsement(scope, by_visit[scope.baseline]))

    def judge(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        if len(rows := self.endorsement[self.endorsement["item"].isin(score.items)]):
            result = span(rows["share"], percent) if rows["share"].notna().any() else ""
            found = combined(
                "Endorsement of binary items", f"{_bounds(scope)} at baseline", rows, result, "item"
            )
            extreme = joined(rows.loc[rows["status"] == NOT_MET, "item"], 4)
            words = f"the share of patients who endorse {extreme} lies outside {_bounds(scope)}"
            yield found.worded(words * bool(extreme), MINOR, shortfall="")

    def methods(self, scope: Scope) -> Iterator[str]:
        instrument = scope.plan.instrument
        yield from map(recode_in_words, instrument.recode)
        yield from map(skip_in_words, instrument.skips)
        if any(spec.answers for spec in instrument.item_specs()) or instrument.recode:
            yield (
                "Item models take an item's answers as ordered categories, in the order of their scores. A "
                "model's sum score adds whole codes in that order, and not the recoded values or half points."
            )

    def blocks(self, scope: Scope) -> Iterator[Block]:
        instrument, wording = scope.plan.instrument, scope.data.wording
        if scope.primary and (wording.questions or wording.answers or instrument.recode):
            yield _items(scope)
        frame, codes = self.categories, sorted(self.categories["category"].unique())
        visits = frame["visit"].unique()
        if len(codes) == 2:  # one line an item, with the visits side by side
            shares = {
                f"{visit}: {_heading(scope, code)}": rows["share"].to_numpy()
                for (visit, code), rows in frame.groupby(["visit", "category"], sort=False)
            }
            printed = pd.DataFrame({"item": instrument.items} | shares)
            columns = [ITEM, *(Column(key, key, "percent") for key in shares)]
        else:
            lines: dict[tuple[str, str], dict] = {
                (item, visit): {} for item in instrument.items for visit in visits
            }
            for row in frame.itertuples():
                lines[row.item, row.visit] |= {"n": row.n, label(row.category): row.share}
            blank = dict.fromkeys(map(label, codes), "")
            printed = pd.DataFrame(
                [{"item": item, "visit": visit} | blank | line for (item, visit), line in lines.items()]
            )
            columns = [
                ITEM,
                VISIT,
                N,
                *(Column(label(code), _heading(scope, code), "percent") for code in codes),
            ]
        unused = frame[(frame["count"] == 0) & (frame["n"] > 0)]
        named = (f"{row.item} = {label(row.category)} at {row.visit}" for row in unused.itertuples())
        finding = (
            f"Nobody answered {joined(named, 6)}."
            if len(unused)
            else f"Every category is used{' at every visit' * (frame['visit'].nunique() > 1)}."
        )
        if frame["count"].isna().any():
            finding = f"{finding if len(unused) else ''} {scope.small_groups}".lstrip()
        footnotes = [
            "The share of each item's answers in each declared category, as given, before any reversal."
        ]
        if binary := len(self.endorsement):
            answer = "the answer of worse health" if _directions(instrument) else "its higher score"
            footnotes.append(
                f"Criterion: at baseline, {_bounds(scope)} endorse a binary item (give {answer})."
            )
            if self.endorsement["share"].notna().any():
                shares_seen = span(self.endorsement["share"], percent)
                finding = (
                    f"At baseline, the {binary} binary items are endorsed by {shares_seen} of patients. "
                    f"{tally(self.endorsement, lambda row: row.item)} {finding}"
                )
        yield scope.table(
            "responses", "Responses by item and visit", frame, columns, finding, footnotes, printed
        )


def _heading(scope: Scope, code: float) -> str:
    """With the answer's label, if it is the same in every item that has the code."""
    instrument, answers = scope.plan.instrument, scope.data.wording.answers
    texts = {
        answers.get(item, {}).get(code) for item in instrument.items if code in instrument.codes_of(item)
    }
    return f"{label(code)} ({text})" if len(texts) == 1 and (text := texts.pop()) else label(code)


def _items(scope: Scope) -> Table:
    instrument, wording, rows = scope.plan.instrument, scope.data.wording, []
    for name, item in instrument.scored_items.items():
        words = wording.answers.get(name, {})
        answers = [
            " ".join(
                filter(
                    None, [label(code), words.get(code), f"[{label(points)}]" * (item.points != item.codes)]
                )
            )
            for code, points in zip(item.codes, item.points, strict=True)
            if code in words or len(item.codes) <= LONGEST_LIST or code in (item.codes[0], item.codes[-1])
        ]
        rows.append(
            {
                "item": name,
                "wording": wording.questions.get(name, ""),
                "answers": ("; " if len(answers) == len(item.codes) else " … ").join(answers),
                "scores": ", ".join(score.label for score in scope.scores if name in score.items) or "None",
            }
        )
    frame = pd.DataFrame(rows)
    columns = [ITEM, *([Column("wording", "Wording", "text")] if wording.questions else [])]
    columns += [Column("answers", "Answers", "text"), Column("scores", "Part of", "text")]
    footnotes = (
        ["Wording and labels are the plan's, or else the data file's."]
        if wording.questions or wording.answers
        else []
    )
    if any(item.points != item.codes for item in instrument.scored_items.values()):
        footnotes.append("In brackets: what an answer scores, if the item is reversed or recoded.")
    if any(item.gates for item in instrument.scored_items.values()):
        footnotes.append("The appendix has the rules that depend on other answers.")
    return Table("items", "The items and their answers", frame, columns, footnotes=footnotes)


def _directions(instrument: Instrument) -> dict[str, Direction]:
    """What a higher score of an item means, by the first scale that tells."""
    told = [(scale.items, way) for scale in instrument.scales.values() if (way := scale.items_higher_is)]
    return {item: way for items, way in reversed(told) for item in items}


def _bounds(scope: Scope) -> str:
    return " to ".join(percent(share, 0) for share in ResponseLimits.of(scope.plan).endorsement)


def _endorsement(cohort: Cohort, responses: pd.DataFrame) -> pd.DataFrame:
    instrument, criteria, rows = cohort.plan.instrument, ResponseLimits.of(cohort.plan), []
    least, most = criteria.endorsement
    directions = _directions(instrument)
    for row in responses.to_dict("records"):
        ranked = instrument.scored_items[row["item"]].ranked
        if len(ranked) == 2 and row["category"] == ranked[directions.get(row["item"]) != "better"]:
            enough = row["n"] >= criteria.fewest_patients
            rows.append(
                row | (verdict(least <= row["share"] <= most) if enough else not_evaluable(f"n = {row['n']}"))
            )
    return table(rows, "visit item n share status reason")
