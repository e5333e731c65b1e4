"""Answers made ready for a model: the categories that it will have, and the distinct patterns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from psychoval.data.answers import Declared, answers_of, infer_specs, read_scores
from psychoval.data.readers.frames import plain
from psychoval.errors import DataError, ModelError, PlanError, expect, listing, suggestion
from psychoval.irt.banks.bank import Bank, Item, ItemModel
from psychoval.irt.fitting.design import FEWEST_LINKING, Design
from psychoval.irt.likelihood.patterns import Boundaries, Patterns, collapse
from psychoval.results import Floats, Ints

if TYPE_CHECKING:
    from psychoval.data.instrument import Instrument

MOST_ITEMS = 400
MOST_BOUNDARIES = 4000
MOST_CELLS = 10**9  # patients x thresholds, at about five bytes each
MODEL_NAMES: dict[str, ItemModel] = {"graded": "graded", "2pl": "graded", "gpcm": "gpcm"}


@dataclass(frozen=True, eq=False)
class Responses:
    """`items` have levels but no estimates. `categories` is (rows, modelled items); -1 is missing."""

    items: tuple[Item, ...]
    categories: Ints
    notes: tuple[str, ...] = ()

    @cached_property
    def modelled(self) -> tuple[Item, ...]:
        return tuple(item for item in self.items if item.intercepts)

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.modelled]

    @cached_property
    def boundaries(self) -> Boundaries:
        counts = np.array([len(item.intercepts) for item in self.modelled])
        return Boundaries(counts, np.array([item.model == "gpcm" for item in self.modelled]) & (counts > 1))

    @cached_property
    def distinct(self) -> tuple[Ints, Floats]:
        """The patterns with at least one answer, and their counts."""
        return collapse(self.categories[self.categories.max(axis=1) >= 0])[:2]

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns.of(*self.distinct, self.boundaries)

    @cached_property
    def design(self) -> Design:
        patterns, counts = self.distinct
        return Design(answered=patterns >= 0, counts=counts)

    def with_estimates(self, slopes: Floats, intercepts: Floats) -> tuple[Item, ...]:
        rows, values = iter(slopes.tolist()), iter(intercepts.tolist())
        items = []
        for item in self.items:
            own = tuple(next(rows)) if item.intercepts else (0.0,) * slopes.shape[1]
            estimates: dict[str, Any] = {
                "slopes": own,
                "intercepts": tuple(islice(values, len(item.intercepts))),
            }
            items.append(Item(**vars(item) | estimates))
        return tuple(items)


def prepare(
    frame: pd.DataFrame,
    instrument: "Instrument | None" = None,
    model: str | Mapping[str, str] | None = None,
    known: Bank | None = None,
    structure: str = "unidimensional",
) -> Responses:
    """Give each item a category for every score that was seen, unless it is `known`."""
    frame, given = plain_answers(frame), {item.name: item for item in known.items} if known else {}
    specs = [given.get(spec.name, spec) for spec in declared_items(frame, instrument, given)]
    return prepare_scores(specs, read_scores(frame, specs), families(model, structure, specs), given)


def plain_answers(table: Any) -> Any:
    """`plain`, but whole numbers are read as they stand: rebuilding a table takes as long as a small fit."""
    if isinstance(table, pd.DataFrame):
        kinds = set(table.dtypes.to_numpy())
        if all(isinstance(kind, np.dtype) and kind.kind in "if" for kind in kinds):
            if not any(kind.kind == "f" for kind in kinds):
                return table
            if not ((values := table.to_numpy()) > np.floor(values)).any():
                return table
    return plain(table)


def families(
    model: str | Mapping[str, str] | None, structure: str, specs: Sequence[Declared]
) -> str | Mapping[str, str]:
    """Rasch's model for ordinal items is the partial credit one, so they take it unless they name another."""
    if isinstance(model, str):
        return model
    ordinal = [spec.name for spec in specs if structure == "rasch" and len(spec.codes) > 2]
    return dict.fromkeys(ordinal, "gpcm") | {str(name): family for name, family in (model or {}).items()}


def prepare_scores(
    specs: Sequence[Declared],
    scores: Floats,
    model: str | Mapping[str, str],
    given: Mapping[str, Item],
    groups: Ints | None = None,
) -> Responses:
    """With `groups`, a category must have been seen in every group that was asked the item."""
    models = _item_models(model, [spec.name for spec in specs])
    answered = ~np.isnan(scores)
    items, notes = [], []
    for spec, column, seen in zip(specs, scores.T, answered.T, strict=True):
        if spec.name in given:
            items.append(given[spec.name])
            continue
        levels = _seen_levels(spec, column[seen], None if groups is None else groups[seen])
        falling = tuple(-float(k) for k in range(len(levels) - 1))
        items.append(
            Item(
                spec.name,
                (0.0,),
                falling,
                spec.codes,
                levels,
                models[spec.name],
                spec.reversed,
                spec.missing_codes,
                answers=spec.answers,
            )
        )
        if seen.any() and (len(levels) < len(spec.codes) or len(levels) == 1):
            notes.append(_merging_note(items[-1], groups is not None))
    _check_size(items, len(scores))
    responses = responses_for(items, scores)
    if empty := int((responses.categories.max(axis=1) < 0).sum()):
        notes.append(f"{empty} of {len(scores)} rows have no answer to any modelled item and were left out.")
    return replace(responses, notes=tuple(notes))


def declared_items(
    frame: pd.DataFrame, instrument: "Instrument | None", known: Mapping[str, Declared]
) -> Sequence[Declared]:
    expect(frame, pd.DataFrame, "The items must be a DataFrame, one column an item", DataError)
    if instrument is None:
        return infer_specs(frame, known)
    from psychoval.data.instrument import Instrument

    expect(
        instrument,
        Instrument,
        "Name each option, as in structure=...; by position only an Instrument can follow the items",
    )
    return instrument.item_specs()


def item_names(given: Sequence[str]) -> list[str]:
    """One name or several, as text: a table's columns may be numbered."""
    return [str(name) for name in given] if pd.api.types.is_list_like(given) else [str(given)]


def responses_for(items: Sequence[Item], scores: Floats) -> Responses:
    """Scores (rows, items) under the items' own merging rule."""
    columns = [
        item.categories_of(column) for item, column in zip(items, scores.T, strict=True) if item.intercepts
    ]
    return Responses(tuple(items), np.array(columns).T)


def _item_models(model: str | Mapping[str, str], names: list[str]) -> dict[str, ItemModel]:
    chosen = (
        dict.fromkeys(names, model)
        if isinstance(model, str)
        else dict.fromkeys(names, "graded") | {str(name): family for name, family in model.items()}
    )
    for name, family in chosen.items():
        if name not in names:
            raise PlanError(f"A model is given for '{name}', which is no item. {suggestion(name, names)}")
        if family.lower() not in MODEL_NAMES:
            raise PlanError(f"The item model '{family}' is unknown. {suggestion(family, MODEL_NAMES)}")
    return {name: MODEL_NAMES[family.lower()] for name, family in chosen.items()}


def _seen_levels(spec: Declared, scores: Floats, groups: Ints | None) -> tuple[int, ...]:
    if not len(scores):
        if groups is not None:  # only patients outside the groups answered it
            return spec.codes[:1]
        raise ModelError(f"Item '{spec.name}' has no answers in these rows, so it can't be calibrated.")
    offsets = (scores - spec.codes[0]).astype(int)
    seen = np.bincount(offsets) > 0
    if groups is not None:
        table = np.zeros((groups.max() + 1, len(seen)), dtype=bool)
        table[groups, offsets] = True
        seen &= table[np.bincount(groups) >= FEWEST_LINKING].all(axis=0)
    return tuple((seen.nonzero()[0] + spec.codes[0]).tolist()) or (int(scores.min()),)


def _merging_note(item: Item, grouped: bool) -> str:
    where = " in at least one group" if grouped else ""
    if not item.intercepts:
        return f"{item.name} does not vary{where}: it is left out of the model and kept in the total."
    answer = dict(zip(item.codes, answers_of(item), strict=True))
    unused = [score for score in item.codes if score not in item.levels]
    targets = np.take(item.levels, item.categories_of(np.array(unused, dtype=float))).tolist()
    merges = [f"{answer[score]} with {answer[target]}" for score, target in zip(unused, targets, strict=True)]
    return (
        f"{item.name}: nobody{where} chose category {listing(answer[score] for score in unused)}, so "
        "the model "
        f"merges {listing(merges)}{' in every group' if grouped else ''}. Sum scores keep the declared codes."
    )


def _check_size(items: list[Item], rows: int) -> None:
    boundaries = sum(len(item.intercepts) for item in items)
    if not boundaries:
        raise ModelError("No item has more than one observed category, so there is nothing to fit.")
    if len(items) > MOST_ITEMS or boundaries > MOST_BOUNDARIES:
        raise ModelError(
            f"A model takes at most {MOST_ITEMS} items and {MOST_BOUNDARIES} thresholds; this one has "
            f"{len(items)} and {boundaries}. Fit its subscales one at a time."
        )
    if rows * boundaries > MOST_CELLS:
        raise ModelError(
            f"With {boundaries} thresholds a model takes at most {MOST_CELLS // boundaries:,} patients, not "
            f"{rows:,}. Calibrate on a random sample, then score everyone on its bank."
        )
