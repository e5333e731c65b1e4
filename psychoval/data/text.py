"""Files to text."""

import gzip
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from psychoval.errors import DataError, PsychovalError

MAX_FILE_BYTES = 4_000_000_000
MAX_TEXT_BYTES = 1_000_000_000
MAX_CELLS = 250_000_000
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def check_file(path: Path, error: type[PsychovalError] = DataError, limit: int = MAX_FILE_BYTES) -> None:
    if path.is_dir():
        raise error(f"{path} is a folder. Name a file in it.")
    if not path.exists():
        raise error(f"There is no file {path}. Check its name and folder.")
    _check_size(path, path.stat().st_size, error, limit)


def _check_size(path: Path, size: int, error: type[PsychovalError], limit: int) -> None:
    if size > limit:
        raise error(f"{path} holds more than {limit / 1e6:,.0f} MB, the limit for this kind of file.")


def check_cells(path: Path, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"{path} has {rows:,} rows of {columns:,} columns; the limit is {MAX_CELLS:,} cells. "
            "Save only the columns and rows that the plan uses."
        )


def read_text(path: str | Path, error: type[PsychovalError] = DataError, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a file, gzipped or not, in Unicode or the Western Windows encoding."""
    path = Path(path)
    check_file(path, error, limit)
    content = bytearray()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while block := file.read(1 << 22):
                content += block
                _check_size(path, len(content), error, limit)
    except (OSError, EOFError, zlib.error) as cause:
        raise error(f"{path} can't be read: {cause}.") from None
    text = from_bytes(content, cp_isolation=ENCODINGS).best()
    if text is None:
        raise error(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(text)
