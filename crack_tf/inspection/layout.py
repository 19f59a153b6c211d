"""Which photos of a survey form surfaces and where they lie, as `inspect` saves it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from crack_tf.filesystem import write_atomically
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.mapping.placement import Placement

LAYOUT_FILENAME = "layout.json"

type Row = tuple[float, float, float]


@dataclass(frozen=True)
class PlacedPhoto:
    """A photo's name and digest, and the fields of its `Placement`."""

    name: str
    photo_sha256: str | None
    size: tuple[int, int]
    homography: tuple[Row, Row, Row]
    error_px: float

    @property
    def placement(self) -> Placement:
        return Placement(self.size, np.array(self.homography), self.error_px)


@dataclass(frozen=True)
class SurfaceLayout:
    """Two or more overlapping photos of one directory, in common pixel coordinates.

    Attributes:
        id: Their directory in the survey and a number, such as `"pier 1/surface-1"`.
        size: The surface's `(height, width)`, in pixels about as fine as its photos'.
        photos: Its photos, sorted by name.
        files: Its `photo`, which is the mosaic, and its `thumbnail`, relative to the survey's
            directory. Both cover the whole surface, and may be smaller than `size`.
    """

    id: str
    size: tuple[int, int]
    photos: list[PlacedPhoto]
    files: dict[str, str] = field(default_factory=dict)

    @property
    def photo_names(self) -> list[str]:
        return [photo.name for photo in self.photos]


@dataclass(frozen=True)
class UnjoinedPair:
    """Two photos that may overlap but are on different surfaces, so findings may count twice.

    Attributes:
        photos: Their names.
        reason: One of the problems that `mapping.registration` lists.
    """

    photos: tuple[str, str]
    reason: str


@dataclass(frozen=True)
class SurveyLayout:
    """The surfaces of a survey. A photo that is in none is a surface by itself.

    Attributes:
        surfaces: Those of two or more photos.
        unjoined: The pairs that were refused.
        is_stitched: Whether overlaps were looked for. If not, any two photos may count twice.
        directory_digests: For each directory, a digest of the photos that were registered.
    """

    surfaces: list[SurfaceLayout] = field(default_factory=list)
    unjoined: list[UnjoinedPair] = field(default_factory=list)
    is_stitched: bool = False
    directory_digests: dict[str, str] = field(default_factory=dict)

    def get_surface(self, photo_name: str) -> SurfaceLayout | None:
        """Returns the surface that a photo shares with others, or `None` for a lone photo."""
        return self._surfaces_by_photo.get(photo_name)

    @cached_property
    def _surfaces_by_photo(self) -> dict[str, SurfaceLayout]:
        return {name: surface for surface in self.surfaces for name in surface.photo_names}

    def restrict_to(self, photo_names: Iterable[str]) -> SurveyLayout:
        """Returns the layout without the other photos."""
        names = set(photo_names)
        surfaces = [
            replace(surface, photos=[photo for photo in surface.photos if photo.name in names])
            for surface in self.surfaces
        ]
        return replace(
            self,
            surfaces=[surface for surface in surfaces if len(surface.photos) > 1],
            unjoined=[pair for pair in self.unjoined if names.issuperset(pair.photos)],
        )


def load_layout(output: OutputDirectory) -> SurveyLayout:
    """Returns the saved layout; an empty one if the survey was not stitched or is unfinished.

    Raises:
        ValueError: If the file is malformed.
    """
    return read_layout_file(output).restrict_to(output.list_names())


def read_layout_file(output: OutputDirectory) -> SurveyLayout:
    """As `load_layout`, but keeps the photos that have no result any more."""
    path = get_layout_path(output)
    if not path.exists():
        return SurveyLayout()
    try:
        return msgspec.json.decode(path.read_bytes(), type=SurveyLayout)
    except ValueError:
        raise ValueError(f"{path} is damaged. Run `inspect` again to replace it.") from None


def save_layout(output: OutputDirectory, layout: SurveyLayout) -> None:
    with write_atomically(get_layout_path(output)) as path:
        path.write_bytes(msgspec.json.encode(layout))


def get_layout_path(output: OutputDirectory) -> Path:
    return output.state_directory / LAYOUT_FILENAME
