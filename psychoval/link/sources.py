"""The bank behind a link, a model or a simulation: from a file, a bank or a fit."""

from os import PathLike
from typing import Any, Protocol

from psychoval.errors import NotEvaluableError, PlanError
from psychoval.irt.banks.bank import Bank, ItemModel
from psychoval.irt.banks.files import read_bank
from psychoval.irt.fitting.fit import Fit


class Reading(Protocol):
    """A plan's keys for its bank's file, as in `read_bank`."""

    lowest_code: int | None
    bank_variance: float | None
    item_model: ItemModel | None


def bank_from(source: Any, subscale: str | None, plan: Reading) -> Bank:
    if isinstance(source, str | PathLike):
        return read_bank(
            source, subscale, plan.lowest_code, variance=plan.bank_variance, item_model=plan.item_model
        )
    bank = held_bank(source)
    return determined(bank.subscale(subscale) if subscale else bank, source)


def held_bank(source: Any) -> Bank:
    bank = getattr(source, "bank", source)
    if not isinstance(bank, Bank):
        raise PlanError(f"This needs a bank or a fit, not {type(source).__name__}. See read_bank.")
    return bank


def determined(part: Bank, source: Any) -> Bank:
    """That part of the source's bank, unless it holds a value that a fit left arbitrary."""
    if isinstance(source, Fit) and not source.identified:
        open_correlation = part.structure == "correlated" and source.undetermined.correlations.any()
        if open_correlation or not source.determines(part.names):
            raise NotEvaluableError(f"This fit doesn't give these items' total. {' '.join(source.problems)}")
    if not part.identified:
        raise NotEvaluableError(f"This bank doesn't give these items' total. {' '.join(part.notes)}")
    return part
