"""The images that are saved with each result."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from crack_tf.image.drawing import tint_mask
from crack_tf.image.io import encode_jpeg, encode_mask, strip_jpeg_metadata
from crack_tf.image.transforms import shrink_image
from crack_tf.inference.defects import Defect
from crack_tf.inspection.display import draw_defects, hatch_unassessed_regions
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.results import Result
from crack_tf.measurement.image_quality import Quality

THUMBNAIL_MAX_SIDE_PX = 800
# A JPEG up to this size is copied. Above it, encoding it again saves much disk space.
COPY_MAX_BYTES_PER_PIXEL = 0.75
LABELME_DIRECTORY = "labelme/"


def save_photo(
    output: OutputDirectory, name: str, image: np.ndarray, file: Path | None = None
) -> dict[str, str]:
    """Writes the upright copy and the thumbnail, which make a report self-contained.

    Args:
        output: The survey's directory.
        name: The photo's name in the survey.
        image: `(height, width, 3)` uint8 RGB.
        file: The file that `image` was decoded from, whose JPEG data may be copied.

    Returns:
        The entries for `Result.files`.
    """
    copy = None
    if file and file.stat().st_size < COPY_MAX_BYTES_PER_PIXEL * image.shape[0] * image.shape[1]:
        copy = strip_jpeg_metadata(file)
    copy = copy or encode_jpeg(image)
    thumbnail = encode_jpeg(shrink_image(image, THUMBNAIL_MAX_SIDE_PX))
    return {
        # The checksum keeps a corrected label from ever referring to another photo.
        "photo": output.write(f"copies/{name}.{zlib.crc32(copy):08x}.jpg", copy),
        "thumbnail": output.write(f"thumbnails/{name}.jpg", thumbnail),
    }


def save_mask(
    output: OutputDirectory,
    name: str,
    image: np.ndarray,
    mask: np.ndarray,
    defects: Sequence[Defect],
    quality: Quality | None = None,
) -> dict[str, str]:
    """Writes the mask and the overlay, and returns their entries for `Result.files`.

    The overlay is drawn on `image` in place, which avoids a full-size copy.
    """
    hatch_unassessed_regions(tint_mask(image, mask), quality)
    overlay = encode_jpeg(draw_defects(image, defects))
    return {
        "mask": output.write(f"masks/{name}.png", encode_mask(mask)),
        "overlay": output.write(f"overlays/{name}.jpg", overlay),
    }


def remove_images(output: OutputDirectory, name: str, files: Mapping[str, str]) -> None:
    """Deletes the photo `name`'s `files`, except a copy that a corrected label refers to."""
    keeps_copy = has_corrected_label(output, Result(name, name))
    for kind, filename in files.items():
        if kind != "photo" or not keeps_copy:
            output.remove(filename)


def get_label_filename(result: Result) -> str:
    return f"{LABELME_DIRECTORY}{result.name}.json"


def has_corrected_label(output: OutputDirectory, result: Result) -> bool:
    """Returns whether the user has edited the photo's LabelMe file."""
    filename = get_label_filename(result)
    return (output.root / filename).exists() and not output.owns(filename)
