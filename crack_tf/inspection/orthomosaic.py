"""Reads GeoTIFFs with rasterio, in windows if they are too large to decode at once."""

import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crack_tf.image.io import MAX_PIXELS, PhotoError, to_rgb_image
from crack_tf.image.transforms import fill_invalid_pixels
from crack_tf.inspection.georeference import Georeference

TIFF_SUFFIXES = (".tif", ".tiff")
WINDOW_SIDE_PX = 4096
MAX_WINDOW_COUNT = 10_000
MAX_JPEG_SIDE_PX = 65_500
# Thinner runs of the nodata value are cracks that happen to be pure black.
NODATA_MIN_WIDTH_PX = 15
BLOCK_CACHE_BYTES = 64 * 2**20

type Window = tuple[int, int, int, int]  # Left, top, width and height.


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    """Opens a TIFF as a rasterio dataset. Read errors in the block are raised as `PhotoError`."""
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    # Sidecar files are ignored: they are not in the photo's digest, and may name other sources.
    options = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_CACHEMAX": BLOCK_CACHE_BYTES}
    try:
        with rasterio.Env(**options), rasterio.open(path.absolute(), driver="GTiff") as dataset:
            yield dataset
    except (rasterio.errors.RasterioError, ValueError) as error:
        raise PhotoError(f"{path} cannot be read: {error.__cause__ or error}") from error


def is_georeferenced(path: Path) -> bool:
    """Returns whether a file is a GeoTIFF with an affine transform and a CRS."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with suppress(PhotoError), open_raster(path) as dataset:
            return _get_georeference(dataset, 0, 0) is not None
    return False


def list_windows(path: Path) -> list[Window] | None:
    """Splits a TIFF that is over the size limit into equal windows, without the transparent ones.

    Returns:
        `None` if the file can be decoded at once.
    """
    with open_raster(path) as dataset:
        height, width = dataset.shape
        if height * width <= MAX_PIXELS and max(height, width) <= MAX_JPEG_SIDE_PX:
            return None
        counts = [math.ceil(side / WINDOW_SIDE_PX) for side in (height, width)]
        if math.prod(counts) > MAX_WINDOW_COUNT or math.prod(dataset.block_shapes[0]) > MAX_PIXELS:
            return None
        row_edges, column_edges = (
            np.linspace(0, side, count + 1).round().astype(int).tolist()
            for side, count in zip((height, width), counts, strict=True)
        )
        windows = [
            (left, top, right - left, bottom - top)
            for top, bottom in itertools.pairwise(row_edges)
            for left, right in itertools.pairwise(column_edges)
        ]
        return [window for window in windows if _may_have_data(dataset, window)]


def read_window(
    path: Path, window: Window | None, margin_px: int
) -> tuple[np.ndarray, np.ndarray | None, tuple[slice, slice], Georeference | None]:
    """Reads a window, or the whole raster, with a margin of context where the raster has one.

    Returns:
        The uint8 RGB array, its validity mask or `None`, the slices that remove the margin from
        both, and the georeference of the window without its margin.
    """
    with open_raster(path) as dataset:
        left, top, width, height = window or (0, 0, dataset.width, dataset.height)
        if width * height > MAX_PIXELS:
            raise ValueError(f"it is over the limit of {MAX_PIXELS // 10**6} MP")
        rows = max(top - margin_px, 0), min(top + height + margin_px, dataset.height)
        columns = max(left - margin_px, 0), min(left + width + margin_px, dataset.width)
        image = _read_rgb(dataset, (rows, columns))
        valid_mask = _read_valid_mask(dataset, (rows, columns))
        georeference = _get_georeference(dataset, left, top)
    if valid_mask is not None:
        fill_invalid_pixels(image, valid_mask)
    y, x = top - rows[0], left - columns[0]
    return image, valid_mask, (slice(y, y + height), slice(x, x + width)), georeference


def _read_rgb(dataset: Any, ranges: tuple) -> np.ndarray:
    if dataset.dtypes[0] not in ("uint8", "uint16"):
        raise ValueError(f"its pixels are {dataset.dtypes[0]}. Save it with 8 or 16 bits")
    band_names = [interpretation.name for interpretation in dataset.colorinterp]
    if band_names[0] == "palette":
        colors = np.array([color[:3] for color in dataset.colormap(1).values()], np.uint8)
        return colors[dataset.read(1, window=ranges)]
    if {"red", "green", "blue"} <= set(band_names):
        bands = [band_names.index(name) + 1 for name in ("red", "green", "blue")]
    else:
        bands = [1, 2, 3] if dataset.count >= 3 else [1]
    return to_rgb_image(cv2.merge(list(dataset.read(bands, window=ranges))))


def _read_valid_mask(dataset: Any, ranges: tuple) -> np.ndarray | None:
    """Combines the alpha band, the internal mask and the nodata value."""
    flags = {flag.name for flag in dataset.mask_flag_enums[0]}
    if "all_valid" in flags:
        return None
    opacity = dataset.dataset_mask(window=ranges).astype(np.uint8, copy=False)
    if "nodata" in flags:
        opacity = cv2.morphologyEx(opacity, cv2.MORPH_CLOSE, np.ones((NODATA_MIN_WIDTH_PX,) * 2))
    return None if opacity.min() > 127 else opacity > 127


def _may_have_data(dataset: Any, window: Window) -> bool:
    from rasterio.errors import RasterioError

    left, top, width, height = window
    with suppress(RasterioError):  # A damaged window is listed, so that it is reported as failed.
        valid_mask = _read_valid_mask(dataset, ((top, top + height), (left, left + width)))
        return valid_mask is None or bool(valid_mask.any())
    return True


def _get_georeference(dataset: Any, left: int, top: int) -> Georeference | None:
    if not dataset.crs or dataset.transform.is_identity or dataset.transform.is_degenerate:
        return None
    a, b, c, d, e, f = dataset.transform[:6]
    transform = [a, b, c + a * left + b * top, d, e, f + d * left + e * top]
    return Georeference(dataset.crs.to_string(), transform)
