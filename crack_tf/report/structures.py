"""Splitting a large survey by structure, so that each page and workbook stays usable."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath

from crack_tf.inspection.discovery import get_common_path_parts
from crack_tf.report.elements import get_element_name
from crack_tf.report.totals import get_natural_sort_key

MAX_PHOTOS_PER_REPORT = 5000
STRUCTURES_DIRECTORY = "structures/"
TOP_LEVEL_NAME = "top level"
GENERIC_DIRECTORY_NAMES = {"", "..", "dcim", "images", "photos", "pictures"}


@dataclass(frozen=True, eq=False)
class Structure:
    """The photos of one page and one workbook.

    Attributes:
        name: `""` if it is the whole survey.
        photo_names: The names of its photos in the survey.
    """

    name: str
    photo_names: Sequence[str]

    @property
    def directory(self) -> str:
        """The prefix of its output files."""
        return f"{STRUCTURES_DIRECTORY}{self.name}/" if self.name else ""


def split_survey(photo_names: Sequence[str]) -> list[Structure]:
    """Returns one structure for a survey of up to `MAX_PHOTOS_PER_REPORT` photos.

    A larger survey is split at the first directory level at which its photos' names differ. A
    structure that is still too large is split into parts, between elements where possible.
    """
    if len(photo_names) <= MAX_PHOTOS_PER_REPORT:
        return [Structure("", photo_names)]

    elements = defaultdict(list)
    for photo_name in photo_names:
        elements[get_element_name(photo_name)].append(photo_name)
    common_parts = get_common_path_parts({tuple(name.split("/")) for name in elements})
    groups = defaultdict(list)
    for element_name in sorted(elements, key=get_natural_sort_key):
        parts = element_name.split("/")[: len(common_parts) + 1]
        groups[parts[-1] or TOP_LEVEL_NAME].append(elements[element_name])

    structures = []
    reserved_names = set(groups)
    for name, group in groups.items():
        parts_of_group = list(_pack_elements(group))
        part_names = (f"{name} (part {number})" for number in count(1))
        free_names = (candidate for candidate in part_names if candidate not in reserved_names)
        for names in parts_of_group:
            structures.append(Structure(next(free_names) if parts_of_group[1:] else name, names))
    return structures


def _pack_elements(elements: Iterable[list[str]]) -> Iterator[list[str]]:
    """Concatenates the photos of consecutive elements into lists of bounded length."""
    part: list[str] = []
    for photo_names in elements:
        for start in range(0, len(photo_names), MAX_PHOTOS_PER_REPORT):
            chunk = photo_names[start : start + MAX_PHOTOS_PER_REPORT]
            if len(part) + len(chunk) > MAX_PHOTOS_PER_REPORT:
                yield part
                part = []
            part += chunk
    yield part


def infer_structure_name(photo_directories: set[tuple[str, ...]]) -> str | None:
    """Returns the name of the deepest directory that holds all photos and is not generic."""
    names = reversed(get_common_path_parts(photo_directories))
    return next(
        (name for name in names if PurePosixPath(name).name.lower() not in GENERIC_DIRECTORY_NAMES),
        None,
    )
