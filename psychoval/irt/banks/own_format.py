"""bank.json, the package's own format."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psychoval.data.plans.base import Plan, PlanModel, check_version, parse
from psychoval.data.readers.text import read_text
from psychoval.errors import BankError
from psychoval.irt.banks.bank import Bank, Item, ItemModel, Structure
from psychoval.irt.banks.published import MAX_BANK_BYTES, check_bank_size

MOST_STORED_PARAMETERS = 1000  # their covariance takes about 11 MB


class ItemRecord(PlanModel):
    """One item. The logit at boundary k is slopes . theta + intercepts[k]."""

    name: str
    slopes: tuple[float, ...]
    """One for each factor."""
    intercepts: tuple[float, ...]
    """One for each boundary between levels."""
    codes: tuple[int, ...]
    """The declared answers, ascending."""
    levels: tuple[int, ...]
    """The scores that the model has a category for. Any other is merged with the next lower level."""
    model: ItemModel = "graded"
    reversed: bool = False
    missing_codes: tuple[float | str, ...] = ()
    lower_asymptote: float = 0.0
    answers: tuple[float, ...] = ()
    """What the data hold for each code, where that is not the code itself."""


class BankFile(Plan):
    """Item parameters on normal factors with mean 0 and variance 1."""

    name: str = ""
    structure: Structure = "unidimensional"
    factors: tuple[str, ...] = ("theta",)
    correlations: tuple[tuple[float, ...], ...] = ()
    """Empty for independent factors."""
    domains: dict[str, tuple[str, ...]] = {}
    notes: tuple[str, ...] = ()
    theta_sd: float = 1.0
    """Scores are multiplied by this, to be on the scale of the program that estimated the parameters."""
    items: tuple[ItemRecord, ...]
    covariance: tuple[float, ...] = ()
    """The lower triangle, by rows, over each modelled item's slopes and then its intercepts."""


@dataclass(frozen=True, eq=False)
class StoredFit:
    bank: Bank
    covariance: pd.DataFrame | None = None


def bank_json(source: Any) -> str:
    """The text of bank.json for a bank or a fit, with a line for each item."""
    bank = getattr(source, "bank", source)
    # A doubt about the fit travels with the parameters.
    notes = dict.fromkeys([*bank.notes, *getattr(source, "problems", ())])
    unwritten = {"covariance", "theta_sd"} if bank.theta_sd == 1 else {"covariance"}
    fields = {name: value for name, value in asdict(bank).items() if name != "identified"}
    record = BankFile(**fields | {"notes": tuple(notes)}).model_dump(exclude=unwritten)
    for item in record["items"]:
        if not item["answers"]:
            del item["answers"]
    entries = {key: json.dumps(value, ensure_ascii=False) for key, value in record.items()}
    items = ",\n".join(f"    {json.dumps(item, ensure_ascii=False)}" for item in record["items"])
    entries["items"] = f"[\n{items}\n  ]"
    covariance = np.asarray(getattr(source, "covariance", None), dtype=float)
    if np.isfinite(covariance).all() and len(covariance) <= MOST_STORED_PARAMETERS:
        entries["covariance"] = json.dumps(covariance[np.tril_indices(len(covariance))].tolist())
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in entries.items()) + "\n}\n"


def bank_of(record: BankFile) -> Bank:
    check_bank_size(len(record.items))
    fields = record.model_dump(exclude={"version", "covariance"})
    return Bank(**{**fields, "items": tuple(Item(**item) for item in fields["items"])})


def read_json(path: Path) -> StoredFit:
    try:
        content = json.loads(read_text(path, BankError, MAX_BANK_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise BankError(f"{path.name} is not valid JSON: {error}.") from error
    check_version(content, path.name, BankError)
    record = parse(BankFile, content, source=path.name, error=BankError)
    bank = bank_of(record)
    if not record.covariance:
        return StoredFit(bank)
    index = bank.params.index
    rows, columns = np.tril_indices(len(index))
    if len(record.covariance) != len(rows) or not np.isfinite(record.covariance).all():
        raise BankError(
            f"its covariance doesn't fit its {len(index)} parameters. If you edited the items, remove it."
        )
    matrix = np.empty((len(index), len(index)))
    matrix[rows, columns] = matrix[columns, rows] = record.covariance
    return StoredFit(bank, pd.DataFrame(matrix, index, index))
