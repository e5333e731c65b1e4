"""Reading a bank from any supported file, and writing bank.json."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from psychoval.data.readers.text import check_file
from psychoval.errors import BankError, DataError
from psychoval.irt.banks.bank import Bank, ItemModel
from psychoval.irt.banks.flexmirt import is_flexmirt, read_flexmirt
from psychoval.irt.banks.own_format import StoredFit, bank_json, read_json
from psychoval.irt.banks.piraid import read_piraid
from psychoval.irt.banks.published import MAX_BANK_BYTES
from psychoval.irt.banks.table import read_parameter_table
from psychoval.whole_files import write_whole

__all__ = ["bank_json", "read_bank", "read_stored_fit", "write_bank"]


def read_bank(
    path: str | PathLike[str],
    subscale: str | None = None,
    lowest_code: int | None = None,
    *,
    variance: float | None = None,
    item_model: ItemModel | None = None,
) -> Bank:
    """Read bank.json, a table of item parameters, piraid's YAML or flexMIRT's -prm file.

    Parameters
    ----------
    path : str or Path
        The file.
    subscale : str, optional
        Keep only this subscale's items.
    lowest_code : int, optional
        The code of every item's lowest answer, for a file that doesn't give it.
    variance : float, optional
        The latent variance of a table's calibration. A table whose slopes are all 1 needs it.
    item_model : {"graded", "gpcm"}, optional
        The model of a table's items, where the table could hold either.

    Returns
    -------
    Bank
        Its `notes` say what had to be assumed.

    Examples
    --------
    >>> import psychoval as pv
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> items = baseline.loc[:, "q01":"q06"]
    >>> with TemporaryDirectory() as folder:
    ...     pv.write_bank(pv.fit_irt(items), Path(folder, "bank.json"))
    ...     bank = pv.read_bank(Path(folder, "bank.json"))
    >>> bank.score_range
    (0, 6)
    """
    bank = read_stored_fit(path, lowest_code, variance=variance, item_model=item_model).bank
    return bank if subscale is None else bank.subscale(subscale)


def read_stored_fit(
    path: str | PathLike[str],
    lowest_code: int | None = None,
    *,
    variance: float | None = None,
    item_model: ItemModel | None = None,
) -> StoredFit:
    """The bank, with the covariance of its parameters where the file holds one."""
    path = Path(path)
    check_file(path, BankError, MAX_BANK_BYTES)
    try:
        stored = _read(path, lowest_code, variance, item_model)
    except (BankError, DataError) as error:
        message = str(error)
        raise BankError(message if path.name in message else f"{path.name}: {message}") from error
    if lowest_code is not None and any(item.codes[0] != lowest_code for item in stored.bank.items):
        raise BankError(f"{path.name} declares its own codes, and they don't all start at {lowest_code}.")
    return stored


def _read(path: Path, lowest_code: int | None, variance: float | None, item_model: str | None) -> StoredFit:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".json":
        stored = read_json(path)
    elif suffix in (".yaml", ".yml"):
        stored = StoredFit(read_piraid(path))
    elif suffix in (".txt", ".prm") and is_flexmirt(path):
        stored = StoredFit(replace(read_flexmirt(path, lowest_code), name=path.stem))
    else:
        return StoredFit(
            replace(read_parameter_table(path, lowest_code, variance, item_model), name=path.stem)
        )
    if variance is not None or item_model is not None:
        raise BankError("it states its own variance and item model. Those options are for a table.")
    return stored


def write_bank(source: Any, path: str | PathLike[str]) -> None:
    """Write a bank as JSON.

    Parameters
    ----------
    source : Bank or Fit
        Of a fit, the covariance of its parameters is kept too.
    path : str or Path
        The file to write, whose name ends in .json.

    Examples
    --------
    >>> import psychoval as pv
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> item = pv.Item("pain", slopes=(1.5,), intercepts=(1.0, -1.0), codes=(0, 1, 2), levels=(0, 1, 2))
    >>> with TemporaryDirectory() as folder:
    ...     pv.write_bank(pv.Bank((item,)), Path(folder, "bank.json"))
    ...     pv.read_bank(Path(folder, "bank.json"))["pain"] == item
    True
    """
    path = Path(path)
    if path.suffix.lower() != ".json":
        raise BankError(f"A bank is written as JSON, so its name must end in .json, unlike '{path.name}'.")
    if not (bank := getattr(source, "bank", source)).identified:
        raise BankError(f"This bank holds arbitrary values, so it is not written. {' '.join(bank.notes)}")
    try:
        write_whole(path, bank_json(source).encode())
    except OSError as error:
        raise BankError(f"Can't write {path}: {error.strerror}.") from error
