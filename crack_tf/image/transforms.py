"""Image transforms: subpixel sampling, downscaling, letterboxing and inpainting."""

import cv2
import numpy as np

LETTERBOX_COLOR = (114, 114, 114)

_MAX_REMAP_SIDE = 32_000  # `cv2.remap` accepts no side over 32,767.


def sample_gray(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Samples gray levels by bilinear interpolation, without converting the whole image.

    Args:
        image: `(height, width, 3)` uint8 RGB array. Its border is replicated.
        x: `(rows, columns)` array of x coordinates.
        y: `(rows, columns)` array of y coordinates.

    Returns:
        `(rows, columns)` float32 array.
    """
    if len(x) > _MAX_REMAP_SIDE or max(image.shape) > _MAX_REMAP_SIDE:
        return _sample_gray_in_halves(image, x, y)
    x, y = x.astype(np.float32, copy=False), y.astype(np.float32, copy=False)
    colors = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.cvtColor(colors, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _sample_gray_in_halves(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Splits the rows of `x` and `y` in two, and crops `image` to each half's bounding box."""
    x, y = x.clip(0, image.shape[1] - 1), y.clip(0, image.shape[0] - 1)
    halves = []
    for half_x, half_y in zip(np.array_split(x, 2), np.array_split(y, 2), strict=True):
        if len(half_x):
            left, top = int(half_x.min()), int(half_y.min())
            crop = image[top : int(half_y.max()) + 2, left : int(half_x.max()) + 2]
            halves.append(sample_gray(crop, half_x - left, half_y - top))
    return np.concatenate(halves)


def letterbox(image: np.ndarray, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Resizes an image into the top left of a gray square, keeping its aspect ratio.

    Args:
        image: `(height, width, 3)` uint8 array.
        side_px: The side of the square.

    Returns:
        The `(side_px, side_px, 3)` image, and the `(4,)` factors that map `xyxy` boxes onto it.
    """
    original_size = image.shape[1::-1]
    size = [max(1, round(side * side_px / max(original_size))) for side in original_size]
    resized = cv2.resize(shrink_image(image, side_px), size)
    bottom_padding, right_padding = side_px - size[1], side_px - size[0]
    square = cv2.copyMakeBorder(
        resized, 0, bottom_padding, 0, right_padding, cv2.BORDER_CONSTANT, value=LETTERBOX_COLOR
    )
    return square, np.tile(np.divide(size, original_size), 2)


def shrink_image(image: np.ndarray, max_side_px: int) -> np.ndarray:
    """Downscales an image so that no side exceeds `max_side_px`; a smaller one is not copied."""
    factor = max_side_px / max(image.shape[:2])
    if factor >= 1:
        return image
    size = [max(1, round(side * factor)) for side in image.shape[1::-1]]
    # `INTER_AREA` is several times faster for a factor of exactly 2 than for any other.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def fill_invalid_pixels(image: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Inpaints in place by push-pull interpolation, which extends nearby colors without an edge.

    Args:
        image: Contiguous `(height, width, 3)` uint8 array.
        valid_mask: `(height, width)` boolean array, false on the pixels to replace.

    Returns:
        `image`, which is unchanged if no pixel is valid.
    """
    if valid_mask.all() or not valid_mask.any():
        return image
    height, width = valid_mask.shape
    half_size = (width + 1) // 2, (height + 1) // 2
    weights = valid_mask.astype(np.uint8) * np.uint8(255)
    masked_image = cv2.bitwise_and(image, image, mask=weights)
    half_image = cv2.resize(masked_image, half_size, interpolation=cv2.INTER_AREA)
    half_weights = cv2.resize(weights, half_size, interpolation=cv2.INTER_AREA)
    half_image = cv2.divide(half_image, cv2.merge([half_weights] * 3), scale=255)
    # Dividing by a small weight would amplify rounding errors.
    fill_invalid_pixels(half_image, half_weights >= min(32, half_weights.max()))
    return cv2.copyTo(cv2.resize(half_image, (width, height)), cv2.bitwise_not(weights), image)
