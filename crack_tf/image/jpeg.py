"""JPEG byte streams: extracting the image's own segments, and decoding with damage detection."""

import io
import re

import cv2
import numpy as np
import simplejpeg
from PIL import Image

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
START_OF_SCAN = 0xDA
SEQUENTIAL_FRAME_MARKERS = {0xC0, 0xC1}
# Also quantization and Huffman tables, the restart interval, and the JFIF and Adobe color spaces.
IMAGE_MARKERS = SEQUENTIAL_FRAME_MARKERS | {0xDB, 0xC4, 0xDD, 0xE0, 0xEE}
METADATA_MARKERS = range(0xE0, 0xFF)
# Any marker but a restart marker. In entropy-coded data, 0xFF is followed by 0x00.
MARKER_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
# The libjpeg warnings that mean lost image data.
DATA_LOSS_PATTERN = re.compile(
    r"premature end|bad huffman|bad arithmetic|instead of RST"
    r"|\b(1[7-9]|[2-9]\d|\d{3,}) extraneous bytes before marker 0xd[0-7]",
    re.IGNORECASE,
)
BLOCK_SIZE_PX = 8
MAX_SEAM_RATIO = 1.8  # Of the gradient at one block boundary to that at the adjacent rows.


def extract_image_segments(data: bytes) -> bytes | None:
    """Returns a sequential JPEG without metadata, padding or trailing data, and with an end marker.

    The entropy-coded data is copied, so the pixels are identical.

    Returns:
        The new file, or `None` if `data` is progressive, has several scans or has no scan.
    """
    segments, position = [START_OF_IMAGE], len(START_OF_IMAGE)
    component_count = None
    while match := MARKER_PATTERN.search(data, position):
        marker = match[0][1]
        position = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        if marker == START_OF_SCAN:
            # Phones and drones append videos and previews, which have metadata of their own.
            next_marker = MARKER_PATTERN.search(data, position)
            if data[match.end() + 2 : match.end() + 3] != component_count:
                return None  # The other components are in further scans.
            scan_end = next_marker.start() if next_marker else len(data)
            return b"".join([*segments, memoryview(data)[match.start() : scan_end], END_OF_IMAGE])
        if marker in SEQUENTIAL_FRAME_MARKERS:
            component_count = data[match.end() + 7 : match.end() + 8]
        if marker in IMAGE_MARKERS:
            segments.append(data[match.start() : position])
        elif marker not in METADATA_MARKERS:
            return None
    return None


def decode_jpeg(data: bytes, min_width: int = 0, min_height: int = 0) -> np.ndarray:
    """Decodes a JPEG, and raises where other decoders fill a damaged part with gray.

    Args:
        data: The file's content.
        min_width: If positive, the decoder may downscale to this width.
        min_height: If positive, the decoder may downscale to this height.

    Returns:
        `(height, width, 3)` uint8 RGB array. EXIF orientation is not applied.

    Raises:
        ValueError: If image data is missing or corrupt.
    """
    try:
        return simplejpeg.decode_jpeg(data, min_width=min_width, min_height=min_height)
    except ValueError:
        # Strict decoding stops at the first warning, which may concern only the container.
        data = extract_image_segments(data) or data
    try:
        return simplejpeg.decode_jpeg(data, min_width=min_width, min_height=min_height)
    except ValueError as warning:
        if DATA_LOSS_PATTERN.search(str(warning)):
            raise
        # Bytes after the last block are padding, or a sign that the decoder lost synchronization.
        with Image.open(io.BytesIO(data), formats=["JPEG"]) as decoder:
            image = np.array(decoder.convert("RGB"))
        if _has_constant_last_blocks(image):
            raise ValueError("the JPEG's image data ends early") from warning
        if _has_block_seam(image):
            raise ValueError(f"the JPEG's image data is corrupt ({warning})") from warning
        return image


def _has_constant_last_blocks(image: np.ndarray) -> bool:
    """Returns whether the last blocks repeat, as those decoded from zeros or from no data do."""
    period = 2 * BLOCK_SIZE_PX
    # The last columns and all but the last row depend on neighbors, through chroma upsampling.
    tail = image[-1, -5 * period : -2]
    return len(tail) > period and np.array_equal(tail[period:], tail[:-period])


def _has_block_seam(image: np.ndarray) -> bool:
    """Returns whether the image is discontinuous along one row of block boundaries.

    After corrupt data, all later blocks are shifted sideways and have the wrong DC level.
    """
    if len(image) < 4 * BLOCK_SIZE_PX:
        return False
    differences = cv2.absdiff(image[1:], image[:-1]).reshape(len(image) - 1, -1)
    gradients = cv2.reduce(differences, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F)[:, 0] + 0.5
    rows = np.arange(BLOCK_SIZE_PX - 1, len(gradients) - 2, BLOCK_SIZE_PX)
    ratios = gradients[rows] / np.maximum(gradients[rows - 2], gradients[rows + 2])
    # Compression raises the ratio at all block boundaries, so the median is the baseline.
    return bool(ratios.max() > MAX_SEAM_RATIO * max(np.median(ratios), 1))
