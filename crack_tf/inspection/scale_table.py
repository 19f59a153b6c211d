"""The CSV file that gives each photo its own scale or camera distance."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crack_tf.inspection.csv_table import CsvRow, normalize_text, parse_number, read_csv_rows
from crack_tf.inspection.photos import Photo

PHOTO_COLUMNS = ("photo", "path", "name", "file", "filename", "file_name", "image")
VALUE_COLUMNS = ("mm_per_px", "distance_m")


@dataclass(frozen=True)
class ScaleRow:
    """One photo's row. `setting` holds `mm_per_px` or `distance_m`, or is empty."""

    line: int
    photo: str
    setting: dict[str, float]


class ScaleTable:
    """Reads the file, and matches photos to rows by the longest path suffix."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._rows: dict[tuple[str, ...], ScaleRow] = {}
        expected_header = "`photo`, and `mm_per_px` or `distance_m`"
        for csv_row in read_csv_rows(self.path, _is_header, expected_header):
            try:
                row = _parse_row(csv_row)
            except ValueError as error:
                raise ValueError(f"{self.path}, line {csv_row.line}: {error}") from None
            if row and (first := self._rows.setdefault(_split_path(row.photo), row)) != row:
                self._require_agreement(first, row)

    def find_row(self, photo: Photo) -> ScaleRow | None:
        """Returns the row that matches the longest suffix of the photo's name or path."""
        paths = [photo.name, photo.label, str(photo.path), str(photo.path.absolute())]
        suffixes = [
            parts[start:] for parts in map(_split_path, paths) for start in range(len(parts))
        ]
        suffixes.sort(key=len, reverse=True)
        return next((self._rows[suffix] for suffix in suffixes if suffix in self._rows), None)

    def validate(self, photos: Sequence[Photo], require_match: bool = True) -> None:
        """Raises `ValueError` if a row matches several files or, if required, none matches any."""
        matches: dict[tuple[int, str], dict[Path, str]] = defaultdict(dict)
        for photo in photos:
            if row := self.find_row(photo):
                matches[row.line, row.photo][photo.path] = photo.name
        for (line, row_name), names_by_path in matches.items():
            if len(names_by_path) > 1:
                first, second, *_ = names_by_path.values()
                raise ValueError(
                    f"{self.path}, line {line}: {row_name} could be {first} or {second}. "
                    "Give each a row, with its directory before its name."
                )
        if require_match and photos and not matches:
            raise ValueError(f"{self.path} names none of the photos, such as {photos[0].name}")

    def _require_agreement(self, first: ScaleRow, second: ScaleRow) -> None:
        if first.setting != second.setting:
            raise ValueError(
                f"{self.path}, lines {first.line} and {second.line} disagree about "
                f"{second.photo}. Keep one, or put each photo's directory before its name."
            )


def _split_path(path: str) -> tuple[str, ...]:
    return PurePosixPath(normalize_text(path).replace("\\", "/")).parts


def _is_header(columns: list[str]) -> bool:
    return all(set(columns) & set(names) for names in (PHOTO_COLUMNS, VALUE_COLUMNS))


def _parse_row(row: CsvRow) -> ScaleRow | None:
    columns = [column for column in VALUE_COLUMNS if row.cells.get(column)]
    if len(columns) > 1:
        raise ValueError("give one mm_per_px or one distance_m, not both")
    photo = next(row.cells[column] for column in PHOTO_COLUMNS if column in row.cells)
    if not photo:
        if columns:
            raise ValueError("a value without a photo's name")
        return None
    setting = {name: parse_number(name, row.cells[name], row.separator) for name in columns}
    return ScaleRow(row.line, photo, setting)
