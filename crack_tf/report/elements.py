"""Structural elements: each directory of photos is one, with a type and a crack width limit."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crack_tf.inspection.csv_table import normalize_text, parse_number, read_csv_rows

DEFAULT_ELEMENT_TYPE = "reinforced"
ELEMENT_TYPE_ALIASES = {
    "reinforced": "rc|reinforced( concrete)?|钢筋混凝土",
    "prestressed": "psc?|pc|pre ?stressed( concrete)?|预应力(钢筋)?(混凝土)?",
}
NAME_COLUMNS = ("element", "构件编号", "构件")
TYPE_COLUMNS = ("type", "element_type", "类型", "构件类型")
LIMIT_COLUMNS = ("limit_mm", "限值_mm")


@dataclass(frozen=True)
class Element:
    """The properties of an element. `None` stands for a value that was not given.

    Attributes:
        name: Its directory in the survey; `""` for the top level.
        type: Selects the rows of the condition state table, such as `"prestressed"`.
        limit_mm: The crack width limit, in place of the one that `inspect` was given.
    """

    name: str
    type: str | None = None
    limit_mm: float | None = None


class ElementTable:
    """Looks up elements by directory. A directory inherits the values of its parents."""

    def __init__(self, elements: Iterable[Element] = ()) -> None:
        self._elements = {_split_directory(element.name): element for element in elements}

    def get_element(self, name: str) -> Element:
        """Returns the element of a directory, each value from the nearest row that has one."""
        element_type = limit_mm = None
        for key in _list_ancestors(name):
            if row := self._elements.get(key):
                element_type = row.type or element_type
                limit_mm = row.limit_mm or limit_mm
        return Element(name, element_type, limit_mm)

    def list_unused(self, element_names: Iterable[str]) -> list[str]:
        """Returns the names of the rows that apply to none of `element_names`."""
        used_keys = {key for name in element_names for key in _list_ancestors(name)}
        return [row.name for key, row in self._elements.items() if key not in used_keys]


def get_element_name(photo_name: str) -> str:
    """Returns the directory part of a photo's name in the survey."""
    return photo_name.rpartition("/")[0]


def normalize_element_type(text: str) -> str:
    """Returns the canonical name of an element type, such as `"prestressed"` for `"PSC"`."""
    words = " ".join(re.findall(r"[^\W_]+", normalize_text(text)))
    for element_type, pattern in ELEMENT_TYPE_ALIASES.items():
        if re.fullmatch(pattern, words):
            return element_type
    return words


def read_elements(path: str | Path) -> list[Element]:
    """Reads a CSV file with the columns `element`, and `type` or `limit_mm` or both.

    Raises:
        ValueError: If the file cannot be read, a limit is not a positive number, or two rows give
            one element different values.
    """

    def is_header(columns: list[str]) -> bool:
        has_name = not set(columns).isdisjoint(NAME_COLUMNS)
        return has_name and not set(columns).isdisjoint(TYPE_COLUMNS + LIMIT_COLUMNS)

    elements: dict[tuple[str, ...], Element] = {}
    for row in read_csv_rows(Path(path), is_header, "`element`, and `type` or `limit_mm`"):
        try:
            element = _parse_element(row.cells, row.separator)
            earlier = elements.setdefault(_split_directory(element.name), element)
            if (earlier.type, earlier.limit_mm) != (element.type, element.limit_mm):
                raise ValueError(f"element {element.name!r} has other values in an earlier row")
        except ValueError as error:
            raise ValueError(f"{path}, line {row.line}: {error}") from None
    return list(elements.values())


def _parse_element(cells: dict[str, str], separator: str) -> Element:
    def get_cell(columns: tuple[str, ...]) -> str:
        return next((cells[column] for column in columns if cells.get(column)), "")

    for column in cells:
        # Ignoring `limit` or `limit_in` would screen against the wrong limit without a word.
        if column.startswith(("limit", "限值")) and column not in LIMIT_COLUMNS:
            raise ValueError(f"expected the limit's column to be `limit_mm`, received `{column}`")
    name, limit_cell = get_cell(NAME_COLUMNS), get_cell(LIMIT_COLUMNS)
    if not name:
        raise ValueError("expected a directory in `element` (`.` for all), received an empty cell")
    limit_mm = parse_number("limit_mm", limit_cell, separator) if limit_cell else None
    return Element(name, normalize_element_type(get_cell(TYPE_COLUMNS)) or None, limit_mm)


def _list_ancestors(name: str) -> list[tuple[str, ...]]:
    """Returns the lookup keys from the top level down to the directory `name`."""
    parts = _split_directory(name)
    return [parts[:depth] for depth in range(len(parts) + 1)]


def _split_directory(name: str) -> tuple[str, ...]:
    return PurePosixPath(normalize_text(name).replace("\\", "/").strip("/")).parts
