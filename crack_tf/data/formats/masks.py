"""Mask images in any encoding, binarized without guessing which of several values is the crack."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from crack_tf.data.errors import format_first_items
from crack_tf.data.formats.crack_classes import (
    CRACK_VALUE_HINT,
    CrackSelector,
    CrackValue,
    LabelClass,
    MaskValue,
    is_background_name,
)
from crack_tf.image.io import open_image

# A mask with more distinct values may be anti-aliased, by JPEG or by resizing.
MAX_CLASS_COUNT = 12
JPEG_NOISE_LEVEL = 30
MAX_CRACK_FRACTION = 0.9
VOC_VOID_INDEX = 255
LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def read_mask(path: str | Path, crack_value: CrackValue | None = None) -> np.ndarray:
    """Reads a mask image as booleans.

    Args:
        path: By default, an image with a black or transparent background and one other value.
        crack_value: For any other mask, the cracks' gray level, palette index or RGB tuple, a
            list of those, or `"all"` for every value but black.

    Returns:
        A `(height, width)` boolean array, true on the cracks.

    Example:
        >>> mask = read_mask("masks/pier.png", crack_value=[1, 2])
    """
    return read_mask_with_classes(path, CrackSelector(crack_value), {})[0]


def read_mask_with_classes(
    path: str | Path, selector: CrackSelector, class_names: Mapping[MaskValue, str]
) -> tuple[np.ndarray, dict[LabelClass, bool]]:
    """Returns the boolean mask, and whether each class in the file was selected."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        is_lossy = image.format in ("JPEG", "MPO")
        indices = np.asarray(image) if image.mode == "P" else None
        pixels = _get_pixels(image)

    codes = pixels if pixels.ndim == 2 else pixels @ np.array([1 << 16, 1 << 8, 1], np.int32)
    classes: dict[LabelClass, bool] = {}
    if is_lossy or _is_antialiased(codes):
        has_other_classes = any(
            not (is_background_name(name) or selector.is_crack(name))
            for name in class_names.values()
        )
        selects_by_name = any(isinstance(value, str) for value in selector.values)
        if selects_by_name or (selector.is_default and has_other_classes):
            raise ValueError(
                f"{path} is anti-aliased, so its values cannot be matched to class names. "
                "Set `crack_value` (--crack-value) to the cracks' gray level or color."
            )
        mask = _threshold_antialiased(pixels, selector, path)
    else:
        mask, classes = _select_classes(codes, pixels.ndim == 3, indices, selector, class_names)

    unnamed_classes = [label_class for label_class in classes if not label_class.name]
    if selector.is_default and len(unnamed_classes) > 1:
        raise ValueError(
            f"{path} has several classes: {format_first_items(unnamed_classes, MAX_CLASS_COUNT)}. "
            f"{CRACK_VALUE_HINT}"
        )
    if not selector.values and np.count_nonzero(mask) > MAX_CRACK_FRACTION * mask.size:
        raise ValueError(
            f"{path} is nearly all {next(iter(classes), pixels.max())}, so its cracks may be the "
            f"0s. {CRACK_VALUE_HINT}"
        )
    return mask, classes


def _get_pixels(image: Image.Image) -> np.ndarray:
    """Returns gray levels if `image` has no color, or else RGB. Transparent pixels become 0."""
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    if image.mode in ("L", "I", "F") or image.mode.startswith("I;16"):
        return np.asarray(image)
    rgba = np.asarray(image.convert("RGBA"))
    rgb, alpha = rgba[..., :3], rgba[..., 3]
    if alpha.min() != alpha.max():
        rgb = rgb * (alpha > 127)[..., None]
        if not rgb.any():  # Black strokes on a transparent layer.
            return alpha
    is_gray = (rgb[..., 0] == rgb[..., 1]).all() and (rgb[..., 0] == rgb[..., 2]).all()
    return np.ascontiguousarray(rgb[..., 0] if is_gray else rgb)


def _is_antialiased(codes: np.ndarray) -> bool:
    """Distinguishes blurred edges from many instances, whose edges drop to 0 in one step."""
    is_foreground = codes != 0
    values = np.unique(codes[is_foreground])
    if len(values) <= MAX_CLASS_COUNT or values[-1] <= JPEG_NOISE_LEVEL:
        return False
    kernel = np.ones((3, 3), np.uint8)
    is_edge = is_foreground & (cv2.erode(is_foreground.astype(np.uint8), kernel) == 0)
    is_local_maximum = cv2.dilate(codes.astype(np.float32), kernel)[is_edge] == codes[is_edge]
    return not (is_edge.any() and is_local_maximum.mean() > 0.8)


def _select_classes(
    codes: np.ndarray,
    is_rgb: bool,
    indices: np.ndarray | None,
    selector: CrackSelector,
    class_names: Mapping[MaskValue, str],
) -> tuple[np.ndarray, dict[LabelClass, bool]]:
    """Binarizes exact class values. `codes` are gray levels or packed 24-bit colors."""
    is_foreground = codes != 0
    positions = np.flatnonzero(is_foreground)
    _, first_occurrences = np.unique(codes.ravel()[positions], return_index=True)
    positions = positions[first_occurrences]
    if not is_foreground.all():
        positions = np.r_[is_foreground.argmin(), positions]
    present_codes = codes.ravel()[positions]

    selected_codes = []
    classes = {}
    for position, code in zip(positions, present_codes, strict=True):
        value: MaskValue = tuple(int(code).to_bytes(3, "big")) if is_rgb else int(code)
        color = value if isinstance(value, tuple) else (value,) * 3
        index = None if indices is None else int(indices.flat[position])
        legend_keys = [color, value if index is None else index]
        name = next((class_names[key] for key in legend_keys if key in class_names), "")
        if class_names and not name and index == VOC_VOID_INDEX:
            continue

        aliases = [value, color]
        # An integer means a palette index only if it is not also a gray level of this file.
        if index is not None and (is_rgb or index not in present_codes):
            aliases.append(index)
        is_background = is_background_name(name) if name else code == 0
        is_crack = selector.is_crack(name or ("background" if is_background else ""), aliases)
        if is_crack:
            selected_codes.append(code)
        if is_crack or not is_background:
            classes[LabelClass(value, name)] = is_crack

    mask = np.zeros(codes.shape, bool)
    for code in selected_codes:
        mask |= codes == code
    return mask, classes


def _threshold_antialiased(
    pixels: np.ndarray, selector: CrackSelector, path: str | Path
) -> np.ndarray:
    """Thresholds an anti-aliased mask halfway between its background and its cracks."""
    # JPEG subsamples chroma, so luma has the sharper edges.
    gray = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    gray = gray.astype(np.float32)
    if gray.max() > 255:
        level_step = 257.0
    else:
        level_step = 1.0 if pixels.dtype == np.uint8 else float(gray.max()) / 255
    gray /= level_step
    if selector.values == [0]:
        return gray < 128

    is_foreground = gray > max(JPEG_NOISE_LEVEL, gray.max() / 3)
    if not is_foreground.any():
        if gray.any():
            raise ValueError(f"{path} reaches only {gray.max():.0f}, which is within JPEG noise.")
        return is_foreground

    # The local maximum is the level of a stroke's class, also on its blurred edge.
    class_levels = cv2.dilate(gray, np.ones((5, 5)))
    if selector.selects_all:
        return (gray > class_levels / 2) & (class_levels > 2 * JPEG_NOISE_LEVEL)
    if selector.values:
        mask = np.zeros(gray.shape, bool)
        for value in selector.values:
            level = np.dot(np.broadcast_to(value, 3), LUMA_WEIGHTS) / level_step
            mask |= (gray > level / 2) & (abs(class_levels - level) <= JPEG_NOISE_LEVEL)
        return mask

    # A thin stroke is darker only because it is blurred. A second class is darker and flat.
    max_level = np.sort(class_levels[is_foreground])[-200:].mean()
    is_flat = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3))) < JPEG_NOISE_LEVEL
    is_darker = (gray > 2 * JPEG_NOISE_LEVEL) & (class_levels < max_level - JPEG_NOISE_LEVEL)
    other_levels = gray[is_flat & is_darker]
    if len(other_levels) > 20:
        raise ValueError(
            f"{path} has several classes: about {np.median(other_levels):.0f} and "
            f"{max_level:.0f}. {CRACK_VALUE_HINT}"
        )
    return gray > np.median(class_levels[is_foreground]) / 2
