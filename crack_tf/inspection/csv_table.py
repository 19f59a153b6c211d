"""Writes CSV files that Excel opens correctly, and reads those that spreadsheets save."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crack_tf.filesystem import write_atomically
from crack_tf.inference.defects import Defect
from crack_tf.measurement.scale import validate_positive

type Row = dict[str, Any]

BOX_COLUMNS = ["label", "score", "left_px", "top_px", "right_px", "bottom_px"]
MAX_QUOTED_CHARACTERS = 80
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


class CsvTable:
    """An in-memory CSV file."""

    def __init__(self, columns: list[str]) -> None:
        self._columns = columns
        self._chunks = [encode_header(columns)]

    def add(self, rows: Iterable[Row]) -> None:
        self._chunks.append(encode_rows(self._columns, rows))

    def encode(self) -> bytes:
        return b"".join(self._chunks)


def encode_header(columns: list[str]) -> bytes:
    """Returns the header line. Without its byte order mark, Excel would not decode UTF-8."""
    return codecs.BOM_UTF8 + encode_rows(columns, [dict(zip(columns, columns, strict=True))])


def encode_rows(columns: list[str], rows: Iterable[Row]) -> bytes:
    """Returns CSV lines in UTF-8. Booleans become `yes` or `no`, and text never a formula."""
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, columns)
    for row in rows:
        writer.writerow({column: _format_cell(value) for column, value in row.items()})
    return text.getvalue().encode()


def get_box_cells(defect: Defect) -> Row:
    """Returns a defect's cells for `BOX_COLUMNS`."""
    cells = [defect.label, round(defect.score, 3), *map(round, defect.box)]
    return dict(zip(BOX_COLUMNS, cells, strict=True))


def write_csv[Output](
    outputs: Iterable[Output],
    path: Path,
    columns: list[str],
    get_rows: Callable[[Output], list[Row]],
) -> Iterator[Output]:
    """Yields each output, and writes the rows of all of them to `path` after the last.

    Raises:
        ValueError: Before the first output, if `path` is not a `.csv` file or has other columns.
    """
    if path.suffix.lower() != ".csv":
        raise ValueError(f"`out` must be a .csv file, got {path}.")
    table = CsvTable(columns)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:  # A read-only or locked file fails here, before any work.
        file.seek(0)
        if file.readline() not in (b"", table.encode()):
            raise ValueError(f"{path} has other columns than {columns}. Choose another `out`.")
    for output in outputs:
        table.add(get_rows(output))
        yield output
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(table.encode())


def _format_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


@dataclass(frozen=True)
class CsvRow:
    """A row of a user's CSV file.

    Attributes:
        line: Its line number, from 1.
        cells: Its stripped cells by normalized column name; `""` where the row is short.
        separator: The file's delimiter, which tells what a comma in a number means.
    """

    line: int
    cells: dict[str, str]
    separator: str


def read_csv_rows(
    path: Path, is_header: Callable[[list[str]], bool], expected_header: str
) -> list[CsvRow]:
    """Reads the rows under a CSV file's header, without blank rows and repeats of the header.

    Args:
        path: A UTF-8 file, delimited by commas, semicolons or tabs.
        is_header: Recognizes the header by its normalized column names. Rows above it are ignored.
        expected_header: Describes the required columns, for the error message.

    Raises:
        ValueError: If the file is unreadable or malformed. The message names the file and line.
    """
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None

    # Excel's delimiter depends on the locale. The right one is the one that reveals the header.
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            candidates = ([*map(normalize_column, cells)] for cells in reader)
            if header := next(filter(is_header, candidates), None):
                return [
                    CsvRow(reader.line_num, named_cells, separator)
                    for cells in reader
                    if (named_cells := _name_cells(header, cells))
                ]
        except (csv.Error, ValueError) as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
    raise ValueError(f"{path} needs a header with {expected_header}")


def parse_number(column: str, cell: str, separator: str) -> float:
    """Parses a positive number, with a decimal point or an unambiguous decimal comma."""
    text = normalize_text(cell)
    if separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the comma in {cell!r} is ambiguous. Write decimals with a point.")
    try:
        value: float | str = float(text.replace(",", "."))
    except ValueError:
        value = cell[:MAX_QUOTED_CHARACTERS]
    return validate_positive(column, value)


def normalize_text(text: str) -> str:
    """Normalizes case, accents, spaces and full-width digits."""
    return unicodedata.normalize("NFKC", text).casefold()


def normalize_column(title: str) -> str:
    """Maps "Distance (m)" to `distance_m`, and "mm/px" to `mm_per_px`."""
    return "_".join(re.findall(r"[^\W_]+", normalize_text(title).replace("/", " per ")))


def _name_cells(header: list[str], cells: list[str]) -> dict[str, str] | None:
    cells = [cell.strip() for cell in cells]
    if not any(cells) or [*map(normalize_column, cells)] == header:
        return None
    # An unquoted decimal comma overflows into a column without a title.
    column_count = max(number for number, column in enumerate(header, 1) if column)
    if any(cells[column_count:]):
        raise ValueError("more cells than the header has titles. Write decimals with a point.")
    named_cells = dict.fromkeys(header, "")
    for column, cell in zip(header, cells, strict=False):
        if column and cell and named_cells[column] not in ("", cell):
            raise ValueError(f"two columns named `{column}` hold different values")
        named_cells[column] = cell or named_cells[column]
    return named_cells
