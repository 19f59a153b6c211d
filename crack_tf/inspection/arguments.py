"""Normalizes the `photos` argument of `inspect`, `classify` and `detect`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from crack_tf.image.io import to_rgb_image_with_mask
from crack_tf.inspection.photos import DecodedPhoto

Photos = str | Path | np.ndarray | Image.Image | Iterable[str | Path]


def decode_image(photos: Photos, out: str | Path | None = None) -> DecodedPhoto | None:
    """Converts an array or a Pillow image to upright RGB; `None` if `photos` holds paths."""
    if not _is_image(photos):
        return None
    if out is not None:
        raise ValueError("`out` requires `photos` to be paths, got an image. Save it to a file.")
    if isinstance(photos, Image.Image):
        return DecodedPhoto(*to_rgb_image_with_mask(ImageOps.exif_transpose(photos)))
    return DecodedPhoto(*to_rgb_image_with_mask(np.asarray(photos)))


def resolve_image(photos: Photos, out: str | Path | None = None) -> np.ndarray | None:
    """Like `decode_image`, but returns only the uint8 RGB array."""
    decoded = decode_image(photos, out)
    return decoded.image if decoded else None


def resolve_paths(photos: Any) -> list[str | Path]:
    """Returns `photos` as a list of paths."""
    paths = [photos] if isinstance(photos, str | Path) else list(photos)
    for path in paths:
        if not isinstance(path, str | Path):
            raise ValueError(
                f"A list of `photos` must hold paths, got {type(path).__name__}. "
                "Pass arrays one at a time."
            )
    return paths


def is_single_photo(photos: Photos) -> bool:
    """Returns whether `photos` is an image or the path of one file."""
    if isinstance(photos, str | Path):
        return Path(photos).expanduser().is_file()
    return _is_image(photos)


def _is_image(photos: Photos) -> bool:
    return isinstance(photos, Image.Image) or hasattr(photos, "__array__")
