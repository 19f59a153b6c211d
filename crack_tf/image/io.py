"""Reads and encodes images. Training and inspection both read photos through this module."""

import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import simplejpeg
from PIL import ExifTags, Image

from crack_tf.image.jpeg import decode_jpeg, extract_image_segments
from crack_tf.image.transforms import fill_invalid_pixels

MAX_PIXELS = 300_000_000
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "HEIF", "AVIF"]
JPEG_FORMATS = ("JPEG", "MPO")
JPEG_QUALITY = 85
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)  # Cameras store any of these in a 16-bit file.
MIN_OPAQUE_ALPHA = 128
# `cv2.flip` codes by EXIF orientation. Orientations 5 to 8 are transposed first.
FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
STRIP_HEIGHT_PX = 256  # Each conversion copies its input, so large images are converted in strips.

pillow_heif.register_heif_opener()
# Pillow's default would refuse 180 MP, which is below `MAX_PIXELS`.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class PhotoError(ValueError):
    """A file cannot be read as an image."""


@contextmanager
def open_image(path: str | Path, page: int = 0) -> Iterator[Image.Image]:
    """Opens an image without decoding it. Read errors in the block are raised as `PhotoError`.

    Args:
        path: The image file.
        page: The page index of a multi-page TIFF, below `count_pages(path)`.
    """
    try:
        with Image.open(path, formats=FORMATS) as image:
            if page:
                frame_indices = _get_page_frame_indices(path, image)
                if not 0 <= page < len(frame_indices):
                    raise ValueError(f"`page` must be below {len(frame_indices)}. Received: {page}")
                image.seek(frame_indices[page])
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise PhotoError(f"{path} is over the limit of {MAX_PIXELS // 10**6} MP") from None
    except Image.UnidentifiedImageError:
        raise PhotoError(f"{path} is empty, damaged or not a photo") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError(f"{path} cannot be read: {error}") from error


def count_pages(path: str | Path) -> int:
    """Returns a TIFF's page count, without thumbnails, overviews and masks; 1 for other formats."""
    with open_image(path) as image:
        return len(_get_page_frame_indices(path, image))


def _get_page_frame_indices(path: str | Path, image: Image.Image) -> list[int]:
    if image.format != "TIFF" or not getattr(image, "is_animated", False):
        return [0]
    import tifffile  # Pillow cannot list the frames of a file that has a mask frame.

    with tifffile.TiffFile(path) as tiff:
        frames = (frame.aspage() for frame in tiff.pages)
        return [
            index
            for index, frame in enumerate(frames)
            if index == 0 or not (frame.is_reduced or frame.is_mask)
        ]


def read_photo(path: str | Path) -> np.ndarray:
    """Reads a JPEG, PNG, TIFF, WebP, BMP, HEIC or AVIF file, and applies its EXIF orientation.

    Transparent pixels get the color of the nearest opaque ones, so that they form no edge.

    Args:
        path: The image file.

    Returns:
        `(height, width, 3)` uint8 RGB array.

    Raises:
        PhotoError: If any part of the image cannot be read, or it has over `MAX_PIXELS`.

    Example:
        >>> read_photo("pier.jpg").shape
        (4000, 6000, 3)
    """
    return _read_image(path)[0]


def read_photo_with_mask(path: str | Path, page: int = 0) -> tuple[np.ndarray, np.ndarray | None]:
    """Like `read_photo`, for any page of a TIFF, and also returns the validity mask.

    Returns:
        The image, and a `(height, width)` boolean array that is false on transparent pixels, or
        `None` if there are none.
    """
    image, valid_mask, _ = _read_image(path, page)
    return image, valid_mask


def read_photo_downscaled(
    path: str | Path, min_side_px: int | None
) -> tuple[np.ndarray, tuple[int, int]]:
    """Like `read_photo`, but may decode a JPEG at 1/2, 1/4 or 1/8 size, which is faster.

    Args:
        path: The image file.
        min_side_px: The minimum for the longer side of the result; `None` for full size.

    Returns:
        The image, and its `(height, width)` at full size.
    """
    image, _, size = _read_image(path, min_side_px=min_side_px)
    return image, size


def _read_image(
    path: str | Path, page: int = 0, min_side_px: int | None = None
) -> tuple[np.ndarray, np.ndarray | None, tuple[int, int]]:
    """Returns the upright image, its validity mask and its full `(height, width)`."""
    with open_image(path, page) as file:
        if file.format in JPEG_FORMATS:
            image, alpha = _decode_jpeg_file(file, Path(path), min_side_px), None
            size = file.height, file.width
        else:
            image, alpha = _decode_file(file, Path(path), page)
            size = image.shape[0], image.shape[1]
        # Read after decoding, because Pillow rotates a TIFF itself and then clears the tag.
        orientation = file.getexif().get(ExifTags.Base.Orientation)
    image = _apply_orientation(image, orientation)
    valid_mask = None if alpha is None else _to_valid_mask(_apply_orientation(alpha, orientation))
    if valid_mask is not None:
        fill_invalid_pixels(image, valid_mask)
    return image, valid_mask, size[::-1] if orientation in (5, 6, 7, 8) else size


def _apply_orientation(image: np.ndarray, orientation: int | None) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        image = cv2.transpose(image)
    return cv2.flip(image, FLIP_CODES[orientation], image) if orientation in FLIP_CODES else image


def _to_valid_mask(alpha: np.ndarray) -> np.ndarray | None:
    return None if alpha.min() >= MIN_OPAQUE_ALPHA else alpha >= MIN_OPAQUE_ALPHA


def _decode_jpeg_file(file: Image.Image, path: Path, min_side_px: int | None) -> np.ndarray:
    factors = [n for n in (8, 4, 2) if min_side_px and max(file.size) >= n * min_side_px]
    min_size = [math.ceil(side / factors[0]) for side in file.size] if factors else []
    image = decode_jpeg(path.read_bytes(), *min_size)
    # libjpeg-turbo has checked the data, but only Pillow converts CMYK correctly.
    return _convert_to_rgb(file) if file.mode == "CMYK" else image


def _decode_file(file: Image.Image, path: Path, page: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the RGB pixels and the alpha channel, if any, of a file that is not a JPEG."""
    if file.mode in ("I", "F"):
        raise ValueError("its pixels are 32-bit or signed. Save it with 8 or 16 bits per channel")
    if file.mode.startswith("I;16"):
        return to_rgb_image(file), None
    is_16_bit = any(";16" in str(tile.args) for tile in getattr(file, "tile", ()))
    image = _convert_to_rgb(file)
    if is_16_bit and page == 0 and image.max() < 64:
        # Pillow keeps only the high byte, which is almost black for 14 bits or fewer.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        image = to_rgb_image(np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags)))
    if not file.has_transparency_data:
        return image, None
    return image, np.array((file if file.mode == "RGBA" else file.convert("RGBA")).getchannel("A"))


def _convert_to_rgb(file: Image.Image) -> np.ndarray:
    file.load()  # May transpose a TIFF, which changes its size.
    image = np.empty((file.height, file.width, 3), np.uint8)
    for top in range(0, file.height, STRIP_HEIGHT_PX):
        bottom = min(top + STRIP_HEIGHT_PX, file.height)
        image[top:bottom] = to_rgb_image(file.crop((0, top, file.width, bottom)))
    return image


def to_rgb_image(image: np.ndarray | Image.Image) -> np.ndarray:
    """Converts an image to contiguous 8-bit RGB, and discards any alpha channel.

    Args:
        image: A Pillow image, or a gray, RGB or RGBA array with channels last. Values are 0 to 255,
            except for uint16, whose range is the smallest of `SENSOR_BIT_DEPTHS` that fits.

    Returns:
        `(height, width, 3)` uint8 array.
    """
    if isinstance(image, Image.Image) and "I;16" not in image.mode:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    array = np.asarray(image)
    channel_shape = array.shape[2:] or (1,)
    if array.ndim < 2 or channel_shape not in [(1,), (3,), (4,)] or not array.size:
        raise ValueError(
            "An image must have shape (height, width) or (height, width, 1, 3 or 4). "
            f"Received: {array.shape}"
        )
    array = np.atleast_3d(array)[..., :3]
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        used_bits = int(array.max()).bit_length()
        bit_depth = next(depth for depth in SENSOR_BIT_DEPTHS if depth >= used_bits)
        array = np.linspace(0, 255, 2**bit_depth).round().astype(np.uint8)[array]
    elif array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        if not 0 <= low <= high <= 255 or 0 < high <= 1:
            raise ValueError(
                f"An image must have values from 0 to 255. Received: {low:g} to {high:g}"
            )
        array = array.round()
    return np.ascontiguousarray(array.repeat(3, 2) if channel_shape == (1,) else array, np.uint8)


def to_rgb_image_with_mask(image: np.ndarray | Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """Like `read_photo_with_mask`, for an image in memory."""
    rgb_image = to_rgb_image(image)
    if isinstance(image, Image.Image):
        image = image.convert("RGBA") if image.has_transparency_data else rgb_image
    array = np.asarray(image)
    if array.shape[2:] != (4,):
        return rgb_image, None
    valid_mask = _to_valid_mask(array[..., 3] >> 8 if array.dtype == np.uint16 else array[..., 3])
    if valid_mask is not None:
        rgb_image = fill_invalid_pixels(rgb_image.copy(), valid_mask)
    return rgb_image, valid_mask


def encode_jpeg(image: np.ndarray) -> bytes:
    """Encodes a `(height, width, 3)` uint8 RGB array."""
    return simplejpeg.encode_jpeg(np.ascontiguousarray(image), JPEG_QUALITY, colorsubsampling="420")


def strip_jpeg_metadata(path: str | Path) -> bytes | None:
    """Returns a JPEG without its metadata, which is lossless and much faster than encoding.

    Returns:
        The new file, or `None` unless `path` is a sequential RGB JPEG with no EXIF rotation.
    """
    with open_image(path) as file:
        is_rgb_jpeg = file.format in JPEG_FORMATS and file.mode == "RGB"
        if not is_rgb_jpeg or file.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            return None
    return extract_image_segments(Path(path).read_bytes())


def encode_mask(mask: np.ndarray) -> bytes:
    """Encodes a `(height, width)` boolean array as a 1-bit PNG, white where it is true."""
    # libpng packs bits one at a time, which makes OpenCV and Pillow three times slower than this.
    height, width = mask.shape
    rows = np.pad(np.packbits(mask, axis=1), ((0, 0), (1, 0)))  # Each starts with filter type 0.
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(rows.tobytes(), 1),
        b"IEND",
    ]
    return PNG_SIGNATURE + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )
