"""One input of a batch: a photo file, a TIFF page, an orthomosaic window or a video frame.

A part of a file is identified by a URI fragment: `#page=2`, `#xywh=0,0,4096,4096` or `#t=1.200`.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from crack_tf.filesystem import escape_path
from crack_tf.image.exif import Exif, read_exif
from crack_tf.image.io import PhotoError, count_pages, open_image, read_photo_with_mask
from crack_tf.inspection.georeference import Georeference
from crack_tf.inspection.orthomosaic import (
    TIFF_SUFFIXES,
    Window,
    is_georeferenced,
    list_windows,
    read_window,
)
from crack_tf.inspection.video import VIDEO_SUFFIXES, read_frame, select_key_frames

WINDOW_MARGIN_PX = 128


@dataclass(frozen=True)
class Photo:
    """A photo file, or a part of a file that is processed as a photo of its own.

    Attributes:
        path: The file, as the user gave it.
        name: Its path relative to the common directory of all inputs, followed by `fragment`.
        fragment: Empty, or the part of the file.
    """

    path: Path
    name: str
    fragment: str = ""

    @property
    def label(self) -> str:
        """The text that identifies the photo in messages and tables."""
        return escape_path(self.path) + self.fragment


@dataclass(frozen=True)
class DecodedPhoto:
    """A photo's pixels and metadata.

    Attributes:
        image: Upright `(height, width, 3)` uint8 RGB.
        valid_mask: `(height, width)` booleans, false where transparent; `None` if none are.
        exif: The camera's metadata.
        georeference: The map position, for a GeoTIFF.
        context: For a window, a larger image around it and the slices that select `image`.
    """

    image: np.ndarray
    valid_mask: np.ndarray | None = None
    exif: Exif = field(default_factory=Exif)
    georeference: Georeference | None = None
    context: tuple[np.ndarray, tuple[slice, slice]] | None = None

    @property
    def center(self) -> np.ndarray:
        """The `(x, y)` pixel coordinates of the image's center."""
        return (np.array(self.image.shape[1::-1]) - 1) / 2

    @property
    def valid_fraction(self) -> float:
        """The fraction of the pixels that are not transparent."""
        if self.valid_mask is None:
            return 1.0
        return np.count_nonzero(self.valid_mask) / self.valid_mask.size

    @property
    def gps(self) -> tuple[float, float] | None:
        """`(latitude, longitude)` of a GeoTIFF's center, or else of the camera."""
        lonlat = self.georeference.to_lonlat(self.center[None]) if self.georeference else None
        return self.exif.gps if lonlat is None else (float(lonlat[0, 1]), float(lonlat[0, 0]))


def may_have_parts(path: Path) -> bool:
    return path.suffix.lower() in (*TIFF_SUFFIXES, *VIDEO_SUFFIXES)


def list_fragments(path: Path) -> list[str]:
    """Returns the fragments of a file's parts, or `[""]` if it is one photo or is unreadable."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        with suppress(PhotoError):
            return [f"#t={time_ms / 1000:07.3f}" for time_ms in select_key_frames(path)]
    if suffix in TIFF_SUFFIXES:
        with suppress(PhotoError):
            if windows := list_windows(path):
                return ["#xywh={},{},{},{}".format(*window) for window in windows]
        with suppress(PhotoError):
            return ["", *(f"#page={number}" for number in range(2, count_pages(path) + 1))]
    return [""]


def split_into_parts(photo: Photo, fragments: Iterable[str]) -> list[Photo]:
    return [replace(photo, name=photo.name + fragment, fragment=fragment) for fragment in fragments]


def decode_photo(photo: Photo) -> DecodedPhoto:
    """Reads a photo's pixels and metadata. Raises `PhotoError` if that fails."""
    match photo.fragment.split("="):
        case ["#t", seconds]:
            return DecodedPhoto(read_frame(photo.path, round(1000 * float(seconds))))
        case ["#page", number]:
            return DecodedPhoto(*read_photo_with_mask(photo.path, int(number) - 1))
        case ["#xywh", numbers]:
            left, top, width, height = map(int, numbers.split(","))
            return _decode_raster(photo.path, (left, top, width, height))
    if photo.path.suffix.lower() in VIDEO_SUFFIXES:
        return DecodedPhoto(read_frame(photo.path, select_key_frames(photo.path)[0]))
    if is_georeferenced(photo.path):
        return _decode_raster(photo.path, None)
    return DecodedPhoto(*read_photo_with_mask(photo.path), read_exif(photo.path))


def count_pixels(photo: Photo) -> int | None:
    """Returns the pixel count from the file's header, or `None` if that is unreadable."""
    with suppress(PhotoError), open_image(photo.path) as image:
        return image.width * image.height
    return None


def _decode_raster(path: Path, window: Window | None) -> DecodedPhoto:
    image, valid_mask, crop, georeference = read_window(path, window, WINDOW_MARGIN_PX)
    if window is None:
        return DecodedPhoto(image, valid_mask, read_exif(path), georeference)
    if valid_mask is not None:
        valid_mask = None if valid_mask[crop].all() else valid_mask[crop].copy()
    return DecodedPhoto(image[crop].copy(), valid_mask, Exif(), georeference, (image, crop))
